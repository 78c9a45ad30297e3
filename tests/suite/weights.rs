//! Block weights: each format's meaning, the faults that other libraries have shipped, and what is refused.

use neurondump_gguf::{GgmlType, dequantize_into};
use widetile::DType::{self, BF16, F16, F32, I32, I64, U8};
use widetile::WeightFormat::{self, IQ4_XS, MXFP4, Q2_K, Q4_0, Q4_1, Q4_K, Q5_0, Q6_K, Q8_0};
use widetile::half::f16;
use widetile::ops::Matmul;
use widetile::{Gpu, Tensor, Weights};

use crate::support::devices::{PROFILES, Profile, alone, four_bindings, gpus};
use crate::support::ggml::{self, FORMATS};
use crate::support::{
    assert_near, assert_refused, counting, dispatches, has_matrices, kernels, reals, tensor,
};

fn half(value: f32) -> [u8; 2] {
    f16::from_f32(value).to_le_bytes()
}

fn random(gpu: &Gpu, shape: [usize; 2], format: WeightFormat) -> (Weights, Vec<f32>) {
    let bytes = ggml::random(&mut fastrand::Rng::with_seed(shape[0] as u64), format, shape[0] * shape[1]);
    (Weights::from_bytes(gpu, &bytes, shape, format).unwrap(), ggml::decode(format, &bytes))
}

/// Q8_0 whose row n is all `scale * code(n)`.
fn constant_rows(gpu: &Gpu, [rows, columns]: [usize; 2], scale: f32, code: impl Fn(usize) -> i8) -> Weights {
    let row = |n| [&half(scale)[..], &[code(n) as u8; 32]].concat().repeat(columns / 32);
    Weights::from_bytes(gpu, &Vec::from_iter((0..rows).map(row)).concat(), [rows, columns], Q8_0).unwrap()
}

fn product(x: &Tensor, weights: &Weights) -> Vec<f64> {
    reals(&Matmul::linear(x, weights).run().unwrap())
}

/// The bytes are wholly random, so some scales are subnormal, infinite or NaN.
#[test]
fn every_format_decodes_random_bytes_as_two_other_decoders_do() {
    let same = |a: f32, b: f32| a == b || (a.is_nan() && b.is_nan());
    for format in FORMATS {
        let (shape, (weights, size, _)) = ([37, 2048], ggml::block(format));
        let mut bytes = vec![0; shape[0] * shape[1] / weights * size];
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        let (expected, mut theirs) = (ggml::decode(format, &bytes), vec![0.0; shape[0] * shape[1]]);
        dequantize_into(GgmlType::from_name(&format.to_string()).unwrap(), &bytes, &mut theirs).unwrap();
        // That crate rounds the least scale of MXFP4, 2^-128, to zero. ggml does not.
        let agree =
            |(&ours, theirs): (&f32, f32)| same(ours, theirs) || (theirs == 0.0 && ours.abs() < 4e-38);
        assert!(expected.iter().zip(theirs).all(agree), "{format}");

        for gpu in [Profile::Native.gpu(), four_bindings()] {
            let found = Weights::from_bytes(gpu, &bytes, shape, format).unwrap().to_tensor(F32).unwrap();
            for (found, &expected) in found.to_vec::<f32>().unwrap().into_iter().zip(&expected) {
                assert!(
                    same(found, expected) || (found == 0.0 && expected.is_subnormal()),
                    "{format}: {found}, {expected}"
                );
            }
        }
    }
}

/// One block's values: decoded, looked up, and picked out by a product with each column of the identity.
fn values_of(block: &[u8], format: WeightFormat) -> Vec<f64> {
    let (gpu, len) = (Profile::Native.gpu(), ggml::block(format).0);
    let weights = Weights::from_bytes(gpu, block, [1, len], format).unwrap();
    let values = reals(&weights.to_tensor(F32).unwrap());
    assert_eq!(reals(&weights.take(&tensor(gpu, &[0], &[], I32)).unwrap()), values);
    let positions = counting(gpu, &[len]);
    let identity = positions.eq(positions.unsqueeze(1).unwrap()).unwrap().cast(F32).unwrap();
    assert_eq!(product(&identity, &weights), values);
    assert_eq!(product(&Tensor::ones(gpu, &[len], F32).unwrap(), &weights), [values.iter().sum::<f64>()]);
    values
}

#[test]
fn known_blocks_have_their_values() {
    let nibbles = Vec::from_iter((0..16).map(|j| j + 16 * (15 - j)));
    let counted =
        |len: usize, step: usize, start: usize| Vec::from_iter((0..len).map(|i| (step * i + start) as u8));
    let at = |values: &[f64], places: &[usize]| Vec::from_iter(places.iter().map(|&place| values[place]));
    let every_32nd =
        |values: &[f64]| (Vec::from_iter(values.iter().copied().step_by(32)), values.iter().sum::<f64>());

    let block = [&half(0.5)[..], &nibbles].concat();
    assert_eq!(at(&values_of(&block, Q4_0), &[0, 1, 15, 16, 17, 31]), [-4.0, -3.5, 3.5, 3.5, 3.0, -4.0]);
    let weights = Weights::from_bytes(Profile::Native.gpu(), &block, [1, 32], Q4_0).unwrap();
    assert_eq!(product(&counting(Profile::Native.gpu(), &[32]), &weights), [-124.0]);

    let values = values_of(&[&half(0.5)[..], &half(-3.0), &nibbles].concat(), Q4_1);
    assert_eq!(at(&values, &[0, 1, 15, 16, 31]), [-3.0, -2.5, 4.5, 4.5, -3.0]);

    let values =
        values_of(&[&half(1.0)[..], &half(0.5), &counted(12, 37, 200), &counted(128, 7, 3)].concat(), Q4_K);
    assert_eq!(every_32nd(&values), (vec![10.0, -0.5, 35.0, 764.5, 128.5, 619.5, 12.5, 123.5], 53632.0));

    let values = values_of(&[&counted(192, 7, 3)[..], &counted(16, 15, 128), &half(0.25)].concat(), Q6_K);
    assert_eq!(
        every_32nd(&values),
        (vec![-608.0, 710.5, 544.0, -133.0, -38.0, -159.5, 156.0, -123.0], 4096.0)
    );

    let expected = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12, -12].map(f64::from);
    assert_eq!(values_of(&[&[128], &nibbles[..]].concat(), MXFP4)[..17], expected);
}

#[test]
fn whole_blocks_need_not_be_whole_tiles() {
    let depths = [32, 96, 288, 1056].into_iter().flat_map(|depth| [[1, depth, 33], [50, depth, 33]]);
    for [rows, depth, cols] in depths.chain([1, 4, 33, 96].map(|cols| [1, 1024, cols])) {
        for (gpu, dtype) in gpus().into_iter().zip([F16, F32, F32]) {
            let weights = constant_rows(gpu, [cols, depth], 0.5, |n| n as i8 + 1);
            let out = Tensor::full(gpu, &[rows, cols], f32::NAN, F32).unwrap();
            Matmul::linear(Tensor::ones(gpu, &[rows, depth], dtype).unwrap(), &weights)
                .run_into(&out)
                .unwrap();
            let row = Vec::from_iter((1..=cols).map(|n| (depth * n / 2) as f64));
            assert_eq!(reals(&out), row.repeat(rows), "{rows} x {depth} x {cols}");
        }
    }
}

#[test]
fn a_batch_shares_the_weights() {
    let gpu = Profile::Native.gpu();
    let x = tensor(gpu, &[1, 2, 3], &[3, 1, 1], F32).broadcast_to(&[3, 1, 32]).unwrap().copy().unwrap();
    let weights = constant_rows(gpu, [2, 32], 0.5, |n| n as i8 + 1);
    assert_eq!(Matmul::linear(&x, &weights).run().unwrap().shape(), [3, 1, 2]);
    assert_eq!(product(&x, &weights), [16.0, 32.0, 32.0, 64.0, 48.0, 96.0]);
    let repeated = x.narrow(0, 1, 1).unwrap().broadcast_to(&[2, 1, 32]).unwrap();
    assert_eq!(product(&repeated, &weights.narrow(1, 1).unwrap()), [64.0; 2]);
}

#[test]
fn a_weight_beyond_f16_never_becomes_infinite() {
    let gpu = Profile::Native.gpu();
    let [small, large] = [1.0, 60000.0].map(|scale| constant_rows(gpu, [48, 64], scale, |_| 127));
    let both = Weights::concat(&[&small, &large]).unwrap();
    for (rows, dtype) in [(1, F16), (100, F16), (100, BF16)] {
        let x = Tensor::full(gpu, &[rows, 64], 1.0 / 16384.0, dtype).unwrap();
        let found = Matmul::linear(&x, &both).dtype(F32).run().unwrap();
        let row = [[127.0 / 256.0; 48], [60000.0 * 127.0 / 256.0; 48]].concat();
        assert_near(&found, &row.repeat(rows), 1e-6);
    }
}

#[test]
fn x_keeps_its_digits_and_its_range() {
    let gpu = Profile::Native.gpu();
    for format in [Q4_0, Q4_K, Q6_K, IQ4_XS] {
        let (weights, values) = random(gpu, [20, 256], format);
        for (rows, value) in [(1, 1.000_001f32), (100, 1.000_001), (1, 3e37), (1, 1e-30), (1, f32::INFINITY)]
        {
            let x = Tensor::zeros(gpu, &[rows, 256], F32).unwrap();
            x.select(1, 77).unwrap().write(&vec![value; rows]).unwrap();
            let column = Vec::from_iter(values.chunks(256).map(|row| f64::from(row[77]) * f64::from(value)));
            assert_near(&Matmul::linear(&x, &weights).run().unwrap(), &column.repeat(rows), 3e-7);
        }
    }
    // Sixteen codes times these would overflow before their scale brought them back.
    let x = Tensor::full(gpu, &[32], 3e38, F32).unwrap();
    let found = Matmul::linear(&x, &constant_rows(gpu, [1, 32], 1.0 / 16384.0, |_| -128)).run().unwrap();
    assert_near(&found, &[f64::from(3e38f32) / -4.0], 1e-6);
}

#[test]
fn weights_take_their_own_bytes_and_thin_products_store_none() {
    let gpu = Profile::Native.in_turn();
    // The pool would round each of these sizes up by over 5%.
    for (format, shape) in [(Q4_0, [33, 14336]), (Q6_K, [1, 81920]), (WeightFormat::F16, [257, 1024])] {
        let ((block, size, _), before) = (ggml::block(format), gpu.memory().in_use);
        let (bytes, (weights, _)) =
            ((shape[0] * shape[1] / block * size) as u64, random(&gpu, shape, format));
        assert!(gpu.memory().in_use - before < bytes + 256, "{format}");
        let x = Tensor::ones(&gpu, &[4, shape[1]], F32).unwrap();
        assert!(Matmul::linear(&x, &weights).explain().unwrap().scratch_bytes < bytes / 4, "{format}");
    }
    let (x, before) = (Tensor::ones(&gpu, &[257, 1024], BF16).unwrap(), gpu.memory().in_use);
    let _weights = Weights::from_tensor(&x).unwrap();
    assert_eq!(gpu.memory().in_use - before, 257 * 2048);
}

#[test]
fn a_long_matmul_takes_matrices_or_else_stores_a_part_at_a_time() {
    let gpu = Profile::Native.gpu();
    let (weights, x) = (random(gpu, [2048, 512], Q4_K).0, Tensor::ones(gpu, &[256, 512], F16).unwrap());
    let layer = Matmul::linear(&x, &weights);
    assert_eq!(kernels(layer.explain()).contains(&"weights/decode".into()), !has_matrices(gpu, [F16; 2]));
    assert!(layer.explain().unwrap().scratch_bytes < 2048 * 512 * 2);
}

#[test]
fn concat_makes_one_product_of_each_run_of_one_format() {
    let gpu = Profile::Native.gpu();
    let parts =
        [(32, Q4_K), (16, Q4_K), (5, Q4_K), (7, Q6_K)].map(|(rows, format)| random(gpu, [rows, 256], format));
    let whole = Weights::concat(&parts.each_ref().map(|(part, _)| part)).unwrap();
    assert_eq!(
        whole.to_tensor(F32).unwrap().to_vec::<f32>().unwrap(),
        parts.map(|(_, values)| values).concat()
    );
    assert_eq!(dispatches(Matmul::linear(counting(gpu, &[256]), &whole).explain()), 2);
    assert_eq!(format!("{whole:?}"), "Weights(Q4_K, Q6_K, shape [60, 256])");
}

#[test]
fn weights_from_a_tensor_are_a_copy_with_its_leading_axes_as_rows() {
    let gpu = Profile::Native.gpu();
    let source = counting(gpu, &[2, 2, 2]).cast(F16).unwrap().transpose(0, 2).unwrap();
    let weights = Weights::from_tensor(&source).unwrap();
    source.write(&[f16::ZERO; 8]).unwrap();
    assert_eq!(weights.shape(), [4, 2]);
    let result = Matmul::linear(tensor(gpu, &[1, 10], &[2], BF16), &weights).run().unwrap();
    assert_eq!((result.dtype(), reals(&result)), (BF16, vec![40.0, 62.0, 51.0, 73.0]));
}

#[test]
fn empty_weights_give_empty_results_and_zeros() {
    let gpu = Profile::Native.gpu();
    let [no_rows, no_columns] =
        [[0, 32], [3, 0]].map(|shape| Weights::from_bytes(gpu, &[], shape, Q8_0).unwrap());
    assert_eq!(Matmul::linear(counting(gpu, &[2, 32]), &no_rows).run().unwrap().shape(), [2, 0]);
    assert_eq!(
        reals(&Matmul::linear(counting(gpu, &[0]), &no_columns).then(|y| y + 1).run().unwrap()),
        [1.0; 3]
    );
    assert_eq!(no_columns.take(&tensor(gpu, &[2], &[1], I32)).unwrap().shape(), [1, 0]);
    let some = constant_rows(gpu, [2, 32], 1.0, |_| 1);
    assert_eq!(some.narrow(2, 0).unwrap().to_tensor(F16).unwrap().shape(), [0, 32]);
    assert_eq!(some.take(&Tensor::zeros(gpu, &[0, 5], I64).unwrap()).unwrap().shape(), [0, 5, 32]);
    assert_eq!(Weights::concat(&[&no_rows, &some, &no_rows]).unwrap().shape(), [2, 32]);
}

#[test]
fn a_bad_id_is_reported_against_all_the_rows_and_reads_zeros() {
    for profile in PROFILES {
        let gpu = profile.in_turn();
        let [blocks, dense] = [Q5_0, WeightFormat::BF16].map(|format| random(&gpu, [3, 64], format).0);
        for parts in [[&blocks, &dense], [&dense, &blocks]] {
            for (id, dtype) in [(6, U8), (-7, I64)] {
                let (weights, kept) =
                    (Weights::concat(&parts).unwrap(), Tensor::ones(&gpu, &[2, 64], F32).unwrap());
                // The result is likely to be given this memory again.
                drop(Tensor::ones(&gpu, &[2, 64], F32).unwrap());
                kept.copy_from(&weights.take(&tensor(&gpu, &[5, id], &[2], dtype)).unwrap()).unwrap();
                assert_refused!(
                    kept.to_vec::<f32>(),
                    Index,
                    "Weights::take",
                    &format!("index {id} "),
                    "length 6"
                );
                assert_eq!(reals(&kept)[64..], [0.0; 64]);
            }
        }
    }
}

#[test]
fn four_bindings_are_enough() {
    let gpu = four_bindings();
    let (weights, ones) =
        (constant_rows(gpu, [40, 64], 0.5, |n| n as i8), Tensor::ones(gpu, &[40], F32).unwrap());
    let (x, twos) = (Tensor::ones(gpu, &[2, 64], F32).unwrap(), Tensor::full(gpu, &[64], 2, F32).unwrap());
    let layer =
        Matmul::linear(x.expr() * &twos, &weights).addend(&ones, 1).then(|y| y - counting(gpu, &[40]));
    assert_eq!(
        reals(&layer.run().unwrap()),
        Vec::from_iter((0..40).map(|n| f64::from(63 * n + 1))).repeat(2)
    );
    assert_eq!(reals(&weights.take(&tensor(gpu, &[-1], &[1], I32)).unwrap()), [19.5; 64]);
}

#[test]
fn a_program_may_make_weights_and_use_them() {
    let gpu = Profile::Native.gpu();
    let (x, source) = (Tensor::ones(gpu, &[32], F32).unwrap(), Tensor::ones(gpu, &[1, 32], F32).unwrap());
    let calls = || {
        let blocks = constant_rows(gpu, [16, 32], 0.5, |_| 2);
        let all = Weights::concat(&[&blocks, &blocks, &Weights::from_tensor(&source)?])?;
        Matmul::linear(&x, &all.narrow(31, 2)?).run()
    };
    let (step, result) = gpu.record(calls).unwrap();
    for value in [1.0f32, 3.0] {
        source.write(&[value; 32]).and_then(|()| step.run()).unwrap();
        assert_eq!(reals(&result), [32.0, 32.0 * f64::from(value)]);
    }
}

#[test]
fn no_number_of_rows_builds_a_pipeline_after_warming_up_all_sizes() {
    let gpu = Profile::Plain.in_turn();
    let (weights, bias) = (random(&gpu, [48, 64], Q4_0).0, Tensor::ones(&gpu, &[48], F32).unwrap());
    let inputs = [3, 1, 2, 7, 64, 65, 300].map(|rows| Tensor::ones(&gpu, &[rows, 64], F32).unwrap());
    let layer = |x| Matmul::linear(x, &weights).then(|y| y + &bias);
    layer(&inputs[0]).warm_up_all_sizes().unwrap();
    let built = gpu.pipeline_count();
    inputs.iter().for_each(|x| drop(layer(x).run().unwrap()));
    assert_eq!(gpu.pipeline_count(), built);
}

#[test]
fn bad_arguments_are_refused() {
    let gpu = Profile::Native.gpu();
    let (weights, x) = (constant_rows(gpu, [2, 32], 1.0, |_| 1), counting(gpu, &[32]));
    assert_refused!(
        Weights::from_bytes(gpu, &[0; 144], [8, 32], Q4_K),
        ShapeMismatch,
        "whole blocks",
        "Q4_K",
        "256"
    );
    assert_refused!(Weights::from_bytes(gpu, &[0; 35], [1, 32], Q8_0), DataLength, "34 bytes", "35");
    assert_refused!(Weights::from_bytes(gpu, &[], [usize::MAX, 256], Q2_K), TooManyElements);
    assert_refused!(Weights::from_tensor(&x.cast(I32).unwrap()), UnsupportedDType, "floats");
    assert_refused!(Weights::from_tensor(&x.select(0, 0).unwrap()), Axis);
    assert_refused!(Weights::concat(&[]), NoParts);
    assert_refused!(
        Weights::concat(&[&weights, &constant_rows(gpu, [1, 64], 1.0, |_| 1)]),
        ShapeMismatch,
        "columns"
    );
    assert_refused!(weights.narrow(1, 2), OutOfRange);
    assert_refused!(weights.narrow(usize::MAX, 2), OutOfRange);
    assert_refused!(weights.take(&x), DTypeMismatch, "integer");
    assert_refused!(weights.to_tensor(I32), ResultDType, "float");
    assert_refused!(
        Matmul::linear(counting(gpu, &[32, 2]), &weights).run(),
        ShapeMismatch,
        "[32, 2]",
        "[2, 32]"
    );
    assert_refused!(Matmul::linear(x.select(0, 0).unwrap(), &weights).run(), ShapeMismatch);
    assert_refused!(Matmul::linear(x.cast(I32).unwrap(), &weights).run(), UnsupportedDType, "floats");
    let elsewhere = constant_rows(Profile::Plain.gpu(), [2, 32], 1.0, |_| 1);
    assert_refused!(Matmul::linear(&x, &elsewhere).run(), DifferentGpus);
    assert_refused!(Weights::concat(&[&weights, &elsewhere]), DifferentGpus);
    assert_refused!(elsewhere.take(&x.cast(I32).unwrap()), DifferentGpus);
    assert_refused!("Q4_K_M".parse::<WeightFormat>(), UnknownFormat, "Q4_K_M", "IQ4_XS");
    for format in FORMATS {
        assert_eq!(format.to_string().to_lowercase().parse::<WeightFormat>().unwrap(), format);
    }
}

/// Q2_K of `shape`, whose rows repeat every 61. Every result of two products and a lookup is checked.
fn repeating_rows(gpu: &Gpu, shape @ [rows, depth]: [usize; 2], many: usize, dtype: DType) {
    let some = ggml::random(&mut fastrand::Rng::with_seed(2), Q2_K, 61.min(rows) * depth);
    let bytes = &some.repeat(rows.div_ceil(61))[..rows * (depth / 256 * 84)];
    let (weights, values) =
        (Weights::from_bytes(gpu, bytes, shape, Q2_K).unwrap(), ggml::decode(Q2_K, &some));
    let sum = |row: &[f32], of: fn(f64) -> f64| row.iter().map(|&weight| of(weight.into())).sum::<f64>();
    let sums =
        Vec::from_iter(values.chunks(depth).map(|row| (sum(row, |weight| weight), sum(row, f64::abs))));
    for count in [1, many] {
        let x = Tensor::ones(gpu, &[count, depth], dtype).unwrap();
        let found = Matmul::linear(&x, &weights).dtype(F32).run().unwrap().to_vec::<f32>().unwrap();
        for (at, found) in found.into_iter().enumerate() {
            let (sum, size) = sums[at % rows % 61];
            assert!((f64::from(found) - sum).abs() <= 1e-4 * size, "{count} rows, at {at}: {found}, {sum}");
        }
    }
    let last = weights.take(&tensor(gpu, &[-1], &[], I32)).unwrap().to_vec::<f32>().unwrap();
    assert!(last == values[(rows - 1) % 61 * depth..][..depth]);
}

#[test]
fn weights_and_single_rows_may_pass_a_binding() {
    repeating_rows(Profile::Lowered.gpu(), [1000, 512], 70, F16);
    repeating_rows(Profile::Lowered.gpu(), [3, 51_200], 2, F32);
}

mod full {
    use super::*;

    #[test]
    #[ignore = "needs many gigabytes"]
    fn weights_past_two_to_the_32() {
        alone(|gpu| repeating_rows(gpu, [1_100_003, 4096], 70, F16));
        alone(|gpu| repeating_rows(gpu, [2, 1 << 26], 9, F16));
    }
}
