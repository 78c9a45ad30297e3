//! GPT-2, with a key-value cache. Nothing here waits for the GPU or reads from it.

use std::f32::consts::FRAC_2_PI;

use widetile::ops::{Attention, Formulas, Matmul, Normalize, Scatter};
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
        self.forward(tokens, &self.positions.narrow(0, past, count)?, |cache, new| {
            cache.narrow(2, past, count)?.copy_from(new)
        })
    }

    /// Replaces `token` by the one that `choose` picks to follow it, and moves its `position` on. Both have the shape
    /// \[1\]. No shape depends on the position, so one recorded program serves a whole text.
    pub fn advance(
        &self,
        [token, position]: [&Tensor; 2],
        choose: impl Fn(&Tensor) -> Result<Tensor>,
    ) -> Result<()> {
        let logits = self
            .forward(token, position, |cache, new| Scatter::set(cache, 2, position, new).run_into(cache))?;
        Formulas::new([choose(&logits)?.expr(), position.expr() + 1]).run_into([token, position])
    }

    /// `append` writes the tokens' keys and values into a block's cache, at their `positions`.
    fn forward(
        &self,
        tokens: &Tensor,
        positions: &Tensor,
        append: impl Fn(&Tensor, &Tensor) -> Result<()>,
    ) -> Result<Tensor> {
        let (count, Config { width, heads, eps, .. }) = (tokens.elements() as usize, self.config);
        let x = (self.token_table.take(0, tokens)? + self.position_table.take(0, positions)?)?;
        let length = positions.select(0, -1)?.add(1)?;
        for block in &self.blocks {
            let qkv = block.to_qkv.linear(&block.attention_norm.norm(&x, eps)?).run()?;
            let qkv = qkv.reshape(&[count, 3, heads, width / heads])?.permute(&[1, 2, 0, 3])?;
            append(&block.cache, &qkv.slice(0, 1..)?)?;
            let (q, k, v) = (qkv.select(0, 0)?, block.cache.select(0, 0)?, block.cache.select(0, 1)?);
            let mixed = Attention::new(&q, &k, &v).causal().lengths(&length).run()?;
            let mixed = mixed.transpose(0, 1)?.contiguous()?.reshape(&[count, width])?;
            block.from_heads.linear(&mixed).then(|y| y + &x).run_into(&x)?;
            let hidden = block.up.linear(&block.mlp_norm.norm(&x, eps)?).then(gelu).run()?;
            block.down.linear(&hidden).then(|y| y + &x).run_into(&x)?;
        }
        self.token_table.matmul(&self.last_norm.norm(&x.select(0, -1)?, eps)?)
    }
}

/// GPT-2 was trained with the tanh form.
fn gelu(x: Expr) -> Expr {
    0.5 * &x * (1.0 + (FRAC_2_PI.sqrt() * (&x + 0.044715 * &x * &x * &x)).tanh())
}
