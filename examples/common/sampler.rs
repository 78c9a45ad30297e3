//! The options that say how each token is chosen.

use std::num::NonZero;

use widetile::{DType, Gpu, Result, Tensor};

use crate::sampling::{greedy, sample};

#[derive(clap::Args)]
pub struct Sampler {
    /// Draw each token from this many of the likeliest
    #[arg(long)]
    top_k: Option<NonZero<usize>>,
    /// Above 1 makes the draws wilder, and below it tamer
    #[arg(long, default_value_t = 1.0, requires = "top_k", value_parser = above_zero)]
    temperature: f32,
    /// The same seed gives the same text. Without one, each run differs
    #[arg(long, requires = "top_k")]
    seed: Option<u64>,
}

impl Sampler {
    /// For a text of `len` tokens, a function that picks one from its logits and the position of the one before it.
    pub fn for_text(
        self,
        gpu: &Gpu,
        len: usize,
    ) -> Result<impl Fn(&Tensor, &Tensor) -> Result<Tensor> + use<>> {
        // A program's seeds are fixed, so each position's random number is drawn beforehand.
        let draws = Tensor::uniform(gpu, &[len], self.seed.unwrap_or_else(|| fastrand::u64(..)), DType::F32)?;
        Ok(move |logits: &Tensor, position: &Tensor| match self.top_k {
            Some(k) => {
                sample(logits, k.get().min(logits.shape()[0]), self.temperature, &draws.take(0, position)?)
            }
            None => greedy(logits),
        })
    }
}

fn above_zero(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|&value| value > 0.0).ok_or("it must be a number above 0")
}
