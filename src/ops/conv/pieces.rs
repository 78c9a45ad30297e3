//! Cuts a problem into pieces that one launch can take.
//!
//! An operand that fits no window is cut between results where that helps. But a result reads every channel, and the
//! channels of one large image lie in different windows. Such a piece reads its part of the input from a copy in scratch,
//! and writes its results by way of scratch too. Where one result has more terms than a kernel or the scratch takes, the
//! cut goes between those, and partial results are merged in scratch.

use super::problem::{Axis, Combine, Problem};
use crate::device::thresholds::conv::MAX_COPIED_BYTES;
use crate::formula::{Formula, Room};
use crate::kernel::{Place, Recorder};
use crate::layout::{Access, Domain};
use crate::ops::elementwise::{apply, copy, fill};
use crate::ops::matmul::Patches;
use crate::{DType, Result, Scalar};

/// The most that a piece's pixels or its taps may span along one axis, so that no kernel's coordinate overflows.
const MAX_SPAN: i128 = 1 << 27;
/// The most axes longer than 1 that a kernel's parameters are sure to hold.
const MAX_AXES: usize = 16;
/// Fewer filters than this would leave a tile partly empty.
const MIN_CUT_FILTERS: usize = 256;

impl<'a> Problem<'a> {
    pub fn record(mut self, recorder: &Recorder) -> Result<()> {
        if self.depth() == 0 {
            let zero = recorder.scratch_view(&[], self.accumulator())?;
            fill(recorder, &zero, 0)?;
            return self.finish(recorder, zero.place, Access::still(self.domain.rank()));
        }
        self.domain.simplify(Axis::COUNT);
        let windows = self.results() / (recorder.profile.window / self.places[0].dtype.bytes());
        recorder
            .admit_count(windows.max(1).saturating_mul(self.depth().div_ceil(self.most_direct_terms())))?;
        self.record_piece(recorder)
    }

    fn record_piece(mut self, recorder: &Recorder) -> Result<()> {
        self.trim();
        if let Some(axis) = self.overlong_axis() {
            return self.record_halves(recorder, axis);
        }
        // Results that may be computed twice must not read what they overwrite.
        let reads_output = self.places[1..self.x()].iter().any(|input| input.buffer == self.places[0].buffer);
        if (self.merging.is_none() && !self.has_room_for_epilogue(recorder))
            || (reads_output && self.filter_check().is_some())
        {
            return self.record_through_scratch(recorder);
        }
        if self.slides.iter().any(|slide| slide.len == 0) {
            // Every term is padding, but a kernel must still bind something.
            let nothing = recorder.scratch(1, self.places[self.x()].dtype);
            self.relocate(self.x(), nothing, Access::still(self.domain.rank()));
        }
        for operand in 0..self.places.len() {
            let (place, footprint) = (self.places[operand], self.footprint(operand));
            if place.space(&recorder.profile).window_of(footprint.reach(0)).is_some() {
                continue;
            }
            if let Some(axis) = self.free_cut(recorder, operand, &footprint) {
                return self.record_halves(recorder, axis);
            } else if operand < self.x() {
                return self.record_through_scratch(recorder);
            } else if !recorder.has_scratch_for(footprint.elements(), place.dtype) {
                return self.record_smaller(recorder, operand);
            }
            let mut order = Vec::from_iter(0..footprint.rank());
            order.sort_by_key(|&axis| footprint.stride(0, axis).abs());
            self.pack(recorder, operand, footprint, &order, 1)?;
        }
        if self.is_gemm() { self.record_gemm(recorder) } else { self.record_direct(recorder, None) }
    }

    /// An axis that must be cut for a kernel's counts and parameters to hold the piece.
    fn overlong_axis(&self) -> Option<usize> {
        let long_axes = || (0..self.domain.rank()).filter(|&axis| self.domain.shape[axis] > 1);
        let overlong = |spatial: usize| {
            let ([pixels, taps], counted) = (self.spans(spatial), &self.slides[spatial].counted);
            // A kernel finds a mean's divisors in 32 bits. With just one pixel, the host finds that instead.
            let counts_far = self.combine == Combine::Mean
                && pixels > 0
                && (counted.taps - 1) * counted.dilation > MAX_SPAN;
            let pixels = (pixels > MAX_SPAN || counts_far).then_some(Axis::Pixels(spatial));
            pixels.or((taps > MAX_SPAN).then_some(Axis::Taps(spatial))).map(|axis| self.axis(axis))
        };
        let most_terms = if self.is_gemm() { Patches::MAX_DEPTH } else { self.most_direct_terms() };
        let longest_term = self.term_axes().max_by_key(|&axis| self.domain.shape[axis]);
        (0..3)
            .find_map(overlong)
            .or(longest_term.filter(|_| self.depth() > most_terms))
            .or(long_axes().next().filter(|_| long_axes().count() > MAX_AXES))
    }

    fn has_room_for_epilogue(&self, recorder: &Recorder) -> bool {
        // A kernel binds x and the filters. One may also have the filters' check, or bf16's flags for the fallback.
        let has_flags = self.filter_check().is_some() || self.places[self.x()].dtype == DType::BF16;
        let others = self.places.len() - self.x() + usize::from(has_flags);
        let axes = self.domain.shape.iter().filter(|&&len| len > 1).count() + 4;
        Room::for_convolutions(&recorder.profile, axes, others).holds(self.epilogue.steps.iter())
            && (!self.is_gemm() || self.fused_epilogue().most_copies(false) >= 8)
    }

    /// The axis to cut in order to shorten `axis` of an operand's footprint.
    fn axis_to_cut(&self, operand: usize, axis: usize) -> usize {
        let spatial = (0..3).find(|&spatial| operand == self.x() && axis == self.axis(Axis::Pixels(spatial)));
        match spatial.map(|spatial| (spatial, self.spans(spatial))) {
            Some((spatial, [pixels, taps])) if taps > pixels => self.axis(Axis::Taps(spatial)),
            _ => axis,
        }
    }

    /// The axis that takes an operand furthest, if cutting there is better than copying the operand.
    fn free_cut(&self, recorder: &Recorder, operand: usize, footprint: &Domain) -> Option<usize> {
        let distance =
            |&axis: &usize| footprint.stride(0, axis).unsigned_abs() * (footprint.shape[axis] as u64 - 1);
        let axis = self.axis_to_cut(operand, (0..footprint.rank()).max_by_key(distance)?);
        let bytes = footprint.elements().saturating_mul(self.places[operand].dtype.bytes());
        let starves_tiles =
            self.is_gemm() && axis == self.axis(Axis::Filters) && self.domain.shape[axis] < MIN_CUT_FILTERS;
        (self.result_axes().contains(&axis)
            && !starves_tiles
            && bytes > MAX_COPIED_BYTES.min(recorder.profile.scratch() / 4))
        .then_some(axis)
    }

    /// Records two pieces, in each of which an operand has about half the elements.
    fn record_smaller(&self, recorder: &Recorder, operand: usize) -> Result<()> {
        let shape = self.footprint(operand).shape;
        let longest = (0..shape.len()).max_by_key(|&axis| shape[axis]).unwrap_or(0);
        self.record_halves(recorder, self.axis_to_cut(operand, longest))
    }

    pub fn record_halves(&self, recorder: &Recorder, axis: usize) -> Result<()> {
        let cuts_terms = self.term_axes().contains(&axis);
        if cuts_terms && self.merging.is_none() {
            return self.record_through_scratch(recorder);
        }
        let halves = self.domain.halves(std::iter::once(axis));
        let middle =
            halves.ok_or_else(|| recorder.broke("one term of one result fits a kernel"))?[0].shape[axis];
        self.narrowed(axis, 0..middle).record_piece(recorder)?;
        let mut second = self.narrowed(axis, middle..self.domain.shape[axis]);
        if let (true, Some(merging)) = (cuts_terms, self.merging) {
            second.set_output(self.places[0], second.domain.accesses[0].clone(), merging);
            // Its own parts then gather in scratch of their own. A mean's rounding errors so grow only as a logarithm.
            second.merging = second.merging.filter(|_| self.combine != Combine::Mean);
        }
        second.record_piece(recorder)
    }

    /// Sends the results through `epilogue` into `dst`. An epilogue that reads a tensor reads `dst`.
    fn set_output(&mut self, dst: Place, access: Access, epilogue: &'a Formula) {
        let (old, new) = (self.x(), epilogue.input_kinds().count());
        self.places.drain(..old);
        self.places.insert_many(0, std::iter::repeat_n(dst, new));
        self.domain.accesses.drain(..old);
        self.domain.accesses.insert_many(0, std::iter::repeat_n(access, new));
        self.epilogue = epilogue;
    }

    /// Gathers the results in scratch at the accumulator's precision, and then runs the epilogue as a pass of its own.
    fn record_through_scratch(&self, recorder: &Recorder) -> Result<()> {
        let (kind, one) = (self.accumulator(), Scalar::one_bits(self.accumulator()));
        if !recorder.has_scratch_for(self.results(), kind) {
            return self.record_smaller(recorder, 0);
        }
        let merging = match self.combine {
            Combine::Max => Formula::maximum(self.places[self.x()].dtype),
            _ => Formula::linear(kind, one, Some(one)),
        };
        let (unchanged, partial) = (Formula::of_input(kind), recorder.scratch(self.results(), kind));
        let access = Access::dense(&self.domain.shape, |axis| self.result_axes().contains(&axis));
        let mut part = Problem { merging: Some(&merging), ..self.clone() };
        part.set_output(partial, access.clone(), &unchanged);
        part.record_piece(recorder)?;
        self.finish(recorder, partial, access)
    }

    /// Runs the epilogue on terms that have been `combined`.
    fn finish(&self, recorder: &Recorder, combined: Place, access: Access) -> Result<()> {
        let inputs = Vec::from_iter([combined].into_iter().chain(self.places[1..self.x()].iter().copied()));
        let mut domain = self.domain.with_operands(&Vec::from_iter([0].into_iter().chain(0..self.x())));
        domain.accesses[1] = access;
        apply(
            recorder,
            self.epilogue,
            self.places[0],
            &inputs,
            domain.with_axes(&Vec::from_iter(self.result_axes())),
        )
    }

    /// Copies an operand's `domain` into scratch, with its axes in this `order` from the innermost. That one is padded to
    /// a multiple of `unit`.
    pub fn pack(
        &mut self,
        recorder: &Recorder,
        operand: usize,
        mut domain: Domain,
        order: &[usize],
        unit: u64,
    ) -> Result<()> {
        let src = self.places[operand];
        let (mut access, mut len) = (Access::still(domain.rank()), 1);
        for &axis in order.iter().filter(|&&axis| domain.shape[axis] > 1) {
            access.strides[axis] = len as i64;
            len = (len * domain.shape[axis] as u64).next_multiple_of(unit);
        }
        let dst = recorder.scratch(len, src.dtype);
        domain.accesses.insert(0, access.clone());
        self.relocate(operand, dst, access);
        copy(recorder, dst, src, domain)
    }
}
