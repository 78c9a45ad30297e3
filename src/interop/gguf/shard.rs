//! The files of one model: each is parsed, checked against its length, and checked against the others.

use std::io::{BufReader, Read};
use std::path::PathBuf;

use super::header::{Header, Refusal, TensorInfo};
use crate::interop::file::{Source, Stored, len_of};
use crate::interop::handle::Handle;
use crate::layout::check_shape;
use crate::ops::weights::{Encoding, as_matrix};
use crate::{DType, Result, WeightFormat, Weights};

/// ggml's other types, which an error can then name.
const LACKING: [(u32, &str); 13] = [
    (9, "Q8_1"),
    (15, "Q8_K"),
    (16, "IQ2_XXS"),
    (17, "IQ2_XS"),
    (18, "IQ3_XXS"),
    (19, "IQ1_S"),
    (21, "IQ3_S"),
    (22, "IQ2_S"),
    (29, "IQ1_M"),
    (34, "TQ1_0"),
    (35, "TQ2_0"),
    (40, "NVFP4"),
    (41, "Q1_0"),
];

impl TensorInfo {
    pub fn format(&self) -> Option<WeightFormat> {
        WeightFormat::ALL.iter().copied().find(|format| format.ggml_type() == self.ggml_type)
    }

    /// How each element is stored, unless it is in blocks.
    pub fn elements(&self) -> Option<Stored> {
        Some(match (self.format().map(WeightFormat::encoding), self.ggml_type) {
            (Some(Encoding::Dense(dtype)), _) => Stored::As(dtype),
            (_, number @ 24..=27) => Stored::As(DType::integer(1 << (number - 24), true)),
            (_, 28) => Stored::F64,
            _ => return None,
        })
    }

    /// Why it cannot be loaded in any way.
    pub fn lacking(&self) -> String {
        let name = LACKING.iter().find(|(number, _)| *number == self.ggml_type);
        let name = name.map_or_else(|| format!("ggml's type {}", self.ggml_type), |(_, name)| (*name).into());
        format!(
            "its format, {name}, is not one of {:?}; get another quantisation of the model",
            WeightFormat::ALL
        )
    }

    /// `None` for a format that we lack.
    fn bytes(&self) -> Result<Option<u64>> {
        const OP: &str = "its header";
        check_shape(&self.shape, OP)?;
        match (self.elements(), self.format()) {
            (Some(stored), _) => Ok(Some(stored.bytes_of(crate::layout::elements(&self.shape)))),
            (None, format) => {
                format.map(|format| Weights::bytes_for(as_matrix(&self.shape, OP)?, format, OP)).transpose()
            }
        }
    }
}

pub(super) struct Shard {
    pub path: PathBuf,
    pub handle: Handle,
    pub header: Header,
}

impl Shard {
    /// Every shard of the model that `source` is one of, in order.
    pub fn open_all(source: Source) -> Result<Vec<Self>> {
        let given = Self::open(source, 0)?;
        let count = given.number("split.count").unwrap_or(1);
        if count <= 1 {
            return Ok(vec![given]);
        }
        let suffix = |index: u64| format!("-{:05}-of-{count:05}.gguf", index.saturating_add(1));
        let (own, name) =
            (suffix(given.number("split.no").unwrap_or(0)), source.path.file_name().unwrap_or_default());
        let Some(stem) = name.to_str().and_then(|name| name.strip_suffix(&own)) else {
            let cause = format!(
                "it is one of {count} shards, which are found by name, and its own must end in {own}"
            );
            return Err(source.error(cause));
        };
        let open = |index: u64| {
            let path = source.path.with_file_name(format!("{stem}{}", suffix(index)));
            let source = Source::new(source.op, &path);
            if path.try_exists().is_ok_and(|exists| !exists) {
                return Err(source.error(format_args!(
                    "this shard is missing; the model needs all {count} in one folder"
                )));
            }
            let shard = Self::open(source, index as usize)?;
            let total = |shard: &Self| shard.number("split.tensors.count");
            if (shard.number("split.no"), shard.number("split.count"), total(&shard))
                != (Some(index), Some(count), total(&given))
            {
                return Err(source.error(format_args!("it is not shard {} of the same model", index + 1)));
            }
            Ok(shard)
        };
        let shards = (0..count).map(open).collect::<Result<Vec<_>>>()?;
        let found: u64 = shards.iter().map(|shard| shard.header.tensors.len() as u64).sum();
        match given.number("split.tensors.count") {
            Some(total) if total != found => {
                Err(source
                    .error(format_args!("its shards should have {total} tensors, and they have {found}")))
            }
            _ => Ok(shards),
        }
    }

    /// Where a tensor starts in the file.
    pub fn start_of(&self, tensor: &TensorInfo) -> u64 {
        self.header.bytes.next_multiple_of(self.header.alignment).saturating_add(tensor.offset)
    }

    fn number(&self, key: &str) -> Option<u64> {
        self.header.metadata.get(key)?.get()
    }

    fn open(source: Source, index: usize) -> Result<Self> {
        let file = source.open()?;
        let len = len_of(&file).ok_or_else(|| source.error("it is a folder or a device, and not a file"))?;
        let start = source.read_start(&file)?;
        let header =
            Header::parse(BufReader::new(start.chain(&file)), len).map_err(|refusal| match refusal {
                Refusal::Malformed(cause) => source.unreadable(&start, "a GGUF file", cause),
                Refusal::Unsupported(cause) => source.error(cause),
            })?;
        let shard = Self { path: source.path.into(), handle: Handle::new(source, file, index)?, header };
        shard.check_len(source, len).map(|()| shard)
    }

    fn check_len(&self, source: Source, len: u64) -> Result<()> {
        // Each tensor's end, and whether that is only a lower bound.
        let mut last = (self.header.bytes, false);
        for tensor in &self.header.tensors {
            let bytes = tensor
                .bytes()
                .map_err(|error| Source { member: Some(&tensor.name), ..source }.error(error))?;
            last = last.max((self.start_of(tensor).saturating_add(bytes.unwrap_or(1)), bytes.is_none()));
        }
        let (end, is_open) = last;
        source.check_len(Some(len), end)?;
        // Writers may pad the last tensor as they do the others.
        if !is_open && len > end.next_multiple_of(self.header.alignment) {
            Err(source.too_long(end))
        } else {
            Ok(())
        }
    }
}
