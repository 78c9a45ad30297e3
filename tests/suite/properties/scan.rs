use widetile::DType::{self, Bool};
use widetile::ops::Scan;

use super::{Target, lasting_factor, run_on};
use crate::support::assert_refused;
use crate::support::draw::{Draw, for_seeds};
use crate::support::lines::{self, Running, ScanOptions, widened};
use crate::support::numbers::{FLOATS, Number, may_give, promote};
use crate::support::reference::Array;

#[test]
fn every_scan() {
    for_seeds(24, check_scan);
}

/// Values that broadcast to `shape`, on the device and spread out on the host.
fn beside(
    draw: &mut Draw,
    shape: &[usize],
    dtype: DType,
    value: impl Fn(&mut Draw) -> Number,
) -> (widetile::Tensor, Array) {
    let own = Array::from_fn(&draw.within(shape), dtype, |_| value(draw));
    (draw.place(&own).tensor, Array { shape: shape.into(), dtype, values: own.spread(shape) })
}

pub async fn check_scan(draw: &mut Draw) {
    let name = draw.pick(&["sum", "sum", "sum", "product", "product", "max", "min", "linear", "linear"]);
    let (shape, dtype) = (draw.shape(), if name == "linear" { draw.pick(&FLOATS) } else { draw.dtype() });
    let terms = (name == "linear").then(|| {
        let own = if draw.one_in(4) { draw.pick(&FLOATS) } else { dtype };
        beside(draw, &shape, own, |draw| draw.number(own, own))
    });
    let input = terms.as_ref().map_or(dtype, |(terms, _)| promote(dtype, terms.dtype()).unwrap());
    let default = if name.starts_with('m') { dtype } else { widened(input) };
    let result = if draw.one_in(5) { dtype } else { draw.dtype_near(default) };
    let x = match name {
        "product" | "linear" => Array::from_fn(&shape, dtype, |_| lasting_factor(draw, dtype, result)),
        _ => draw.array(&shape, dtype, result),
    };
    let (placed, axis) = (draw.place(&x), draw.rng.usize(..shape.len().max(1)));
    let named = axis as isize - draw.pick(&[0, shape.len() as isize]);
    let (mut op, running) = match (name, &terms) {
        (_, Some((tensor, terms))) => (Scan::linear(&placed.tensor, tensor, named), Running::Linear(terms)),
        ("sum", _) => (Scan::sum(&placed.tensor, named), Running::Sum),
        ("product", _) => (Scan::product(&placed.tensor, named), Running::Product),
        ("max", _) => (Scan::max(&placed.tensor, named), Running::Max),
        _ => (Scan::min(&placed.tensor, named), Running::Min),
    };
    let (reverse, exclusive, rarity) = (draw.one_in(3), draw.one_in(3), draw.pick(&[2, 30, 9000]));
    let starts =
        draw.one_in(3).then(|| beside(draw, &shape, Bool, |draw| Number::Whole(draw.one_in(rarity).into())));
    op = if reverse { op.reverse() } else { op };
    op = if exclusive { op.exclusive() } else { op };
    op = if let Some((starts, _)) = &starts { op.segments(starts) } else { op };
    draw.tell(&op);

    let target = Target::draw(draw, &shape, result, default != result, Some(&placed));
    let made = run_on!(draw, op, &target);
    if !may_give(input, result) {
        return assert_refused!(made, ResultDType);
    }
    let options =
        ScanOptions { running, reverse, exclusive, starts: starts.as_ref().map(|(_, starts)| starts) };
    target.check(made, &shape, result, &lines::scan(&x, axis, options, result)).await;
}
