//! A model's files, from a folder or from the Hugging Face hub.

use std::error::Error;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub const GPT2: &str = "openai-community/gpt2";

/// Whether this could be an owner or a repository on the hub.
pub fn is_name(part: &str) -> bool {
    part.starts_with(char::is_alphanumeric)
        && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// The path of `file` in the folder `model`, or else in the hub's cache, where it is fetched once.
pub fn file(model: &str, file: &str) -> Result<PathBuf, Box<dyn Error>> {
    if Path::new(model).is_dir() {
        return Ok(Path::new(model).join(file));
    }
    if !model.splitn(2, '/').all(is_name) {
        return Err(format!("{model} is neither a folder nor a name on the hub").into());
    }
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes} of {total_bytes}, {eta} left")?;
    let bar = ProgressBar::no_length().with_style(style).with_message(file.to_owned());
    let progress = Bar(bar.with_finish(ProgressFinish::AndClear));
    let (owner, name) = hf_hub::split_id(model);
    let repository = hf_hub::HFClientSync::new()?.model(owner, name);
    let path = repository.download_file().filename(file).progress(progress).send();
    Ok(path.map_err(|error| format!("{model} is no folder, and its {file} could not be fetched: {error}"))?)
}

/// What `Safetensors::open` takes. A folder may hold shards.
pub fn weights(model: &str) -> Result<PathBuf, Box<dyn Error>> {
    let index = Path::new(model).join("model.safetensors.index.json");
    if index.exists() { Ok(index) } else { file(model, "model.safetensors") }
}

/// The text of [`file`], as `parse` takes it.
pub fn read<T, E: Display>(
    model: &str,
    name: &str,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<T, Box<dyn Error>> {
    let path = file(model, name)?;
    let named = |error: &dyn Display| format!("{}: {error}", path.display());
    let text = std::fs::read_to_string(&path).map_err(|error| named(&error))?;
    Ok(parse(text.trim_start_matches('\u{feff}')).map_err(|error| named(&error))?)
}

struct Bar(ProgressBar);

impl ProgressHandler for Bar {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else { return };
        match event {
            DownloadEvent::Start { total_bytes, .. } => self.0.set_length(*total_bytes),
            DownloadEvent::Progress { files } => {
                files.iter().for_each(|file| self.0.set_position(file.bytes_completed))
            }
            DownloadEvent::AggregateProgress { bytes_completed, .. } => self.0.set_position(*bytes_completed),
            DownloadEvent::Complete => self.0.finish_and_clear(),
        }
    }
}
