//! The kernels for products that are bound by arithmetic: register tiles and cooperative matrices.

use smallvec::SmallVec;

use super::Precision;
use super::estimate::{Choice, Problem};
use super::product::{A, B, Product};
use super::rescale::MAX_RESCALED_DEPTH;
use super::split_k::{Parts, Planes};
use super::table::{Plan, Unit};
use crate::device::speeds::Tile;
use crate::device::{Class, Feature};
use crate::kernel::{Binding, Fetch, Launch, Place, Recorder};
use crate::{DType, Result};

impl Product {
    /// The place, and the index of the side's axis, of operand `A` or `B`.
    pub(super) fn operand(&self, operand: usize) -> (Place, usize) {
        let place = self.a.place().filter(|_| operand == A).unwrap_or(self.b);
        (place, self.axes()[operand - A])
    }

    /// Whether neighbours along K lie closer in an operand's memory than those along its side.
    pub(super) fn runs_along_depth(&self, operand: usize) -> bool {
        let [side, depth] =
            [self.operand(operand).1, self.axes()[2]].map(|axis| self.domain.stride(operand, axis).abs());
        side == 0 || (depth != 0 && depth < side)
    }

    /// Whether the register kernel can read an operand along K, in blocks that it transposes.
    pub(super) fn transposes_blocks(&self, operand: usize, tile: &Tile) -> bool {
        let (place, _) = self.operand(operand);
        place.dtype.size() == 4
            && (tile.size[operand - A] * tile.size[2]).is_multiple_of(16 * tile.subtiles())
            && self.runs_along_depth(operand)
            && place.fetch(&self.domain, operand, self.axes()[2], 4) == Fetch::Aligned
    }

    /// The cooperative matrices that can take this product.
    pub(super) fn matrix_unit(&self, recorder: &Recorder) -> Option<Unit> {
        let repeats = |operand| {
            [self.operand(operand).1, self.axes()[2]]
                .iter()
                .any(|&axis| self.domain.stride(operand, axis) == 0)
        };
        let dtypes = [A, B].map(|operand| self.operand(operand).0.dtype);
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

    fn choose(&self, recorder: &Recorder) -> Result<Choice> {
        let portable = Problem {
            profile: &recorder.profile,
            units: &[Unit::Registers],
            batch: self.batch(),
            lens: self.lens(),
            accumulator: self.accumulator,
            element_bytes: self.b.dtype.bytes(),
            most_parts: self.most_parts(recorder),
        };
        if let Some(forced) = self.forced {
            return Ok(Choice::Whole(Plan { parts: portable.allowed_parts(forced.parts), ..forced }));
        }
        // Matrices always beat registers, unless the operands have to be scaled for them.
        let with_matrices = |unit| {
            let mut units = SmallVec::<[Unit; 3]>::from_slice(match unit {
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

    pub(super) fn record_tiles(&self, recorder: &Recorder) -> Result<()> {
        let plan = match self.choose(recorder)? {
            Choice::Whole(plan) => plan,
            Choice::Cut { side, at } => return self.record_cut(recorder, self.axes()[side], at as usize),
        };
        let parts = Parts::of(self.lens()[2], plan.parts);
        let packing = [A, B].map(|operand| self.packing(recorder, operand, &plan));
        // Checked before any scratch is taken, so that the halves do not add theirs to it.
        if let Some(operand) = [A, B].into_iter().find(|&operand| {
            packing[operand - A].is_some_and(|packing| !self.can_pack(recorder, operand, packing))
        }) {
            let shrinks =
                |&axis: &usize| self.domain.stride(operand, axis) != 0 && self.domain.shape[axis] > 1;
            // One repeated line cannot shrink. Fewer repeats go to a kernel that needs no packing.
            let longest = (0..self.axes()[2]).filter(shrinks).max_by_key(|&axis| self.domain.shape[axis]);
            return self.record_halves(recorder, std::iter::once(longest.unwrap_or(self.operand(operand).1)));
        }
        if parts.count > self.most_parts(recorder).max(1)
            || !self.has_room_for_misfits(recorder, &plan, parts)
        {
            return self.record_halves(recorder, 0..self.axes()[2]);
        }
        self.record_parts(recorder, parts, |planes| match plan.unit {
            Unit::Registers => {
                recorder.launch(planes.packed(recorder, packing)?.on_registers(recorder, &plan.tile))
            }
            Unit::Matrices(fragment) => recorder
                .launch(planes.packed(recorder, packing)?.on_matrices(recorder, &plan.tile, fragment)?),
            _ => planes.launch_scaled(recorder, &plan, packing),
        })
    }
}

impl Planes {
    pub(super) fn on_registers(&self, recorder: &Recorder, tile: &Tile) -> Launch<'_> {
        let product = &self.product;
        let input = |name, operand| {
            let (place, side) = product.operand(operand);
            let is_aligned = place.fetch(&product.domain, operand, side, 4) == Fetch::Aligned
                || product.transposes_blocks(operand, tile);
            Binding::input(name, place, &product.domain, operand)
                .vectors(4, if is_aligned { Fetch::Aligned } else { Fetch::Strided })
                .along(product.runs_along_depth(operand).into())
        };
        let mut launch = Launch::new("matmul/tiled", "", product.accumulator);
        self.bind(&mut launch, 4, self.output_fetch(4), [input("a", A), input("b", B)]);
        launch.define("THREADS", tile.subtiles());
        let is_unrolled = recorder.profile.class != Class::Software && product.accumulator != DType::U64;
        launch.define("UNROLL", if is_unrolled { tile.size[2] } else { 2 });
        self.on_tiles(launch, tile)
    }

    pub(super) fn on_matrices(
        &self,
        recorder: &Recorder,
        tile: &Tile,
        fragment: DType,
    ) -> Result<Launch<'_>> {
        let product = &self.product;
        let matrices = recorder
            .profile
            .matrices
            .ok_or_else(|| recorder.broke("matrices are used only where offered"))?;
        let input = |name, operand| {
            let (place, _) = product.operand(operand);
            let (lanes, fetch) = product.staged_vectors(operand);
            Binding::input(name, place, &product.domain, operand)
                .vectors(lanes, fetch)
                .along(product.runs_along_depth(operand).into())
        };
        let mut launch = Launch::new("matmul/cooperative", fragment.name(), DType::F32);
        launch.kernel.has_fallback = product.forced.is_none();
        let lanes = 16 / product.dst.dtype.size() as u32;
        let fetch = self.output_fetch(lanes);
        self.bind(
            &mut launch,
            if fetch == Fetch::Aligned { lanes } else { 1 },
            fetch,
            [input("a", A), input("b", B)],
        );
        launch.define("THREADS", tile.subtiles() * matrices.subgroup);
        launch.define("SIDE", matrices.side);
        launch.define("SUBGROUP", matrices.subgroup);
        launch.define("VECTORS", matrices.takes_vectors() && fragment == DType::F16);
        Ok(self.on_tiles(launch, tile))
    }

    fn on_tiles<'a>(&self, mut launch: Launch<'a>, tile: &Tile) -> Launch<'a> {
        let names = ["TILE_M", "TILE_N", "TILE_K", "SHARE_M", "SHARE_N", "STAGES", "AHEAD"];
        let values = tile.size.into_iter().chain(tile.subtile).chain([tile.stages, tile.prefetch]);
        names.into_iter().zip(values).for_each(|(name, value)| launch.define(name, value));
        let groups = self.deal(&mut launch, tile.size[0], tile.size[1]);
        launch.size(groups, self.cost(tile.size[0].into()));
        launch
    }
}
