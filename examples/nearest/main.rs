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
    let ids: HashMap<String, i64> = hub::read(&model, "vocab.json", |text| serde_json::from_str(text))?;
    let id_of = |word: &String| {
        let id = ids.get(&format!("{SPACE}{word}")).or(ids.get(word));
        id.copied().ok_or_else(|| format!("{word:?} is not a single token"))
    };
    let queries = words.iter().map(id_of).collect::<Result<Vec<_>, _>>()?;

    let gpu = Gpu::new()?;
    let file = Safetensors::open(weights.map_or_else(|| hub::weights(&model), Ok)?)?;
    let name = file.names().into_iter().find(|name| name.ends_with("wte.weight"));
    let table = search::unit_rows(&file.load_as_f32(&gpu, name.as_deref().unwrap_or("wte.weight"))?)?;
    // A model may have more rows than tokens.
    let table = table.slice(0, ..ids.len() as isize)?;
    let vectors = table.take(0, &Tensor::from_slice(&gpu, &queries, &[queries.len()])?)?;
    // Each word finds itself too.
    let k = top_k.saturating_add(1).min(table.shape()[0]);
    let (cosines, rows) = search::nearest(&vectors, &table, k)?;

    let found = Vec::from_iter(rows.to_vec::<i64>()?.into_iter().zip(cosines.to_vec::<f32>()?));
    let tokens = HashMap::<_, _>::from_iter(ids.iter().map(|(token, id)| (id, token.replace(SPACE, " "))));
    for ((word, query), found) in words.iter().zip(queries).zip(found.chunks(k)) {
        let others = found.iter().filter(|(row, _)| *row != query).take(top_k);
        let shown = others.filter_map(|(row, cosine)| Some(format!("{:?} {cosine:.4}", tokens.get(row)?)));
        writeln!(std::io::stdout(), "{word}: {}", Vec::from_iter(shown).join(", "))?;
    }
    Ok(())
}
