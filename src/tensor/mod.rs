//! The public handle: a view of a storage.

mod buffers;
mod views;

use std::fmt;
use std::sync::Arc;

pub use buffers::Buffers;

use crate::kernel::{Place, Recorder, View};
use crate::layout::{Access, Layout};
use crate::memory::Storage;
use crate::queue::Call;
use crate::{DType, Error, Gpu, Result};

/// An n-dimensional array on a [`Gpu`], with a run-time [`DType`].
///
/// A tensor is a cheap handle. Clones and views share its storage, so a write through one is seen
/// by all. It may be larger than any buffer of the device.
///
/// ```
/// use widetile::{DType, Gpu, Tensor};
///
/// let gpu = Gpu::new()?;
/// let table = Tensor::zeros(&gpu, &[2, 3], DType::I32)?;
/// table.select(1, -1)?.write(&[7, 8])?;
/// assert_eq!(table.to_vec::<i32>()?, [0, 0, 7, 0, 0, 8]);
/// # Ok::<(), widetile::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor {
    pub(crate) storage: Arc<Storage>,
    pub(crate) gpu: Gpu,
    pub(crate) layout: Layout,
    pub(crate) dtype: DType,
}

impl Tensor {
    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.layout.shape.len()
    }

    /// The number of elements.
    pub fn elements(&self) -> u64 {
        self.layout.elements()
    }

    /// The distance between neighbours along each axis, in elements.
    pub fn strides(&self) -> &[i64] {
        &self.layout.strides
    }

    /// Whether the elements follow one another in row-major order.
    pub fn is_contiguous(&self) -> bool {
        self.layout.is_contiguous()
    }

    /// The device that holds this tensor.
    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// A row-major tensor with any contents, which the caller must write in full.
    pub(crate) fn unwritten(gpu: &Gpu, shape: &[usize], dtype: DType, op: &'static str) -> Result<Self> {
        Self::unwritten_for(gpu, &gpu.call(op), shape, dtype)
    }

    /// The same, allocated as this `call` allocates.
    pub(crate) fn unwritten_for(gpu: &Gpu, call: &Call, shape: &[usize], dtype: DType) -> Result<Self> {
        let layout = Layout::dense(shape, call.op)?;
        let storage = call.storage(layout.elements() * dtype.bytes())?;
        Ok(Self { storage, gpu: gpu.clone(), layout, dtype })
    }

    /// A row-major tensor with no memory, which can only be planned on.
    pub(crate) fn imagined(gpu: &Gpu, shape: &[usize], dtype: DType, op: &'static str) -> Result<Self> {
        let layout = Layout::dense(shape, op)?;
        let storage = Storage::new(&gpu.engine.memory, layout.elements() * dtype.bytes(), Default::default());
        Ok(Self { storage, gpu: gpu.clone(), layout, dtype })
    }

    pub(crate) fn with_layout(&self, layout: Layout) -> Self {
        Self { storage: self.storage.clone(), gpu: self.gpu.clone(), layout, dtype: self.dtype }
    }

    pub(crate) fn place(&self, recorder: &Recorder) -> Place {
        let mut place = recorder.place(&self.storage, self.dtype);
        place.may_cross_pages = self.storage.bytes > self.storage.page_size && self.layout.slides();
        place
    }

    pub(crate) fn view(&self, recorder: &Recorder) -> View {
        View { place: self.place(recorder), layout: self.layout.clone() }
    }

    /// How it is addressed in its storage, when broadcast to `shape`.
    pub(crate) fn access(&self, shape: &[usize]) -> Access {
        Access::of(&self.layout, shape)
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.elements() * self.dtype.bytes()
    }

    pub(crate) fn check_dtype(&self, expected: DType, op: &'static str) -> Result<()> {
        if self.dtype == expected { Ok(()) } else { Err(Error::dtypes(op, expected, self.dtype)) }
    }

    pub(crate) fn check_readable(&self, op: &'static str) -> Result<()> {
        self.gpu.engine.check_not_recording(op)?;
        self.storage.check(op)
    }

    pub(crate) fn check_writable(&self, op: &'static str) -> Result<()> {
        if self.layout.may_overlap_itself() {
            let (shape, strides) = (self.shape().to_vec(), self.strides().to_vec());
            return Err(Error::SelfOverlap { op, shape, strides });
        }
        Ok(())
    }
}

/// The dtype, shape and strides. It reads nothing from the device.
impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({}, shape {:?}, strides {:?})", self.dtype, self.shape(), self.strides())
    }
}
