//! A convolution as a product of its filters, by a matrix with one patch of the input for each pixel.

use super::problem::{Axis, Combine, Problem};
use crate::Result;
use crate::device::thresholds::conv::*;
use crate::device::thresholds::matmul::MAX_DIRECT_DEPTH;
use crate::kernel::{Fetch, Place, Recorder};
use crate::layout::{Access, Domain, elements};
use crate::ops::matmul::{PatchParams, Patches, record_product};

/// The filters and x, among the operands of a product.
const FILTERS: usize = 1;
const INPUT: usize = 2;
/// The elements in the widest vector that a tile kernel reads.
const LANES: u32 = 8;
/// The most bytes that broadcast filters are expanded to.
const MAX_EXPANDED_BYTES: u64 = 4 << 20;

impl Problem<'_> {
    /// Whether it has enough filters and terms for a tile.
    pub fn is_gemm(&self) -> bool {
        self.combine == Combine::Products
            && self.len(Axis::Filters) > MAX_DIRECT_FILTERS
            && self.depth() > MAX_DIRECT_DEPTH
    }

    pub fn record_gemm(mut self, recorder: &Recorder) -> Result<()> {
        if let Some(domain) = self.as_plain_product() {
            return record_product(
                recorder,
                &self.product_places(self.places[self.x()]),
                domain,
                self.epilogue,
            );
        }
        if recorder.profile.is_small(self.domain.elements()) && self.forced.is_none() {
            return self.record_direct(recorder, None);
        }
        let w = self.x() + 1;
        if !self.are_filters_a_matrix() {
            // The filters lie side by side in the copy, which is the layout that both tile kernels read fastest.
            let (filters, terms) = (self.axis(Axis::Filters), self.term_axes());
            let (distinct, dtype) = (self.footprint(w), self.places[w].dtype);
            let mut whole = distinct.clone();
            whole.shape[filters] = self.len(Axis::Filters);
            whole.shape[terms.clone()].copy_from_slice(&self.domain.shape[terms.clone()]);
            let rows = (whole.shape[filters] as u64).next_multiple_of(LANES.into());
            let len = (rows * self.depth()).saturating_mul(elements(&whole.shape[..filters]));
            if !recorder.has_scratch_for(len, dtype)
                || (whole != distinct && len * dtype.bytes() > MAX_EXPANDED_BYTES)
            {
                let longest = (0..whole.rank()).max_by_key(|&axis| whole.shape[axis]);
                return self.record_halves(recorder, longest.unwrap_or(filters));
            }
            let order = Vec::from_iter([filters].into_iter().chain(terms.rev()).chain(0..filters));
            self.pack(recorder, w, whole, &order, LANES.into())?;
        }
        let (x, read) = (self.x(), self.footprint(self.x()));
        if self.gains_by_channels_last(recorder, &read) {
            let order = Vec::from_iter((0..read.rank()).rev());
            self.pack(recorder, x, read, &order, 1)?;
        }

        // x's access names the lowest element that one batch item reads, and the loader finds the rest from there.
        let read = self.footprint(x);
        let item = read.with_axes(&Vec::from_iter(self.axis(Axis::Filters)..read.rank())).reach(0);
        let mut access = Access { offset: item.start, ..self.domain.accesses[x].clone() };
        access.strides[self.axis(Axis::Filters)..].fill(0);
        let place = Place { table_extent: (item.end - item.start - 1) as u32, ..self.places[x] };
        let (domain, [pixel_axes, _]) = self.product_domain(access);
        let patches = Patches {
            params: self.patch_params((read.accesses[0].offset - item.start) as i64),
            spatial_axes: (0..2).find(|&spatial| self.is_in_use(spatial)).map_or(1, |first| 3 - first as u32),
            padded_extent: (0..3)
                .map(|spatial| self.spans(spatial)[1] as u32 + 1)
                .max()
                .filter(|_| self.is_padded()),
            outer_pixel_axes: pixel_axes - 1,
            input: place,
            read,
        };
        patches.record(recorder, (&self.product_places(place), domain), self.epilogue, self.forced)?;
        self.filter_check().map_or(Ok(()), |check| self.record_direct(recorder, Some(check)))
    }

    /// Whether to copy the part of x that is `read`, so that its channels come last.
    fn gains_by_channels_last(&self, recorder: &Recorder, read: &Domain) -> bool {
        let (place, channels, work) =
            (self.places[self.x()], self.axis(Axis::Channels), self.domain.elements());
        read.shape[channels].is_multiple_of(LANES as usize)
            && read.finest_axis(0) != Some(channels)
            && work >= MIN_WORK_TO_TRANSPOSE.max(read.elements().saturating_mul(MIN_USES_TO_TRANSPOSE))
            && recorder.has_scratch_for(read.elements(), place.dtype)
            && read.elements() * place.dtype.bytes() <= recorder.spare_bytes / 2
    }

    fn is_in_use(&self, spatial: usize) -> bool {
        self.spans(spatial) != [0; 2] || self.slides[spatial].len != 1
    }

    fn product_places(&self, input: Place) -> Vec<Place> {
        [&[self.places[0], self.places[self.x() + 1], input], &self.places[1..self.x()]].concat()
    }

    /// The domain of a product in which x has the access `input`: [batch…, outer pixels…, filters, pixels, terms…]. Also
    /// how many axes the pixels and the terms have been merged into. A kernel needs the terms in one.
    fn product_domain(&self, input: Access) -> (Domain, [usize; 2]) {
        let x = self.x();
        let mut domain = self.domain.with_operands(&Vec::from_iter([0, x + 1, x].into_iter().chain(1..x)));
        domain.accesses[INPUT] = input;
        let (filters, pixels) = (self.axis(Axis::Filters), self.axis(Axis::Images)..self.term_axes().start);
        let term_axes = domain.merge_neighbours(self.term_axes());
        let pixel_axes = domain.merge_neighbours(pixels);
        (filters..filters + pixel_axes - 1).for_each(|axis| domain.swap(axis, axis + 1));
        (domain, [pixel_axes, term_axes])
    }

    /// The domain of a product of two tensors, if the filters have one tap. The patches are then a view of x.
    fn as_plain_product(&self) -> Option<Domain> {
        if self.is_padded()
            || self.forced.is_some()
            || (0..3).any(|spatial| self.len(Axis::Taps(spatial)) > 1)
        {
            return None;
        }
        let mut input = self.domain.accesses[self.x()].clone();
        for (spatial, slide) in self.slides.iter().enumerate() {
            input.strides[self.axis(Axis::Pixels(spatial))] = slide.step * slide.stride as i64;
        }
        let (domain, [pixel_axes, _]) = self.product_domain(input);
        (pixel_axes == 1 || domain.shape[domain.rank() - 2] >= MIN_PIXELS_OF_A_PRODUCT).then_some(domain)
    }

    /// Whether a tile kernel can read the filters as they lie: a row for each, in the loader's order of terms, made of
    /// aligned vectors.
    fn are_filters_a_matrix(&self) -> bool {
        let (domain, [_, term_axes]) = self.product_domain(Access::still(self.domain.rank()));
        let (place, axes) = (self.places[self.x() + 1], [domain.rank() - 3, domain.rank() - 1]);
        let is_aligned = |axis| {
            place.fetch(&domain, FILTERS, axis, 16 / place.dtype.size().clamp(2, 4) as u32) == Fetch::Aligned
        };
        term_axes == 1
            && axes.iter().all(|&axis| domain.stride(FILTERS, axis) != 0)
            && axes.into_iter().min_by_key(|&axis| domain.stride(FILTERS, axis).abs()).is_some_and(is_aligned)
    }

    /// x's coordinate 0 lies `origin` elements after the one that its access names.
    fn patch_params(&self, origin: i64) -> PatchParams {
        let divisors = [Axis::Channels, Axis::Taps(2), Axis::Taps(1)].map(|axis| self.len(axis));
        let ([channels, taps_across, taps_down], reciprocals) =
            (divisors.map(|len| len as u64), divisors.map(Patches::reciprocal));
        let step = |axis| self.domain.stride(self.x(), self.axis(axis));
        PatchParams {
            patch_origin: origin,
            image_step: step(Axis::Images),
            channel_step: step(Axis::Channels),
            steps: self.each_slide(|slide| slide.step.into()),
            pixels: [0, 1, 2].map(|spatial| self.len(Axis::Pixels(spatial)) as u32),
            strides: self.each_slide(|slide| slide.stride),
            dilations: self.each_slide(|slide| slide.dilation),
            firsts: self.each_slide(|slide| slide.first),
            lens: self.each_slide(|slide| slide.len),
            channels,
            taps_down,
            taps_across,
            reciprocals: reciprocals.map(|(multiplier, _)| multiplier),
            shifts: reciprocals.map(|(_, shift)| shift),
        }
    }
}
