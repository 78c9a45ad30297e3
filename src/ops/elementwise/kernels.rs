//! The vectorised elementwise kernels that transpose nothing: `aligned`, and `ragged` for unaligned rows.

use super::map::Map;
use crate::kernel::{Count, Fetch, Launch, kernel};
use crate::layout::Domain;

kernel! { "elementwise/aligned", options Aligned { lanes: u32, unroll: u32 } params AlignedParams { items: Count } }
kernel! {
    "elementwise/ragged",
    options Ragged { lanes: u32, short_rows: bool }
    params RaggedParams { items: Count, run_vectors: Count, run_len: Count, row_reciprocal: Count }
}

/// In rows of this many vectors or more, most subgroups meet no row's end.
const LONG_ROW_VECTORS: u64 = 64;

/// The output's contiguous runs. Each is the axes from `first_axis` inwards, and has `len` elements.
pub(super) struct Runs {
    first_axis: usize,
    len: u64,
    /// The most aligned vectors that one run touches.
    vectors: u64,
}

impl<'a> Map<'a> {
    pub(super) fn aligned(&self, domain: &'a Domain, lanes: u32, unroll: u32) -> Launch<'a> {
        let items = domain.elements() / u64::from(lanes);
        let mut launch = self.new_launch(Aligned { lanes, unroll }, AlignedParams { items });
        self.bind(&mut launch, domain, lanes, |input| input.vectors_along(domain.rank() - 1, lanes));
        launch.walk(domain, (0..domain.rank()).rev());
        launch.size(items.div_ceil(256 * u64::from(unroll)), self.cost(domain));
        launch
    }

    /// The output's runs, if each is at least a vector long and no aligned vector touches two of them.
    pub(super) fn output_runs(&self, domain: &Domain, lanes: u32) -> Option<Runs> {
        let lanes = u64::from(lanes);
        let (mut first_axis, mut len) = (domain.rank(), 1);
        while first_axis > 0 && domain.stride(0, first_axis - 1) == len as i64 {
            first_axis -= 1;
            len *= domain.shape[first_axis] as u64;
        }
        let stride = |axis| domain.stride(0, axis) as u64;
        let starts_alike = (0..first_axis).all(|axis| stride(axis).is_multiple_of(lanes));
        let misalignment = if starts_alike { domain.accesses[0].offset % lanes } else { lanes - 1 };
        let mut covered = len;
        let are_apart = (0..first_axis).rev().all(|axis| {
            let is_clear = stride(axis) >= covered + misalignment;
            covered += stride(axis) * (domain.shape[axis] as u64 - 1);
            is_clear
        });
        let vectors = (misalignment + len).div_ceil(lanes);
        (len >= lanes && are_apart && self.dst.is_padded).then_some(Runs { first_axis, len, vectors })
    }

    pub(super) fn ragged(&self, domain: &'a Domain, runs: &Runs, lanes: u32) -> Launch<'a> {
        let (inner, items) = (domain.rank() - 1, domain.elements() / runs.len * runs.vectors);
        let row_len = domain.shape[inner] as u64;
        let short_rows = row_len < LONG_ROW_VECTORS * u64::from(lanes);
        let row_reciprocal = (1u64 << 16).div_ceil(row_len.min(lanes.into()));
        let params = RaggedParams { items, run_vectors: runs.vectors, run_len: runs.len, row_reciprocal };
        let mut launch = self.new_launch(Ragged { lanes, short_rows }, params);
        let within = || (runs.first_axis..domain.rank()).filter(|&axis| domain.shape[axis] > 1);
        self.bind(&mut launch, domain, lanes, |input| {
            let operand = input.operand;
            let lag = |axis| domain.stride(operand, axis) - domain.stride(0, axis);
            let is_dense = within().all(|axis| lag(axis) == 0) && input.place.is_padded;
            let is_constant = within().all(|axis| domain.stride(operand, axis) == 0);
            match (is_dense, domain.keeps_step(operand, 0, lanes)) {
                (true, true) => input.vectors(lanes, Fetch::Aligned),
                (true, false) => input.vectors(lanes, Fetch::Shifted),
                _ if is_constant => input.vectors(lanes, Fetch::Broadcast),
                _ if short_rows => input.vectors(lanes, Fetch::Strided),
                _ => input.vectors(lanes, Fetch::Strided).noting_invariance(inner),
            }
        });
        launch.walk(domain, (0..=inner).rev());
        launch.size(items.div_ceil(256), self.cost(domain));
        launch
    }
}
