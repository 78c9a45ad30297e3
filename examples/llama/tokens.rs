//! From text to tokens and back, by llama.cpp's rules where a file leaves something unsaid.

use std::io::Write;

use shimmytok::{EncodeOptions, Tokenizer};
use widetile::interop::Gguf;

use crate::Result;

/// The pre-tokenisers of the models whose texts start with a special token, though their files may not say so.
const STARTED_BY_DEFAULT: &[&str] = &["llama3", "llama-v3", "llama-bpe", "falcon3", "pixtral", "tekken"];
/// Tokens that end a text, of which a file names only one or two.
const ENDS: &[&str] =
    &["<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|endoftext|>", "<|im_end|>", "<|end|>"];

/// The prompt's tokens, of which there is at least one.
pub fn encode(tokenizer: &Tokenizer, file: &Gguf, prompt: &str) -> Result<Vec<u32>> {
    let mut ids = tokenizer.encode_with_options(prompt, &EncodeOptions::with_parse_special(true, true))?;
    let by_default = tokenizer.pre_type().is_some_and(|name| STARTED_BY_DEFAULT.contains(&name));
    let needs_start = ids.is_empty() || file.metadata_or("tokenizer.ggml.add_bos_token", by_default)?;
    if needs_start && ids.first() != Some(&tokenizer.bos_token()) {
        ids.insert(0, tokenizer.bos_token());
    }
    Ok(ids)
}

/// The tokens at which the model has finished.
pub fn ends(tokenizer: &Tokenizer, file: &Gguf) -> Result<Vec<u32>> {
    let named =
        [tokenizer.eos_token(), file.metadata_or("tokenizer.ggml.eot_token_id", tokenizer.eos_token())?];
    Ok(ENDS.iter().filter_map(|text| tokenizer.get_token(text)).chain(named).collect())
}

/// Prints a text as its tokens come.
pub struct Printer<'a> {
    tokenizer: &'a Tokenizer,
    /// The tokens that are still to be printed, after one that has been. A token's text depends on whether it is the first.
    ids: Vec<u32>,
}

impl<'a> Printer<'a> {
    pub fn after(tokenizer: &'a Tokenizer, prompt: &str, ids: &[u32]) -> Result<Self> {
        write!(std::io::stdout(), "{prompt}")?;
        Ok(Self { tokenizer, ids: ids.last().into_iter().copied().collect() })
    }

    pub fn print(&mut self, id: u32) -> Result<()> {
        self.ids.push(id);
        let text = self.unprinted()?;
        // A character may take several tokens.
        if !text.ends_with(char::REPLACEMENT_CHARACTER) {
            write!(std::io::stdout(), "{text}")?;
            self.ids = vec![id];
        }
        Ok(std::io::stdout().flush()?)
    }

    pub fn finish(self) -> Result<()> {
        Ok(writeln!(std::io::stdout(), "{}", self.unprinted()?)?)
    }

    fn unprinted(&self) -> Result<String> {
        let (before, all) =
            (self.tokenizer.decode(&self.ids[..1], true)?, self.tokenizer.decode(&self.ids, true)?);
        Ok(all.strip_prefix(&before).unwrap_or(&all).into())
    }
}
