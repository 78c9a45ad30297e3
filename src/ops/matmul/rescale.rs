//! The pass that takes both operands to f16, each line by a power of two; see `wgsl/matmul/rescale.wgsl`.

use super::gemm::Gemm;
use super::loader::{A, B, Loader};
use super::pack::Packing;
use super::product::Product;
use crate::kernel::{Binding, Count, Fetch, Launch, Place, Recorder, fields, kernel};
use crate::layout::Domain;
use crate::{DType, Result};

fields! { struct ScaleParams { b_scales: Count, a_item: Count, b_item: Count } }
kernel! {
    "matmul/rescale",
    options Rescale { threads: u32, half: u32, low_scale: u32 }
    params RescaleParams {
        scales: ScaleParams, rows: Count, cols: Count, depth: Count, a_width: Count, b_width: Count, b_groups: Count,
    }
}

/// The most terms in a line, all of which one workgroup reads.
pub(super) const MAX_RESCALED_DEPTH: u64 = 1 << 17;
/// What the low half of an f32 is multiplied by, which keeps it clear of f16's subnormals.
pub(super) const LOW_SCALE: u32 = 4096;

/// One operand's way into scratch.
struct Packed {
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
    pub fn of<'a>(recorder: &Recorder, gemm: &Gemm<'a>, packing: [Packing; 2]) -> Result<(Gemm<'a>, Self)> {
        let (product, [m, _, k]) = (&gemm.product, gemm.product.axes());
        let packed = [A, B].map(|side| {
            let (domain, len) = product.packed_domain(side, packing[side]);
            let items = domain.shape[..m].iter().product::<usize>() as u64;
            Packed { place: recorder.scratch(len, DType::F16), domain, item: len / items, items }
        });
        let [a_lines, b_lines] = [A, B].map(|side| packed[side].items * product.lens()[side]);
        let shape = [(a_lines + b_lines) as usize];
        let scales = recorder.scratch_view(&shape, DType::F32)?;
        let scales_domain = Domain::new(&shape, [scales.access(&shape)]);
        let rescaled = Self { packed, scales: scales.place, scales_domain, b_scales: a_lines };

        let ([a, b], half) = (&rescaled.packed, packing[A].half);
        let launches: &[&[usize]] =
            if a.domain.shape[..m] == b.domain.shape[..m] { &[&[A, B]] } else { &[&[A], &[B]] };
        launches.iter().try_for_each(|sides| rescaled.convert(recorder, product, sides, half))?;
        let mut gemm = gemm.clone();
        for (side, Packed { place, domain, .. }) in rescaled.packed.iter().enumerate() {
            gemm.product.to_mut().set_loader(side, Loader::Dense, Some((*place, domain.accesses[0].clone())));
        }
        gemm.product.to_mut().domain.shape[k] = a.domain.shape[k];
        gemm.slices.depth *= if half.is_some() { 2 } else { 1 };
        Ok((gemm, rescaled))
    }

    /// The scales, bound by `Binding::input` or `Binding::output`.
    pub fn scales<'a>(
        &'a self,
        bind: fn(&'static str, Place, &'a Domain, usize) -> Binding<'a>,
    ) -> Binding<'a> {
        bind("scales", self.scales, &self.scales_domain, 0)
    }

    pub fn params(&self) -> ScaleParams {
        ScaleParams { b_scales: self.b_scales, a_item: self.packed[A].item, b_item: self.packed[B].item }
    }

    /// One launch, for `sides` that are repeated along the same axes of the batch.
    fn convert(
        &self,
        recorder: &Recorder,
        product: &Product,
        sides: &[usize],
        half: Option<u32>,
    ) -> Result<()> {
        let ([m, n, k], lens @ [rows, cols, depth]) = (product.axes(), product.lens());
        // There may be only one strip to a core, and then its threads are all that hide memory's latency.
        let threads: u32 = if recorder.profile.workgroup_threads >= 512 { 512 } else { 256 };
        let [(a_width, a_groups), (b_width, b_groups)] = [A, B].map(|side| {
            let items = if sides.contains(&side) { self.packed[side].items } else { 0 };
            // Wider strips read longer runs of memory, where there are enough of them for every core.
            let across =
                (items * lens[side] / (8 * recorder.profile.cores())).next_power_of_two().clamp(2, 8);
            let (width, lines) =
                if product.is_k_major(side) { (32, u64::from(threads) / 32) } else { (across, 8 * across) };
            (width, items * lens[side].div_ceil(lines))
        });
        let options = Rescale { threads, half: half.unwrap_or(0), low_scale: LOW_SCALE };
        let params = RescaleParams { scales: self.params(), rows, cols, depth, a_width, b_width, b_groups };
        let mut launch = Launch::new(options, params, DType::F32);
        launch.kernel.has_fallback = product.forced.is_none();
        launch.bind(self.scales(Binding::output));
        let mut all = product.domain.with_operands(&[A, B].map(|side| product.main_input(side)));
        all.shape[..m].copy_from_slice(&self.packed[sides[0]].domain.shape[..m]);
        for (side, [name, packed_name]) in [["a", "a_packed"], ["b", "b_packed"]].into_iter().enumerate() {
            let Packed { place, domain, .. } = &self.packed[side];
            launch.bind(Binding::output(packed_name, *place, domain, 0).vectors(8, Fetch::Aligned));
            let input =
                Binding::input(name, product.main_place(side), &product.domain, product.main_input(side));
            launch
                .bind(input.vectors_along(product.inner_axis(side), 8).transposed(product.is_k_major(side)));
            all.accesses.push(domain.accesses[0].clone());
        }
        launch.walk(&all, [m, n, k].into_iter().chain((0..m).rev()));
        launch.size(
            a_groups + b_groups,
            sides.iter().map(|&side| 6 * self.packed[side].domain.elements()).sum(),
        );
        recorder.launch(launch)
    }
}
