//! The model and the resizing of the example `resnet`, against plain ones in f64.

#[path = "../../examples/resnet/model.rs"]
mod model;
#[path = "../../examples/resnet/resize.rs"]
mod resize;

use approx::assert_abs_diff_eq;
use model::{Config, ResNet};
use widetile::DType::{F32, U8};

use crate::support::devices::Profile;
use crate::support::numbers::{Expected, Number};
use crate::support::reference::Array;
use crate::support::windows::{Convolution, Pooling, Slide};
use crate::support::{reals, tensor};

fn weights(name: &str, len: usize) -> Vec<f64> {
    let mut random =
        fastrand::Rng::with_seed(name.bytes().fold(0, |seed, byte| seed % (1 << 50) * 131 + u64::from(byte)));
    let offset =
        if name.ends_with("running_var") || name.ends_with("normalization.weight") { 1.0 } else { 0.0 };
    Vec::from_iter((0..len).map(|_| offset + f64::from(random.i8(..)) / 256.0))
}

fn array(shape: &[usize], values: impl IntoIterator<Item = f64>) -> Array {
    Array { shape: shape.into(), dtype: F32, values: values.into_iter().map(Number::Real).collect() }
}

fn values_of((shape, expected): (Vec<usize>, Vec<Expected>)) -> Array {
    array(&shape, expected.iter().map(|each| each.value.real()))
}

/// A convolution and its batch norm, for one image.
fn layer(x: &Array, name: &str, [filters, window, stride]: [usize; 3]) -> Array {
    let call = Convolution {
        slides: vec![Slide::new(window, stride, window / 2); 2],
        groups: 1,
        is_transposed: false,
    };
    let shape = call.filter_shape(x.shape[1], filters);
    let w = array(&shape, weights(&format!("{name}.convolution.weight"), shape.iter().product()));
    let y = values_of(call.expected(x, &w, F32));
    let [mean, variance, scale, bias] = ["running_mean", "running_var", "weight", "bias"]
        .map(|part| weights(&format!("{name}.normalization.{part}"), filters));
    let normalised = y.values.iter().enumerate().map(|(at, y_value)| {
        let filter = at / (y.values.len() / filters);
        (y_value.real() - mean[filter]) / (variance[filter] + 1e-5).sqrt() * scale[filter] + bias[filter]
    });
    array(&y.shape, normalised)
}

fn relu(x: Array) -> Array {
    array(&x.shape, x.values.iter().map(|value| value.real().max(0.0)))
}

#[test]
fn a_small_resnet_gives_the_plain_ones_logits() {
    let (gpu, image) = (Profile::Native.gpu(), weights("image", 3 * 19 * 22));
    for has_bottlenecks in [true, false] {
        let stem = relu(layer(&array(&[1, 3, 19, 22], image.clone()), "resnet.embedder.embedder", [8, 7, 2]));
        let pool = Pooling {
            slides: vec![Slide::new(3, 2, 1); 2],
            is_max: true,
            ceil_mode: false,
            skips_padding: false,
        };
        let mut x = values_of(pool.expected(&stem));
        for (place, width, stride) in [("0.layers.0", 8, 1), ("1.layers.0", 12, 2), ("1.layers.1", 12, 1)] {
            let name = |part: &str| format!("resnet.encoder.stages.{place}.{part}");
            let y = if has_bottlenecks {
                let narrowed = relu(layer(&x, &name("layer.0"), [width / 4, 1, 1]));
                layer(
                    &relu(layer(&narrowed, &name("layer.1"), [width / 4, 3, stride])),
                    &name("layer.2"),
                    [width, 1, 1],
                )
            } else {
                layer(&relu(layer(&x, &name("layer.0"), [width, 3, stride])), &name("layer.1"), [width, 3, 1])
            };
            let shortcut = if stride == 1 { x } else { layer(&x, &name("shortcut"), [width, 1, stride]) };
            x = relu(array(
                &y.shape,
                y.values.iter().zip(&shortcut.values).map(|(a, b)| a.real() + b.real()),
            ));
        }
        let means = Vec::from_iter(
            x.values.chunks(9).map(|plane| plane.iter().map(|value| value.real()).sum::<f64>() / 9.0),
        );
        let (classifier, bias) = (weights("classifier.1.weight", 5 * 12), weights("classifier.1.bias", 5));
        let logit =
            |(row, bias): (&[f64], f64)| bias + row.iter().zip(&means).map(|(a, b)| a * b).sum::<f64>();
        let expected = Vec::from_iter(classifier.chunks(12).zip(bias).map(logit));

        let config = Config { stem: 8, stages: vec![[1, 8], [2, 12]], has_bottlenecks, labels: 5 };
        let load =
            |name: &str, shape: &[usize]| Ok(tensor(gpu, &weights(name, shape.iter().product()), shape, F32));
        let (resnet, image) =
            (ResNet::load(&config, F32, &load).unwrap(), tensor(gpu, &image, &[1, 3, 19, 22], F32));
        let (program, logits) = gpu.record(|| resnet.logits(&image)).unwrap();
        program.run().unwrap();
        let largest = expected.iter().fold(0.0, |largest, logit| logit.abs().max(largest));
        assert_abs_diff_eq!(&reals(&logits)[..], &expected[..], epsilon = 1e-5 * largest);
    }
}

#[test]
fn resizing_keeps_a_ramp_and_takes_the_centre() {
    // A cubic filter leaves a straight line as it is, so each new pixel has the ramp's value at its own centre.
    let pixels =
        Vec::from_iter((0..40 * 60 * 3).map(|at| [4 * (at / 180), 2 * (at / 3 % 60), 77][at as usize % 3]));
    let square =
        resize::central_square(&tensor(Profile::Native.gpu(), &pixels, &[40, 60, 3], U8), 20, 10).unwrap();
    let expected = (0..300).map(|at| [8 * (5 + at / 10) + 2, 4 * (10 + at % 10) + 1, 77][at as usize / 100]);
    assert_eq!(reals(&square), Vec::from_iter(expected.map(f64::from)));
}
