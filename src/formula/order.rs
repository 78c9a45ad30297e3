//! The order in which a formula's nodes are computed.

use foldhash::{HashMap, HashSet};

use super::expr::Node;
use crate::{Error, Result};

/// The most functions and casts in one formula.
const MAX_OPERATIONS: usize = 4096;
/// In a formula of no more nodes than this, any order keeps few values live.
const FEW_NODES: usize = 64;

impl Node {
    /// Each node that this one needs, once and after its own arguments, and then this one.
    pub fn in_order(&self, op: &'static str) -> Result<Vec<&Self>> {
        self.depth_first(op, |_| Some(0))
    }

    /// [`Self::in_order`], with few values live at any point, since a cut has to store them all. As in Sethi and
    /// Ullman's method, the argument that takes the most work comes first.
    pub fn scheduled(&self, op: &'static str) -> Result<Vec<&Self>> {
        let nodes = self.in_order(op)?;
        if nodes.len() <= FEW_NODES {
            return Ok(nodes);
        }
        // A bit for each node that a node depends on.
        let mut cones = HashMap::<*const Self, Vec<u64>>::default();
        for (index, node) in nodes.iter().enumerate() {
            let mut cone = vec![0; index / 64 + 1];
            cone[index / 64] = 1 << (index % 64);
            for argument in node.inner_arguments() {
                cone.iter_mut().zip(&cones[&argument.id()]).for_each(|(own, other)| *own |= other);
            }
            cones.insert(node.id(), cone);
        }
        self.depth_first(op, |node| Some(cones[&node.id()].iter().map(|word| word.count_ones()).sum()))
    }

    /// A post-order walk that takes the argument with the highest `priority` first, and skips those that have none. It
    /// keeps a stack of its own, which a long chain cannot overflow.
    pub fn depth_first(
        &self,
        op: &'static str,
        priority: impl Fn(&Self) -> Option<u32>,
    ) -> Result<Vec<&Self>> {
        let (mut order, mut path, mut seen) = (Vec::new(), vec![self], HashSet::default());
        while let Some(&node) = path.last() {
            if order.len() + path.len() > MAX_OPERATIONS {
                return Err(Error::FormulaSize { op, limit: MAX_OPERATIONS });
            }
            let unseen = node.inner_arguments().filter(|argument| !seen.contains(&argument.id()));
            let ranked = unseen.filter_map(|argument| Some((priority(argument)?, argument)));
            match ranked.min_by_key(|&(priority, _)| std::cmp::Reverse(priority)) {
                Some((_, argument)) => {
                    seen.insert(argument.id());
                    path.push(argument);
                }
                None => order.extend(path.pop()),
            }
        }
        Ok(order)
    }
}
