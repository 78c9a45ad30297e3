//! From the device to the host, without waiting.

use std::fmt;

use super::download::{CHUNKS_IN_FLIGHT, Stream, host_memory};
use crate::gpu::{CAN_BLOCK, Call, Mode, off_thread};
use crate::{Element, Error, Gpu, Result, Tensor};

const OP: &str = "readback";
/// Copying more than this would hold up an executor's thread.
const MAX_INLINE_BYTES: usize = 1 << 20;

/// A tensor's values on their way to the host, as they were when [`Tensor::readback`] was called.
///
/// ```
/// # use widetile::{DType, Gpu, Tensor};
/// # let gpu = Gpu::new()?;
/// let mut readback = Tensor::ones(&gpu, &[3], DType::F32)?.readback::<f32>()?;
/// while !readback.is_ready()? {
///     // Draw a frame.
/// }
/// assert_eq!(readback.wait()?, [1.0; 3]);
/// # Ok::<(), widetile::Error>(())
/// ```
pub struct Readback<T> {
    gpu: Gpu,
    stream: Stream,
    values: Vec<T>,
    filled: usize,
    /// Kept, so that asking again after a failure cannot give values with a hole in them.
    failure: Option<Error>,
}

impl<T: Element> Readback<T> {
    /// Whether all the values have arrived. This never waits.
    ///
    /// # Errors
    /// As [`Tensor::to_vec`].
    pub fn is_ready(&mut self) -> Result<bool> {
        Ok(self.advance()?.is_none())
    }

    /// The values. This waits only if they are not [ready](Self::is_ready).
    ///
    /// # Errors
    /// As [`Tensor::to_vec`].
    pub fn wait(mut self) -> Result<Vec<T>> {
        while let Some(serial) = self.advance()? {
            self.gpu.block_until(serial, OP)?;
        }
        Ok(self.values)
    }

    /// [`wait`](Self::wait), without blocking the executor's thread.
    ///
    /// # Errors
    /// As [`Tensor::to_vec`].
    pub async fn wait_async(mut self) -> Result<Vec<T>> {
        if CAN_BLOCK && size_of_val(&self.values[self.filled..]) > MAX_INLINE_BYTES {
            return off_thread(OP, move || self.wait()).await;
        }
        while let Some(serial) = self.advance()? {
            self.gpu.until(serial, OP).await?;
        }
        Ok(self.values)
    }

    /// Takes in what has arrived, and returns the batch to wait for next.
    fn advance(&mut self) -> Result<Option<u64>> {
        if let Some(error) = &self.failure {
            return Err(error.clone());
        }
        if self.filled == self.values.len() {
            return Ok(None);
        }
        self.gpu.check_usable(OP)?;
        let call = impatient_call(&self.gpu);
        let mut take_in = || {
            // Bounded, so that one frame is not spent on a whole large tensor.
            for _ in 0..CHUNKS_IN_FLIGHT {
                if !self.stream.request(&call)?.is_some_and(|serial| call.gpu.has_finished(serial)) {
                    break;
                }
                self.filled += self.stream.receive(&mut self.values[self.filled..], OP)?;
            }
            self.stream.request(&call)
        };
        take_in().inspect_err(|error| self.failure = Some(error.clone()))
    }
}

impl<T> fmt::Debug for Readback<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Readback({} of {} values)", self.filled, self.values.len())
    }
}

fn impatient_call(gpu: &Gpu) -> Call<'_> {
    let mut call = Call::new(gpu, OP, Mode::Run);
    call.patient = false;
    call
}

/// # To the host, without waiting
impl Tensor {
    /// Starts reading the values, for a frame loop to check on. A tensor that is strided, or larger
    /// than about 32 MiB, is first copied on the device, so that later writes do not reach it.
    /// The first such copy builds a pipeline.
    ///
    /// # Errors
    /// As [`to_vec`](Self::to_vec).
    pub fn readback<T: Element>(&self) -> Result<Readback<T>> {
        self.check_dtype(T::DTYPE, OP)?;
        self.start_readback()
    }

    /// [`to_vec`](Self::to_vec), without blocking the executor's thread. A write that is queued before
    /// this finishes may reach the values; [`readback`](Self::readback) rules that out. In a browser
    /// this makes the copy that `readback` does.
    ///
    /// # Errors
    /// As [`to_vec`](Self::to_vec).
    pub async fn to_vec_async<T: Element>(&self) -> Result<Vec<T>> {
        self.check_dtype(T::DTYPE, OP)?;
        self.read_async().await
    }

    /// [`to_bytes`](Self::to_bytes), without blocking the executor's thread.
    ///
    /// # Errors
    /// As [`to_bytes`](Self::to_bytes).
    pub async fn to_bytes_async(&self) -> Result<Vec<u8>> {
        self.read_async().await
    }

    async fn read_async<T: Element>(&self) -> Result<Vec<T>> {
        if CAN_BLOCK && !self.is_requested_at_once() {
            let tensor = self.clone();
            return off_thread(OP, move || tensor.read_new(OP)).await;
        }
        self.start_readback()?.wait_async().await
    }

    fn is_requested_at_once(&self) -> bool {
        // Two chunks are kept in hand for page boundaries.
        let most = impatient_call(self.gpu()).chunk_bytes() * (CHUNKS_IN_FLIGHT as u64 - 2);
        self.elements() == 0 || (Stream::can_read(self) && self.bytes() <= most)
    }

    fn start_readback<T: Element>(&self) -> Result<Readback<T>> {
        self.storage.check(OP)?;
        let (values, call) = (host_memory(self, OP)?, impatient_call(self.gpu()));
        let mut stream =
            if self.is_requested_at_once() { Stream::new(self) } else { Stream::of_copy(&call, self)? };
        stream.request(&call)?;
        Ok(Readback { gpu: self.gpu().clone(), stream, values, filled: 0, failure: None })
    }
}
