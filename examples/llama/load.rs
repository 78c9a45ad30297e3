//! A Llama from a GGUF file.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::error::Error;

use widetile::interop::Gguf;
use widetile::{Gpu, Weights};

use super::model::{Layer, Llama};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Refuses a file of another architecture. It reads only the header, so it can come before any slow step.
pub fn check_architecture(file: &Gguf) -> Result<()> {
    match file.metadata::<String>("general.architecture")?.as_str() {
        "llama" if file.metadata_or("llama.expert_count", 0)? > 0 => {
            Err("the model is a mixture of experts, and this example runs only a plain llama".into())
        }
        "llama" => Ok(()),
        other => {
            Err(format!("the model's architecture is {other:?}, and this example runs only \"llama\"").into())
        }
    }
}

pub fn load(gpu: &Gpu, file: &Gguf) -> Result<Llama> {
    check_architecture(file)?;
    let unread = RefCell::new(BTreeSet::from_iter(file.names()));
    let name = |part: &str| {
        let name = format!("{part}.weight");
        unread.borrow_mut().remove(&name);
        name
    };
    let has = |part: &str| file.shape(&format!("{part}.weight")).is_ok();
    let matrix = |part: &str| file.load_weights(gpu, &name(part));
    let vector = |part: &str| file.load_as_f32(gpu, &name(part));
    let layer = |index: usize| {
        let matrix = |part| matrix(&format!("blk.{index}.{part}"));
        Ok(Layer {
            attention_norm: vector(&format!("blk.{index}.attn_norm"))?,
            to_qkv: Weights::concat(&[&matrix("attn_q")?, &matrix("attn_k")?, &matrix("attn_v")?])?,
            from_heads: matrix("attn_output")?,
            mlp_norm: vector(&format!("blk.{index}.ffn_norm"))?,
            gate_and_up: Weights::concat(&[&matrix("ffn_gate")?, &matrix("ffn_up")?])?,
            down: matrix("ffn_down")?,
        })
    };

    let embeddings = matrix("token_embd")?;
    let layers = (0..file.metadata("llama.block_count")?).map(layer).collect::<Result<Vec<_>>>()?;
    let heads: usize = file.metadata("llama.attention.head_count")?;
    let key_heads = file.metadata_or("llama.attention.head_count_kv", heads)?;
    let depth = file.metadata_or("llama.attention.key_length", embeddings.shape()[1] / heads.max(1))?;
    let rows = key_heads.saturating_mul(2).saturating_add(heads).saturating_mul(depth);
    if depth % 2 == 1 || rows == 0 || layers.first().is_none_or(|layer| layer.to_qkv.shape()[0] != rows) {
        return Err(format!(
            "the weights do not have {heads} heads and {key_heads} key heads of {depth}, in pairs"
        )
        .into());
    }
    let divisors = if has("rope_freqs") { vector("rope_freqs")?.to_vec()? } else { Vec::new() };
    let llama = Llama {
        heads,
        key_heads,
        depth,
        eps: file.metadata("llama.attention.layer_norm_rms_epsilon")?,
        frequencies: frequencies(file, depth, &divisors)?,
        last_norm: vector("output_norm")?,
        // Small models use their embeddings for both.
        to_logits: if has("output") { matrix("output")? } else { embeddings.clone() },
        embeddings,
        layers,
    };
    // A bias or any other part that was left out would give wrong text without a word.
    match unread.take().first() {
        Some(name) => Err(format!("the model has a tensor {name:?}, which a plain llama does not").into()),
        None => Ok(llama),
    }
}

/// `divisors` stretch each pair's period, which is how Llama 3 reaches long contexts.
fn frequencies(file: &Gguf, depth: usize, divisors: &[f32]) -> Result<Vec<f64>> {
    let base: f64 = file.metadata_or("llama.rope.freq_base", 10_000.0)?;
    let rotated: usize = file.metadata_or("llama.rope.dimension_count", depth)?;
    let factor =
        file.metadata_or("llama.rope.scaling.factor", file.metadata_or("llama.rope.scale_linear", 1.0)?)?;
    let stretch = match file.metadata_or("llama.rope.scaling.type", String::from("linear"))?.as_str() {
        "linear" if factor > 0.0 => factor,
        "linear" | "none" => 1.0,
        other => {
            return Err(
                format!("the model scales its rotations by {other:?}, which this example lacks").into()
            );
        }
    };
    if !divisors.is_empty() && divisors.len() != rotated / 2 {
        return Err(format!("rope_freqs has {} values for {} pairs", divisors.len(), rotated / 2).into());
    }
    let frequency = |pair: usize| {
        let divisor = stretch * divisors.get(pair).map_or(1.0, |&divisor| f64::from(divisor));
        if 2 * pair < rotated { base.powf(-2.0 * pair as f64 / rotated as f64) / divisor } else { 0.0 }
    };
    Ok((0..depth / 2).map(frequency).collect())
}
