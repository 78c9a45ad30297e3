//! What transfers in both directions share.

use crate::layout::{Access, Domain, Layout};
use crate::ops::elementwise::copy_view;
use crate::plan::{Space, split};
use crate::queue::Call;
use crate::run::run_plain;
use crate::{Error, Result, Tensor};

/// The most that a strided transfer packs at a time.
const MAX_BLOCK_BYTES: u64 = 64 << 20;

/// Calls `visit` on bounded views that cover `tensor` in row-major order.
pub(crate) fn for_each_block(
    call: &Call,
    tensor: &Tensor,
    mut visit: impl FnMut(Tensor) -> Result<()>,
) -> Result<()> {
    if tensor.elements() == 0 {
        return Ok(());
    }
    let shape = tensor.shape();
    let bound = [Space::at_most(MAX_BLOCK_BYTES.min(call.profile.scratch()), tensor.dtype.bytes())];
    let domain = Domain::new(shape, [Access::dense(shape, |_| true), tensor.access(shape)]);
    split(domain, &bound).try_for_each(|piece| {
        let Access { offset, strides } = piece.domain.accesses[1].clone();
        visit(tensor.with_layout(Layout { shape: piece.domain.shape, strides, offset }))
    })
}

pub(super) fn check_length(
    op: &'static str,
    shape: &[usize],
    expected: u64,
    found: usize,
    unit: &'static str,
) -> Result<()> {
    if found as u64 == expected {
        return Ok(());
    }
    Err(Error::DataLength { op, shape: shape.to_vec(), expected, found: found as u64, unit })
}

/// Copies `src`, which is not empty, into `dst`, which has its dtype and other storage.
pub(super) fn copy_tensor(call: &Call, dst: &Tensor, src: &Tensor) -> Result<()> {
    run_plain(call, |recorder| copy_view(recorder, &dst.view(recorder), &src.view(recorder)))
}
