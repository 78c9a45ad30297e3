//! The powers of two that take bf16 operands into f16's range.

use super::product::{A, Product};
use crate::kernel::{Binding, Fetch, Launch, Place, Recorder};
use crate::layout::Domain;
use crate::ops::elementwise::fill;
use crate::{DType, Result};

/// Lines share a flag in groups of this many, a whole number of any tile's side.
pub(super) const FLAG_LINES: u32 = 256;

impl Product {
    /// Where b's lines start among the scales, and how many words those take.
    pub(super) fn scale_words(&self) -> (u64, u64) {
        let [rows, cols, _] = self.lens().map(|len| len.next_multiple_of(FLAG_LINES.into()));
        (rows, 3 * (rows + cols))
    }
}

/// The exponents of each row of a and column of b; see `wgsl/matmul/scales.wgsl`.
pub(super) struct Scales {
    words: Place,
    domain: Domain,
    b_lines: u64,
}

impl Scales {
    pub fn new(recorder: &Recorder, product: &Product) -> Result<Self> {
        let (b_lines, len) = product.scale_words();
        let shape = [len as usize];
        let words = recorder.scratch_view(&shape, DType::U32)?;
        fill(recorder, &words, 0)?;
        Ok(Self { domain: Domain::new(&shape, [words.access(&shape)]), words: words.place, b_lines })
    }

    pub fn bind_for_reading<'a>(&'a self, launch: &mut Launch<'a>) {
        self.bind(launch, Binding::input("scales", self.words, &self.domain, 0));
    }

    fn bind<'a>(&self, launch: &mut Launch<'a>, binding: Binding<'a>) {
        launch.bind(binding);
        launch.define("FLAG_LINES", FLAG_LINES);
        launch.param("b_lines", self.b_lines);
    }

    /// Measures an operand's lines, and then writes it to `dst` as scaled f16.
    pub fn convert(
        &self,
        recorder: &Recorder,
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
            self.bind(&mut launch, Binding::output("scales", self.words, &self.domain, 0).atomic());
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
            recorder.launch(launch)
        })
    }
}
