use widetile::DType::*;
use widetile::Tensor;
use widetile::ops::Scan;

use crate::support::devices::{Profile, four_bindings, gpus, is_portable};
use crate::support::lines::{self, ScanOptions};
use crate::support::numbers::{DTYPES, Number};
use crate::support::reference::Array;
use crate::support::views::View;
use crate::support::{assert_near, assert_refused, reals, tensor};

#[test]
fn narrow_integers_widen() {
    for gpu in gpus() {
        for (dtype, len, wide) in [(Bool, 128, I64), (I8, 128, I64), (U8, 256, U64), (I16, 32768, I64)] {
            let sums = Tensor::ones(gpu, &[len], dtype).unwrap().cumsum(0).unwrap();
            assert_eq!(sums.dtype(), wide);
            assert!(reals(&sums).into_iter().eq((1..=len).map(|count| count as f64)));
        }
        let products =
            |value, len, dtype| Tensor::full(gpu, &[len], value, dtype).unwrap().cumprod(0).unwrap();
        assert_eq!(products(1, 128, Bool).to_vec::<i64>().unwrap(), [1; 128]);
        assert_eq!(products(2, 8, I8).to_vec::<i64>().unwrap(), [2, 4, 8, 16, 32, 64, 128, 256]);
    }
}

#[test]
fn every_dtype_counts() {
    for dtype in DTYPES {
        assert_eq!(
            reals(&Tensor::ones(Profile::Plain.gpu(), &[4], dtype).unwrap().cumsum(0).unwrap()),
            [1.0, 2.0, 3.0, 4.0]
        );
    }
}

#[test]
fn half_precision_accumulates_in_f32() {
    for gpu in gpus() {
        for (dtype, last) in [(F16, 5000.0), (BF16, 4992.0)] {
            assert_eq!(reals(&Tensor::ones(gpu, &[5000], dtype).unwrap().cumsum(0).unwrap())[4999], last);
        }
    }
}

#[test]
fn exclusive_and_reverse() {
    for gpu in gpus() {
        let x = tensor(gpu, &[5, 7], &[2, 1], F32);
        assert_eq!(reals(&Scan::sum(&x, 1).exclusive().reverse().run().unwrap()), [0.0; 2]);
        assert_eq!(reals(&Scan::product(&x, 1).exclusive().reverse().run().unwrap()), [1.0; 2]);
        // The total less a prefix would lose the small values.
        let x = tensor(gpu, &[2f64.powi(80), 1.0, 2.0], &[3], F32);
        assert_eq!(reals(&Scan::sum(&x, 0).reverse().run().unwrap())[1..], [3.0, 2.0]);
    }
}

#[test]
fn an_output_may_overlap_its_input() {
    for gpu in gpus() {
        let x = Tensor::ones(gpu, &[30_000], I32).unwrap();
        Scan::sum(&x, 0).run_into(&x.flip(0).unwrap()).unwrap();
        assert!(x.to_vec::<i32>().unwrap().into_iter().eq((1..=30_000).rev()));
    }
}

/// Aligned lines go through the kernels in vectors, and narrow integers in 32 bits within a tile.
#[test]
fn whole_vectors_in_every_direction() {
    let gpu = Profile::Native.gpu();
    for (dtype, result, scale) in [(I16, I64, 5000), (F16, F32, 1), (I8, I8, 1)] {
        for (shape, axis) in [([2, 80_000], 1), ([3000, 24], 1), ([3000, 24], 0), ([40_000, 2], 0)] {
            let values: Vec<i32> =
                (0..shape[0] * shape[1]).map(|index| (index % 11) as i32 * scale - 6 * scale).collect();
            let x = tensor(gpu, &values, &shape, dtype);
            for reverse in [false, true] {
                let options = ScanOptions { reverse, exclusive: reverse, ..Default::default() };
                let scan = Scan::sum(&x, axis as isize).dtype(result);
                let scan = if reverse { scan.reverse().exclusive() } else { scan };
                // Interleaved lines of integers go an element at a time.
                let (plan, is_interleaved) = (
                    scan.explain().unwrap().to_string(),
                    axis == 0 && shape[1] * result.size() < 64 && !result.is_float(),
                );
                assert_eq!(plan.contains(&format!("dst: {result}x")), !is_interleaved, "{plan}");
                Array::of(&scan.run().unwrap()).assert_is(&lines::scan(
                    &Array::of(&x),
                    axis,
                    options,
                    result,
                ));
            }
        }
    }
    let most = Tensor::full(gpu, &[1 << 17], u16::MAX, U16).unwrap().cumsum(0).unwrap();
    assert!(most.to_vec::<u64>().unwrap().into_iter().eq((1..=1 << 17).map(|count| 65535 * count)));
}

/// Their first and last vectors are partial, and share their words with what lies beside them.
#[test]
fn long_lines_that_start_anywhere() {
    let gpu = Profile::Native.gpu();
    for (dtype, result) in [(I8, I8), (F16, F16), (I8, I64)] {
        for (shape, reverse) in [([9, 8191], false), ([1, 90_001], true)] {
            let x = Array::from_fn(&shape, dtype, |index| Number::Whole((index % 7) as i128 - 3).cast(dtype));
            let options = ScanOptions { reverse, exclusive: reverse, ..Default::default() };
            let placed = View::inset(2, 3).place(gpu, &x);
            let other = Array::from_fn(&shape, result, |_| Number::Whole(0).cast(result));
            let out = if dtype == result { placed.clone() } else { View::inset(2, 1).place(gpu, &other) };
            let scan = Scan::sum(&placed.tensor, 1);
            let scan = if reverse { scan.reverse().exclusive() } else { scan };
            assert_eq!(scan.explain_into(&out.tensor).unwrap().to_string().contains("tails"), !is_portable());
            scan.run_into(&out.tensor).unwrap();
            out.assert_holds(&lines::scan(&x, 1, options, result));
        }
    }
}

#[test]
fn long_lines_of_bools_are_counted() {
    let gpu = Profile::Native.gpu();
    for (shape, inset) in [([1, 147_456], 0), ([1, 90_001], 3), ([3, 73_760], 0), ([2, 73_729], 1)] {
        let mut random = fastrand::Rng::with_seed(1);
        let x = Array::from_fn(&shape, Bool, |_| Number::Whole(random.bool().into()));
        let zeros = Array::from_fn(&shape, I64, |_| Number::Whole(0));
        let (placed, out) = (View::inset(2, inset).place(gpu, &x), View::inset(2, inset).place(gpu, &zeros));
        for exclusive in [false, true] {
            let scan = Scan::sum(&placed.tensor, 1);
            let scan = if exclusive { scan.exclusive() } else { scan };
            assert!(crate::support::kernels(scan.explain_into(&out.tensor)).contains(&"scan/bools".into()));
            scan.run_into(&out.tensor).unwrap();
            out.assert_holds(&lines::scan(&x, 1, ScanOptions { exclusive, ..Default::default() }, I64));
        }
    }
}

#[test]
fn any_byte_but_zero_counts_once_in_either_direction_and_across_windows() {
    let bytes = Vec::from_iter(
        (0..100_003u32).map(|index| (index.wrapping_mul(index) % 1021).saturating_sub(500) as u8),
    );
    let counts = Vec::from_iter(bytes.iter().scan(0, |count, &byte| {
        *count += i64::from(byte != 0);
        Some(*count)
    }));
    for gpu in gpus() {
        let x = Tensor::from_bytes(gpu, &bytes, &[bytes.len()], Bool).unwrap();
        let backwards = Tensor::zeros(gpu, x.shape(), I64).unwrap().flip(0).unwrap();
        Scan::sum(&x, 0).run_into(&backwards).unwrap();
        for result in [x.cumsum(0).unwrap(), backwards] {
            assert!(result.to_vec::<i64>().unwrap() == counts);
        }
    }
}

/// Such a line needs its chunks' totals scanned across windows too.
#[test]
fn a_line_of_thousands_of_windows() {
    let gpu = Profile::Lowered.gpu();
    let scan = Scan::sum(&Tensor::ones(gpu, &[1], Bool).unwrap().broadcast_to(&[4_500_000]).unwrap(), 0);
    assert!(
        scan.explain().unwrap().kernels.iter().any(|used| used.name == "scan/rows" && used.pieces > 2000)
    );
    assert!(scan.run().unwrap().to_vec::<i64>().unwrap().into_iter().eq(1..=4_500_000));
}

#[test]
fn running_extremes_pass_nan_on() {
    let nan = f64::NAN;
    for gpu in gpus() {
        let x = tensor(gpu, &[2.0, 6.0, nan, 8.0, 1.0], &[5], F32);
        assert_near(&x.cummax(0).unwrap(), &[2.0, 6.0, nan, nan, nan], 0.0);
        assert_near(&x.cummin(0).unwrap(), &[2.0, 2.0, nan, nan, nan], 0.0);
        let mut values = [0.0; 5000];
        values[3] = nan;
        let x = tensor(gpu, &values, &[5000], F32);
        values[3..].fill(nan);
        [x.cummax(0), x.cummin(0)].into_iter().for_each(|found| assert_near(&found.unwrap(), &values, 0.0));
    }
}

#[test]
fn an_exclusive_extreme_starts_at_the_far_end_of_its_own_dtype() {
    for (dtype, ends) in [(I8, [-128.0, 127.0]), (Bool, [0.0, 1.0]), (F16, [-f64::INFINITY, f64::INFINITY])] {
        let x = Tensor::ones(Profile::Plain.gpu(), &[2], dtype).unwrap();
        for (scan, start) in [Scan::max(&x, 0), Scan::min(&x, 0)].into_iter().zip(ends) {
            assert_eq!(reals(&scan.exclusive().dtype(F32).run().unwrap()), [start, 1.0]);
        }
    }
}

#[test]
fn a_recurrence_keeps_its_operands_in_order() {
    for gpu in gpus() {
        let tiled = |times| {
            [[2, 3, 0, -1, 2], [1, 2, 3, 4, 5]].map(|row| tensor(gpu, &row.repeat(times), &[5 * times], F32))
        };
        let [a, b] = tiled(1);
        assert_eq!(reals(&Scan::linear(&a, &b, 0).run().unwrap()), [1.0, 5.0, 3.0, 1.0, 7.0]);
        assert_eq!(reals(&Scan::linear(&a, &b, 0).reverse().run().unwrap()), [23.0, 11.0, 3.0, -1.0, 5.0]);
        for times in [1000, 16_000] {
            let [a, b] = tiled(times);
            let found = reals(&Scan::linear(&a, &b, 0).run().unwrap());
            assert_eq!(found[5..], [15.0, 47.0, 3.0, 1.0, 7.0].repeat(times - 1));
        }
    }
}

#[test]
fn no_partial_sum_is_a_difference_of_totals() {
    for gpu in gpus() {
        let x = tensor(gpu, &[[1e9; 16], [1.0; 16]].concat(), &[32], F32);
        let starts = tensor(gpu, &Vec::from_iter((0..32).map(|at| u8::from(at == 16))), &[32], Bool);
        let counts = || (1..=16).map(f64::from);
        assert!(reals(&Scan::sum(&x, 0).reverse().run().unwrap()).into_iter().skip(16).eq(counts().rev()));
        assert!(reals(&Scan::sum(&x, 0).segments(&starts).run().unwrap()).into_iter().skip(16).eq(counts()));
    }
}

#[test]
fn a_product_meets_its_range_only_when_stored() {
    for gpu in gpus() {
        let from_zero = Vec::from_iter(0..37);
        assert_eq!(reals(&tensor(gpu, &from_zero, &[37], F32).cumprod(0).unwrap()), [0.0; 37]);
        for (len, width) in [(500, 1), (40_000, 1), (500, 128)] {
            let x = tensor(gpu, &[vec![0.5; len], vec![2.0; len]].concat(), &[2 * len, 1], F32);
            let x = x.broadcast_to(&[2 * len, width]).unwrap();
            // Its first term is the first factor, and the rest are 0.
            let first = tensor(gpu, &[vec![0.5], vec![0.0; 2 * len - 1]].concat(), &[2 * len, 1], F32);
            for found in [x.cumprod(0), Scan::linear(&x, &first, 0).run()] {
                let found = reals(&found.unwrap().select(1, -1).unwrap());
                assert_eq!(
                    [99, len, 2 * len - 101, 2 * len - 1].map(|at| found[at]),
                    [2f64.powi(-100), 0.0, 2f64.powi(-100), 1.0]
                );
            }
        }
    }
}

/// The exponent passes 2^31 on the way.
#[test]
fn a_running_product_has_no_limit_on_its_exponent() {
    let (gpu, len) = (Profile::Native.gpu(), 18_000_000);
    let factors =
        tensor(gpu, &[2f64.powi(120), 2f64.powi(-120)], &[2, 1], BF16).broadcast_to(&[2, len]).unwrap();
    let products = factors.copy().unwrap().reshape(&[2 * len]).unwrap().cumprod(0).unwrap();
    assert_eq!(reals(&products.narrow(0, 2 * len - 3, 3).unwrap()), [f64::INFINITY, 2f64.powi(120), 1.0]);
}

#[test]
fn a_segmented_recurrence_on_four_bindings() {
    let (gpu, len) = (four_bindings(), 30_000);
    let ones = Tensor::ones(gpu, &[len], F16).unwrap();
    let starts = tensor(gpu, &Vec::from_iter((0..len).map(|at| u8::from(at % 2000 == 0))), &[len], Bool);
    let counts = Scan::linear(&ones, &ones, 0).segments(&starts).run().unwrap();
    assert!(reals(&counts).into_iter().eq((0..len).map(|at| (at % 2000 + 1) as f64)));
}

#[test]
fn bad_terms_and_starts() {
    let gpu = Profile::Plain.gpu();
    let [floats, whole, long] =
        [(3, F32), (3, I32), (4, Bool)].map(|(len, dtype)| Tensor::ones(gpu, &[len], dtype).unwrap());
    assert_refused!(Scan::linear(&floats, &whole, 0).run(), UnsupportedDType, "i32");
    assert_refused!(Scan::linear(&floats, &long.cast(F32).unwrap(), 0).run(), ShapeMismatch);
    assert_refused!(Scan::sum(&floats, 0).segments(&whole).run(), DTypeMismatch, "expected bool");
    assert_refused!(Scan::sum(&floats, 0).segments(&long).run(), ShapeMismatch);
    assert_refused!(floats.cummin(1), Axis, "cummin");
}

mod slow {
    use super::*;

    /// A serial f32 sum of 0.1 is off by 1.5e-4 after 16,384 terms.
    #[test]
    #[ignore = "slow, so left to CI"]
    fn a_long_line_of_tenths_stays_accurate_in_every_kernel() {
        let cases: [(Profile, [usize; 2], usize); 11] = [
            (Profile::Native, [1 << 17, 48], 0),
            (Profile::Native, [1, (1 << 23) - 1], 1),
            (Profile::Native, [1 << 20, 7], 0),
            (Profile::Native, [1, 1 << 24], 1),
            (Profile::Native, [16, 400_000], 1),
            (Profile::Native, [1 << 22, 3], 0),
            (Profile::Native, [4096, 2048], 0),
            (Profile::Native, [200, 800], 1),
            (Profile::Native, [1, 60_000], 1),
            (Profile::Lowered, [1, 1 << 20], 1),
            (Profile::Lowered, [200_000, 2], 0),
        ];
        let mut used = std::collections::BTreeSet::new();
        for (profile, shape, axis) in cases {
            let scan = Scan::sum(&Tensor::full(profile.gpu(), &shape, 0.1, F32).unwrap(), axis as isize);
            used.extend(
                crate::support::kernels(scan.explain())
                    .into_iter()
                    .filter(|name| !name.starts_with("elementwise/")),
            );
            let sums = scan.run().unwrap();
            let error = |(index, sum): (usize, f32)| {
                let terms = 1 + [index / shape[1], index % shape[1]][axis];
                (f64::from(sum) / (terms as f64 * f64::from(0.1f32)) - 1.0).abs()
            };

            assert!(
                sums.to_vec().unwrap().into_iter().enumerate().map(error).all(|error| error < 1e-5),
                "{shape:?}"
            );
        }
        assert_eq!(Vec::from_iter(used), ["scan/columns", "scan/rows"]);
    }
}
