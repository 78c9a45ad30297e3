//! The scheduler: pure functions from layouts and limits to pieces of work.
//!
//! [`split`] cuts a box of indices until each operand lies in one [`Window`], so that kernels need
//! only 32-bit indices. [`grids`] then cuts one piece's workgroups until each part fits the
//! device's dispatch limits and its watchdog. An op's plan is a [`Recording`].

mod grid;
mod recording;
mod slots;
mod space;
mod split;
#[cfg(test)]
mod tests;
mod tile_range;

pub(crate) use grid::{Grid, grids};
pub(crate) use recording::{Buffer, Command, Operand, Recording};
pub(crate) use slots::{Lifetime, ScratchSlots};
pub(crate) use space::{Space, Window};
pub(crate) use split::{
    MAX_PIECES, MIN_PLANNING_COST, PLANNING_BUDGET, Piece, Pieces, cut_for_windows, fits, split,
};
pub(crate) use tile_range::{TileRange, tile_ranges};
