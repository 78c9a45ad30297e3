//! The single pass on a device that never runs some of its workgroups.

use super::lines::Lines;
use super::{Kind, Scan};
use crate::gpu::{Call, Mode};
use crate::{DType, Gpu, Tensor};

#[test]
fn late_tiles_change_no_bit_of_the_others() {
    const ABANDONED: u64 = 300;
    let gpu = Gpu::new().unwrap();
    let call = Call::new(&gpu, "test", Mode::Run);
    let mut random = fastrand::Rng::with_seed(1);
    let values: Vec<f32> = (0..5_000_000).map(|_| random.f32()).collect();
    let x = Tensor::from_slice(&gpu, &values, &[values.len()]).unwrap();
    let out = Tensor::zeros(&gpu, x.shape(), DType::F32).unwrap();
    let lines = Lines {
        kind: Kind::Sum,
        exclusive: false,
        accumulator: DType::F32,
        dst: out.place(),
        src: x.place(),
    };
    let joint = Scan::sum(&x, 0).joint(&out, &x).unwrap();
    let walk = lines.walk(&call, &joint);
    let first = (ABANDONED * walk.step()) as usize;

    lines.single_pass(&call, walk, joint.clone(), ABANDONED).unwrap();
    let helped = out.to_vec::<f32>().unwrap();
    assert!(helped[..first].iter().all(|&sum| sum == 0.0));
    let exact: f64 = values.iter().map(|&value| f64::from(value)).sum();
    assert!((f64::from(helped[values.len() - 1]) / exact - 1.0).abs() < 1e-6);

    lines.single_pass(&call, walk, joint, 0).unwrap();
    assert!(out.to_vec::<f32>().unwrap()[first..] == helped[first..]);
}
