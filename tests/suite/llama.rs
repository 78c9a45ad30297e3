//! The model of the example `llama`, from a small random file, against a plain one in f64 with no cache.

#[path = "../../examples/llama/generate.rs"]
mod generate;
#[path = "../../examples/llama/load.rs"]
mod load;
#[path = "../../examples/llama/model.rs"]
mod model;

use std::collections::HashMap;

use approx::assert_abs_diff_eq;
use generate::{Generator, read_prompt};
use model::Text;
use widetile::WeightFormat::{self, F16, F32, Q4_0, Q5_1, Q8_0};
use widetile::{DType, Tensor};

use crate::files::gguf::Writer;
use crate::gpt2::sampling::greedy;
use crate::support::devices::Profile;
use crate::support::{ggml, reals};

const WIDTH: usize = 64;
const DEPTH: usize = 16;
const KEY_WIDTH: usize = 32;
/// Only these many of a head's features are rotated.
const ROTATED: usize = 12;
const DIVISORS: [f32; 6] = [1.0, 1.0, 2.0, 4.0, 8.0, 8.0];
const VOCABULARY: usize = 19;

/// Each tensor's values, by name.
struct Reference(HashMap<String, Vec<f32>>);

fn tiny_file(architecture: &str) -> (Writer, Reference) {
    let mut file = Writer::new()
        .text("general.architecture", architecture)
        .count("llama.block_count", 2)
        .count("llama.attention.head_count", WIDTH / DEPTH)
        .count("llama.attention.head_count_kv", KEY_WIDTH / DEPTH)
        .count("llama.rope.dimension_count", ROTATED)
        .float("llama.rope.freq_base", 100.0)
        .float("llama.attention.layer_norm_rms_epsilon", 1e-5)
        .tensor("rope_freqs.weight", &[6], 0, &DIVISORS.map(f32::to_le_bytes).concat());
    let (mut rng, mut values) = (fastrand::Rng::with_seed(0), HashMap::new());
    let layer: [(_, &[usize], WeightFormat); 9] = [
        ("attn_norm", &[WIDTH], F32),
        ("attn_q", &[WIDTH, WIDTH], Q4_0),
        ("attn_k", &[KEY_WIDTH, WIDTH], Q4_0),
        ("attn_v", &[KEY_WIDTH, WIDTH], Q8_0),
        ("attn_output", &[WIDTH, WIDTH], F16),
        ("ffn_norm", &[WIDTH], F32),
        ("ffn_gate", &[96, WIDTH], Q4_0),
        ("ffn_up", &[96, WIDTH], Q4_0),
        ("ffn_down", &[WIDTH, 96], Q5_1),
    ];
    let layers =
        (0..2).flat_map(|at| layer.map(|(name, shape, format)| (format!("blk.{at}.{name}"), shape, format)));
    let others =
        [("token_embd".into(), &[VOCABULARY, WIDTH][..], Q8_0), ("output_norm".into(), &[WIDTH], F32)];
    for (name, shape, format) in layers.chain(others) {
        let mut bytes = ggml::random(&mut rng, format, shape.iter().product());
        if name.contains("blk") && name.contains("norm") {
            // Small activations keep the softmax from being all on one key.
            bytes =
                ggml::decode(F32, &bytes).into_iter().flat_map(|value| (value / 2.0).to_le_bytes()).collect();
        }
        let ggml_type = [(F32, 0), (F16, 1), (Q4_0, 2), (Q5_1, 7), (Q8_0, 8)]
            .iter()
            .find(|own| own.0 == format)
            .unwrap()
            .1;
        file = file.tensor(&format!("{name}.weight"), shape, ggml_type, &bytes);
        values.insert(name, ggml::decode(format, &bytes));
    }
    (file, Reference(values))
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn rotated(x: Vec<f64>, position: usize) -> Vec<f64> {
    let turned = |(at, pair): (usize, &[f64])| {
        let pair_in_head = at % (DEPTH / 2);
        let period = |&divisor| f64::from(divisor) * 100f64.powf(2.0 * pair_in_head as f64 / ROTATED as f64);
        let (sin, cos) =
            DIVISORS.get(pair_in_head).map_or(0.0, |divisor| position as f64 / period(divisor)).sin_cos();
        [pair[0] * cos - pair[1] * sin, pair[0] * sin + pair[1] * cos]
    };
    x.chunks(2).enumerate().flat_map(turned).collect()
}

/// What a `query` takes from the keys and values so far.
fn attend(query: &[f64], seen: &[[Vec<f64>; 2]]) -> Vec<f64> {
    let feature = |at: usize| {
        let (head, key_head) = (at / DEPTH * DEPTH, at / DEPTH / (WIDTH / KEY_WIDTH) * DEPTH);
        let share = |[key, _]: &[Vec<f64>; 2]| {
            (dot(&query[head..][..DEPTH], &key[key_head..]) / (DEPTH as f64).sqrt()).exp()
        };
        seen.iter().map(|own| share(own) * own[1][key_head + at % DEPTH]).sum::<f64>()
            / seen.iter().map(share).sum::<f64>()
    };
    (0..WIDTH).map(feature).collect()
}

impl Reference {
    fn values(&self, name: &str) -> Vec<f64> {
        self.0[name].iter().map(|&value| value.into()).collect()
    }

    fn linear(&self, x: &[f64], name: &str) -> Vec<f64> {
        self.values(name).chunks(x.len()).map(|row| dot(row, x)).collect()
    }

    fn norm(&self, x: &[f64], name: &str) -> Vec<f64> {
        let size = (dot(x, x) / x.len() as f64 + 1e-5).sqrt();
        x.iter().zip(self.values(name)).map(|(x, weight)| x / size * weight).collect()
    }

    fn logits(&self, tokens: &[u32]) -> Vec<f64> {
        let table = self.values("token_embd");
        let mut xs =
            Vec::from_iter(tokens.iter().map(|&token| table[token as usize * WIDTH..][..WIDTH].to_vec()));
        for layer in 0..2 {
            let (name, mut seen) = (|part| format!("blk.{layer}.{part}"), Vec::new());
            for (position, x) in xs.iter_mut().enumerate() {
                let normed = self.norm(x, &name("attn_norm"));
                let [q, k, v] = ["attn_q", "attn_k", "attn_v"].map(|part| self.linear(&normed, &name(part)));
                seen.push([rotated(k, position), v]);
                let mixed = self.linear(&attend(&rotated(q, position), &seen), &name("attn_output"));
                x.iter_mut().zip(mixed).for_each(|(x, added)| *x += added);

                let normed = self.norm(x, &name("ffn_norm"));
                let [gate, up] = ["ffn_gate", "ffn_up"].map(|part| self.linear(&normed, &name(part)));
                let hidden =
                    Vec::from_iter(gate.iter().zip(up).map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up));
                x.iter_mut().zip(self.linear(&hidden, &name("ffn_down"))).for_each(|(x, added)| *x += added);
            }
        }
        self.linear(&self.norm(&xs[xs.len() - 1], "output_norm"), "token_embd")
    }
}

#[test]
fn logits_from_the_cache_are_those_of_the_whole_text() {
    let (gpu, (file, reference)) = (Profile::Native.gpu(), tiny_file("llama"));
    let llama = load::load(gpu, &file.open().unwrap()).unwrap();
    let mut tokens = Vec::from_iter((0..515).map(|at| at * at % 23 % VOCABULARY as u32));
    let (text, ids) = (Text::new(&llama, 520).unwrap(), Tensor::from_slice(gpu, &tokens, &[515]).unwrap());
    // The logits are up to about 10, and the cache is f16 whatever the activations are.
    let logits = text.read(&ids.narrow(0, 0, 5).unwrap(), 0, DType::F32).unwrap();
    assert_abs_diff_eq!(reals(&logits)[..], reference.logits(&tokens[..5])[..], epsilon = 5e-3);
    let logits = read_prompt(&text, &ids, 0).unwrap();
    assert_abs_diff_eq!(reals(&logits)[..], reference.logits(&tokens)[..], epsilon = 3e-2);

    let last_logits = Tensor::zeros(gpu, &[VOCABULARY], DType::F32).unwrap();
    let choose = |logits: &Tensor, _: &Tensor| last_logits.copy_from(logits).and_then(|()| greedy(logits));
    let receive = |token| {
        tokens.push(token);
        Ok::<_, widetile::Error>(true)
    };
    Generator::new(&text, gpu, choose).unwrap().run(&greedy(&logits).unwrap(), 515, 5, receive).unwrap();
    let expected = reference.logits(&tokens[..520]);
    assert_abs_diff_eq!(reals(&last_logits)[..], expected[..], epsilon = 3e-2);
    assert_eq!(
        (tokens.len(), expected[tokens[520] as usize]),
        (521, expected.iter().copied().fold(f64::MIN, f64::max))
    );
}

#[test]
fn any_other_model_is_named() {
    let refusal =
        |file: Writer| load::load(Profile::Native.gpu(), &file.open().unwrap()).err().unwrap().to_string();
    assert!(refusal(tiny_file("qwen2").0).contains("\"qwen2\""));
    assert!(refusal(tiny_file("llama").0.count("llama.expert_count", 8)).contains("experts"));
    assert!(refusal(tiny_file("llama").0.text("llama.rope.scaling.type", "yarn")).contains("yarn"));
    assert!(
        refusal(tiny_file("llama").0.tensor("blk.0.attn_q.bias", &[1], 0, &[0; 4])).contains("attn_q.bias")
    );
}
