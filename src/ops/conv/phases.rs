//! A transposed convolution, as plain ones.
//!
//! Along an axis with a stride of 2, the even results meet only some of the taps, and the odd results the others. Each
//! such *phase* is a plain convolution by its own taps, flipped, into every second result. So the gaps between the
//! inputs cost nothing. Near the ends some taps have no input, and [`Outside`] says what becomes of those.

use super::problem::{Axis, Outside, Problem};
use super::sizes::Geometry;
use crate::formula::Formula;
use crate::kernel::{Place, Recorder};
use crate::layout::Access;
use crate::ops::reduce::{Fold, Monoid, Rule};
use crate::{DType, Result};

/// Neighbouring phases that differ only in starting one result and one tap further on. They run as a batch.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Phases {
    count: i128,
    first_pixel: i128,
    pixels: i128,
    first_tap: i128,
    taps: i128,
    /// The input's coordinate that meets the first tap at the first pixel.
    first_input: i128,
}

/// One spatial axis, in phases.
struct PhasedAxis {
    geometry: Geometry,
    /// How far apart the taps of one phase lie, and the inputs that they meet.
    tap_step: i128,
    input_step: i128,
    all: Vec<Phases>,
}

impl PhasedAxis {
    /// For a result of `len` elements.
    fn new(recorder: &Recorder, geometry: Geometry, len: i128) -> Result<Self> {
        let Geometry { taps, stride, dilation, padding: [before, _], .. } = geometry;
        let (mut common, mut other) = (stride, dilation);
        while other != 0 {
            (common, other) = (other, common % other);
        }
        let (tap_step, end) = (stride / common, stride.min(len));
        recorder.admit_count(taps.min(tap_step) as u64)?;
        // Input i and tap t meet at the result i * stride + t * dilation - before.
        let starts = (0..taps.min(tap_step)).map(|tap| ((tap * dilation - before).rem_euclid(stride), tap));
        let mut starts = Vec::from_iter(starts.filter(|&(pixel, _)| pixel < end));
        starts.sort_unstable();

        let untapped = |first_pixel, end| {
            let pixels = (len - first_pixel + stride - 1) / stride;
            Phases { count: end - first_pixel, first_pixel, pixels, first_tap: 0, taps: 0, first_input: 0 }
        };
        let (mut all, mut done) = (Vec::<Phases>::new(), 0);
        for (pixel, tap) in starts.into_iter().map(|(pixel, tap)| (pixel, Some(tap))).chain([(end, None)]) {
            // No tap meets the phases in between. Those from `shorter` on have one result fewer.
            let shorter = (len % stride).clamp(done, pixel);
            all.extend(
                [untapped(done, shorter), untapped(shorter, pixel)].into_iter().filter(|gap| gap.count > 0),
            );
            let Some(first_tap) = tap else { break };
            let (taps, first_input) = (
                (taps - first_tap + tap_step - 1) / tap_step,
                (pixel + before - first_tap * dilation) / stride,
            );
            let phase = Phases { first_tap, taps, first_input, ..untapped(pixel, pixel + 1) };
            let next = |last: &Phases| Phases {
                count: 1,
                first_pixel: last.first_pixel + last.count,
                first_tap: last.first_tap + last.count,
                ..*last
            };
            match all.last_mut().filter(|last| next(last) == phase) {
                Some(last) => last.count += 1,
                None => all.push(phase),
            }
            done = pixel + 1;
        }
        Ok(Self { geometry, tap_step, input_step: dilation / common, all })
    }

    /// The input's coordinate that meets the last tap at the first pixel, which is the lowest that is read.
    fn lowest_input(&self, phases: &Phases) -> i128 {
        phases.first_input - (phases.taps - 1).max(0) * self.input_step
    }

    fn reaches_outside(&self) -> bool {
        let mut tapped = self.all.iter().filter(|phases| phases.taps > 0);
        tapped.any(|phases| {
            self.lowest_input(phases) < 0 || phases.first_input + phases.pixels > self.geometry.len
        })
    }
}

impl Problem<'_> {
    /// Records a problem whose spatial axes are still those of a transposed convolution.
    pub fn record_transposed(mut self, recorder: &Recorder, geometry: &[Geometry]) -> Result<()> {
        let phased = |(&along, axis)| PhasedAxis::new(recorder, along, self.len(axis) as i128);
        let axes = geometry.iter().zip(self.spatial(Axis::Pixels)).map(phased).collect::<Result<Vec<_>>>()?;
        if self.places[self.x() + 1].dtype.is_float() && axes.iter().any(PhasedAxis::reaches_outside) {
            self.outside =
                Outside::Skipped { check: self.is_gemm().then(|| self.check_filters(recorder)).transpose()? };
        }
        self.record_phases(recorder, &axes)
    }

    /// Gives an f32 that is finite only if all the filters are: the sum of zero times each weight.
    fn check_filters(&self, recorder: &Recorder) -> Result<Place> {
        let (w, check, times_zero) =
            (self.x() + 1, recorder.scratch(1, DType::F32), Formula::linear(DType::F32, 0, None));
        let mut domain = self.footprint(w);
        domain.accesses.insert(0, Access::still(domain.rank()));
        let monoid =
            Monoid { len: domain.elements(), ..Monoid::new(Rule::Sum, self.places[w].dtype, DType::F32) };
        let axes = (0..domain.rank()).collect();
        Fold::new(monoid, &times_zero, &self.places[w..], check)
            .record(recorder, domain, axes)
            .map(|()| check)
    }

    /// `axes` are the last spatial ones.
    fn record_phases(self, recorder: &Recorder, axes: &[PhasedAxis]) -> Result<()> {
        let Some((axis, later)) = axes.split_first() else { return self.record(recorder) };
        axis.all.iter().try_for_each(|phases| {
            self.in_phases(3 - axes.len(), axis, phases).record_phases(recorder, later)
        })
    }

    fn in_phases(&self, spatial: usize, phased: &PhasedAxis, phases: &Phases) -> Self {
        let mut problem = self.clone();
        problem.domain.insert(0);
        problem.domain.shape[0] = phases.count as usize;
        let last_tap = phases.first_tap + (phases.taps - 1).max(0) * phased.tap_step;
        let axes = [
            (Axis::Pixels(spatial), phases.first_pixel, phases.pixels, phased.geometry.stride),
            (Axis::Taps(spatial), last_tap, phases.taps, -phased.tap_step),
        ];
        for (axis, first, len, step) in axes {
            let axis = problem.axis(axis);
            problem.domain.narrow(axis, first as usize..first as usize + 1);
            problem.domain.shape[axis] = len as usize;
            for access in &mut problem.domain.accesses {
                access.strides[0] += access.strides[axis];
                access.strides[axis] *= if len > 1 { step as i64 } else { 0 };
            }
        }
        let slide = &mut problem.slides[spatial];
        (slide.first, slide.stride, slide.dilation) = (phased.lowest_input(phases), 1, phased.input_step);
        problem
    }
}
