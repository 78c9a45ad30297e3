//! Top-k by filtering blocks: finds the first k of a long line without sorting it.
//!
//! Cut the line into blocks, and rank the blocks by their best elements. The line's top k all lie in the top k blocks,
//! since any other block has k elements ahead of its best. So one reduction, and two top-k searches of far shorter
//! lines, give the answer. The work does not depend on the values.

use super::order::Order;
use super::sorting::Sorting;
use crate::formula::Formula;
use crate::kernel::{Binding, Launch, Recorder, Source, View, Wide, kernel};
use crate::layout::{AxisSet, Domain};
use crate::ops::elementwise::copy_view;
use crate::ops::index::{Indexed, IndexedParams, Outside, gather};
use crate::ops::reduce::{End, Fold, Monoid, Rule};
use crate::{DType, Result};

kernel! { "sort/origins", options Origins {} params OriginParams { indexed: IndexedParams, shift: u32, tail: Wide } }

/// How many times longer than k a line must be for filtering to pay: where k fits half a tile, and where it does not.
const MIN_RATIO_SMALL_K: usize = 4;
const MIN_RATIO_LARGE_K: usize = 16;

impl Sorting {
    /// The base-2 logarithm of a block's length, if filtering is less work than sorting.
    pub(super) fn block_shift(&self) -> Option<u32> {
        let (len, wanted, tile) = (self.len(), self.wanted(), self.usual_tile());
        let ratio = len / wanted;
        if len <= tile || ratio < if wanted <= tile / 2 { MIN_RATIO_SMALL_K } else { MIN_RATIO_LARGE_K } {
            return None;
        }
        // Each merge sort of a tile removes some bits of the ratio. Each search gets about half of those sorts.
        let bits = (ratio - 1).ilog2() + 1;
        let sorts = bits.div_ceil((tile / (wanted + 1)).max(2).ilog2()).max(2);
        Some((bits * (sorts / 2) / sorts).min(30))
    }

    pub(super) fn record_top_k(&self, recorder: &Recorder, shift: u32) -> Result<()> {
        let (axis, len, wanted, block_len) = (self.axis(), self.len(), self.wanted(), 1 << shift);
        let lines_of = |len: usize, dtype| recorder.scratch_view(&self.shape_with(len), dtype);
        let (count, tail) = (len / block_len, len % block_len);
        let blocks = self.src.in_blocks(count, block_len);
        let (bests, order) = self.block_bests(recorder, &blocks)?;

        let numbering = Order::of_counts(count as u64);
        let (top_blocks, in_order) = (lines_of(wanted, numbering.dtype)?, lines_of(wanted, numbering.dtype)?);
        Self { order, src: bests, values: None, indices: Some(top_blocks.clone()) }.record(recorder)?;
        // Putting the top blocks back in the line's order keeps the sort stable.
        Self { order: numbering, src: top_blocks, values: Some(in_order.clone()), indices: None }
            .record(recorder)?;

        let (taken, all) = (wanted * block_len, wanted * block_len + tail);
        let candidates = lines_of(all.next_multiple_of(16), self.order.dtype)?.narrowed(axis, 0..all);
        let (slots, numbers) = (candidates.in_blocks(wanted, block_len), in_order.with_unit_axis(axis + 1));
        gather(recorder, &slots, (&blocks, axis), &numbers, Outside::Impossible)?;
        if tail > 0 {
            let leftover = self.src.narrowed(axis, len - tail..len);
            copy_view(recorder, &candidates.narrowed(axis, taken..all), &leftover)?;
        }
        let winners =
            self.indices.as_ref().map(|_| lines_of(wanted, DType::counting_to(all as u64))).transpose()?;
        Self { src: candidates, indices: winners.clone(), ..self.clone() }.record(recorder)?;

        let Some((indices, winners)) = self.indices.as_ref().zip(winners.as_ref()) else { return Ok(()) };
        let views = &[indices, &in_order, winners];
        Indexed { shape: indices.shape(), views, operand: 1, axis, others: [0, 0], checks: false }.record(
            recorder,
            |piece| {
                let (indexed, tail) = (piece.params(piece.elements()), Wide((len - all) as u64));
                let mut launch = Launch::new(Origins {}, OriginParams { indexed, shift, tail }, DType::U64);
                launch.bind(Binding::output("dst", indices.place.as_bits(), &piece.domain, 0));
                launch.bind(Binding::input("src", in_order.place, &piece.domain, 1));
                launch.bind(piece.indices(1));
                piece.launch(recorder, launch, piece.elements(), 1)
            },
        )
    }

    /// A key for each block's best element, and the order of those keys.
    fn block_bests(&self, recorder: &Recorder, blocks: &View) -> Result<(View, Order)> {
        let (shape, kind) = (blocks.shape(), self.order.kind());
        let (mut formula, mut place, mut dtype) = (Formula::of_input(kind), blocks.place, self.order.dtype);
        if dtype.is_float() {
            // Floats are reduced as integer keys, since a float minimum would pass on a NaN, which must sort last.
            let [sign_bit, ceiling] =
                self.order.sign_bit_and_ceiling().map(|bits| formula.scalar(bits, kind));
            let call = Source::Call { name: "sort_order", class: kind, cost: 5 };
            formula.push(call, &[0, sign_bit, ceiling], kind);
            (place, dtype) = (place.as_bits(), DType::I32);
        }
        let last = shape.len() - 1;
        let bests = recorder.scratch_view(&shape[..last], dtype)?;
        let end = if self.order.is_descending { End::Max } else { End::Min };
        let domain = Domain::of_views(shape, [&bests.with_unit_axis(last), blocks]);
        let (best, axes) = (Monoid::new(Rule::Extreme(end), dtype, kind), AxisSet::from_iter([last]));
        Fold::new(best, &formula, &[place], bests.place).record(recorder, domain, axes)?;
        Ok((bests, Order::new(dtype, self.order.is_descending)))
    }
}
