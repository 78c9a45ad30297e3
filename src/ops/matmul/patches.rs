//! A convolution as an implicit GEMM. This is the host's side of `wgsl/matmul/loader/patches.wgsl`.
//!
//! One operand has a line for each pixel of the result, which holds that pixel's patch of the input. The pixels may lie
//! along several axes of the output. The innermost is then M or N, and the *outer pixel axes* end the batch.

use std::ops::Range;

use super::estimate::Choice;
use super::gemm::Vectors;
use super::loader::{A, B, Loader};
use super::product::Product;
use super::table::{Plan, Unit};
use crate::device::speeds::Tile;
use crate::device::thresholds::conv::{MAX_STEM_DEPTH, STEM_ON_MATRICES, STEM_ON_REGISTERS};
use crate::device::{Class, Profile};
use crate::formula::Formula;
use crate::kernel::{Count, Fetch, Place, Recorder, Stride, fields};
use crate::layout::Domain;
use crate::{DType, Result};

fields! {
    struct PatchOptions { spatial_axes: u32, borders: &'static str, channels_last: bool, whole_vectors: bool }
    struct PatchParams {
        patch_origin: Stride, image_step: Stride, channel_step: Stride, steps: [u32; 3],
        pixels: [u32; 3], strides: [u32; 3], dilations: [u32; 3], firsts: [u32; 3], lens: [u32; 3],
        channels: Count, taps_down: Count, taps_across: Count, reciprocals: [u32; 3], shifts: [u32; 3],
    }
}

pub(crate) struct Patches {
    pub params: PatchParams,
    /// How many of the three spatial axes are in use, counted from the last.
    pub spatial_axes: u32,
    /// If some patch reaches outside the input: the most that one spans along an axis.
    pub padded_extent: Option<u32>,
    pub outer_pixel_axes: usize,
    pub input: Place,
    /// The part of the input that is read, with the channels as its last axis.
    pub read: Domain,
}

impl Patches {
    /// The most terms in one product, for which the loader's divisions are exact.
    pub const MAX_DEPTH: u64 = 1 << 15;

    /// The multiplier and the shift that divide any number under [`Self::MAX_DEPTH`] by `divisor`, in 32 bits.
    pub fn reciprocal(divisor: usize) -> (u32, u32) {
        let shift = Self::MAX_DEPTH.ilog2() + divisor.next_power_of_two().ilog2();
        ((1u64 << shift).div_ceil(divisor as u64) as u32, shift)
    }

    /// Records the product of the filters, which are a, by these patches. `places` and `domain` are as in [`Product`].
    /// Each operand must lie in one window, the filters must be aligned vectors, and the epilogue must fit.
    pub fn record(
        &self,
        recorder: &Recorder,
        (places, domain): (&[Place], Domain),
        epilogue: &Formula,
        forced: Option<Plan>,
    ) -> Result<()> {
        let mut product = Product {
            forced,
            ..Product::new(places, domain, [Loader::Dense, Loader::Patches(self)], epilogue)
        };
        // Kernels write along N, so that should be the output's finer axis.
        if product.domain.finest_axis(0) == Some(product.axes()[0]) {
            product.transpose();
        }
        match product.choose(recorder)? {
            Choice::Whole(plan) => {
                product.launch_tiles(recorder, &self.adapted(plan, &product, &recorder.profile), [None; 2])
            }
            Choice::Cut { .. } => Err(recorder.broke("patches are never cut")),
        }
    }

    /// The estimate knows only the speeds of dense operands. This adapts its `plan` where no vector can be read whole.
    fn adapted(&self, plan: Plan, product: &Product, profile: &Profile) -> Plan {
        if self.has_whole_vectors(4) || product.forced.is_some() {
            return plan;
        }
        let ([rows, _, depth], [stem_rows, ..]) = (product.lens(), STEM_ON_MATRICES.size);
        let stem = match plan.unit {
            _ if profile.class != Class::Discrete
                || depth > MAX_STEM_DEPTH
                || product.accumulator != DType::F32 =>
            {
                None
            }
            Unit::Registers => Some(STEM_ON_REGISTERS),
            _ => Some(STEM_ON_MATRICES).filter(|_| rows <= u64::from(stem_rows)),
        };
        // Each element in flight has a register of its own, which leaves none for a second step.
        let tile = stem
            .filter(|tile| plan.unit.takes(tile, profile, DType::F32))
            .unwrap_or(Tile { prefetch: 1, ..plan.tile });
        Plan { tile, ..plan }
    }

    pub(super) fn are_channels_last(&self) -> bool {
        self.read.finest_axis(0) == Some(self.read.rank() - 1)
    }

    /// Whether every vector of so many terms holds channels of just one tap.
    pub(super) fn has_whole_vectors(&self, lanes: u32) -> bool {
        self.params.channels.is_multiple_of(lanes.into())
    }

    /// The quickest way to read such vectors.
    pub(super) fn fetch(&self, lanes: u32) -> Fetch {
        match self.input.fetch(&self.read, 0, self.read.rank() - 1, lanes) {
            wide @ (Fetch::Aligned | Fetch::Shifted) if self.has_whole_vectors(lanes) => wide,
            _ => Fetch::Strided,
        }
    }

    pub(super) fn vectors(&self, lanes: u32, along_k: bool) -> Vectors {
        Vectors { lanes, along_k, fetch: Some(if along_k { self.fetch(lanes) } else { Fetch::Strided }) }
    }

    pub(super) fn fields(&self, vectors: Vectors) -> (PatchOptions, PatchParams) {
        let options = PatchOptions {
            spatial_axes: self.spatial_axes,
            borders: match self.padded_extent {
                None => "none",
                Some(extent) if extent <= 31 / self.spatial_axes => "bits",
                Some(_) => "coordinates",
            },
            channels_last: self.are_channels_last(),
            whole_vectors: vectors.along_k && self.has_whole_vectors(vectors.lanes),
        };
        (options, self.params)
    }
}

impl Product<'_> {
    /// Which of `A` and `B` has patches, and those.
    pub fn patches(&self) -> Option<(usize, &Patches)> {
        [A, B].into_iter().find_map(|side| match self.loaders[side] {
            Loader::Patches(patches) => Some((side, patches)),
            _ => None,
        })
    }

    pub fn outer_pixel_axes(&self) -> Range<usize> {
        let m = self.axes()[0];
        m - self.patches().map_or(0, |(_, patches)| patches.outer_pixel_axes)..m
    }
}
