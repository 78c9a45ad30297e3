//! Running sums, products, extremes and recurrences.

mod kernels;
mod lines;
mod passes;
mod walk;

use smallvec::SmallVec;

use self::lines::Lines;
use super::builder::{dtype_method, run_methods};
use super::elementwise::{copy_view, through_temporary};
use super::formula::broadcast_together;
use super::monoid::{End, Monoid, Rule, writing_as};
use super::op::{InPlace, Op};
use crate::kernel::{Place, Recorder, View};
use crate::layout::{Domain, Shape};
use crate::{Axes, DType, Error, Gpu, Result, Tensor};

/// A running sum, product, extreme or linear recurrence along one axis, with options.
///
/// Floats keep their dtype and accumulate in f32. A 0-d tensor counts as one line of one element.
///
/// # Errors
/// Running it gives [`Error::Axis`] for an axis that does not exist, [`Error::ResultDType`] for floats into
/// an integer result, [`Error::ShapeMismatch`] for tensors that do not broadcast,
/// [`Error::UnsupportedDType`] for a recurrence of other than floats, and [`Error::DTypeMismatch`] for
/// starts that are not bools.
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
    pub fn reverse(mut self) -> Self {
        self.reverse = true;
        self
    }

    /// Leaves each element out of its own result. The first is then 0 for a sum or a recurrence, 1 for a
    /// product, the dtype's lowest value or −inf for a maximum, and its highest or inf for a minimum.
    pub fn exclusive(mut self) -> Self {
        self.exclusive = true;
        self
    }

    /// Begins a new segment at each true in `starts`, a bool that broadcasts to the input. Each segment is
    /// scanned as a line of its own, in reverse too.
    pub fn segments(mut self, starts: &Tensor) -> Self {
        self.starts = Some(starts.clone());
        self
    }

    dtype_method!();
    run_methods!(|op, _| op);

    fn new(rule: Rule, x: &Tensor, axis: isize) -> Self {
        Self {
            rule,
            x: x.clone(),
            terms: None,
            starts: None,
            axis,
            reverse: false,
            exclusive: false,
            dtype: None,
        }
    }

    /// The monoid's arguments.
    fn arguments(&self) -> SmallVec<[&Tensor; 2]> {
        std::iter::once(&self.x).chain(&self.terms).collect()
    }

    fn axis(&self, shape: &[usize]) -> Result<usize> {
        let axes = Axes::from(self.axis).of(shape, self.name())?;
        Ok((0..shape.len()).find(|&axis| axes.contains(axis)).unwrap_or(0))
    }

    /// The box [lines…, the axis], with the accesses of the output and the inputs.
    fn domain(&self, out: &View, inputs: &[View]) -> Result<Domain> {
        let shape = out.shape();
        let mut domain =
            Domain::new(shape, std::iter::once(out).chain(inputs).map(|view| view.access(shape)));
        if domain.rank() == 0 {
            domain.insert(0);
        }
        let last = domain.rank() - 1;
        domain.swap(self.axis(shape)?, last);
        if self.reverse {
            domain.flip(last);
        }
        Ok(domain)
    }

    fn scan(&self, recorder: &Recorder, out: &View, inputs: &[View]) -> Result<()> {
        let (domain, dtype) = (self.domain(out, inputs)?, out.place.dtype);
        let kind = match self.rule {
            Rule::Extreme(_) => self.x.dtype.accumulator(),
            _ => dtype.sum_accumulator(domain.shape[domain.rank() - 1] as u64),
        };
        let monoid = Monoid {
            has_segments: self.starts.is_some(),
            ..Monoid::new(self.rule, inputs[0].place.dtype, kind)
        };
        let inputs: SmallVec<[Place; 3]> = inputs.iter().map(|input| input.place).collect();
        let (exclusive, reverse) = (self.exclusive, self.reverse);
        Lines { monoid, exclusive, reverse, merges: false, dst: out.place, inputs: &inputs }
            .record(recorder, domain)
    }

    /// The scan kernels read and write along one axis. Whether `x` runs along another, and `out` can hold it
    /// exactly, so that the copy kernel had better transpose it first.
    fn transposes(&self, recorder: &Recorder, out: &View, x: &View) -> Result<bool> {
        let (domain, dtype) = (self.domain(out, std::slice::from_ref(x))?, out.place.dtype);
        let wraps = !dtype.is_float() && !matches!(self.rule, Rule::Extreme(_));
        let is_transposed = domain
            .finest_axis(1)
            .zip(domain.finest_axis(0))
            .is_some_and(|(axis, own)| domain.stride(1, own).abs() > 16 * domain.stride(1, axis).abs());
        Ok((dtype == x.place.dtype || dtype == DType::F32 || wraps)
            && is_transposed
            && !recorder.profile.is_small(out.layout.elements()))
    }
}

impl Op for Scan {
    fn name(&self) -> &'static str {
        match self.rule {
            Rule::Sum => "cumsum",
            Rule::Product => "cumprod",
            Rule::Extreme(End::Max) => "cummax",
            Rule::Extreme(End::Min) => "cummin",
            _ => "linear scan",
        }
    }

    fn gpu(&self) -> &Gpu {
        self.x.gpu()
    }

    fn inputs(&self) -> impl Iterator<Item = (&Tensor, InPlace)> {
        self.arguments().into_iter().chain(&self.starts).map(|input| (input, InPlace::Safe))
    }

    fn chosen_dtype(&self) -> Option<DType> {
        self.dtype
    }

    fn results(&self, chosen: Option<DType>) -> Result<[(Shape, DType); 1]> {
        let (op, mut input) = (self.name(), self.x.dtype);
        let shape = broadcast_together(&self.arguments(), op)?;
        self.axis(&shape)?;
        if let Some(terms) = &self.terms {
            if let Some(dtype) = [input, terms.dtype].into_iter().find(|dtype| !dtype.is_float()) {
                return Err(Error::UnsupportedDType { op, dtype });
            }
            input = input.promote(terms.dtype, op)?;
        }
        if let Some(starts) = &self.starts {
            starts.check_dtype(DType::Bool, op)?;
            starts.layout.broadcast_to(&shape, op)?;
        }
        let result =
            chosen.unwrap_or(if matches!(self.rule, Rule::Extreme(_)) { input } else { input.widened() });
        result.accept(input, op)?;
        Ok([(shape, result)])
    }

    fn record(&self, recorder: &Recorder, [out]: &[View; 1]) -> Result<()> {
        let inputs: SmallVec<[View; 3]> = self.inputs().map(|(input, _)| input.view(recorder)).collect();
        let scan_from_first = |out: &View, mut inputs: SmallVec<[View; 3]>| {
            copy_view(recorder, out, &inputs[0])?;
            inputs[0] = out.clone();
            self.scan(recorder, out, &inputs)
        };
        if inputs.len() + 2 > recorder.profile.storage_bindings as usize {
            // An input that is the output takes no binding, which leaves one for the totals.
            return through_temporary(recorder, out, DType::F32, |out| scan_from_first(out, inputs));
        }
        let own = if matches!(self.rule, Rule::Extreme(_)) { self.x.dtype } else { out.place.dtype };
        writing_as(recorder, out, own, |out| match &inputs[..] {
            [x] if self.transposes(recorder, out, x)? => scan_from_first(out, inputs),
            inputs => self.scan(recorder, out, inputs),
        })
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
