//! Turns the tree that a caller built into a kernel's steps, with every conversion made explicit.

use std::cmp::Ordering;
use std::sync::Arc;

use foldhash::HashMap;
use half::{bf16, f16};
use smallvec::SmallVec;

use super::expr::{Leaf, Node, Operation, Tree};
use super::rules::{Argument, Function, Rule, float_among};
use super::table::function;
use crate::kernel::Source;
use crate::layout::{Layout, Shape, broadcast_shapes, check_shape};
use crate::ops::elementwise::Formula;
use crate::{DType, Error, Result, Scalar, Tensor};

/// The most functions and casts in one formula.
const MAX_OPERATIONS: usize = 4096;

pub(crate) struct Lowered<'a> {
    /// The name for errors.
    pub op: &'static str,
    pub formula: Formula,
    /// One for each of the formula's inputs.
    pub tensors: SmallVec<[&'a Tensor; 3]>,
    pub dtype: DType,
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
    fn argument(self) -> Argument {
        match self {
            Self::Tensor(tensor) => Argument::Typed(tensor.dtype),
            Self::Scalar(scalar) => Argument::Scalar(scalar),
            Self::Step { dtype, .. } => Argument::Typed(dtype),
        }
    }

    fn dtype(self) -> DType {
        self.argument().own_dtype()
    }

    fn exact(index: u32, dtype: DType) -> Self {
        Self::Step { index, dtype, is_exact: true }
    }
}

/// `chosen` is the result's dtype, if the caller chose one.
pub(super) fn lower(root: &Tree, chosen: Option<DType>) -> Result<Lowered<'_>> {
    if let Tree::Node(node) = root
        && let Some(leaves) = node.leaves()
    {
        return lower_one(node.operation, leaves.into_iter().map(Term::from), chosen);
    }
    let mut lowering = Lowering::new("formula");
    let term = lowering.visit(root, chosen)?;
    lowering.finish(term, chosen)
}

/// A formula that another op takes in, before that op has said as which type.
pub(crate) struct Pending<'a> {
    lowering: Lowering<'a>,
    term: Term<'a>,
}

impl<'a> Pending<'a> {
    pub(super) fn new(root: &'a Tree, op: &'static str) -> Result<Self> {
        let mut lowering = Lowering::new(op);
        let term = lowering.visit(root, None).map_err(|error| error.renamed(op))?;
        Ok(Self { lowering, term })
    }

    pub fn dtype(&self) -> DType {
        self.term.dtype()
    }

    pub fn shape(&self) -> Result<Shape> {
        let Lowering { op, tensors, .. } = &self.lowering;
        let shape = match &self.term {
            Term::Tensor(tensor) => tensor.layout.shape.clone(),
            _ => broadcast_together(tensors, op)?,
        };
        check_shape(&shape, op).map(|()| shape)
    }

    /// Its last step then has the type `kind`. Integers have wrapped to their own dtype, and floats are not rounded.
    pub fn read_as(self, kind: DType) -> Result<Lowered<'a>> {
        let Self { mut lowering, term } = self;
        lowering.value(term, kind)?;
        Ok(Lowered {
            op: lowering.op,
            formula: lowering.formula,
            tensors: lowering.tensors,
            dtype: term.dtype(),
        })
    }
}

/// The shape of a formula of `tensors`.
pub(in crate::ops) fn broadcast_together(tensors: &[&Tensor], op: &'static str) -> Result<Shape> {
    let (first, others) = tensors.split_first().ok_or(Error::NoTensor { op })?;
    let mut shape = Shape::from_slice(first.shape());
    for other in others.iter().map(|tensor| tensor.shape()) {
        if *other != *shape {
            shape = broadcast_shapes(&shape, other)
                .ok_or_else(|| Error::shapes(op, &shape, other, "they must broadcast together"))?;
        }
    }
    Ok(shape)
}

/// A formula of one operation. Its tensors are read apart even if they are the same, so that one pipeline
/// serves `a + b` and `a + a`.
pub(super) fn lower_one<'a>(
    operation: Operation,
    arguments: impl Iterator<Item = Term<'a>>,
    chosen: Option<DType>,
) -> Result<Lowered<'a>> {
    let mut lowering = Lowering::new(operation.name());
    let term = lowering.operation(operation, &arguments.collect::<SmallVec<[Term; 3]>>(), chosen)?;
    lowering.finish(term, chosen)
}

impl<'a> From<&'a Leaf> for Term<'a> {
    fn from(leaf: &'a Leaf) -> Self {
        match leaf {
            Leaf::Tensor(tensor) => Self::Tensor(tensor),
            Leaf::Scalar(scalar) => Self::Scalar(*scalar),
        }
    }
}

struct Lowering<'a> {
    op: &'static str,
    formula: Formula,
    tensors: SmallVec<[&'a Tensor; 3]>,
}

impl<'a> Lowering<'a> {
    fn new(op: &'static str) -> Self {
        Self { op, formula: Formula::default(), tensors: SmallVec::new() }
    }

    /// Converts the last `term` to the result's dtype.
    fn finish(mut self, term: Term<'a>, chosen: Option<DType>) -> Result<Lowered<'a>> {
        let dtype = chosen.unwrap_or(term.dtype());
        dtype.accept(term.dtype(), self.op)?;
        // Storing wraps or rounds a value of the result's own dtype.
        if !matches!(term, Term::Step { dtype: own, .. } if own == dtype) {
            self.value(term, dtype)?;
        }
        Ok(Lowered { op: self.op, formula: self.formula, tensors: self.tensors, dtype })
    }

    fn visit(&mut self, root: &'a Tree, chosen: Option<DType>) -> Result<Term<'a>> {
        match root {
            Tree::Leaf(leaf) => Ok(leaf.into()),
            Tree::Node(node) => self.walk(node, chosen),
        }
    }

    /// Visits each node once, arguments first, and with a stack of its own.
    fn walk(&mut self, root: &'a Arc<Node>, chosen: Option<DType>) -> Result<Term<'a>> {
        let mut done = HashMap::<*const Node, Term>::default();
        let (mut path, mut read) = (vec![root], HashMap::default());
        while let Some(&node) = path.last() {
            if done.len() + path.len() > MAX_OPERATIONS {
                return Err(Error::FormulaSize { op: self.op, limit: MAX_OPERATIONS });
            }
            if let Some(argument) = node.first_unvisited(&done) {
                path.push(argument);
                continue;
            }
            path.pop();
            let term = |tree: &'a Tree| match tree {
                Tree::Node(argument) => done[&Arc::as_ptr(argument)],
                Tree::Leaf(Leaf::Tensor(tensor)) => self.read_once(tensor, &mut read),
                Tree::Leaf(leaf) => leaf.into(),
            };
            let terms: SmallVec<[Term; 3]> = node.arguments.iter().map(term).collect();
            let result = self.operation(node.operation, &terms, chosen.filter(|_| path.is_empty()))?;
            done.insert(Arc::as_ptr(node), result);
        }
        Ok(done[&Arc::as_ptr(root)])
    }

    /// `read` has the step that reads each view so far, by its storage's address.
    fn read_once(
        &mut self,
        tensor: &'a Tensor,
        read: &mut HashMap<(usize, &'a Layout, DType), u32>,
    ) -> Term<'a> {
        let key = (Arc::as_ptr(&tensor.storage).addr(), &tensor.layout, tensor.dtype);
        let index = *read.entry(key).or_insert_with(|| {
            self.tensors.push(tensor);
            self.formula.input(tensor.dtype.accumulator())
        });
        Term::exact(index, tensor.dtype)
    }

    /// The step that holds `term` in the type that `dtype` is computed in. Floats are not rounded.
    fn value(&mut self, term: Term<'a>, dtype: DType) -> Result<u32> {
        let kind = dtype.accumulator();
        Ok(match term {
            Term::Tensor(tensor) => {
                self.tensors.push(tensor);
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

    fn operation(
        &mut self,
        operation: Operation,
        terms: &[Term<'a>],
        chosen: Option<DType>,
    ) -> Result<Term<'a>> {
        let function = match operation {
            Operation::Cast(dtype) => return self.cast(terms[0], dtype),
            Operation::Call(function) => function,
        };
        let arguments: SmallVec<[Argument; 3]> = terms.iter().map(|term| term.argument()).collect();
        if let Rule::Compares(outcomes) = function.rule {
            return match float_among(&arguments, function.name)? {
                Some(dtype) => self.compare_floats(function, [terms[0], terms[1]], dtype),
                None => self.compare_integers(function, [terms[0], terms[1]], outcomes),
            };
        }
        let dtype = function.dtype_of(&arguments, chosen)?;
        if matches!(function.rule, Rule::Wraps(_)) {
            let result = chosen.unwrap_or(dtype);
            result.accept(dtype, function.name)?;
            return self.wrapping(function, terms, result);
        }
        let taken_as = |index| if function.rule == Rule::Selects && index == 0 { DType::Bool } else { dtype };
        let values = terms.iter().enumerate().map(|(index, &term)| self.value(term, taken_as(index)));
        let values = values.collect::<Result<SmallVec<[u32; 3]>>>()?;
        Ok(self.call(function, dtype, &values))
    }

    fn call(&mut self, function: &Function, dtype: DType, values: &[u32]) -> Term<'a> {
        let class = match dtype {
            _ if dtype.is_float() || matches!(function.rule, Rule::Wraps(_)) => dtype.accumulator(),
            DType::Bool => dtype,
            _ => DType::integer(dtype.size().max(4), dtype.is_signed_integer()),
        };
        let is_test = matches!(function.rule, Rule::Tests | Rule::Compares(_));
        let (dtype, is_exact) = if is_test { (DType::Bool, true) } else { (dtype, dtype.size() >= 4) };
        let source = Source::Call {
            name: function.name,
            class,
            cost: function.cost * (class.size() as u16).div_ceil(4),
        };
        Term::Step { index: self.formula.push(source, values, dtype.accumulator()), dtype, is_exact }
    }

    /// `add`, `sub` or `mul`, computed in `result`.
    fn wrapping(&mut self, function: &Function, terms: &[Term<'a>], result: DType) -> Result<Term<'a>> {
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

    fn cast(&mut self, term: Term<'a>, dtype: DType) -> Result<Term<'a>> {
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

    fn compare_floats(
        &mut self,
        function: &Function,
        terms: [Term<'a>; 2],
        dtype: DType,
    ) -> Result<Term<'a>> {
        let mut rounded = |term| match term {
            Term::Scalar(scalar) => {
                let bits = scalar.bits(dtype, "the scalar operand", function.name)?;
                let widened = match dtype {
                    DType::F16 => f16::from_bits(bits as u16).to_f32().to_bits().into(),
                    DType::BF16 => bf16::from_bits(bits as u16).to_f32().to_bits().into(),
                    _ => bits,
                };
                Ok(self.formula.scalar(widened, DType::F32))
            }
            _ => self.cast(term, dtype).and_then(|cast| self.value(cast, dtype)),
        };
        let values = [rounded(terms[0])?, rounded(terms[1])?];
        Ok(self.call(function, dtype, &values))
    }

    /// Where one side may lie outside the other's dtype, its side of that range decides. Whether a scalar
    /// does is data, so that no value needs a pipeline of its own.
    fn compare_integers(
        &mut self,
        function: &Function,
        terms: [Term<'a>; 2],
        outcomes: [bool; 3],
    ) -> Result<Term<'a>> {
        let outcome = |order: Ordering| u64::from(outcomes[(order as isize + 1) as usize]);
        // The outcome where the term on `side` is below the other, or else above it.
        let beyond = |side: usize, is_below: bool| {
            outcome(if is_below == (side == 0) { Ordering::Less } else { Ordering::Greater })
        };
        let whole = |term| if let Term::Scalar(scalar) = term { scalar.to_integer() } else { None };
        let (dtype, values, is_outside, fixed) = match terms.map(whole) {
            [Some(a), Some(b)] => {
                return Ok(Term::exact(self.formula.scalar(outcome(a.cmp(&b)), DType::U32), DType::Bool));
            }
            [Some(value), None] | [None, Some(value)] => {
                let side = usize::from(whole(terms[1]).is_some());
                let dtype = terms[1 - side].dtype();
                let mut values = [self.value(terms[1 - side], dtype)?; 2];
                values[side] = self.formula.scalar(value as u64, dtype.accumulator());
                let is_outside = Scalar::from_integer(value).bits(dtype, "", "").is_err();
                (dtype, values, self.formula.scalar(is_outside.into(), DType::U32), beyond(side, value < 0))
            }
            [None, None] => {
                let promoted = terms[0].dtype().promote(terms[1].dtype(), function.name);
                let dtype = *promoted.as_ref().unwrap_or(&DType::U64);
                let values = [self.value(terms[0], dtype)?, self.value(terms[1], dtype)?];
                if promoted.is_ok() {
                    return Ok(self.call(function, dtype, &values));
                }
                let side = usize::from(terms[1].dtype().is_signed_integer());
                let zero = self.formula.scalar(0, DType::U64);
                let is_minus = self.call(function::lt, DType::I64, &[values[side], zero]);
                (dtype, values, self.value(is_minus, DType::Bool)?, beyond(side, true))
            }
        };
        let within = self.call(function, dtype, &values);
        let choices = [is_outside, self.formula.scalar(fixed, DType::U32), self.value(within, DType::Bool)?];
        Ok(self.call(function::if_else, DType::Bool, &choices))
    }
}
