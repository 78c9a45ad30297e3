//! From the device to the host, without waiting.

use std::fmt;
use std::pin::Pin;

use super::download::{CHUNKS_IN_FLIGHT, Stream, host_memory};
use crate::device::CAN_BLOCK;
use crate::queue::Call;
use crate::{Element, Error, Gpu, Result, Tensor};

/// Copying more than this would hold up an executor's thread.
const MAX_INLINE_BYTES: usize = 1 << 20;

/// A tensor's values on their way to the host, as they were when [`Tensor::readback`] was called.
/// Check on it, wait for it, or `.await` it.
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
    /// The first error. It is kept so that asking again cannot give values with a hole in them.
    failure: Option<Error>,
}

impl<T: Element> Readback<T> {
    /// Whether all the values have arrived. This never waits.
    ///
    /// # Errors
    /// As [`Tensor::to_vec`].
    pub fn is_ready(&mut self) -> Result<bool> {
        Ok(self.advance("Readback::is_ready")?.is_none())
    }

    /// The values. This waits only if they are not [ready](Self::is_ready).
    ///
    /// # Errors
    /// As [`Tensor::to_vec`].
    pub fn wait(self) -> Result<Vec<T>> {
        self.finish("Readback::wait")
    }

    /// [`wait`](Self::wait), without blocking the executor's thread.
    ///
    /// # Errors
    /// As [`Tensor::to_vec`].
    pub async fn wait_async(self) -> Result<Vec<T>> {
        self.finish_async("Readback::wait_async").await
    }

    fn finish(mut self, op: &'static str) -> Result<Vec<T>> {
        while let Some(serial) = self.advance(op)? {
            self.gpu.engine.block_until(serial, op)?;
        }
        Ok(self.values)
    }

    async fn finish_async(mut self, op: &'static str) -> Result<Vec<T>> {
        if CAN_BLOCK && size_of_val(&self.values[self.filled..]) > MAX_INLINE_BYTES {
            return self.gpu.engine.clone().on_helper(op, move || self.finish(op)).await;
        }
        while let Some(serial) = self.advance(op)? {
            self.gpu.engine.until(serial, op).await?;
        }
        Ok(self.values)
    }

    /// Takes in what has arrived, and returns the batch to wait for next.
    fn advance(&mut self, op: &'static str) -> Result<Option<u64>> {
        self.gpu.engine.check_not_recording(op)?;
        if let Some(error) = &self.failure {
            return Err(error.clone().renamed(op));
        }
        if self.filled == self.values.len() {
            return Ok(None);
        }
        self.gpu.engine.device.check_usable(op)?;
        let call = self.gpu.call(op).non_blocking();
        let mut take_in = || {
            // The loop is bounded, so that one frame is not spent on copying a whole large tensor.
            for _ in 0..CHUNKS_IN_FLIGHT {
                if !self.stream.request(&call)?.is_some_and(|serial| call.engine.has_finished(serial)) {
                    break;
                }
                self.filled += self.stream.receive(&mut self.values[self.filled..], op)?;
            }
            self.stream.request(&call)
        };
        take_in().inspect_err(|error| self.failure = Some(error.clone()))
    }
}

impl<T: Element> IntoFuture for Readback<T> {
    type Output = Result<Vec<T>>;
    #[cfg(not(target_family = "wasm"))]
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;
    #[cfg(target_family = "wasm")]
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output>>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.wait_async())
    }
}

impl<T> fmt::Debug for Readback<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Readback({} of {} values)", self.filled, self.values.len())
    }
}

/// # To the host, without waiting
impl Tensor {
    /// Starts reading the values, for a frame loop to check on. A tensor that is strided, or larger
    /// than about 32 MiB, is first copied on the device, so that later writes do not reach it.
    /// The first such copy builds a pipeline.
    ///
    /// It waits only if several readbacks that were dropped unread are still on their way.
    ///
    /// # Errors
    /// As [`to_vec`](Self::to_vec).
    pub fn readback<T: Element>(&self) -> Result<Readback<T>> {
        const OP: &str = "readback";
        self.check_dtype(T::DTYPE, OP)?;
        self.check_readable(OP)?;
        self.gpu.engine.free_abandoned();
        self.start_readback(OP)
    }

    /// [`to_vec`](Self::to_vec), without blocking the executor's thread. A write that is queued before
    /// this finishes may reach the values; [`readback`](Self::readback) rules that out. In a browser
    /// this makes the copy that `readback` does.
    ///
    /// # Errors
    /// As [`to_vec`](Self::to_vec).
    pub async fn to_vec_async<T: Element>(&self) -> Result<Vec<T>> {
        self.check_dtype(T::DTYPE, "to_vec_async")?;
        self.read_async("to_vec_async").await
    }

    /// [`to_bytes`](Self::to_bytes), without blocking the executor's thread.
    ///
    /// # Errors
    /// As [`to_bytes`](Self::to_bytes).
    pub async fn to_bytes_async(&self) -> Result<Vec<u8>> {
        self.read_async("to_bytes_async").await
    }

    async fn read_async<T: Element>(&self, op: &'static str) -> Result<Vec<T>> {
        self.check_readable(op)?;
        if CAN_BLOCK && !self.is_requested_at_once(&self.gpu().call(op).non_blocking()) {
            let tensor = self.clone();
            return self.gpu.engine.on_helper(op, move || tensor.read_new(op)).await;
        }
        self.gpu.engine.free_abandoned_async(op).await?;
        self.start_readback(op)?.finish_async(op).await
    }

    /// Whether every chunk can be requested now, so that later writes cannot reach the values.
    fn is_requested_at_once(&self, call: &Call) -> bool {
        // Two of the chunks are held in reserve, since page boundaries cut chunks short.
        let most = call.chunk_bytes() * (CHUNKS_IN_FLIGHT as u64 - 2);
        self.elements() == 0 || (Stream::can_read(self) && self.bytes() <= most)
    }

    fn start_readback<T: Element>(&self, op: &'static str) -> Result<Readback<T>> {
        let (values, call) = (host_memory(self, op)?, self.gpu().call(op).non_blocking());
        let mut stream =
            if self.is_requested_at_once(&call) { Stream::new(self) } else { Stream::of_copy(&call, self)? };
        stream.request(&call)?;
        Ok(Readback { gpu: self.gpu().clone(), stream, values, filled: 0, failure: None })
    }
}
