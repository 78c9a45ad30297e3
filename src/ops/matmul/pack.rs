//! Packs an operand that is awkward for a tile kernel into scratch. Packing is linear, and matmul is cubic.

use super::product::{A, B, Product};
use super::split_k::Planes;
use super::table::{Plan, Unit, tiles};
use crate::kernel::{Fetch, Recorder};
use crate::layout::Domain;
use crate::ops::elementwise::copy;
use crate::{DType, Result};

/// Below this many multiply-adds, a pass's dispatch takes longer than packing saves.
const MIN_PACKED_WORK: u64 = 1 << 30;

/// What an operand becomes in scratch.
#[derive(Clone, Copy)]
pub(super) struct Packing {
    dtype: DType,
    /// The axis that is contiguous there.
    inner: usize,
    /// If each term becomes a high and a low half, how many high ones come before their low ones.
    pub half: Option<u32>,
}

impl Product {
    /// The vectors in which the cooperative kernel would read an operand: 16 bytes, or 8 if only those
    /// are aligned.
    pub(super) fn staged_vectors(&self, operand: usize) -> (u32, Fetch) {
        let (place, _) = self.operand(operand);
        let vectors = |lanes| (lanes, place.fetch(&self.domain, operand, self.inner_axis(operand), lanes));
        let whole = 16 / place.dtype.size() as u32;
        [vectors(whole), vectors(4)]
            .into_iter()
            .find(|&(_, fetch)| fetch == Fetch::Aligned)
            .unwrap_or(vectors(whole))
    }

    pub(super) fn inner_axis(&self, operand: usize) -> usize {
        if self.runs_along_depth(operand) { self.axes()[2] } else { self.operand(operand).1 }
    }

    /// How to pack an operand, if it should be packed.
    pub(super) fn packing(&self, recorder: &Recorder, operand: usize, plan: &Plan) -> Option<Packing> {
        let ((place, side), other) = (self.operand(operand), B - operand);
        let reads = self.lens()[other].div_ceil(plan.tile.size[other].into());
        let pays_from = |least: u64| reads >= least && self.domain.elements() >= MIN_PACKED_WORK;
        let pays_a_little = reads >= 32 && self.domain.elements() >= 32 * MIN_PACKED_WORK;
        let as_it_lies = |dtype| Packing { dtype, inner: self.inner_axis(operand), half: None };
        let speeds = recorder.profile.speeds();
        match plan.unit {
            Unit::Registers => {
                let is_ready = self.is_common() || place.dtype.is_float() || place.dtype == self.accumulator;
                // On an H200 a gathered b costs a fifth of the speed. A gathered a costs 2%, as transposing blocks
                // does, which is worth further kernels only for the tile of large products.
                let pays = if operand == B && !self.transposes_blocks(operand, &plan.tile) {
                    pays_from(4)
                } else {
                    pays_a_little
                        && tiles(&recorder.profile, plan.unit, self.accumulator).next() == Some(plan.tile)
                };
                let is_slow = speeds.packs_for_registers
                    && pays
                    && matches!(place.fetch(&self.domain, operand, side, 4), Fetch::Strided | Fetch::Shifted);
                let dtype = if is_ready { place.dtype } else { self.accumulator };
                (is_slow || !is_ready).then_some(Packing { dtype, inner: side, half: None })
            }
            Unit::ScaledMatrices => Some(as_it_lies(DType::F16)),
            Unit::SplitMatrices => Some(Packing {
                half: recorder.profile.matrices.map(|matrices| matrices.side),
                ..as_it_lies(DType::F16)
            }),
            // On an H200 the kernel is some 10% faster on tiles that lie along their side.
            Unit::Matrices(_)
                if speeds.packs_for_matrices && self.runs_along_depth(operand) && pays_a_little =>
            {
                Some(Packing { dtype: place.dtype, inner: side, half: None })
            }
            Unit::Matrices(_) | Unit::NarrowingMatrices => {
                let is_slow = match self.staged_vectors(operand) {
                    (lanes, Fetch::Aligned) => u64::from(lanes) * place.dtype.bytes() < 16 && pays_from(24),
                    // A shifted read costs two.
                    (_, Fetch::Shifted) => pays_from(4),
                    _ => true,
                };
                is_slow.then(|| as_it_lies(place.dtype))
            }
        }
    }

    /// The box of an operand's distinct elements, with its access in scratch and then its own.
    /// Rows along `inner` are padded to whole vectors. Also the scratch's length.
    pub(super) fn packed_domain(
        &self,
        operand: usize,
        Packing { inner, half, .. }: Packing,
    ) -> (Domain, u64) {
        let (mut domain, k) = (self.domain.with_operands(&[operand, operand]), self.axes()[2]);
        if let Some(half) = half {
            domain.shape[k] = 2 * domain.shape[k].next_multiple_of(half as usize);
        }
        let mut len = 1;
        for axis in std::iter::once(inner).chain((0..domain.rank()).rev().filter(|&axis| axis != inner)) {
            if domain.stride(1, axis) == 0 {
                domain.shape[axis] = 1;
                continue;
            }
            domain.accesses[0].strides[axis] = len as i64;
            len *= domain.shape[axis] as u64;
            if axis == inner {
                len = len.next_multiple_of(if len > 512 { 64 } else { 8 });
            }
        }
        domain.accesses[0].offset = 0;
        (domain, len)
    }

    pub(super) fn can_pack(&self, recorder: &Recorder, operand: usize, packing: Packing) -> bool {
        recorder.has_scratch_for(self.packed_domain(operand, packing).1, packing.dtype)
    }
}

impl Planes {
    /// The same product, with each operand that has a `packing` copied to scratch.
    pub(super) fn packed(&self, recorder: &Recorder, packing: [Option<Packing>; 2]) -> Result<Self> {
        let mut planes = self.clone();
        for (operand, packing) in (A..).zip(packing) {
            let Some(packing) = packing else { continue };
            let (domain, len) = self.product.packed_domain(operand, packing);
            let dst = recorder.scratch(len, packing.dtype);
            planes.product.replace(operand, dst, domain.accesses[0].clone());
            copy(recorder, dst, self.product.operand(operand).0, domain)?;
        }
        Ok(planes)
    }
}
