//! Finds the tokens whose GPT-2 embeddings lie nearest to each word's, by cosine.
//!
//! `cargo run --release --features safetensors --example nearest -- [--model NAME_OR_PATH] WORD...`
//!
//! A path is a `.safetensors` file, or a folder with `model.safetensors`; `vocab.json` lies beside
//! it. A name is fetched from the Hugging Face hub once, into `~/.cache/widetile`.

use std::collections::HashMap;
use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use indicatif::{ProgressBar, ProgressStyle};
use ureq::tls::{RootCerts, TlsConfig};
use widetile::interop::Safetensors;
use widetile::{DType, Gpu, Tensor};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const USAGE: &str = "usage: nearest [--model NAME_OR_PATH] WORD...";
const WEIGHTS: &str = "model.safetensors";
const VOCABULARY: &str = "vocab.json";
const NEIGHBOURS: usize = 6;
/// How GPT-2's vocabulary writes a leading space.
const SPACE: &str = "Ġ";

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<()> {
    let arguments: Vec<_> =
        std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let (model, words) = match arguments.as_slice() {
        [flag, model, words @ ..] if flag == "--model" => (model.as_str(), words),
        words => ("openai-community/gpt2", words),
    };
    if words.is_empty() || words[0].starts_with("--") {
        return Err(USAGE.into());
    }
    let weights = locate(model)?;
    let ids = read_vocabulary(&weights.with_file_name(VOCABULARY))?;
    let id_of = |word: &String| {
        let id = ids.get(&format!("{SPACE}{word}")).or(ids.get(word));
        id.copied().ok_or_else(|| format!("{word:?} is not a single token"))
    };
    let queries = words.iter().map(id_of).collect::<std::result::Result<Vec<_>, _>>()?;

    let gpu = Gpu::new()?;
    let file = Safetensors::open(&weights)?;
    let name = file.names().into_iter().find(|name| name.ends_with("wte.weight"));
    let table = unit_rows(&file.load_as_f32(&gpu, name.as_deref().unwrap_or("wte.weight"))?)?;
    let &[tokens, width] = table.shape() else { return Err("the embeddings are not a matrix".into()) };
    let vectors = Tensor::zeros(&gpu, &[queries.len(), width], DType::F32)?;
    for (row, &id) in queries.iter().enumerate() {
        vectors.narrow(0, row, 1)?.copy_from(&table.narrow(0, id, 1)?)?;
    }

    // The first run builds the pipeline.
    let search = || vectors.matmul(&table.transpose(0, 1)?)?.to_vec::<f32>();
    search()?;
    let start = Instant::now();
    let cosines = search()?;
    println!("{} x {width} x {tokens} on {gpu:?}: {:.2?} with the readback", queries.len(), start.elapsed());

    for ((word, query), cosines) in words.iter().zip(queries).zip(cosines.chunks(tokens)) {
        let scored = ids
            .iter()
            .filter(|&(_, &id)| id != query)
            .filter_map(|(token, &id)| Some((*cosines.get(id)?, token)));
        let mut scored: Vec<_> = scored.collect();
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        let show = |(cosine, token): &(f32, &String)| format!("{:?} {cosine:.4}", token.replace(SPACE, " "));
        println!("{word}: {}", Vec::from_iter(scored.iter().take(NEIGHBOURS).map(show)).join(", "));
    }
    Ok(())
}

fn unit_rows(table: &Tensor) -> Result<Tensor> {
    let ones = Tensor::ones(table.gpu(), &[table.shape().last().copied().unwrap_or(1), 1], DType::F32)?;
    let squares = table.mul(table)?.matmul(&ones)?;
    let inverse = |square: f32| if square > 0.0 { square.sqrt().recip() } else { 0.0 };
    let scales: Vec<_> = squares.to_vec()?.into_iter().map(inverse).collect();
    Ok(table.mul(Tensor::from_slice(table.gpu(), &scales, squares.shape())?)?)
}

fn read_vocabulary(path: &Path) -> Result<HashMap<String, usize>> {
    let read = || -> Result<_> { Ok(serde_json::from_slice(&fs::read(path)?)?) };
    Ok(read().map_err(|error| format!("{}: {error}", path.display()))?)
}

/// The path of the weights.
fn locate(model: &str) -> Result<PathBuf> {
    let path = Path::new(model);
    if path.exists() {
        return Ok(if path.is_dir() { path.join(WEIGHTS) } else { path.into() });
    }
    let is_name = |part: &str| {
        part.starts_with(char::is_alphanumeric)
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    if !model.splitn(2, '/').all(is_name) {
        return Err(format!("{model} is neither a path that exists nor a name on the hub").into());
    }
    let folder = std::env::home_dir().ok_or("there is no home folder")?.join(".cache/widetile").join(model);
    for file in [VOCABULARY, WEIGHTS].into_iter().filter(|file| !folder.join(file).exists()) {
        let url = format!("https://huggingface.co/{model}/resolve/main/{file}");
        download(&url, &folder, file).map_err(|error| format!("{url}: {error}"))?;
    }
    Ok(folder.join(WEIGHTS))
}

/// The file takes its name only once it is whole.
fn download(url: &str, folder: &Path, file: &str) -> Result<()> {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let body = ureq::Agent::config_builder().tls_config(tls).build().new_agent().get(url).call()?.into_body();
    eprintln!("Fetching {url}");
    let bar = body.content_length().map_or_else(ProgressBar::no_length, ProgressBar::new);
    bar.set_style(ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left")?);
    fs::create_dir_all(folder)?;
    let mut partial = tempfile::NamedTempFile::new_in(folder)?;
    std::io::copy(&mut bar.wrap_read(body.into_reader()), &mut partial)?;
    partial.persist(folder.join(file))?;
    bar.finish_and_clear();
    Ok(())
}
