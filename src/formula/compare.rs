//! Comparisons. Floats are compared at their promoted dtype, and an integer tensor is never rounded.

use std::cmp::Ordering;

use super::lower::{Lowering, Term};
use super::rules::{Function, float_among};
use super::table::function;
use crate::{DType, Result, Scalar};

/// A comparison, with its results where the first argument is less than, equal to and greater than the second.
#[derive(Clone, Copy)]
pub(super) struct Comparison<'f> {
    pub function: &'f Function,
    pub outcomes: [bool; 3],
}

impl Comparison<'_> {
    /// The result when the argument on `side` has this `order` relative to the other. `None` is unordered, as with NaN.
    fn outcome(self, side: usize, order: Option<Ordering>) -> u64 {
        let order = order.map(|order| if side == 0 { order } else { order.reverse() });
        let is_inequality = self.outcomes == [true, false, true];
        order.map_or(is_inequality, |order| self.outcomes[(order as isize + 1) as usize]).into()
    }

    /// What an integer of `dtype` may be compared with in place of `scalar`, which is on `side`. If no value of the
    /// dtype will do, the error is the result for all of them.
    fn threshold(self, side: usize, scalar: Scalar, dtype: DType) -> Result<i128, u64> {
        let whole = match scalar.to_integer() {
            Some(whole) => whole,
            None if scalar.to_f64().is_nan() || self.outcomes[0] == self.outcomes[2] => {
                return Err(self.outcome(side, None));
            }
            // Round a fraction to the neighbouring integer for which the comparison gives the same results.
            None if self.outcome(side, Some(Ordering::Equal)) == self.outcome(side, Some(Ordering::Less)) => {
                scalar.to_f64().ceil() as i128
            }
            None => scalar.to_f64().floor() as i128,
        };
        if dtype.integers().contains(&whole) {
            Ok(whole)
        } else {
            Err(self.outcome(side, Some(whole.cmp(&0))))
        }
    }
}

impl<'a> Lowering<'a> {
    pub(super) fn compare(&mut self, comparison: Comparison, terms: [Term<'a>; 2]) -> Result<Term<'a>> {
        let is_integer = |term: &Term| !matches!(term, Term::Scalar(_)) && !term.dtype().is_float();
        let Some(side) = terms.iter().position(is_integer) else {
            return match float_among(&terms.map(Term::argument), comparison.function.name)? {
                Some(dtype) => {
                    let values = [self.rounded(terms[0], dtype)?, self.rounded(terms[1], dtype)?];
                    Ok(self.call(comparison.function, dtype, &values))
                }
                None => {
                    let [a, b] = terms.map(|term| term.scalar().and_then(Scalar::to_integer));
                    let outcome = self.formula.scalar(comparison.outcome(0, Some(a.cmp(&b))), DType::U32);
                    Ok(Term::exact(outcome, DType::Bool))
                }
            };
        };
        match terms[1 - side] {
            Term::Scalar(scalar) => self.compare_with_scalar(comparison, terms[side], side, scalar),
            other if other.dtype().is_float() => self.compare_with_float(comparison.function, terms, side),
            _ => self.compare_integers(comparison, terms),
        }
    }

    /// The step that holds `term`, rounded to the float `dtype`, in an f32.
    fn rounded(&mut self, term: Term<'a>, dtype: DType) -> Result<u32> {
        match term {
            Term::Scalar(scalar) => {
                Ok(self.formula.scalar(scalar.rounded_to(dtype).to_bits().into(), DType::F32))
            }
            _ => self.cast(term, dtype).and_then(|cast| self.value(cast, dtype)),
        }
    }

    /// `integer` is on `side`. Whether the scalar alone decides the result is passed as data, so that no scalar value
    /// needs a pipeline of its own.
    fn compare_with_scalar(
        &mut self,
        comparison: Comparison,
        integer: Term<'a>,
        side: usize,
        scalar: Scalar,
    ) -> Result<Term<'a>> {
        let dtype = integer.dtype();
        let threshold = comparison.threshold(1 - side, scalar, dtype);
        let mut values = [self.value(integer, dtype)?; 2];
        values[1 - side] = self.formula.scalar(threshold.unwrap_or(0) as u64, dtype.accumulator());
        let is_settled = self.formula.scalar(threshold.is_err().into(), DType::U32);
        let settled = self.formula.scalar(threshold.err().unwrap_or(0), DType::U32);
        let compared = self.step(comparison.function, dtype, &values);
        Ok(self.call(function::if_else, DType::Bool, &[is_settled, settled, compared]))
    }

    /// No dtype holds both u64 and a signed integer, so there a negative value settles the result.
    fn compare_integers(&mut self, comparison: Comparison, terms: [Term<'a>; 2]) -> Result<Term<'a>> {
        let promoted = terms[0].dtype().promote(terms[1].dtype(), comparison.function.name);
        let dtype = *promoted.as_ref().unwrap_or(&DType::U64);
        let values = [self.value(terms[0], dtype)?, self.value(terms[1], dtype)?];
        if promoted.is_ok() {
            return Ok(self.call(comparison.function, dtype, &values));
        }
        let side = usize::from(terms[1].dtype().is_signed_integer());
        let zero = self.formula.scalar(0, DType::U64);
        let is_negative = self.step(function::lt, DType::I64, &[values[side], zero]);
        let settled = self.formula.scalar(comparison.outcome(side, Some(Ordering::Less)), DType::U32);
        let compared = self.step(comparison.function, dtype, &values);
        Ok(self.call(function::if_else, DType::Bool, &[is_negative, settled, compared]))
    }

    /// The integer is on `side`. Rounding it to f32 keeps its order with any other float. If it rounds to that very
    /// float, the float is whole, and the two are compared as integers.
    fn compare_with_float(
        &mut self,
        function: &Function,
        terms: [Term<'a>; 2],
        side: usize,
    ) -> Result<Term<'a>> {
        let (dtype, float) = (terms[side].dtype(), terms[1 - side]);
        let mut floats = [self.rounded(float, float.dtype())?; 2];
        let mut integers = [self.value(terms[side], dtype)?; 2];
        floats[side] = self.formula.through(integers[side], dtype, DType::F32);
        if dtype.size() <= 2 {
            return Ok(self.call(function, DType::F32, &floats));
        }
        // The largest integers would round to a float that their dtype does not hold.
        let largest = (dtype.integers().end as f32).next_down();
        let largest = self.formula.scalar(largest.to_bits().into(), DType::F32);
        floats[side] = self.step(function::minimum, DType::F32, &[floats[side], largest]);
        integers[1 - side] = self.formula.through(floats[1 - side], dtype, dtype.accumulator());
        let choices = [
            self.step(function::eq, DType::F32, &floats),
            self.step(function, dtype, &integers),
            self.step(function, DType::F32, &floats),
        ];
        Ok(self.call(function::if_else, DType::Bool, &choices))
    }
}
