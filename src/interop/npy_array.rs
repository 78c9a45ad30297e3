//! One array in NumPy's format, as a file of its own or as a member of an archive.

use std::io::{self, Read};

use ndarray_npy::npy::header::Header;

use super::file::{Array, Source, Stored};
use crate::{DType, Gpu, Result, Tensor};

const MAGIC: &[u8] = b"\x93NUMPY";
const BYTE_ORDERS: [char; 4] = ['<', '>', '|', '='];
/// A supported header opens two brackets, and each of the four bytes of its length may look like another.
const MAX_BRACKETS: usize = 6;
/// The parser allocates as much memory as a header claims. A supported header needs under a kilobyte.
const MAX_HEADER_BYTES: u32 = 1 << 20;
/// The magic, the version and the header's length take at most this.
const PREAMBLE_BYTES: u64 = 12;
/// NumPy knows a bf16 of ml_dtypes only as two opaque bytes.
const OPAQUE_PAIR: &str = "V2";

/// Which of the three loading calls was made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    Own,
    F32,
    BF16,
}

pub(super) fn type_code(dtype: DType) -> Option<String> {
    let kind = match dtype {
        DType::BF16 => return None,
        DType::Bool => 'b',
        _ if dtype.is_float() => 'f',
        _ if dtype.is_signed_integer() => 'i',
        _ => 'u',
    };
    Some(format!("{kind}{}", dtype.size()))
}

/// Loads a `file` of `len` bytes. `family`, such as `load_npy`, is the prefix of the calls that errors suggest.
pub(super) fn load(
    source: Source,
    gpu: &Gpu,
    (mut file, len): (impl Read, Option<u64>),
    (family, wanted): (&str, Wanted),
) -> Result<Tensor> {
    let (Header { type_descriptor, layout, mut shape }, start) = read_header(source, &mut file)?;
    let descriptor = type_descriptor.as_string().map_or("", String::as_str);
    let refuse = |why: &str| Err(source.error(format_args!("its dtype, {type_descriptor}, {why}")));
    let stored = match descriptor.trim_start_matches(BYTE_ORDERS) {
        OPAQUE_PAIR if wanted == Wanted::BF16 => Stored::As(DType::BF16),
        OPAQUE_PAIR => {
            return refuse(&format!("may be bf16 that ml_dtypes saved; if it is, {family}_as_bf16 loads it"));
        }
        "f8" => Stored::F64,
        code => match DType::ALL.into_iter().find(|&dtype| type_code(dtype).as_deref() == Some(code)) {
            Some(dtype) => Stored::As(dtype),
            None => return refuse("is not supported"),
        },
    };
    match (wanted, stored) {
        (Wanted::Own, _) => source.check_native(stored, &format!("{family}_as_f32"))?,
        (Wanted::BF16, Stored::As(DType::BF16 | DType::F16 | DType::F32)) | (Wanted::F32, _) => {}
        // Integers may be values or the bits of bf16, and f64 would be rounded twice.
        (Wanted::BF16, _) => return refuse("is not V2, f2 or f4; load it in another way, and cast() it"),
    }

    if layout.is_fortran() {
        shape.reverse();
    }
    let array = Array { shape: &shape, stored, is_big_endian: descriptor.starts_with('>'), start };
    let mut tensor = source.load(gpu, &mut file, len, &array)?;
    if !has_only_whole_arrays(source, file)? {
        return Err(source.too_long(start + stored.bytes_of(tensor.elements())));
    }
    if layout.is_fortran() {
        tensor = tensor.permute(&Vec::from_iter((0..shape.len() as isize).rev()))?;
    }
    match wanted {
        Wanted::Own => Ok(tensor),
        Wanted::F32 => source.cast(tensor, DType::F32),
        Wanted::BF16 => source.cast(tensor, DType::BF16),
    }
}

/// Whether the rest of `file` is nothing, or whole arrays that further calls of `np.save` appended. It reads to the end,
/// which is also where an archive compares a member's checksum.
fn has_only_whole_arrays(source: Source, mut file: impl Read) -> Result<bool> {
    loop {
        let start = source.read_start(&mut file)?;
        if !start.starts_with(MAGIC) {
            return Ok(start.is_empty());
        }
        let Ok((header, _)) = read_header(source, start.chain(&mut file)) else { return Ok(false) };
        // Only NumPy can tell where an array of objects or records ends.
        let Some(bytes) = data_bytes(&header) else { return Ok(true) };
        let skipped =
            io::copy(&mut file.by_ref().take(bytes), &mut io::sink()).map_err(|error| source.error(error))?;
        if skipped < bytes {
            return Ok(false);
        }
    }
}

/// The bytes that follow `header`, if its dtype is a code such as `<f4`, `|S7` or `<U3`.
fn data_bytes(header: &Header) -> Option<u64> {
    let (kind, count) =
        header.type_descriptor.as_string()?.trim_start_matches(BYTE_ORDERS).split_at_checked(1)?;
    let size = count.parse::<u64>().ok()?.saturating_mul(if kind == "U" { 4 } else { 1 });
    Some(header.shape.iter().fold(size, |bytes, &len| bytes.saturating_mul(len as u64)))
}

/// The header, and how many bytes it took.
fn read_header(source: Source, mut file: impl Read) -> Result<(Header, u64)> {
    let start = source.read_start(&mut file)?;
    if let [0x93, b'N', b'U', b'M', b'P', b'Y', 2 | 3, _, a, b, c, d, ..] = start[..]
        && let len @ MAX_HEADER_BYTES.. = u32::from_le_bytes([a, b, c, d])
    {
        return Err(source.error(format_args!("its header claims {len} bytes, which is not supported")));
    }
    let mut text = HeaderText { file: start.chain(file), taken: 0, brackets: 0, last: 0 };
    match Header::from_reader(&mut text) {
        Ok(header) => Ok((header, text.taken)),
        Err(_) if text.brackets > MAX_BRACKETS => {
            Err(source.error("its header is nested, as for a structured dtype, which is not supported"))
        }
        Err(error) => Err(source.unreadable(&start, "an .npy file", error)),
    }
}

/// A reader that filters a header for the parser. It blanks the `L` of Python 2's integers, and refuses deep nesting,
/// since the parser's time doubles with each level.
struct HeaderText<R> {
    file: R,
    taken: u64,
    brackets: usize,
    last: u8,
}

impl<R: Read> Read for HeaderText<R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let len = self.file.read(bytes)?;
        for byte in &mut bytes[..len] {
            if *byte == b'L' && self.last.is_ascii_digit() && self.taken >= PREAMBLE_BYTES {
                *byte = b' ';
            }
            self.brackets += usize::from(b"([{".contains(byte));
            (self.last, self.taken) = (*byte, self.taken + 1);
        }
        if self.brackets > MAX_BRACKETS { Err(io::ErrorKind::InvalidData.into()) } else { Ok(len) }
    }
}
