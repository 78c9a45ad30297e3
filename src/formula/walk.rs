//! Lowers a formula's graph, so that each node is computed once and each tensor is read once.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::exact::{Exact, exact_dtype, is_exact_anyway};
use super::expr::{Leaf, Node, Operation, Tree};
use super::input::{BROADCAST_RULE, broadcast_together};
use super::lookup::Table;
use super::lower::{Lowering, Term};
use super::repeat::{LoopId, nodes_for_loop_bodies};
use crate::layout::{Layout, Shape, broadcast_shapes};
use crate::{DType, Error, Result, Tensor};

/// What tells one view from another: its storage's address, its layout and its dtype.
pub(super) type ViewKey<'a> = (usize, &'a Layout, DType);

pub(super) fn view_key(tensor: &Tensor) -> ViewKey<'_> {
    (Arc::as_ptr(&tensor.storage).addr(), &tensor.layout, tensor.dtype)
}

/// How a node is needed outside loops. One that is shared may be needed in several ways, and is computed in each.
#[derive(Clone, Default)]
struct Needs {
    /// In its own dtype.
    own: bool,
    /// As a part of the exact trees that end in results of these dtypes.
    exact: SmallVec<[DType; 1]>,
}

impl Needs {
    /// Notes that `node` is needed, by an exact tree of this dtype if there is one.
    fn add(&mut self, node: &Node, exact: Option<DType>) {
        match exact.filter(|_| node.operation.wrapping().is_some()) {
            Some(dtype) if self.exact.contains(&dtype) => {}
            Some(dtype) => self.exact.push(dtype),
            None => self.own = true,
        }
    }

    /// For `nodes` in order. A loop computes those of `in_bodies` itself.
    fn of_each(
        nodes: &[&Node],
        results: &[(&Tree, Option<DType>)],
        in_bodies: &HashSet<*const Node>,
    ) -> HashMap<*const Node, Self> {
        let mut needs = HashMap::<_, Self>::default();
        for &(tree, chosen) in results {
            if let Tree::Node(node) = tree {
                needs.entry(node.id()).or_default().add(node, exact_dtype(chosen));
            }
        }
        for node in nodes.iter().rev() {
            let Self { own, exact } = needs.entry(node.id()).or_default().clone();
            // A loop's later arguments are in its body, and so are those of a node that nothing outside needs.
            let starts = if let Operation::Repeat { .. } = node.operation {
                node.arguments.len() / 2
            } else {
                usize::MAX
            };
            for (nth, tree) in node.arguments.iter().enumerate() {
                let Tree::Node(argument) = tree else { continue };
                let (need, is_in_body) =
                    (needs.entry(argument.id()).or_default(), nth >= starts || (!own && exact.is_empty()));
                exact.iter().for_each(|&dtype| need.add(argument, Some(dtype)));
                // A loop's body computes the nodes of `in_bodies` itself, and needs any other to be ready.
                need.own |= if is_in_body { !in_bodies.contains(&argument.id()) } else { own };
            }
        }
        needs
    }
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
    /// The value of each result of `root`. `chosen` has their dtypes, if the caller chose them.
    pub(super) fn walk(&mut self, root: &'a Tree, chosen: &[DType]) -> Result<SmallVec<[Term<'a>; 1]>> {
        let Tree::Node(node) = root else { return Ok([self.leaf(root)?].into()) };
        let mut nodes = node.scheduled(self.op)?;
        let (in_bodies, all) = (nodes_for_loop_bodies(&nodes, self.op)?, nodes.len());
        let trees = if let Operation::Results = node.operation {
            &node.arguments
        } else {
            std::slice::from_ref(root)
        };
        let results = SmallVec::<[_; 1]>::from_iter(
            trees.iter().zip(0..).map(|(tree, nth)| (tree, chosen.get(nth).copied())),
        );
        nodes.truncate(all - usize::from(matches!(node.operation, Operation::Results)));
        // Most formulas have no exact tree and no loop, and need every node in its own dtype.
        let is_exact = |&(tree, chosen): &(&Tree, _)| matches!(tree, Tree::Node(node) if node.operation.wrapping().and(exact_dtype(chosen)).is_some());
        let needs = (results.iter().any(is_exact) || !in_bodies.is_empty())
            .then(|| Needs::of_each(&nodes, &results, &in_bodies));

        let (own, exact, read, tables, states) = Default::default();
        let mut walk = Walk { lowering: self, own, exact, read, tables, states, current_loop: None };
        for &node in &nodes {
            let need = needs.as_ref().map(|needs| &needs[&node.id()]);
            if need.is_none_or(|need| need.own) {
                let is_it = |tree: &Tree| matches!(tree, Tree::Node(result) if result.id() == node.id());
                walk.lower(
                    node,
                    results.iter().find(|(tree, _)| is_it(tree)).and_then(|&(_, chosen)| chosen),
                )?;
            }
            need.iter()
                .flat_map(|need| &need.exact)
                .try_for_each(|&dtype| walk.lower_exactly(node, dtype))?;
        }
        let terms = results.iter().map(|&(tree, chosen)| {
            let value = walk.exact_term(tree, chosen)?;
            walk.lowering.exact_value(value)
        });
        let terms = terms.collect::<Result<_>>()?;
        if broadcast_together(&self.inputs, self.op).is_err() {
            check_each_shape(&node.in_order(self.op)?)?;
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
                    // A chosen dtype reaches `add`, `sub` and `mul` through their exact tree.
                    _ => self.lowering.operation(
                        operation,
                        &terms,
                        chosen.filter(|&dtype| operation.wrapping().and(exact_dtype(Some(dtype))).is_none()),
                    )?,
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
