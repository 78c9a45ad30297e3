//! The pass that takes both operands to f16, each line by a power of two; see `wgsl/matmul/rescale.wgsl`.

use super::pack::Packing;
use super::product::{A, B, Product};
use super::split_k::Planes;
use crate::kernel::{Binding, Fetch, Launch, Place, Recorder};
use crate::layout::Domain;
use crate::{DType, Result};

/// The most terms in a line, all of which one workgroup reads.
pub(super) const MAX_RESCALED_DEPTH: u64 = 1 << 17;
/// What the low half of an f32 is multiplied by, which keeps it clear of f16's subnormals.
pub(super) const LOW_SCALE: u32 = 4096;

/// One operand's way into scratch.
struct Packed {
    operand: usize,
    place: Place,
    /// The box that is written, with the access there as its first.
    domain: Domain,
    /// The elements from one batch item to the next, and how many items there are.
    item: u64,
    items: u64,
}

/// The scale of each line of each batch item, a's first.
pub(super) struct Rescaled {
    packed: [Packed; 2],
    scales: Place,
    scales_domain: Domain,
    b_scales: u64,
}

impl Rescaled {
    /// Records the pass, and gives the product of what it wrote.
    pub fn of(recorder: &Recorder, planes: &Planes, packing: [Packing; 2]) -> Result<(Planes, Self)> {
        let (product, [m, _, k]) = (&planes.product, planes.product.axes());
        let packed = [A, B].map(|operand| {
            let (domain, len) = product.packed_domain(operand, packing[operand - A]);
            let items = domain.shape[..m].iter().product::<usize>() as u64;
            Packed { operand, place: recorder.scratch(len, DType::F16), domain, item: len / items, items }
        });
        let [a_lines, b_lines] = [0, 1].map(|side| packed[side].items * product.lens()[side]);
        let shape = [(a_lines + b_lines) as usize];
        let scales = recorder.scratch_view(&shape, DType::F32)?;
        let scales_domain = Domain::new(&shape, [scales.access(&shape)]);
        let rescaled = Self { packed, scales: scales.place, scales_domain, b_scales: a_lines };

        let ([a, b], half) = (&rescaled.packed, packing[0].half);
        if a.domain.shape[..m] == b.domain.shape[..m] {
            rescaled.convert(recorder, product, &[a, b], half)?;
        } else {
            [a, b].into_iter().try_for_each(|one| rescaled.convert(recorder, product, &[one], half))?;
        }
        let mut planes = planes.clone();
        for Packed { operand, place, domain, .. } in &rescaled.packed {
            planes.product.replace(*operand, *place, domain.accesses[0].clone());
        }
        planes.product.domain.shape[k] = a.domain.shape[k];
        planes.parts.depth *= if half.is_some() { 2 } else { 1 };
        Ok((planes, rescaled))
    }

    pub fn bind_scales<'a>(&'a self, launch: &mut Launch<'a>) {
        launch.bind(Binding::input("scales", self.scales, &self.scales_domain, 0));
        self.locate_scales(launch);
    }

    fn locate_scales(&self, launch: &mut Launch) {
        launch.param("b_scales", self.b_scales);
        launch.param("a_item", self.packed[0].item);
        launch.param("b_item", self.packed[1].item);
    }

    /// One launch, for operands that are repeated along the same axes of the batch.
    fn convert(
        &self,
        recorder: &Recorder,
        product: &Product,
        chosen: &[&Packed],
        half: Option<u32>,
    ) -> Result<()> {
        const NAMES: [[&str; 7]; 2] = [
            ["a", "a_packed", "a_width", "a_side", "a_depth", "a_packed_side", "a_packed_depth"],
            ["b", "b_packed", "b_width", "b_side", "b_depth", "b_packed_side", "b_packed_depth"],
        ];
        let ([m, _, k], lens) = (product.axes(), product.lens());
        let mut launch = Launch::new("matmul/rescale", "", DType::F32);
        launch.kernel.has_fallback = product.forced.is_none();
        // There may be only one strip to a core, and then its threads are all that hide memory's delay.
        let threads: u32 = if recorder.profile.workgroup_threads >= 512 { 512 } else { 256 };
        launch.define("THREADS", threads);
        launch.bind(Binding::output("scales", self.scales, &self.scales_domain, 0));
        for (packed, [_, name, ..]) in self.packed.iter().zip(NAMES) {
            launch.bind(Binding::output(name, packed.place, &packed.domain, 0).vectors(8, Fetch::Aligned));
        }
        let mut batch = product.domain.with_operands(&[A, B, A, B]);
        batch.shape[..m].copy_from_slice(&chosen[0].domain.shape[..m]);
        let (mut groups, mut cost) = ([0; 2], 0);
        for (side, (packed, [name, _, width_name, strides @ ..])) in self.packed.iter().zip(NAMES).enumerate()
        {
            let (operand, (place, axis)) = (packed.operand, product.operand(packed.operand));
            let is_along = product.runs_along_depth(operand);
            let fetch = place.fetch(&product.domain, operand, product.inner_axis(operand), 8);
            launch.bind(
                Binding::input(name, place, &product.domain, operand)
                    .vectors(8, fetch)
                    .along(is_along.into()),
            );
            // Wider strips read longer runs of memory, where there are enough of them for every core.
            let across =
                (packed.items * lens[side] / (8 * recorder.profile.cores())).next_power_of_two().clamp(2, 8);
            let (width, lines) = if is_along { (32, u64::from(threads) / 32) } else { (across, 8 * across) };
            launch.param(width_name, width);
            let values = [(&product.domain, operand), (&packed.domain, 0)]
                .into_iter()
                .flat_map(|(domain, operand)| [axis, k].map(|axis| domain.stride(operand, axis)));
            strides.into_iter().zip(values).for_each(|(name, stride)| launch.stride(name, stride));
            batch.accesses[2 + side] = packed.domain.accesses[0].clone();
            if chosen.iter().any(|one| one.operand == operand) {
                groups[side] = packed.items * lens[side].div_ceil(lines);
                cost += 6 * packed.domain.elements();
            }
        }
        let counts = [("rows", lens[0]), ("cols", lens[1]), ("depth", lens[2]), ("b_groups", groups[1])];
        counts.into_iter().for_each(|(name, count)| launch.param(name, count));
        self.locate_scales(&mut launch);
        launch.define("HALF", half.unwrap_or(0));
        launch.define("LOW_SCALE", half.map_or(0, |_| LOW_SCALE));
        launch.walk(&batch, (0..m).rev());
        launch.size(groups[0] + groups[1], cost);
        recorder.launch(launch)
    }
}
