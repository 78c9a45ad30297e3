//! A convolution as an op: its shapes, its dtypes, and the problem that it is planned from.

use smallvec::SmallVec;

use super::Conv;
use super::problem::{Axis, Combine, Problem};
use super::sizes::{Geometry, axis_len, invalid};
use crate::formula::{Formula, Lowered};
use crate::kernel::{Recorder, View};
use crate::layout::{Access, Shape, check_shape, elements};
use crate::ops::matmul::own_dtype;
use crate::run::{InPlace, Op, Record};
use crate::{DType, Error, Result, Scalar};

const OP: &str = "conv";

/// A convolution whose arguments have all been checked.
pub(crate) struct Convolution<'a> {
    call: &'a Conv,
    geometry: SmallVec<[Geometry; 3]>,
    /// It gives the result's dtype.
    epilogue: Lowered<'a>,
    shape: Shape,
}

impl Conv {
    /// `out` is the dtype of the view that it is to write into.
    pub(crate) fn checked(&self, out: Option<DType>) -> Result<Convolution<'_>> {
        let (x, w) = (self.x.shape(), self.w.shape());
        if !(3..=5).contains(&x.len()) || w.len() != x.len() {
            let rule = "x must be [N, C] and then 1 to 3 spatial axes, and the filters must have its rank";
            return Err(Error::shapes(OP, x, w, rule));
        }
        let mut shape = Shape::from_slice(&[x[0], self.filters()?]);
        let geometry = self.sliding.checked(&x[2..], &w[2..], |_| 1, OP)?;
        for (axis, along) in geometry.iter().enumerate() {
            let len = match (self.is_transposed, &self.output_padding) {
                (true, _) => self.transposed_len(along, axis)?,
                (false, None) => along.windows(0, axis, OP)?,
                (false, Some(_)) => {
                    return Err(invalid(OP, "output_padding", "is only for Conv::transposed"));
                }
            };
            shape.push(axis_len(len, OP)?);
        }
        check_shape(&shape, OP)?;

        let (dtypes, depth) =
            ([self.x.dtype, self.w.dtype], elements(&w[2..]).saturating_mul((x[1] / self.groups) as u64));
        let promoted = dtypes[0].promote(dtypes[1], OP)?;
        let own = own_dtype(dtypes, promoted, depth);
        let result = self.dtype.or(out).unwrap_or(own);
        let summed = match self.then {
            Some(_) if own.is_float() => DType::F32,
            Some(_) => own,
            None => result,
        };
        summed.accept(promoted, OP)?;
        let kind = summed.sum_accumulator(depth);
        let formula = Formula::linear(kind, Scalar::one_bits(kind), None);
        let mut epilogue = Lowered { op: OP, formula, inputs: SmallVec::new(), dtypes: [summed].into() };
        if let Some(then) = &self.then {
            epilogue = then.as_epilogue(epilogue, result, &shape)?;
        }
        Ok(Convolution { call: self, geometry, epilogue, shape })
    }

    /// How many filters there are, if the channels and the groups fit.
    fn filters(&self) -> Result<usize> {
        let (x, w, groups) = (self.x.shape(), self.w.shape(), self.groups);
        let check_divides = |count: usize, name: &str| match groups > 0 && count.is_multiple_of(groups) {
            true => Ok(()),
            false => {
                Err(invalid(OP, "groups", format!("is {groups}, which does not divide the {count} {name}")))
            }
        };
        check_divides(x[1], "channels")?;
        if self.is_transposed {
            let rule = "transposed filters must be [C, F / groups, ..], for the C channels of x";
            return if w[0] == x[1] {
                axis_len(w[1] as i128 * groups as i128, OP)
            } else {
                Err(Error::shapes(OP, x, w, rule))
            };
        }
        check_divides(w[0], "filters")?;
        let rule = "the filters must be [F, C / groups, ..], for the C channels of x";
        if w[1] == x[1] / groups { Ok(w[0]) } else { Err(Error::shapes(OP, x, w, rule)) }
    }

    fn transposed_len(&self, along: &Geometry, axis: usize) -> Result<i128> {
        let &Geometry { len, stride, dilation, padding: [before, after], .. } = along;
        let given = self.output_padding.as_ref();
        let extra = given.map_or(Ok(0), |sizes| sizes.of([axis, self.x.rank() - 2], "output_padding", OP))?;
        if extra >= stride.max(dilation) {
            let cause = format!(
                "is {extra}, and must be less than the stride, {stride}, or the dilation, {dilation}"
            );
            return Err(invalid(OP, "output_padding", cause));
        }
        if len == 0 {
            return Err(Error::EmptyAxis { op: OP, axis: 2 + axis, shape: self.x.shape().into() });
        }
        let whole = (len - 1) * stride + along.extent() + extra;
        if before + after >= whole {
            let cause = format!(
                "takes {before} and {after} off spatial axis {axis} of the result, which has only {whole}"
            );
            return Err(invalid(OP, "padding", cause));
        }
        Ok(whole - before - after)
    }
}

impl Convolution<'_> {
    pub fn as_op(&self) -> Op<'_, 1, impl Record> {
        let (Conv { x, w, .. }, dtype) = (self.call, self.epilogue.dtype());
        Op::new(OP, x.gpu(), Ok([(self.shape.clone(), dtype)]), |recorder, [out]| self.record(recorder, out))
            .reading([x, w], InPlace::Unsafe)
            .reading_inputs(&self.epilogue.inputs, InPlace::Safe)
            .choosing(Some(dtype))
    }

    fn record(&self, recorder: &Recorder, out: &View) -> Result<()> {
        let &Conv { ref x, ref w, groups, is_transposed, forced, .. } = self.call;
        let (channels, filters) = (x.shape()[1] / groups, self.shape[1] / groups);
        let mut problem = Problem::new(
            &[groups],
            &self.geometry,
            &self.shape[2..],
            Combine::Products,
            &self.epilogue.formula,
        );
        problem.forced = forced;
        for (axis, len) in
            [(Axis::Filters, filters), (Axis::Images, self.shape[0]), (Axis::Channels, channels)]
        {
            let axis = problem.axis(axis);
            problem.domain.shape[axis] = len;
        }

        // The groups are the one axis of the batch, and step over one group's share of an operand's `grouped` axis.
        let of_group =
            |access: &Access, grouped: usize, share: usize| [access.strides[grouped] * share as i64];
        let inputs =
            self.epilogue.inputs.iter().map(|input| (input.place(recorder), input.access(&self.shape)));
        for (place, access) in std::iter::once((out.place, out.access(&self.shape))).chain(inputs) {
            let axes = [Axis::Images, Axis::Filters].into_iter().chain(problem.spatial(Axis::Pixels));
            problem.push(place, &of_group(&access, 1, filters), &access, axes);
        }
        let access = x.access(x.shape());
        problem.push_input(
            x.place(recorder),
            &of_group(&access, 1, channels),
            &access,
            &[Axis::Images, Axis::Channels],
        );
        let (access, leading, share) = match is_transposed {
            true => (w.access(w.shape()), [Axis::Channels, Axis::Filters], channels),
            false => (w.access(w.shape()), [Axis::Filters, Axis::Channels], filters),
        };
        let axes = leading.into_iter().chain(problem.spatial(Axis::Taps));
        problem.push(w.place(recorder), &of_group(&access, 0, share), &access, axes);
        if is_transposed {
            problem.record_transposed(recorder, &self.geometry)
        } else {
            problem.record(recorder)
        }
    }
}
