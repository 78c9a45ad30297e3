//! Llama, with a key-value cache. Nothing here waits for the GPU or reads from it.

use widetile::ops::{Attention, Formulas, Matmul, Normalize, Scatter};
use widetile::{DType, Result, Tensor, Weights};

pub struct Llama {
    pub heads: usize,
    /// Each serves `heads / key_heads` of the queries' heads.
    pub key_heads: usize,
    /// The features in one head.
    pub depth: usize,
    pub eps: f64,
    /// For each pair of a head's features, the angle by which one more position turns it.
    pub frequencies: Vec<f64>,
    pub embeddings: Weights,
    pub layers: Vec<Layer>,
    pub last_norm: Tensor,
    pub to_logits: Weights,
}

pub struct Layer {
    pub attention_norm: Tensor,
    /// The queries' rows, then the keys' and then the values'.
    pub to_qkv: Weights,
    pub from_heads: Weights,
    pub mlp_norm: Tensor,
    /// The gate's rows, and then as many for what it lets through.
    pub gate_and_up: Weights,
    pub down: Weights,
}

/// One text of up to `context` tokens, and what the model remembers of it.
pub struct Text<'a> {
    model: &'a Llama,
    /// For each layer, the keys and then the values: [2, key_heads, context, depth].
    caches: Vec<Tensor>,
    /// The factors of each position's rotation: [context, 2, depth / 2, 2]. See [`Self::rotate`].
    turns: Tensor,
    /// Whether each head of q, k and v is rotated: [heads + 2 * key_heads, 1, 1].
    is_rotated: Tensor,
    /// 0, 1, 2 and so on, through the context.
    positions: Tensor,
}

impl<'a> Text<'a> {
    pub fn new(model: &'a Llama, context: usize) -> Result<Self> {
        let (gpu, &Llama { heads, key_heads, depth, .. }) = (model.last_norm.gpu(), model);
        let cache = |_| Tensor::zeros(gpu, &[2, key_heads, context, depth], DType::F16);
        let caches = model.layers.iter().map(cache).collect::<Result<_>>()?;
        // Late positions have large angles, which f32 would round too coarsely.
        let turns_at = |position: usize| {
            let angles = || model.frequencies.iter().map(move |frequency| frequency * position as f64);
            let cosines = angles().flat_map(|angle| [angle.cos(); 2]);
            cosines.chain(angles().flat_map(|angle| [-angle.sin(), angle.sin()])).map(|factor| factor as f32)
        };
        let turns = Vec::from_iter((0..context).flat_map(turns_at));
        let is_rotated = Vec::from_iter((0..heads + 2 * key_heads).map(|head| head < heads + key_heads));
        Ok(Self {
            model,
            caches,
            turns: Tensor::from_slice(gpu, &turns, &[context, 2, depth / 2, 2])?,
            is_rotated: Tensor::from_slice(gpu, &is_rotated, &[is_rotated.len(), 1, 1])?,
            positions: Tensor::arange(gpu, 0, context as u64, 1, DType::I32)?,
        })
    }

    /// The logits of the token after `tokens`, which is 1-d. They follow the first `past` of those that earlier calls were
    /// given. The activations are of `dtype`: f16 lets long prompts use matrix units.
    pub fn read(&self, tokens: &Tensor, past: usize, dtype: DType) -> Result<Tensor> {
        let count = tokens.elements() as usize;
        let append = |cache: &Tensor, new: &Tensor| cache.narrow(2, past, count)?.copy_from(new);
        self.forward(tokens, &self.positions.narrow(0, past, count)?, dtype, append)
    }

    /// Replaces `token` by the one that `choose` picks to follow it, and moves its `position` on. Both have the shape
    /// \[1\]. No shape depends on the position, so one recorded program serves a whole text.
    pub fn advance(
        &self,
        [token, position]: [&Tensor; 2],
        choose: impl Fn(&Tensor) -> Result<Tensor>,
    ) -> Result<()> {
        let append = |cache: &Tensor, new: &Tensor| Scatter::set(cache, 2, position, new).run_into(cache);
        let logits = self.forward(token, position, DType::F32, append)?;
        Formulas::new([choose(&logits)?.expr(), position.expr() + 1]).run_into([token, position])
    }

    /// `append` writes the tokens' keys and values into a layer's cache, at their `positions`.
    fn forward(
        &self,
        tokens: &Tensor,
        positions: &Tensor,
        dtype: DType,
        append: impl Fn(&Tensor, &Tensor) -> Result<()>,
    ) -> Result<Tensor> {
        let (count, &Llama { heads, key_heads, depth, eps, .. }) = (tokens.elements() as usize, self.model);
        let norm = |x: &Tensor, weight: &Tensor| Normalize::rms(x, -1, eps).weight(weight);
        let (turns, length) = (self.turns.take(0, positions)?, positions.select(0, -1)?.add(1)?);

        // The residual stream is f32 whatever the activations are.
        let x = self.model.embeddings.take(tokens)?;
        for (layer, cache) in self.model.layers.iter().zip(&self.caches) {
            let normed = norm(&x, &layer.attention_norm).dtype(dtype).run()?;
            let qkv = self.rotate(&Matmul::linear(&normed, &layer.to_qkv).run()?, &turns)?;
            let (q, kv) = (qkv.narrow(0, 0, heads)?, qkv.narrow(0, heads, 2 * key_heads)?);
            append(cache, &kv.reshape(&[2, key_heads, count, depth])?)?;
            let (k, v) = (cache.select(0, 0)?, cache.select(0, 1)?);
            let mixed = Attention::new(&q, &k, &v).causal().lengths(&length).run()?;
            let mixed = mixed.transpose(0, 1)?.contiguous()?.reshape(&[count, heads * depth])?;
            Matmul::linear(&mixed, &layer.from_heads).then(|y| y + &x).run_into(&x)?;

            let normed = norm(&x, &layer.mlp_norm).dtype(dtype).run()?;
            let (both, hidden) = (Matmul::linear(&normed, &layer.gate_and_up).run()?, layer.down.shape()[1]);
            let gated = both.narrow(1, 0, hidden)?.expr().silu() * both.narrow(1, hidden, hidden)?;
            Matmul::linear(gated, &layer.down).then(|y| y + &x).run_into(&x)?;
        }
        Matmul::linear(norm(&x.select(0, -1)?, &self.model.last_norm).run()?, &self.model.to_logits).run()
    }

    /// Rotary position embedding: each pair (a, b) of q and k becomes (a cos - b sin, b cos + a sin). The result is
    /// [heads + 2 * key_heads, tokens, depth].
    fn rotate(&self, qkv: &Tensor, turns: &Tensor) -> Result<Tensor> {
        let (count, all_heads, depth) = (qkv.shape()[0], self.is_rotated.shape()[0], self.model.depth);
        let pairs = qkv.reshape(&[count, all_heads, depth / 2, 2])?;
        let turned =
            pairs.expr() * turns.narrow(1, 0, 1)? + pairs.flip(-1)?.expr() * turns.narrow(1, 1, 1)?;
        let rotated = self.is_rotated.expr().if_else(turned, &pairs).cast(qkv.dtype()).run()?;
        rotated.reshape(&[count, all_heads, depth])?.transpose(0, 1)
    }
}
