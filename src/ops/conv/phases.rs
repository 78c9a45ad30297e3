//! A transposed convolution, as plain ones.
//!
//! Along an axis with a stride of 2, the even results meet only some of the taps, and the odd results the others. Each
//! such *phase* is a plain convolution by its own taps, flipped, into every second result. So no zeros are multiplied.

use foldhash::HashMap;

use super::problem::{Axis, Problem};
use super::sizes::Geometry;
use crate::Result;
use crate::kernel::Recorder;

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

/// How far apart the taps of one phase lie, and the inputs that they meet.
fn steps(&Geometry { stride, dilation, .. }: &Geometry) -> [i128; 2] {
    let (mut common, mut other) = (stride, dilation);
    while other != 0 {
        (common, other) = (other, common % other);
    }
    [stride / common, dilation / common]
}

/// The phases of an axis whose result has `len` elements.
fn phases(along: &Geometry, len: i128) -> Vec<Phases> {
    let (&Geometry { taps, stride, dilation, padding: [before, _], .. }, [tap_step, _]) =
        (along, steps(along));
    // Input i and tap t meet at the result i * stride + t * dilation - before.
    let first_taps: HashMap<_, _> =
        (0..taps.min(tap_step)).map(|tap| ((tap * dilation - before).rem_euclid(stride), tap)).collect();
    let mut all = Vec::<Phases>::new();
    for first_pixel in 0..stride.min(len) {
        let pixels = (len - first_pixel + stride - 1) / stride;
        let mut phase = Phases { count: 1, first_pixel, pixels, first_tap: 0, taps: 0, first_input: 0 };
        if let Some(&first_tap) = first_taps.get(&first_pixel) {
            let first_input = (first_pixel + before - first_tap * dilation) / stride;
            phase = Phases {
                first_tap,
                taps: (taps - first_tap + tap_step - 1) / tap_step,
                first_input,
                ..phase
            };
        }
        let follows = |last: &&mut Phases| {
            let first_tap = if last.taps == 0 { 0 } else { last.first_tap + last.count };
            phase == Phases { count: 1, first_pixel, first_tap, ..**last }
        };
        match all.last_mut().filter(follows) {
            Some(last) => last.count += 1,
            None => all.push(phase),
        }
    }
    all
}

impl Problem<'_> {
    /// Records a problem whose last spatial axes, one for each of `geometry`, are still those of a transposed convolution.
    pub fn record_phases(self, recorder: &Recorder, geometry: &[Geometry]) -> Result<()> {
        let Some((along, later)) = geometry.split_first() else { return self.record(recorder) };
        let spatial = 3 - geometry.len();
        let len = self.len(Axis::Pixels(spatial)) as i128;
        recorder.admit_count(along.stride.min(len.max(along.taps)) as u64)?;
        phases(along, len)
            .into_iter()
            .try_for_each(|each| self.in_phases(spatial, along, each).record_phases(recorder, later))
    }

    fn in_phases(&self, spatial: usize, along: &Geometry, phases: Phases) -> Self {
        let (mut problem, [tap_step, input_step]) = (self.clone(), steps(along));
        problem.domain.insert(0);
        problem.domain.shape[0] = phases.count as usize;
        let last_tap = (phases.taps - 1).max(0);
        let axes = [
            (Axis::Pixels(spatial), phases.first_pixel, phases.pixels, along.stride),
            (Axis::Taps(spatial), phases.first_tap + last_tap * tap_step, phases.taps, -tap_step),
        ];
        for (axis, first, len, step) in axes {
            let axis = problem.axis(axis);
            problem.domain.narrow(axis, first as usize..(first + len) as usize);
            for access in &mut problem.domain.accesses {
                access.strides[0] += access.strides[axis];
                access.strides[axis] *= if len > 1 { step as i64 } else { 0 };
            }
        }
        let slide = &mut problem.slides[spatial];
        (slide.first, slide.stride, slide.dilation) =
            (phases.first_input - last_tap * input_step, 1, input_step);
        problem
    }
}
