use widetile::ops::Elementwise;
use widetile::{DType, Operand};

use super::{Target, factor, run_on};
use crate::support::assert_refused;
use crate::support::draw::{Draw, for_seeds};
use crate::support::indexing::exactly;
use crate::support::numbers::{Expected, FLOATS, Number, may_give, promote};
use crate::support::reference::{self, Array, broadcast};

/// A tensor, or sometimes a scalar that stands for one of `dtype`.
fn operand(
    draw: &mut Draw,
    shape: &[usize],
    dtype: DType,
    result: DType,
    may_be_scalar: bool,
) -> (Array, Operand) {
    if may_be_scalar && draw.one_in(4) {
        // A scalar is applied at the working precision, whatever the tensor's.
        let working = if dtype.is_float() { DType::F32 } else { dtype };
        let array = Array::from_fn(&[], working, |_| draw.number(working, result));
        draw.tell(array.values[0]);
        let value = array.values[0];
        // An integer would stand for an i64 beside a bool.
        let scalar = if dtype == DType::Bool { (value.real() != 0.0).into() } else { value.scalar() };
        return (array, scalar.into());
    }
    let shape = draw.within(shape);
    let array = draw.array(&shape, dtype, result);
    let tensor = draw.place(&array).tensor;
    (array, tensor.into())
}

#[test]
fn add_sub_and_mul() {
    for_seeds(60, check_arithmetic);
}

pub async fn check_arithmetic(draw: &mut Draw) {
    let (kind, full, a_dtype) = (draw.pick(&["add", "sub", "mul"]), draw.shape(), draw.dtype());
    let b_dtype = draw.dtype_near(a_dtype);
    let promoted = promote(a_dtype, b_dtype).filter(|&dtype| kind != "sub" || dtype != DType::Bool);
    let result = draw.dtype_near(promoted.unwrap_or(a_dtype));
    let a_shape = if draw.one_in(4) { draw.within(&full) } else { full.clone() };
    let a = draw.array(&a_shape, a_dtype, result);
    let placed = draw.place(&a);
    let (b, operand) = operand(draw, &full, b_dtype, result, a_dtype == b_dtype);
    let alpha = (kind != "mul" && draw.rng.bool()).then(|| factor(draw, result));
    draw.tell((kind, alpha));
    let op = match kind {
        "add" => Elementwise::add(&placed.tensor, operand),
        "sub" => Elementwise::sub(&placed.tensor, operand),
        _ => Elementwise::mul(&placed.tensor, operand),
    };
    let op = alpha.into_iter().fold(op, |op, alpha| op.alpha(alpha.scalar()));
    let shape = broadcast(&[&a.shape, &b.shape]);
    let target = Target::draw(draw, &shape, result, promoted != Some(result), Some(&placed));
    let made = run_on!(draw, op, &target);
    match (promote(a_dtype, b_dtype), promoted) {
        (None, _) => return assert_refused!(made, Promotion),
        (_, None) => return assert_refused!(made, UnsupportedDType),
        (_, Some(promoted)) if !may_give(promoted, result) => return assert_refused!(made, ResultDType),
        _ => {}
    }

    let scale = match (kind, alpha.unwrap_or(Number::Whole(1))) {
        ("sub", Number::Whole(alpha)) => Number::Whole(-alpha),
        ("sub", Number::Real(alpha)) => Number::Real(-alpha),
        (_, alpha) => alpha,
    };
    let expected = a.spread(&shape).into_iter().zip(b.spread(&shape)).map(|(a, b)| match kind {
        "mul" => reference::sum_of_products(result, [(a, b)].into_iter()),
        _ => reference::sum_of_products(result, [(Number::Whole(1), a), (scale, b)].into_iter()),
    });
    target.check(made, &shape, result, &expected.collect::<Vec<_>>()).await;
}

#[test]
fn lerp() {
    for_seeds(20, check_lerp);
}

pub async fn check_lerp(draw: &mut Draw) {
    let (shape, [a_dtype, b_dtype]) = (draw.shape(), [(); 2].map(|()| draw.pick(&FLOATS)));
    let (result, weight_dtype) = (promote(a_dtype, b_dtype).unwrap(), draw.dtype_near(a_dtype));
    let a = draw.array(&shape, a_dtype, result);
    let placed = draw.place(&a);
    let (b, end) = operand(draw, &shape, b_dtype, result, a_dtype == b_dtype);
    let (mut weights, mut weight) = operand(draw, &shape, weight_dtype, result, true);
    if weights.values.iter().any(|weight| !weight.real().is_finite()) {
        (weights, weight) = (Array::from_fn(&[], DType::F32, |_| Number::Real(1.0)), 1.0.into());
    }
    let op = Elementwise::lerp(&placed.tensor, end, weight);
    let target = Target::draw(draw, &shape, result, false, Some(&placed));
    let made = run_on!(draw, op, &target);
    let triples = a.values.iter().zip(b.spread(&shape)).zip(weights.spread(&shape));
    let expected = triples.map(|((a, b), weight)| reference::lerp(a.real(), b.real(), weight.real()));
    target.check(made, &shape, result, &expected.collect::<Vec<_>>()).await;
}

#[test]
fn copies_casts_and_transfers() {
    for_seeds(40, check_copy);
}

pub async fn check_copy(draw: &mut Draw) {
    let (shape, from) = (draw.shape(), draw.dtype());
    let (own, to) = (draw.within(&shape), if draw.one_in(3) { from } else { draw.dtype() });
    // Any bit pattern at all, but a bool's.
    let src =
        Array::from_fn(&own, from, |_| Number::decode(draw.rng.u64(..) >> draw.pick(&[0, 0, 33, 58]), from));
    let (placed, out) = (draw.place(&src), draw.output(&shape, to));
    out.tensor.copy_from(&placed.tensor).unwrap();
    let cast = src.spread(&shape).into_iter().map(|value| Expected::exactly(value.cast(to)));
    out.assert_holds_async(&Vec::from_iter(cast)).await;
    Array::of_async(&placed.tensor).await.assert_is(&exactly(&src));
    if to == DType::I16 {
        let values: Vec<i16> = (0..out.tensor.elements()).map(|_| draw.rng.i16(..)).collect();
        out.tensor.write(&values).unwrap();
        let written = values.into_iter().map(|value| Expected::exactly(Number::Whole(value.into())));
        out.assert_holds_async(&Vec::from_iter(written)).await;
    }
}

#[test]
fn integers_beside_a_tie_round_to_the_nearer_float() {
    for_seeds(4, check_integer_ties);
}

/// Random integers are too seldom near enough to a tie to show a second rounding.
pub async fn check_integer_ties(draw: &mut Draw) {
    for from in [DType::U32, DType::I32, DType::U64, DType::I64] {
        let len = draw.pick(&[4000, 70_000]);
        let src = Array::from_fn(&[len], from, |_| {
            let dropped = draw.rng.u32(1..=8 * from.size() as u32 - 24);
            let tie = (2 * draw.rng.i128(1 << 23..1 << 24) + 1) << (dropped - 1);
            Number::Whole(tie + (draw.rng.i128(-1..=1) << draw.rng.u32(..dropped)))
        });
        let found = draw.place(&src).tensor.cast(DType::F32).unwrap();
        Array::of_async(&found).await.assert_is(&exactly(&src));
    }
}
