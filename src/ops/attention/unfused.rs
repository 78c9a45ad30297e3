//! What a kernel cannot take as it is goes through scratch, a piece at a time: operands that lie awkwardly, and
//! the scores of a formula or a depth that it has no room for.

use super::problem::{DEPTH, KEYS, Problem, Role, VALUES};
use crate::device::thresholds::attention::MAX_SCRATCH_BYTES;
use crate::formula::Formula;
use crate::kernel::{Fetch, Place, Recorder};
use crate::layout::{Access, Domain, Shape, elements};
use crate::ops::elementwise::{apply, copy, fill};
use crate::ops::matmul::record_product;
use crate::{DType, Result};

fn has_scratch_for(recorder: &Recorder, shape: &[usize], dtype: DType) -> bool {
    let bytes = shape.iter().fold(dtype.bytes(), |bytes, &len| bytes.saturating_mul(len as u64));
    bytes <= recorder.profile.scratch().min(MAX_SCRATCH_BYTES)
}

impl Problem<'_> {
    /// k or v, if vectors of `lanes` are awkward to fetch from it.
    pub fn awkward(&self, lanes: u32, is_awkward: impl Fn(Fetch) -> bool) -> Option<Role> {
        [Role::K, Role::V].into_iter().find(|&role| {
            let fetch =
                |place: Place| place.fetch(&self.domain, self.operand(role), self.axis(role.inner()), lanes);
            self.place(role).map(fetch).is_some_and(&is_awkward)
        })
    }

    /// Copies q, k or v into aligned rows, and goes on from there.
    pub fn record_packed(&self, recorder: &Recorder, role: Role) -> Result<()> {
        let place =
            self.place(role).ok_or_else(|| recorder.broke("only an operand that exists is packed"))?;
        let (operand, inner) = (self.operand(role), self.axis(role.inner()));
        let mut distinct = self.domain.with_operands(&[operand, operand]);
        for axis in
            (0..distinct.rank()).filter(|&axis| axis != inner && self.domain.stride(operand, axis) == 0)
        {
            distinct.shape[axis] = 1;
        }
        let mut padded = distinct.shape.clone();
        padded[inner] = padded[inner].next_multiple_of(8);
        if !has_scratch_for(recorder, &padded, place.dtype) {
            return match (0..self.axis(KEYS))
                .max_by_key(|&axis| padded[axis])
                .filter(|&axis| padded[axis] > 1)
            {
                Some(axis) => self.record_halves(recorder, axis..axis + 1),
                None if padded[self.axis(KEYS)] > 1 => self.record_key_halves(recorder),
                None => self.record_halves(recorder, inner..inner + 1),
            };
        }
        let (packed, mut problem) = (recorder.scratch(elements(&padded), place.dtype), self.clone());
        distinct.accesses[0] = Access::dense(&padded, |axis| padded[axis] > 1);
        problem.set(role, Some((packed, distinct.accesses[0].clone())));
        copy(recorder, packed, place, distinct)?;
        problem.record(recorder)
    }

    /// Stores the scores by a product, whose epilogue is the formula, and then has a kernel read them.
    pub fn record_through_scores(&self, recorder: &Recorder) -> Result<()> {
        let (depth, values) = (self.axis(DEPTH), self.axis(VALUES));
        let mut padded = Shape::from_slice(&self.domain.shape[..depth]);
        padded[depth - 1] = padded[depth - 1].next_multiple_of(4);
        if !has_scratch_for(recorder, &padded, DType::F32) {
            return self.record_smaller(recorder);
        }
        let (scores, mut access) =
            (recorder.scratch(elements(&padded), DType::F32), Access::dense(&padded, |_| true));
        access.strides.extend([0, 0]);

        let of = |role| Some((self.place(role)?, self.domain.accesses[self.operand(role)].clone()));
        let inputs = self.inputs.iter().copied().zip(self.domain.accesses[1..].iter().cloned());
        let product = |operands: &[_]| {
            let all =
                [(scores, access.clone())].into_iter().chain(operands.iter().cloned()).chain(inputs.clone());
            let (places, accesses): (Vec<_>, Vec<_>) = all.unzip();
            let mut domain = Domain::new(&self.domain.shape, accesses);
            domain.remove(values);
            (places, domain)
        };
        if let Some((q, k)) = of(Role::Q).zip(of(Role::K)) {
            let (places, domain) = product(&[q, k]);
            record_product(recorder, &places, domain, self.score)?;
        } else {
            // With no depth, every dot product is zero.
            let zero = recorder.scratch_view(&[], DType::F32)?;
            fill(recorder, &zero, 0)?;
            let (places, domain) = product(&[(zero.place, Access::still(values + 1))]);
            apply(recorder, self.score, scores, &places[1..], domain)?;
        }

        let mut stored = Formula::of_input(DType::F32);
        stored.input(DType::F32);
        let mut rest = Problem { score: &stored, mask: None, ..self.clone() };
        [Role::Q, Role::K].into_iter().for_each(|role| rest.set(role, None));
        rest.domain.shape[depth] = 1;
        rest.domain.accesses.drain(1..=self.inputs.len());
        rest.domain.accesses.insert(1, access);
        rest.inputs = [scores].as_slice().into();
        rest.record(recorder)
    }
}
