//! Parses the header of one GGUF file.
//!
//! Nothing is reserved on the word of a count, and every length is checked before its bytes are read. Values stay as the
//! bytes that they were read as, so the memory taken follows the header's real size, which is bounded.

use std::collections::BTreeMap;
use std::io::Read;

use super::value::{Kind, Value};

/// Real headers take up to 30 MB, nearly all of it a tokeniser.
const MAX_HEADER_BYTES: u64 = 100 << 20;
/// The most tensors, and the most keys. Real files have some thousands.
const MAX_ENTRIES: u64 = 1 << 18;
/// ggml itself has at most 4.
const MAX_AXES: u64 = 32;
/// How deep arrays may nest. llama.cpp writes none inside another.
const MAX_NESTING: usize = 8;
const DEFAULT_ALIGNMENT: u32 = 32;

/// Why a header was refused.
pub(super) enum Refusal {
    /// It is damaged, or some other kind of file.
    Malformed(String),
    /// It is sound, and not of a kind that we read.
    Unsupported(String),
}

type Parsed<T> = Result<T, Refusal>;

fn malformed<T>(cause: impl ToString) -> Parsed<T> {
    Err(Refusal::Malformed(cause.to_string()))
}

pub(super) struct TensorInfo {
    pub name: String,
    /// Slowest axis first, which is the reverse of the file's order.
    pub shape: Vec<usize>,
    pub ggml_type: u32,
    /// From the start of the data.
    pub offset: u64,
}

pub(super) struct Header {
    pub metadata: BTreeMap<String, Value>,
    pub tensors: Vec<TensorInfo>,
    pub alignment: u64,
    /// Its own length. The data starts at the next multiple of the alignment.
    pub bytes: u64,
}

struct Parser<R> {
    reader: R,
    position: u64,
    file_len: u64,
}

impl Header {
    pub fn parse(reader: impl Read, file_len: u64) -> Parsed<Self> {
        let mut parser = Parser { reader, position: 0, file_len };
        parser.magic_and_version()?;
        let (tensors, keys) = (parser.count("tensors")?, parser.count("metadata keys")?);
        let mut metadata = BTreeMap::new();
        for _ in 0..keys {
            let (key, kind, mut bytes) = (parser.name()?, parser.kind()?, Vec::new());
            parser.value(kind, &mut bytes, 0)?;
            if metadata.contains_key(&key) {
                return malformed(format_args!("it has the key {key:?} twice"));
            }
            metadata.insert(key, Value { kind, bytes });
        }
        let alignment = match metadata.get("general.alignment").map(Value::get::<u32>) {
            None => DEFAULT_ALIGNMENT,
            Some(Some(given @ 1..)) => given,
            Some(_) => return malformed("its general.alignment is not a positive integer"),
        };
        let tensors = (0..tensors).map(|_| parser.tensor(alignment.into())).collect::<Parsed<_>>()?;
        Ok(Self { metadata, tensors, alignment: alignment.into(), bytes: parser.position })
    }
}

impl<R: Read> Parser<R> {
    /// Checks that `count` things of at least `size` bytes can follow.
    fn check_room(&self, count: u64, size: u64, what: &str) -> Parsed<()> {
        let (end, Self { position, file_len, .. }) =
            (self.position.saturating_add(count.saturating_mul(size)), self);
        if end > *file_len {
            return malformed(format_args!(
                "its header needs {count} {what} from byte {position}, and it ends at {file_len}"
            ));
        }
        if end > MAX_HEADER_BYTES {
            return malformed(format_args!(
                "its header claims {count} {what}, which would take it past {MAX_HEADER_BYTES} bytes"
            ));
        }
        Ok(())
    }

    fn append(&mut self, len: u64, to: &mut Vec<u8>) -> Parsed<()> {
        self.check_room(len, 1, "bytes")?;
        let start = to.len();
        to.resize(start + len as usize, 0);
        self.position += len;
        self.reader.read_exact(&mut to[start..]).or_else(malformed)
    }

    fn array<const N: usize>(&mut self) -> Parsed<[u8; N]> {
        self.check_room(N as u64, 1, "bytes")?;
        self.position += N as u64;
        let mut bytes = [0; N];
        self.reader.read_exact(&mut bytes).map(|()| bytes).or_else(malformed)
    }

    fn u32(&mut self) -> Parsed<u32> {
        self.array().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Parsed<u64> {
        self.array().map(u64::from_le_bytes)
    }

    fn magic_and_version(&mut self) -> Parsed<()> {
        let unsupported = |cause: &str| Err(Refusal::Unsupported(cause.into()));
        match &self.array()? {
            b"GGUF" => {}
            b"lmgg" | b"fmgg" | b"tjgg" => {
                return unsupported("it is in a ggml format from before GGUF; convert it again");
            }
            _ => return malformed("it does not start with GGUF"),
        }
        match self.u32()? {
            2 | 3 => Ok(()),
            version if (1..=3).contains(&version.swap_bytes()) => unsupported(
                "it is big-endian; get the little-endian file, or convert it with gguf-convert-endian",
            ),
            version => unsupported(&format!("it is GGUF version {version}, and only 2 and 3 are supported")),
        }
    }

    fn count(&mut self, what: &str) -> Parsed<u64> {
        match self.u64()? {
            count @ ..=MAX_ENTRIES => Ok(count),
            count => malformed(format_args!(
                "its header claims {count} {what}, and at most {MAX_ENTRIES} are read"
            )),
        }
    }

    fn name(&mut self) -> Parsed<String> {
        let (len, mut bytes) = (self.u64()?, Vec::new());
        if len > u16::MAX.into() {
            return malformed(format_args!("its header claims a name of {len} bytes"));
        }
        self.append(len, &mut bytes)?;
        String::from_utf8(bytes)
            .or_else(|_| malformed(format_args!("the name before byte {} is not UTF-8", self.position)))
    }

    fn kind(&mut self) -> Parsed<Kind> {
        let number = self.u32()?;
        Kind::numbered(number)
            .map_or_else(|| malformed(format_args!("it has a value of unknown type {number}")), Ok)
    }

    /// Appends the bytes of one value.
    fn value(&mut self, kind: Kind, to: &mut Vec<u8>, nesting: usize) -> Parsed<()> {
        if let Some(size) = kind.size() {
            return self.append(size as u64, to);
        }
        // A string is laid out as an array of bytes, less the type.
        let item = if kind == Kind::Array {
            self.kind().inspect(|&item| to.extend((item as u32).to_le_bytes()))?
        } else {
            Kind::U8
        };
        let len = self.u64()?;
        to.extend(len.to_le_bytes());
        self.check_room(
            len,
            item.size().unwrap_or(8) as u64,
            if kind == Kind::Array { "items" } else { "bytes" },
        )?;
        match item.size() {
            Some(size) => self.append(len * size as u64, to),
            None if nesting == MAX_NESTING => {
                malformed(format_args!("its arrays nest more than {MAX_NESTING} deep"))
            }
            None => (0..len).try_for_each(|_| self.value(item, to, nesting + 1)),
        }
    }

    fn tensor(&mut self, alignment: u64) -> Parsed<TensorInfo> {
        let (name, axes) = (self.name()?, u64::from(self.u32()?));
        if axes > MAX_AXES {
            return malformed(format_args!("its header claims {axes} axes for {name:?}"));
        }
        let mut axis = |_| {
            usize::try_from(self.u64()?)
                .or_else(|_| malformed(format_args!("an axis of {name:?} is too long")))
        };
        let mut shape = (0..axes).map(&mut axis).collect::<Parsed<Vec<_>>>()?;
        shape.reverse();
        let (ggml_type, offset) = (self.u32()?, self.u64()?);
        if !offset.is_multiple_of(alignment) {
            return malformed(format_args!(
                "{name:?} is at offset {offset}, which is no multiple of {alignment}"
            ));
        }
        Ok(TensorInfo { name, shape, ggml_type, offset })
    }
}
