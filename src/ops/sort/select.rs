//! Finds the first k of a long line without sorting it.
//!
//! Cut the line into blocks, and put the blocks in the order of their own first elements. The line's first k
//! all lie in the first k blocks: any other block has k elements before its best. So one reduction, and two
//! selections from far shorter lines, give the answer. The work does not depend on the values.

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

impl Sorting {
    /// The logarithm of a block's length, if selecting is less work than sorting.
    pub(super) fn block_shift(&self) -> Option<u32> {
        let (len, wanted, short) = (self.len(), self.wanted(), self.usual_tile());
        let ratio = len / wanted;
        if len <= short || ratio < if wanted <= short / 2 { 4 } else { 16 } {
            return None;
        }
        // Each sort in a workgroup accounts for some bits of the ratio. Both selections get about half of those sorts.
        let bits = (ratio - 1).ilog2() + 1;
        let sorts = bits.div_ceil((short / (wanted + 1)).max(2).ilog2()).max(2);
        Some((bits * (sorts / 2) / sorts).min(30))
    }

    /// `sort` plans each of the shorter lines.
    pub(super) fn record_selection(
        &self,
        recorder: &Recorder,
        shift: u32,
        sort: impl Fn(Self) -> Result<()>,
    ) -> Result<()> {
        let (axis, len, wanted, block_len) = (self.axis(), self.len(), self.wanted(), 1 << shift);
        let lines_of = |len: usize, dtype| recorder.scratch_view(&self.shape_with(len), dtype);
        let (count, tail) = (len / block_len, len % block_len);
        let blocks = self.src.in_blocks(count, block_len);
        let (bests, order) = self.bests(recorder, &blocks)?;

        let numbering = Order::of_counts(count as u64);
        let (picked, in_order) = (lines_of(wanted, numbering.dtype)?, lines_of(wanted, numbering.dtype)?);
        sort(Self { order, src: bests, values: None, indices: Some(picked.clone()) })?;
        // Equal elements must stay in the line's order.
        sort(Self { order: numbering, src: picked, values: Some(in_order.clone()), indices: None })?;

        let (taken, all) = (wanted * block_len, wanted * block_len + tail);
        let candidates = lines_of(all.next_multiple_of(16), self.order.dtype)?.narrowed(axis, 0..all);
        let (slots, numbers) = (candidates.in_blocks(wanted, block_len), in_order.with_unit_axis(axis + 1));
        gather(recorder, &slots, (&blocks, axis), &numbers, Outside::Impossible)?;
        if tail > 0 {
            copy_view(
                recorder,
                &candidates.narrowed(axis, taken..all),
                &self.src.narrowed(axis, len - tail..len),
            )?;
        }
        let winners =
            self.indices.as_ref().map(|_| lines_of(wanted, DType::counting_to(all as u64))).transpose()?;
        sort(Self { src: candidates, indices: winners.clone(), ..self.clone() })?;

        let Some((indices, winners)) = self.indices.as_ref().zip(winners.as_ref()) else { return Ok(()) };
        let views = &[indices, &in_order, winners];
        Indexed { shape: indices.shape(), views, operand: 1, axis, checks: false }.record(recorder, |piece| {
            let params = OriginParams {
                indexed: piece.params(piece.elements()),
                shift,
                tail: Wide((len - all) as u64),
            };
            let mut launch = Launch::new(Origins {}, params, DType::U64);
            launch.bind(Binding::output("dst", indices.place.as_bits(), &piece.domain, 0));
            launch.bind(Binding::input("src", in_order.place, &piece.domain, 1));
            launch.bind(piece.indices(1));
            piece.launch(recorder, launch, piece.elements(), 1)
        })
    }

    /// What stands for the first element of each block, and how those compare.
    fn bests(&self, recorder: &Recorder, blocks: &View) -> Result<(View, Order)> {
        let (shape, kind) = (blocks.shape(), self.order.kind());
        let (mut formula, mut place, mut dtype) = (Formula::of_input(kind), blocks.place, self.order.dtype);
        if dtype.is_float() {
            // A float's minimum would be NaN, which comes last here.
            let [sign_bit, ceiling] =
                self.order.sign_bit_and_ceiling().map(|bits| formula.scalar(bits, kind));
            formula.push(
                Source::Call { name: "sort_order", class: kind, cost: 5 },
                &[0, sign_bit, ceiling],
                kind,
            );
            (place, dtype) = (place.as_bits(), DType::I32);
        }
        let bests = recorder.scratch_view(&shape[..shape.len() - 1], dtype)?;
        let end = if self.order.is_descending { End::Max } else { End::Min };
        let domain =
            Domain::new(shape, [bests.with_unit_axis(shape.len() - 1).access(shape), blocks.access(shape)]);
        Fold::new(Monoid::new(Rule::Extreme(end), dtype, kind), &formula, &[place], bests.place).record(
            recorder,
            domain,
            AxisSet::from_iter([shape.len() - 1]),
        )?;
        Ok((bests, Order::new(dtype, self.order.is_descending)))
    }
}
