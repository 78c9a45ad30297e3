//! Cuts a kernel's workgroups into dispatches.

use std::ops::Range;

/// One dispatch. Workgroup (x, y) is number `groups.start + y * width + x`, and those from
/// `groups.end` on do nothing.
#[derive(Clone, Debug)]
pub(crate) struct Grid {
    pub groups: Range<u32>,
    pub width: u32,
    pub height: u32,
    pub cost: u64,
}

/// Divides `groups` workgroups, which share `cost` evenly, among grids of at most `max_side` a side and `max_cost`
/// each. A single workgroup cannot be divided, so each kernel bounds the work of one.
pub(crate) fn grids(
    groups: u32,
    cost: u64,
    max_side: u32,
    max_cost: u64,
    cores: u64,
) -> impl ExactSizeIterator<Item = Grid> {
    let group_cost = cost.div_ceil(groups.max(1).into()).max(1);
    let most = (max_cost / group_cost).clamp(1, u64::from(max_side).pow(2));
    let parts = u64::from(groups).div_ceil(most).max(1);
    let even = u64::from(groups).div_ceil(parts).max(1);
    // Whole waves of workgroups leave no core idle at the end of each dispatch.
    let each =
        if parts > 1 && even.next_multiple_of(cores) <= most { even.next_multiple_of(cores) } else { even }
            as u32;
    (0..groups).step_by(each as usize).map(move |first| {
        let count = each.min(groups - first);
        let height = count.div_ceil(max_side);
        let cost = group_cost.saturating_mul(count.into());
        Grid { groups: first..first + count, width: count.div_ceil(height), height, cost }
    })
}
