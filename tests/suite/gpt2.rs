//! The model of the example `gpt2`, on small random weights, against a plain one in f64 with no cache.

#[path = "../../examples/gpt2/model.rs"]
mod model;
#[path = "../../examples/common/sampling.rs"]
pub mod sampling;

use std::f64::consts::PI;

use approx::assert_abs_diff_eq;
use model::{Config, Gpt2};
use widetile::DType::{F32, I32};
use widetile::Tensor;

use crate::support::devices::Profile;
use crate::support::{assert_refused, reals, tensor};

const TINY: Config = Config { vocabulary: 11, context: 7, width: 6, heads: 2, layers: 2, eps: 1e-5 };

fn weights(name: &str, len: usize) -> Vec<f64> {
    let mut random =
        fastrand::Rng::with_seed(name.bytes().fold(0, |seed, byte| seed % (1 << 50) * 131 + u64::from(byte)));
    Vec::from_iter((0..len).map(|_| f64::from(random.i8(..)) / 128.0))
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn plus(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}

fn linear(x: &[f64], name: &str, len: usize) -> Vec<f64> {
    let matrix = weights(&format!("{name}.weight"), x.len() * len);
    let rows = x.iter().zip(matrix.chunks(len)).map(|(x, row)| Vec::from_iter(row.iter().map(|w| x * w)));
    rows.fold(weights(&format!("{name}.bias"), len), |sum, row| plus(&sum, &row))
}

fn norm(x: &[f64], name: &str) -> Vec<f64> {
    let centred = Vec::from_iter(x.iter().map(|own| own - x.iter().sum::<f64>() / x.len() as f64));
    let deviation = (dot(&centred, &centred) / x.len() as f64 + TINY.eps).sqrt();
    let scaled =
        centred.iter().zip(weights(&format!("{name}.weight"), x.len())).map(|(x, w)| x / deviation * w);
    plus(&Vec::from_iter(scaled), &weights(&format!("{name}.bias"), x.len()))
}

/// What the last of `qkv` takes from all of them.
fn attend(qkv: &[Vec<f64>]) -> Vec<f64> {
    let (width, depth) = (TINY.width, TINY.width / TINY.heads);
    Vec::from_iter((0..width).map(|feature| {
        let head = feature / depth * depth;
        let query = &qkv[qkv.len() - 1][head..][..depth];
        let share = |row: &Vec<f64>| (dot(query, &row[width + head..]) / (depth as f64).sqrt()).exp();
        qkv.iter().map(|row| share(row) * row[2 * width + feature]).sum::<f64>()
            / qkv.iter().map(share).sum::<f64>()
    }))
}

fn expected_logits(tokens: &[u8]) -> Vec<f64> {
    let width = TINY.width;
    let (table, places) =
        (weights("wte.weight", TINY.vocabulary * width), weights("wpe.weight", TINY.context * width));
    let embedded = tokens.iter().zip(places.chunks(width));
    let mut xs =
        Vec::from_iter(embedded.map(|(&token, place)| plus(place, &table[usize::from(token) * width..])));
    for layer in 0..TINY.layers {
        let name = |part| format!("h.{layer}.{part}");
        let qkv = Vec::from_iter(
            xs.iter().map(|x| linear(&norm(x, &name("ln_1")), &name("attn.c_attn"), 3 * width)),
        );
        for (at, x) in xs.iter_mut().enumerate() {
            *x = plus(x, &linear(&attend(&qkv[..=at]), &name("attn.c_proj"), width));
            let hidden = linear(&norm(x, &name("ln_2")), &name("mlp.c_fc"), 4 * width).into_iter();
            let gelu = hidden.map(|h| h / (1.0 + (-(8.0 / PI).sqrt() * (h + 0.044715 * h.powi(3))).exp()));
            *x = plus(x, &linear(&Vec::from_iter(gelu), &name("mlp.c_proj"), width));
        }
    }
    let last = norm(&xs[xs.len() - 1], "ln_f");
    table.chunks(width).map(|row| dot(row, &last)).collect()
}

#[test]
fn logits_from_the_cache_are_those_of_the_whole_text() {
    let gpu = Profile::Native.gpu();
    let upload = |name: &str, shape: &[usize]| {
        let values = weights(name, shape.iter().product()).into_iter().map(|value| value as f32);
        Tensor::from_slice(gpu, &Vec::from_iter(values), shape)
    };
    let (mut gpt2, text) = (Gpt2::load(TINY, &upload).unwrap(), [3u8, 10, 0, 3, 7, 1, 9]);
    let tokens = Tensor::from_slice(gpu, &text, &[7]).unwrap();
    for (past, count) in [(0, 3), (3, 1), (4, 2), (6, 1)] {
        let logits = gpt2.logits(&tokens.narrow(0, past, count).unwrap(), past).unwrap();
        let expected = expected_logits(&text[..past + count]);
        assert_abs_diff_eq!(reals(&logits)[..], expected[..], epsilon = 1e-4);
        let likeliest = sampling::greedy(&logits).unwrap().item::<i64>().unwrap();
        assert_eq!(expected[likeliest as usize], expected.iter().copied().fold(f64::MIN, f64::max));
    }
    assert_refused!(gpt2.logits(&tokens, 1), OutOfRange);

    // The cache now holds later tokens, which a step must not see.
    let (token, position) = (Tensor::from_slice(gpu, &[5i64], &[1]).unwrap(), tensor(gpu, &[2], &[1], I32));
    let (logits, mut chosen) = (Tensor::zeros(gpu, &[TINY.vocabulary], F32).unwrap(), vec![3, 10, 5]);
    let choose = |own: &Tensor| logits.copy_from(own).and_then(|()| sampling::greedy(own));
    let (step, ()) = gpu.record(|| gpt2.advance([&token, &position], choose)).unwrap();
    while chosen.len() <= TINY.context {
        step.run().unwrap();
        assert_abs_diff_eq!(reals(&logits)[..], expected_logits(&chosen)[..], epsilon = 1e-4);
        chosen.push(token.item::<i64>().unwrap() as u8);
    }

    // Each weight moves by up to 0.4% of its column's largest.
    gpt2.quantise().unwrap();
    let (logits, expected) = (reals(&gpt2.logits(&tokens, 0).unwrap()), expected_logits(&text));
    assert_abs_diff_eq!(logits[..], expected[..], epsilon = 0.05);
    assert!(logits.iter().zip(expected).any(|(found, exact)| (found - exact).abs() > 1e-4));
}

#[test]
fn draws_follow_the_probabilities_of_the_top_k() {
    // At a temperature of 2, the best three stand as 1 : 2 : 5.
    let logits = [4f32, 0.9, 25.0, 1.0, 0.5].map(f32::ln);
    let logits = Tensor::from_slice(Profile::Native.gpu(), &logits, &[5]).unwrap();
    let draws = Tensor::arange(logits.gpu(), 1.0 / 160.0, 1.0, 1.0 / 80.0, F32).unwrap();
    let mut counts = [0; 5];
    for token in sampling::sample(&logits, 3, 2.0, &draws).unwrap().to_vec::<i64>().unwrap() {
        counts[token as usize] += 1;
    }
    assert_eq!(counts, [20, 0, 50, 10, 0]);
    assert_eq!(reals(&sampling::sample(&logits, 1, 2.0, &draws).unwrap()), [2.0; 80]);
}
