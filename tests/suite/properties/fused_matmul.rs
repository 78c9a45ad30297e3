//! Random products of random formulas, with a random formula after them.
//!
//! Each operand ends in small multiples of 1/2, so that every sum is exact and the reference can follow the epilogue.

use widetile::DType::{self, *};
use widetile::ops::Precision;

use super::formula::{Node, cast, chain, grow, leaf};
use super::matmul::{default_result, lens, shapes};
use super::{Target, run_on};
use crate::support::devices::Profile;
use crate::support::draw::{Draw, for_seeds};
use crate::support::numbers::{FLOATS, Number, may_give};
use crate::support::reference::{self, Array};

#[test]
fn fused_products() {
    for_seeds(32, check_any_fused_product);
}

pub async fn check_any_fused_product(draw: &mut Draw) {
    let a_dtype = if draw.one_in(3) { draw.pick(&[Bool, U8, I8, I16, I32, I64]) } else { draw.pick(&FLOATS) };
    let b_dtype = if draw.one_in(4) { draw.pick(&[I8, I32, F16, F32]) } else { a_dtype };
    let lens = lens(draw);
    check_fused_product(draw, [a_dtype, b_dtype], lens).await;
}

/// The sizes at which a device with matrices uses them, in each of its ways.
#[test]
fn fused_products_on_tiles() {
    for_seeds(8, async |draw| {
        draw.profile = Profile::Native;
        let (dtype, least) =
            draw.pick(&[(F16, 81), (F16, 81), (BF16, 81), (F32, 81), (BF16, 256), (F32, 256)]);
        let [m, k, n] = [(); 3].map(|()| least + draw.edge(33));
        check_fused_product(draw, [dtype; 2], [1, m, k, n]).await;
    });
}

/// A random array of whole numbers from -3 to 4, as far as `dtype` has them.
fn small(draw: &mut Draw, shape: &[usize], dtype: DType) -> Array {
    let least = if matches!(dtype, Bool | U8) { 0 } else { -3 };
    Array::from_fn(shape, dtype, |_| Number::Whole(draw.rng.i128(least..5)))
}

/// A tensor, quantised weights, or any formula that is brought into range.
fn operand(draw: &mut Draw, shape: &[usize], dtype: DType) -> (widetile::Expr, Array) {
    let (expr, values) = match draw.rng.u32(..4) {
        0 => {
            let array = small(draw, shape, dtype);
            (draw.place(&array).tensor.expr(), array.values)
        }
        1 if dtype.is_float() => {
            let (weights, within) = (small(draw, shape, I8), draw.within(shape));
            let scales = Array::from_fn(&within, dtype, |_| Number::Real(draw.pick(&[0.5, -1.0, 2.0])));
            let products = weights
                .values
                .iter()
                .zip(scales.spread(shape))
                .map(|(a, b)| Number::Real(a.real() * b.real()));
            (draw.place(&weights).tensor.expr() * draw.place(&scales).tensor, products.collect())
        }
        _ => {
            let (first, counts) =
                (leaf(draw, shape, shape, dtype).0, [draw.pick(&[0, 0, 1, 1, 2, 9]), draw.rng.usize(..2)]);
            let bytes = cast(chain(draw, first, shape, dtype, counts).last().unwrap(), I8);
            let offset = if dtype == U8 { 0 } else { 3 };
            let values =
                bytes.values.iter().map(|byte| Number::Whole((byte.whole() & 7) - offset).cast(dtype));
            (((bytes.expr.clone() & 7) - offset as i64).cast(dtype), values.collect())
        }
    };
    (expr, Array { shape: shape.into(), dtype, values })
}

async fn check_fused_product(draw: &mut Draw, [a_dtype, b_dtype]: [DType; 2], lens: [usize; 4]) {
    let [a_shape, b_shape] = shapes(draw, lens);
    let own = default_result(a_dtype, b_dtype, a_shape[a_shape.len() - 1]).unwrap();
    let [(a, a_values), (b, b_values)] = [operand(draw, &a_shape, a_dtype), operand(draw, &b_shape, b_dtype)];
    let (shape, sums) = reference::matmul(&a_values, &b_values, own);
    let (argument, len) = (if own.is_float() { F32 } else { own }, sums.len());
    let mut values = Vec::from_iter(sums.iter().map(|sum| sum.value.cast(argument)));
    let mut op = a.matmul(b).precision(Precision::Split);
    if own.is_float() && draw.one_in(3) {
        let within = draw.within(&shape);
        let c = small(draw, &within, own);
        op = op.alpha(0.5).addend(&draw.place(&c).tensor, -2);
        let added = values
            .iter()
            .zip(c.spread(&shape))
            .map(|(sum, c)| Number::Real(0.5 * sum.real() - 2.0 * c.real()));
        values = added.collect();
    }

    // A first `then` has exact steps, and a second may end in any function, of a tensor that may be the output.
    let mut last = None;
    op = op.then(|y| {
        let counts = [draw.pick(&[0, 0, 1, 1, 2, 9]), draw.rng.usize(..3)];
        let node = chain(draw, Node::given(y, argument, &shape, values), &shape, own, counts).pop().unwrap();
        // A chosen dtype would reach back into a sum or a product, which a cast stops.
        last.insert(cast(&node, node.dtype.unwrap())).expr.clone()
    });
    let (earlier, (fresh, placed)) = (last.take().unwrap(), leaf(draw, &shape, &shape, own));
    let mut result = draw.pick(&[own, placed.tensor.dtype()]);
    op = op.then(|y| {
        let nodes = [Node::given(y, earlier.dtype.unwrap(), &shape, earlier.values)];
        let fresh = draw.rng.bool().then_some(&fresh);
        let root = (0..).find_map(|attempt| {
            result = if attempt < 3 { result } else { draw.dtype() };
            Some(grow(draw, &nodes, fresh, len, Some(Some(result))))
                .filter(|root| may_give(root.dtype.unwrap(), result))
        });
        last.insert(root.unwrap()).expr.clone()
    });
    let target = Target::draw(draw, &shape, result, result != own, Some(&placed));
    let made = run_on!(draw, op, &target);
    target.check(made, &shape, result, &last.unwrap().expected()).await;
}
