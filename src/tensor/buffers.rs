//! Sharing wgpu buffers with the caller's own shaders.

use super::Tensor;
use crate::layout::Layout;
use crate::memory::Storage;
use crate::{DType, Error, Gpu, Result};

/// Where a tensor lies in wgpu buffers. Byte `n` of its storage is byte `n % page_bytes` of
/// `pages[n / page_bytes]`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Buffers {
    /// The storage. There is more than one buffer only past 1 GiB or the device's buffer limit,
    /// and none if the storage is empty. The last may end in padding.
    pub pages: Vec<wgpu::Buffer>,
    /// The size of every page but the last.
    pub page_bytes: u64,
    /// The byte of the storage at which the tensor's first element starts. The others follow by
    /// [`Tensor::strides`].
    pub offset: u64,
}

/// # Your own buffers
impl Tensor {
    /// Wraps `buffer` with no copy. The first element is at byte `offset`, and `strides` count
    /// elements.
    ///
    /// Work on the tensor is submitted before each call returns, so it stays in order with what
    /// you submit. A buffer whose size is a multiple of 32 bytes gets the fastest kernels.
    ///
    /// # Errors
    /// [`Error::BufferUsage`] without `BufferUsages::STORAGE`, and [`Error::BufferLayout`] if the
    /// layout leaves the buffer or `offset` is not a multiple of the element's size.
    ///
    /// ```
    /// # use widetile::{DType, Gpu, Tensor, wgpu};
    /// # let gpu = Gpu::new()?;
    /// let buffer = gpu.device().create_buffer(&wgpu::BufferDescriptor {
    ///     label: None,
    ///     size: 64,
    ///     usage: wgpu::BufferUsages::STORAGE,
    ///     mapped_at_creation: false,
    /// });
    /// let column_major = Tensor::from_buffer(&gpu, &buffer, 0, &[4, 4], &[1, 4], DType::F32)?;
    /// assert_eq!(column_major.add(1.0)?.to_vec::<f32>()?, [1.0; 16]);
    /// # Ok::<(), widetile::Error>(())
    /// ```
    pub fn from_buffer(
        gpu: &Gpu,
        buffer: &wgpu::Buffer,
        offset: u64,
        shape: &[usize],
        strides: &[i64],
        dtype: DType,
    ) -> Result<Self> {
        const OP: &str = "from_buffer";
        gpu.engine.device.check_usable(OP)?;
        if !buffer.usage().contains(wgpu::BufferUsages::STORAGE) {
            return Err(Error::BufferUsage { op: OP, missing: "STORAGE" });
        }
        let size = buffer.size();
        let refuse = |rule| {
            let (shape, strides) = (shape.to_vec(), strides.to_vec());
            Error::BufferLayout { op: OP, shape, strides, offset, size, rule }
        };
        let mut layout = Layout::dense(shape, OP)?;
        if strides.len() != shape.len() {
            return Err(refuse("there must be one stride for each axis"));
        }
        if !offset.is_multiple_of(dtype.bytes()) {
            return Err(refuse("the offset must be a multiple of the element's size"));
        }
        if layout.elements() > 0 {
            layout.offset = offset / dtype.bytes();
            let (mut low, mut high) = (i128::from(layout.offset), i128::from(layout.offset));
            for axis in (0..shape.len()).filter(|&axis| shape[axis] > 1) {
                let extent = i128::from(strides[axis]) * (shape[axis] as i128 - 1);
                *(if extent < 0 { &mut low } else { &mut high }) += extent;
                layout.strides[axis] = strides[axis];
            }
            if low < 0 || high >= i128::from(size / 4 * 4 / dtype.bytes()) {
                return Err(refuse("every element must lie within the buffer's whole 4-byte words"));
            }
        }
        Ok(Self { storage: Storage::wrap(&gpu.engine.memory, buffer), gpu: gpu.clone(), layout, dtype })
    }

    /// The buffers that hold this tensor, for your own shaders and copies. Queued work is submitted
    /// first, and from then on the tensor behaves as a [wrapped](Self::from_buffer) one.
    ///
    /// # Errors
    /// If work that the tensor depends on is already known to have failed. Only
    /// [`Gpu::sync`] can tell you of work that is still running.
    pub fn buffers(&self) -> Result<Buffers> {
        self.gpu.engine.share(&self.storage, "buffers")?;
        Ok(Buffers {
            pages: self.storage.pages().iter().map(|page| page.buffer.clone()).collect(),
            page_bytes: self.storage.page_size,
            offset: self.layout.offset * self.dtype.bytes(),
        })
    }
}
