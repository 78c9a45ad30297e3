//! Launches the direct kernel, for depthwise filters, stencils and pools. See `wgsl/conv/direct.wgsl`.

use super::problem::{Axis, Combine, Outside, Problem};
use crate::device::Class;
use crate::device::thresholds::conv::*;
use crate::kernel::{Binding, Count, Fetch, Launch, Place, Recorder, Stride, fields, kernel};
use crate::layout::{Access, Domain, elements};
use crate::ops::reduce::{End, MemberParams, Monoid, MonoidOptions, MonoidParams, Rule};
use crate::{DType, Result};

fields! {
    struct MeanParams { count: f32, counted_taps: [u32; 3], counted_dilations: [u32; 3], counted_from: [u32; 3], counted_to: [u32; 3] }
    struct WeightParams { weight_row_step: Stride, weight_col_step: Stride }
}
kernel! {
    "conv/direct",
    options Direct {
        monoid: MonoidOptions, combine: &'static str, padded: bool, skips_padding: bool, is_fallback: bool, teams: bool, loops: bool,
        rows: u32, row_taps: u32, row_step: u32, cols: u32, col_taps: u32, col_step: u32,
    }
    params DirectParams {
        items: Count, terms: Count, term_axes: Count, corner: Stride, firsts: [u32; 3], lens: [u32; 3],
        row_end: u32, row_stride: u32, row_dilation: u32, row_step: Stride,
        col_end: u32, col_stride: u32, col_dilation: u32, col_step: Stride,
        monoid: MonoidParams, members: Option<MemberParams>, weights: Option<WeightParams>, mean: Option<MeanParams>,
    }
}

/// The most terms that one thread combines, which bounds a workgroup's time.
const MAX_THREAD_DEPTH: u64 = 1024;
/// The same for a mean, which must stay within 1e-5.
const MAX_THREAD_DEPTH_OF_MEANS: u64 = 128;
/// The spatial axes along which a thread takes several results.
const ROW: usize = 1;
const COL: usize = 2;

/// What one thread takes along one spatial axis.
#[derive(Clone, Copy)]
struct Unrolled {
    results: usize,
    taps: usize,
}

impl Problem<'_> {
    fn most_thread_terms(&self) -> u64 {
        if self.combine == Combine::Mean { MAX_THREAD_DEPTH_OF_MEANS } else { MAX_THREAD_DEPTH }
    }

    /// The most terms of one result in a launch, where a whole workgroup shares them.
    pub fn most_direct_terms(&self) -> u64 {
        256 * self.most_thread_terms()
    }

    /// How many threads share the terms of a result.
    fn team(&self, recorder: &Recorder) -> u64 {
        let to_fill = recorder.profile.cores() * THREADS_PER_CORE / self.results();
        let useful = to_fill.min(self.depth() / MIN_TERMS_PER_MEMBER).clamp(1, 256);
        (1 << useful.ilog2()).max(self.depth().div_ceil(self.most_thread_terms()).next_power_of_two())
    }

    /// What a thread that works alone takes of the rows and of the columns.
    fn thread_tile(&self, recorder: &Recorder) -> [Unrolled; 2] {
        let unrolled =
            |spatial, most| Some(self.len(Axis::Taps(spatial))).filter(|&taps| taps <= most).unwrap_or(1);
        let col_taps = unrolled(COL, MAX_UNROLLED_SIDE);
        let row_taps = unrolled(ROW, MAX_UNROLLED_SIDE.min(MAX_UNROLLED_TAPS / col_taps));
        let [down, across] = [ROW, COL].map(|spatial| self.len(Axis::Pixels(spatial)).next_power_of_two());
        // A software adapter compiles slowly, and 64-bit arithmetic is long.
        let wanted = if recorder.profile.class == Class::Software || self.accumulator() == DType::U64 {
            4
        } else {
            32
        };
        let to_fill = self.results() / (recorder.profile.cores() * THREADS_PER_CORE);
        let most = wanted
            .min(to_fill as usize)
            .min(MAX_UNROLLED_TERMS / (row_taps * col_taps))
            .min(self.fused_epilogue().most_copies(false) as usize);
        let results = 1 << most.max(1).ilog2();
        // Four columns make neighbouring threads read and write far apart, unless they are one vector or another
        // axis is finer. A wide filter repays that by the reads that they share.
        let (axis, x) = (self.axis(Axis::Pixels(COL)), self.footprint(self.x()));
        let is_vector =
            self.slides[COL].stride == 1 && self.places[0].stores_whole_vectors(&self.domain, axis, 4);
        let is_wide = is_vector || x.finest_axis(0) != Some(axis) || col_taps >= MIN_TAPS_FOR_WIDE_TILES;
        let cols = across.min(results).min(if down == 1 && is_wide {
            8
        } else if down == 1 || is_wide {
            4
        } else {
            2
        });
        // Tall tiles leave threads idle in a short image, and take too many registers under a stride.
        let is_tall = self.len(Axis::Pixels(ROW)) >= MIN_ROWS_FOR_TALL_TILES && self.slides[ROW].stride == 1;
        let rows = down.min(results / cols).min(if is_tall { 8 } else { 4 });
        [Unrolled { results: rows, taps: row_taps }, Unrolled { results: cols, taps: col_taps }]
    }

    /// How many taps apart the footprints of neighbouring results start. Where they share no element, it is `taps`.
    fn overlap_step(&self, spatial: usize, Unrolled { results, taps }: Unrolled) -> u32 {
        let (stride, dilation) = (self.slides[spatial].stride, self.slides[spatial].dilation);
        (if results > 1 && stride % dilation == 0 {
            (taps as i128).min(stride / dilation)
        } else {
            taps as i128
        }) as u32
    }

    /// The domain with x's own strides, and with the filters, or a stand-in, and the three coordinates as last operands.
    fn with_coordinates(&self) -> Domain {
        let (mut domain, x) = (self.domain.clone(), self.x());
        domain.accesses.resize(x + 5, Access::still(domain.rank()));
        for (spatial, slide) in self.slides.iter().enumerate() {
            for (axis, step) in [(Axis::Pixels(spatial), slide.stride), (Axis::Taps(spatial), slide.dilation)]
            {
                domain.accesses[x].strides[self.axis(axis)] = (step * i128::from(slide.step)) as i64;
                domain.accesses[x + 2 + spatial].strides[self.axis(axis)] = step as i64;
            }
        }
        domain
    }

    /// The fewest axes that visit `axes` of `domain`, from the outermost in x's memory to the innermost.
    fn in_input_order(&self, domain: &Domain, axes: impl Iterator<Item = usize>) -> Domain {
        let mut axes = Vec::from_iter(axes);
        let distance = |axis| {
            [self.x(), 0].map(|operand| domain.stride(operand, axis).abs()).into_iter().find(|&step| step > 0)
        };
        axes.sort_by_key(|&axis| std::cmp::Reverse(distance(axis)));
        let mut ordered = domain.with_axes(&axes);
        ordered.merge_neighbours(0..axes.len());
        ordered
    }

    /// With a `check` of the filters, the kernel does nothing unless that fails.
    pub fn record_direct(&self, recorder: &Recorder, check: Option<Place>) -> Result<()> {
        let (footprint, team) = (self.footprint(self.x()), self.team(recorder));
        let is_general = recorder.profile.is_small(self.domain.elements());
        let has_teams = is_general || team > 1;
        let tile @ [rows, cols] =
            if has_teams { [Unrolled { results: 1, taps: 1 }; 2] } else { self.thread_tile(recorder) };

        let whole = self.with_coordinates();
        let mut tiled = whole.clone();
        for (spatial, Unrolled { results, taps }) in [ROW, COL].into_iter().zip(tile) {
            let axis = self.axis(Axis::Pixels(spatial));
            tiled.shape[axis] = tiled.shape[axis].div_ceil(results);
            tiled
                .accesses
                .iter_mut()
                .for_each(|access| access.strides[axis] = access.strides[axis].wrapping_mul(results as i64));
            tiled.shape[self.axis(Axis::Taps(spatial))] /= taps;
        }
        let [items, terms] =
            [self.result_axes(), self.term_axes()].map(|axes| self.in_input_order(&tiled, axes));

        let (monoid, combine) = self.monoid();
        let options = Direct {
            monoid: monoid.options(false),
            combine,
            padded: has_teams || self.is_padded(),
            skips_padding: matches!(self.outside, Outside::Skipped { .. }) && self.is_padded(),
            is_fallback: check.is_some(),
            teams: has_teams,
            loops: has_teams || terms.elements() > 1,
            rows: rows.results as u32,
            row_taps: rows.taps as u32,
            row_step: self.overlap_step(ROW, rows),
            cols: cols.results as u32,
            col_taps: cols.taps as u32,
            col_step: self.overlap_step(COL, cols),
        };
        let members = has_teams.then(|| MemberParams::new(team, 1));
        let mut launch =
            Launch::new(options, self.params([&items, &terms], &monoid, members), self.accumulator());
        self.bind(&mut launch, &footprint, cols.results as u32, is_general);
        check.into_iter().for_each(|check| launch.bind(Binding::whole("check", check)));
        launch.walk(&items, (0..items.rank()).rev());
        (0..terms.rank()).rev().for_each(|axis| launch.append_axis(&terms, axis));
        [ROW, COL]
            .into_iter()
            .for_each(|spatial| launch.append_axis(&whole, self.axis(Axis::Pixels(spatial))));
        // A term costs its share of a read and its arithmetic, which is slower for integers.
        let term_cost = if self.accumulator().is_float() { 2 } else { self.accumulator().bytes() };
        let result_cost = self.depth() * term_cost + self.fused_epilogue().element_cost(self.places[0].dtype);
        launch.size(items.elements().div_ceil(256 / team), self.results() * result_cost);
        recorder.launch(launch)
    }

    /// The monoid that combines the terms, and the kernel's name for how.
    fn monoid(&self) -> (Monoid, &'static str) {
        let (input, kind) = (self.places[self.x()].dtype, self.accumulator());
        match self.combine {
            // As in matmul, a sum of products that overflows is not tried again. Nor is one of integers, so it poses as that.
            Combine::Products => (Monoid::new(Rule::Sum, DType::I64, kind), "products"),
            Combine::Max => (Monoid::new(Rule::Extreme(End::Max), input, kind), "max"),
            Combine::Mean => (Monoid::new(Rule::Sum, input, kind), "mean"),
        }
    }

    fn bind<'d>(&'d self, launch: &mut Launch<'d>, footprint: &'d Domain, lanes: u32, is_general: bool) {
        let (x, dst, across) = (self.x(), self.places[0], self.axis(Axis::Pixels(COL)));
        let is_whole =
            lanes * dst.dtype.size() as u32 >= 4 && dst.stores_whole_vectors(&self.domain, across, lanes);
        let output = Binding::output("dst", dst, &self.domain, 0).of_kind(self.epilogue.result_kind());
        launch.bind(output.vectors(lanes, if is_whole { Fetch::Aligned } else { Fetch::Strided }));
        self.fused_epilogue().attach(launch, "epilogue", lanes, &self.domain, |input| match is_whole {
            true => input.vectors_along(across, lanes),
            false => input.vectors(lanes, Fetch::Strided),
        });
        launch.bind(Binding::input("x", self.places[x], footprint, 0));
        if self.combine == Combine::Products {
            launch.bind(Binding::input("w", self.places[x + 1], &self.domain, x + 1));
        }
        if is_general {
            launch.generalise();
        }
    }

    fn params(
        &self,
        [items, terms]: [&Domain; 2],
        monoid: &Monoid,
        members: Option<MemberParams>,
    ) -> DirectParams {
        let [_, row_stride, col_stride] = self.each_slide(|slide| slide.stride);
        let [_, row_dilation, col_dilation] = self.each_slide(|slide| slide.dilation);
        let weight_step = |spatial| self.domain.stride(self.x() + 1, self.axis(Axis::Taps(spatial)));
        DirectParams {
            items: items.elements(),
            terms: elements(&terms.shape),
            term_axes: terms.rank() as u64,
            corner: self.corner(),
            firsts: self.each_slide(|slide| slide.first),
            lens: self.each_slide(|slide| slide.len),
            row_end: self.len(Axis::Pixels(ROW)) as u32 * row_stride,
            row_stride,
            row_dilation,
            row_step: self.slides[ROW].step,
            col_end: self.len(Axis::Pixels(COL)) as u32 * col_stride,
            col_stride,
            col_dilation,
            col_step: self.slides[COL].step,
            monoid: monoid.params(),
            members,
            weights: (self.combine == Combine::Products).then(|| WeightParams {
                weight_row_step: weight_step(ROW),
                weight_col_step: weight_step(COL),
            }),
            mean: (self.combine == Combine::Mean).then(|| self.mean_params()),
        }
    }

    /// An axis on which every window counts alike goes into `count`, and has no `counted_taps`.
    fn mean_params(&self) -> MeanParams {
        let (mut count, mut counted_taps) = (1.0, [0; 3]);
        for (spatial, slide) in self.slides.iter().enumerate() {
            let (counted, [last, _]) = (&slide.counted, self.spans(spatial));
            if last == 0 || [0, last].iter().all(|&start| counted.in_window(start) == counted.taps) {
                count *= counted.in_window(0) as f64;
            } else {
                counted_taps[spatial] = counted.taps as u32;
            }
        }
        // No tap lies as far as this.
        let bounded = |coordinate: i128| coordinate.clamp(0, 1 << 30);
        MeanParams {
            count: count as f32,
            counted_taps,
            counted_dilations: self.each_slide(|slide| bounded(slide.counted.dilation)),
            counted_from: self.each_slide(|slide| bounded(slide.counted.range.start)),
            counted_to: self.each_slide(|slide| bounded(slide.counted.range.end)),
        }
    }
}
