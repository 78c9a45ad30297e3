//! Arrays on the host, and each op as plain loops in f64 or i128.

use widetile::{DType, Tensor};

use super::numbers::{Expected, Number, ROUNDING, decode_all};

#[derive(Clone)]
pub struct Array {
    pub shape: Vec<usize>,
    pub dtype: DType,
    pub values: Vec<Number>,
}

/// For each element of `shape` in row-major order, `origin` plus its index times `strides`.
pub fn positions(shape: &[usize], strides: &[i64], origin: i64) -> Vec<usize> {
    let mut all = vec![origin];
    for (&len, &stride) in shape.iter().zip(strides) {
        all = all.iter().flat_map(|start| (0..len as i64).map(move |index| start + index * stride)).collect();
    }
    all.into_iter().map(|position| position as usize).collect()
}

/// For each element of `all`, the element of `own` that it is broadcast from.
fn sources(own: &[usize], all: &[usize]) -> Vec<usize> {
    let mut strides = vec![0; all.len() - own.len()];
    let stride =
        |axis: usize| if own[axis] == 1 { 0 } else { own[axis + 1..].iter().product::<usize>() as i64 };
    strides.extend((0..own.len()).map(stride));
    positions(all, &strides, 0)
}

pub fn broadcast(shapes: &[&[usize]]) -> Vec<usize> {
    let rank = shapes.iter().map(|shape| shape.len()).max().unwrap_or(0);
    let len =
        |from_end| shapes.iter().filter_map(|shape| shape.iter().rev().nth(from_end)).find(|&&len| len != 1);
    (0..rank).rev().map(|from_end| len(from_end).copied().unwrap_or(1)).collect()
}

impl Array {
    pub fn from_fn(shape: &[usize], dtype: DType, mut value: impl FnMut(usize) -> Number) -> Self {
        let values = (0..shape.iter().product()).map(|index| value(index).cast(dtype)).collect();
        Self { shape: shape.into(), dtype, values }
    }

    pub fn of(tensor: &Tensor) -> Self {
        Self::from_bytes(tensor, &tensor.to_bytes().unwrap())
    }

    pub async fn of_async(tensor: &Tensor) -> Self {
        Self::from_bytes(tensor, &tensor.to_bytes_async().await.unwrap())
    }

    fn from_bytes(tensor: &Tensor, bytes: &[u8]) -> Self {
        Self {
            shape: tensor.shape().into(),
            dtype: tensor.dtype(),
            values: decode_all(bytes, tensor.dtype()),
        }
    }

    pub fn spread(&self, shape: &[usize]) -> Vec<Number> {
        sources(&self.shape, shape).into_iter().map(|source| self.values[source]).collect()
    }

    #[track_caller]
    pub fn assert_is(&self, expected: &[Expected]) {
        assert_eq!(self.values.len(), expected.len());
        let pairs = self.values.iter().zip(expected).enumerate();
        let wrong: Vec<_> =
            pairs.filter(|(_, (found, expected))| !expected.admits(**found, self.dtype)).collect();
        let (count, first) = (wrong.len(), &wrong[..wrong.len().min(3)]);
        assert!(count == 0, "{count} wrong in {} {:?}, starting with {first:?}", self.dtype, self.shape);
    }
}

/// The sum of the products of `pairs`, computed as for a `result` of that dtype.
pub fn sum_of_products(result: DType, pairs: impl Iterator<Item = (Number, Number)>) -> Expected {
    if !result.is_float() {
        let sum = pairs.fold(0i128, |sum, (a, b)| sum.wrapping_add(a.whole().wrapping_mul(b.whole())));
        return Expected::exactly(Number::Whole(sum));
    }
    let terms = pairs.map(|(a, b)| a.real() * b.real());
    let (sum, size, count) =
        terms.fold((0.0, 0.0, 0.0), |(sum, size, n), term| (sum + term, size + term.abs(), n + 1.0));
    // Rounding errors of random terms grow far more slowly than the worst case, and a bound this
    // tight still tells f32 from any narrower input or sum.
    Expected::near(sum, size * ROUNDING * (4.0 + f64::sqrt(count)))
}

pub fn lerp(a: f64, b: f64, weight: f64) -> Expected {
    let is_exact = weight == 0.0 || weight == 1.0;
    let slack = 5.0 * ROUNDING * (a.abs() + b.abs()) * (1.0 + weight.abs());
    Expected::near(super::functions::lerp(a, b, weight), if is_exact { 0.0 } else { slack })
}

/// The shape and the values of `a @ b`.
pub fn matmul(a: &Array, b: &Array, result: DType) -> (Vec<usize>, Vec<Expected>) {
    let [(a_batch, a_matrix), (b_batch, b_matrix)] =
        [a, b].map(|x| x.shape.split_at(x.shape.len().saturating_sub(2)));
    let (depth, batch) = (b_matrix[0], broadcast(&[a_batch, b_batch]));
    let sides = [&a_matrix[..a_matrix.len() - 1], &b_matrix[1..]];
    let [rows, cols] = sides.map(|side| side.iter().product::<usize>());
    let mut values = Vec::new();
    for (a_item, b_item) in sources(a_batch, &batch).into_iter().zip(sources(b_batch, &batch)) {
        for (row, col) in (0..rows).flat_map(|row| (0..cols).map(move |col| (row, col))) {
            let pair = |k| {
                (a.values[(a_item * rows + row) * depth + k], b.values[(b_item * depth + k) * cols + col])
            };
            values.push(sum_of_products(result, (0..depth).map(pair)));
        }
    }
    ([&batch, sides[0], sides[1]].concat(), values)
}
