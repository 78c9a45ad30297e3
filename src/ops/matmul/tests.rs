//! The table's rows for other classes of device, run on this one.

use super::estimate::{Choice, Problem};
use super::table::{Plan, Unit, tiles};
use super::{Matmul, Precision};
use crate::device::speeds::Tile;
use crate::device::{Class, Feature, Known, Matrices, Profile};
use crate::kernel::Recorder;
use crate::run::{known, record, run_untested};
use crate::{DType, Gpu, Tensor};

/// Runs a product that is ragged on every side and split along K, and compares it with integers.
fn check(gpu: &Gpu, dtype: DType, plan: Plan) {
    let [rows, depth, cols] = [
        plan.tile.size[0] as usize + 3,
        165 + 8 * plan.tile.size[2] as usize,
        plan.tile.size[1] as usize + 5,
    ];
    let values =
        |len: usize, step: usize| (0..len).map(|index| (index * step % 23) as i64 - 11).collect::<Vec<_>>();
    let (a, b) = (values(rows * depth, 5), values(depth * cols, 7));
    let upload = |values: &[i64], shape| Tensor::from_slice(gpu, values, shape).unwrap().cast(dtype).unwrap();
    let (a_shape, b_shape) = ([rows, depth], [depth, cols]);
    let mut matmul = Matmul::new(&upload(&a, &a_shape), &upload(&b, &b_shape));
    (matmul.forced, matmul.dtype) = (Some(plan), dtype.is_float().then_some(DType::F32));
    let sum = |index: usize| {
        (0..depth).map(|k| a[index / cols * depth + k] * b[k * cols + index % cols]).sum::<i64>()
    };
    let template = if plan.unit == Unit::Registers { "matmul/tiled" } else { "matmul/cooperative" };
    assert!(matmul.explain().unwrap().kernels.iter().any(|kernel| kernel.name == template), "{plan:?}");
    let found = matmul.run().unwrap().cast(DType::I64).unwrap().to_vec::<i64>().unwrap();
    assert!(found.into_iter().eq((0..rows * cols).map(sum)), "{plan:?}");
}

/// The same with a formula for each operand and one after, in place. Past the end of K the operands' would not be zero.
fn check_formulas(gpu: &Gpu, dtype: DType, plan: Plan, is_transposed: bool) {
    let [rows, cols, depth] = [0, 1, 2].map(|axis| plan.tile.size[axis] as usize + [4, 8, 164][axis]);
    let at = |step: usize| move |row: usize, col: usize| ((row * 3 + col) * step % 23) as i64 - 11;
    let upload = |shape: [usize; 2], step, dtype, is_transposed: bool| {
        let values = Vec::from_iter(
            (0..shape[0] * shape[1]).map(|index| at(step)(index / shape[1], index % shape[1])),
        );
        let tensor = Tensor::from_slice(gpu, &values, &shape).unwrap();
        if is_transposed {
            tensor.t().unwrap().cast(dtype).unwrap().t().unwrap()
        } else {
            tensor.cast(dtype).unwrap()
        }
    };
    let (a, b) =
        (upload([rows, depth], 5, dtype, is_transposed), upload([depth, cols], 7, DType::I8, is_transposed));
    let (scales, out) = (upload([1, cols], 2, dtype, false), upload([rows, cols], 3, DType::F32, false));
    let mut matmul = (a.expr() + 1).matmul((b.expr() + 2) * &scales);
    matmul.forced = Some(plan);
    // A division is long enough for the epilogue to become a loop.
    matmul.then(|y| (y * 4 - 400) / 4).then(|y| y.maximum(&out)).run_into(&out).unwrap();

    let expected = |index: usize| {
        let (row, col) = (index / cols, index % cols);
        let sum: i64 = (0..depth).map(|k| (at(5)(row, k) + 1) * (at(7)(k, col) + 2) * at(2)(0, col)).sum();
        (sum - 100).max(at(3)(row, col)) as f32
    };
    assert!(out.to_vec::<f32>().unwrap().into_iter().eq((0..rows * cols).map(expected)), "{plan:?}");
}

#[test]
fn every_register_tile_is_right() {
    let gpu = Gpu::for_test();
    let own = gpu.engine.profile();
    for (class, dtype) in
        [(Class::Discrete, DType::F32), (Class::Apple, DType::F32), (Class::Apple, DType::I64)]
    {
        for tile in tiles(&Profile { class, ..own.clone() }, Unit::Registers, dtype.accumulator()) {
            check(&gpu, dtype, Plan { unit: Unit::Registers, tile, slices: 2 });
            if class == Class::Apple {
                check_formulas(
                    &gpu,
                    dtype,
                    Plan { unit: Unit::Registers, tile, slices: 1 },
                    dtype.is_float(),
                );
            }
        }
    }
}

#[test]
fn a_discrete_gpu_packs_what_it_would_gather() {
    let gpu = Gpu::for_test();
    let profile = Profile { class: Class::Discrete, matrices: None, ..gpu.engine.profile() };
    let recorder = || Recorder::new("test", profile.clone(), Known::default());
    let [rows, depth, cols] = [4001, 67, 4099];
    let (a_at, b_at) = (|index: usize| (index % 23) as i32 - 11, |index: usize| (index % 19) as i32 - 9);
    let a = Tensor::from_slice(&gpu, &Vec::from_iter((0..rows * depth).map(a_at)), &[rows, depth]).unwrap();
    let b = Tensor::from_slice(&gpu, &Vec::from_iter((0..cols * depth).map(b_at)), &[cols, depth]).unwrap();
    let matmul =
        Matmul::new(&a.cast(DType::F32).unwrap(), &b.cast(DType::F32).unwrap().transpose(0, 1).unwrap());

    let planned = recorder();
    record(&matmul.checked(None).unwrap().as_op(), &planned, None).unwrap();
    assert_eq!(planned.finish().kernels[0].variant.template, "elementwise/transpose_tiles");
    let found =
        run_untested(&matmul.checked(None).unwrap().as_op(), recorder()).unwrap().to_vec::<f32>().unwrap();
    let sum = |row: usize, col: usize| {
        (0..depth).map(|k| a_at(row * depth + k) * b_at(col * depth + k)).sum::<i32>()
    };
    let cycle = Vec::from_iter((0..23 * 19).map(|index| sum(index / 19, index % 19) as f32));
    assert!(
        found.into_iter().eq((0..rows * cols).map(|index| cycle[index / cols % 23 * 19 + index % cols % 19]))
    );
}

#[test]
#[ignore = "needs Apple silicon, or a stand-in for it"]
fn each_of_apples_tiles_fits_and_is_right() {
    use DType::{F16, F32, I64};

    use crate::device::speeds::{APPLE, WIDE_REGISTERS};
    let gpu = Gpu::for_test();
    let profile = gpu.engine.profile();
    let units = [
        (F16, Unit::Matrices(F16)),
        (F32, Unit::Matrices(F32)),
        (F32, Unit::Registers),
        (I64, Unit::Registers),
    ];
    for (dtype, unit) in units {
        for row in if dtype == I64 { WIDE_REGISTERS } else { unit.rows(&APPLE) } {
            assert!(unit.takes(&row.tile, &profile, dtype.accumulator()), "{row:?}");
            check(&gpu, dtype, Plan { unit, tile: row.tile, slices: 1 });
            check_formulas(&gpu, dtype, Plan { unit, tile: row.tile, slices: 1 }, row.tile.size[0] > 32);
        }
    }
}

/// On a real GPU, whose subgroups are as wide as Apple's.
#[test]
#[ignore = "needs cooperative matrices, which lavapipe has from 26.2"]
fn apples_matrix_tiles_are_right() {
    let gpu = Gpu::for_test();
    let (own, unit) = (gpu.engine.profile(), Unit::Matrices(DType::F16));
    assert!(own.matrices.is_some_and(|matrices| matrices.f16));
    for tile in tiles(&Profile { class: Class::Apple, ..own }, unit, DType::F32) {
        check(&gpu, DType::F16, Plan { unit, tile, slices: 1 });
    }
}

#[test]
fn every_tile_that_this_device_would_use_is_right() {
    let gpu = Gpu::for_test();
    let profile = gpu.engine.profile();
    let units = [
        (DType::F16, Unit::Matrices(DType::F16)),
        (DType::F32, Unit::Matrices(DType::F32)),
        (DType::BF16, Unit::NarrowingMatrices),
        (DType::BF16, Unit::ScaledMatrices),
        (DType::F32, Unit::SplitMatrices),
        (DType::F32, Unit::Registers),
    ];
    let is_proven = |feature: Feature| feature.is_offered(&profile) && (gpu.self_test)(&gpu, feature);
    for (dtype, unit) in units.into_iter().filter(|(_, unit)| unit.feature().is_none_or(is_proven)) {
        let own = Vec::from_iter(tiles(&profile, unit, DType::F32));
        let far_ahead = own.last().map(|&tile| Tile { prefetch: 3, ..tile }).filter(|_| dtype == DType::F16);
        for (index, tile) in own.into_iter().chain(far_ahead).enumerate() {
            check(&gpu, dtype, Plan { unit, tile, slices: 2 });
            check_formulas(&gpu, dtype, Plan { unit, tile, slices: 1 }, index % 2 == 0);
            if index == 0 {
                check_formulas(&gpu, dtype, Plan { unit, tile, slices: 2 }, false);
            }
        }
    }
}

#[test]
fn each_way_of_scaling_asks_for_its_own_self_test_and_heeds_it() {
    let gpu = Gpu::for_test();
    let matrices = Some(Matrices { side: 16, subgroup: 32, f16: true, f32: false });
    let own = gpu.engine.profile();
    let profile = Profile { class: Class::Discrete, workgroup_bytes: 48 << 10, matrices, ..own };
    let ways = [
        (DType::BF16, 2048, Feature::ScaledMatrices),
        (DType::BF16, 64, Feature::Matrices(DType::BF16)),
        (DType::F32, 2048, Feature::SplitMatrices),
    ];
    for (dtype, rows, feature) in ways {
        let [a, b] = [rows, 2048].map(|rows| Tensor::imagined(&gpu, &[rows, 2048], dtype, "test").unwrap());
        let plan = |known| {
            let recorder = Recorder::new("test", profile.clone(), known);
            record(
                &Matmul::new(&a, &b).precision(Precision::Split).checked(None).unwrap().as_op(),
                &recorder,
                None,
            )
            .unwrap();
            (
                recorder.assumed(),
                Vec::from_iter(recorder.finish().kernels.iter().map(|kernel| kernel.variant.clone())),
            )
        };
        let (mut known, (assumed, kernels)) = (Known::default(), plan(Known::default()));
        assert!(assumed.contains(&feature), "{feature:?}: {assumed:?}");
        known.set(feature, false);
        assert!(plan(known).1[0] != kernels[0], "{feature:?}");
    }
}

/// Each row of a has two terms, and b picks them out: the first of K, and one that a later step holds.
#[test]
#[ignore = "needs cooperative matrices, which lavapipe has from 26.2"]
fn bf16_on_f16_matrices_is_exact_whatever_its_range() {
    let gpu = Gpu::for_test();
    let profile = gpu.engine.profile();
    let tile = tiles(&profile, Unit::NarrowingMatrices, DType::F32).last().unwrap();
    let (depth, later, digits) = (300, 150, 255.0 / 128.0);
    // Around the span of f16, around the largest and smallest scales, and far past them.
    let exponents = [
        [0, 9],
        [9, 0],
        [0, 32],
        [32, 0],
        [0, 33],
        [33, 0],
        [40, 40],
        [41, 41],
        [-72, -72],
        [-73, -73],
        [-120, 120],
    ];
    let pairs = exponents.map(|pair| pair.map(|exponent| digits * 2f32.powi(exponent)));
    let mut b = vec![0f32; depth * 16];
    (b[0], b[later * 16 + 1]) = (1.0, -1.0);
    let b = Tensor::from_slice(&gpu, &b, &[depth, 16]).unwrap().cast(DType::BF16).unwrap();
    for unit in [Unit::NarrowingMatrices, Unit::ScaledMatrices] {
        for [first, second] in pairs {
            let mut a = vec![0f32; depth];
            (a[0], a[later]) = (first, second);
            let a = Tensor::from_slice(&gpu, &a.repeat(16), &[16, depth]).unwrap().cast(DType::BF16).unwrap();
            let mut matmul = Matmul::new(&a, &b).dtype(DType::F32);
            matmul.forced = Some(Plan { unit, tile, slices: 1 });
            assert_eq!(
                matmul.run().unwrap().to_vec::<f32>().unwrap()[..3],
                [first, -second, 0.0],
                "{unit:?}"
            );
        }
    }
}

/// As above, where the term that b picks out needs all 24 digits, or all but the last.
#[test]
#[ignore = "needs cooperative matrices, which lavapipe has from 26.2"]
fn split_f32_keeps_its_digits_whatever_its_range() {
    let gpu = Gpu::for_test();
    let tile = tiles(&gpu.engine.profile(), Unit::SplitMatrices, DType::F32).last().unwrap();
    let b = Tensor::from_slice(&gpu, &[[0.0f32; 16], [1.0; 16]].concat().repeat(8), &[16, 16]).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for (top, span) in
        [-42, -40, 0, 40, 41].into_iter().flat_map(|top| [0, 27, 28, 29, 60].map(|span| (top, span)))
    {
        let mut a = vec![0f32; 16 * 16];
        for row in a.chunks_mut(16) {
            let fraction = f32::from_bits(0x3f80_0000 | random.u32(..1 << 23));
            (row[0], row[1]) = (1.999_999_9 * 2f32.powi(top), fraction * 2f32.powi(top - span));
        }
        let matmul = Matmul::new(&Tensor::from_slice(&gpu, &a, &[16, 16]).unwrap(), &b);
        let found = matmul.on_tile(Unit::SplitMatrices, tile).run().unwrap().to_vec::<f32>().unwrap();
        for (found, row) in found.chunks(16).zip(a.chunks(16)) {
            assert!(
                found[0].to_bits().abs_diff(row[1].to_bits()) <= 1,
                "{top}, {span}: {} for {}",
                found[0],
                row[1]
            );
        }
    }
}

/// Each result is one product, of values whose low halves are as large as can be, and need their last digit.
#[test]
#[ignore = "needs cooperative matrices, which lavapipe has from 26.2"]
fn the_worst_terms_for_a_split_are_within_its_bound() {
    let gpu = Gpu::for_test();
    let tile = tiles(&gpu.engine.profile(), Unit::SplitMatrices, DType::F32).last().unwrap();
    let worst = |index: u32| f32::from_bits(0x3f80_0fc0 + index / 128 * 0x2000 + index % 128);
    let values = Vec::from_iter((0..1280).map(worst));
    let a = Vec::from_iter(values.iter().flat_map(|&value| [value, 0.0]));
    let (a, b) =
        (Tensor::from_slice(&gpu, &a, &[1280, 2]), Tensor::from_slice(&gpu, &values.repeat(2), &[2, 1280]));
    let product = Matmul::new(&a.unwrap(), &b.unwrap()).on_tile(Unit::SplitMatrices, tile).run().unwrap();
    for (at, found) in product.to_vec::<f32>().unwrap().into_iter().enumerate() {
        let exact = f64::from(values[at / 1280]) * f64::from(values[at % 1280]);
        assert!((f64::from(found) / exact - 1.0).abs() <= 2f64.powi(-21), "{found} for {exact}");
    }
}

/// Each item of a batch has scales of its own, though an operand be shared along some of its axes.
#[test]
#[ignore = "needs cooperative matrices, which lavapipe has from 26.2"]
fn each_item_of_a_batch_is_scaled_by_itself() {
    let (gpu, [rows, depth, cols]) = (Gpu::for_test(), [35, 136, 40]);
    let value =
        |at: usize, item: usize| ((at * 7 % 23) as f32 - 11.0) * 2f32.powi([-30, 0, 30, 50, 9, 5][at / item]);
    let a = Vec::from_iter((0..2 * rows * depth).map(|at| value(at, rows * depth)));
    let b = Vec::from_iter((0..6 * depth * cols).map(|at| value(at, depth * cols)));
    for (dtype, unit) in [(DType::BF16, Unit::ScaledMatrices), (DType::F32, Unit::SplitMatrices)] {
        let tile = tiles(&gpu.engine.profile(), unit, DType::F32).last().unwrap();
        let upload = |values: &[f32], shape: &[usize]| {
            Tensor::from_slice(&gpu, values, shape).unwrap().cast(dtype).unwrap()
        };
        for shared in [1, 3] {
            let b = &b[..2 * shared * depth * cols];
            let mut matmul =
                Matmul::new(&upload(&a, &[2, 1, rows, depth]), &upload(b, &[2, shared, depth, cols]));
            (matmul.forced, matmul.dtype) = (Some(Plan { unit, tile, slices: 2 }), Some(DType::F32));
            let sum = |at: usize| {
                let (item, row, col) = (at / (rows * cols), at / cols % rows, at % cols);
                let term =
                    |k| a[(item / shared * rows + row) * depth + k] * b[(item * depth + k) * cols + col];
                (0..depth).map(term).sum::<f32>()
            };
            let found = matmul.run().unwrap().to_vec::<f32>().unwrap();
            assert!(found.into_iter().eq((0..2 * shared * rows * cols).map(sum)), "{unit:?}, {shared}");
        }
    }
}

/// In each item of the batch another line is too large to scale. Lines are longer than a workgroup reads at once.
#[test]
#[ignore = "needs cooperative matrices, which lavapipe has from 26.2"]
fn a_line_that_does_not_fit_is_noticed_anywhere_in_a_tile() {
    let (gpu, unit, depth) = (Gpu::for_test(), Unit::ScaledMatrices, 2101);
    gpu.self_tests().unwrap();
    let own = gpu.engine.profile();
    let tile = tiles(&own, unit, DType::F32).next().unwrap();
    let [rows, cols, _] = tile.size.map(|len| len as usize);
    let items = (rows + cols) / 8;
    let scale = |item: usize, line: usize| if line == 8 * item + item % 8 { 2f32.powi(50) } else { 1.0 };
    let term = |k: usize| if k == 3 { 64.0 } else { (k % 7) as f32 - 2.0 };
    let a =
        (0..items * rows * depth).map(|at| term(at % depth) * scale(at / depth / rows, at / depth % rows));
    let b = (0..items * depth * cols)
        .map(|at| term(at / cols % depth) * scale(at / cols / depth, rows + at % cols));
    let upload = |values: Vec<f32>, shape: [usize; 3]| {
        Tensor::from_slice(&gpu, &values, &shape).unwrap().cast(DType::BF16).unwrap()
    };
    let (a, b) = (upload(a.collect(), [items, rows, depth]), upload(b.collect(), [items, depth, cols]));
    let matmul = Matmul::new(&a, &b).dtype(DType::F32).on_tile(unit, tile);
    let sum: f32 = (0..depth).map(|k| term(k) * term(k)).sum();
    let expected = |at: usize| {
        sum * scale(at / cols / rows, at / cols % rows) * scale(at / cols / rows, rows + at % cols)
    };
    for workgroup_threads in [256, own.workgroup_threads] {
        let recorder = Recorder::new("test", Profile { workgroup_threads, ..own.clone() }, known(&gpu));
        let found =
            run_untested(&matmul.checked(None).unwrap().as_op(), recorder).unwrap().to_vec::<f32>().unwrap();
        assert!(found.into_iter().eq((0..items * rows * cols).map(expected)), "{workgroup_threads}");
    }
}

/// Values beside a view must not send a block to the other kernel, which adds in another order.
#[test]
#[ignore = "needs cooperative matrices, which lavapipe has from 26.2"]
fn narrowing_takes_no_notice_of_what_lies_beside_its_operands() {
    let gpu = Gpu::for_test();
    let unit = Unit::NarrowingMatrices;
    let tile = tiles(&gpu.engine.profile(), unit, DType::F32).last().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let values = Vec::from_iter((0..21 * 203).map(|_| random.f32() * 2f32.powi(random.i32(-6..6))));
    let [beside_zeros, beside_large] = [0.0, 1e30].map(|beside| {
        let place = |shape: [usize; 2]| {
            let whole = Tensor::full(&gpu, &[256, 256], beside, DType::BF16).unwrap();
            let view = whole.narrow(0, 0, shape[0]).unwrap().narrow(1, 0, shape[1]).unwrap();
            view.copy_from(&Tensor::from_slice(&gpu, &values, &shape).unwrap()).unwrap();
            view
        };
        let mut matmul = Matmul::new(&place([21, 203]), &place([203, 21])).dtype(DType::F32);
        matmul.forced = Some(Plan { unit, tile, slices: 1 });
        matmul.run().unwrap().to_bytes().unwrap()
    });
    assert!(beside_zeros == beside_large);
}

#[test]
fn a_sliver_past_a_whole_wave_is_cut_off() {
    let own = Gpu::for_test().engine.profile();
    let matrices = Some(Matrices { side: 16, subgroup: 32, f16: true, f32: false });
    let profile = &Profile { class: Class::Discrete, workgroup_bytes: 48 << 10, matrices, ..own };
    let units = &[Unit::Matrices(DType::F16)];
    let choose = |lens| {
        Problem {
            profile,
            units,
            batch: 1,
            lens,
            accumulator: DType::F32,
            element_bytes: 2,
            most_slices: 8,
            has_patches: false,
        }
        .choose()
    };
    assert!(matches!(choose([1025, 4096, 4096]), Some(Choice::Cut { side: 0, at: 1024 })));
    assert!(matches!(choose([4096, 1025, 4096]), Some(Choice::Cut { side: 1, at: 1024 })));
    assert!(matches!(choose([1024, 4096, 4096]), Some(Choice::Whole(_))));
}
