//! From the host to the device.

use wgpu::{BufferUsages, COPY_BUFFER_ALIGNMENT as WORD};

use super::blocks::{check_length, copy_tensor, for_each_block};
use crate::layout::Layout;
use crate::ops::elementwise::cast;
use crate::queue::{Call, Output};
use crate::run::{run_into, run_one};
use crate::{DType, Element, Gpu, Result, Tensor};

/// # From the host
///
/// Host data is in row-major order. Data of the wrong length is an
/// [`Error::DataLength`](crate::Error::DataLength).
///
/// ```
/// # use widetile::{DType, Gpu, Tensor};
/// # let gpu = Gpu::new()?;
/// let t = Tensor::from_bytes(&gpu, &[1, 0, 2, 0, 3, 0, 4, 0], &[2, 2], DType::U16)?;
/// t.flip(0)?.select(1, 0)?.write(&[8u16, 9])?;
/// assert_eq!(t.to_vec::<u16>()?, [9, 2, 8, 4]);
/// # Ok::<(), widetile::Error>(())
/// ```
impl Tensor {
    /// A tensor of `shape` that holds `data`, with the matching dtype.
    pub fn from_slice<T: Element>(gpu: &Gpu, data: &[T], shape: &[usize]) -> Result<Self> {
        const OP: &str = "from_slice";
        let layout = Layout::dense(shape, OP)?;
        check_length(OP, shape, layout.elements(), data.len(), "elements")?;
        uploaded(gpu, OP, || Self::holding(gpu, OP, bytemuck::cast_slice(data), layout, T::DTYPE))
    }

    /// A tensor of `shape` and `dtype` that holds these little-endian `bytes`.
    pub fn from_bytes(gpu: &Gpu, bytes: &[u8], shape: &[usize], dtype: DType) -> Result<Self> {
        const OP: &str = "from_bytes";
        let layout = Layout::dense(shape, OP)?;
        check_length(OP, shape, layout.elements() * dtype.bytes(), bytes.len(), "bytes")?;
        uploaded(gpu, OP, || Self::holding(gpu, OP, bytes, layout, dtype))
    }

    fn holding(gpu: &Gpu, op: &'static str, bytes: &[u8], layout: Layout, dtype: DType) -> Result<Self> {
        Ok(Self { storage: gpu.call(op).upload_new(bytes)?, gpu: gpu.clone(), layout, dtype })
    }

    /// Writes `data` into this view. Nothing outside the view changes.
    ///
    /// # Errors
    /// [`DTypeMismatch`](crate::Error::DTypeMismatch) if `T` is not this tensor's dtype, and
    /// [`SelfOverlap`](crate::Error::SelfOverlap) if this is a broadcast view.
    pub fn write<T: Element>(&self, data: &[T]) -> Result<()> {
        let call = self.gpu().call("write");
        self.check_dtype(T::DTYPE, call.op)?;
        check_length(call.op, self.shape(), self.elements(), data.len(), "elements")?;
        self.check_writable(call.op)?;
        let mut bytes: &[u8] = bytemuck::cast_slice(data);
        let packed = |shape: &[usize], bytes| {
            Self::holding(self.gpu(), call.op, bytes, Layout::dense(shape, call.op)?, self.dtype)
        };
        if let Some(paused) = call.engine.pause_recording() {
            let constant = packed(self.shape(), bytes)?;
            drop(paused);
            return run_into(&cast(call.op, &constant, self.dtype), [self]);
        }
        let start = self.layout.offset * self.dtype.bytes();
        let is_whole_words = start.is_multiple_of(WORD) && self.bytes().is_multiple_of(WORD);
        call.writing(&[Output::Target { storage: &self.storage, fresh_bytes: self.bytes() }], || {
            if self.is_contiguous() && is_whole_words && self.storage.allows(BufferUsages::COPY_DST) {
                return call.upload(&self.storage, start, bytes);
            }
            for_each_block(&call, self, |block| {
                let (part, rest) = bytes.split_at(block.bytes() as usize);
                bytes = rest;
                copy_tensor(&call, &block, &packed(block.shape(), part)?)
            })
        })
    }
}

/// A new tensor whose bytes `next` supplies in order, whole elements at a time, so that the host
/// never holds them all.
pub(crate) fn from_chunks(
    gpu: &Gpu,
    op: &'static str,
    shape: &[usize],
    dtype: DType,
    next: impl FnMut(&mut [u8]) -> Result<()>,
) -> Result<Tensor> {
    uploaded(gpu, op, || upload_chunks(gpu, &gpu.call(op), shape, dtype, next))
}

/// [`from_chunks`], for a `call` that is not being recorded.
pub(crate) fn upload_chunks(
    gpu: &Gpu,
    call: &Call,
    shape: &[usize],
    dtype: DType,
    mut next: impl FnMut(&mut [u8]) -> Result<()>,
) -> Result<Tensor> {
    let tensor = Tensor::unwritten_for(gpu, call, shape, dtype)?;
    let bytes = tensor.bytes();
    let mut chunk = vec![0; bytes.min(call.chunk_bytes()) as usize];
    for start in (0..bytes).step_by(call.chunk_bytes() as usize) {
        chunk.truncate((bytes - start).min(call.chunk_bytes()) as usize);
        next(&mut chunk)?;
        call.upload(&tensor.storage, start, &chunk)?;
    }
    Ok(tensor)
}

/// The new tensor that `upload` makes. A program keeps host data on the device as a constant, and each run copies it,
/// since later calls may write into the tensor.
fn uploaded(gpu: &Gpu, op: &'static str, upload: impl FnOnce() -> Result<Tensor>) -> Result<Tensor> {
    let Some(paused) = gpu.engine.pause_recording() else { return upload() };
    let constant = upload()?;
    drop(paused);
    run_one(&cast(op, &constant, constant.dtype))
}
