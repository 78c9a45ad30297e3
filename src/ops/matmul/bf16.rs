//! bf16 on f16 matrices. Values are scaled by powers of two, and a block whose values would not all be
//! exact in f16 is left to the tiled kernel. That is decided on the device, so both kernels are launched.

use super::pack::Packing;
use super::product::{A, Product};
use super::split_k::{Parts, Planes};
use super::table::{self, Plan, Tile, Unit};
use crate::gpu::{Binding, Call, Fetch, Launch, Place};
use crate::layout::Domain;
use crate::ops::elementwise::fill;
use crate::ops::self_test;
use crate::{DType, Result, Tensor};

/// Lines share a flag in groups of this many, a whole number of any tile's side.
const FLAG_LINES: u32 = 256;
/// The most scratch that the scales, or the marks of blocks that do not fit, may take.
const MAX_NOTES_BYTES: u64 = 16 << 20;

impl Product<'_> {
    /// Where b's lines start among the scales, and how many words those take.
    fn scale_words(&self) -> (u64, u64) {
        let [rows, cols, _] = self.lens().map(|len| len.next_multiple_of(FLAG_LINES.into()));
        (rows, 3 * (rows + cols))
    }

    fn blocks(&self, tile: &Tile, parts: Parts) -> u64 {
        let [down, across] = [0, 1].map(|side| self.lens()[side].div_ceil(tile.size[side].into()));
        self.batch() * parts.count * down * across
    }

    /// Whether there is room for what `plan` notes about bf16 values.
    pub(super) fn has_room_for_notes(&self, call: &Call, plan: &Plan, parts: Parts) -> bool {
        let words = match plan.unit {
            Unit::ScaledMatrices => self.scale_words().1,
            Unit::NarrowingMatrices => self.blocks(&plan.tile, parts),
            _ => 0,
        };
        4 * words <= call.profile.scratch().min(MAX_NOTES_BYTES)
    }
}

impl Planes<'_> {
    pub(super) fn launch_scaled(
        &self,
        call: &Call,
        tile: &Tile,
        packing: [Option<Packing>; 2],
    ) -> Result<()> {
        let scales = Scales::new(call, &self.product)?;
        self.with_packed(call, packing, Some(&scales), |scaled| {
            let mut launch = scaled.on_matrices(call, tile, DType::F16)?;
            scales.bind_for_reading(&mut launch);
            self_test::launch(call, &mut launch)
        })?;
        let fallback = table::tiles(&call.profile, Unit::Registers, DType::F32).next();
        let fallback = fallback.ok_or_else(|| call.broke("the smallest tile fits any device"))?;
        debug_assert!(
            [tile, &fallback]
                .iter()
                .flat_map(|tile| &tile.size[..2])
                .all(|&side| FLAG_LINES.is_multiple_of(side))
        );
        let mut launch = self.on_registers(call, &fallback);
        scales.bind_for_reading(&mut launch);
        self_test::launch(call, &mut launch)
    }

    /// See `wgsl/matmul/narrowing.wgsl`.
    pub(super) fn launch_narrowing(&self, call: &Call, tile: &Tile) -> Result<()> {
        let shape = [self.product.blocks(tile, self.parts) as usize];
        let misfits = Tensor::unwritten(call, &shape, DType::U32)?;
        let domain = Domain::new(&shape, [misfits.access(&shape)]);
        let mut launch = self.on_matrices(call, tile, DType::F16)?;
        launch.bind(Binding::output("misfits", misfits.place(), &domain, 0));
        self_test::launch(call, &mut launch)?;

        // The same blocks, so that the two kernels number them alike.
        let [m, n, _] = tile.size;
        let share = if m * n > 64 * 64 { [8, 8] } else { [4, 4] };
        let depth = if call.profile.workgroup_bytes >= 32 << 10 { 16 } else { 8 };
        let mut launch = self.on_registers(call, &Tile { size: [m, n, depth], share, stages: 1, ahead: 1 });
        launch.bind(Binding::input("misfits", misfits.place(), &domain, 0));
        self_test::launch(call, &mut launch)
    }
}

/// The exponents of each row of a and column of b; see `wgsl/matmul/scales.wgsl`.
pub(super) struct Scales {
    words: Tensor,
    domain: Domain,
    b_lines: u64,
}

impl Scales {
    fn new(call: &Call, product: &Product) -> Result<Self> {
        let (b_lines, len) = product.scale_words();
        let shape = [len as usize];
        let words = Tensor::unwritten(call, &shape, DType::U32)?;
        fill(call, &words, 0)?;
        Ok(Self { domain: Domain::new(&shape, [words.access(&shape)]), words, b_lines })
    }

    fn bind_for_reading<'a>(&'a self, launch: &mut Launch<'a>) {
        self.bind(launch, Binding::input("scales", self.words.place(), &self.domain, 0));
    }

    fn bind<'a>(&self, launch: &mut Launch<'a>, binding: Binding<'a>) {
        launch.bind(binding);
        launch.define("FLAG_LINES", FLAG_LINES);
        launch.param("b_lines", self.b_lines);
    }

    /// Measures an operand's lines, and then writes it to `dst` as scaled f16.
    pub fn convert(
        &self,
        call: &Call,
        product: &Product,
        operand: usize,
        dst: Place,
        domain: &Domain,
    ) -> Result<()> {
        const STEPS: u64 = 4;
        let ((src, side), [m, _, k]) = (product.operand(operand), product.axes());
        let is_along = product.runs_along_depth(operand);
        let (inner, outer, extent) =
            if is_along { (k, side, [256 * STEPS, 8]) } else { (side, k, [256, 8 * STEPS]) };
        let [inner_len, outer_len] = [inner, outer].map(|axis| domain.shape[axis] as u64);
        let groups = domain.elements() / (inner_len * outer_len)
            * inner_len.div_ceil(extent[0])
            * outer_len.div_ceil(extent[1]);
        ["measure", "convert"].into_iter().try_for_each(|formula| {
            let mut launch = Launch::new("matmul/rescale", formula, DType::F32);
            if formula == "convert" {
                launch.bind(Binding::output("dst", dst, domain, 0).vectors(8, Fetch::Aligned));
            }
            self.bind(&mut launch, Binding::output("scales", self.words.place(), &self.domain, 0).atomic());
            launch.bind(
                Binding::input("src", src, domain, 1)
                    .vectors(8, src.fetch(domain, 1, inner, 8))
                    .along(is_along.into()),
            );
            launch.define("STEPS", STEPS as u32);
            launch.param("first_line", if operand == A { 0 } else { self.b_lines });
            launch.walk(domain, (0..m).rev());
            launch.append_axis(domain, inner);
            launch.append_axis(domain, outer);
            launch.size(groups, 4 * domain.elements());
            self_test::launch(call, &mut launch)
        })
    }
}
