//! Chooses among the tile kernels, for products that are bound by arithmetic.

use smallvec::SmallVec;

use super::Precision;
use super::estimate::{Choice, Problem};
use super::loader::{A, B, Loader};
use super::pack::Packing;
use super::product::Product;
use super::rescale::MAX_RESCALED_DEPTH;
use super::split_k::Slices;
use super::table::{Plan, Unit};
use super::unfused::Demands;
use crate::device::Feature;
use crate::device::thresholds::matmul::MAX_LOADER_INSTRUCTIONS;
use crate::device::thresholds::weights::MIN_TILED_ROWS;
use crate::kernel::{Fetch, Recorder};
use crate::{DType, Result};

impl Product<'_> {
    /// The cooperative matrices that can take this product.
    pub fn matrix_unit(&self, recorder: &Recorder) -> Option<Unit> {
        let repeats = |side: usize| {
            !matches!(self.loaders[side], Loader::Patches(_))
                && [side, 2].iter().any(|&axis| !self.moves(side, self.axes()[axis]))
        };
        let dtypes = [A, B].map(|side| self.dtype(side));
        // Staging reads whole vectors, and packing would expand a broadcast operand.
        if !dtypes.iter().all(|dtype| dtype.is_float()) || repeats(A) || repeats(B) {
            return None;
        }
        let has = |fragment| recorder.may_use(Feature::Matrices(fragment));
        if dtypes == [DType::F16; 2] && has(DType::F16) {
            Some(Unit::Matrices(DType::F16))
        } else if has(DType::F32) {
            Some(Unit::Matrices(DType::F32))
        } else {
            let unit = match dtypes {
                [DType::BF16, DType::BF16] => Unit::ScaledMatrices,
                [DType::F32, DType::F32] if self.precision == Precision::Split => Unit::SplitMatrices,
                _ => return None,
            };
            (unit.feature()?.is_offered(&recorder.profile) && has(DType::F16)).then_some(unit)
        }
    }

    pub fn choose(&self, recorder: &Recorder) -> Result<Choice> {
        let mut lens = self.lens();
        if self.has_block_weights() {
            lens[0] = lens[0].max(MIN_TILED_ROWS);
        }
        let portable = Problem {
            profile: &recorder.profile,
            units: &[Unit::Registers],
            batch: self.batch(),
            lens,
            accumulator: self.accumulator,
            element_bytes: self.dtype(B).bytes(),
            most_slices: self.most_slices(recorder),
            has_patches: self.patches().is_some(),
        };
        if let Some(forced) = self.forced {
            return Ok(Choice::Whole(Plan { slices: portable.allowed_slices(forced.slices), ..forced }));
        }
        // Matrices always beat registers, unless the operands have to be scaled for them.
        let with_matrices = |unit| {
            let mut units = SmallVec::<[Unit; 3]>::from_slice(match unit {
                // The pass that scales would store the patches.
                Unit::ScaledMatrices if portable.has_patches => &[Unit::Registers, Unit::NarrowingMatrices],
                Unit::ScaledMatrices => &[Unit::ScaledMatrices, Unit::Registers, Unit::NarrowingMatrices],
                Unit::SplitMatrices => &[Unit::Registers, Unit::SplitMatrices],
                _ => return Problem { units: &[unit], ..portable }.choose(),
            });
            units.retain(|other| portable.lens[2] <= MAX_RESCALED_DEPTH || *other != unit);
            // Self-tests are slow to build, so only a product that would take a unit asks for its own.
            let is_unfit = |unit: Unit| unit.feature().is_some_and(|feature| !recorder.may_use(feature));
            loop {
                match (Problem { units: &units, ..portable }).choose()? {
                    Choice::Whole(plan) if is_unfit(plan.unit) => units.retain(|other| *other != plan.unit),
                    choice => return Some(choice),
                }
            }
        };
        let choice = self.matrix_unit(recorder).and_then(with_matrices).or_else(|| portable.choose());
        choice.ok_or_else(|| recorder.broke("the smallest tile fits any device"))
    }

    /// Records the product with one formula fewer, if the kernel of this plan is not to take them all.
    fn record_unfused_tiles(
        &self,
        recorder: &Recorder,
        &Plan { unit, tile, .. }: &Plan,
    ) -> Option<Result<()>> {
        if !self.has_formulas() {
            return None;
        }
        // Scaling reads dense operands, and a gather is slow enough that it should be done just once.
        let must_store = |&side: &usize| {
            self.formula(side).is_some_and(|formula| {
                let is_gathered = self.main_fetch(side, self.inner_axis(side), 4) == Fetch::Strided;
                unit.is_scaled()
                    || formula.arithmetic() > MAX_LOADER_INSTRUCTIONS
                    || (is_gathered && self.lens()[1 - side] > u64::from(tile.size[1 - side]))
            })
        };
        if let Some(side) = [A, B].into_iter().find(must_store) {
            return Some(self.record_stored(recorder, side));
        }
        // The epilogue's loop can take one row of a thread tile, or one lane's part of a fragment, at a time.
        let (threads, results) = match recorder.profile.matrices.filter(|_| unit != Unit::Registers) {
            Some(matrices) => (tile.subtiles() * matrices.subgroup, 8),
            None => (tile.subtiles(), tile.subtile[1]),
        };
        let [a, b] = [A, B].map(|side| tile.prefetch * (tile.size[side] * tile.size[2]).div_ceil(threads));
        let [down, across] = self.grid(tile.size[0], tile.size[1]);
        // On an H200, reading 16 bytes at once halves what a formula adds to each step of the cooperative kernel.
        let reuse = |side, blocks: u64| {
            let is_cheap = unit != Unit::Registers && self.reads_16_bytes(side, &tile, threads);
            if is_cheap { blocks.div_ceil(2) } else { blocks }
        };
        let demands = Demands {
            copies: [a, b, results],
            reuse: [reuse(A, across), reuse(B, down)],
            idle_instructions: 0,
            other_bindings: if unit.is_scaled() { 2 } else { 0 },
            checks_operands: false,
        };
        self.record_unfused(recorder, demands)
    }

    pub fn record_tiles(&self, recorder: &Recorder) -> Result<()> {
        let mut plan = match self.choose(recorder)? {
            Choice::Whole(plan) => plan,
            Choice::Cut { side, at } => return self.record_cut(recorder, self.axes()[side], at as usize),
        };
        if self.has_block_weights() {
            let Some(adapted) = plan.for_block_weights(&recorder.profile) else {
                return self.record_stored(recorder, B);
            };
            plan = adapted;
        }
        if let Some(recorded) = self.record_unfused_tiles(recorder, &plan) {
            return recorded;
        }
        let slices = Slices::of(self.lens()[2], plan.slices);
        let packing = [A, B].map(|side| self.packing(recorder, side, &plan));
        // Checked before any scratch is taken, so that the halves do not add theirs to it.
        let is_too_large = |&side: &usize| {
            packing[side].is_some_and(|packing| {
                !recorder.has_scratch_for(self.packed_domain(side, packing).1, packing.dtype)
            })
        };
        if let Some(side) = [A, B].into_iter().find(is_too_large) {
            // One repeated line cannot shrink. Fewer repeats go to a kernel that needs no packing.
            let axis = self.longest_axis_of(side).unwrap_or(self.axes()[side]);
            return self.record_halves(recorder, std::iter::once(axis));
        }
        let blocks = self.blocks(self.grid(plan.tile.size[0], plan.tile.size[1]), slices);
        if plan.unit.is_scaled() && !recorder.has_scratch_for(blocks, DType::U32) {
            return self.record_halves(recorder, 0..self.axes()[2]);
        }
        self.launch_tiles(recorder, &plan, packing)
    }

    /// Launches the kernel of a `plan` for which there is enough scratch.
    pub fn launch_tiles(
        &self,
        recorder: &Recorder,
        plan: &Plan,
        packing: [Option<Packing>; 2],
    ) -> Result<()> {
        self.record_slices(recorder, Slices::of(self.lens()[2], plan.slices), |gemm| match plan.unit {
            Unit::Registers => {
                recorder.launch(gemm.packed(recorder, packing)?.on_registers(recorder, &plan.tile, false))
            }
            Unit::Matrices(_) => {
                recorder.launch(gemm.packed(recorder, packing)?.on_matrices(recorder, plan, None)?)
            }
            _ => gemm.launch_scaled(recorder, plan, packing),
        })
    }
}
