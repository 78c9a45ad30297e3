//! A formula as the caller builds it.

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::repeat::LoopId;
use super::rules::{Function, Rule};
use crate::{DType, Result, Scalar, Tensor};

/// A formula over tensors and scalars, which runs as one pass over memory.
///
/// Building one runs nothing and cannot fail. Each method has a twin on [`Tensor`], which runs at once,
/// and gives the dtype that the twin would. Integers wrap at each step, but for the tree of `add`, `sub` and
/// `mul` that ends in [`run_into`](Self::run_into), which is exact until it is stored. Floats stay in f32 from
/// step to step, and are rounded only at a [`cast`](Self::cast), at a comparison and at the end.
///
/// A formula can also gather with [`Tensor::at`], loop with [`repeat`](Self::repeat), and run beside others in
/// [`Formulas`](crate::ops::Formulas).
///
/// Clones are cheap, and a part that is cloned is still computed once. Scalars travel as data, so a new
/// value builds no new pipeline. The operators are `+ - * / & | ^ << >>`, and unary `-` and `!`. A scalar on
/// their left is an `f32`, an `i64` or a `bool`.
///
/// # Errors
/// Running it gives [`ShapeMismatch`](crate::Error::ShapeMismatch) if its tensors do not broadcast
/// together, [`UnsupportedDType`](crate::Error::UnsupportedDType) or [`Promotion`](crate::Error::Promotion)
/// where a function does not take its dtypes, [`ScalarValue`](crate::Error::ScalarValue) for a scalar that
/// its step's dtype cannot hold, [`NoTensor`](crate::Error::NoTensor) for scalars alone, and
/// [`FormulaSize`](crate::Error::FormulaSize) past 4,096 functions and casts.
///
/// ```
/// use widetile::{Gpu, Tensor};
///
/// let gpu = Gpu::new()?;
/// let x = Tensor::from_slice(&gpu, &[-3.0f32, 0.0, 4.0], &[3])?;
/// let length = (x.expr().square() + 9).sqrt();
/// x.expr().gt(0).if_else(length, -x.expr() / 2).run_into(&x)?;
/// assert_eq!(x.to_vec::<f32>()?, [1.5, 0.0, 5.0]);
/// # Ok::<(), widetile::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "nothing happens until run() or run_into()"]
pub struct Expr(pub(super) Tree);

#[derive(Clone)]
pub(super) enum Tree {
    Leaf(Leaf),
    Node(Arc<Node>),
    /// What a `then` hands to its closure, which the address identifies. It is replaced when the closure returns.
    Argument(Arc<()>),
    /// The value that an op gives to its epilogue.
    Given,
}

#[derive(Clone, Debug)]
pub(super) enum Leaf {
    Tensor(Tensor),
    Scalar(Scalar),
}

pub(super) struct Node {
    pub operation: Operation,
    pub arguments: SmallVec<[Tree; 3]>,
}

#[derive(Clone)]
pub(super) enum Operation {
    Call(&'static Function),
    Cast(DType),
    Bitcast(DType),
    /// An element of a table. The arguments are its indices, and then the fill if it `has_fill`.
    Lookup {
        table: Box<Tensor>,
        has_fill: bool,
    },
    /// A loop. The arguments are the start of each part of its state, its condition, and the next value of each part.
    Repeat {
        id: LoopId,
        limit: usize,
    },
    /// This part of a loop's state, inside the loop.
    Variable(LoopId, usize),
    /// This part of the state after the loop that is the argument.
    Final(usize),
    /// The root of a formula that has a result for each argument.
    Results,
}

impl Node {
    /// What tells it from an equal node that is not shared with it.
    pub fn id(&self) -> *const Self {
        self
    }

    /// Those of its arguments that are nodes too.
    pub fn inner_arguments(&self) -> impl Iterator<Item = &Self> {
        self.arguments
            .iter()
            .filter_map(|tree| if let Tree::Node(node) = tree { Some(&**node) } else { None })
    }

    /// Its arguments, if it is a function or a cast and they are all tensors and scalars.
    pub fn leaves(&self) -> Option<SmallVec<[&Leaf; 3]>> {
        if !matches!(self.operation, Operation::Call(_) | Operation::Cast(_)) {
            return None;
        }
        self.arguments
            .iter()
            .map(|tree| if let Tree::Leaf(leaf) = tree { Some(leaf) } else { None })
            .collect()
    }
}

impl Operation {
    /// Its function, if that is `add`, `sub` or `mul`.
    pub fn wrapping(&self) -> Option<&'static Function> {
        match *self {
            Self::Call(function) if matches!(function.rule, Rule::Wraps(_)) => Some(function),
            _ => None,
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Call(function) => function.name,
            Self::Cast(_) => "cast",
            Self::Bitcast(_) => "bitcast",
            Self::Lookup { has_fill: false, .. } => "at",
            Self::Lookup { has_fill: true, .. } => "at_or",
            Self::Repeat { .. } | Self::Variable(..) | Self::Final(_) => "repeat",
            Self::Results => "formulas",
        }
    }
}

/// A long chain would overflow the stack if each node dropped the next.
impl Drop for Node {
    fn drop(&mut self) {
        fn owned(arguments: &mut SmallVec<[Tree; 3]>) -> impl Iterator<Item = Node> {
            arguments
                .drain(..)
                .filter_map(|tree| if let Tree::Node(node) = tree { Arc::into_inner(node) } else { None })
        }
        let mut waiting = Vec::from_iter(owned(&mut self.arguments));
        while let Some(mut node) = waiting.pop() {
            waiting.extend(owned(&mut node.arguments));
        }
    }
}

impl Expr {
    pub(super) fn node(operation: Operation, arguments: impl IntoIterator<Item = Self>) -> Self {
        let arguments = arguments.into_iter().map(|argument| argument.0).collect();
        Self(Tree::Node(Arc::new(Node { operation, arguments })))
    }

    pub(super) fn of(operand: impl Into<Operand>) -> Self {
        Self(Tree::Leaf(operand.into().0))
    }

    /// The value converted to `dtype`, as by [`Tensor::cast`].
    pub fn cast(self, dtype: DType) -> Self {
        Self::node(Operation::Cast(dtype), [self])
    }

    /// The same bits as a `dtype` of the same size, as by [`Tensor::bitcast`]. A float is first rounded to its own dtype.
    pub fn bitcast(self, dtype: DType) -> Self {
        // A 16-bit NaN would not keep its bits on the way through f32, so it is read as `dtype` to begin with.
        let view = |tensor: &Tensor| {
            (tensor.dtype.size() == dtype.size()).then(|| Tensor { dtype, ..tensor.clone() })
        };
        match &self.0 {
            Tree::Leaf(Leaf::Tensor(tensor)) if let Some(view) = view(tensor) => view.into(),
            Tree::Node(node)
                if let Operation::Lookup { table, has_fill: false } = &node.operation
                    && let Some(view) = view(table) =>
            {
                view.at(node.arguments.iter().cloned().map(Self))
            }
            _ => Self::node(Operation::Bitcast(dtype), [self]),
        }
    }
}

impl Tensor {
    /// This tensor as the start of a [formula](Expr).
    pub fn expr(&self) -> Expr {
        Expr::of(self)
    }
}

impl Expr {
    pub(crate) fn as_tensor(&self) -> Option<&Tensor> {
        if let Tree::Leaf(Leaf::Tensor(tensor)) = &self.0 { Some(tensor) } else { None }
    }

    /// The formula that has each of `formulas` as a result.
    pub(crate) fn together(formulas: impl IntoIterator<Item = Self>) -> Self {
        // A 16-bit float that is only copied goes as bits, as it would alone.
        let as_bits = |formula: Self| match formula.as_tensor().map(Tensor::dtype) {
            Some(dtype @ (DType::F16 | DType::BF16)) => {
                Self::node(Operation::Bitcast(dtype), [formula.bitcast(DType::U16)])
            }
            _ => formula,
        };
        Self::node(Operation::Results, formulas.into_iter().map(as_bits))
    }

    /// The epilogue that is `earlier`, if there is one, and then `next`.
    pub(crate) fn epilogue(earlier: Option<Self>, next: impl FnOnce(Self) -> Self) -> Self {
        let (own, value) = (Arc::new(()), earlier.map_or(Tree::Given, |earlier| earlier.0));
        let built = next(Self(Tree::Argument(own.clone())));
        let replaced = built.map_leaves("", |leaf| match leaf {
            Tree::Argument(argument) if Arc::ptr_eq(argument, &own) => Ok(value.clone()),
            _ => Ok(leaf.clone()),
        });
        // Only a formula that is too long fails, and it does so again when it is lowered.
        replaced.unwrap_or(built)
    }

    /// The same formula, of what `replace` gives for each of its tensors. Tables stay as they are.
    pub(crate) fn map_tensors(
        &self,
        op: &'static str,
        replace: impl Fn(&Tensor) -> Result<Tensor>,
    ) -> Result<Self> {
        self.map_leaves(op, |leaf| match leaf {
            Tree::Leaf(Leaf::Tensor(tensor)) => replace(tensor).map(|tensor| Self::of(tensor).0),
            _ => Ok(leaf.clone()),
        })
    }

    /// Replaces all that is not a node. Shared nodes stay shared.
    fn map_leaves(&self, op: &'static str, replace: impl Fn(&Tree) -> Result<Tree>) -> Result<Self> {
        let Tree::Node(root) = &self.0 else { return replace(&self.0).map(Self) };
        let mut done = HashMap::<*const Node, Tree>::default();
        for node in root.in_order(op)? {
            let argument = |tree: &Tree| match tree {
                Tree::Node(own) => Ok(done[&own.id()].clone()),
                _ => replace(tree),
            };
            let arguments = node.arguments.iter().map(argument).collect::<Result<_>>()?;
            done.insert(
                node.id(),
                Tree::Node(Arc::new(Node { operation: node.operation.clone(), arguments })),
            );
        }
        Ok(Self(done[&root.id()].clone()))
    }
}

/// Only the last step, since a formula with shared parts may be astronomically long when written out.
impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Tree::Leaf(Leaf::Tensor(tensor)) => write!(f, "Expr({tensor:?})"),
            Tree::Leaf(Leaf::Scalar(scalar)) => write!(f, "Expr({scalar:?})"),
            Tree::Node(node) => write!(f, "Expr({}(..))", node.operation.name()),
            Tree::Argument(_) | Tree::Given => f.write_str("Expr(product)"),
        }
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Self {
        expr.clone()
    }
}

impl From<Tensor> for Expr {
    fn from(tensor: Tensor) -> Self {
        Self::of(tensor)
    }
}

impl From<&Tensor> for Expr {
    fn from(tensor: &Tensor) -> Self {
        Self::of(tensor)
    }
}

impl<T: Into<Scalar>> From<T> for Expr {
    fn from(scalar: T) -> Self {
        Self::of(scalar)
    }
}

/// A tensor or a scalar, as an operand of an elementwise op.
#[derive(Clone, Debug)]
pub struct Operand(pub(super) Leaf);

impl Operand {
    /// The tensor, or else the scalar.
    pub(crate) fn tensor(&self) -> Result<&Tensor, Scalar> {
        match &self.0 {
            Leaf::Tensor(tensor) => Ok(tensor),
            Leaf::Scalar(scalar) => Err(*scalar),
        }
    }
}

impl From<Tensor> for Operand {
    fn from(tensor: Tensor) -> Self {
        Self(Leaf::Tensor(tensor))
    }
}

impl From<&Tensor> for Operand {
    fn from(tensor: &Tensor) -> Self {
        tensor.clone().into()
    }
}

impl<T: Into<Scalar>> From<T> for Operand {
    fn from(scalar: T) -> Self {
        Self(Leaf::Scalar(scalar.into()))
    }
}
