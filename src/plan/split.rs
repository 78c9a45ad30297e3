//! The one splitter, which serves every op.

use super::space::Space;
use crate::layout::{AxisSet, Domain, Shape};

/// What planning one call may cost, which bounds its time and its memory. The unit is one operand of one launch,
/// which takes under a microsecond and some 50 bytes.
pub(crate) const PLANNING_BUDGET: u64 = 3 << 19;
/// The least that planning one launch costs, in that unit.
pub(crate) const MIN_PLANNING_COST: u64 = 4;
/// The most pieces that one call's work may be cut into. At a binding each, that is hours of a laptop's work.
pub(crate) const MAX_PIECES: u64 = PLANNING_BUDGET / MIN_PLANNING_COST;

/// A part of a box of indices.
#[derive(Clone, Debug)]
pub(crate) struct Piece {
    pub domain: Domain,
    /// The index in the whole box of this piece's first element.
    pub start: Shape,
    /// Whether every operand lies in one window. Only [`Pieces::holding`] gives pieces that do not.
    pub fits: bool,
}

/// Cuts `domain` until each of its first operands lies in one window of its space.
///
/// The pieces tile the box exactly, and come lazily. Along any line of the box they come in order.
pub(crate) fn split(domain: Domain, spaces: &[Space]) -> Pieces<'_> {
    let whole = Piece { start: Shape::from_elem(0, domain.rank()), domain, fits: true };
    Pieces { next: Some(whole), later: Vec::new(), spaces, held: AxisSet::default(), longest: None }
}

/// Whether [`split`] would leave `domain` whole.
pub(crate) fn fits(domain: &Domain, spaces: &[Space]) -> bool {
    cut_for_windows(domain, spaces).is_none()
}

pub(crate) struct Pieces<'a> {
    next: Option<Piece>,
    later: Vec<Piece>,
    spaces: &'a [Space],
    held: AxisSet,
    /// An axis, and the most of it that one piece may take.
    longest: Option<(usize, usize)>,
}

impl Pieces<'_> {
    /// A piece that would have to be cut along one of `axes` is given whole, as not fitting. An op holds
    /// those that it sums along, since a cut there needs partial sums.
    pub fn holding(self, axes: impl IntoIterator<Item = usize>) -> Self {
        Self { held: axes.into_iter().collect(), ..self }
    }

    /// Also cuts `axis` into lengths of at most `len`. Windows do not bound an axis that is broadcast.
    pub fn no_longer_than(self, axis: usize, len: usize) -> Self {
        Self { longest: Some((axis, len)), ..self }
    }

    /// Whether there are more than `most` pieces, which is far quicker to learn than planning them. The first operand
    /// must not overlap itself.
    pub fn exceed(mut self, most: u64) -> bool {
        let at_least = self.next.as_ref().map_or(0, |whole| self.fewest(&whole.domain));
        at_least > most || self.nth(most as usize).is_some()
    }

    /// The most pieces that fit the planning budget. Each takes longer to plan with many operands and many axes.
    pub fn most_to_plan(&self) -> u64 {
        let cost = |whole: &Piece| whole.domain.accesses.len() * (8 + whole.domain.rank()) / 8;
        PLANNING_BUDGET / MIN_PLANNING_COST.max(self.next.as_ref().map_or(0, cost) as u64)
    }

    /// A lower bound on the number of pieces, from the first operand's bytes and the limit on one axis's length.
    fn fewest(&self, domain: &Domain) -> u64 {
        let moving = (0..domain.rank()).filter(|&axis| domain.stride(0, axis) != 0);
        let distinct: u64 = moving.map(|axis| domain.shape[axis] as u64).product();
        let windows = self.spaces.first().map_or(1, |space| distinct / (space.window / space.element));
        windows.max(self.longest.map_or(1, |(axis, len)| (domain.shape[axis] / len) as u64))
    }

    fn next_cut(&self, domain: &Domain) -> Option<(usize, usize)> {
        cut_for_windows(domain, self.spaces).or(self.longest.filter(|&(axis, len)| domain.shape[axis] > len))
    }
}

impl Iterator for Pieces<'_> {
    type Item = Piece;

    fn next(&mut self) -> Option<Piece> {
        let mut piece = self.next.take().or_else(|| self.later.pop())?;
        while let Some((axis, len)) = self.next_cut(&piece.domain) {
            if self.held.contains(axis) {
                piece.fits = false;
                break;
            }
            self.later.push(piece.split_off(axis, len));
        }
        Some(piece)
    }
}

impl Piece {
    /// Keeps the first `len` indices of `axis`, and returns the rest.
    fn split_off(&mut self, axis: usize, len: usize) -> Self {
        let mut rest = self.clone();
        rest.domain.narrow(axis, len..self.domain.shape[axis]);
        rest.start[axis] += len;
        self.domain.shape[axis] = len;
        rest
    }
}

/// The axis to cut and the length to keep, for the first operand that fits no window.
///
/// Cutting the axis that takes the operand furthest keeps as much as a window holds, so the number of
/// pieces follows bytes and not rows. Where even one index is too much, or lies across two pages, it is
/// peeled off alone and then cut along a finer axis.
pub(crate) fn cut_for_windows(domain: &Domain, spaces: &[Space]) -> Option<(usize, usize)> {
    let operand =
        (0..spaces.len()).find(|&operand| spaces[operand].window_of(domain.reach(operand)).is_none())?;
    let (space, step) = (spaces[operand], |axis| domain.stride(operand, axis).unsigned_abs());
    let axis = (0..domain.rank())
        .filter(|&axis| domain.shape[axis] > 1)
        .max_by_key(|&axis| step(axis) * (domain.shape[axis] as u64 - 1))?;
    let first = domain.narrowed(axis, 0..1).reach(operand);
    let span = first.end - first.start;
    // Overlapping slices share most of their bytes, and peeling them off would bind those again for each. So the axis
    // is cut near its middle.
    if step(axis) < span && 2 * span * space.element > space.window {
        // A power of two leaves whole vectors whole, as a cut at a window's end does.
        return Some((axis, 1 << (domain.shape[axis] - 1).ilog2()));
    }
    Some((axis, 1 + space.steps_that_fit(first, domain.stride(operand, axis)) as usize))
}
