//! The tree of `add`, `sub` and `mul` that ends in a result of a chosen dtype. Its integers do not wrap on the way.
//!
//! Wrapping arithmetic is exact in every narrower width, so for an integer result the whole tree is computed in that
//! dtype. For a float result, each subtree of integers is computed exactly and then rounded once.

use smallvec::SmallVec;

use super::lower::{Lowering, Term};
use super::rules::{Argument, Function, Rule, Takes};
use super::table::function;
use crate::{DType, Result};

/// f32 holds every integer up to this.
const EXACT_IN_F32: f64 = (1 << f32::MANTISSA_DIGITS) as f64;
/// An i64 holds every integer that f32 arithmetic puts below this.
const SAFE_IN_I64: f32 = (1u64 << 62) as f32;

/// The dtype in which the last tree of `add`, `sub` and `mul` is exact. Into a bool those are or and and as ever.
pub(super) fn exact_dtype(chosen: Option<DType>) -> Option<DType> {
    chosen.filter(|&dtype| dtype != DType::Bool)
}

/// Whether `function` of `arguments` is computed in `chosen` just as it is in its own dtype.
pub(super) fn is_exact_anyway(function: &Function, arguments: &[Exact], chosen: DType) -> bool {
    let own =
        || function.dtype_of(&SmallVec::<[_; 3]>::from_iter(arguments.iter().map(Exact::argument)), None);
    arguments.iter().all(|argument| argument.own.is_none())
        && own().is_ok_and(|own| own == chosen || (own.is_float() && chosen.is_float()))
}

/// A node of the tree, or an argument that comes from outside it.
#[derive(Clone, Copy)]
pub(super) struct Exact<'a> {
    /// Its value. A node's is computed in the chosen dtype.
    term: Term<'a>,
    /// For a node, the dtype that it would have with none chosen.
    own: Option<DType>,
    /// For a node of integers on its way to a float result: its value modulo 2^64, and a bound on its magnitude.
    integer: Option<(Term<'a>, f64)>,
}

impl<'a> From<Term<'a>> for Exact<'a> {
    fn from(term: Term<'a>) -> Self {
        Self { term, own: None, integer: None }
    }
}

impl Exact<'_> {
    fn argument(&self) -> Argument {
        self.own.map_or(self.term.argument(), Argument::Typed)
    }

    /// A bound on its magnitude, in a step of `dtype`. A scalar's value is left out of it, so that a new value
    /// builds no new pipeline.
    fn bound(&self, dtype: DType) -> f64 {
        let dtype = match self.argument() {
            Argument::Typed(own) => own,
            Argument::Scalar(scalar) if scalar.bits(dtype, "", "").is_ok() => dtype,
            Argument::Scalar(_) => DType::U64,
        };
        self.integer.map_or(dtype.integers().end as f64, |(_, bound)| bound)
    }
}

impl<'a> Lowering<'a> {
    /// One node of the tree. A third argument is the scalar that scales the second.
    pub(super) fn exact_node(
        &mut self,
        function: &Function,
        arguments: &[Exact<'a>],
        chosen: DType,
    ) -> Result<Exact<'a>> {
        // Inside the tree a sum of bools is a count, so it may be subtracted from, although bools may not.
        let has_count = arguments.iter().any(|argument| argument.own.is_some());
        let function =
            &Function { rule: if has_count { Rule::Wraps(Takes::Any) } else { function.rule }, ..*function };
        let own = function
            .dtype_of(&SmallVec::<[_; 3]>::from_iter(arguments.iter().map(Exact::argument)), Some(chosen))?;
        chosen.accept(own, function.name)?;

        let alpha = arguments.get(2).and_then(|alpha| alpha.term.scalar());
        if !chosen.is_float() || own.is_float() || alpha.is_some_and(|alpha| alpha.to_integer().is_none()) {
            let terms = arguments.iter().map(|&argument| self.exact_value(argument));
            let terms = terms.collect::<Result<SmallVec<[Term; 3]>>>()?;
            let term = self.wrapping(function, &terms, chosen)?;
            return Ok(Exact { term, own: Some(own), integer: None });
        }

        // Both the f32 and the i64 steps are emitted, and `Lowering::finish` drops whichever go unused.
        let arguments: SmallVec<[Exact; 3]> =
            arguments.iter().map(|&argument| Exact { term: self.read(argument.term), ..argument }).collect();
        let in_f32: SmallVec<[Term; 3]> = arguments.iter().map(|argument| argument.term).collect();
        let as_integer = |argument: &Exact<'a>| argument.integer.map_or(argument.term, |(term, _)| term);
        let in_i64: SmallVec<[Term; 3]> = arguments.iter().map(as_integer).collect();
        let [a, b] = [arguments[0].bound(own), arguments[1].bound(own)];
        let scale = arguments.get(2).map_or(1.0, |alpha| alpha.bound(own));
        let bound = if function.name == function::mul.name { a * b } else { a + scale * b };
        let integer = Some((self.wrapping(function, &in_i64, DType::I64)?, bound));
        Ok(Exact { term: self.wrapping(function, &in_f32, chosen)?, own: Some(own), integer })
    }

    /// The value of `node` as the next step or the output reads it. An integer subtree is rounded here, once.
    pub(super) fn exact_value(&mut self, node: Exact<'a>) -> Result<Term<'a>> {
        let Some((wrapped, bound)) = node.integer.filter(|&(_, bound)| bound > EXACT_IN_F32) else {
            return Ok(node.term);
        };
        let (dtype, mut value) = (node.term.dtype(), self.value(wrapped, DType::F32)?);
        if bound > SAFE_IN_I64.into() {
            // The same steps in f32 tell whether 64 bits have wrapped, and stand in for them where they have.
            let estimate = self.value(node.term, DType::F32)?;
            let magnitude = self.step(function::abs, DType::F32, &[estimate]);
            let limit = self.formula.scalar(SAFE_IN_I64.to_bits().into(), DType::F32);
            let is_safe = self.step(function::lt, DType::F32, &[magnitude, limit]);
            value = self.step(function::if_else, DType::F32, &[is_safe, value, estimate]);
        }
        Ok(Term::Step { index: value, dtype, is_exact: false })
    }
}
