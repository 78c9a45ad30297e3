use widetile::DType;
use widetile::ops::Scan;

use super::{Target, run_on};
use crate::support::assert_refused;
use crate::support::draw::{Draw, for_seeds};
use crate::support::numbers::{Number, is_signed, may_give};
use crate::support::reference::{self, Array, ScanOptions};

/// A factor with which a long product neither vanishes nor overflows.
fn lasting_factor(draw: &mut Draw, dtype: DType, result: DType) -> Number {
    let sign = if is_signed(dtype) || dtype.is_float() { draw.pick(&[-1, 1]) } else { 1 };
    match dtype {
        DType::Bool => Number::Whole((!draw.one_in(500)).into()),
        _ if dtype.is_float() => Number::Real(sign as f64 * f64::exp(0.02 * draw.rng.f64() - 0.01)),
        _ if result.is_float() => Number::Whole(sign),
        _ => Number::Whole(draw.number(dtype, result).whole() | 1),
    }
}

#[test]
fn sums_and_products() {
    for_seeds(160, check_scan);
}

pub async fn check_scan(draw: &mut Draw) {
    let (shape, dtype) = (draw.shape(), draw.dtype());
    let default = match dtype {
        _ if dtype.is_float() => dtype,
        _ if is_signed(dtype) || dtype == DType::Bool => DType::I64,
        _ => DType::U64,
    };
    let result = if draw.one_in(5) { dtype } else { draw.dtype_near(default) };
    let options = ScanOptions { product: draw.one_in(4), reverse: draw.one_in(3), exclusive: draw.one_in(3) };
    let x = match options.product {
        true => Array::from_fn(&shape, dtype, |_| lasting_factor(draw, dtype, result)),
        false => draw.array(&shape, dtype, result),
    };
    let (placed, axis) = (draw.place(&x), draw.rng.usize(..shape.len().max(1)));
    let named = axis as isize - draw.pick(&[0, shape.len() as isize]);
    draw.tell((options, named));
    let op =
        if options.product { Scan::product(&placed.tensor, named) } else { Scan::sum(&placed.tensor, named) };
    let op = if options.reverse { op.reverse() } else { op };
    let op = if options.exclusive { op.exclusive() } else { op };
    let target = Target::draw(draw, &shape, result, default != result, Some(&placed));
    let made = run_on!(draw, op, &target);
    if !may_give(dtype, result) {
        return assert_refused!(made, ResultDType);
    }
    target.check(made, &shape, result, &reference::scan(&x, axis, options, result)).await;
}
