//! Choosing the next token from its logits, on the GPU.

use widetile::ops::Normalize;
use widetile::{Result, Tensor};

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
