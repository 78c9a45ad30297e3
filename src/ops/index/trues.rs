//! Plans the listing of a mask's trues. Each tile's are counted, the counts are scanned, and each tile then
//! writes its own from there. No workgroup waits for another.

use super::pieces::PieceParams;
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
    options Compact { copies: bool }
    params CompactParams {
        piece: PieceParams, len: Count, first: Wide, dst_stride: Stride, src_stride: Option<Stride>, mask_stride: Stride,
    }
}

const LANES: u32 = 32;
const TILE: usize = 256 * LANES as usize;

/// Every view is 1-d, and `mask` is not empty.
pub(super) struct Trues<'a> {
    pub mask: &'a View,
    /// The elements to keep. Without them it lists the trues' indices.
    pub src: Option<&'a View>,
    /// It is filled as far as it has room.
    pub dst: &'a View,
}

impl Trues<'_> {
    /// `count`, which is 0-d, gets the number of all trues.
    pub fn record(&self, recorder: &Recorder, count: &View) -> Result<()> {
        let (profile, shape) = (&recorder.profile, self.mask.shape());
        let inputs = || [self.mask].into_iter().chain(self.src);
        let spaces = Vec::from_iter(inputs().map(|input| input.place.space(profile)));
        let domain = Domain::new(shape, inputs().map(|input| input.access(shape)));
        let dtype = DType::counting_to(shape[0] as u64);
        let slots = profile.tiling_window() / dtype.size();
        recorder.admit_count((shape[0] / TILE.saturating_mul(slots).min(1 << 30)) as u64)?;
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

    fn count(
        &self,
        recorder: &Recorder,
        TileRange { along, tiles }: &TileRange,
        counts: &View,
    ) -> Result<()> {
        let (whole, kind) = (along.len() / TILE, counts.place.dtype);
        let formula = Formula::of_input(kind);
        let parts = [(0, [whole, TILE]), (whole, [1, along.len() % TILE])];
        parts.into_iter().filter(|(_, shape)| !shape.contains(&0)).try_for_each(|(first, shape)| {
            let mask =
                self.mask.narrowed(0, along.start + first * TILE..along.end).in_blocks(shape[0], shape[1]);
            let own = counts.narrowed(0, tiles.start + first..tiles.end).in_blocks(shape[0], 1);
            let domain = Domain::new(&shape, [own.access(&shape), mask.access(&shape)]);
            Fold::new(Monoid::new(Rule::Sum, DType::Bool, kind), &formula, &[mask.place], own.place).record(
                recorder,
                domain,
                AxisSet::from_iter([1]),
            )
        })
    }

    fn write(
        &self,
        recorder: &Recorder,
        TileRange { along, tiles }: &TileRange,
        starts: &View,
    ) -> Result<()> {
        let line = |view: &View| Domain::new(view.shape(), [view.access(view.shape())]);
        let part = |view: &View| line(&view.narrowed(0, along.clone()));
        let (mask, src, own_starts) =
            (part(self.mask), self.src.map(part), line(&starts.narrowed(0, tiles.clone())));
        let copied = self.src.map(|src| for_copying(self.dst.place, src.place));
        let (dst, kind) = copied.map_or((self.dst.place, DType::U64), |(dst, _, kind)| (dst, kind));
        // No element moves towards the end.
        let reached = self.dst.shape()[0].min(along.end);
        if reached == 0 {
            return Ok(());
        }
        split(line(&self.dst.narrowed(0, 0..reached)), &[dst.space(&recorder.profile)]).try_for_each(
            |piece| {
                let params = CompactParams {
                    piece: PieceParams::new(piece.start[0], piece.domain.shape[0]),
                    len: along.len() as u64,
                    first: Wide(along.start as u64),
                    dst_stride: piece.domain.stride(0, 0),
                    src_stride: src.as_ref().map(|src| src.stride(0, 0)),
                    mask_stride: mask.stride(0, 0),
                };
                let mut launch = Launch::new(Compact { copies: src.is_some() }, params, kind);
                launch.bind(Binding::output("dst", dst, &piece.domain, 0));
                if let (Some(domain), Some((_, place, _))) = (&src, copied) {
                    launch.bind(Binding::input("src", place, domain, 0));
                }
                launch.bind(
                    Binding::input("mask", self.mask.place, &mask, 0)
                        .vectors_along(0, LANES)
                        .of_kind(DType::U32),
                );
                launch.bind(Binding::input("starts", starts.place, &own_starts, 0).of_kind(DType::U64));
                launch.size(tiles.len() as u64, along.len() as u64 * (4 + 2 * dst.dtype.bytes()));
                recorder.launch(launch)
            },
        )
    }
}
