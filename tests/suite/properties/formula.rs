//! Random formulas. Inner steps are those with an exact answer, so that the reference can follow them; the
//! last may be any function.

use std::rc::Rc;

use widetile::DType::{self, *};
use widetile::Expr;

use super::Target;
use super::gathers_and_loops::{lookup, loop_result};
use crate::support::assert_refused;
use crate::support::draw::{Draw, for_seeds};
use crate::support::functions::{FUNCTIONS, Function};
use crate::support::numbers::{Expected, Number, may_give, order, promote, range};
use crate::support::reference::broadcast;
use crate::support::views::Placed;

const COMPARISONS: [&str; 6] = ["eq", "ne", "lt", "le", "gt", "ge"];

/// A formula and its values over the whole shape. Floats are f32, whatever the dtype.
#[derive(Clone)]
pub struct Node {
    pub expr: Expr,
    /// `None` for a scalar.
    pub dtype: Option<DType>,
    shape: Vec<usize>,
    pub values: Vec<Number>,
    slacks: Vec<f64>,
    /// Its function and arguments, if it is an `add`, a `sub` or a `mul`.
    tree: Option<Rc<(&'static str, Vec<Node>)>>,
}

impl Node {
    /// One that the reference does not look into.
    pub fn given(expr: Expr, dtype: DType, shape: &[usize], values: Vec<Number>) -> Self {
        Self { expr, dtype: Some(dtype), shape: shape.into(), values, slacks: vec![], tree: None }
    }

    pub fn expected(&self) -> Vec<Expected> {
        let expected = |(index, &value): (usize, &Number)| match value {
            Number::Real(value) => Expected::near(value, self.slacks.get(index).copied().unwrap_or(0.0)),
            whole => Expected::exactly(whole),
        };
        self.values.iter().enumerate().map(expected).collect()
    }

    fn at(&self, index: usize) -> Number {
        self.values[index % self.values.len()]
    }

    /// Its value as a part of the tree that ends in a result of the `chosen` dtype. An integer that is too large for
    /// a float result to be exact gives `None`.
    fn exact(&self, index: usize, chosen: DType) -> Option<Number> {
        let Some((name, arguments)) = self.tree.as_deref() else { return Some(self.at(index)) };
        let [a, b] = [arguments[0].exact(index, chosen)?, arguments[1].exact(index, chosen)?];
        if let (Number::Whole(a), Number::Whole(b)) = (a, b) {
            let value = match *name {
                "add" => a.wrapping_add(b),
                "sub" => a.wrapping_sub(b),
                _ => a.wrapping_mul(b),
            };
            let is_small = [a, b, value].iter().all(|number| number.unsigned_abs() < 1 << 61);
            return (is_small || !chosen.is_float()).then_some(Number::Whole(value));
        }
        let function = FUNCTIONS.iter().find(|function| function.name == *name)?;
        Some(Number::Real(function.real?(&[a, b].map(|number| number.cast(F32).real()))).cast(F32))
    }

    fn is_float(&self) -> bool {
        self.dtype.map_or_else(|| matches!(self.values[0], Number::Real(_)), DType::is_float)
    }
}

fn scalar(draw: &mut Draw) -> Node {
    let value = match draw.rng.u32(..4) {
        0 => Number::Real(draw.pick(&[0.5, -1.25, 0.1, 3.0])).cast(F32),
        _ => Number::Whole(draw.pick(&[0, 1, 1, 2, 3, 5, -1, -3, 300])),
    };
    Node {
        expr: value.scalar().into(),
        dtype: None,
        shape: vec![],
        values: vec![value],
        slacks: vec![],
        tree: None,
    }
}

/// The dtype that the function is computed in, or the name of its refusal.
fn working_dtype(function: &Function, arguments: &[Node]) -> Result<DType, &'static str> {
    let name = function.name;
    let promoting = match name {
        "if_else" if arguments[0].dtype != Some(Bool) => return Err("DTypeMismatch"),
        "if_else" => &arguments[1..],
        "lerp" => &arguments[..2],
        _ => arguments,
    };
    let mut typed = Vec::from_iter(promoting.iter().filter_map(|node| node.dtype));
    let is_float = promoting.iter().any(Node::is_float) || (function.whole.is_none() && name != "lerp");
    let has_integer = typed.iter().any(|dtype| !dtype.is_float());
    typed.retain(|dtype| dtype.is_float() == is_float);
    if COMPARISONS.contains(&name) && !is_float {
        return Ok(I64);
    }
    let first = typed.first().copied().unwrap_or(if is_float { F32 } else { I64 });
    let dtype = typed.into_iter().try_fold(first, promote).ok_or("Promotion")?;
    let has_scalar = promoting.iter().any(|node| node.dtype.is_none());
    let dtype = if dtype == Bool && has_scalar { I64 } else { dtype };
    let misfits =
        |node: &Node| node.dtype.is_none() && !is_float && !range(dtype).contains(&node.at(0).whole());
    let counts =
        ["neg", "sign", "square", "sub", "floor_div", "remainder", "pow", "shl", "shr"].contains(&name);
    if promoting.iter().any(misfits) {
        Err("ScalarValue")
    } else if (is_float && function.real.is_none())
        || (dtype == Bool && counts)
        || (name == "lerp" && (has_integer || !is_float))
    {
        Err("UnsupportedDType")
    } else {
        Ok(dtype)
    }
}

/// `None` if it is refused, as it should be.
fn call(function: &Function, arguments: &[Node], len: usize, chosen: Option<DType>) -> Option<Node> {
    let (name, expr) =
        (function.name, (function.formula)(&Vec::from_iter(arguments.iter().map(|node| node.expr.clone()))));
    let dtype = working_dtype(function, arguments).inspect_err(|refusal| {
        let error = expr.explain().unwrap_err();
        let variant = match error {
            widetile::Error::DTypeMismatch { .. } => "DTypeMismatch",
            widetile::Error::Promotion { .. } => "Promotion",
            widetile::Error::ScalarValue { .. } => "ScalarValue",
            widetile::Error::UnsupportedDType { .. } => "UnsupportedDType",
            // A `then` is checked only with its product.
            widetile::Error::EscapedArgument { .. } => return,
            _ => "another",
        };
        assert_eq!(variant, *refusal, "{name} gave {error}");
    });
    let dtype = dtype.ok()?;
    let is_comparison = COMPARISONS.contains(&name);
    let integer = arguments.iter().position(|node| node.dtype.is_some_and(|dtype| !dtype.is_float()));
    let result = if is_comparison || name.starts_with("is_") { Bool } else { dtype };
    let (mut values, mut slacks, mut reals, mut wholes) = (vec![], vec![], vec![], vec![]);
    for index in 0..len {
        let numbers = arguments.iter().map(|node| node.at(index));
        if let (true, true, Some(side)) = (is_comparison, dtype.is_float(), integer) {
            // The integer is not rounded, so their order stands in for the two.
            let (whole, float) = (arguments[side].at(index).whole(), &arguments[1 - side]);
            let real = float.dtype.map_or(float.at(index), |own| float.at(index).cast(own)).real();
            let mut pair = [order(whole, real).map_or(f64::NAN, |order| f64::from(order as i8)), 0.0];
            pair.swap(0, side);
            values.push(Number::Real(function.real.unwrap()(&pair)).cast(Bool));
        } else if dtype.is_float() {
            reals.clear();
            reals.extend(numbers.map(|number| number.cast(if is_comparison { dtype } else { F32 }).real()));
            let value = function.real.unwrap()(&reals);
            slacks.push(function.slack(&reals, value));
            values.push(Number::Real(value).cast(if result == Bool { Bool } else { F32 }));
        } else {
            wholes.clear();
            wholes.extend(numbers.map(Number::whole));
            let value = function.whole.unwrap()(&wholes);
            values.push(
                Number::Whole(if name == "not" && dtype == Bool { value & 1 } else { value }).cast(result),
            );
        }
    }
    let shape = broadcast(&Vec::from_iter(arguments.iter().map(|node| &node.shape[..])));
    let tree = ["add", "sub", "mul"].contains(&name).then(|| Rc::new((name, arguments.to_vec())));
    let node = Node { expr, dtype: Some(result), shape, values, slacks, tree };
    let Some(chosen) =
        chosen.filter(|&chosen| node.tree.is_some() && chosen != Bool && may_give(dtype, chosen))
    else {
        return Some(node);
    };
    let exact = |index| {
        node.exact(index, chosen).map(|value| if chosen.is_float() { value.cast(F32) } else { value })
    };
    Some(Node { dtype: Some(chosen), values: (0..len).map(exact).collect::<Option<_>>()?, ..node.clone() })
}

pub fn cast(node: &Node, dtype: DType) -> Node {
    let values = node.values.iter().map(|value| value.cast(dtype)).collect();
    Node::given(node.expr.clone().cast(dtype), dtype, &node.shape, values)
}

/// Draws steps on `nodes` until one is accepted. It takes the last of them, so that none is lost.
pub fn grow(
    draw: &mut Draw,
    nodes: &[Node],
    fresh: Option<&Node>,
    len: usize,
    last: Option<Option<DType>>,
) -> Node {
    loop {
        let newest = &nodes[nodes.len() - 1];
        if fresh.is_none() && draw.one_in(8) {
            let dtype = draw.dtype();
            draw.tell(("cast", dtype));
            return cast(newest, dtype);
        }
        let function = &FUNCTIONS[draw.rng.usize(..FUNCTIONS.len())];
        let mut arguments = Vec::from_iter([newest].into_iter().chain(fresh).cloned());
        if arguments.len() > function.arity {
            continue;
        }
        while arguments.len() < function.arity {
            arguments.push(if draw.rng.bool() {
                scalar(draw)
            } else {
                nodes[draw.rng.usize(..nodes.len())].clone()
            });
        }
        draw.rng.shuffle(&mut arguments);
        let Some(node) = call(function, &arguments, len, last.flatten()) else { continue };
        // A device may flush what is subnormal, and lerp's bound is for finite weights.
        let is_sure = |value: &Number| !(value.real() as f32).is_subnormal();
        let is_wild = |node: &Node| node.values.iter().any(|value| !(..1e18).contains(&value.real().abs()));
        let is_exact = node.slacks.iter().all(|&slack| slack == 0.0);
        if node.values.iter().all(is_sure)
            && (is_exact || last.is_some())
            && !(function.name == "lerp" && arguments.iter().any(is_wild))
        {
            draw.tell((function.name, Vec::from_iter(arguments.iter().map(|node| (&node.expr, node.dtype)))));
            return node;
        }
    }
}

/// A random tensor of `shape`, with its values over `full`.
pub fn leaf(draw: &mut Draw, shape: &[usize], full: &[usize], usual: DType) -> (Node, Placed) {
    // Small integers make shifts, powers and comparisons worth checking.
    let (dtype, reach) = (draw.dtype_near(usual), draw.pick(&[F32, I64]));
    let array = draw.array(shape, dtype, reach);
    let placed = draw.place(&array);
    (Node::given(placed.tensor.expr(), dtype, shape, array.spread(full)), placed)
}

/// `first`, and exact steps after it: so many that each take a new tensor, lookup or loop, and so many that take none.
pub fn chain(
    draw: &mut Draw,
    first: Node,
    full: &[usize],
    usual: DType,
    [mut tensors, mut steps]: [usize; 2],
) -> Vec<Node> {
    let mut nodes = vec![first];
    while tensors + steps > 0 {
        let fresh = (draw.rng.usize(..tensors + steps) < tensors).then(|| {
            let shape = draw.within(full);
            match draw.rng.u32(..12) {
                0 | 1 => lookup(draw, full, usual, false),
                2 => loop_result(draw, full, usual),
                _ => leaf(draw, &shape, full, usual).0,
            }
        });
        *(if fresh.is_some() { &mut tensors } else { &mut steps }) -= 1;
        let node = grow(draw, &nodes, fresh.as_ref(), full.iter().product(), None);
        nodes.extend(fresh.into_iter().chain([node]));
    }
    nodes
}

#[test]
fn formulas() {
    for_seeds(30, check_formula);
}

pub async fn check_formula(draw: &mut Draw) {
    let (full, usual) = (draw.shape(), draw.dtype());
    let len = full.iter().product::<usize>();
    let (first, placed) = leaf(draw, &full, &full, usual);
    let counts = [draw.pick(&[0, 1, 2, 2, 4, 9]), draw.rng.usize(..6)];
    let nodes = chain(draw, first, &full, usual, counts);

    let chosen = draw.one_in(4).then(|| draw.dtype());
    let root = grow(draw, &nodes, None, len, Some(chosen));
    let own = root.dtype.unwrap();
    let result = chosen.unwrap_or(own);
    let target = match Target::draw(draw, &full, result, false, Some(&placed)) {
        Target::New(_) if chosen.is_some() => Target::Into(draw.output(&full, result).into()),
        target => target,
    };
    let made = match &target {
        Target::New(_) => root.expr.run().map(Some),
        Target::Into(out) => {
            draw.tell(root.expr.explain_into(&out.tensor).map(|plan| plan.to_string()));
            root.expr.run_into(&out.tensor).map(|()| None)
        }
    };
    if !may_give(own, result) {
        return assert_refused!(made, ResultDType);
    }
    target.check(made, &root.shape, result, &root.expected()).await;
}
