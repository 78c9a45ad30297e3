//! `repeat`: a loop inside a formula.

use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::{HashMap, HashSet};

use super::expr::{Expr, Leaf, Node, Operation, Tree};
use super::lower::Term;
use super::walk::{Walk, view_key};
use crate::kernel::Source;
use crate::{DType, Error, Result};

const OP: &str = "repeat";
/// The highest limit. A loop that long is some 20,000 dispatches, whether or not its elements go on.
const MAX_LIMIT: usize = 1 << 30;

/// Tells one loop's variables from another's. A loop that is built inside another's closure has the larger.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct LoopId(u64);

/// # Loops
impl Expr {
    /// A loop that each element runs alone. `step` takes the state, and gives a bool and the next state. At most
    /// `limit` times, and while that bool is true, the state becomes the next one. This returns the last state.
    ///
    /// `step` is called once, to build the loop. Each part of the state keeps the dtype of its start, and floats stay
    /// in f32. A scalar start is an f32, an i64 or a bool. The shape is that of everything in the loop, broadcast
    /// together. A step that is not taken checks no index.
    ///
    /// Work is planned as if every element took `limit` steps, and is cut to fit the device's watchdog. So a limit
    /// far above the need costs dispatches.
    ///
    /// Running it gives [`Error::StateDType`] where a step changes a dtype, [`Error::DTypeMismatch`] for a
    /// condition that is not a bool, [`Error::NestedLoop`], [`Error::EscapedVariable`], and [`Error::LoopLimit`]
    /// above 2^30.
    ///
    /// ```
    /// # use widetile::{Expr, Gpu, Tensor};
    /// # let gpu = Gpu::new()?;
    /// let first = Tensor::from_slice(&gpu, &[1, 6, 27], &[3])?;
    /// let [_, steps] = Expr::repeat(1000, [first.expr(), 0.into()], |[n, steps]| {
    ///     let next = (&n & 1).eq(1).if_else(&n * 3 + 1, &n >> 1);
    ///     (n.gt(1), [next, steps + 1])
    /// });
    /// assert_eq!(steps.run()?.to_vec::<i64>()?, [0, 8, 111]);
    /// # Ok::<(), widetile::Error>(())
    /// ```
    pub fn repeat<const N: usize>(
        limit: usize,
        start: [Self; N],
        step: impl FnOnce([Self; N]) -> (Self, [Self; N]),
    ) -> [Self; N] {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = LoopId(NEXT_ID.fetch_add(1, Ordering::Relaxed));
        let (goes_on, next) = step(std::array::from_fn(|part| Self::node(Operation::Variable(id, part), [])));
        let whole =
            Self::node(Operation::Repeat { id, limit }, start.into_iter().chain([goes_on]).chain(next));
        std::array::from_fn(|part| Self::node(Operation::Final(part), [whole.clone()]))
    }
}

/// Those of `nodes`, which are in order, that a loop cannot compute before it starts: they depend on its variables, or
/// check an index. This also refuses a variable that is used outside its own loop.
pub(super) fn nodes_for_loop_bodies(nodes: &[&Node], op: &'static str) -> Result<HashSet<*const Node>> {
    let mut in_bodies = HashSet::default();
    if !nodes.iter().any(|node| matches!(node.operation, Operation::Repeat { .. } | Operation::Variable(..)))
    {
        return Ok(in_bodies);
    }
    // The outermost loop whose variables a node depends on.
    let mut varies_with = HashMap::<*const Node, LoopId>::default();
    for (index, node) in nodes.iter().enumerate() {
        let loop_of = |tree: &Tree| {
            if let Tree::Node(node) = tree { varies_with.get(&node.id()).copied() } else { None }
        };
        let outermost = node.arguments.iter().filter_map(loop_of).min();
        match node.operation {
            Operation::Variable(id, _) => _ = varies_with.insert(node.id(), id),
            Operation::Repeat { id, .. } => {
                let Some(other) = outermost.filter(|&other| other != id) else { continue };
                let is_around =
                    |later: &&Node| matches!(later.operation, Operation::Repeat { id, .. } if id == other);
                let is_nested = nodes[index..].iter().any(is_around);
                return Err(if is_nested {
                    Error::NestedLoop { op: OP }
                } else {
                    Error::EscapedVariable { op }
                });
            }
            _ => varies_with.extend(outermost.map(|id| (node.id(), id))),
        }
        let must_wait =
            matches!(node.operation, Operation::Variable(..) | Operation::Lookup { has_fill: false, .. });
        if must_wait || node.inner_arguments().any(|argument| in_bodies.contains(&argument.id())) {
            in_bodies.insert(node.id());
        }
    }
    match nodes.last() {
        Some(root) if varies_with.contains_key(&root.id()) => Err(Error::EscapedVariable { op }),
        _ => Ok(in_bodies),
    }
}

impl<'a> Walk<'_, 'a> {
    /// Lowers a loop. All that it can compute before it starts has been lowered.
    pub(super) fn repeat(&mut self, node: &'a Node, id: LoopId, limit: usize) -> Result<()> {
        if limit > MAX_LIMIT {
            return Err(Error::LoopLimit { op: OP, limit, most: MAX_LIMIT });
        }
        let (starts, rest) = node.arguments.split_at(node.arguments.len() / 2);
        let (condition, nexts) = (&rest[0], &rest[1..]);
        let [before_test, after_test] = self.body(condition, nexts)?;
        let body = || before_test.iter().chain(&after_test);
        self.read_before_loop(body().flat_map(|node| &node.arguments).chain(rest))?;

        let mut firsts = Vec::new();
        for start in starts {
            let start = self.term(start)?;
            firsts.push((self.state_value(start, start.dtype())?, start.dtype()));
        }
        let formula = &mut self.lowering.formula;
        let (limit, first_step) = (formula.scalar(limit as u64, DType::U32), formula.steps.len() as u32);
        let declare = |&(first, dtype): &(u32, DType)| {
            (formula.push(Source::Variable, &[first], dtype.accumulator()), dtype)
        };
        let variables = Vec::from_iter(firsts.iter().map(declare));
        let term = |&(index, dtype): &(u32, DType)| Term::Step {
            index,
            dtype,
            is_exact: !matches!(dtype, DType::F16 | DType::BF16),
        };
        self.states.insert(id, variables.iter().map(term).collect());
        self.current_loop = Some(id);
        formula.push(Source::Loop, &[limit], DType::U32);

        before_test.iter().try_for_each(|node| self.lower(node, None))?;
        let goes_on = self.term(condition)?;
        if goes_on.dtype() != DType::Bool {
            return Err(Error::dtypes(OP, DType::Bool, goes_on.dtype()));
        }
        let goes_on = self.lowering.value(goes_on, DType::Bool)?;
        self.lowering.formula.push(Source::While, &[goes_on], DType::U32);

        after_test.iter().try_for_each(|node| self.lower(node, None))?;
        let mut assignments = Vec::new();
        for (part, (next, &(variable, start))) in nexts.iter().zip(&variables).enumerate() {
            let next = self.term(next)?;
            // As beside a tensor, a scalar takes the state's dtype.
            let adapts = next.scalar().is_some() && start.accept(next.dtype(), OP).is_ok();
            if next.dtype() != start && !adapts {
                return Err(Error::StateDType { op: OP, part, start, next: next.dtype() });
            }
            assignments.push(([variable, self.state_value(next, start)?], start.accumulator()));
        }
        for (arguments, kind) in assignments {
            self.lowering.formula.push(Source::Assign, &arguments, kind);
        }
        self.lowering.formula.push(Source::End, &[], DType::U32);

        body().for_each(|node| _ = self.own.remove(&node.id()));
        self.tables.values_mut().for_each(|table| table.forget_from(first_step));
        Ok(())
    }

    /// The nodes that have yet to be lowered, in order: those of the `condition`, and the others of `nexts`.
    fn body(&self, condition: &'a Tree, nexts: &'a [Tree]) -> Result<[Vec<&'a Node>; 2]> {
        let (mut body, mut seen) = ([Vec::new(), Vec::new()], HashSet::default());
        for (half, tree) in [(0, condition)].into_iter().chain(nexts.iter().map(|next| (1, next))) {
            let is_new = |node: &Node| !self.own.contains_key(&node.id()) && !seen.contains(&node.id());
            if let Tree::Node(root) = tree
                && is_new(root)
            {
                let nodes = root.depth_first(OP, |node| is_new(node).then_some(0))?;
                seen.extend(nodes.iter().map(|node| node.id()));
                body[half].extend(nodes);
            }
        }
        Ok(body)
    }

    /// Copies the tensors among `trees` into values. A loop that is cut then finds them all in one binding of scratch.
    fn read_before_loop(&mut self, trees: impl Iterator<Item = &'a Tree>) -> Result<()> {
        for tree in trees {
            if let Tree::Leaf(Leaf::Tensor(tensor)) = tree
                && let Term::Step { index, dtype, .. } = self.term(tree)?
                && self.lowering.formula.steps[index as usize].is_leaf()
            {
                self.read.insert(view_key(tensor), Term::exact(self.lowering.formula.copy(index), dtype));
            }
        }
        Ok(())
    }

    /// The step that holds `term` as a part of the state of `dtype`.
    fn state_value(&mut self, term: Term<'a>, dtype: DType) -> Result<u32> {
        term.scalar().map(|scalar| scalar.bits(dtype, "the state", OP)).transpose()?;
        self.lowering.value(term, dtype)
    }

    /// A part of the state as a step finds it. It is a copy, so that the parts can be assigned in any order.
    pub(super) fn variable(&mut self, id: LoopId, part: usize) -> Result<Term<'a>> {
        match self.states.get(&id).filter(|_| self.current_loop == Some(id)).map(|state| state[part]) {
            Some(Term::Step { index, dtype, is_exact }) => {
                Ok(Term::Step { index: self.lowering.formula.copy(index), dtype, is_exact })
            }
            _ => Err(Error::EscapedVariable { op: self.lowering.op }),
        }
    }

    /// A part of the state after the loop that is the argument of `node`.
    pub(super) fn final_state(&self, node: &Node, part: usize) -> Result<Term<'a>> {
        match node.inner_arguments().next().map(|whole| &whole.operation) {
            Some(Operation::Repeat { id, .. }) => Ok(self.states[id][part]),
            _ => Err(Error::Internal { op: OP, invariant: "a final state follows its loop" }),
        }
    }
}
