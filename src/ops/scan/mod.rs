//! Running sums, products, extremes and recurrences.

mod kernels;
mod op;
mod passes;
mod policy;

pub(super) use self::passes::{count_before, scan_in_place};
use crate::ops::reduce::{End, Rule};
use crate::run::{Trial, dtype_method, run_methods};
use crate::{DType, Result, Tensor};

/// A running sum, product, extreme or linear recurrence along one axis, with options.
///
/// Floats keep their dtype and accumulate in f32. A 0-d tensor counts as one line of one element.
///
/// # Errors
/// Running it gives [`Axis`](crate::Error::Axis) for an axis that does not exist,
/// [`ResultDType`](crate::Error::ResultDType) for floats into an integer result,
/// [`ShapeMismatch`](crate::Error::ShapeMismatch) for tensors that do not broadcast,
/// [`UnsupportedDType`](crate::Error::UnsupportedDType) for a recurrence of other than floats, and
/// [`DTypeMismatch`](crate::Error::DTypeMismatch) for starts that are not bools.
///
/// ```
/// use widetile::{DType, Gpu, Tensor, ops::Scan};
///
/// let gpu = Gpu::new()?;
/// let counts = Tensor::from_slice(&gpu, &[200u8, 100, 50], &[3])?;
/// let after = Scan::sum(&counts, 0).reverse().exclusive().dtype(DType::I32).run()?;
/// assert_eq!(after.to_vec::<i32>()?, [150, 50, 0]);
/// let starts = Tensor::from_slice(&gpu, &[true, false, true], &[3])?;
/// assert_eq!(Scan::max(&counts, 0).segments(&starts).run()?.to_vec::<u8>()?, [200, 200, 50]);
/// # Ok::<(), widetile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing happens until run() or run_into()"]
pub struct Scan {
    rule: Rule,
    x: Tensor,
    /// What a recurrence adds.
    terms: Option<Tensor>,
    starts: Option<Tensor>,
    axis: isize,
    reverse: bool,
    exclusive: bool,
    dtype: Option<DType>,
}

impl Scan {
    /// The running sum of `x` along `axis`. Bools and signed integers give i64, and unsigned integers u64.
    pub fn sum(x: &Tensor, axis: isize) -> Self {
        Self::new(Rule::Sum, x, axis)
    }

    /// The running product of `x` along `axis`. It widens as a sum does. Floats are multiplied as if their
    /// exponent had no limit, and meet their dtype's range only when stored.
    pub fn product(x: &Tensor, axis: isize) -> Self {
        Self::new(Rule::Product, x, axis)
    }

    /// The largest value so far along `axis`, and NaN once there has been one.
    pub fn max(x: &Tensor, axis: isize) -> Self {
        Self::new(Rule::Extreme(End::Max), x, axis)
    }

    /// The smallest value so far along `axis`, and NaN once there has been one.
    pub fn min(x: &Tensor, axis: isize) -> Self {
        Self::new(Rule::Extreme(End::Min), x, axis)
    }

    /// The recurrence `h[i] = a[i]·h[i−1] + b[i]` along `axis`, from h = 0. `a` and `b` are floats, and
    /// broadcast together. As in a product, h meets its dtype's range only when stored.
    pub fn linear(a: &Tensor, b: &Tensor, axis: isize) -> Self {
        Self { terms: Some(b.clone()), ..Self::new(Rule::Linear, a, axis) }
    }

    /// Runs from the end of the axis to its start.
    pub fn reverse(self) -> Self {
        Self { reverse: true, ..self }
    }

    /// Leaves each element out of its own result. The first is then 0 for a sum or a recurrence, 1 for a
    /// product, the dtype's lowest value or −inf for a maximum, and its highest or inf for a minimum.
    pub fn exclusive(self) -> Self {
        Self { exclusive: true, ..self }
    }

    /// Begins a new segment at each true in `starts`, a bool that broadcasts to the input. Each segment is
    /// scanned as a line of its own, in reverse too.
    pub fn segments(self, starts: &Tensor) -> Self {
        Self { starts: Some(starts.clone()), ..self }
    }

    dtype_method!();
    run_methods!(|op, out| &op.as_op(out.map(Tensor::dtype)));

    fn new(rule: Rule, x: &Tensor, axis: isize) -> Self {
        let (x, terms, starts) = (x.clone(), None, None);
        Self { rule, x, terms, starts, axis, reverse: false, exclusive: false, dtype: None }
    }

    fn resized(&self, trial: &Trial) -> Result<Self> {
        let x = trial.broadcast(&self.x)?;
        let (terms, starts) = (trial.optional(self.terms.as_ref())?, trial.optional(self.starts.as_ref())?);
        Ok(Self { x, terms, starts, ..self.clone() })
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

    /// The largest value so far along `axis`.
    pub fn cummax(&self, axis: isize) -> Result<Self> {
        Scan::max(self, axis).run()
    }

    /// The smallest value so far along `axis`.
    pub fn cummin(&self, axis: isize) -> Result<Self> {
        Scan::min(self, axis).run()
    }
}
