use approx::assert_abs_diff_eq;
use widetile::DType::*;
use widetile::Tensor;

use crate::support::devices::{Profile, alone, gpus};
use crate::support::numbers::{FLOATS, digits};
use crate::support::philox::{self, philox};
use crate::support::{assert_refused, reals};

/// The known answers that Philox's authors give with Random123. The device is checked against this reference.
#[test]
fn the_reference_gives_the_published_vectors() {
    assert_eq!(philox([0; 4], [0; 2]), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
    assert_eq!(philox([u32::MAX; 4], [u32::MAX; 2]), [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]);
    assert_eq!(
        philox([0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344], [0xa409_3822, 0x299f_31d0]),
        [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1]
    );
}

#[test]
fn uniform_stays_below_one_with_the_same_bits_everywhere() {
    for (gpu, dtype) in gpus().into_iter().flat_map(|gpu| FLOATS.map(|dtype| (gpu, dtype))) {
        let draws = reals(&Tensor::uniform(gpu, &[1 << 9, 1 << 9], 0, dtype).unwrap());
        assert!(draws.iter().copied().eq((0..1 << 18).map(|index| philox::uniform(0, index, digits(dtype)))));
        assert!(draws.iter().all(|draw| (0.0..1.0).contains(draw)));
        assert_abs_diff_eq!(draws.iter().sum::<f64>() / draws.len() as f64, 0.5, epsilon = 0.01);
    }
}

#[test]
fn normal_is_finite_and_has_its_moments() {
    let gpu = Profile::Native.gpu();
    for (dtype, len) in [(F32, 1 << 26), (F16, 1 << 16), (BF16, 1 << 16)] {
        let draws =
            Tensor::normal(gpu, &[len], 1, dtype).unwrap().cast(F32).unwrap().to_vec::<f32>().unwrap();
        let add =
            |[sum, squares]: [f64; 2], &draw: &f32| [sum + f64::from(draw), squares + f64::from(draw * draw)];
        let [mean, square] = draws.iter().fold([0.0; 2], add).map(|total| total / len as f64);
        assert!(draws.iter().all(|draw| draw.is_finite()));
        assert_abs_diff_eq!(mean, 0.0, epsilon = 0.02);
        assert_abs_diff_eq!(square.sqrt(), 1.0, epsilon = 0.02);
    }
}

#[test]
fn only_floats_are_drawn() {
    let gpu = Profile::Native.gpu();
    assert_refused!(Tensor::uniform(gpu, &[2], 0, I32), UnsupportedDType, "uniform", "i32");
    assert_refused!(Tensor::normal(gpu, &[2], 0, Bool), UnsupportedDType, "normal");
    assert_refused!(Tensor::normal(gpu, &[1 << 50], 0, F32), OutOfMemory);
    assert_eq!(Tensor::normal(gpu, &[3, 0], 0, F32).unwrap().shape(), [3, 0]);
}

/// `cargo test --release --test suite random::full -- --ignored`
mod full {
    use super::*;

    #[test]
    #[ignore = "needs many gigabytes"]
    fn draws_and_formulas_past_2_to_the_32() {
        alone(|gpu| {
            let draws = Tensor::uniform(gpu, &[(1 << 32) + 64], 5, F16).unwrap();
            let ends = || [0, 1 << 32].map(|start| reals(&draws.narrow(0, start, 64).unwrap()));
            let expected = [0, 1 << 32].map(|start| {
                Vec::from_iter((start..start + 64).map(|at| philox::uniform(5, at, digits(F16))))
            });
            assert!(ends() == expected && expected[0] != expected[1]);

            draws.expr().lt(0.5).if_else(-draws.expr(), 2 * draws.expr()).run_into(&draws).unwrap();
            assert_eq!(
                ends(),
                expected.map(|end| Vec::from_iter(end.iter().map(|&x| if x < 0.5 { -x } else { 2.0 * x })))
            );
            drop(draws);
            let counted = Tensor::arange(gpu, -9, (1i64 << 32) + 9, 1, BF16).unwrap();
            assert_eq!(reals(&counted.step(0, (1 << 31) + 5).unwrap()), [-9.0, 2f64.powi(31), 2f64.powi(32)]);
        });
    }
}
