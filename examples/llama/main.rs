//! Goes on with a text by a Llama in a GGUF file. Each token is one run of a recorded program, and only its number comes back.
//!
//! `cargo run --release --all-features --example llama -- --model q8_0.gguf --tokens 8 "A lighthouse keeper's job is to"`

mod bench;
mod generate;
#[allow(dead_code, reason = "the other examples use the rest")]
#[path = "../common/hub.rs"]
mod hub;
mod load;
mod model;
#[path = "../common/sampler.rs"]
mod sampler;
#[path = "../common/sampling.rs"]
mod sampling;
mod tokens;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use generate::{Generator, read_prompt};
use model::Text;
use sampler::Sampler;
use shimmytok::Tokenizer;
use tokens::Printer;
use widetile::interop::Gguf;
use widetile::{Gpu, Tensor};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Goes on with a text by a Llama, always with the likeliest token unless --top-k is given.
#[derive(Parser)]
struct Arguments {
    #[arg(required_unless_present = "bench")]
    prompt: Option<String>,
    /// A GGUF file or any of its shards, or one on the Hugging Face hub as OWNER/REPOSITORY/FILE.gguf
    #[arg(long)]
    model: String,
    /// The most tokens to add
    #[arg(long, default_value_t = 128)]
    tokens: usize,
    #[command(flatten)]
    sampler: Sampler,
    /// Time 512 tokens at once and 128 singly, after 0 and after 8,192, as llama-bench does
    #[arg(long, conflicts_with = "prompt")]
    bench: bool,
}

fn main() -> ExitCode {
    run(Arguments::parse())
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(arguments: Arguments) -> Result<()> {
    let Arguments { prompt, model, tokens: wanted, sampler, bench: _ } = arguments;
    let path = local_file(&model)?;
    let file = Gguf::open(&path)?;
    load::check_architecture(&file)?;
    let Some(prompt) = prompt else {
        let gpu = Gpu::new()?;
        return Ok(bench::run(&gpu, &load::load(&gpu, &file)?)?);
    };

    // Only the first shard has the tokeniser.
    let tokenizer = Tokenizer::from_gguf_file(&shards(&path.to_string_lossy())[0]).map_err(|error| {
        format!("{model} has no tokeniser that can be used, so only --bench runs it: {error}")
    })?;
    let ids = tokens::encode(&tokenizer, &file, &prompt)?;
    let (given, context) = (ids.len(), file.metadata_or("llama.context_length", i32::MAX as usize)?);
    if given.saturating_add(wanted) > context {
        return Err(format!("{given} tokens of prompt and {wanted} more pass the model's {context}").into());
    }
    let ends = tokens::ends(&tokenizer, &file)?;

    let gpu = Gpu::new()?;
    let llama = load::load(&gpu, &file)?;
    let text = Text::new(&llama, given + wanted)?;
    let choose = sampler.for_text(&gpu, given + wanted)?;
    let generator = Generator::new(&text, &gpu, &choose)?;

    let start = Instant::now();
    let logits = read_prompt(&text, &Tensor::from_slice(&gpu, &ids, &[given])?, 0)?;
    let first = choose(&logits, &Tensor::from_slice(&gpu, &[given as i32 - 1], &[1])?)?;
    gpu.sync()?;
    let (reading, start) = (start.elapsed().as_secs_f64(), Instant::now());

    let mut printer = Printer::after(&tokenizer, &prompt, &ids)?;
    let mut made = 0;
    if let Some(steps) = wanted.checked_sub(1) {
        generator.run(&first, given, steps, |id| {
            made += 1;
            if ends.contains(&id) { Ok(false) } else { printer.print(id).map(|()| true) }
        })?;
    }
    printer.finish()?;
    eprintln!(
        "prompt: {given} tokens at {:.1} a second, with the time to build their kernels",
        given as f64 / reading
    );
    if made > 1 {
        // The first came with the prompt.
        eprintln!(
            "text: {made} tokens at {:.1} a second",
            f64::from(made - 1) / start.elapsed().as_secs_f64()
        );
    }
    Ok(())
}

/// The path of `model`, which is fetched with all its shards if it names a file on the hub.
fn local_file(model: &str) -> Result<PathBuf> {
    match model.splitn(3, '/').collect::<Vec<_>>()[..] {
        [owner, repository, file]
            if !Path::new(model).exists() && !Path::new(owner).exists() && hub::is_name(owner) =>
        {
            let fetched =
                shards(file).into_iter().map(|shard| hub::file(&format!("{owner}/{repository}"), &shard));
            Ok(fetched.collect::<Result<Vec<_>>>()?.swap_remove(0))
        }
        _ => Ok(model.into()),
    }
}

/// The names of all the shards that `name` is one of, or else `name` alone.
fn shards(name: &str) -> Vec<String> {
    let all = || {
        let (start, count) = name.strip_suffix(".gguf")?.rsplit_once("-of-")?;
        let (stem, own) = start.rsplit_once('-')?;
        let (own, count) = (own.parse::<u16>().ok()?, count.parse::<u16>().ok()?);
        let names = Vec::from_iter((1..=count).map(|index| format!("{stem}-{index:05}-of-{count:05}.gguf")));
        (names.get(usize::from(own).checked_sub(1)?)? == name).then_some(names)
    };
    all().unwrap_or_else(|| vec![name.into()])
}
