//! Feeds a prompt to the model, and draws tokens from it.

use std::collections::VecDeque;

use widetile::{DType, Gpu, Program, Result, Tensor};

use super::model::Text;

/// A longer prompt goes in chunks of this many tokens, which bounds the memory that its activations take.
const CHUNK: usize = 512;
/// The steps that are kept queued, so that the GPU never waits for the host.
const AHEAD: usize = 2;

/// Reads `ids`, which is not empty, after the first `past` tokens of the text. Returns the logits of the next token.
pub fn read_prompt(text: &Text, ids: &Tensor, past: usize) -> Result<Tensor> {
    let len = ids.elements() as usize;
    let read =
        |start: usize| text.read(&ids.narrow(0, start, CHUNK.min(len - start))?, past + start, DType::F16);
    (CHUNK..len).step_by(CHUNK).try_fold(read(0)?, |_, start| read(start))
}

/// One token's work, recorded once.
pub struct Generator {
    step: Program,
    token: Tensor,
    position: Tensor,
}

impl Generator {
    /// `choose` picks a token from its logits and the position of the one before it.
    pub fn new(text: &Text, gpu: &Gpu, choose: impl Fn(&Tensor, &Tensor) -> Result<Tensor>) -> Result<Self> {
        let (token, position) =
            (Tensor::zeros(gpu, &[1], DType::I64)?, Tensor::zeros(gpu, &[1], DType::I32)?);
        let (step, ()) =
            gpu.record(|| text.advance([&token, &position], |logits| choose(logits, &position)))?;
        Ok(Self { step, token, position })
    }

    /// Gives `receive` the `first` token, which is at `position`, and up to `steps` more while it returns true.
    ///
    /// A step takes its token from the GPU's memory, so later ones are queued before the host waits for this one.
    pub fn run<E: From<widetile::Error>>(
        &self,
        first: &Tensor,
        position: usize,
        steps: usize,
        mut receive: impl FnMut(u32) -> Result<bool, E>,
    ) -> Result<(), E> {
        self.token.copy_from(first)?;
        self.position.write(&[position as i32])?;
        let mut pending = VecDeque::from([self.token.readback::<i64>()?]);
        let mut steps = 0..steps;
        while let Some(token) = pending.pop_front() {
            for _ in steps.by_ref().take(AHEAD - pending.len()) {
                self.step.run()?;
                pending.push_back(self.token.readback()?);
            }
            if !receive(token.wait()?[0] as u32)? {
                break;
            }
        }
        Ok(())
    }
}
