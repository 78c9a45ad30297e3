use widetile::DType::{F32, I64};
use widetile::ops::Sort;

use super::Target;
use crate::support::draw::{Draw, for_seeds};
use crate::support::indexing::{argsort, exactly, take_along};
use crate::support::numbers::{Expected, Number};
use crate::support::reference::Array;

#[test]
fn every_sort() {
    for_seeds(24, check_sort);
}

pub async fn check_sort(draw: &mut Draw) {
    let ((shape, mut axis, mut named), dtype) = (draw.shape_and_axis(), draw.dtype());
    if draw.rng.bool() {
        axis = (0..shape.len()).max_by_key(|&axis| shape[axis]).unwrap();
        named = axis as isize;
    }
    // Few values make long runs of ties.
    let (len, has_ties) = (shape[axis], draw.rng.bool());
    let mut few = Vec::from_iter((0..draw.pick(&[1, 3, 40])).map(|_| draw.number(dtype, dtype)));
    let specials = [0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, -f64::INFINITY, 1e-39, -1e-7];
    few.extend(specials.map(Number::Real).into_iter().filter(|_| dtype.is_float()));
    let x = Array::from_fn(&shape, dtype, |_| {
        if has_ties || draw.one_in(500) { draw.pick(&few) } else { draw.number(dtype, dtype) }
    });
    let placed = draw.place(&x);

    let way = draw.pick(&["both", "both", "both", "both", "values", "indices"]);
    let (edge, any) = (draw.edge(len).min(len), draw.rng.usize(..=len));
    let k = if way == "both" { draw.pick(&[len, len, edge, edge, len / 17, any]) } else { len };
    let is_descending = way == "both" && draw.rng.bool();
    let order = argsort(&x, axis, is_descending, k);
    let (values, shape) = (exactly(&take_along(&x, axis, &order)), &order.shape);
    draw.tell((way, named, k, is_descending));
    match way {
        "values" => {
            return Target::New(None).check(placed.tensor.sort(named).map(Some), shape, dtype, &values).await;
        }
        "indices" => {
            return Target::New(None)
                .check(placed.tensor.argsort(named).map(Some), shape, I64, &exactly(&order))
                .await;
        }
        _ => {}
    }
    let op = Sort::new(&placed.tensor, named).first(k);
    let op = if is_descending { op.descending() } else { op };
    draw.tell(op.explain().unwrap().to_string());
    if let Target::Into(out) = Target::draw(draw, shape, dtype, false, Some(&placed)) {
        let indices = draw.output(shape, I64);
        op.run_into(&out.tensor, &indices.tensor).unwrap();
        indices.assert_holds_async(&exactly(&order)).await;
        return out.assert_holds_async(&values).await;
    }
    let (found, indices) = op.run().unwrap();
    Target::New(None).check(Ok(Some(indices)), shape, I64, &exactly(&order)).await;
    Target::New(None).check(Ok(Some(found)), shape, dtype, &values).await;
}

#[test]
fn searches() {
    for_seeds(12, check_search);
}

pub async fn check_search(draw: &mut Draw) {
    let (shape, dtype, len) = (draw.shape(), draw.dtype(), draw.edge(257) * draw.pick(&[0, 1, 1, 1, 40]));
    let (x, other) = (draw.array(&[len], dtype, F32), draw.dtype_near(dtype));
    let sorted = take_along(&x, 0, &argsort(&x, 0, false, len));
    let mut values = draw.array(&shape, other, F32);
    for value in values.values.iter_mut().step_by(3).filter(|_| len > 0) {
        *value = draw.pick(&sorted.values).cast(other);
    }
    let ([edges, placed], is_right) =
        ([&sorted, &values].map(|array| draw.place(array).tensor), draw.rng.bool());
    let count = |value: &Number| {
        let key = |number: &Number| if number.real().is_nan() { (1, 0.0) } else { (0, number.real()) };
        let is_before = |edge: &Number| key(edge) < key(value) || (is_right && key(edge) == key(value));
        Expected::exactly(Number::Whole(sorted.values.partition_point(is_before) as i128))
    };
    let made = if is_right { edges.search_sorted_right(&placed) } else { edges.search_sorted(&placed) };
    Target::New(None)
        .check(made.map(Some), &shape, I64, &Vec::from_iter(values.values.iter().map(count)))
        .await;
}
