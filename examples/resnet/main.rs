//! Names what a picture shows, by ResNet-50. The resizing and the network are one recorded program.
//!
//! `cargo run --release --all-features --example resnet -- photo.jpg`

#[expect(dead_code, reason = "it names another example's model")]
#[path = "../common/hub.rs"]
mod hub;
mod model;
mod resize;

use std::collections::HashMap;
use std::error::Error;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use image::{DynamicImage, ImageDecoder, ImageReader, ImageResult, RgbImage};
use model::{Config, ResNet};
use serde::Deserialize;
use widetile::interop::Safetensors;
use widetile::{DType, Gpu, Tensor};

/// Prints the likeliest labels for a picture.
#[derive(Parser)]
struct Arguments {
    /// A JPEG, PNG, WebP, GIF, BMP or TIFF file
    picture: PathBuf,
    /// A name on the Hugging Face hub, or a folder with config.json, preprocessor_config.json and safetensors weights
    #[arg(long, default_value = "microsoft/resnet-50")]
    model: String,
    /// How many labels to show
    #[arg(long, default_value_t = 5)]
    top_k: usize,
}

/// What we use of config.json.
#[derive(Deserialize)]
struct HubConfig {
    embedding_size: usize,
    depths: Vec<usize>,
    hidden_sizes: Vec<usize>,
    layer_type: LayerType,
    id2label: HashMap<usize, String>,
    hidden_act: String,
    #[serde(default)]
    downsample_in_first_stage: bool,
    #[serde(default)]
    downsample_in_bottleneck: bool,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum LayerType {
    Basic,
    Bottleneck,
}

/// What we use of preprocessor_config.json.
#[derive(Deserialize)]
struct Preprocessing {
    size: Size,
    crop_pct: f64,
    image_mean: [f32; 3],
    image_std: [f32; 3],
}

/// transformers has saved it in both forms.
#[derive(Deserialize)]
#[serde(untagged)]
enum Size {
    Side(usize),
    Named { shortest_edge: usize },
}

fn main() -> ExitCode {
    run(Arguments::parse())
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(Arguments { picture, model, top_k }: Arguments) -> Result<(), Box<dyn Error>> {
    let decoded = decode(&picture).map_err(|error| format!("{}: {error}", picture.display()))?;
    let (config, labels) = hub::read(&model, "config.json", parse_config)?;
    let Preprocessing {
        size: Size::Side(side) | Size::Named { shortest_edge: side },
        crop_pct,
        image_mean,
        image_std,
    } = hub::read(&model, "preprocessor_config.json", |text| serde_json::from_str(text))?;
    if !(1..384).contains(&side) || !(0.1..=1.0).contains(&crop_pct) {
        return Err(format!(
            "{model}: size must be under 384 and crop_pct from 0.1 to 1, and they are {side} and {crop_pct}"
        )
        .into());
    }

    let (gpu, file) = (Gpu::new()?, Safetensors::open(hub::weights(&model)?)?);
    let resnet =
        ResNet::load(&config, DType::F32, &|name, shape| file.load_as_f32(&gpu, name)?.reshape(shape))?;
    let pixels =
        Tensor::from_slice(&gpu, &decoded, &[decoded.height() as usize, decoded.width() as usize, 3])?;
    let (mean, deviation) = (
        Tensor::from_slice(&gpu, &image_mean, &[3, 1, 1])?,
        Tensor::from_slice(&gpu, &image_std, &[3, 1, 1])?,
    );
    let (program, (shares, winners)) = gpu.record(|| {
        let square = resize::central_square(&pixels, (side as f64 / crop_pct) as usize, side)?;
        let image = ((square.expr() / 255 - &mean) / &deviation).run()?.unsqueeze(0)?;
        resnet.logits(&image)?.softmax(-1)?.top_k(-1, top_k.min(config.labels))
    })?;
    program.run()?;

    for (share, winner) in shares.to_vec::<f32>()?.into_iter().zip(winners.to_vec::<i64>()?) {
        let label = labels.get(&(winner as usize)).map_or("a class with no label", String::as_str);
        writeln!(std::io::stdout(), "{:6.2}%  {label}", 100.0 * share)?;
    }
    Ok(())
}

/// The picture as it is meant to be seen. A phone stores its photos on their side, with a note of how to turn them.
fn decode(path: &Path) -> ImageResult<RgbImage> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    Ok(picture.into_rgb8())
}

fn parse_config(text: &str) -> Result<(Config, HashMap<usize, String>), Box<dyn Error>> {
    let hub: HubConfig = serde_json::from_str(text)?;
    if hub.hidden_act != "relu" || hub.downsample_in_first_stage || hub.downsample_in_bottleneck {
        return Err("only a hidden_act of relu is supported, with no downsample_in_first_stage or downsample_in_bottleneck".into());
    }
    let config = Config {
        stem: hub.embedding_size,
        stages: hub.depths.into_iter().zip(hub.hidden_sizes).map(Into::into).collect(),
        has_bottlenecks: hub.layer_type == LayerType::Bottleneck,
        labels: hub.id2label.len(),
    };
    Ok((config, hub.id2label))
}
