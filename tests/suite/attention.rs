//! Attention's rules, and the faults that other libraries have shipped in it.

use widetile::DType::{self, *};
use widetile::ops::Attention;
use widetile::{Error, Gpu, Tensor};

use crate::support::attention::{bound, dot, weighted_mean};
use crate::support::devices::{Profile, alone, four_bindings, gpus};
use crate::support::numbers::{Expected, Number};
use crate::support::reference::Array;
use crate::support::views::View;
use crate::support::{assert_near, assert_refused, kernels, reals, tensor};

/// A view that has NaN all around it.
fn inset(gpu: &Gpu, shape: &[usize], dtype: DType, value: impl Fn(usize) -> f64) -> Tensor {
    View::inset(shape.len(), 1)
        .place(gpu, &Array::from_fn(shape, dtype, |index| Number::Real(value(index))))
        .tensor
}

/// With q = 0, each result is the mean of the values that its query sees.
fn means_of(v: &Tensor, heads: usize, queries: usize) -> Attention {
    let (leading, [key_heads, keys, _]) = v.shape().split_last_chunk().unwrap();
    let zeros = |last: [usize; 3]| inset(v.gpu(), &[leading, &last].concat(), v.dtype(), |_| 0.0);
    Attention::new(&zeros([heads, queries, 8]), &zeros([*key_heads, *keys, 8]), v).scale(1)
}

/// Runs it into a view with NaN all around it. The results may be off by `share` of their size.
#[track_caller]
fn assert_gives(attention: &Attention, share: f64, expected: impl Fn(usize) -> f64) {
    let result = attention.run().unwrap();
    let out = View::inset(result.rank(), 1)
        .place(result.gpu(), &Array::from_fn(result.shape(), result.dtype(), |_| Number::Real(f64::NAN)));
    attention.run_into(&out.tensor).unwrap();
    let near = |index| Expected::near(expected(index), share * expected(index).abs());
    let expected = Vec::from_iter((0..result.elements() as usize).map(near));
    out.assert_holds(&expected);
    Array::of(&result).assert_is(&expected);
}

/// Every kernel of every device: one head has few rows, and 20 have many.
fn each_path(test: impl Fn(&Gpu, DType, usize)) {
    for gpu in gpus() {
        [(F32, 1), (F32, 20), (F16, 20)].into_iter().for_each(|(dtype, heads)| test(gpu, dtype, heads));
    }
}

#[test]
fn the_last_query_sees_the_last_key() {
    each_path(|gpu, dtype, heads| {
        let v = inset(gpu, &[1, 5, 1], dtype, |key| 10.0 * (key + 1) as f64);
        assert_gives(&means_of(&v, heads, 2).causal(), 1e-6, |row| [25.0, 30.0][row % 2]);
        assert_gives(&means_of(&v, heads, 2).window(2), 1e-6, |row| [35.0, 45.0][row % 2]);
        assert_gives(&means_of(&v, heads, 2).window(0), 0.0, |_| 0.0);
        assert_gives(&means_of(&v, heads, 2).window(usize::MAX), 1e-6, |row| [25.0, 30.0][row % 2]);
        let three = Tensor::full(gpu, &[1], 3, U8).unwrap();
        assert_gives(&means_of(&v, heads, 4).causal().lengths(&three), 1e-6, |row| {
            [0.0, 10.0, 15.0, 20.0][row % 4]
        });
    });
}

#[test]
fn a_query_that_sees_nothing_gives_zeros() {
    for (gpu, dtype) in gpus().into_iter().flat_map(|gpu| [(gpu, F32), (gpu, F16)]) {
        let v = inset(gpu, &[1, 3, 1], dtype, |key| 10.0 * (key + 1) as f64);
        for queries in [1, 2, 70] {
            let mask = inset(gpu, &[queries, 3], Bool, |at| f64::from(at / 3 % 2 == 1 && at % 3 != 1));
            assert_gives(&means_of(&v, 1, queries).mask(&mask), 1e-6, |row| [0.0, 20.0][row % 2]);
        }
        assert_gives(&means_of(&inset(gpu, &[1, 0, 3], dtype, |_| 0.0), 2, 2), 0.0, |_| 0.0);
    }
}

#[test]
fn grouped_heads_take_a_mask_that_is_not_square() {
    each_path(|gpu, dtype, _| {
        let v = inset(gpu, &[2, 70, 4], dtype, |at| (at / 280 + 1) as f64);
        let mask = inset(gpu, &[3, 70], Bool, |at| f64::from(at % 70 <= at / 70 + 67));
        assert_gives(&means_of(&v, 6, 3).mask(&mask), 1e-6, |at| (at / 36 + 1) as f64);
    });
}

#[test]
fn a_mask_broadcasts_over_the_batch() {
    each_path(|gpu, dtype, heads| {
        let v = inset(gpu, &[3, 1, 4, 1], dtype, |at| (at % 4 + 1 + 10 * (at / 4)) as f64);
        for shape in [[1, 1, 1, 4], [3, heads, 1, 4]] {
            let mask = inset(gpu, &shape, Bool, |at| f64::from(at % 4 < 2));
            assert_gives(&means_of(&v, heads, 1).mask(&mask), 1e-6, |row| 1.5 + 10.0 * (row / heads) as f64);
        }
    });
}

#[test]
fn the_batch_has_a_stride_of_its_own() {
    for gpu in gpus() {
        let stored =
            |value: fn(usize) -> f64| inset(gpu, &[2, 5, 3, 8], F32, value).permute(&[0, 2, 1, 3]).unwrap();
        let (zeros, v) = (stored(|_| 0.0), stored(|at| (10 * (at / 120) + at / 8 % 3) as f64));
        assert_gives(&Attention::new(&zeros, &zeros, &v), 1e-6, |at| (10 * (at / 120) + at / 40 % 3) as f64);
    }
}

#[test]
fn any_depth_is_right() {
    let check = |gpu: &Gpu, dtype, queries, depth: usize| {
        let q = inset(gpu, &[queries, depth], dtype, |_| 1.0);
        let k = inset(gpu, &[2, depth], dtype, |at| if at == 2 * depth - 1 { 3f64.ln() } else { 0.0 });
        let v = inset(gpu, &[2, depth], dtype, |at| 4.0 * (at + 1).saturating_sub(depth) as f64);
        assert_gives(&Attention::new(&q, &k, &v).scale(1), bound(dtype == F32), |at| {
            3.0 * (at % depth + 1) as f64
        });
    };
    for depth in [1, 8, 40, 72, 257] {
        [(F32, 1), (F16, 20)]
            .into_iter()
            .for_each(|(dtype, queries)| check(Profile::Native.gpu(), dtype, queries, depth));
    }
    // On the last device, one row is larger than a binding.
    [Profile::Native, Profile::Lowered].into_iter().for_each(|profile| check(profile.gpu(), F32, 2, 5000));
}

#[test]
fn the_last_keys_are_not_read_past_their_end() {
    each_path(|gpu, dtype, heads| {
        for keys in [1, 33, 65, 1025] {
            let v = inset(gpu, &[1, keys, 1], dtype, |key| key as f64);
            assert_gives(&means_of(&v, heads, 1), 1e-6, |_| (keys - 1) as f64 / 2.0);
        }
    });
}

#[test]
fn sums_of_finite_values_do_not_overflow() {
    each_path(|gpu, dtype, heads| {
        for value in [1000.0, if dtype == F16 { 65504.0 } else { f32::MAX.into() }] {
            let rising = inset(gpu, &[4096], F32, |key| (key % 61) as f64 / 7.0);
            let attention = means_of(&inset(gpu, &[1, 4096, 1], dtype, |_| value), heads, 1);
            assert_gives(&attention, 1e-6, |_| value);
            let uneven = reals(&attention.scores(|score| score + rising).run().unwrap());
            assert!(
                uneven.iter().all(|found| (found / value - 1.0).abs() < bound(dtype == F32)),
                "{uneven:?}"
            );
        }
    });
}

#[test]
fn a_hidden_key_has_no_effect_and_a_seen_nan_has() {
    each_path(|gpu, dtype, heads| {
        let (q, v) =
            (inset(gpu, &[heads, 2, 8], dtype, |_| 1.0), inset(gpu, &[3, 1], dtype, |key| key as f64 + 1.0));
        for special in [f64::NAN, f64::INFINITY] {
            let k = inset(gpu, &[3, 8], dtype, |at| if at == 20 { special } else { 0.0 });
            let (attention, expected) = (Attention::new(&q, &k, &v), |row: usize| [1.5, f64::NAN][row % 2]);
            let added = inset(gpu, &[2, 3], F32, |at| if at == 2 { f64::NEG_INFINITY } else { 0.0 });
            assert_gives(&attention.clone().causal(), 1e-6, expected);
            assert_gives(&attention.mask(&added), 1e-6, expected);
        }
    });
}

/// Models often mask with the lowest finite float. That does not hide, and must not overflow.
#[test]
fn a_huge_finite_mask_is_only_added() {
    each_path(|gpu, dtype, heads| {
        let v = inset(gpu, &[1, 2, 1], dtype, |key| key as f64 + 1.0);
        let mask =
            tensor(gpu, &[f32::MIN, f32::MIN, f32::MIN, 0.0, -1e9, -1e9, f32::MIN, f32::MAX], &[4, 2], F32);
        assert_gives(&means_of(&v, heads, 4).mask(&mask), 1e-6, |row| [1.5, 2.0][row % 2]);
    });
}

#[test]
fn a_million_equal_terms_or_tiny_weights_keep_the_bound() {
    let (gpu, keys) = (Profile::Native.gpu(), 1 << 20);
    let constant = |value: f64, dtype| Tensor::full(gpu, &[], value, dtype).unwrap();
    for (dtype, queries) in [(F32, 1), (F32, 17), (F16, 1), (F16, 17)] {
        let spread = |tensor: Tensor, lines| tensor.broadcast_to(&[lines, 8]).unwrap();
        let [q, k] = [queries, keys].map(|lines| spread(constant(0.0, dtype), lines));
        let tenth = constant(0.1, dtype);
        let all = Attention::new(&q, &k, &spread(tenth.clone(), keys)).dtype(F32);
        assert_near(&all.run().unwrap(), &vec![reals(&tenth)[0]; 8 * queries], bound(dtype == F32));

        // The first and the last key have no value, and each other has a weight that f16 cannot hold.
        let position = Tensor::arange(gpu, 0, keys, 1, I32).unwrap();
        let is_inner = position.expr().gt(0) & position.expr().lt(keys - 1);
        let v = is_inner.clone().cast(dtype).run().unwrap().unsqueeze(1).unwrap();
        let bias = is_inner.if_else(-18.0, 0.0).cast(F32).run().unwrap();
        let inner = (keys - 2) as f64 * (-18f64).exp();
        let found = reals(&Attention::new(&q, &k, &v).mask(&bias).dtype(F32).run().unwrap());
        assert!(
            found.iter().all(|found| (found - inner / (inner + 2.0)).abs() < bound(dtype == F32)),
            "{found:?}"
        );
    }
}

#[test]
fn a_window_is_found_among_more_than_two_to_the_32_keys() {
    let (gpu, keys) = (Profile::Native.gpu(), (1i64 << 32) + 100);
    let one = Tensor::ones(gpu, &[1, 1], F32).unwrap();
    let all = one.broadcast_to(&[keys as usize, 1]).unwrap();
    for length in [5, (1 << 28) + 2, (1 << 30) + 100, keys] {
        let lengths = Tensor::full(gpu, &[], length, I64).unwrap();
        assert_gives(&Attention::new(&one, &all, &all).window(4).lengths(&lengths), 1e-6, |_| 1.0);
    }
    let (many, absurd) = (one.broadcast_to(&[1 << 16, 1]).unwrap(), one.broadcast_to(&[1 << 58, 1]).unwrap());
    assert_refused!(Attention::new(&many, &absurd, &absurd).run(), TooManyPieces);
}

#[test]
fn four_bindings_are_enough() {
    let gpu = four_bindings();
    let v = inset(gpu, &[2, 1, 3000, 3], F32, |at| (at / 3 % 3000) as f64);
    let (mask, lengths) =
        (inset(gpu, &[3000], Bool, |key| f64::from(key >= 100)), tensor(gpu, &[2001, 101], &[2], I64));
    assert_gives(&means_of(&v, 2, 1).mask(&mask).lengths(&lengths), 1e-5, |at| [1050.0, 100.0][at / 6]);
}

#[test]
fn a_formula_may_gather_and_loop() {
    each_path(|gpu, dtype, heads| {
        let v = inset(gpu, &[1, 3, 1], dtype, |key| key as f64);
        let (table, keys) = (tensor(gpu, &[0.0, 2f64.ln()], &[2], F32), tensor(gpu, &[0, 0, 1], &[3], I32));
        assert_gives(&means_of(&v, heads, 1).scores(|score| score + table.at([&keys])), 1e-3, |_| 1.25);
        let looped = means_of(&v, heads, 1).scores(|score| {
            let [score] =
                widetile::Expr::repeat(2, [score], |[score]| (keys.expr().gt(0), [score + 2f32.ln()]));
            score
        });
        assert_gives(&looped, 1e-3, |_| 1.5);
    });
}

#[test]
fn a_length_outside_the_keys_is_a_bad_index() {
    let gpu = &*Profile::Lowered.in_turn();
    for (keys, length) in [(5, 6), (5, -1), (5, 1 << 32), (0, 1), (9000, 9001i64)] {
        let (v, lengths) =
            (inset(gpu, &[1, keys, 1], F32, |_| 1.0), Tensor::full(gpu, &[], length, I64).unwrap());
        let error =
            means_of(&v, 1, 1).lengths(&lengths).run().and_then(|result| result.to_vec::<f32>()).unwrap_err();
        let is_it = matches!(error, Error::Index { op: "attention", index, len, .. } if (index, len) == (length.into(), keys as u64));
        assert!(is_it, "{error}");
        _ = gpu.sync();
    }
    let (v, table) = (inset(gpu, &[1, 2, 1], F32, |_| 1.0), tensor(gpu, &[0], &[1], F32));
    let outside = means_of(&v, 1, 1).scores(|score| score + table.at([tensor(gpu, &[0, 7], &[2], I32)]));
    assert_refused!(outside.run().and_then(|result| result.to_vec::<f32>()), Index, "at: index 7");
}

/// These have the bindings to report it from the kernel that reads the keys, where that is the only one.
#[test]
fn every_kernel_reports_a_bad_length() {
    let gpu = &*Profile::Native.in_turn();
    let lengths = tensor(gpu, &[16, 17], &[2], I32);
    for (queries, dtype) in [(1, F32), (70, F32), (70, F16)] {
        let [q, kv] = [queries, 16].map(|rows| Tensor::ones(gpu, &[2, 1, rows, 16], dtype).unwrap());
        let result = Attention::new(&q, &kv, &kv).lengths(&lengths).run();
        assert_refused!(result.and_then(|result| result.to_bytes()), Index, "attention", "index 17");
    }
}

#[test]
fn one_program_serves_every_position_of_a_cache() {
    let gpu = Profile::Native.gpu();
    let (v, length) =
        (inset(gpu, &[1, 700, 1], F32, |key| key as f64), Tensor::zeros(gpu, &[], U32).unwrap());
    let attention = means_of(&v, 4, 1).causal().lengths(&length);
    let (program, result) = gpu.record(|| attention.run()).unwrap();
    for keys in [1u32, 64, 65, 700, 2] {
        length.write(&[keys]).unwrap();
        program.run().unwrap();
        assert_near(&result, &[f64::from(keys - 1) / 2.0; 4], 1e-6);
    }
}

#[test]
fn a_wrong_operand_is_named() {
    let gpu = Profile::Native.gpu();
    let of = |shape: &[usize], dtype| Tensor::zeros(gpu, shape, dtype).unwrap();
    let shaped =
        |q: &[usize], k: &[usize], v: &[usize]| Attention::new(&of(q, F32), &of(k, F32), &of(v, F32));
    assert_refused!(shaped(&[8], &[5, 8], &[5, 8]).run(), ShapeMismatch, "q must be", "[8]");
    assert_refused!(shaped(&[1, 8], &[], &[5, 8]).run(), ShapeMismatch, "k must be");
    assert_refused!(shaped(&[1, 8], &[5, 8], &[5]).run(), ShapeMismatch, "v must be");
    assert_refused!(shaped(&[1, 8], &[5, 9], &[5, 8]).run(), ShapeMismatch, "q and k", "depth");
    assert_refused!(shaped(&[1, 8], &[5, 8], &[6, 8]).run(), ShapeMismatch, "k and v", "keys");
    assert_refused!(shaped(&[4, 1, 8], &[2, 5, 8], &[4, 5, 8]).run(), ShapeMismatch, "k and v", "heads");
    assert_refused!(shaped(&[3, 1, 8], &[2, 5, 8], &[2, 5, 8]).run(), ShapeMismatch, "heads of q");
    assert_refused!(shaped(&[3, 1, 8], &[0, 5, 8], &[0, 5, 8]).run(), ShapeMismatch, "heads of q");
    assert_refused!(shaped(&[3, 1, 1, 8], &[5, 8], &[2, 1, 5, 8]).run(), ShapeMismatch, "axes of q and v");

    let (x, whole) = (of(&[2, 3, 4, 8], F16), of(&[2, 3, 4, 8], I32));
    assert_refused!(Attention::new(&whole, &x, &x).run(), UnsupportedDType, "q must hold floats", "i32");
    assert_refused!(Attention::new(&x, &x, &whole).run(), UnsupportedDType, "v must hold floats");
    let good = || Attention::new(&x, &x, &x);
    assert_refused!(good().mask(&of(&[4, 4], U8)).run(), UnsupportedDType, "mask", "u8");
    assert_refused!(good().mask(&of(&[2, 4, 4], Bool)).run(), ShapeMismatch, "mask", "[2, 3, 4, 4]");
    assert_refused!(good().lengths(&of(&[2], F32)).run(), UnsupportedDType, "lengths");
    assert_refused!(good().lengths(&of(&[3], I32)).run(), ShapeMismatch, "lengths");
    assert_refused!(good().scores(|score| score + of(&[8], F32)).run(), ShapeMismatch, "scores()");
    assert_refused!(good().dtype(I32).run(), ResultDType);
    assert_refused!(
        good().mask(&Tensor::zeros(Profile::Plain.gpu(), &[], Bool).unwrap()).run(),
        DifferentGpus
    );
    let mut escaped = None;
    _ = good().scores(|score| escaped.insert(score).clone());
    assert_refused!(good().scores(|_| escaped.unwrap()).run(), EscapedArgument);
    assert_eq!(shaped(&[0, 1, 8], &[0, 5, 8], &[0, 5, 2]).run().unwrap().shape(), [0, 1, 2]);
}

#[test]
fn matrices_are_not_passed_over() {
    let gpu = Profile::Native.gpu();
    for (dtype, fragment) in [(F16, "f16"), (BF16, "f32"), (F32, "f32")] {
        let name = format!("attention on {fragment} cooperative matrices");
        let has_passed = gpu.self_tests().unwrap().iter().any(|test| test.name == name && test.passed);
        let x = Tensor::zeros(gpu, &[256, 128], dtype).unwrap();
        let expected = if has_passed { "attention/cooperative" } else { "attention/tiled" };
        // Whether the keys are sliced and merged depends on the device.
        let mut used = kernels(Attention::new(&x, &x, &x).explain());
        used.retain(|kernel| kernel != "attention/merge");
        assert_eq!(used, [expected]);
    }
}

/// What `docs/reliability.md` allows a call whose keys and values need no packing and no cut.
const MOST_SCRATCH: u64 = 64 << 20;

/// The cases past 2^32 scores, which need a GPU.
mod full {
    use super::*;

    /// Checks these `rows` of one head against f64. `sees` takes a query and a key.
    fn check_rows(operands: [&Tensor; 4], rows: &[usize], sees: impl Fn(usize, usize) -> bool) {
        let ([q, k, v, result], depth) = (operands.map(reals), operands[0].shape()[1]);
        let largest = v.iter().fold(0f64, |most, value| most.max(value.abs()));
        for &row in rows {
            let seen = (0..).zip(k.chunks(depth).zip(v.chunks(depth))).filter(|&(key, _)| sees(row, key));
            let scored =
                seen.map(|(_, (k, v))| (dot(&q[row * depth..][..depth], k) / (depth as f64).sqrt(), v));
            for (mean, found) in weighted_mean(scored, depth).iter().zip(&result[row * depth..]) {
                // The means of many random values are small, and the documented bound would let almost anything pass.
                let slack =
                    (2e-3 * largest).min(3e-3 * mean.abs() + 1e-3 / (row as f64 + 1.0).sqrt().min(100.0));
                assert!((mean - found).abs() <= slack, "row {row}: {found} is not {mean}");
            }
        }
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn a_million_causal_tokens() {
        alone(|gpu| {
            let [q, k, v] = [0, 1, 2].map(|seed| Tensor::normal(gpu, &[1 << 20, 64], seed, F16).unwrap());
            let attention = Attention::new(&q, &k, &v).causal();
            assert!(attention.explain().unwrap().scratch_bytes <= MOST_SCRATCH);
            let rows = [0, 1, 4097, 32768, 65536, 700_001, (1 << 20) - 1];
            check_rows([&q, &k, &v, &attention.run().unwrap()], &rows, |query, key| key <= query);
        });
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn a_full_mask_of_eleven_heads() {
        alone(|gpu| {
            let len = 20_064;
            let [q, k, v] = [0, 1, 2].map(|seed| Tensor::normal(gpu, &[11, len, 64], seed, F16).unwrap());
            let index = |shape: &[usize]| {
                Tensor::arange(gpu, 0, shape[0], 1, I32).unwrap().reshape(shape).unwrap().expr()
            };
            let mask =
                (index(&[11, 1, 1]) + index(&[len, 1]) * 3 + index(&[len])).remainder(7).lt(4).run().unwrap();
            let attention = Attention::new(&q, &k, &v).mask(&mask);
            assert!(attention.explain().unwrap().scratch_bytes <= MOST_SCRATCH);
            let result = attention.run().unwrap();
            // The mask crosses a page in heads 2, 5 and 10, and passes 2^32 elements in the last.
            for (head, crossing) in [(0, 9), (2, 13_387), (5, 6711), (10, 13_423)] {
                let own = [&q, &k, &v, &result].map(|all| all.select(0, head as isize).unwrap());
                let rows = [0, crossing - 1, crossing, crossing + 1, len - 1];
                check_rows(own.each_ref(), &rows, |query, key| (head + 3 * query + key) % 7 < 4);
            }
        });
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn an_identity_mask_past_two_to_the_32() {
        alone(|gpu| {
            let (len, index) = (66_000, Tensor::arange(gpu, 0, 66_000, 1, F32).unwrap());
            let (v, zeros) = (index.unsqueeze(1).unwrap(), Tensor::zeros(gpu, &[len, 1], F32).unwrap());
            let result = Attention::new(&zeros, &zeros, &v).mask(&v.eq(&index).unwrap()).run().unwrap();
            assert_near(&result, &Vec::from_iter((0..len).map(|row| row as f64)), 0.0);
        });
    }
}
