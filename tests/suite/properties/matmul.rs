use widetile::DType::{self, BF16, F16, F32};
use widetile::ops::{Matmul, Precision};

use super::{Target, factor, run_on};
use crate::support::devices::Profile;
use crate::support::draw::{Draw, for_seeds};
use crate::support::numbers::{Expected, FLOATS, Number, is_signed, may_give, promote, range};
use crate::support::reference::{self, Array};
use crate::support::{assert_matrices_are_not_passed_over, assert_refused, kernels};

/// The batch, M, K and N of each family of shapes that has a kernel of its own.
pub fn lens(draw: &mut Draw) -> [usize; 4] {
    let least = if draw.profile == Profile::Lowered { 8_000 } else { 600_000 };
    let rest = |draw: &mut Draw, others: usize| {
        (least * draw.rng.usize(1..4))
            .div_ceil(others)
            .max(draw.edge(129))
            .next_multiple_of(draw.pick(&[1, 8]))
    };
    let [few, small, other_small, wide, other_wide] = [8, 32, 32, 257, 129].map(|most| draw.edge(most));
    let batch = draw.pick(&[1, 1, 2, 6]);
    match draw.rng.u32(..10) {
        0 => [batch, draw.rng.usize(..5), draw.rng.usize(..40), draw.rng.usize(..5)],
        1 => [batch, wide, few, rest(draw, batch * wide * few)],
        6 => [batch, 64 + wide, few, rest(draw, batch * (64 + wide) * few).max(64 + other_small)],
        2 => [rest(draw, small * other_small * 12), small, 12, other_small],
        3 => [batch, few, rest(draw, batch * few * wide), wide],
        4 => [batch, wide, rest(draw, batch * few * wide), few],
        5 => [1, 9 + small, 1000 + rest(draw, 200), 9 + other_small],
        _ => [batch, 32 + wide, rest(draw, batch * (32 + wide) * (16 + other_wide)).max(9), 16 + other_wide],
    }
}

pub fn shapes(draw: &mut Draw, [count, m, k, n]: [usize; 4]) -> [Vec<usize>; 2] {
    let batch = match count {
        1 => vec![],
        6 => vec![2, 3],
        _ => vec![count],
    };
    let mut batches = [batch.clone(), draw.within(&batch)];
    draw.rng.shuffle(&mut batches);
    let with = |draw: &mut Draw, batch: &[usize], matrix: [usize; 2], side| {
        if batch.is_empty() && side == 1 && draw.rng.bool() { vec![k] } else { [batch, &matrix].concat() }
    };
    [with(draw, &batches[0], [m, k], m), with(draw, &batches[1], [k, n], n)]
}

pub fn default_result(a: DType, b: DType, depth: usize) -> Option<DType> {
    let magnitude = |dtype| range(dtype).start().abs().max(*range(dtype).end());
    let fits =
        |most: u32| a.size().max(b.size()) == 1 && magnitude(a) * magnitude(b) * depth as i128 <= most.into();
    let is_unsigned = !is_signed(a) && !is_signed(b) && [a, b] != [DType::Bool; 2];
    promote(a, b).map(|promoted| match is_unsigned {
        _ if promoted.is_float() => promoted,
        true if fits(u32::MAX) => DType::U32,
        false if fits(i32::MAX as u32) => DType::I32,
        true => DType::U64,
        false => DType::I64,
    })
}

#[test]
fn products() {
    for_seeds(48, check_any_product);
}

pub async fn check_any_product(draw: &mut Draw) {
    let a_dtype = if draw.rng.bool() { draw.pick(&FLOATS) } else { draw.dtype() };
    let (b_dtype, lens) = (draw.dtype_near(a_dtype), lens(draw));
    check_product(draw, [a_dtype, b_dtype], lens).await;
}

/// Every case is of a size for tiles, so a device with matrices must use them.
#[test]
fn tiled_float_products() {
    for_seeds(12, async |draw| {
        draw.profile = Profile::Native;
        let dtypes = draw.pick(&[[F16, F16], [F16, F16], [F32, F32], [F32, F32], [F16, F32], [BF16, F32]]);
        let [m, k, n] = [(); 3].map(|()| 81 + draw.edge(129));
        let batch = draw.pick(&[1, 2]);
        let used = check_product(draw, dtypes, [batch, m, k, n]).await;
        assert!(
            used.is_empty() || used.iter().any(|name| name == "matmul/cooperative" || name == "matmul/tiled")
        );
    });
}

/// Only products of this size repay a pass that scales bf16 or splits f32, on lavapipe's matrices.
#[test]
fn larger_scaled_products() {
    for_seeds(3, async |draw| {
        draw.profile = Profile::Native;
        let [m, k, n] = [(); 3].map(|()| 256 + draw.edge(33));
        let (dtype, batch) = (draw.pick(&[BF16, F32]), draw.pick(&[1, 2]));
        check_product(draw, [dtype; 2], [batch, m, k, n]).await;
    });
}

/// Returns the kernels that ran.
async fn check_product(draw: &mut Draw, [a_dtype, b_dtype]: [DType; 2], lens: [usize; 4]) -> Vec<String> {
    let [a_shape, b_shape] = shapes(draw, lens);
    let default = default_result(a_dtype, b_dtype, a_shape[a_shape.len() - 1]);
    let result = draw.dtype_near(default.unwrap_or(a_dtype));
    let [(a, a_tensor), (b, b_tensor)] = [(a_shape, a_dtype), (b_shape, b_dtype)].map(|(shape, dtype)| {
        let stored = if draw.one_in(8) { draw.within(&shape) } else { shape.clone() };
        let stored = draw.array(&stored, dtype, result);
        let tensor = draw.place(&stored).tensor.broadcast_to(&shape).unwrap();
        (Array { values: stored.spread(&shape), shape, dtype }, tensor)
    });
    let (shape, sums) = reference::matmul(&a, &b, result);

    let alpha = if draw.one_in(3) { factor(draw, result) } else { Number::Whole(1) };
    let addend = draw.one_in(3).then(|| {
        let (own, dtype) = (draw.within(&shape), draw.dtype_near(result));
        let c = draw.array(&own, if may_give(dtype, result) { dtype } else { result }, result);
        (draw.place(&c), c.spread(&shape), factor(draw, result))
    });
    draw.tell((&a_tensor, &b_tensor, alpha, addend.as_ref().map(|(_, _, beta)| beta)));
    let op = Matmul::new(&a_tensor, &b_tensor).alpha(alpha.scalar());
    // A split is as exact as these bounds, and a smaller product would not take it.
    let op =
        op.precision(if lens[1..].iter().all(|&len| len > 256) { Precision::Split } else { Precision::Full });
    let op = addend.iter().fold(op, |op, (c, _, beta)| op.addend(&c.tensor, beta.scalar()));
    let target =
        Target::draw(draw, &shape, result, default != Some(result), addend.as_ref().map(|(c, ..)| c));
    let made = run_on!(draw, op.clone(), &target);
    if !promote(a_dtype, b_dtype).is_some_and(|promoted| may_give(promoted, result)) {
        match promote(a_dtype, b_dtype) {
            None => assert_refused!(made, Promotion),
            Some(_) => assert_refused!(made, ResultDType),
        }
        return Vec::new();
    }

    let finish = |(index, sum): (usize, &Expected)| {
        let terms = addend.iter().map(|(_, c, beta)| (*beta, c[index])).chain([(alpha, sum.value)]);
        let mut total = reference::sum_of_products(result, terms);
        total.slack += sum.slack * alpha.real().abs();
        total
    };
    target.check(made, &shape, result, &sums.iter().enumerate().map(finish).collect::<Vec<_>>()).await;

    let used = kernels(match &target {
        Target::New(_) => op.dtype(result).explain(),
        Target::Into(out) => op.explain_into(&out.tensor),
    });
    assert_matrices_are_not_passed_over([&a_tensor, &b_tensor], &used);
    used
}
