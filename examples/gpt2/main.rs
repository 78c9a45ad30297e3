//! Goes on with a text by GPT-2. Each token is one run of a recorded program, and only its number comes back.
//!
//! `cargo run --release --all-features --example gpt2 -- --tokens 8 "Alan Turing theorized that computers would one day become"`

#[path = "../common/hub.rs"]
mod hub;
mod model;
#[path = "../common/sampler.rs"]
mod sampler;
#[path = "../common/sampling.rs"]
mod sampling;

use std::error::Error;
use std::io::Write;
use std::num::NonZero;
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use model::{Config, Gpt2};
use sampler::Sampler;
use serde::Deserialize;
use tokenizers::{DecodeOptions, EncodeOptions};
use widetile::interop::Safetensors;
use widetile::{Gpu, Tensor};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Goes on with a text by GPT-2, always with the likeliest token unless --top-k is given.
#[derive(Parser)]
struct Arguments {
    prompt: String,
    /// A name on the Hugging Face hub, or a folder with config.json, tokenizer.json and safetensors weights
    #[arg(long, default_value = hub::GPT2)]
    model: String,
    /// The most tokens to add
    #[arg(long, default_value_t = 40)]
    tokens: usize,
    #[command(flatten)]
    sampler: Sampler,
    /// Keep the linear layers' weights in 8 bits
    #[arg(long)]
    int8: bool,
}

/// What we use of config.json.
#[derive(Deserialize)]
struct HubConfig {
    vocab_size: usize,
    n_positions: usize,
    n_embd: usize,
    n_head: NonZero<usize>,
    n_layer: usize,
    layer_norm_epsilon: f64,
    eos_token_id: u32,
}

fn main() -> ExitCode {
    run(Arguments::parse())
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(arguments: Arguments) -> Result<()> {
    let Arguments { prompt, model, tokens: wanted, sampler, int8 } = arguments;
    let (config, end_of_text) = hub::read(&model, "config.json", parse_config)?;
    let tokenizer = hub::read(&model, "tokenizer.json", tokenizers::from_str)?;
    let encode = || tokenizer.encode(prompt.as_str(), &EncodeOptions::default()).wait();
    let mut ids = encode().map_err(|error| error.to_string())?[0].ids().to_vec();
    if ids.is_empty() {
        // Every text that it was trained on follows this token.
        ids.push(end_of_text);
    }
    if ids.len().saturating_add(wanted) > config.context {
        let (given, context) = (ids.len(), config.context);
        return Err(format!("{given} tokens of prompt and {wanted} more pass the model's {context}").into());
    }

    let gpu = Gpu::new()?;
    let mut gpt2 = load(&gpu, config, &hub::weights(&model)?)?;
    if int8 {
        gpt2.quantise()?;
    }
    let (len, last) = (ids.len() + wanted, ids.len() as i32 - 1);
    let position = Tensor::from_slice(&gpu, &[last], &[1])?;
    let pick = sampler.for_text(&gpu, len)?;
    let choose = |logits: &Tensor| pick(logits, &position);
    let token = choose(&gpt2.logits(&Tensor::from_slice(&gpu, &ids, &[ids.len()])?, 0)?)?;
    position.write(&[last + 1])?;
    let (step, ()) = gpu.record(|| gpt2.advance([&token, &position], choose))?;

    let (mut text, mut out) = (tokenizer.decode_stream(ids, DecodeOptions::default()), std::io::stdout());
    write!(out, "{prompt}")?;
    for made in 0..wanted {
        out.flush()?;
        if made > 0 {
            step.run()?;
        }
        let id = token.item::<i64>()? as u32;
        if id == end_of_text {
            break;
        }
        write!(out, "{}", text.step(&[id]).map_err(|error| error.to_string())?.unwrap_or_default())?;
    }
    Ok(writeln!(out)?)
}

fn parse_config(text: &str) -> serde_json::Result<(Config, u32)> {
    let hub: HubConfig = serde_json::from_str(text)?;
    let config = Config {
        vocabulary: hub.vocab_size,
        context: hub.n_positions,
        width: hub.n_embd,
        heads: hub.n_head.get(),
        layers: hub.n_layer,
        eps: hub.layer_norm_epsilon,
    };
    Ok((config, hub.eos_token_id))
}

fn load(gpu: &Gpu, config: Config, path: &Path) -> widetile::Result<Gpt2> {
    let file = Safetensors::open(path)?;
    // A model that was saved with its head has this before each name.
    let prefix =
        if file.names().iter().any(|name| name.starts_with("transformer.")) { "transformer." } else { "" };
    Gpt2::load(config, &|name, shape| file.load_as_f32(gpu, &format!("{prefix}{name}"))?.broadcast_to(shape))
}
