//! Lowers a formula's graph, so that each node is computed once and each tensor is read once.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::exact::{Exact, is_exact_anyway};
use super::expr::{Leaf, Node, Operation, Tree};
use super::input::{BROADCAST_RULE, broadcast_together};
use super::lookup::Table;
use super::lower::{Lowering, Term};
use super::needs::{Needs, Root};
use super::repeat::{LoopId, nodes_for_loop_bodies};
use crate::layout::{Layout, Shape, broadcast_shapes};
use crate::{DType, Error, Result, Tensor};

/// What tells one view from another: its storage's address, its layout and its dtype.
pub(super) type ViewKey<'a> = (usize, &'a Layout, DType);

pub(super) fn view_key(tensor: &Tensor) -> ViewKey<'_> {
    (Arc::as_ptr(&tensor.storage).addr(), &tensor.layout, tensor.dtype)
}

/// What has been lowered so far.
pub(super) struct Walk<'l, 'a> {
    pub lowering: &'l mut Lowering<'a>,
    /// The value of each node in its own dtype.
    pub own: HashMap<*const Node, Term<'a>>,
    exact: HashMap<(*const Node, DType), Exact<'a>>,
    pub read: HashMap<ViewKey<'a>, Term<'a>>,
    pub tables: HashMap<ViewKey<'a>, Table>,
    /// The variables of each loop.
    pub states: HashMap<LoopId, Vec<Term<'a>>>,
    /// The loop that is being lowered, or was last.
    pub current_loop: Option<LoopId>,
}

impl<'a> Lowering<'a> {
    /// The value of each result of `whole`. `chosen` has their dtypes, if the caller chose them.
    pub(super) fn walk(&mut self, whole: &'a Tree, chosen: &[DType]) -> Result<SmallVec<[Term<'a>; 1]>> {
        let Tree::Node(last) = whole else { return Ok([self.leaf(whole)?].into()) };
        let mut nodes = last.scheduled(self.op)?;
        let in_bodies = nodes_for_loop_bodies(&nodes, self.op)?;
        let mut trees = std::slice::from_ref(whole);
        if let Operation::Results = last.operation {
            trees = &last.arguments;
            nodes.pop();
        }
        let root = |(nth, tree)| Root { tree, chosen: chosen.get::<usize>(nth).copied() };
        let roots = SmallVec::<[Root; 1]>::from_iter(trees.iter().enumerate().map(root));
        let needs = Needs::of_each(&nodes, &roots, &in_bodies);

        let (own, exact, read, tables, states) = Default::default();
        let mut walk = Walk { lowering: self, own, exact, read, tables, states, current_loop: None };
        for &node in &nodes {
            let need = needs.as_ref().map(|needs| &needs[&node.id()]);
            if need.is_none_or(|need| need.own) {
                // A chosen dtype reaches `add`, `sub` and `mul` through their exact tree instead.
                let root = roots.iter().find(|root| root.node().map(Node::id) == Some(node.id()));
                walk.lower(
                    node,
                    root.filter(|root| root.exact_dtype().is_none()).and_then(|root| root.chosen),
                )?;
            }
            for &dtype in need.iter().flat_map(|need| &need.exact) {
                walk.lower_exactly(node, dtype)?;
            }
        }
        let terms = roots.iter().map(|root| {
            let value = walk.exact_term(root.tree, root.chosen)?;
            walk.lowering.exact_value(value)
        });
        let terms = terms.collect::<Result<_>>()?;
        if broadcast_together(&self.inputs, self.op).is_err() {
            check_each_shape(&last.in_order(self.op)?)?;
        }
        Ok(terms)
    }

    fn leaf(&self, tree: &'a Tree) -> Result<Term<'a>> {
        match (tree, self.given) {
            (Tree::Leaf(leaf), _) => Ok(leaf.into()),
            (Tree::Given, Some(given)) => Ok(given),
            _ => Err(Error::EscapedArgument { op: self.op }),
        }
    }
}

impl<'a> Walk<'_, 'a> {
    /// The value of `tree`, which has been lowered if it is a node.
    pub fn term(&mut self, tree: &'a Tree) -> Result<Term<'a>> {
        match tree {
            Tree::Node(node) => Ok(self.own[&node.id()]),
            Tree::Leaf(Leaf::Tensor(tensor)) => Ok(*self
                .read
                .entry(view_key(tensor))
                .or_insert_with(|| self.lowering.read(Term::Tensor(tensor)))),
            _ => self.lowering.leaf(tree),
        }
    }

    /// [`Self::term`], as a part of a tree that is exact in `chosen`.
    fn exact_term(&mut self, tree: &'a Tree, chosen: Option<DType>) -> Result<Exact<'a>> {
        let key = if let Tree::Node(node) = tree { chosen.map(|dtype| (node.id(), dtype)) } else { None };
        match key.and_then(|key| self.exact.get(&key)) {
            Some(&exact) => Ok(exact),
            None => self.term(tree).map(Exact::from),
        }
    }

    /// Lowers `node` in its own dtype, once its arguments have been. `chosen` is its result's dtype, if it is a result.
    pub fn lower(&mut self, node: &'a Node, chosen: Option<DType>) -> Result<()> {
        let term = match &node.operation {
            &Operation::Repeat { id, limit } => return self.repeat(node, id, limit),
            &Operation::Variable(id, part) => self.variable(id, part)?,
            &Operation::Final(part) => self.final_state(node, part)?,
            operation => {
                let terms = node
                    .arguments
                    .iter()
                    .map(|tree| self.term(tree))
                    .collect::<Result<SmallVec<[Term; 3]>>>()?;
                match operation {
                    Operation::Lookup { table, has_fill } => {
                        self.lookup(operation.name(), table, &terms, *has_fill)?
                    }
                    _ => self.lowering.operation(operation, &terms, chosen)?,
                }
            }
        };
        self.own.insert(node.id(), term);
        Ok(())
    }

    fn lower_exactly(&mut self, node: &'a Node, dtype: DType) -> Result<()> {
        let Some(function) = node.operation.wrapping() else { return Ok(()) };
        let arguments = node.arguments.iter().map(|tree| self.exact_term(tree, Some(dtype)));
        let arguments: SmallVec<[Exact; 3]> = arguments.collect::<Result<_>>()?;
        if !is_exact_anyway(function, &arguments, dtype) {
            let exact = self.lowering.exact_node(function, &arguments, dtype)?;
            self.exact.insert((node.id(), dtype), exact);
        } else if !self.own.contains_key(&node.id()) {
            self.lower(node, None)?;
        }
        Ok(())
    }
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
