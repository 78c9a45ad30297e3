//! Packs an operand that is awkward for a tile kernel into scratch. Packing is linear, and matmul is cubic.

use std::sync::Arc;

use super::product::{A, B, Product};
use super::sums::Planes;
use super::table::{Plan, Unit};
use crate::gpu::{Binding, Call, Class, Fetch, Launch, Place, Storage};
use crate::layout::{Joint, Track};
use crate::ops::elementwise::{copy, fill};
use crate::ops::self_test;
use crate::{DType, Result, Tensor};

/// Lines share a flag in groups of this many, a whole number of any tile's side.
pub(super) const FLAG_LINES: u32 = 256;

/// Below this many multiply-adds, a pass's dispatch takes longer than packing saves.
const MIN_PACKED_WORK: u64 = 1 << 30;

/// What an operand becomes in scratch.
#[derive(Clone, Copy)]
pub(super) struct Packing {
    dtype: DType,
    /// The axis that is contiguous there.
    inner: usize,
}

impl Product<'_> {
    /// The runs in which the cooperative kernel would read an operand: 16 bytes, or 8 if only those
    /// are aligned.
    pub(super) fn staged_runs(&self, track: usize) -> (u32, Fetch) {
        let (place, _) = self.operand(track);
        let runs = |run| (run, place.fetch(&self.joint, track, self.inner_axis(track), run));
        let whole = 16 / place.dtype.size() as u32;
        [runs(whole), runs(4)].into_iter().find(|&(_, fetch)| fetch == Fetch::Aligned).unwrap_or(runs(whole))
    }

    fn inner_axis(&self, track: usize) -> usize {
        if self.runs_along_depth(track) { self.axes()[2] } else { self.operand(track).1 }
    }

    /// How to pack an operand, if it should be packed.
    pub(super) fn packing(&self, call: &Call, track: usize, plan: &Plan) -> Option<Packing> {
        let ((place, side), other) = (self.operand(track), B - track);
        let reads = self.lens()[other].div_ceil(plan.tile.size[other].into());
        let pays_from = |least: u64| reads >= least && self.joint.elements() >= MIN_PACKED_WORK;
        let as_it_lies = |dtype| Packing { dtype, inner: self.inner_axis(track) };
        let is_discrete = call.profile.class == Class::Discrete;
        match plan.unit {
            Unit::Registers => {
                let is_ready = self.is_common() || place.dtype.is_float() || place.dtype == self.accumulator;
                // On a discrete GPU a gathered b costs a fifth of the speed, and a gathered a 2%.
                let is_slow = is_discrete
                    && matches!(place.fetch(&self.joint, track, side, 4), Fetch::Gather | Fetch::Shifted)
                    && pays_from(if track == B { 4 } else { 32 });
                let dtype = if is_ready { place.dtype } else { self.accumulator };
                (is_slow || !is_ready).then_some(Packing { dtype, inner: side })
            }
            Unit::ScaledMatrices => Some(as_it_lies(DType::F16)),
            // On a discrete GPU the kernel is some 15% faster on tiles that lie along their side.
            Unit::Matrices(_) if is_discrete && self.runs_along_depth(track) && pays_from(16) => {
                Some(Packing { dtype: place.dtype, inner: side })
            }
            Unit::Matrices(_) => {
                let is_slow = match self.staged_runs(track) {
                    (run, Fetch::Aligned) => u64::from(run) * place.dtype.bytes() < 16 && pays_from(24),
                    // A shifted read costs two.
                    (_, Fetch::Shifted) => pays_from(4),
                    _ => true,
                };
                is_slow.then(|| as_it_lies(place.dtype))
            }
        }
    }

    /// The box of an operand's distinct elements, with its track in scratch and then its own.
    /// Rows along `inner` are padded to whole runs. Also the scratch's length.
    fn packed_joint(&self, track: usize, inner: usize) -> (Joint, u64) {
        let mut joint = self.joint.with_tracks(&[track, track]);
        let mut len = 1;
        for axis in std::iter::once(inner).chain((0..joint.rank()).rev().filter(|&axis| axis != inner)) {
            if joint.stride(1, axis) == 0 {
                joint.shape[axis] = 1;
                continue;
            }
            joint.tracks[0].strides[axis] = len as i64;
            len *= joint.shape[axis] as u64;
            if axis == inner {
                len = len.next_multiple_of(if len > 512 { 64 } else { 8 });
            }
        }
        joint.tracks[0].offset = 0;
        (joint, len)
    }

    pub(super) fn can_pack(&self, call: &Call, track: usize, Packing { dtype, inner }: Packing) -> bool {
        self.packed_joint(track, inner).1.saturating_mul(dtype.bytes()) <= call.profile.scratch()
    }

    /// Where b's lines start among the scales, and how many words those take.
    fn scale_words(&self) -> (u64, u64) {
        let [rows, cols, _] = self.lens().map(|len| len.next_multiple_of(FLAG_LINES.into()));
        (rows, 3 * (rows + cols))
    }

    pub(super) fn can_scale(&self, call: &Call) -> bool {
        4 * self.scale_words().1 <= call.profile.scratch().min(16 << 20)
    }
}

impl Planes<'_> {
    /// Calls `launch` with each operand that has a `packing` moved to scratch.
    pub(super) fn with_packed(
        &self,
        call: &Call,
        packing: [Option<Packing>; 2],
        scales: Option<&Scales>,
        launch: impl FnOnce(&Planes) -> Result<()>,
    ) -> Result<()> {
        let pack = |track: usize, Packing { dtype, inner }| -> Result<(Arc<Storage>, Track)> {
            let (joint, len) = self.product.packed_joint(track, inner);
            let (storage, packed) = (Storage::new(call, len * dtype.bytes())?, joint.tracks[0].clone());
            let dst = Place { storage: &storage, dtype };
            match scales {
                Some(scales) => scales.convert(call, &self.product, track, dst, &joint)?,
                None => copy(call, dst, self.product.operand(track).0, joint)?,
            }
            Ok((storage, packed))
        };
        let [a, b] = [A, B].map(|track| packing[track - A].map(|packing| pack(track, packing)).transpose());
        let (scratch, mut planes) = ([a?, b?], self.clone());
        for (track, (scratch, packing)) in (A..).zip(scratch.iter().zip(packing)) {
            if let (Some((storage, packed)), Some(Packing { dtype, .. })) = (scratch, packing) {
                planes.product.replace(track, Place { storage, dtype }, packed.clone());
            }
        }
        launch(&planes)
    }
}

/// The exponents of each row of a and column of b; see `wgsl/matmul/scales.wgsl`.
pub(super) struct Scales {
    words: Tensor,
    joint: Joint,
    b_lines: u64,
}

impl Scales {
    pub fn new(call: &Call, product: &Product) -> Result<Self> {
        let (b_lines, len) = product.scale_words();
        let shape = [len as usize];
        let words = Tensor::unwritten(call, &shape, DType::U32)?;
        fill(call, &words, 0)?;
        Ok(Self { joint: Joint::new(&shape, [words.track(&shape)]), words, b_lines })
    }

    pub fn bind_for_reading<'a>(&'a self, launch: &mut Launch<'a>) {
        self.bind(launch, Binding::input("scales", self.words.place(), &self.joint, 0));
    }

    fn bind<'a>(&self, launch: &mut Launch<'a>, binding: Binding<'a>) {
        launch.bind(binding);
        launch.define("FLAG_LINES", FLAG_LINES);
        launch.param("b_lines", self.b_lines);
    }

    /// Measures an operand's lines, and then writes it to `dst` as scaled f16.
    fn convert(&self, call: &Call, product: &Product, track: usize, dst: Place, joint: &Joint) -> Result<()> {
        const STEPS: u64 = 4;
        let ((src, side), [m, _, k]) = (product.operand(track), product.axes());
        let is_along = product.runs_along_depth(track);
        let (inner, outer, extent) =
            if is_along { (k, side, [256 * STEPS, 8]) } else { (side, k, [256, 8 * STEPS]) };
        let [inner_len, outer_len] = [inner, outer].map(|axis| joint.shape[axis] as u64);
        let groups = joint.elements() / (inner_len * outer_len)
            * inner_len.div_ceil(extent[0])
            * outer_len.div_ceil(extent[1]);
        ["measure", "convert"].into_iter().try_for_each(|formula| {
            let mut launch = Launch::new("matmul/rescale", formula, DType::F32);
            if formula == "convert" {
                launch.bind(Binding::output("dst", dst, joint, 0).in_runs(8, Fetch::Aligned));
            }
            self.bind(&mut launch, Binding::output("scales", self.words.place(), &self.joint, 0).atomic());
            launch.bind(
                Binding::input("src", src, joint, 1)
                    .in_runs(8, src.fetch(joint, 1, inner, 8))
                    .along(is_along.into()),
            );
            launch.define("STEPS", STEPS as u32);
            launch.param("first_line", if track == A { 0 } else { self.b_lines });
            launch.walk(joint, (0..m).rev());
            launch.append_axis(joint, inner);
            launch.append_axis(joint, outer);
            launch.size(groups, 4 * joint.elements());
            self_test::launch(call, &mut launch)
        })
    }
}
