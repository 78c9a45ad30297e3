//! A convolution or a pool as plain data.
//!
//! A *pixel* is a spatial position of the result, and a *tap* one of the window. A result combines one *term* for each
//! tap and channel. There are always three spatial axes, of which the unused ones come first and have length 1.

use std::ops::Range;

use smallvec::SmallVec;

use super::sizes::Geometry;
use crate::DType;
use crate::formula::{Formula, Fused};
use crate::kernel::Place;
use crate::layout::{Access, Domain, Shape, elements};
use crate::ops::matmul::Plan;

/// How a result comes from its terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Combine {
    /// The sum of the input times the filter.
    Products,
    Max,
    Mean,
}

/// What a product makes of a tap that lies outside the input.
#[derive(Clone, Copy)]
pub(super) enum Outside {
    /// It multiplies a zero of the padding.
    Zero,
    /// It is no term at all, as in a transposed convolution. That differs from a zero only if its weight is not finite.
    /// Tiles cannot skip a term, so the direct kernel computes their results again if `check`, an f32, is not finite.
    Skipped { check: Option<Place> },
}

/// The axes that follow the batch, in order.
#[derive(Clone, Copy)]
pub(super) enum Axis {
    Filters,
    Images,
    Pixels(usize),
    Taps(usize),
    Channels,
}

impl Axis {
    pub const COUNT: usize = 9;
}

/// Where one spatial axis reads the input: at the coordinate `first + pixel * stride + tap * dilation`.
#[derive(Clone)]
pub(super) struct Slide {
    pub first: i128,
    pub stride: i128,
    pub dilation: i128,
    /// The input's length. Other coordinates are padding.
    pub len: i128,
    /// The input's stride in memory.
    pub step: i64,
    pub counted: Counted,
}

/// What a mean divides by, along one axis. It stays that of the whole window when the taps are cut.
#[derive(Clone)]
pub(super) struct Counted {
    pub taps: i128,
    pub dilation: i128,
    /// The coordinates that count, from the first pixel's first tap.
    pub range: Range<i128>,
}

impl Counted {
    /// How many taps count, in a window that starts at `start`.
    pub fn in_window(&self, start: i128) -> i128 {
        let below = |end: i128| (((end - start).max(0) + self.dilation - 1) / self.dilation).min(self.taps);
        below(self.range.end) - below(self.range.start)
    }
}

/// `dst = epilogue(the terms, combined)`.
#[derive(Clone)]
pub(super) struct Problem<'a> {
    /// The output, the inputs of the epilogue, x, and for products the filters.
    pub places: SmallVec<[Place; 4]>,
    /// The batch, and then each [`Axis`], with an access for each of `places`. x's starts at coordinate 0, and stands
    /// still along the pixels and the taps, which `slides` describe.
    pub domain: Domain,
    pub slides: [Slide; 3],
    pub spatial_axes: usize,
    pub combine: Combine,
    pub outside: Outside,
    /// Its first argument is the combined terms, in the accumulator's type.
    pub epilogue: &'a Formula,
    /// If the output holds partial results: the epilogue that combines further terms with those.
    pub merging: Option<&'a Formula>,
    pub forced: Option<Plan>,
}

impl<'a> Problem<'a> {
    /// One filter, image and channel, and no operands yet.
    pub fn new(
        batch: &[usize],
        geometry: &[Geometry],
        pixels: &[usize],
        combine: Combine,
        epilogue: &'a Formula,
    ) -> Self {
        let unused = Geometry { len: 1, taps: 1, stride: 1, dilation: 1, padding: [0; 2] };
        let along = |axis: usize| {
            (axis + geometry.len()).checked_sub(3).map_or((unused, 1), |used| (geometry[used], pixels[used]))
        };
        let along = [0, 1, 2].map(along);
        let mut shape = Shape::from_slice(batch);
        shape.extend([1, 1].into_iter().chain(along.map(|(_, pixels)| pixels)));
        shape.extend(along.map(|(geometry, _)| geometry.taps as usize).into_iter().chain([1]));
        let slides = along.map(|(Geometry { len, taps, stride, dilation, padding }, _)| {
            let counted = Counted { taps, dilation, range: 0..1 };
            Slide { first: -padding[0], stride, dilation, len, step: 0, counted }
        });
        let (places, domain) = (SmallVec::new(), Domain::new(&shape, []));
        Self {
            places,
            domain,
            slides,
            spatial_axes: geometry.len(),
            combine,
            outside: Outside::Zero,
            epilogue,
            merging: None,
            forced: None,
        }
    }

    /// The pixel or tap axes that the caller has.
    pub fn spatial(&self, kind: fn(usize) -> Axis) -> impl Iterator<Item = Axis> + use<> {
        (3 - self.spatial_axes..3).map(kind)
    }

    /// Adds an operand with these strides along the `batch`, and with those of `access` along `axes`.
    pub fn push(&mut self, place: Place, batch: &[i64], access: &Access, axes: impl Iterator<Item = Axis>) {
        let mut own = Access { offset: access.offset, ..Access::still(self.domain.rank()) };
        own.strides[..batch.len()].copy_from_slice(batch);
        axes.zip(&access.strides).for_each(|(axis, &stride)| own.strides[self.axis(axis)] = stride);
        self.places.push(place);
        self.domain.accesses.push(own);
    }

    /// [`Self::push`] for x, whose spatial axes follow its `leading` ones.
    pub fn push_input(&mut self, place: Place, batch: &[i64], access: &Access, leading: &[Axis]) {
        self.push(place, batch, access, leading.iter().copied());
        let slides = self.slides[3 - self.spatial_axes..].iter_mut();
        slides.zip(&access.strides[leading.len()..]).for_each(|(slide, &step)| slide.step = step);
    }

    pub fn axis(&self, axis: Axis) -> usize {
        let within = match axis {
            Axis::Filters => 0,
            Axis::Images => 1,
            Axis::Pixels(spatial) => 2 + spatial,
            Axis::Taps(spatial) => 5 + spatial,
            Axis::Channels => 8,
        };
        self.domain.rank() - Axis::COUNT + within
    }

    pub fn len(&self, axis: Axis) -> usize {
        self.domain.shape[self.axis(axis)]
    }

    pub fn result_axes(&self) -> Range<usize> {
        0..self.axis(Axis::Taps(0))
    }

    pub fn term_axes(&self) -> Range<usize> {
        self.axis(Axis::Taps(0))..self.domain.rank()
    }

    pub fn results(&self) -> u64 {
        elements(&self.domain.shape[self.result_axes()])
    }

    /// The terms of one result.
    pub fn depth(&self) -> u64 {
        elements(&self.domain.shape[self.term_axes()])
    }

    /// The index of x among the operands. The filters follow it.
    pub fn x(&self) -> usize {
        self.places.len() - 1 - usize::from(self.combine == Combine::Products)
    }

    pub fn accumulator(&self) -> DType {
        self.epilogue.steps[0].kind
    }

    pub fn fused_epilogue(&self) -> Fused<'_> {
        Fused::new(self.epilogue, &self.places[1..self.x()])
    }

    /// How far the last pixel lies from the first along a spatial axis of the input, and the last tap from the first.
    pub fn spans(&self, spatial: usize) -> [i128; 2] {
        let Slide { stride, dilation, .. } = self.slides[spatial];
        [(Axis::Pixels(spatial), stride), (Axis::Taps(spatial), dilation)]
            .map(|(axis, step)| (self.len(axis) as i128 - 1) * step)
    }

    /// The coordinates that are read along a spatial axis.
    fn coordinates(&self, spatial: usize) -> Range<i128> {
        let (first, [pixels, taps]) = (self.slides[spatial].first, self.spans(spatial));
        first..first + pixels + taps + 1
    }

    /// Whether any term lies in the padding.
    pub fn is_padded(&self) -> bool {
        (0..3).any(|spatial| {
            self.slides[spatial].first < 0 || self.coordinates(spatial).end > self.slides[spatial].len
        })
    }

    /// For tiles that multiply a term which should be skipped: the check of whether that matters.
    pub fn filter_check(&self) -> Option<Place> {
        match self.outside {
            Outside::Skipped { check } if self.is_gemm() && self.is_padded() => check,
            _ => None,
        }
    }

    pub fn narrowed(&self, axis: usize, range: Range<usize>) -> Self {
        let (mut part, start) = (self.clone(), range.start as i128);
        part.domain.narrow(axis, range);
        for (spatial, slide) in part.slides.iter_mut().enumerate() {
            if axis == self.axis(Axis::Pixels(spatial)) {
                let (moved, Range { start, end }) = (start * slide.stride, slide.counted.range.clone());
                slide.first += moved;
                slide.counted.range = start - moved..end - moved;
            } else if axis == self.axis(Axis::Taps(spatial)) {
                slide.first += start * slide.dilation;
            }
        }
        part
    }

    /// Narrows x to the part that is read, and forgets the strides that take no step. That keeps coordinates small.
    pub fn trim(&mut self) {
        let x = self.x();
        for spatial in 0..3 {
            let (read, [pixels, taps]) = (self.coordinates(spatial), self.spans(spatial));
            let (slide, offset) = (&mut self.slides[spatial], &mut self.domain.accesses[x].offset);
            let (start, end) = (read.start.max(0), read.end.min(slide.len));
            if start < end {
                *offset = offset.wrapping_add_signed(start as i64 * slide.step);
                (slide.first, slide.len) = (slide.first - start, end - start);
            } else {
                (slide.first, slide.len) = (0, 0);
            }
            slide.stride = if pixels == 0 { 1 } else { slide.stride };
            slide.dilation = if taps == 0 { 1 } else { slide.dilation };
        }
    }

    /// The box of an operand's distinct elements, with its access. For x the pixel axes stand for its own spatial ones.
    pub fn footprint(&self, operand: usize) -> Domain {
        let mut domain = self.domain.with_operands(&[operand]);
        for (spatial, slide) in self.slides.iter().enumerate().filter(|_| operand == self.x()) {
            let axis = self.axis(Axis::Pixels(spatial));
            (domain.shape[axis], domain.accesses[0].strides[axis]) = (slide.len.max(1) as usize, slide.step);
        }
        for axis in 0..domain.rank() {
            domain.shape[axis] = if domain.stride(0, axis) == 0 { 1 } else { domain.shape[axis] };
        }
        domain
    }

    /// Has an operand lie at `place`, with this access to its [footprint](Self::footprint).
    pub fn relocate(&mut self, operand: usize, place: Place, mut access: Access) {
        if operand == self.x() {
            for spatial in 0..3 {
                self.slides[spatial].step =
                    std::mem::take(&mut access.strides[self.axis(Axis::Pixels(spatial))]);
            }
        }
        (self.places[operand], self.domain.accesses[operand]) = (place, access);
    }

    /// A number for each spatial axis, for a kernel. One that is negative wraps.
    pub fn each_slide(&self, number: impl Fn(&Slide) -> i128) -> [u32; 3] {
        self.slides.each_ref().map(|slide| number(slide) as u32)
    }

    /// How far the first pixel's first tap lies from x's coordinate 0, in memory.
    pub fn corner(&self) -> i64 {
        self.slides.iter().map(|slide| slide.first * i128::from(slide.step)).sum::<i128>() as i64
    }
}
