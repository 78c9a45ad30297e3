//! Indexing and sorting as plain loops over each line.

use std::cmp::Ordering;

use widetile::DType;

use super::lines::lines;
use super::numbers::{Expected, Number, range};
use super::reference::Array;

pub fn exactly(array: &Array) -> Vec<Expected> {
    array.values.iter().copied().map(Expected::exactly).collect()
}

pub fn with_len(shape: &[usize], axis: usize, len: usize) -> Vec<usize> {
    [&shape[..axis], &[len], &shape[axis + 1..]].concat()
}

/// The element that `index` names on an axis of `len`.
fn named(index: Number, len: usize) -> Option<usize> {
    let (index, len) = (index.whole(), len as i128);
    (-len..len).contains(&index).then(|| index.rem_euclid(len) as usize)
}

/// An array like `x` whose lines along `axis` are `len` long. `line` gets each one's number and values.
pub fn map_lines(
    x: &Array,
    axis: usize,
    (len, dtype): (usize, DType),
    line: impl Fn(usize, &[Number]) -> Vec<Number>,
) -> Array {
    let mut result = Array::from_fn(&with_len(&x.shape, axis, len), dtype, |_| Number::Whole(0));
    for (number, (from, to)) in
        lines(&x.shape, &[axis]).into_iter().zip(lines(&result.shape, &[axis])).enumerate()
    {
        let made = line(number, &Vec::from_iter(from.iter().map(|&at| x.values[at])));
        to.into_iter().zip(made).for_each(|(at, value)| result.values[at] = value);
    }
    result
}

/// The two have one shape off the axis, and every index is in range.
pub fn take_along(x: &Array, axis: usize, indices: &Array) -> Array {
    let own = lines(&indices.shape, &[axis]);
    map_lines(x, axis, (indices.shape[axis], x.dtype), |number, line| {
        own[number].iter().map(|&at| line[named(indices.values[at], line.len()).unwrap()]).collect()
    })
}

pub fn take(x: &Array, axis: usize, indices: &Array) -> Array {
    let picks = |_, line: &[Number]| {
        indices.values.iter().map(|&index| line[named(index, line.len()).unwrap()]).collect()
    };
    let shape = [&x.shape[..axis], &indices.shape, &x.shape[axis + 1..]].concat();
    Array { shape, ..map_lines(x, axis, (indices.values.len(), x.dtype), picks) }
}

fn compare(a: Number, b: Number) -> Ordering {
    match (a, b) {
        (Number::Whole(a), Number::Whole(b)) => a.cmp(&b),
        _ => a.real().partial_cmp(&b.real()).unwrap_or(a.real().is_nan().cmp(&b.real().is_nan())),
    }
}

/// The first `k` indices of a stable sort of each line.
pub fn argsort(x: &Array, axis: usize, is_descending: bool, k: usize) -> Array {
    map_lines(x, axis, (k, DType::I64), |_, line| {
        let mut order = Vec::from_iter(0..line.len());
        order.sort_by(
            |&a, &b| if is_descending { compare(line[b], line[a]) } else { compare(line[a], line[b]) },
        );
        order.into_iter().map(|index| Number::Whole(index as i128)).collect()
    })
}

/// `indices` and `values` have the shape of `target` off the axis. An index outside is ignored, and if it `skips` a
/// negative one is outside.
pub fn scatter(
    (name, skips): (&str, bool),
    target: &Array,
    axis: usize,
    indices: &Array,
    values: &[Number],
) -> Vec<Expected> {
    let mut met = Vec::from_iter(target.values.iter().map(|&value| vec![value]));
    for (goals, sources) in lines(&target.shape, &[axis]).into_iter().zip(lines(&indices.shape, &[axis])) {
        for at in sources {
            if let Some(index) =
                named(indices.values[at], goals.len()).filter(|_| !skips || indices.values[at].whole() >= 0)
            {
                met[goals[index]].push(values[at]);
            }
        }
    }
    let saturated = |value: &Number| match range(target.dtype).into_inner() {
        _ if target.dtype.is_float() => value.cast(target.dtype),
        (low, high) => Number::Whole(value.whole().clamp(low, high)),
    };
    let settle = |all: Vec<Number>| {
        let (cast, reals) = (all.iter().map(saturated), all.iter().map(|value| value.real()));
        match name {
            "set" => Expected::exactly(all[all.len() - 1].cast(target.dtype)),
            "add" if target.dtype.is_float() => {
                Expected::near(reals.clone().sum(), 1e-5 * reals.map(f64::abs).sum::<f64>())
            }
            "add" => Expected::exactly(
                Number::Whole(all.iter().map(|value| value.whole()).sum()).cast(target.dtype),
            ),
            _ if reals.clone().any(f64::is_nan) => Expected::exactly(Number::Real(f64::NAN)),
            "max" => Expected::exactly(cast.max_by(|&a, &b| compare(a, b)).unwrap()),
            _ => Expected::exactly(cast.min_by(|&a, &b| compare(a, b)).unwrap()),
        }
    };
    met.into_iter().map(settle).collect()
}
