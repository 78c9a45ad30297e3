use widetile::DType::*;
use widetile::Tensor;
use widetile::ops::Scan;

use crate::support::devices::{Profile, gpus, is_portable};
use crate::support::lines::{self, ScanOptions};
use crate::support::numbers::{DTYPES, Number};
use crate::support::reference::Array;
use crate::support::views::View;
use crate::support::{reals, tensor};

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
                // A few lines abreast are bundled, an element at a time.
                let (plan, is_bundled) =
                    (scan.explain().unwrap().to_string(), axis == 0 && shape[1] * result.size() < 64);
                assert_eq!(plan.contains(&format!("dst: {result}x")), !is_bundled, "{plan}");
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
            assert_eq!(scan.explain_into(&out.tensor).unwrap().to_string().contains("edges"), !is_portable());
            scan.run_into(&out.tensor).unwrap();
            out.assert_holds(&lines::scan(&x, 1, options, result));
        }
    }
}

/// A serial f32 sum of 0.1 is off by 1.5e-4 after 16,384 terms.
#[test]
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
    assert_eq!(Vec::from_iter(used), ["reduce/lines", "scan/columns", "scan/rows"]);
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
