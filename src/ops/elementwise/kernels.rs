//! The kernels for inputs that lie as the output does, or are read where they lie.

use super::map::Map;
use crate::kernel::{Binding, Fetch, Launch};
use crate::layout::Domain;

/// The inner axes that lie densely in the output.
pub(super) struct Stretch {
    first_axis: usize,
    len: u64,
    /// The most aligned vectors that one stretch touches.
    vectors: u64,
}

impl<'a> Map<'a> {
    pub(super) fn bind_output(&self, launch: &mut Launch<'a>, domain: &'a Domain, lanes: u32) {
        launch.bind(Binding::output("dst", self.dst, domain, 0).vectors(lanes, Fetch::whole(lanes)));
    }

    pub(super) fn aligned(&self, domain: &'a Domain, lanes: u32, unroll: u32) -> Launch<'a> {
        let mut launch = self.new_launch("elementwise/aligned", lanes);
        self.bind_output(&mut launch, domain, lanes);
        for input in 0..self.inputs.len() {
            launch.bind(self.bind_input(input, domain, domain.rank() - 1, lanes));
        }
        let items = domain.elements() / u64::from(lanes);
        launch.define("UNROLL", unroll);
        launch.param("items", items);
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
        let mut launch = self.new_launch("elementwise/ragged", lanes);
        self.bind_output(&mut launch, domain, lanes);
        let row_len = domain.shape[domain.rank() - 1] as u64;
        // In longer rows, most subgroups meet no row's end.
        let wraps = row_len < 64 * u64::from(lanes);
        let within = || (stretch.first_axis..domain.rank()).filter(|&axis| domain.shape[axis] > 1);
        for (input, place) in self.inputs.iter().enumerate() {
            let operand = input + 1;
            let lag = |axis| domain.stride(operand, axis) - domain.stride(0, axis);
            let is_dense = within().all(|axis| lag(axis) == 0) && place.is_padded;
            let fetch = match (is_dense, domain.keeps_step(operand, 0, lanes)) {
                (true, true) => Fetch::Aligned,
                (true, false) => Fetch::Shifted,
                _ if within().all(|axis| domain.stride(operand, axis) == 0) => Fetch::Broadcast,
                _ => Fetch::Strided,
            };
            let is_per_row =
                fetch == Fetch::Strided && !wraps && domain.stride(operand, domain.rank() - 1) == 0;
            launch.bind(
                self.bind_input(input, domain, 0, lanes).vectors(lanes, fetch).along(is_per_row.into()),
            );
        }
        let items = domain.elements() / stretch.len * stretch.vectors;
        launch.param("items", items);
        launch.param("stretch_vectors", stretch.vectors);
        launch.param("stretch_len", stretch.len);
        launch.define("WRAPS", wraps);
        launch.param("per_row", (1u64 << 16).div_ceil(row_len.min(lanes.into())));
        launch.walk(domain, (0..domain.rank()).rev());
        launch.size(items.div_ceil(256), self.cost(domain));
        launch
    }
}
