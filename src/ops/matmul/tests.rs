//! The table's rows for other classes of device, run on this one.

use super::Matmul;
use super::table::{Plan, Unit, tiles};
use crate::gpu::{Call, Class, Mode, Profile};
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
#[ignore = "needs cooperative matrices, which lavapipe has from 26.2"]
fn apples_matrix_tiles_are_right() {
    let gpu = Gpu::new().unwrap();
    let (own, unit) = (Call::new(&gpu, "test", Mode::Run).profile, Unit::Matrices(DType::F16));
    assert!(own.matrices.is_some_and(|matrices| matrices.f16));
    for tile in tiles(&Profile { class: Class::Apple, ..own }, unit, DType::F32) {
        check(&gpu, DType::F16, Plan { unit, tile, parts: 1 });
    }
}
