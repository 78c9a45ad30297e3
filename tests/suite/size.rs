//! Sizes at which indices, bindings, buffers and grids run out. Every element is checked.
//!
//! Each case runs scaled down on lowered limits. Those in `full` need up to 27 GB of GPU memory:
//! `cargo test --release --test suite size::full -- --ignored`.

use widetile::DType::{self, *};
use widetile::ops::{Elementwise, Matmul, Normalize, Scan, Scatter, Sort};
use widetile::{Gpu, Tensor};

use crate::support::devices::{Profile, alone};
use crate::support::pattern::{self, wrong_in_product, wrong_in_sum, wrong_rows};
use crate::support::{assert_near, reals, tensor};

fn patterns(gpu: &Gpu, dtype: DType, a: &[usize], b: &[usize]) -> [Tensor; 2] {
    [pattern::tensor(gpu, a, dtype, 0).unwrap(), pattern::tensor(gpu, b, dtype, 1).unwrap()]
}

#[track_caller]
pub fn product(gpu: &Gpu, dtype: DType, a: &[usize], b: &[usize]) {
    let [lhs, rhs] = patterns(gpu, dtype, a, b);
    assert_eq!(wrong_in_product(&lhs.matmul(&rhs).unwrap(), a, b).unwrap(), 0, "{dtype} {a:?} @ {b:?}");
}

#[track_caller]
fn sum(gpu: &Gpu, dtype: DType, a: &[usize], b: &[usize]) {
    let [lhs, rhs] = patterns(gpu, dtype, a, b);
    assert_eq!(wrong_in_sum(&lhs.add(&rhs).unwrap(), a, b, drop).unwrap(), 0, "{dtype} {a:?} + {b:?}");
}

#[track_caller]
fn assert_all(tensor: &Tensor, value: i64) {
    assert_eq!(wrong_rows(tensor, |_| [0, 0], |_, _| value, drop).unwrap(), 0);
}

fn outer_products(gpu: &Gpu, batch: usize, rows: usize, cols: usize) {
    for a in [&[batch, 9, 1][..], &[rows, 1]] {
        // This leaves other values in the pool, for the zeros to replace.
        product(gpu, F32, a, &[1, cols]);
        let (zeros, ones) =
            (Tensor::zeros(gpu, a, F32).unwrap(), Tensor::ones(gpu, &[1, cols], F32).unwrap());
        (0..2).for_each(|_| assert_all(&zeros.matmul(&ones).unwrap(), 0));
    }
}

fn row_sums(gpu: &Gpu, rows: usize, depth: usize) {
    let [a, b] = [[rows, depth], [depth, 1]].map(|shape| Tensor::ones(gpu, &shape, F32).unwrap());
    assert_all(&a.matmul(&b).unwrap(), depth as i64);
}

fn by_transposed(gpu: &Gpu, rows: usize, depth: usize) {
    let (a, b) = ([rows, depth], [depth, 3]);
    let [lhs, rhs] = patterns(gpu, F16, &a, &b);
    let stored = rhs.transpose(0, 1).unwrap().contiguous().unwrap();
    assert_eq!(wrong_in_product(&lhs.matmul(&stored.transpose(0, 1).unwrap()).unwrap(), &a, &b).unwrap(), 0);
}

fn sum_in_place(gpu: &Gpu, side: usize, most_bytes: u64) {
    let (a, b) = ([11, side, side], [side, side]);
    gpu.set_memory_budget(most_bytes);
    let [batch, shared] = patterns(gpu, F16, &a, &b);
    Elementwise::add(&batch, &shared).run_into(&batch).unwrap();
    assert_eq!(wrong_in_sum(&batch, &a, &b, drop).unwrap(), 0);
}

/// One axis of `rows · 13 · 101` elements, through every elementwise op and a scan.
fn one_long_axis(gpu: &Gpu, rows: usize) {
    const COLS: usize = 13 * 101;
    let check = |tensor: Tensor, expected: fn(i64, u64) -> i64| {
        let matrix = tensor.reshape(&[rows, COLS]).unwrap();
        assert_eq!(
            wrong_rows(&matrix, |_| [0, 0], |_, col| expected(pattern::value(0, col), col), drop).unwrap(),
            0
        );
    };
    let x = pattern::tensor(gpu, &[rows * COLS], I8, 0).unwrap();
    check(x.mul(&x).unwrap(), |x, _| x * x);
    check(Elementwise::sub(&x, &x).alpha(3).run().unwrap(), |x, _| -2 * x);
    check(x.cast(F16).unwrap().lerp(8.0, 0.5).unwrap().mul(2).unwrap(), |x, _| x + 8);
    // A whole cycle of the pattern sums to zero.
    let scan = Scan::sum(&x, 0).dtype(I16).run().unwrap();
    check(scan, |_, col| (0..=col).map(|index| pattern::value(0, index)).sum());
}

/// One line of `len`, of zeros but for a 1 that lies 4 from its end.
fn one_long_line(gpu: &Gpu, len: usize) {
    let (x, place) = (Tensor::zeros(gpu, &[len], U8).unwrap(), len - 4);
    x.narrow(0, place, 1).unwrap().write(&[1u8]).unwrap();
    let found = [
        x.argmax(0),
        x.any(0),
        x.max(0),
        x.all(0),
        (x.expr() + 1).sum(0).run(),
        x.flip(0).unwrap().argmax(0),
    ];
    assert_eq!(
        found.map(|each| reals(&each.unwrap())[0]),
        [place as f64, 1.0, 1.0, 0.0, len as f64 + 1.0, 3.0]
    );

    // The 1 gets a weight of `len`, and so half of the whole.
    let scores = x.expr().cast(F32) * (len as f64).ln();
    let shares = Normalize::softmax(scores, 0).run().unwrap();
    let is_off = (shares.expr() * (2 * len) as f64 - 1).abs().lt(1e-5).not();
    assert_eq!(
        [is_off.clone().sum(0), is_off.argmax(0)].map(|each| reals(&each.run().unwrap())[0]),
        [1.0, place as f64]
    );
    assert_near(&shares.narrow(0, place, 2).unwrap(), &[0.5, 0.5 / len as f64], 1e-5);
    drop(shares);

    let since = Scan::max(&x, 0).run().unwrap();
    assert_eq!(reals(&since.sum(0).unwrap()), [4.0]);
    let counts = Scan::sum(&since, 0).segments(&x.cast(Bool).unwrap()).reverse().dtype(U8).run().unwrap();
    assert_eq!(reals(&counts.narrow(0, place - 1, 3).unwrap()), [0.0, 4.0, 3.0]);
}

/// One line of `len`, of zeros but for a 2 near its start, and a 1 and a 2 near its end.
fn three_marks(gpu: &Gpu, len: usize) -> (Tensor, [i64; 3]) {
    let (x, places) = (Tensor::zeros(gpu, &[len], U8).unwrap(), [5, len as i64 - 6, len as i64 - 2]);
    let (indices, marks) =
        (tensor(gpu, &places.map(|at| at as f64), &[3], I64), tensor(gpu, &[2, 1, 2], &[3], U8));
    Scatter::max(&x, 0, &indices, &marks).run_into(&x).unwrap();
    (x, places)
}

fn indexing_one_long_line(gpu: &Gpu, len: usize) {
    let (x, places) = three_marks(gpu, len);
    let few = tensor(gpu, &[places[1] as f64, -2.0, -3.0, 5.0, 7.0], &[5], I64);
    assert_eq!(reals(&x.take(0, &few).unwrap()), [1.0, 2.0, 0.0, 2.0, 0.0]);
    let looked_up = tensor(gpu, &[9, 8, 7], &[3], U8).take(0, &x).unwrap();
    assert!(!(looked_up.expr() + &x).ne(9).any(0).run().unwrap().item::<bool>().unwrap());
    drop(looked_up);

    assert_eq!(x.nonzero().unwrap().to_vec::<i64>().unwrap(), places);
    let kept = x.compress(0, &x.ne(1).unwrap()).unwrap();
    assert_eq!(kept.shape(), [len - 1]);
    assert_eq!(kept.nonzero().unwrap().to_vec::<i64>().unwrap(), [5, places[2] - 1]);
    drop(kept);

    let (best, which) = x.top_k(0, 5).unwrap();
    assert_eq!(reals(&best), [2.0, 2.0, 1.0, 0.0, 0.0]);
    assert_eq!(which.to_vec::<i64>().unwrap(), [5, places[2], places[1], 0, 1]);
    let counts = Scatter::add(&Tensor::zeros(gpu, &[3], I64).unwrap(), 0, &x, 1).run().unwrap();
    assert_eq!(counts.to_vec::<i64>().unwrap(), [len as i64 - 3, 1, 2]);
}

fn sorting_one_long_line(gpu: &Gpu, len: usize) {
    let (x, places) = three_marks(gpu, len);
    let sorted = x.sort(0).unwrap();
    assert_eq!(sorted.nonzero().unwrap().to_vec::<i64>().unwrap(), [3, 2, 1].map(|back| len as i64 - back));
    assert_eq!(reals(&sorted.narrow(0, len - 3, 3).unwrap()), [1.0, 2.0, 2.0]);
    drop(sorted);

    // Too many to select, and few enough for their indices to fit in memory.
    let k = len / 15;
    let (_, order) = Sort::new(&x, 0).descending().first(k).run().unwrap();
    let start = [5, places[2], places[1], 0, 1, 2, 3, 4];
    assert_eq!(order.narrow(0, 0, 8).unwrap().to_vec::<i64>().unwrap(), start);
    let rest = order.narrow(0, 8, k - 8).unwrap().expr().eq(Tensor::arange(gpu, 6, k - 2, 1, I64).unwrap());
    assert!(rest.all(0).run().unwrap().item::<bool>().unwrap());
}

#[test]
fn indexing_and_sorting_one_long_line_scaled_down() {
    indexing_one_long_line(Profile::Lowered.gpu(), (1 << 17) + 9);
    sorting_one_long_line(Profile::Lowered.gpu(), (1 << 17) + 9);
}

#[test]
fn one_long_line_scaled_down() {
    one_long_line(Profile::Lowered.gpu(), (1 << 19) + 9);
}

#[test]
fn more_batches_than_workgroups() {
    for batch in [65535, 65536, 65537, 131_071] {
        product(Profile::Native.gpu(), F32, &[batch, 2, 4], &[batch, 4, 2]);
    }
}

#[test]
fn a_wide_dtype_fits_its_tile() {
    for (gpu, side) in [(Profile::Plain.gpu(), 512), (Profile::Lowered.gpu(), 100)] {
        let shape = [side, side];
        let [a, b] = patterns(gpu, I64, &shape, &shape);
        let found = a.mul(1i64 << 33).unwrap().matmul(&b).unwrap().to_vec::<i64>().unwrap();
        let term = |index: usize, k| {
            pattern::value(0, (index / side * side + k) as u64)
                * pattern::value(1, (k * side + index % side) as u64)
        };
        assert!(
            found
                .into_iter()
                .eq((0..side * side).map(|index| (0..side).map(|k| term(index, k)).sum::<i64>() << 33))
        );
    }
}

#[test]
fn products_scaled_down() {
    let gpu = Profile::Lowered.gpu();
    outer_products(gpu, 7, 33, 4099);
    row_sums(gpu, 17, 20_000);
    product(gpu, F32, &[40, 32, 8], &[8, 32]);
    product(gpu, F32, &[9, 72, 72], &[9, 72, 18]);
    product(gpu, F32, &[4099, 2, 4], &[4099, 4, 2]);
    product(gpu, F16, &[20, 9000], &[9000, 24]);
    by_transposed(gpu, 300, 2592);
    let [a, b] = patterns(gpu, F32, &[200, 200], &[200, 200]);
    assert!(
        Matmul::new(&a, &b).explain().unwrap().kernels.iter().map(|kernel| kernel.pieces).sum::<u64>() > 8
    );
}

#[test]
fn sums_scaled_down() {
    let gpu = Profile::Lowered.gpu();
    for dtype in [F16, BF16] {
        sum(gpu, dtype, &[11, 200, 200], &[200, 200]);
        sum(gpu, dtype, &[11, 201, 201], &[201, 201]);
    }
    sum(gpu, BF16, &[1, 32, 32], &[500, 1, 1]);
    one_long_axis(gpu, 110);
    // Room for the operands and the patterns' blocks, but not for a second batch.
    sum_in_place(&Profile::Lowered.open(), 200, 1200 << 10);
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "slow, so left to CI"]
    fn a_depth_of_one_at_full_size() {
        alone(|gpu| outer_products(gpu, 911, 1025, 32769));
    }

    #[test]
    #[ignore = "slow, so left to CI"]
    fn past_a_binding_on_default_limits() {
        alone(|_| sum(&Profile::Plain.open(), F32, &[132, 4000, 64], &[64]));
    }

    /// Offsets that need more than 32 bits, in a view of a small tensor's worth of elements.
    #[test]
    #[ignore = "slow, so left to CI"]
    fn offsets_past_four_gibibytes() {
        alone(|gpu| {
            for dtype in [U8, I64] {
                let start = (1 << 32) / dtype.size() + 1;
                let wide = Tensor::zeros(gpu, &[start + 4], dtype).unwrap();
                let [near, far] = [1, start].map(|start| wide.narrow(0, start, 3).unwrap());
                far.copy_from(&Tensor::from_slice(gpu, &[1i64, 2, 3], &[3]).unwrap()).unwrap();
                assert_eq!(reals(&far.cumsum(0).unwrap()), [1.0, 3.0, 6.0]);
                assert_eq!([&far, &near].map(reals), [[1.0, 2.0, 3.0], [0.0; 3]]);
            }
        });
    }
}

mod full {
    use super::*;

    macro_rules! cases {
        ($($name:ident: $case:expr;)*) => {$(
            #[test]
            #[ignore = "needs many gigabytes"]
            fn $name() {
                alone($case);
            }
        )*};
    }

    cases! {
        sum_of_4_428_205_056_f16: |gpu| sum(gpu, F16, &[11, 20064, 20064], &[20064, 20064]);
        sum_of_4_428_205_056_bf16: |gpu| sum(gpu, BF16, &[11, 20064, 20064], &[20064, 20064]);
        sum_in_place_within_ten_and_a_half_gibibytes: |_| sum_in_place(&Profile::Native.open(), 20064, 21 << 29);
        small_inputs_and_a_huge_output: |gpu| sum(gpu, BF16, &[1, 1024, 1024], &[5000, 1, 1]);
        input_offsets_past_2_to_the_31: |gpu| row_sums(gpu, 16385, 131_072);
        output_of_2_to_the_31: |gpu| product(gpu, F32, &[131_072, 128, 32], &[32, 128]);
        input_past_2_to_the_32: |gpu| product(gpu, F32, &[65552, 256, 256], &[65552, 256, 64]);
        one_operand_past_a_binding: |gpu| by_transposed(gpu, 900_000, 2592);
        one_axis_past_2_to_the_32: |gpu| one_long_axis(gpu, 3_272_000);
        one_line_past_2_to_the_32: |gpu| one_long_line(gpu, (1 << 32) + 9);
        indexing_past_2_to_the_32: |gpu| indexing_one_long_line(gpu, (1 << 32) + 9);
        sorting_past_2_to_the_32: |gpu| sorting_one_long_line(gpu, (1 << 32) + 9);
    }
}
