//! Packs an operand that is awkward for a tile kernel into scratch. Packing is linear, and matmul is cubic.

use super::gemm::Gemm;
use super::loader::{A, B, Loader};
use super::product::Product;
use super::table::{Plan, Unit, tiles};
use crate::kernel::{Fetch, Recorder};
use crate::layout::{Access, Domain};
use crate::ops::elementwise::{apply, copy};
use crate::{DType, Result};

/// Below this many multiply-adds, a pass's dispatch takes longer than packing saves.
const MIN_PACKED_WORK: u64 = 1 << 30;

/// What an operand becomes in scratch.
#[derive(Clone, Copy)]
pub(super) struct Packing {
    pub dtype: DType,
    /// The axis that is contiguous there.
    pub inner: usize,
    /// If each term becomes a high and a low half, how many high ones come before their low ones.
    pub half: Option<u32>,
}

impl Product<'_> {
    /// How to pack a dense operand for `plan`, if it should be packed.
    pub fn packing(&self, recorder: &Recorder, side: usize, plan: &Plan) -> Option<Packing> {
        if !self.loaders[side].is_dense() {
            return None;
        }
        let (own, lines, speeds) = (self.dtype(side), self.axes()[side], recorder.profile.speeds());
        // How many blocks read each element.
        let reads = self.lens()[1 - side].div_ceil(plan.tile.size[1 - side].into());
        let pays_from = |least: u64| reads >= least && self.domain.elements() >= MIN_PACKED_WORK;
        let small_gain_pays = reads >= 32 && self.domain.elements() >= 32 * MIN_PACKED_WORK;
        let as_it_lies = |dtype| Packing { dtype, inner: self.inner_axis(side), half: None };
        match plan.unit {
            Unit::Registers => {
                let is_ready = self.is_common() || own.is_float() || own == self.accumulator;
                // On an H200 a gathered b costs a fifth of the speed. A gathered a costs 2%, as transposing blocks
                // does, which is worth further kernels only for the tile of large products.
                let pays = if side == B && !self.transposes_blocks(side, &plan.tile) {
                    pays_from(4)
                } else {
                    small_gain_pays
                        && tiles(&recorder.profile, plan.unit, self.accumulator).next() == Some(plan.tile)
                };
                let is_gathered = matches!(self.main_fetch(side, lines, 4), Fetch::Strided | Fetch::Shifted);
                let dtype = if is_ready { own } else { self.accumulator };
                (!is_ready || (speeds.packs_for_registers && pays && is_gathered)).then_some(Packing {
                    dtype,
                    inner: lines,
                    half: None,
                })
            }
            Unit::ScaledMatrices => Some(as_it_lies(DType::F16)),
            Unit::SplitMatrices => Some(Packing {
                half: recorder.profile.matrices.map(|matrices| matrices.side),
                ..as_it_lies(DType::F16)
            }),
            // On an H200 the kernel is some 10% slower on K-major tiles.
            Unit::Matrices(_) if speeds.packs_for_matrices && self.is_k_major(side) && small_gain_pays => {
                Some(Packing { dtype: own, inner: lines, half: None })
            }
            Unit::Matrices(_) | Unit::NarrowingMatrices => {
                let is_slow = match self.staged_vectors(side) {
                    (lanes, Fetch::Aligned) => u64::from(lanes) * own.bytes() < 16 && pays_from(24),
                    // A shifted read costs two.
                    (_, Fetch::Shifted) => pays_from(4),
                    _ => true,
                };
                is_slow.then(|| as_it_lies(own))
            }
        }
    }

    /// The box of an operand's distinct elements, with its access in scratch and then those of its inputs.
    /// Rows along `inner` are padded to whole vectors. Also the scratch's length.
    pub fn packed_domain(&self, side: usize, Packing { inner, half, .. }: Packing) -> (Domain, u64) {
        let (inputs, k) = (&self.domain.accesses[self.inputs(side)], self.axes()[2]);
        let mut domain =
            Domain::new(&self.domain.shape, [Access::still(k + 1)].into_iter().chain(inputs.iter().cloned()));
        if let Some(half) = half {
            domain.shape[k] = 2 * domain.shape[k].next_multiple_of(half as usize);
        }
        let mut len = 1;
        for axis in std::iter::once(inner).chain((0..=k).rev().filter(|&axis| axis != inner)) {
            if !self.moves(side, axis) {
                domain.shape[axis] = 1;
                continue;
            }
            domain.accesses[0].strides[axis] = len as i64;
            len *= domain.shape[axis] as u64;
            if axis == inner {
                len = len.next_multiple_of(if len > 512 { 64 } else { 8 });
            }
        }
        (domain, len)
    }

    /// The longest axis but K along which halving the product makes the operand smaller.
    pub fn longest_axis_of(&self, side: usize) -> Option<usize> {
        let shrinks = |&axis: &usize| self.moves(side, axis) && self.domain.shape[axis] > 1;
        (0..self.axes()[2]).filter(shrinks).max_by_key(|&axis| self.domain.shape[axis])
    }

    /// Stores an operand in scratch, and loads it from there.
    pub fn pack(&mut self, recorder: &Recorder, side: usize, packing: Packing) -> Result<()> {
        let (domain, len) = self.packed_domain(side, packing);
        let (dst, access) = (recorder.scratch(len, packing.dtype), domain.accesses[0].clone());
        match self.formula(side) {
            Some(fused) => apply(recorder, fused.formula, dst, fused.inputs, domain)?,
            None if !self.loaders[side].is_dense() => self.decode_blocks(recorder, dst, &access)?,
            None => copy(recorder, dst, self.main_place(side), domain)?,
        }
        self.set_loader(side, Loader::Dense, Some((dst, access)));
        Ok(())
    }
}

impl Gemm<'_> {
    /// The same product, with each operand that has a `packing` in scratch.
    pub fn packed(mut self, recorder: &Recorder, packing: [Option<Packing>; 2]) -> Result<Self> {
        for side in [A, B] {
            packing[side].map_or(Ok(()), |packing| self.product.to_mut().pack(recorder, side, packing))?;
        }
        Ok(self)
    }
}
