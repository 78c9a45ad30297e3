//! The kernels for products that are bound by arithmetic: register tiles and cooperative matrices.

use std::sync::atomic::Ordering;

use super::pack::{FLAG_LINES, Packing, Scales};
use super::product::{A, B, Product};
use super::sums::{Parts, Planes};
use super::table::{self, Plan, Problem, Tile, Unit};
use crate::gpu::{Binding, Call, Class, Fetch, Launch, Mode, Place, with_head_start};
use crate::ops::self_test::{self, Feature};
use crate::{DType, Error, Result};

impl<'a> Product<'a> {
    /// The place, and the index of the side's axis, of track `A` or `B`.
    pub(super) fn operand(&self, track: usize) -> (Place<'a>, usize) {
        let place = self.a.place().filter(|_| track == A).unwrap_or(self.b);
        (place, self.axes()[track - A])
    }

    /// Whether neighbours along K lie closer in an operand's memory than those along its side.
    pub(super) fn runs_along_depth(&self, track: usize) -> bool {
        let [side, depth] =
            [self.operand(track).1, self.axes()[2]].map(|axis| self.joint.stride(track, axis).abs());
        side == 0 || (depth != 0 && depth < side)
    }

    /// The cooperative matrices that can take this product, and have proved themselves.
    pub(super) fn matrix_unit(&self, call: &Call) -> Option<Unit> {
        let repeats = |track| {
            [self.operand(track).1, self.axes()[2]].iter().any(|&axis| self.joint.stride(track, axis) == 0)
        };
        let dtypes = [A, B].map(|track| self.operand(track).0.dtype);
        // Staging reads whole runs, and packing would expand a broadcast operand.
        if !dtypes.iter().all(|dtype| dtype.is_float()) || repeats(A) || repeats(B) {
            return None;
        }
        let has = |fragment| {
            !call.gpu.verdicts().matrices_failed_to_build.load(Ordering::Relaxed)
                && Feature::Matrices(fragment).is_proven(call)
        };
        if dtypes == [DType::F16; 2] && has(DType::F16) {
            Some(Unit::Matrices(DType::F16))
        } else if has(DType::F32) {
            Some(Unit::Matrices(DType::F32))
        } else {
            (dtypes == [DType::BF16; 2] && call.profile.storage_bindings >= 5 && has(DType::F16))
                .then_some(Unit::ScaledMatrices)
        }
    }

    pub(super) fn plan(&self, call: &Call) -> Result<Plan> {
        let problem = Problem {
            batch: self.batch(),
            lens: self.lens(),
            accumulator: self.accumulator,
            most_parts: self.most_parts(call),
        };
        if let Some(forced) = self.forced {
            return Ok(Plan {
                parts: forced.parts.min(problem.most_parts).max(problem.least_parts()),
                ..forced
            });
        }
        // Matrices always beat registers, unless the operands have to be scaled for them.
        let matrices = self.matrix_unit(call);
        let rival = (matrices == Some(Unit::ScaledMatrices)).then_some(Unit::Registers);
        problem
            .plan(&call.profile, matrices.into_iter().chain(rival))
            .or_else(|| problem.plan(&call.profile, std::iter::once(Unit::Registers)))
            .ok_or_else(|| call.broke("the smallest tile fits any device"))
    }

    /// A first product waits for its self-tests and then for its own pipelines. Those take about as
    /// long, so they are built meanwhile, on the guess that the tests will pass.
    fn build_during_self_tests(&self, call: &Call) {
        let is_pending = |fragment| Feature::Matrices(fragment).is_pending(call);
        if call.mode != Mode::Run || !(is_pending(DType::F16) || is_pending(DType::F32)) {
            return;
        }
        let (gpu, op, profile) = (call.gpu, call.op, call.profile);
        let hopeful = || {
            let mut call = Call::new(gpu, op, Mode::Compile);
            (call.profile, call.trusting) = (profile, true);
            call
        };
        let matrices = Feature::Matrices(match self.matrix_unit(&hopeful()) {
            Some(Unit::Matrices(fragment)) => fragment,
            Some(_) => DType::F16,
            None => return,
        });
        if matrices.is_pending(call) {
            // Any failure comes up again when the product is recorded.
            with_head_start(
                || drop(self.record_tiles(&hopeful())),
                || {
                    if matrices.is_proven(call) && [self.dst.dtype, self.b.dtype].contains(&DType::F16) {
                        Feature::F16Conversions.is_proven(call);
                    }
                },
            );
        }
    }

    pub(super) fn record_tiles(&self, call: &Call) -> Result<()> {
        self.build_during_self_tests(call);
        let plan = self.plan(call)?;
        let parts = Parts::of(self.lens()[2], plan.parts);
        let packing = [A, B].map(|track| self.packing(call, track, &plan));
        // Checked before any scratch is taken, so that the halves do not add theirs to it.
        if let Some(track) = [A, B]
            .into_iter()
            .find(|&track| packing[track - A].is_some_and(|packing| !self.can_pack(call, track, packing)))
        {
            let shrinks = |&axis: &usize| self.joint.stride(track, axis) != 0 && self.joint.shape[axis] > 1;
            // One repeated line cannot shrink. Fewer repeats go to a kernel that needs no packing.
            let longest = (0..self.axes()[2]).filter(shrinks).max_by_key(|&axis| self.joint.shape[axis]);
            return self.record_halves(call, std::iter::once(longest.unwrap_or(self.operand(track).1)));
        }
        if parts.count > self.most_parts(call).max(1)
            || (plan.unit == Unit::ScaledMatrices && !self.can_scale(call))
        {
            return self.record_halves(call, 0..self.axes()[2]);
        }
        let outcome = self.record_parts(call, parts, |planes| {
            if plan.unit == Unit::ScaledMatrices {
                return planes.launch_scaled(call, &plan.tile, packing);
            }
            planes.with_packed(call, packing, None, |planes| match plan.unit {
                Unit::Matrices(fragment) => planes.launch_matrices(call, &plan.tile, fragment, None),
                _ => planes.launch_registers(call, &plan.tile, None),
            })
        });
        match outcome {
            // A kernel that does not build has written nothing.
            Err(Error::Compile { kernel, cause, .. })
                if kernel.starts_with("matmul/cooperative") && self.forced.is_none() =>
            {
                log::warn!("{kernel} did not build, so the portable kernel is used: {cause}");
                call.gpu.verdicts().matrices_failed_to_build.store(true, Ordering::Relaxed);
                self.record_tiles(call)
            }
            outcome => outcome,
        }
    }
}

impl<'a> Planes<'a> {
    /// Tiles whose lines all fit f16 go to the matrices, and the rest to the registers.
    fn launch_scaled(&self, call: &Call, tile: &Tile, packing: [Option<Packing>; 2]) -> Result<()> {
        let scales = Scales::new(call, &self.product)?;
        self.with_packed(call, packing, Some(&scales), |scaled| {
            scaled.launch_matrices(call, tile, DType::F16, Some(&scales))
        })?;
        let fallback = table::tiles(&call.profile, Unit::Registers, DType::F32).next();
        self.launch_registers(
            call,
            &fallback.ok_or_else(|| call.broke("the smallest tile fits any device"))?,
            Some(&scales),
        )
    }

    fn launch_registers(&self, call: &Call, tile: &Tile, scales: Option<&Scales>) -> Result<()> {
        let product = &self.product;
        let operand = |name, track| {
            let (place, side) = product.operand(track);
            let fetch = place.fetch(&product.joint, track, side, 4);
            Binding::input(name, place, &product.joint, track)
                .in_runs(4, if fetch == Fetch::Aligned { fetch } else { Fetch::Gather })
                .along(product.runs_along_depth(track).into())
        };
        let mut launch = Launch::new("matmul/tiled", "", product.accumulator);
        self.bind(&mut launch, 4, self.output_fetch(4), [operand("a", A), operand("b", B)]);
        launch.define("THREADS", tile.shares());
        let is_unrolled = call.profile.class != Class::Software && product.accumulator != DType::U64;
        launch.define("UNROLL", if is_unrolled { tile.size[2] } else { 2 });
        self.launch_tiles(call, launch, tile, scales)
    }

    fn launch_matrices(
        &self,
        call: &Call,
        tile: &Tile,
        fragment: DType,
        scales: Option<&Scales>,
    ) -> Result<()> {
        let product = &self.product;
        let matrices =
            call.profile.matrices.ok_or_else(|| call.broke("matrices are used only where offered"))?;
        let operand = |name, track| {
            let (place, _) = product.operand(track);
            let (run, fetch) = product.staged_runs(track);
            Binding::input(name, place, &product.joint, track)
                .in_runs(run, fetch)
                .along(product.runs_along_depth(track).into())
        };
        let mut launch = Launch::new("matmul/cooperative", fragment.name(), DType::F32);
        let run = 16 / product.dst.dtype.size() as u32;
        let fetch = self.output_fetch(run);
        self.bind(
            &mut launch,
            if fetch == Fetch::Aligned { run } else { 1 },
            fetch,
            [operand("a", A), operand("b", B)],
        );
        launch.define("THREADS", tile.shares() * matrices.subgroup);
        launch.define("SIDE", matrices.side);
        launch.define("SUBGROUP", matrices.subgroup);
        launch.define("VECTORS", matrices.takes_vectors() && fragment == DType::F16);
        self.launch_tiles(call, launch, tile, scales)
    }

    fn launch_tiles(
        &self,
        call: &Call,
        mut launch: Launch<'a>,
        tile: &Tile,
        scales: Option<&'a Scales>,
    ) -> Result<()> {
        let names = ["TILE_M", "TILE_N", "TILE_K", "SHARE_M", "SHARE_N", "STAGES"];
        let values = tile.size.into_iter().chain(tile.share).chain([tile.stages]);
        names.into_iter().zip(values).for_each(|(name, value)| launch.define(name, value));
        let groups = self.deal(&mut launch, tile.size[0], tile.size[1]);
        if let Some(scales) = scales {
            debug_assert!(tile.size[..2].iter().all(|&side| FLAG_LINES.is_multiple_of(side)));
            scales.bind_for_reading(&mut launch);
        }
        launch.size(groups, self.cost(tile.size[0].into()));
        self_test::launch(call, &mut launch)
    }
}
