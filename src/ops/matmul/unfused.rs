//! The formulas that a kernel does not take: those that it has no room for, and operands that it would compute too often.
//!
//! Such an operand is stored in scratch, a piece at a time, and then loaded as a dense one. Such an epilogue runs
//! as a pass of its own, on unrounded sums.

use super::Precision;
use super::loader::{A, B, Loader};
use super::pack::Packing;
use super::product::Product;
use crate::device::thresholds::matmul::{
    DISPATCH_INSTRUCTIONS_PER_CORE, MIN_STORED_PIECE, STORING_INSTRUCTIONS_PER_BYTE,
};
use crate::formula::{Fused, Room};
use crate::kernel::{Recorder, Source, Step};
use crate::{DType, Result};

/// The index of the epilogue, after the operands `A` and `B`.
const EPILOGUE: usize = 2;

/// What a kernel would do with a product's formulas.
pub(super) struct Demands {
    /// How often its text would hold the formulas of a, of b and of the epilogue.
    pub copies: [u32; 3],
    /// How often it would compute each element of a and of b.
    pub reuse: [u64; 2],
    /// The instructions that it could spend for nothing, while it waits for memory.
    pub idle_instructions: u64,
    /// Its bindings beside the output and the formulas' inputs.
    pub other_bindings: usize,
    /// Whether it knows which of the elements that it loads exist, and so can check a formula's indices.
    pub checks_operands: bool,
}

impl Product<'_> {
    /// Bounds what is stored of each formula at once. One that expands its inputs, as dequantising does, is never
    /// stored whole: saving that memory is its purpose. The bound is of the shapes alone, since pieces decide the bits.
    pub fn bound_storage(&mut self, recorder: &Recorder) {
        for side in [A, B] {
            if self.loaders[side].is_dense() {
                continue;
            }
            let (dtype, inputs) = (self.dtype(side), self.inputs(side));
            let bytes = self.elements_of(inputs.clone()).saturating_mul(dtype.bytes());
            let input_bytes = |input: usize| {
                self.elements_of(input..input + 1).saturating_mul(self.places[input].dtype.bytes())
            };
            let expands =
                self.formula(side).is_none() || bytes > inputs.map(input_bytes).fold(0, u64::saturating_add);
            // Scaling for f16 matrices makes a second copy of each piece.
            let copies = if dtype == DType::BF16 || self.precision == Precision::Split { 2 } else { 1 };
            // A little over half, because a product that is cut at a whole wave of blocks has uneven halves.
            let most = if expands { bytes / 8 * 5 / copies } else { u64::MAX };
            if let Loader::Formula { most_stored, .. } | Loader::Blocks { most_stored, .. } =
                &mut self.loaders[side]
            {
                *most_stored = most.max(MIN_STORED_PIECE).min(recorder.profile.scratch());
            }
        }
    }

    /// Whether it has more than dense operands, alpha and an addend.
    pub fn has_formulas(&self) -> bool {
        !self.loaders.iter().all(|loader| loader.is_dense()) || !is_trivial(self.fused_epilogue())
    }

    /// Records the product with one formula fewer, if the kernel is not to take them all.
    pub fn record_unfused(&self, recorder: &Recorder, demands: Demands) -> Option<Result<()>> {
        if !self.has_formulas() {
            return None;
        }
        let formulas = [self.formula(A), self.formula(B), Some(self.fused_epilogue())];
        let is_slow = |side: usize, formula: Fused| {
            let elements = self.elements_of(self.inputs(side));
            let repeated =
                formula.arithmetic().saturating_mul(demands.reuse[side] - 1).saturating_mul(elements);
            let storing = elements.saturating_mul(
                (self.main_place(side).dtype.bytes() + self.dtype(side).bytes())
                    * STORING_INSTRUCTIONS_PER_BYTE,
            ) + recorder.profile.cores() * DISPATCH_INSTRUCTIONS_PER_CORE;
            repeated > storing.saturating_add(demands.idle_instructions)
        };
        let is_unfit = |&site: &usize| {
            formulas[site].is_some_and(|formula| {
                demands.copies[site] > formula.most_copies(false)
                    || (site != EPILOGUE
                        && (is_slow(site, formula)
                            || (formula.formula.has_checks() && !demands.checks_operands)))
            })
        };
        let site = [A, B, EPILOGUE]
            .into_iter()
            .find(is_unfit)
            .or_else(|| self.site_to_drop(recorder, formulas, &demands))?;
        Some(if site == EPILOGUE {
            self.record_through_sums(recorder)
        } else {
            self.record_stored(recorder, site)
        })
    }

    /// The formula to take out of a kernel that has no room for them all. One that would not fit even alone goes
    /// first, and then the one with the fewest elements to store.
    fn site_to_drop(
        &self,
        recorder: &Recorder,
        formulas: [Option<Fused>; 3],
        demands: &Demands,
    ) -> Option<usize> {
        let room = Room::for_products(&recorder.profile, self.domain.rank(), demands.other_bindings);
        let plain = [Step::new(Source::Input, &[], self.accumulator)];
        let fit = |is_fused: &dyn Fn(usize) -> bool| {
            let steps = |site: usize| {
                formulas[site].filter(|_| is_fused(site)).map_or(&plain[..], |fused| &fused.formula.steps)
            };
            room.holds([A, B, EPILOGUE].into_iter().flat_map(steps))
        };
        if fit(&|_| true) {
            return None;
        }
        let sites = [EPILOGUE, A, B]
            .into_iter()
            .filter(|&site| formulas[site].is_some_and(|formula| !is_trivial(formula)));
        let stored =
            |site| if site == EPILOGUE { self.results() } else { self.elements_of(self.inputs(site)) };
        sites.min_by_key(|&site| (fit(&|other| other == site), stored(site)))
    }

    /// Stores the formula or the blocks of `A` or `B`, and goes on from there.
    pub fn record_stored(&self, recorder: &Recorder, side: usize) -> Result<()> {
        // A few lines side by side would each be padded to a whole vector, which the bound on K does not allow for.
        let inner = if self.lens()[side] < 8 { self.axes()[2] } else { self.inner_axis(side) };
        let packing = Packing { dtype: self.dtype(side), inner, half: None };
        let bytes = self.packed_domain(side, packing).1.saturating_mul(packing.dtype.bytes());
        if let (Loader::Formula { most_stored, .. } | Loader::Blocks { most_stored, .. }, Some(axis)) =
            (self.loaders[side], self.longest_axis_of(side))
            && bytes > most_stored
        {
            return self.record_halves(recorder, std::iter::once(axis));
        }
        let mut dense = self.clone();
        dense.pack(recorder, side, packing)?;
        dense.record_piece(recorder)
    }

    /// How many distinct elements these operands have between them, once they are broadcast together.
    fn elements_of(&self, operands: std::ops::Range<usize>) -> u64 {
        let moves = |&axis: &usize| operands.clone().any(|operand| self.domain.stride(operand, axis) != 0);
        (0..self.domain.rank())
            .filter(moves)
            .fold(1, |count, axis| count.saturating_mul(self.domain.shape[axis] as u64))
    }
}

/// Whether it takes no more than alpha and an addend do. Every kernel has room for that.
fn is_trivial(formula: Fused) -> bool {
    formula.inputs.len() <= 1 && formula.arithmetic() <= 2
}
