//! New tensors: constants, ranges and random numbers.

mod random;

#[cfg(test)]
pub(crate) use self::random::record_random;
use super::elementwise::fill;
use super::transfer::from_chunks;
use crate::kernel::{Binding, Count, Fetch, Launch, Options, Recorder, View, Wide, kernel};
use crate::layout::{Access, Domain};
use crate::run::{Op, run_one};
use crate::{DType, Error, Gpu, Result, Scalar, Tensor};

/// # New tensors
///
/// Each gives [`Error::OutOfMemory`] past the [budget](Gpu::set_memory_budget), before anything is
/// allocated, and [`Error::Rank`] past 32 axes.
///
/// ```
/// # use widetile::{DType, Gpu, Tensor};
/// # let gpu = Gpu::new()?;
/// assert_eq!(Tensor::full(&gpu, &[2], 0.5, DType::F32)?.to_vec::<f32>()?, [0.5, 0.5]);
/// assert_eq!(Tensor::ones(&gpu, &[], DType::Bool)?.item::<bool>()?, true);
/// assert_eq!(Tensor::arange(&gpu, 5, 0, -2, DType::I64)?.to_vec::<i64>()?, [5, 3, 1]);
/// # Ok::<(), widetile::Error>(())
/// ```
impl Tensor {
    /// All zeros.
    pub fn zeros(gpu: &Gpu, shape: &[usize], dtype: DType) -> Result<Self> {
        filled(gpu, "zeros", shape, Scalar::ZERO, dtype)
    }

    /// All ones.
    pub fn ones(gpu: &Gpu, shape: &[usize], dtype: DType) -> Result<Self> {
        filled(gpu, "ones", shape, Scalar::ONE, dtype)
    }

    /// `value` everywhere.
    ///
    /// # Errors
    /// [`Error::ScalarValue`] if `dtype` is not a float and cannot hold `value` exactly.
    pub fn full(gpu: &Gpu, shape: &[usize], value: impl Into<Scalar>, dtype: DType) -> Result<Self> {
        filled(gpu, "full", shape, value.into(), dtype)
    }

    /// `start`, `start + step` and so on, up to but without `end`. Whole numbers are exact, and up to
    /// 64 bits are computed on the device. Others are computed on the host in f64, and then rounded. A value
    /// that a float `dtype` cannot tell from `end` is left out too.
    ///
    /// # Errors
    /// [`Error::ZeroStep`], and [`Error::ScalarValue`] for an argument that is not finite or a value
    /// that an integer `dtype` cannot hold.
    pub fn arange(
        gpu: &Gpu,
        start: impl Into<Scalar>,
        end: impl Into<Scalar>,
        step: impl Into<Scalar>,
        dtype: DType,
    ) -> Result<Self> {
        arange(gpu, "arange", [start.into(), end.into(), step.into()], dtype)
    }
}

fn filled(gpu: &Gpu, op: &'static str, shape: &[usize], value: Scalar, dtype: DType) -> Result<Tensor> {
    let bits = value.bits(dtype, "the value", op)?;
    generate(gpu, op, shape, dtype, |recorder, out| fill(recorder, out, bits))
}

fn arange(gpu: &Gpu, op: &'static str, arguments: [Scalar; 3], dtype: DType) -> Result<Tensor> {
    let [start, end, step] = arguments.map(Scalar::to_f64);
    for (name, value) in [("start", start), ("end", end), ("step", step)] {
        if !value.is_finite() {
            return Err(Error::ScalarValue { op, name, value: value.to_string(), dtype });
        }
    }
    if step == 0.0 {
        return Err(Error::ZeroStep { op });
    }
    let whole = arguments.map(Scalar::to_integer);
    let mut len = match whole {
        [Some(start), Some(end), Some(step)] => {
            let span = ((end - start) * step.signum()).max(0) as u128;
            u64::try_from(span.div_ceil(step.unsigned_abs())).unwrap_or(u64::MAX)
        }
        _ => ((end - start) / step).ceil() as u64,
    };
    let whole_at = |index: u64| match whole {
        [Some(start), _, Some(step)] => Some(start.saturating_add(step.saturating_mul(index.into()))),
        _ => None,
    };
    let value_at =
        |index: u64| whole_at(index).map_or((start + step * index as f64).into(), Scalar::from_integer);
    let bits_at = |index: u64| value_at(index).bits(dtype, "a value of the range", op);
    if dtype.is_float() {
        let end = arguments[1].rounded_to(dtype);
        len = partition_point(len, |index| {
            value_at(index).rounded_to(dtype).partial_cmp(&end) == 0.0.partial_cmp(&step)
        });
    }
    let last = len.saturating_sub(1);
    let len = usize::try_from(len).map_err(|_| Error::AxisLength { op, len })?;
    if len > 0 {
        bits_at(last).and(bits_at(0))?;
    }
    // The kernel takes whole numbers within 2^64 of zero. Only a float `end` can take the last value past that.
    if let ([Some(start), _, Some(step)], Some(..=0x1_0000_0000_0000_0000)) =
        (whole, whole_at(last).map(i128::unsigned_abs))
    {
        return generate(gpu, op, &[len], dtype, |recorder, out| record_arange(recorder, out, start, step));
    }
    let mut indices = 0..;
    from_chunks(gpu, op, &[len], dtype, |chunk| {
        chunk.chunks_exact_mut(dtype.size()).zip(&mut indices).try_for_each(|(element, index)| {
            element.copy_from_slice(&bits_at(index)?.to_le_bytes()[..dtype.size()]);
            Ok(())
        })
    })
}

/// The first index below `len` that fails `test`, or `len`, by binary search. All that follow it must fail too.
fn partition_point(len: u64, test: impl Fn(u64) -> bool) -> u64 {
    let (mut passed, mut failing) = (0, len);
    while passed < failing {
        let middle = passed.midpoint(failing);
        if test(middle) { passed = middle + 1 } else { failing = middle }
    }
    passed
}

kernel! {
    "create/arange",
    options Arange {}
    params ArangeParams { items: Count, start: Wide, start_top: u32, step: Wide, step_top: u32 }
}

pub(crate) fn record_arange(recorder: &Recorder, out: &View, start: i128, step: i128) -> Result<()> {
    record_in_order(recorder, out, DType::U64, |first, items| {
        let [(start, start_top), (step, step_top)] =
            [start + step * i128::from(first), step].map(|value| (Wide(value as u64), (value >> 64) as u32));
        (Arange {}, ArangeParams { items, start, start_top, step, step_top })
    })
}

/// A new tensor, which `record` writes.
fn generate(
    gpu: &Gpu,
    op: &'static str,
    shape: &[usize],
    dtype: DType,
    record: impl Fn(&Recorder, &View) -> Result<()>,
) -> Result<Tensor> {
    run_one(&Op::new(op, gpu, Ok([(shape.into(), dtype)]), |recorder, [out]| record(recorder, out)))
}

/// Writes `out`, a new tensor, with a kernel whose threads each compute one vector of 16 bytes. `kernel_for` gets the
/// index of a piece's first element, which starts a vector, and the number of vectors in the piece.
fn record_in_order<O: Options>(
    recorder: &Recorder,
    out: &View,
    accumulator: DType,
    kernel_for: impl Fn(u64, u64) -> (O, O::Params),
) -> Result<()> {
    /// About the instructions for one element, in the units of `Profile::pass_cost`.
    const COST: u64 = 8;
    let (place, len) = (out.place, out.layout.elements());
    let most = recorder.profile.tiling_window() as u64 / place.dtype.bytes();
    recorder.admit_count(len.div_ceil(most))?;
    let kind = if place.dtype.is_float() { DType::F32 } else { DType::U64 };
    (0..len).step_by(most as usize).try_for_each(|first| {
        let (count, lanes) = (most.min(len - first), 16 / place.dtype.size() as u32);
        let domain =
            Domain::new(&[count as usize], [Access { offset: first, strides: [1].as_slice().into() }]);
        let items = count.div_ceil(lanes.into());
        let (options, params) = kernel_for(first, items);
        let mut launch = Launch::new(options, params, accumulator);
        // Our own last page is padded, so the last vector has room.
        launch.bind(Binding::output("dst", place, &domain, 0).vectors(lanes, Fetch::Aligned).of_kind(kind));
        launch.size(items.div_ceil(256), count * COST);
        recorder.launch(launch)
    })
}
