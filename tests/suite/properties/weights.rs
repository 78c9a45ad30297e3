//! Random weights, joined and narrowed at random, against the host's decoder.

use widetile::DType::{self, *};
use widetile::Weights;
use widetile::ops::Matmul;

use super::{Target, run_on};
use crate::support::devices::Profile;
use crate::support::draw::{Draw, for_seeds};
use crate::support::ggml::{self, FORMATS};
use crate::support::numbers::{Expected, FLOATS, Number, ROUNDING};
use crate::support::reference::{Array, sum_of_products};

#[test]
fn decoded_weights() {
    for_seeds(24, check_decoding);
}

#[test]
fn linear_layers() {
    for_seeds(48, check_any_linear);
}

/// The sizes and dtypes at which a device with matrices uses them.
#[test]
fn linear_layers_on_matmul_tiles() {
    for_seeds(12, async |draw| {
        draw.profile = Profile::Native;
        let (rows, dtype) = (64 + draw.edge(65), draw.pick(&[F16, F16, F32]));
        check_linear(draw, vec![rows], dtype).await;
    });
}

/// Weights of about `budget` elements, of up to three parts, and their values.
fn weights(draw: &mut Draw, budget: usize) -> (Weights, Vec<f32>) {
    let first = draw.pick(&FORMATS);
    let formats = match draw.rng.u32(..4) {
        0 => vec![first, first, draw.pick(&FORMATS)],
        1 => vec![draw.pick(&FORMATS), first],
        _ => vec![first],
    };
    let unit = formats.iter().map(|&format| ggml::block(format).0).max().unwrap();
    // The longest rows do not fit the lowered profile's bindings.
    let most_columns = draw.pick(&[600, 600, 2500, 9000, 60_000]).min(budget);
    let columns = unit * draw.rng.usize(1..=most_columns.div_ceil(unit));
    let (mut parts, mut values) = (Vec::new(), Vec::new());
    for &format in &formats {
        let rows = draw.edge(budget / columns / formats.len());
        let bytes = ggml::random(&mut draw.rng, format, rows * columns);
        let mut part = Weights::from_bytes(draw.gpu(), &bytes, [rows, columns], format).unwrap();
        let mut own = ggml::decode(format, &bytes);
        if draw.one_in(4) {
            (part, own) = narrowed(draw, &part, &own);
        }
        draw.tell(&part);
        parts.push(part);
        values.extend(own);
    }
    let whole = Weights::concat(&Vec::from_iter(&parts)).unwrap();
    if draw.one_in(3) { narrowed(draw, &whole, &values) } else { (whole, values) }
}

fn narrowed(draw: &mut Draw, weights: &Weights, values: &[f32]) -> (Weights, Vec<f32>) {
    let [rows, columns] = weights.shape();
    let first = draw.rng.usize(..rows);
    let first = first - first % draw.pick(&[1, 16]);
    let len = draw.rng.usize(1..=rows - first);
    let len = draw.pick(&[len, rows - first]);
    draw.tell(format_args!("{len} rows from {first}"));
    (weights.narrow(first, len).unwrap(), values[first * columns..][..len * columns].into())
}

fn exactly(values: impl IntoIterator<Item = f32>) -> Vec<Expected> {
    values.into_iter().map(|value| Expected::exactly(Number::Real(value.into()))).collect()
}

pub async fn check_decoding(draw: &mut Draw) {
    let (weights, values) = weights(draw, 120_000);
    let ([rows, columns], dtype) = (weights.shape(), draw.pick(&FLOATS));
    let whole = weights.to_tensor(dtype).map(Some);
    Target::New(None).check(whole, &[rows, columns], dtype, &exactly(values.clone())).await;

    let shape = Vec::from_iter((0..draw.rng.usize(..3)).map(|_| draw.edge((40_000 / columns).isqrt())));
    let (dtype, rows) = (draw.pick(&[I32, I64, I16]), rows as i128);
    let ids = Array::from_fn(&shape, dtype, |_| Number::Whole(draw.rng.i128(-rows..rows)));
    let row = |id: &Number| values[id.whole().rem_euclid(rows) as usize * columns..][..columns].to_vec();
    let (taken, expected) =
        (weights.take(&draw.place(&ids).tensor), exactly(ids.values.iter().flat_map(row)));
    Target::New(None).check(taken.map(Some), &[&shape[..], &[columns]].concat(), F32, &expected).await;
}

pub async fn check_any_linear(draw: &mut Draw) {
    let leading = match draw.rng.u32(..6) {
        0 => vec![],
        1 => vec![draw.edge(5), draw.edge(9)],
        2 => vec![draw.edge(129)],
        _ => vec![draw.edge(9)],
    };
    let dtype = draw.pick(&FLOATS);
    check_linear(draw, leading, dtype).await;
}

async fn check_linear(draw: &mut Draw, leading: Vec<usize>, dtype: DType) {
    let (weights, values) = weights(draw, (3_000_000 / leading.iter().product::<usize>()).min(300_000));
    let [rows, columns] = weights.shape();
    let [x_shape, shape] = [columns, rows].map(|last| [&leading[..], &[last]].concat());
    let within = if draw.one_in(6) { draw.within(&x_shape) } else { x_shape.clone() };
    let stored = draw.array(&within, dtype, dtype);
    let (mut x, mut x_values) =
        (draw.place(&stored).tensor.broadcast_to(&x_shape).unwrap().expr(), stored.spread(&x_shape));
    if draw.one_in(4) {
        let signs = Array::from_fn(&[columns], dtype, |_| Number::Real(draw.pick(&[-1.0, 2.0])));
        x = x * draw.place(&signs).tensor;
        let products = x_values.iter().zip(signs.spread(&x_shape));
        x_values = products.map(|(x, sign)| Number::Real(x.real() * sign.real())).collect();
    }

    let product = |x: &[Number], row: &[f32]| {
        let pairs = || x.iter().zip(row).map(|(&x, &weight)| (x, Number::Real(weight.into())));
        let rounding =
            |(x, weight): (Number, Number)| (x.real() * (weight.cast(F16).real() - weight.real())).abs();
        let exact = sum_of_products(F32, pairs());
        let slack = exact.slack + if dtype == F32 { 0.0 } else { pairs().map(rounding).sum() };
        Expected::near(exact.value.real(), slack)
    };
    let mut expected = Vec::from_iter(
        x_values.chunks(columns).flat_map(|x| values.chunks(columns).map(|row| product(x, row))),
    );
    let (mut op, mut residual) = (Matmul::linear(x, &weights), None);
    if draw.rng.bool() {
        let within = draw.within(&shape);
        let added = draw.array(&within, dtype, dtype);
        op = op.then(|y| y + &residual.insert(draw.place(&added)).tensor);
        for (sum, added) in expected.iter_mut().zip(added.spread(&shape)) {
            let total = sum.value.real() + added.real();
            *sum = Expected::near(total, sum.slack + ROUNDING * total.abs());
        }
    }
    let result = draw.pick(&[dtype, dtype, F32]);
    let target = Target::draw(draw, &shape, result, result != dtype, residual.as_ref());
    let made = run_on!(draw, op, &target);
    target.check(made, &shape, result, &expected).await;
}
