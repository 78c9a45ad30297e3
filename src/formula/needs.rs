//! Which forms of each node a formula's results need.

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::exact::exact_dtype;
use super::expr::{Node, Operation, Tree};
use crate::DType;

/// One result of a formula, and its dtype if the caller chose one.
#[derive(Clone, Copy)]
pub(super) struct Root<'a> {
    pub tree: &'a Tree,
    pub chosen: Option<DType>,
}

impl<'a> Root<'a> {
    pub fn node(&self) -> Option<&'a Node> {
        if let Tree::Node(node) = self.tree { Some(node) } else { None }
    }

    /// The dtype of the exact tree that ends in it, if one does.
    pub fn exact_dtype(&self) -> Option<DType> {
        self.node()?.operation.wrapping().and(exact_dtype(self.chosen))
    }
}

/// How a node is needed outside loops. One that is shared may be needed in several ways, and is computed in each.
#[derive(Clone, Default)]
pub(super) struct Needs {
    /// In its own dtype.
    pub own: bool,
    /// As a part of the exact trees that end in results of these dtypes.
    pub exact: SmallVec<[DType; 1]>,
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

    /// For `nodes` in order. A loop computes those of `in_bodies` itself. Most formulas have no exact tree and no loop,
    /// and need every node in its own dtype, which gives `None`.
    pub fn of_each(
        nodes: &[&Node],
        roots: &[Root],
        in_bodies: &HashSet<*const Node>,
    ) -> Option<HashMap<*const Node, Self>> {
        if in_bodies.is_empty() && roots.iter().all(|root| root.exact_dtype().is_none()) {
            return None;
        }
        let mut needs = HashMap::<_, Self>::default();
        for (node, root) in roots.iter().filter_map(|root| Some((root.node()?, root))) {
            needs.entry(node.id()).or_default().add(node, root.exact_dtype());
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
        Some(needs)
    }
}
