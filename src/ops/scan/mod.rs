//! Running sums and products.

mod kernels;
mod lines;
mod passes;
mod walk;

use self::lines::{Kind, Lines, widened};
use super::builder::{dtype_method, run_methods};
use super::elementwise::copy_view;
use super::op::{InPlace, Op};
use crate::kernel::{Recorder, View};
use crate::layout::{Domain, Shape};
use crate::{DType, Gpu, Result, Tensor};

/// A running sum or product along one axis, with options.
///
/// Bools and signed integers give i64, unsigned integers give u64, and floats keep their dtype and
/// accumulate in f32. A 0-d tensor counts as one line of one element.
///
/// # Errors
/// Running it gives [`Error::Axis`](crate::Error::Axis) for an axis that does not exist, and
/// [`Error::ResultDType`](crate::Error::ResultDType) for floats into an integer result.
///
/// ```
/// use widetile::{DType, Gpu, Tensor, ops::Scan};
///
/// let gpu = Gpu::new()?;
/// let counts = Tensor::from_slice(&gpu, &[200u8, 100, 50], &[3])?;
/// let after = Scan::sum(&counts, 0).reverse().exclusive().dtype(DType::I32).run()?;
/// assert_eq!(after.to_vec::<i32>()?, [150, 50, 0]);
/// # Ok::<(), widetile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing happens until run() or run_into()"]
pub struct Scan {
    kind: Kind,
    x: Tensor,
    axis: isize,
    reverse: bool,
    exclusive: bool,
    dtype: Option<DType>,
}

impl Scan {
    /// The running sum of `x` along `axis`.
    pub fn sum(x: &Tensor, axis: isize) -> Self {
        Self { kind: Kind::Sum, x: x.clone(), axis, reverse: false, exclusive: false, dtype: None }
    }

    /// The running product of `x` along `axis`. Factors are regrouped, so a float product may
    /// overflow or underflow in a stretch of the line where one taken in order would not, and a zero
    /// before a stretch that overflows gives NaN.
    pub fn product(x: &Tensor, axis: isize) -> Self {
        Self { kind: Kind::Product, ..Self::sum(x, axis) }
    }

    /// Runs from the end of the axis to its start.
    pub fn reverse(mut self) -> Self {
        self.reverse = true;
        self
    }

    /// Leaves each element out of its own result, so that the first is 0 for a sum and 1 for a product.
    pub fn exclusive(mut self) -> Self {
        self.exclusive = true;
        self
    }

    dtype_method!();
    run_methods!(|op, _| op);

    fn axis(&self) -> Result<usize> {
        if self.x.rank() == 0 && matches!(self.axis, -1 | 0) {
            Ok(0)
        } else {
            self.x.layout.axis(self.axis, self.name())
        }
    }

    /// The box [lines…, the axis], with the accesses of the output and the input.
    fn domain(&self, out: &View, x: &View) -> Result<Domain> {
        let mut domain = Domain::new(out.shape(), [out, x].map(|view| view.access(out.shape())));
        if domain.rank() == 0 {
            domain.insert(0);
        }
        let last = domain.rank() - 1;
        domain.swap(self.axis()?, last);
        if self.reverse {
            domain.flip(last);
        }
        Ok(domain)
    }
}

impl Op for Scan {
    fn name(&self) -> &'static str {
        match self.kind {
            Kind::Sum => "cumsum",
            Kind::Product => "cumprod",
        }
    }

    fn gpu(&self) -> &Gpu {
        self.x.gpu()
    }

    fn inputs(&self) -> impl Iterator<Item = (&Tensor, InPlace)> {
        std::iter::once((&self.x, InPlace::Safe))
    }

    fn chosen_dtype(&self) -> Option<DType> {
        self.dtype
    }

    fn results(&self, chosen: Option<DType>) -> Result<[(Shape, DType); 1]> {
        self.axis()?;
        let result = chosen.unwrap_or(widened(self.x.dtype));
        result.accept(self.x.dtype, self.name())?;
        Ok([(self.x.layout.shape.clone(), result)])
    }

    fn record(&self, recorder: &Recorder, [out]: &[View; 1]) -> Result<()> {
        let mut x = &self.x.view(recorder);
        let mut domain = self.domain(out, x)?;
        // The scan kernels read and write along one axis. An input that runs along another is transposed
        // by the copy kernel first, where the output can hold it exactly.
        let holds_input =
            out.place.dtype == x.place.dtype || out.place.dtype == DType::F32 || !out.place.dtype.is_float();
        let is_transposed = domain.finest_axis(1).is_some_and(|axis| {
            domain
                .finest_axis(0)
                .is_some_and(|own| domain.stride(1, own).abs() > 16 * domain.stride(1, axis).abs())
        });
        if holds_input && is_transposed && !recorder.profile.is_small(out.layout.elements()) {
            copy_view(recorder, out, x)?;
            (x, domain) = (out, self.domain(out, out)?);
        }
        let accumulator = out.place.dtype.sum_accumulator(domain.shape[domain.rank() - 1]);
        Lines { kind: self.kind, exclusive: self.exclusive, accumulator, dst: out.place, src: x.place }
            .record(recorder, domain)
    }
}

/// # Scans
///
/// [`Scan`] has the rules, the errors and the options.
///
/// ```
/// # use widetile::{Gpu, Tensor};
/// # let gpu = Gpu::new()?;
/// let t = Tensor::from_slice(&gpu, &[100i8, 100, 3], &[3])?;
/// assert_eq!(t.cumsum(0)?.to_vec::<i64>()?, [100, 200, 203]);
/// assert_eq!(t.cumprod(-1)?.to_vec::<i64>()?, [100, 10_000, 30_000]);
/// # Ok::<(), widetile::Error>(())
/// ```
impl Tensor {
    /// The running sum along `axis`.
    pub fn cumsum(&self, axis: isize) -> Result<Self> {
        Scan::sum(self, axis).run()
    }

    /// The running product along `axis`.
    pub fn cumprod(&self, axis: isize) -> Result<Self> {
        Scan::product(self, axis).run()
    }
}
