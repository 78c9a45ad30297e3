//! From the device to the host, waiting for it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use wgpu::BufferUsages;

use super::blocks::{check_length, copy_tensor, for_each_block};
use crate::device::check_can_block;
use crate::memory::Storage;
use crate::queue::{Call, Download};
use crate::{Element, Error, Result, Tensor};

/// With this many chunks on their way, the bus and the host's copying overlap.
pub(super) const CHUNKS_IN_FLIGHT: usize = 4;

/// A contiguous tensor's bytes, on their way to the host a few chunks at a time.
pub(super) struct Stream {
    storage: Arc<Storage>,
    unrequested: Range<u64>,
    in_flight: VecDeque<Download>,
}

impl Stream {
    pub fn can_read(tensor: &Tensor) -> bool {
        tensor.is_contiguous() && tensor.storage.allows(BufferUsages::COPY_SRC)
    }

    /// Streams `tensor` itself, which [`Self::can_read`].
    pub fn new(tensor: &Tensor) -> Self {
        let start = tensor.layout.offset * tensor.dtype.bytes();
        let unrequested = start..start + tensor.bytes();
        Self { storage: tensor.storage.clone(), unrequested, in_flight: VecDeque::new() }
    }

    /// Streams a row-major copy of `tensor` as it is now.
    pub fn of_copy(call: &Call, tensor: &Tensor) -> Result<Self> {
        let copy = Tensor::unwritten(tensor.gpu(), tensor.shape(), tensor.dtype, call.op)?;
        copy_tensor(call, &copy, tensor)?;
        Ok(Self::new(&copy))
    }

    /// Requests more chunks. Returns the number of the batch that brings the next one, or `None` once all have come.
    pub fn request(&mut self, call: &Call) -> Result<Option<u64>> {
        let Range { start, end } = &mut self.unrequested;
        while start < end && self.in_flight.len() < CHUNKS_IN_FLIGHT {
            let room = self.storage.page_size - *start % self.storage.page_size;
            let stop = (*end).min(*start + room.min(call.chunk_bytes()));
            self.in_flight.push_back(call.download(&self.storage, *start..stop)?);
            call.engine.flush(call.op)?;
            *start = stop;
        }
        Ok(self.in_flight.front().map(|download| download.serial))
    }

    /// Copies the next chunk, whose batch has retired, and returns how many values that filled.
    pub fn receive<T: Element>(&mut self, values: &mut [T], op: &'static str) -> Result<usize> {
        self.in_flight.pop_front().map_or(Ok(0), |download| download.finish(values, op))
    }
}

/// Fills `values`, which has as many bytes as `tensor`.
fn read<T: Element>(call: &Call, tensor: &Tensor, values: &mut [T]) -> Result<()> {
    check_can_block(call.op)?;
    tensor.check_readable(call.op)?;
    let mut filled = 0;
    let mut drain = |mut stream: Stream| {
        while let Some(serial) = stream.request(call)? {
            call.engine.block_until(serial, call.op)?;
            filled += stream.receive(&mut values[filled..], call.op)?;
        }
        Ok(())
    };
    if Stream::can_read(tensor) {
        return drain(Stream::new(tensor));
    }
    for_each_block(call, tensor, |block| drain(Stream::of_copy(call, &block)?))
}

/// Whether `tensor` is a broadcast view that is larger than any real tensor could be.
pub(crate) fn is_too_large_to_read(tensor: &Tensor) -> bool {
    tensor.bytes() > tensor.gpu.engine.memory.pool.largest_tensor().max(tensor.storage.bytes)
}

/// Host memory for all of `tensor`. An overcommitting system would grant any size, and then kill
/// the process.
pub(super) fn host_memory<T: Element>(tensor: &Tensor, op: &'static str) -> Result<Vec<T>> {
    let requested = tensor.bytes();
    let len = usize::try_from(requested / size_of::<T>() as u64).ok();
    len.filter(|_| !is_too_large_to_read(tensor))
        .and_then(|len| bytemuck::try_zeroed_vec(len).ok())
        .ok_or(Error::HostMemory { op, requested })
}

/// # To the host
///
/// Values come in row-major order. Each call waits for the work that the tensor depends on.
///
/// Each gives [`Error::DTypeMismatch`] if `T` is not the tensor's dtype, and [`Error::WorkFailed`]
/// or [`Error::DeviceLost`] in place of values that the device did not finish.
///
/// ```
/// # use widetile::{Gpu, Tensor};
/// # let gpu = Gpu::new()?;
/// let t = Tensor::from_slice(&gpu, &[1u16, 2, 3], &[3])?;
/// let mut values = [0u16; 3];
/// t.flip(0)?.read_into(&mut values)?;
/// assert_eq!(values, [3, 2, 1]);
/// assert_eq!(t.to_bytes()?, [1, 0, 2, 0, 3, 0]);
/// assert_eq!(t.select(0, -1)?.item::<u16>()?, 3);
/// # Ok::<(), widetile::Error>(())
/// ```
impl Tensor {
    /// The values. A view that is larger than the device's budget is an [`Error::HostMemory`].
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.check_dtype(T::DTYPE, "to_vec")?;
        self.read_new("to_vec")
    }

    /// The values' little-endian bytes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.read_new("to_bytes")
    }

    /// Reads the values into `values`, which must have exactly their number. Memory that is in use
    /// already fills several times faster than a new `Vec`.
    pub fn read_into<T: Element>(&self, values: &mut [T]) -> Result<()> {
        let call = self.gpu().call("read_into");
        self.check_dtype(T::DTYPE, call.op)?;
        check_length(call.op, self.shape(), self.elements(), values.len(), "elements")?;
        read(&call, self, values)
    }

    /// The value of a tensor that has exactly one element.
    pub fn item<T: Element>(&self) -> Result<T> {
        const OP: &str = "item";
        self.check_dtype(T::DTYPE, OP)?;
        if self.elements() != 1 {
            let (shape, rule) = (self.shape(), "the tensor must have exactly one element");
            let found = format!("shape {shape:?} has {}; to_vec() reads any number", self.elements());
            return Err(Error::one_shape(OP, [shape, &[]], rule, found));
        }
        Ok(self.read_new(OP)?[0])
    }

    pub(crate) fn read_new<T: Element>(&self, op: &'static str) -> Result<Vec<T>> {
        let mut values = host_memory(self, op)?;
        read(&self.gpu().call(op), self, &mut values)?;
        Ok(values)
    }
}
