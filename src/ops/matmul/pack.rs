//! Packs an operand that is awkward for a tile kernel into scratch. Packing is linear, and matmul is cubic.

use std::sync::Arc;

use super::product::{A, B, Product};
use super::sums::Planes;
use super::table::{Plan, Unit};
use crate::gpu::{Binding, Call, Fetch, Launch, Place, Storage};
use crate::layout::{Joint, Track};
use crate::ops::elementwise::{copy, fill};
use crate::ops::self_test;
use crate::{DType, Result, Tensor};

/// Lines share a flag in groups of this many, a whole number of any tile's side.
pub(super) const FLAG_LINES: u32 = 256;

impl Product<'_> {
    /// The runs of 16 bytes in which the cooperative kernel would read an operand.
    pub(super) fn staged_runs(&self, track: usize) -> (u32, Fetch) {
        let (place, _) = self.operand(track);
        let run = 16 / place.dtype.size() as u32;
        (run, place.fetch(&self.joint, track, self.inner_axis(track), run))
    }

    fn inner_axis(&self, track: usize) -> usize {
        if self.runs_along_depth(track) { self.axes()[2] } else { self.operand(track).1 }
    }

    /// The dtype to pack an operand into, if it should be packed.
    pub(super) fn packing(&self, track: usize, plan: &Plan) -> Option<DType> {
        let dtype = self.operand(track).0.dtype;
        let other = B - track;
        let reads = self.lens()[other].div_ceil(plan.tile.size[other].into());
        match (plan.unit, self.staged_runs(track).1) {
            (Unit::Registers, _) => {
                let is_ready = self.is_common() || dtype.is_float() || dtype == self.accumulator;
                (!is_ready).then_some(self.accumulator)
            }
            (Unit::ScaledMatrices, _) => Some(DType::F16),
            (Unit::Matrices(_), Fetch::Aligned) => None,
            // A shifted read costs two, which is less than a pass if the operand is read seldom.
            (Unit::Matrices(_), Fetch::Shifted) if reads < crate::knob("pack_reads", 4) => None,
            (Unit::Matrices(_), _) => Some(dtype),
        }
    }

    /// The box of an operand's distinct elements, with its track in scratch and then its own.
    /// Rows keep their direction, and are padded to whole runs. Also the scratch's length.
    fn packed_joint(&self, track: usize) -> (Joint, u64) {
        let mut joint = self.joint.with_tracks(&[track, track]);
        let inner = self.inner_axis(track);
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

    pub(super) fn can_pack(&self, call: &Call, track: usize, dtype: DType) -> bool {
        self.packed_joint(track).1.saturating_mul(dtype.bytes()) <= call.profile.scratch()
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
    /// Calls `launch` with each operand that has a dtype in `packing` moved to scratch.
    pub(super) fn with_packed(
        &self,
        call: &Call,
        packing: [Option<DType>; 2],
        scales: Option<&Scales>,
        launch: impl FnOnce(&Planes) -> Result<()>,
    ) -> Result<()> {
        let pack = |track: usize, dtype: DType| -> Result<(Arc<Storage>, Track)> {
            let (joint, len) = self.product.packed_joint(track);
            let (storage, packed) = (Storage::new(call, len * dtype.bytes())?, joint.tracks[0].clone());
            let dst = Place { storage: &storage, dtype };
            match scales {
                Some(scales) => scales.convert(call, &self.product, track, dst, &joint)?,
                None => copy(call, dst, self.product.operand(track).0, joint)?,
            }
            Ok((storage, packed))
        };
        let [a, b] = [A, B].map(|track| packing[track - A].map(|dtype| pack(track, dtype)).transpose());
        let (scratch, mut planes) = ([a?, b?], self.clone());
        for (track, (scratch, dtype)) in (A..).zip(scratch.iter().zip(packing)) {
            if let (Some((storage, packed)), Some(dtype)) = (scratch, dtype) {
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
        let steps = crate::knob("scale_steps", 8);
        let ((src, side), [m, _, k]) = (product.operand(track), product.axes());
        let is_along = product.runs_along_depth(track);
        let (inner, outer, extent) =
            if is_along { (k, side, [256 * steps, 8]) } else { (side, k, [256, 8 * steps]) };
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
            launch.define("STEPS", steps as u32);
            launch.param("first_line", if track == A { 0 } else { self.b_lines });
            launch.walk(joint, (0..m).rev());
            launch.append_axis(joint, inner);
            launch.append_axis(joint, outer);
            launch.size(groups, 4 * joint.elements());
            self_test::launch(call, &mut launch)
        })
    }
}
