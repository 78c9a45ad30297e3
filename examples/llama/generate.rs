//! Feeds a prompt to the model, and draws tokens from it.

use widetile::{DType, Program, Readback, Result, Tensor};

use super::model::Text;

/// A longer prompt goes in chunks of this many tokens, which bounds the memory that its activations take.
pub const CHUNK: usize = 512;

/// Reads `ids`, which is not empty, after the first `past` tokens of the text. Returns the logits of the next token.
pub fn read_prompt(text: &Text, ids: &Tensor, past: usize) -> Result<Tensor> {
    let len = ids.elements() as usize;
    let read =
        |start: usize| text.read(&ids.narrow(0, start, CHUNK.min(len - start))?, past + start, DType::F16);
    (CHUNK..len).step_by(CHUNK).try_fold(read(0)?, |_, start| read(start))
}

/// One token's work, recorded once.
pub struct Generator {
    pub step: Program,
    token: Tensor,
    position: Tensor,
}

impl Generator {
    /// `choose` picks a token from its logits and the position of the one before it.
    pub fn new(
        text: &Text,
        gpu: &widetile::Gpu,
        choose: impl Fn(&Tensor, &Tensor) -> Result<Tensor>,
    ) -> Result<Self> {
        let (token, position) =
            (Tensor::zeros(gpu, &[1], DType::I64)?, Tensor::zeros(gpu, &[1], DType::I32)?);
        let (step, ()) =
            gpu.record(|| text.advance([&token, &position], |logits| choose(logits, &position)))?;
        Ok(Self { step, token, position })
    }

    /// Gives `receive` the `first` token, which is at `position`, and up to `steps` more while it returns true.
    ///
    /// A step takes its token from the GPU's memory, so the next is queued before the host waits for this one.
    pub fn run<E: From<widetile::Error>>(
        &self,
        first: &Tensor,
        position: usize,
        steps: usize,
        mut receive: impl FnMut(u32) -> Result<bool, E>,
    ) -> Result<(), E> {
        self.token.copy_from(first)?;
        self.position.write(&[position as i32])?;
        let mut goes_on = |token: Readback<i64>| receive(token.wait()?[0] as u32);
        let mut pending = self.token.readback()?;
        for _ in 0..steps {
            self.step.run()?;
            if !goes_on(std::mem::replace(&mut pending, self.token.readback()?))? {
                return Ok(());
            }
        }
        goes_on(pending).map(drop)
    }
}
