//! Turns the tree that a caller built into a kernel's steps, with every conversion made explicit.

use smallvec::SmallVec;

use super::compare::Comparison;
use super::exact::{Exact, exact_dtype};
use super::expr::{Expr, Leaf, Operand, Operation, Tree};
use super::input::{Input, broadcast_together};
use super::rules::{Argument, Function, Rule};
use super::steps::Formula;
use super::table::function;
use crate::kernel::Source;
use crate::layout::{Shape, check_shape};
use crate::{DType, Error, Result, Scalar, Tensor};

pub(crate) struct Lowered<'a> {
    /// The name for errors.
    pub op: &'static str,
    pub formula: Formula,
    pub inputs: SmallVec<[Input<'a>; 3]>,
    /// One for each result.
    pub dtypes: SmallVec<[DType; 1]>,
}

impl Lowered<'_> {
    /// That of its first result, which is usually the only one.
    pub fn dtype(&self) -> DType {
        self.dtypes[0]
    }
}

/// A part of the tree, once it has been visited.
#[derive(Clone, Copy)]
pub(super) enum Term<'a> {
    /// It is read straight into the type that its one user needs.
    Tensor(&'a Tensor),
    Scalar(Scalar),
    /// Unless it `is_exact`, it has yet to be wrapped or rounded to its dtype.
    Step {
        index: u32,
        dtype: DType,
        is_exact: bool,
    },
}

impl Term<'_> {
    pub fn argument(self) -> Argument {
        match self {
            Self::Tensor(tensor) => Argument::Typed(tensor.dtype),
            Self::Scalar(scalar) => Argument::Scalar(scalar),
            Self::Step { dtype, .. } => Argument::Typed(dtype),
        }
    }

    pub fn scalar(self) -> Option<Scalar> {
        if let Self::Scalar(scalar) = self { Some(scalar) } else { None }
    }

    pub fn dtype(self) -> DType {
        self.argument().own_dtype()
    }

    pub fn exact(index: u32, dtype: DType) -> Self {
        Self::Step { index, dtype, is_exact: true }
    }
}

impl Expr {
    /// `chosen` has the dtype of each view that it is to write into, if it is to write into any.
    pub(crate) fn lowered(&self, chosen: &[DType]) -> Result<Lowered<'_>> {
        let lowered = lower(&self.0, chosen).map_err(|error| {
            error.advising(|dtype| format!("end the formula with .cast(DType::{dtype:?})"))
        })?;
        if lowered.inputs.is_empty() { Err(Error::NoTensor { op: lowered.op }) } else { Ok(lowered) }
    }

    /// As the end of an epilogue that gives `dtype`. `start` is what comes before it.
    pub(crate) fn continuing<'a>(&'a self, start: Lowered<'a>, dtype: DType) -> Result<Lowered<'a>> {
        let given = Some(Term::exact(start.formula.steps.len() as u32 - 1, start.dtype()));
        let Lowered { op, formula, inputs, .. } = start;
        let mut lowering = Lowering { op, formula, inputs, given };
        let terms = lowering.walk(&self.0, &[dtype])?;
        lowering.finish(&terms, &[dtype])
    }

    /// As the input of `op`.
    pub(crate) fn pending(&self, op: &'static str) -> Result<Pending<'_>> {
        Pending::new(&self.0, op)
    }
}

/// The formula of one `function` of a tensor and `others`, with no tree built for it.
pub(crate) fn one_step<'a>(
    function: &'static Function,
    first: &'a Tensor,
    others: impl IntoIterator<Item = &'a Operand>,
    chosen: Option<DType>,
) -> Result<Lowered<'a>> {
    let others = others.into_iter().map(|other| Term::from(&other.0));
    lower_one(&Operation::Call(function), std::iter::once(Term::Tensor(first)).chain(others), chosen)
}

/// `chosen` has each result's dtype, if the caller chose them.
fn lower<'a>(root: &'a Tree, chosen: &[DType]) -> Result<Lowered<'a>> {
    let op = match root {
        Tree::Node(node) if let Some(leaves) = node.leaves() => {
            return lower_one(&node.operation, leaves.into_iter().map(Term::from), chosen.first().copied());
        }
        Tree::Node(node) if matches!(node.operation, Operation::Results) => "formulas",
        _ => "formula",
    };
    let mut lowering = Lowering::new(op);
    let terms = lowering.walk(root, chosen)?;
    lowering.finish(&terms, chosen)
}

/// A formula that another op takes in, before that op has said as which type.
pub(crate) struct Pending<'a> {
    lowering: Lowering<'a>,
    term: Term<'a>,
}

impl<'a> Pending<'a> {
    fn new(root: &'a Tree, op: &'static str) -> Result<Self> {
        let mut lowering = Lowering::new(op);
        let term = lowering.walk(root, &[])?[0];
        Ok(Self { lowering, term })
    }

    pub fn dtype(&self) -> DType {
        self.term.dtype()
    }

    pub fn shape(&self) -> Result<Shape> {
        let Lowering { op, inputs, .. } = &self.lowering;
        let shape = match &self.term {
            Term::Tensor(tensor) => tensor.layout.shape.clone(),
            _ => broadcast_together(inputs, op)?,
        };
        check_shape(&shape, op).map(|()| shape)
    }

    /// Its last step then has the type `kind`. Integers have wrapped to their own dtype, and floats are not rounded.
    pub fn read_as(self, kind: DType) -> Result<Lowered<'a>> {
        let Self { mut lowering, term } = self;
        let result = lowering.value(term, kind)?;
        let Lowering { op, mut formula, inputs, .. } = lowering;
        formula.end_with(&[result]);
        Ok(Lowered { op, formula, inputs, dtypes: [term.dtype()].into() })
    }
}

/// A formula of one operation. Its tensors are read apart even if they are the same, so that one pipeline
/// serves `a + b` and `a + a`.
fn lower_one<'a>(
    operation: &Operation,
    arguments: impl Iterator<Item = Term<'a>>,
    chosen: Option<DType>,
) -> Result<Lowered<'a>> {
    let mut lowering = Lowering::new(operation.name());
    let term = match operation.wrapping().zip(exact_dtype(chosen)) {
        Some((function, dtype)) => {
            let node = lowering.exact_node(
                function,
                &SmallVec::<[_; 3]>::from_iter(arguments.map(Exact::from)),
                dtype,
            )?;
            lowering.exact_value(node)?
        }
        None => lowering.operation(operation, &arguments.collect::<SmallVec<[Term; 3]>>(), chosen)?,
    };
    lowering.finish(&[term], chosen.as_slice())
}

impl<'a> From<&'a Leaf> for Term<'a> {
    fn from(leaf: &'a Leaf) -> Self {
        match leaf {
            Leaf::Tensor(tensor) => Self::Tensor(tensor),
            Leaf::Scalar(scalar) => Self::Scalar(*scalar),
        }
    }
}

pub(super) struct Lowering<'a> {
    pub op: &'static str,
    pub formula: Formula,
    pub inputs: SmallVec<[Input<'a>; 3]>,
    /// What `Tree::Given` stands for, in an epilogue.
    pub given: Option<Term<'a>>,
}

impl<'a> Lowering<'a> {
    fn new(op: &'static str) -> Self {
        Self { op, formula: Formula::default(), inputs: SmallVec::new(), given: None }
    }

    /// Converts each of `terms` to its result's dtype, and makes those the last steps.
    fn finish(mut self, terms: &[Term<'a>], chosen: &[DType]) -> Result<Lowered<'a>> {
        let (mut results, mut dtypes) = (SmallVec::<[u32; 1]>::new(), SmallVec::new());
        for (nth, &term) in terms.iter().enumerate() {
            let dtype = chosen.get(nth).copied().unwrap_or(term.dtype());
            dtype.accept(term.dtype(), self.op)?;
            // Storing wraps or rounds a value of the result's own dtype.
            results.push(match term {
                Term::Step { index, dtype: own, .. } if own == dtype => index,
                _ => self.value(term, dtype)?,
            });
            dtypes.push(dtype);
        }
        self.formula.end_with(&results);
        // Only a float's exact tree leaves many steps unused.
        if chosen.iter().any(|dtype| dtype.is_float()) {
            self.formula.drop_unused_steps();
        }
        Ok(Lowered { op: self.op, formula: self.formula, inputs: self.inputs, dtypes })
    }

    /// `term` as one that may be used twice.
    pub fn read(&mut self, term: Term<'a>) -> Term<'a> {
        let Term::Tensor(tensor) = term else { return term };
        self.inputs.push(tensor.into());
        Term::exact(self.formula.input(tensor.dtype.accumulator()), tensor.dtype)
    }

    /// The step that holds `term` in the type that `dtype` is computed in. Floats are not rounded.
    pub fn value(&mut self, term: Term<'a>, dtype: DType) -> Result<u32> {
        let kind = dtype.accumulator();
        Ok(match term {
            Term::Tensor(tensor) => {
                self.inputs.push(tensor.into());
                self.formula.input(kind)
            }
            Term::Scalar(scalar) => {
                self.formula.scalar(scalar.factor(dtype, "the scalar operand", self.op)?, kind)
            }
            Term::Step { index, dtype: own, is_exact }
                if own.is_float() || (is_exact && own.accumulator() == kind) =>
            {
                index
            }
            Term::Step { index, dtype: own, .. } => self.formula.through(index, own, kind),
        })
    }

    /// A function or a cast of `terms`.
    pub fn operation(
        &mut self,
        operation: &Operation,
        terms: &[Term<'a>],
        chosen: Option<DType>,
    ) -> Result<Term<'a>> {
        let function = match *operation {
            Operation::Call(function) => function,
            Operation::Cast(dtype) => return self.cast(terms[0], dtype),
            Operation::Bitcast(dtype) => return self.bitcast(terms[0], dtype),
            _ => {
                return Err(Error::Internal {
                    op: self.op,
                    invariant: "the walk lowers lookups and loops itself",
                });
            }
        };
        if let Rule::Compares(outcomes) = function.rule {
            return self.compare(Comparison { function, outcomes }, [terms[0], terms[1]]);
        }
        let arguments: SmallVec<[Argument; 3]> = terms.iter().map(|term| term.argument()).collect();
        let dtype = function.dtype_of(&arguments, chosen)?;
        if matches!(function.rule, Rule::Wraps(_)) {
            let result = chosen.unwrap_or(dtype);
            result.accept(dtype, function.name)?;
            return self.wrapping(function, terms, result);
        }
        if function.rule == Rule::CountsBits {
            // Without its sign extension, an integer has only the bits of its own width.
            let value = self.value(terms[0], dtype)?;
            let bits = self.formula.through(value, dtype.as_bits(), dtype.accumulator());
            return Ok(self.call(function, dtype, &[bits]));
        }
        let taken_as = |index| if function.rule == Rule::Selects && index == 0 { DType::Bool } else { dtype };
        let values = terms.iter().enumerate().map(|(index, &term)| self.value(term, taken_as(index)));
        let values = values.collect::<Result<SmallVec<[u32; 3]>>>()?;
        Ok(self.call(function, dtype, &values))
    }

    /// `function` of `values`, which are taken as `dtype`.
    pub fn call(&mut self, function: &Function, dtype: DType, values: &[u32]) -> Term<'a> {
        let index = self.step(function, dtype, values);
        match function.fixed_result() {
            Some(dtype) => Term::exact(index, dtype),
            None => Term::Step { index, dtype, is_exact: dtype.size() >= 4 },
        }
    }

    /// The index of the step that [`Self::call`] adds.
    pub fn step(&mut self, function: &Function, dtype: DType, values: &[u32]) -> u32 {
        let class = if matches!(function.rule, Rule::Wraps(_)) { dtype.accumulator() } else { dtype.class() };
        let cost = function.cost * (class.size() as u16).div_ceil(4);
        let kind = function.fixed_result().unwrap_or(dtype).accumulator();
        self.formula.push(Source::Call { name: function.name, class, cost }, values, kind)
    }

    /// `add`, `sub` or `mul`, computed in `result`.
    pub fn wrapping(&mut self, function: &Function, terms: &[Term<'a>], result: DType) -> Result<Term<'a>> {
        let [a, b] = [self.value(terms[0], result)?, self.value(terms[1], result)?];
        let Some(Term::Scalar(alpha)) = terms.get(2) else { return Ok(self.call(function, result, &[a, b])) };
        let bits = match (alpha.factor(result, "alpha", function.name)?, function.name == function::sub.name)
        {
            (bits, false) => bits,
            (bits, true) if result.is_float() => bits ^ 1 << 31,
            (bits, true) => bits.wrapping_neg(),
        };
        let factor = self.formula.scalar(bits, result.accumulator());
        Ok(self.call(&Function { name: "add_scaled", ..*function }, result, &[a, b, factor]))
    }

    pub fn cast(&mut self, term: Term<'a>, dtype: DType) -> Result<Term<'a>> {
        let own = term.dtype();
        match term {
            Term::Scalar(scalar) => _ = scalar.bits(own, "the scalar operand", "cast")?,
            Term::Tensor(_) | Term::Step { is_exact: true, .. } if own == dtype => return Ok(term),
            _ => {}
        }
        let via = own.cast_via(dtype);
        let value = self.value(term, via)?;
        let is_done = via.accumulator() == dtype.accumulator() && dtype.size() >= 4;
        Ok(Term::exact(
            if is_done { value } else { self.formula.through(value, dtype, dtype.accumulator()) },
            dtype,
        ))
    }

    fn bitcast(&mut self, term: Term<'a>, to: DType) -> Result<Term<'a>> {
        let from = term.dtype();
        if from.size() != to.size() {
            return Err(Error::DTypeSize { op: "bitcast", from, to });
        }
        // `storing_bits` may store this value directly, so it must not be an input that is read too late.
        let value = self.value(term, from).map(|value| self.formula.copy(value))?;
        Ok(Term::exact(self.formula.push(Source::Through(from, to), &[value], to.accumulator()), to))
    }
}
