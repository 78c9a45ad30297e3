use widetile::{DType, Expr};

use super::{Target, lasting_factor, run_on};
use crate::support::assert_refused;
use crate::support::draw::{Draw, for_seeds};
use crate::support::lines::{Norm, Reduction};
use crate::support::numbers::{Expected, FLOATS, Number, ROUNDING, may_give};
use crate::support::reference::Array;
use crate::support::views::Placed;

#[test]
fn every_reduction() {
    for_seeds(24, check_reduction);
}

#[test]
fn every_normalisation() {
    for_seeds(14, check_normalisation);
}

/// Some of the axes of `shape`, and their names in any order.
fn axes(draw: &mut Draw, shape: &[usize]) -> (Vec<usize>, Vec<isize>) {
    let rank = shape.len();
    let one = draw.rng.usize(..rank.max(1));
    let is_single = draw.rng.bool();
    let axes =
        Vec::from_iter((0..rank).filter(|&axis| if is_single { axis == one } else { !draw.one_in(3) }));
    let mut named = Vec::from_iter(axes.iter().map(|&axis| axis as isize - draw.pick(&[0, rank as isize])));
    draw.rng.shuffle(&mut named);
    (axes, named)
}

/// `x`, or sometimes `x` plus tensors and lookups that broadcast to it, which may be more than a kernel can bind.
/// Its values are those of a formula: integers wrap, and floats stay in f32.
fn input(draw: &mut Draw, mut x: Array) -> (Placed, Expr, Array) {
    let placed = draw.place(&x);
    let mut formula = placed.tensor.expr();
    for _ in 0..draw.pick(&[0, 0, 0, 0, 1, 1, 2, 8]) {
        let (other, terms) = if draw.one_in(3) {
            let found = super::gathers_and_loops::lookup(draw, &x.shape, x.dtype, false);
            (found.expr, found.values)
        } else {
            let shape = draw.within(&x.shape);
            let other = Array::from_fn(&shape, x.dtype, |_| draw.number(x.dtype, DType::F32));
            (draw.place(&other).tensor.expr(), other.spread(&x.shape))
        };
        formula = formula + other;
        for (value, term) in x.values.iter_mut().zip(terms) {
            *value = match term {
                Number::Real(term) => Number::Real(value.real() + term).cast(DType::F32),
                Number::Whole(term) => Number::Whole(value.whole() + term).cast(x.dtype),
            };
        }
    }
    (placed, formula, x)
}

pub async fn check_reduction(draw: &mut Draw) {
    let (reduction, shape, dtype) = (draw.pick(&Reduction::ALL), draw.shape(), draw.dtype());
    let default = reduction.dtype(dtype);
    let result = draw.dtype_near(default);
    let (formula, x) = match reduction {
        Reduction::Prod => {
            let x = Array::from_fn(&shape, dtype, |_| lasting_factor(draw, dtype, result));
            (draw.place(&x).tensor.expr(), x)
        }
        // Most lines would otherwise have the same answer.
        Reduction::Any | Reduction::All => {
            let (rarity, usual) = (draw.pick(&[3, 100, 50_000]), reduction == Reduction::All);
            let x = Array::from_fn(&shape, dtype, |_| Number::Whole((draw.one_in(rarity) != usual).into()));
            (draw.place(&x).tensor.expr(), x)
        }
        _ => {
            let computed_in = if default.is_float() { default } else { result };
            let x = draw.array(&shape, dtype, computed_in);
            let (_, formula, x) = input(draw, x);
            (formula, x)
        }
    };
    let ((axes, named), keeps_dims) = (axes(draw, &shape), draw.one_in(3));
    let op = reduction.of(formula, &named);
    let op = if keeps_dims { op.keep_dims() } else { op };
    draw.tell(&op);

    let len = |axis: usize| if axes.contains(&axis) { keeps_dims.then_some(1) } else { Some(shape[axis]) };
    let kept = Vec::from_iter((0..shape.len()).filter_map(len));
    let target = Target::draw(draw, &kept, result, default != result, None);
    let made = run_on!(draw, op, &target);
    if reduction.picks_an_element() && axes.iter().any(|&axis| shape[axis] == 0) {
        return assert_refused!(made, EmptyAxis);
    }
    if !may_give(if matches!(reduction, Reduction::Sum | Reduction::Prod) { dtype } else { default }, result)
    {
        return assert_refused!(made, ResultDType);
    }
    let last = axes.iter().map(|&axis| shape[axis] as i128).product::<i128>() - 1;
    let loses_an_index = (0..=last).any(|index| Number::Whole(index).cast(result).whole() != index);
    if matches!(reduction, Reduction::ArgMax | Reduction::ArgMin) && loses_an_index {
        return assert_refused!(made, ScalarValue, "the last index");
    }
    target.check(made, &kept, result, &reduction.expected(&x, &axes, result)).await;
}

pub async fn check_normalisation(draw: &mut Draw) {
    let (norm, shape, dtype) = (draw.pick(&Norm::ALL), draw.shape(), draw.pick(&FLOATS));
    let result = if draw.one_in(4) { draw.pick(&FLOATS) } else { dtype };
    let x = draw.array(&shape, dtype, result);
    let ((placed, formula, x), (axes, named)) = (input(draw, x), axes(draw, &shape));
    let (mut op, mut expected) = (norm.of(formula, &named), norm.expected(&x, &axes));
    for is_weight in [true, false] {
        if matches!(norm, Norm::Softmax | Norm::LogSoftmax) || draw.rng.bool() {
            continue;
        }
        let (own_shape, own) = (draw.within(&shape), draw.dtype_near(dtype));
        let option = Array::from_fn(&own_shape, own, |_| draw.number(own, result));
        let tensor = draw.place(&option).tensor;
        op = if is_weight { op.weight(&tensor) } else { op.bias(&tensor) };
        for (so_far, given) in expected.iter_mut().zip(option.spread(&shape)) {
            let (factor, term) = if is_weight { (given.real(), 0.0) } else { (1.0, given.real()) };
            let value = so_far.value.real() * factor + term;
            *so_far = Expected::near(value, so_far.slack * factor.abs() + ROUNDING * value.abs());
        }
    }
    draw.tell(&op);
    let target = Target::draw(draw, &shape, result, dtype != result, Some(&placed));
    let made = run_on!(draw, op, &target);
    target.check(made, &shape, result, &expected).await;
}
