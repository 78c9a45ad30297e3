//! Turns the tree that a caller built into a kernel's steps, with every conversion made explicit.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::compare::Comparison;
use super::exact::Exact;
use super::expr::{Expr, Leaf, Node, Operand, Operation, Tree};
use super::rules::{Argument, Function, Rule};
use super::steps::Formula;
use super::table::function;
use crate::kernel::Source;
use crate::layout::{Layout, Shape, broadcast_shapes, check_shape};
use crate::{DType, Error, Result, Scalar, Tensor};

const BROADCAST_RULE: &str = "they must broadcast together";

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
    /// `chosen` is the dtype of the view that it is to write into.
    pub(crate) fn lowered(&self, chosen: Option<DType>) -> Result<Lowered<'_>> {
        let lowered = lower(&self.0, chosen).map_err(|error| {
            error.advising(|dtype| format!("end the formula with .cast(DType::{dtype:?})"))
        })?;
        if lowered.tensors.is_empty() { Err(Error::NoTensor { op: lowered.op }) } else { Ok(lowered) }
    }

    /// As the end of an epilogue that gives `dtype`. `start` is what comes before it, whose result has the dtype `given`.
    pub(crate) fn continuing<'a>(&'a self, start: Lowered<'a>, dtype: DType) -> Result<Lowered<'a>> {
        let Lowered { op, formula, tensors, dtype: given } = start;
        let given = Some(Term::exact(formula.steps.len() as u32 - 1, given));
        let mut lowering = Lowering { op, formula, tensors, given };
        let term = lowering.visit(&self.0, Some(dtype))?;
        lowering.finish(term, Some(dtype))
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
    lower_one(Operation::Call(function), std::iter::once(Term::Tensor(first)).chain(others), chosen)
}

/// `chosen` is the result's dtype, if the caller chose one.
fn lower(root: &Tree, chosen: Option<DType>) -> Result<Lowered<'_>> {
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
    fn new(root: &'a Tree, op: &'static str) -> Result<Self> {
        let mut lowering = Lowering::new(op);
        let term = lowering.visit(root, None)?;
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
pub(crate) fn broadcast_together(tensors: &[&Tensor], op: &'static str) -> Result<Shape> {
    let (first, others) = tensors.split_first().ok_or(Error::NoTensor { op })?;
    let mut shape = Shape::from_slice(first.shape());
    for other in others.iter().map(|tensor| tensor.shape()) {
        if *other != *shape {
            shape = broadcast_shapes(&shape, other)
                .ok_or_else(|| Error::shapes(op, &shape, other, BROADCAST_RULE))?;
        }
    }
    Ok(shape)
}

/// Checks the shapes of `nodes` one at a time, so that an error names the function that cannot take its arguments.
fn check_each_shape(nodes: &[&Node]) -> Result<()> {
    let mut shapes = HashMap::<*const Node, Shape>::default();
    for node in nodes {
        let mut shape = Shape::new();
        for argument in &node.arguments {
            let other = match argument {
                Tree::Node(inner) => &shapes[&inner.id()],
                Tree::Leaf(Leaf::Tensor(tensor)) => tensor.shape(),
                _ => &[],
            };
            shape = broadcast_shapes(&shape, other)
                .ok_or_else(|| Error::shapes(node.operation.name(), &shape, other, BROADCAST_RULE))?;
        }
        shapes.insert(node.id(), shape);
    }
    Ok(())
}

/// The dtype in which the last tree of `add`, `sub` and `mul` is exact. Into a bool those are or and and as ever.
fn exact_dtype(chosen: Option<DType>) -> Option<DType> {
    chosen.filter(|&dtype| dtype != DType::Bool)
}

/// A formula of one operation. Its tensors are read apart even if they are the same, so that one pipeline
/// serves `a + b` and `a + a`.
fn lower_one<'a>(
    operation: Operation,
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

/// How a node is needed. One that is shared may be needed in both ways, and is then computed in both.
#[derive(Clone, Copy, Default)]
struct Needs {
    /// In its own dtype.
    own: bool,
    /// As a part of the exact tree that ends in the result.
    exact: bool,
}

impl Needs {
    const OWN: Self = Self { own: true, exact: false };

    /// For `nodes` in order, the last of which is the root of an exact tree.
    fn of_each(nodes: &[&Node]) -> HashMap<*const Node, Self> {
        let mut needs = HashMap::default();
        for node in nodes.iter().rev() {
            // Only the root is no other node's argument.
            let Self { own, exact } = *needs.entry(node.id()).or_insert(Self { own: false, exact: true });
            for argument in node.inner_arguments() {
                let (need, wraps) =
                    (needs.entry(argument.id()).or_default(), argument.operation.wrapping().is_some());
                need.exact |= exact && wraps;
                need.own |= own || (exact && !wraps);
            }
        }
        needs
    }
}

pub(super) struct Lowering<'a> {
    op: &'static str,
    pub formula: Formula,
    tensors: SmallVec<[&'a Tensor; 3]>,
    /// What `Tree::Given` stands for, in an epilogue.
    given: Option<Term<'a>>,
}

impl<'a> Lowering<'a> {
    fn new(op: &'static str) -> Self {
        Self { op, formula: Formula::default(), tensors: SmallVec::new(), given: None }
    }

    /// Converts the last `term` to the result's dtype.
    fn finish(mut self, term: Term<'a>, chosen: Option<DType>) -> Result<Lowered<'a>> {
        let dtype = chosen.unwrap_or(term.dtype());
        dtype.accept(term.dtype(), self.op)?;
        // Storing wraps or rounds a value of the result's own dtype.
        let result = match term {
            Term::Step { index, dtype: own, .. } if own == dtype => index,
            _ => self.value(term, dtype)?,
        };
        // Only a float's exact tree leaves many steps unused.
        if chosen.is_some_and(DType::is_float) {
            self.formula.keep_only_steps_of(result);
        }
        Ok(Lowered { op: self.op, formula: self.formula, tensors: self.tensors, dtype })
    }

    fn visit(&mut self, root: &'a Tree, chosen: Option<DType>) -> Result<Term<'a>> {
        match root {
            Tree::Leaf(leaf) => Ok(leaf.into()),
            Tree::Node(node) => self.walk(node, chosen),
            Tree::Given | Tree::Argument(_) => self
                .given
                .filter(|_| matches!(root, Tree::Given))
                .ok_or(Error::EscapedArgument { op: self.op }),
        }
    }

    /// Visits each node once, arguments first.
    fn walk(&mut self, root: &'a Node, chosen: Option<DType>) -> Result<Term<'a>> {
        let (nodes, exact_dtype) = (root.in_order(self.op)?, exact_dtype(chosen));
        let is_exact = exact_dtype.is_some() && root.operation.wrapping().is_some();
        // Most formulas have no exact tree, and need every node in its own dtype.
        let all_needs = is_exact.then(|| Needs::of_each(&nodes));
        let needs = |node: &Node| all_needs.as_ref().map_or(Needs::OWN, |all| all[&node.id()]);

        let (mut own, mut exact, mut read) = (HashMap::default(), HashMap::default(), HashMap::default());
        for node in &nodes {
            let mut term = |this: &mut Self, tree: &'a Tree| match tree {
                Tree::Node(argument) => Ok(own[&argument.id()]),
                Tree::Leaf(Leaf::Tensor(tensor)) => Ok(this.read_once(tensor, &mut read)),
                _ => this.visit(tree, None),
            };
            if let (true, Some(function), Some(dtype)) =
                (needs(node).exact, node.operation.wrapping(), exact_dtype)
            {
                let arguments = node.arguments.iter().map(|tree| match tree {
                    Tree::Node(argument) if needs(argument).exact => Ok(exact[&argument.id()]),
                    _ => term(self, tree).map(Exact::from),
                });
                let arguments: SmallVec<[Exact; 3]> = arguments.collect::<Result<_>>()?;
                exact.insert(node.id(), self.exact_node(function, &arguments, dtype)?);
            }
            if needs(node).own {
                let terms: SmallVec<[Term; 3]> =
                    node.arguments.iter().map(|tree| term(self, tree)).collect::<Result<_>>()?;
                let chosen = chosen.filter(|_| node.id() == root.id());
                own.insert(node.id(), self.operation(node.operation, &terms, chosen)?);
            }
        }
        if broadcast_together(&self.tensors, self.op).is_err() {
            check_each_shape(&nodes)?;
        }
        if is_exact { self.exact_value(exact[&root.id()]) } else { Ok(own[&root.id()]) }
    }

    /// `term` as one that may be used twice.
    pub fn read(&mut self, term: Term<'a>) -> Term<'a> {
        let Term::Tensor(tensor) = term else { return term };
        self.tensors.push(tensor);
        Term::exact(self.formula.input(tensor.dtype.accumulator()), tensor.dtype)
    }

    /// `read` has the step that reads each view so far, by its storage's address.
    fn read_once(
        &mut self,
        tensor: &'a Tensor,
        read: &mut HashMap<(usize, &'a Layout, DType), Term<'a>>,
    ) -> Term<'a> {
        let key = (Arc::as_ptr(&tensor.storage).addr(), &tensor.layout, tensor.dtype);
        *read.entry(key).or_insert_with(|| self.read(Term::Tensor(tensor)))
    }

    /// The step that holds `term` in the type that `dtype` is computed in. Floats are not rounded.
    pub fn value(&mut self, term: Term<'a>, dtype: DType) -> Result<u32> {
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
        let taken_as = |index| if function.rule == Rule::Selects && index == 0 { DType::Bool } else { dtype };
        let values = terms.iter().enumerate().map(|(index, &term)| self.value(term, taken_as(index)));
        let values = values.collect::<Result<SmallVec<[u32; 3]>>>()?;
        Ok(self.call(function, dtype, &values))
    }

    /// `function` of `values`, which are taken as `dtype`.
    pub fn call(&mut self, function: &Function, dtype: DType, values: &[u32]) -> Term<'a> {
        let index = self.step(function, dtype, values);
        if function.gives_bool() {
            Term::exact(index, DType::Bool)
        } else {
            Term::Step { index, dtype, is_exact: dtype.size() >= 4 }
        }
    }

    /// The index of the step that [`Self::call`] adds.
    pub fn step(&mut self, function: &Function, dtype: DType, values: &[u32]) -> u32 {
        let class = if matches!(function.rule, Rule::Wraps(_)) { dtype.accumulator() } else { dtype.class() };
        let cost = function.cost * (class.size() as u16).div_ceil(4);
        let kind = if function.gives_bool() { DType::U32 } else { dtype.accumulator() };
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
}
