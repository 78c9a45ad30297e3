//! The known values on which a device's f16 conversions prove themselves.

use half::f16;

use crate::kernel::Recorder;
use crate::run::run_untested;
use crate::{DType, Gpu, Result, Tensor};

/// Ties, subnormals and overflow, through the device's conversions in both directions.
pub(super) fn known_conversions(
    gpu: &Gpu,
    recorder: impl Fn() -> Recorder,
) -> Result<Vec<(Tensor, Vec<f32>)>> {
    let edges = [0u16, 1, 2, 0x3ff, 0x400, 0x3c00, 0x3c01, 0x7bfe].map(|bits| {
        let [low, high] = [bits, bits + 1].map(|bits| f16::from_bits(bits).to_f32());
        let tie = (low + high) / 2.0;
        [low, tie.next_down(), tie, tie.next_up()]
    });
    let beyond = [65504.0, 65520f32.next_down(), 65520.0, 1e30, f32::INFINITY, f32::NAN];
    let magnitudes = edges.as_flattened().iter().chain(&beyond);
    let mut values = Vec::from_iter(magnitudes.flat_map(|&value| [value, -value]));
    // Values are converted in pairs. This pairs each with the next in size, so that an overflow has a finite neighbour.
    values.rotate_left(1);
    let halves: Vec<f16> = values.iter().map(|&value| f16::from_f32(value)).collect();
    let expected: Vec<f32> = halves.iter().map(|half| half.to_f32()).collect();

    // Small work takes the general kernels, which never use the device's conversions.
    let through = |source: Tensor, dtype| {
        let repeated = source.broadcast_to(&[1024, values.len()])?;
        let result = run_untested(&(repeated.expr() * 1).lowered(&[dtype])?.as_op(), recorder())?;
        Ok((result.select(0, 0)?, expected.clone()))
    };
    Ok(vec![
        through(Tensor::from_slice(gpu, &values, &[values.len()])?, DType::F16)?,
        through(Tensor::from_slice(gpu, &halves, &[halves.len()])?, DType::F32)?,
    ])
}
