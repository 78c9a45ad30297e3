//! The table's rows for other classes of device, run on this one.

use super::Matmul;
use super::table::{Plan, Unit, tiles};
use crate::gpu::{Call, Class, Mode, Profile};
use crate::ops::op::record_new;
use crate::{DType, Gpu, Tensor};

/// Runs a product that is ragged on every side and split along K, and compares it with integers.
fn check(gpu: &Gpu, dtype: DType, plan: Plan) {
    let [rows, depth, cols] = [plan.tile.size[0] as usize + 3, 165, plan.tile.size[1] as usize + 5];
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
    let found = matmul.run().unwrap().cast(DType::I64).unwrap().to_vec::<i64>().unwrap();
    assert!(found.into_iter().eq((0..rows * cols).map(sum)), "{plan:?}");
}

#[test]
fn every_register_tile_is_right() {
    let gpu = Gpu::new().unwrap();
    let own = Call::new(&gpu, "test", Mode::Run).profile;
    for (class, dtype) in
        [(Class::Discrete, DType::F32), (Class::Apple, DType::F32), (Class::Apple, DType::I64)]
    {
        for tile in tiles(&Profile { class, ..own }, Unit::Registers, dtype.accumulator()) {
            check(&gpu, dtype, Plan { unit: Unit::Registers, tile, parts: 2 });
        }
    }
}

#[test]
fn a_discrete_gpu_packs_what_it_would_gather() {
    let gpu = Gpu::new().unwrap();
    let call = |mode| {
        let mut call = Call::new(&gpu, "test", mode);
        call.profile.class = Class::Discrete;
        call
    };
    let [rows, depth, cols] = [4001, 67, 4099];
    let (a_at, b_at) = (|index: usize| (index % 23) as i32 - 11, |index: usize| (index % 19) as i32 - 9);
    let a = Tensor::from_slice(&gpu, &Vec::from_iter((0..rows * depth).map(a_at)), &[rows, depth]).unwrap();
    let b = Tensor::from_slice(&gpu, &Vec::from_iter((0..cols * depth).map(b_at)), &[cols, depth]).unwrap();
    let matmul =
        Matmul::new(&a.cast(DType::F32).unwrap(), &b.cast(DType::F32).unwrap().transpose(0, 1).unwrap());

    let plan = call(Mode::Explain);
    record_new(&matmul, &plan).unwrap();
    assert_eq!(plan.steps.borrow()[0].variant.template, "elementwise/turned");
    let found = record_new(&matmul, &call(Mode::Run)).unwrap().to_vec::<f32>().unwrap();
    let sum = |row: usize, col: usize| {
        (0..depth).map(|k| a_at(row * depth + k) * b_at(col * depth + k)).sum::<i32>()
    };
    let cycle = Vec::from_iter((0..23 * 19).map(|index| sum(index / 19, index % 19) as f32));
    assert!(
        found.into_iter().eq((0..rows * cols).map(|index| cycle[index / cols % 23 * 19 + index % cols % 19]))
    );
}

#[test]
#[ignore = "needs cooperative matrices, which lavapipe has from 26.2"]
fn apples_matrix_tiles_are_right() {
    let gpu = Gpu::new().unwrap();
    let (own, unit) = (Call::new(&gpu, "test", Mode::Run).profile, Unit::Matrices(DType::F16));
    assert!(own.matrices.is_some_and(|matrices| matrices.f16));
    for tile in tiles(&Profile { class: Class::Apple, ..own }, unit, DType::F32) {
        check(&gpu, DType::F16, Plan { unit, tile, parts: 1 });
    }
}
