//! Finds the tokens whose GPT-2 embeddings lie nearest to each word's. Only the winners leave the GPU.
//!
//! `cargo run --release --all-features --example nearest -- king Paris`

#[path = "../common/hub.rs"]
mod hub;
mod search;

use std::collections::HashMap;
use std::error::Error;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use widetile::interop::Safetensors;
use widetile::{Gpu, Tensor};

/// How GPT-2's vocabulary writes a leading space.
const SPACE: &str = "Ġ";

/// Finds the tokens whose GPT-2 embeddings lie nearest to each word's, by cosine.
#[derive(Parser)]
struct Arguments {
    #[arg(required = true)]
    words: Vec<String>,
    /// A name on the Hugging Face hub, a folder with vocab.json and safetensors weights, or those weights
    #[arg(long, default_value = hub::GPT2)]
    model: String,
    /// How many neighbours to show
    #[arg(long, default_value_t = 6)]
    top_k: usize,
}

fn main() -> ExitCode {
    run(Arguments::parse())
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(Arguments { words, model, top_k }: Arguments) -> Result<(), Box<dyn Error>> {
    let (model, weights) = match Path::new(&model) {
        file if file.is_file() => (file.with_file_name(".").display().to_string(), Some(file.to_owned())),
        _ => (model, None),
    };
    let ids: HashMap<String, u64> = hub::read(&model, "vocab.json", |text| serde_json::from_str(text))?;
    let id_of = |word: &String| {
        let id = ids.get(&format!("{SPACE}{word}")).or(ids.get(word));
        id.copied().ok_or_else(|| format!("{word:?} is not a single token"))
    };
    let queries = words.iter().map(id_of).collect::<Result<Vec<_>, _>>()?;

    let gpu = Gpu::new()?;
    let file = Safetensors::open(weights.map_or_else(|| hub::weights(&model), Ok)?)?;
    let name = file.names().into_iter().find(|name| name.ends_with("wte.weight"));
    let table = search::unit_rows(&file.load_as_f32(&gpu, name.as_deref().unwrap_or("wte.weight"))?)?;
    let vectors = table.take(0, &Tensor::from_slice(&gpu, &queries, &[queries.len()])?)?;
    // A row may have no token, and a token no row.
    let mut tokens = Vec::from_iter(ids.iter().map(|(token, &id)| (id, token)));
    tokens.retain(|&(id, _)| id < table.shape()[0] as u64);
    tokens.sort();
    let rows = Vec::from_iter(tokens.iter().map(|&(id, _)| id));
    let table = table.take(0, &Tensor::from_slice(&gpu, &rows, &[rows.len()])?)?;
    // Each word finds itself too.
    let k = top_k.saturating_add(1).min(tokens.len());
    let (cosines, winners) = search::nearest(&vectors, &table, k)?;

    let winners = winners.to_vec::<i64>()?.into_iter().map(|winner| tokens[winner as usize]);
    let found = Vec::from_iter(winners.zip(cosines.to_vec::<f32>()?));
    for ((word, query), found) in words.iter().zip(queries).zip(found.chunks(k)) {
        let others = found.iter().filter(|((id, _), _)| *id != query).take(top_k);
        let shown = others.map(|((_, token), cosine)| format!("{:?} {cosine:.4}", token.replace(SPACE, " ")));
        writeln!(std::io::stdout(), "{word}: {}", Vec::from_iter(shown).join(", "))?;
    }
    Ok(())
}
