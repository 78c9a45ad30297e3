use widetile::{DType, Scalar, Tensor};

use crate::support::draw::{Draw, for_seeds};
use crate::support::numbers::{Expected, FLOATS, Number, digits, range};
use crate::support::philox;
use crate::support::reference::Array;

#[test]
fn uniform_and_normal() {
    for_seeds(24, check_random);
}

pub async fn check_random(draw: &mut Draw) {
    let (shape, dtype, seed) = (draw.shape(), draw.pick(&FLOATS), draw.rng.u64(..));
    let indices = || 0..shape.iter().product::<usize>() as u64;
    let uniform = indices().map(|index| Expected::near(philox::uniform(seed, index, digits(dtype)), 0.0));
    Array::of_async(&Tensor::uniform(draw.gpu(), &shape, seed, dtype).unwrap())
        .await
        .assert_is(&Vec::from_iter(uniform));
    let normal = indices().map(|index| Expected::near(philox::normal(seed, index), 3e-6));
    Array::of_async(&Tensor::normal(draw.gpu(), &shape, seed, dtype).unwrap())
        .await
        .assert_is(&Vec::from_iter(normal));
}

#[test]
fn arange_of_whole_numbers() {
    for_seeds(200, check_arange);
}

pub async fn check_arange(draw: &mut Draw) {
    let dtype = draw.dtype();
    let (low, high) =
        if dtype.is_float() { (i64::MIN.into(), u64::MAX.into()) } else { range(dtype).into_inner() };
    let shifts: &[u32] = if dtype.is_float() || dtype.size() == 8 { &[0, 0, 30, 48, 55] } else { &[0, 0, 5] };
    let [first, last] = [(); 2].map(|()| draw.rng.i128(low..=high) >> draw.pick(shifts));
    let count = draw.pick(&[2, 7, 300, 20_000]);
    let step = if last < first { ((last - first) / count).min(-1) } else { ((last - first) / count).max(1) };
    let step = step.clamp(i64::MIN.into(), i64::MAX.into());
    draw.tell((dtype, first, last, step));
    let [start, end, by] = [first, last, step].map(|value| Number::Whole(value).scalar());
    let made = Tensor::arange(draw.gpu(), start, end, by, dtype).unwrap();
    let values =
        (0..).map(|index| first + index * step).take_while(|value| (last - value) * step.signum() > 0);
    let stored = |value| rounded_once(value, dtype).value.cast(dtype);
    let values = values.take_while(|&value| stored(value) != stored(last));
    Array::of_async(&made).await.assert_is(&Vec::from_iter(values.map(|value| rounded_once(value, dtype))));
}

/// The nearest f64, and from there in one step to the dtype. f32 takes the whole number itself.
fn rounded_once(value: i128, dtype: DType) -> Expected {
    if !matches!(dtype, DType::F16 | DType::BF16) {
        return Expected::exactly(Number::Whole(value));
    }
    let unit = 2f64.powi((value as f64).abs().max(1.0).log2().floor() as i32 + 1 - digits(dtype) as i32);
    Expected::near((value as f64 / unit).round_ties_even() * unit, 0.0)
}

#[test]
fn arange_rounds_as_a_scalar_does_around_ties() {
    let gpu = crate::support::devices::Profile::Native.gpu();
    let bytes = |tensor: widetile::Result<Tensor>| tensor.unwrap().to_bytes().unwrap();
    for (dtype, exponent) in
        FLOATS.into_iter().flat_map(|dtype| [12, 15, 31, 40, 62].map(|exponent| (dtype, exponent)))
    {
        for tie in [8, 11, 24].map(|digits| -((1i64 << exponent) + (1 << exponent >> digits))) {
            // An end of 0 is one that none of them rounds to.
            for value in tie - 2..tie + 3 {
                let range = Tensor::arange(gpu, value, 0, -value, dtype);
                assert_eq!(bytes(range), bytes(Tensor::full(gpu, &[], value, dtype)), "{dtype} {value}");
            }
        }
    }
    let [top, step]: [Scalar; 2] = [2f64.powi(64).into(), (-2f64.powi(64)).into()];
    let past_64_bits = Tensor::arange(gpu, 0, -4e19, -1e19, DType::F32).unwrap();
    assert_eq!(past_64_bits.to_vec::<f32>().unwrap(), [0.0, -1e19, -2e19, -3e19]);
    let ends = Tensor::arange(gpu, top, -1, step, DType::F32).unwrap();
    assert_eq!(ends.to_vec::<f32>().unwrap(), [2f32.powi(64), 0.0]);
}
