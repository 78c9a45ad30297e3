//! Stream compaction, by reduce-then-scan. A reduction counts each tile's selected elements, an exclusive scan of
//! the counts gives each tile's output offset, and each tile writes from there. No workgroup waits for another.

use super::pieces::{MAX_PIECE_LEN, PieceParams};
use crate::formula::Formula;
use crate::kernel::{Binding, Count, Launch, Recorder, Stride, View, Wide, kernel};
use crate::layout::{AxisSet, Domain};
use crate::ops::elementwise::{copy_view, for_copying};
use crate::ops::reduce::{Fold, Monoid, Rule};
use crate::ops::scan::count_before;
use crate::plan::{TileRange, split, tile_ranges};
use crate::{DType, Result};

kernel! {
    "index/compress",
    options Compact { has_src: bool }
    params CompactParams {
        piece: PieceParams, len: Count, first: Wide, dst_stride: Stride, src_stride: Option<Stride>, mask_stride: Stride,
    }
}

/// The bools of the mask that each thread reads.
const LANES: u32 = 32;
const TILE: usize = 256 * LANES as usize;

/// Every view is 1-d, and `mask` is not empty.
pub(super) struct Compaction<'a> {
    pub mask: &'a View,
    /// The elements to select from. Without them, the indices of the selected elements are written.
    pub src: Option<&'a View>,
    /// It is filled as far as it has room.
    pub dst: &'a View,
}

impl Compaction<'_> {
    /// `count`, which is 0-d, gets the number of selected elements, even of those that `dst` has no room for.
    pub fn record(&self, recorder: &Recorder, count: &View) -> Result<()> {
        let (profile, shape) = (&recorder.profile, self.mask.shape());
        let inputs = || [self.mask].into_iter().chain(self.src);
        let spaces = Vec::from_iter(inputs().map(|input| input.place.space(profile)));
        let domain = Domain::of_views(shape, inputs());
        let dtype = DType::counting_to(shape[0] as u64);
        let slots = profile.tiling_window() / dtype.size();
        recorder.admit_count((shape[0] / TILE.saturating_mul(slots).min(MAX_PIECE_LEN)) as u64)?;
        let ranges = tile_ranges(&domain, &spaces, TILE, slots);
        let windows = self.dst.layout.elements() * self.dst.place.dtype.bytes() / profile.window;
        recorder.admit_count((ranges.len() as u64).saturating_mul(windows / 2))?;

        let tiles = ranges.last().map_or(0, |last| last.tiles.end);
        let starts = recorder.scratch_view(&[tiles + 1], dtype)?;
        ranges.iter().try_for_each(|range| self.count(recorder, range, &starts))?;
        count_before(recorder, &starts)?;
        copy_view(recorder, &count.with_unit_axis(0), &starts.narrowed(0, tiles..tiles + 1))?;
        ranges.iter().try_for_each(|range| self.write(recorder, range, &starts))
    }

    fn count(&self, recorder: &Recorder, range: &TileRange, counts: &View) -> Result<()> {
        let TileRange { along, tiles } = range;
        let (whole, kind) = (along.len() / TILE, counts.place.dtype);
        let (formula, sum) = (Formula::of_input(kind), Monoid::new(Rule::Sum, DType::Bool, kind));
        let parts = [(0, [whole, TILE]), (whole, [1, along.len() % TILE])];
        parts.into_iter().filter(|(_, shape)| !shape.contains(&0)).try_for_each(|(first, shape)| {
            let mask =
                self.mask.narrowed(0, along.start + first * TILE..along.end).in_blocks(shape[0], shape[1]);
            let own = counts.narrowed(0, tiles.start + first..tiles.end).in_blocks(shape[0], 1);
            let (domain, axes) = (Domain::of_views(&shape, [&own, &mask]), AxisSet::from_iter([1]));
            Fold::new(sum, &formula, &[mask.place], own.place).record(recorder, domain, axes)
        })
    }

    fn write(&self, recorder: &Recorder, range: &TileRange, starts: &View) -> Result<()> {
        let TileRange { along, tiles } = range;
        let line = |view: &View| Domain::of_views(view.shape(), [view]);
        let part = |view: &View| line(&view.narrowed(0, along.clone()));
        let (mask, src, offsets) =
            (part(self.mask), self.src.map(part), line(&starts.narrowed(0, tiles.clone())));
        let copied = self.src.map(|src| for_copying(self.dst.place, src.place));
        let (dst, kind) = copied.map_or((self.dst.place, DType::U64), |(dst, _, kind)| (dst, kind));
        // Compaction only moves elements towards the start, so this range writes nothing past its own end.
        let reached = self.dst.shape()[0].min(along.end);
        if reached == 0 {
            return Ok(());
        }
        let spaces = [dst.space(&recorder.profile)];
        split(line(&self.dst.narrowed(0, 0..reached)), &spaces).try_for_each(|piece| {
            let params = CompactParams {
                piece: PieceParams::new(piece.start[0], piece.domain.shape[0]),
                len: along.len() as u64,
                first: Wide(along.start as u64),
                dst_stride: piece.domain.stride(0, 0),
                src_stride: src.as_ref().map(|src| src.stride(0, 0)),
                mask_stride: mask.stride(0, 0),
            };
            let mut launch = Launch::new(Compact { has_src: src.is_some() }, params, kind);
            launch.bind(Binding::output("dst", dst, &piece.domain, 0));
            if let (Some(domain), Some((_, place, _))) = (&src, copied) {
                launch.bind(Binding::input("src", place, domain, 0));
            }
            let flags = Binding::input("mask", self.mask.place, &mask, 0);
            launch.bind(flags.vectors_along(0, LANES).of_kind(DType::U32));
            launch.bind(Binding::input("starts", starts.place, &offsets, 0).of_kind(DType::U64));
            launch.size(tiles.len() as u64, along.len() as u64 * (4 + 2 * dst.dtype.bytes()));
            recorder.launch(launch)
        })
    }
}
