//! The one splitter, which serves every op.

use smallvec::SmallVec;

use super::Space;
use crate::layout::{Domain, Shape};

/// A part of a box of indices.
#[derive(Clone, Debug)]
pub(crate) struct Piece {
    pub domain: Domain,
    /// The index in the whole box of this piece's first element.
    pub start: Shape,
    /// Whether every operand lies in one window. Only [`split_around`] gives pieces that do not.
    pub fits: bool,
}

/// Cuts `domain` until each of its first operands lies in one window of its space.
///
/// The pieces tile the box exactly, and come lazily. Along any line of the box they come in order.
pub(crate) fn split(domain: Domain, spaces: &[Space]) -> Pieces<'_> {
    Pieces { next: Some(Piece::whole(domain)), later: Vec::new(), spaces, held: None }
}

/// As [`split`], but a piece that would have to be cut along `held` is given whole, as not fitting.
/// Matmul and scans hold the axis that they sum along, since a cut there needs partial sums.
pub(crate) fn split_around(domain: Domain, spaces: &[Space], held: usize) -> Pieces<'_> {
    Pieces { held: Some(held), ..split(domain, spaces) }
}

pub(crate) struct Pieces<'a> {
    next: Option<Piece>,
    later: Vec<Piece>,
    spaces: &'a [Space],
    held: Option<usize>,
}

impl Iterator for Pieces<'_> {
    type Item = Piece;

    fn next(&mut self) -> Option<Piece> {
        let mut piece = self.next.take().or_else(|| self.later.pop())?;
        while let Some((axis, len)) = next_cut(&piece.domain, self.spaces) {
            if self.held == Some(axis) {
                piece.fits = false;
                break;
            }
            self.later.push(piece.split_off(axis, len));
        }
        Some(piece)
    }
}

impl Piece {
    pub(super) fn whole(domain: Domain) -> Self {
        Self { start: SmallVec::from_elem(0, domain.rank()), domain, fits: true }
    }

    /// Keeps the first `len` indices of `axis`, and returns the rest.
    pub(super) fn split_off(&mut self, axis: usize, len: usize) -> Self {
        let mut rest = self.clone();
        rest.domain.narrow(axis, len..self.domain.shape[axis]);
        rest.start[axis] += len;
        self.domain.shape[axis] = len;
        rest
    }
}

/// The axis to cut and the length to keep, for the first operand that fits no window.
///
/// Cutting the operand's coarsest axis keeps as much as a window holds, so the number of pieces
/// follows bytes and not rows. Where even one index is too much, or lies across two pages, it is
/// peeled off alone and then cut along a finer axis.
pub(super) fn next_cut(domain: &Domain, spaces: &[Space]) -> Option<(usize, usize)> {
    let operand =
        (0..spaces.len()).find(|&operand| spaces[operand].window_of(domain.reach(operand)).is_none())?;
    let axis = (0..domain.rank())
        .filter(|&axis| domain.shape[axis] > 1)
        .max_by_key(|&axis| domain.stride(operand, axis).abs())?;
    let first = domain.narrowed(axis, 0..1).reach(operand);
    Some((axis, 1 + spaces[operand].steps_that_fit(first, domain.stride(operand, axis)) as usize))
}
