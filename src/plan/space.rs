//! The pages and windows of one operand's storage.

use std::ops::Range;

/// How one operand's storage is divided and bound. All sizes are bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Space {
    pub element: u64,
    /// The size of every page but the last: a power of two, and at least `align`.
    pub page: u64,
    /// The most that one binding may cover; a multiple of `align`.
    pub window: u64,
    /// Where a binding may start: a power of two.
    pub align: u64,
}

/// An aligned range of bytes in one page, no larger than a binding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Window {
    pub page: usize,
    pub bytes: Range<u64>,
}

impl Space {
    /// A page size that no storage reaches.
    pub const UNPAGED: u64 = 1 << 63;

    /// A space with no pages, which holds a dense operand to `bytes` at a time. Splitting by it
    /// bounds scratch or staging that has yet to be allocated.
    pub fn at_most(bytes: u64, element: u64) -> Self {
        Self { element, page: Self::UNPAGED, window: bytes - bytes % element, align: element }
    }

    /// The window that holds these elements, if one does.
    pub fn window_of(&self, reach: Range<u64>) -> Option<Window> {
        let (low, high) = (reach.start * self.element, reach.end * self.element);
        // These are shifts and masks in place of divisions, because every call comes here several times.
        let page = low >> self.page.ilog2();
        let start = low & (self.page - 1) & !(self.align - 1);
        let end = high - page * self.page;
        (end <= self.page && end - start <= self.window)
            .then_some(Window { page: page as usize, bytes: start..end })
    }

    /// How many steps of `stride` elements `reach` can take with all of them in one window.
    pub(super) fn steps_that_fit(&self, reach: Range<u64>, stride: i64) -> u64 {
        let low = reach.start * self.element % self.page;
        let Some(Window { bytes, .. }) = self.window_of(reach) else { return 0 };
        let room = if stride > 0 {
            self.page.min(bytes.start + self.window) - bytes.end
        } else {
            low - bytes.end.saturating_sub(self.window).next_multiple_of(self.align)
        };
        room / (stride.unsigned_abs() * self.element)
    }
}
