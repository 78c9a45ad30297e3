//! The kernels for inputs that lie as the output does, or are read where they lie.

use super::map::Map;
use crate::kernel::{Count, Fetch, Launch, kernel};
use crate::layout::Domain;

kernel! { "elementwise/aligned", options Aligned { lanes: u32, unroll: u32 } params AlignedParams { items: Count } }
kernel! {
    "elementwise/ragged",
    options Ragged { lanes: u32, wraps: bool }
    params RaggedParams { items: Count, stretch_vectors: Count, stretch_len: Count, per_row: Count }
}

/// The inner axes that lie densely in the output.
pub(super) struct Stretch {
    first_axis: usize,
    len: u64,
    /// The most aligned vectors that one stretch touches.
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

    /// The output's stretches, if they are long enough and no aligned vector touches two of them.
    pub(super) fn stretch(&self, domain: &Domain, lanes: u32) -> Option<Stretch> {
        let lanes = u64::from(lanes);
        let (mut first_axis, mut len) = (domain.rank(), 1);
        while first_axis > 0 && domain.stride(0, first_axis - 1) == len as i64 {
            first_axis -= 1;
            len *= domain.shape[first_axis] as u64;
        }
        let stride = |axis| domain.stride(0, axis) as u64;
        let starts_alike = (0..first_axis).all(|axis| stride(axis).is_multiple_of(lanes));
        let lead = if starts_alike { domain.accesses[0].offset % lanes } else { lanes - 1 };
        let mut covered = len;
        let stand_apart = (0..first_axis).rev().all(|axis| {
            let is_clear = stride(axis) >= covered + lead;
            covered += stride(axis) * (domain.shape[axis] as u64 - 1);
            is_clear
        });
        (len >= lanes && stand_apart && self.dst.is_padded).then_some(Stretch {
            first_axis,
            len,
            vectors: (lead + len).div_ceil(lanes),
        })
    }

    pub(super) fn ragged(&self, domain: &'a Domain, stretch: &Stretch, lanes: u32) -> Launch<'a> {
        let (inner, items) = (domain.rank() - 1, domain.elements() / stretch.len * stretch.vectors);
        let row_len = domain.shape[inner] as u64;
        // In longer rows, most subgroups meet no row's end.
        let wraps = row_len < 64 * u64::from(lanes);
        let per_row = (1u64 << 16).div_ceil(row_len.min(lanes.into()));
        let params =
            RaggedParams { items, stretch_vectors: stretch.vectors, stretch_len: stretch.len, per_row };
        let mut launch = self.new_launch(Ragged { lanes, wraps }, params);
        let within = || (stretch.first_axis..domain.rank()).filter(|&axis| domain.shape[axis] > 1);
        self.bind(&mut launch, domain, lanes, |input| {
            let operand = input.operand;
            let lag = |axis| domain.stride(operand, axis) - domain.stride(0, axis);
            let is_dense = within().all(|axis| lag(axis) == 0) && input.place.is_padded;
            match (is_dense, domain.keeps_step(operand, 0, lanes)) {
                (true, true) => input.vectors(lanes, Fetch::Aligned),
                (true, false) => input.vectors(lanes, Fetch::Shifted),
                _ if within().all(|axis| domain.stride(operand, axis) == 0) => {
                    input.vectors(lanes, Fetch::Broadcast)
                }
                _ if wraps => input.vectors(lanes, Fetch::Strided),
                _ => input.vectors(lanes, Fetch::Strided).noting_invariance(inner),
            }
        });
        launch.walk(domain, (0..=inner).rev());
        launch.size(items.div_ceil(256), self.cost(domain));
        launch
    }
}
