//! GPT-2, with a key-value cache. Nothing here waits for the GPU or reads from it.

use std::f32::consts::FRAC_2_PI;

use widetile::ops::{Formulas, Matmul, Normalize, Scatter};
use widetile::{DType, Expr, Result, Tensor};

#[derive(Clone, Copy)]
pub struct Config {
    pub vocabulary: usize,
    /// The most tokens in one text.
    pub context: usize,
    pub width: usize,
    pub heads: usize,
    pub layers: usize,
    pub eps: f64,
}

/// Gives the f32 weights of a name, which should have this shape.
pub type Weights<'a> = &'a dyn Fn(&str, &[usize]) -> Result<Tensor>;

/// The weight and the bias of a linear layer or a layer norm.
struct Affine {
    weight: Tensor,
    /// If the weight has been quantised, what each of its columns is multiplied by.
    scales: Option<Tensor>,
    bias: Tensor,
}

impl Affine {
    fn load(weights: Weights, name: &str, shape: &[usize]) -> Result<Self> {
        let mut weight = weights(&format!("{name}.weight"), shape)?;
        if shape.len() == 2 {
            // One token's product is quickest where each column lies together in memory.
            weight = weight.t()?.copy()?.t()?;
        }
        Ok(Self { weight, scales: None, bias: weights(&format!("{name}.bias"), &shape[shape.len() - 1..])? })
    }

    fn quantise(&mut self) -> Result<()> {
        let scales = (self.weight.expr().abs().max(0).run()?.expr() / 127).run()?;
        self.weight = (self.weight.expr() / &scales).round().cast(DType::I8).run()?;
        self.scales = Some(scales);
        Ok(())
    }

    fn linear(&self, x: &Tensor) -> Matmul {
        let weight = self.scales.iter().fold(self.weight.expr(), Expr::mul);
        x.expr().matmul(weight).addend(&self.bias, 1)
    }

    fn norm(&self, x: &Tensor, eps: f64) -> Result<Tensor> {
        Normalize::layer(x, -1, eps).weight(&self.weight).bias(&self.bias).run()
    }
}

struct Block {
    attention_norm: Affine,
    to_qkv: Affine,
    from_heads: Affine,
    mlp_norm: Affine,
    up: Affine,
    down: Affine,
    /// The keys and then the values: [2, heads, context, width / heads].
    cache: Tensor,
}

pub struct Gpt2 {
    config: Config,
    token_table: Tensor,
    position_table: Tensor,
    blocks: Vec<Block>,
    last_norm: Affine,
    /// 0, 1, 2 and so on, through the context.
    positions: Tensor,
}

impl Gpt2 {
    pub fn load(config: Config, weights: Weights) -> Result<Self> {
        let Config { vocabulary, context, width, heads, layers, .. } = config;
        let token_table = weights("wte.weight", &[vocabulary, width])?;
        let gpu = token_table.gpu().clone();
        let block = |layer| {
            let part = |name, shape: &[usize]| Affine::load(weights, &format!("h.{layer}.{name}"), shape);
            Ok(Block {
                attention_norm: part("ln_1", &[width])?,
                to_qkv: part("attn.c_attn", &[width, 3 * width])?,
                from_heads: part("attn.c_proj", &[width, width])?,
                mlp_norm: part("ln_2", &[width])?,
                up: part("mlp.c_fc", &[width, 4 * width])?,
                down: part("mlp.c_proj", &[4 * width, width])?,
                cache: Tensor::zeros(&gpu, &[2, heads, context, width / heads], DType::F32)?,
            })
        };
        Ok(Self {
            config,
            token_table,
            position_table: weights("wpe.weight", &[context, width])?,
            blocks: (0..layers).map(block).collect::<Result<_>>()?,
            last_norm: Affine::load(weights, "ln_f", &[width])?,
            positions: Tensor::arange(&gpu, 0, context as u64, 1, DType::I32)?,
        })
    }

    /// Keeps the linear layers' weights as bytes, in a quarter of the memory. They are never expanded again.
    pub fn quantise(&mut self) -> Result<()> {
        let layers = self
            .blocks
            .iter_mut()
            .flat_map(|block| [&mut block.to_qkv, &mut block.from_heads, &mut block.up, &mut block.down]);
        layers.filter(|layer| layer.scales.is_none()).try_for_each(Affine::quantise)
    }

    /// The logits of the token after `tokens`, which is 1-d. They follow the first `past` of those that
    /// earlier calls were given.
    pub fn logits(&self, tokens: &Tensor, past: usize) -> Result<Tensor> {
        let count = tokens.elements() as usize;
        self.forward(tokens, &self.positions.narrow(0, past, count)?, past + count)
    }

    /// Replaces `token` by the one that `choose` picks to follow it, and moves its `position` on. Both have the shape
    /// \[1\]. No shape depends on the position, so one recorded program serves a whole text of up to `len` tokens.
    pub fn advance(
        &self,
        [token, position]: [&Tensor; 2],
        len: usize,
        choose: impl Fn(&Tensor) -> Result<Tensor>,
    ) -> Result<()> {
        let next = choose(&self.forward(token, position, len)?)?;
        Formulas::new([next.expr(), position.expr() + 1]).run_into([token, position])
    }

    /// Attention looks at the first `len` places of the cache. Several tokens must take the last of those.
    fn forward(&self, tokens: &Tensor, positions: &Tensor, len: usize) -> Result<Tensor> {
        let (x, eps) =
            ((self.token_table.take(0, tokens)? + self.position_table.take(0, positions)?)?, self.config.eps);
        for block in &self.blocks {
            let heads = self.attention(block, &block.attention_norm.norm(&x, eps)?, positions, len)?;
            block.from_heads.linear(&heads).then(|y| y + &x).run_into(&x)?;
            let hidden = block.up.linear(&block.mlp_norm.norm(&x, eps)?).then(gelu).run()?;
            block.down.linear(&hidden).then(|y| y + &x).run_into(&x)?;
        }
        self.token_table.matmul(&self.last_norm.norm(&x.select(0, -1)?, eps)?)
    }

    fn attention(&self, block: &Block, x: &Tensor, positions: &Tensor, len: usize) -> Result<Tensor> {
        let (count, Config { width, heads, .. }) = (x.shape()[0], self.config);
        let depth = width / heads;
        let qkv = block.to_qkv.linear(x).run()?.reshape(&[count, 3, heads, depth])?.permute(&[1, 2, 0, 3])?;
        let (cached, new) = (block.cache.narrow(2, 0, len)?, qkv.slice(0, 1..)?);
        if count == 1 {
            Scatter::set(&cached, 2, positions, new).run_into(&cached)?;
        } else {
            cached.narrow(2, len - count, count)?.copy_from(&new)?;
        }
        let (q, k, v) = (qkv.select(0, 0)?, cached.select(0, 0)?, cached.select(0, 1)?);

        let scores = Matmul::new(&q, &k.t()?).alpha(1.0 / (depth as f32).sqrt()).run()?;
        let is_earlier = self.positions.narrow(0, 0, len)?.expr().le(positions.unsqueeze(1)?);
        let weights = Normalize::softmax(is_earlier.if_else(scores, f32::NEG_INFINITY), -1).run()?;
        weights.matmul(&v)?.transpose(0, 1)?.contiguous()?.reshape(&[count, width])
    }
}

/// GPT-2 was trained with the tanh form.
fn gelu(x: Expr) -> Expr {
    0.5 * &x * (1.0 + (FRAC_2_PI.sqrt() * (&x + 0.044715 * &x * &x * &x)).tanh())
}

/// The likeliest token, as a tensor of shape \[1\].
pub fn greedy(logits: &Tensor) -> Result<Tensor> {
    logits.argmax(0)?.unsqueeze(0)
}

/// One of the `k` likeliest tokens, each with its probability at this `temperature`. `draw` has one value from 0 to 1.
pub fn sample(logits: &Tensor, k: usize, temperature: f32, draw: &Tensor) -> Result<Tensor> {
    let (best, tokens) = logits.top_k(0, k)?;
    let running = Normalize::softmax(best.expr() / temperature, 0).run()?.cumsum(0)?;
    tokens.take(0, &running.slice(0, ..-1)?.search_sorted_right(draw)?)
}
