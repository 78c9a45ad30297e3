//! Metadata values, which are decoded only when they are asked for.

/// The type of a value. Each has its number in a file as its discriminant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    F32,
    Bool,
    String,
    Array,
    U64,
    I64,
    F64,
}

impl Kind {
    pub fn numbered(number: u32) -> Option<Self> {
        use Kind::*;
        [U8, I8, U16, I16, U32, I32, F32, Bool, String, Array, U64, I64, F64].get(number as usize).copied()
    }

    /// `None` for those that start with their length.
    pub fn size(self) -> Option<usize> {
        match self {
            Self::U8 | Self::I8 | Self::Bool => Some(1),
            Self::U16 | Self::I16 => Some(2),
            Self::U32 | Self::I32 | Self::F32 => Some(4),
            Self::U64 | Self::I64 | Self::F64 => Some(8),
            Self::String | Self::Array => None,
        }
    }
}

pub(super) struct Value {
    pub kind: Kind,
    /// As they lie in the file.
    pub bytes: Vec<u8>,
}

impl Value {
    pub fn get<T: GgufValue>(&self) -> Option<T> {
        T::decode(self.kind, &mut &self.bytes[..])
    }

    /// What it holds, for an error.
    pub fn describe(&self) -> String {
        let name = |kind: Kind| format!("{kind:?}").to_lowercase();
        match (take(&mut &self.bytes[..]).map(u32::from_le_bytes).and_then(Kind::numbered), self.kind) {
            (Some(item), Kind::Array) => format!("an array of {}", name(item)),
            (_, kind) => match integer(kind, &mut &self.bytes[..]) {
                Some(value) => format!("the {} {value}", name(kind)),
                None => format!("of type {}", name(kind)),
            },
        }
    }
}

/// A type that [`Gguf::metadata`](super::Gguf::metadata) can give: an integer, `f32`, `f64`, `bool`, `String`, or a `Vec`
/// of any of these.
///
/// An integer is read from any integer that it can hold, and a float from any number.
pub trait GgufValue: Decode {}

impl<T: Decode> GgufValue for T {}

/// Other crates cannot name this, so the list of types stays ours to extend.
pub trait Decode: Sized {
    /// Takes a value of `kind` from the front of `bytes`.
    fn decode(kind: Kind, bytes: &mut &[u8]) -> Option<Self>;
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

fn integer(kind: Kind, bytes: &mut &[u8]) -> Option<i128> {
    Some(match kind {
        Kind::U8 => u8::from_le_bytes(take(bytes)?).into(),
        Kind::I8 => i8::from_le_bytes(take(bytes)?).into(),
        Kind::U16 => u16::from_le_bytes(take(bytes)?).into(),
        Kind::I16 => i16::from_le_bytes(take(bytes)?).into(),
        Kind::U32 => u32::from_le_bytes(take(bytes)?).into(),
        Kind::I32 => i32::from_le_bytes(take(bytes)?).into(),
        Kind::U64 => u64::from_le_bytes(take(bytes)?).into(),
        Kind::I64 => i64::from_le_bytes(take(bytes)?).into(),
        _ => return None,
    })
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl Decode for $type {
            fn decode(kind: Kind, bytes: &mut &[u8]) -> Option<Self> {
                integer(kind, bytes)?.try_into().ok()
            }
        }
    )*};
}
integers!(u8 i8 u16 i16 u32 i32 u64 i64 usize);

impl Decode for f64 {
    fn decode(kind: Kind, bytes: &mut &[u8]) -> Option<Self> {
        match kind {
            Kind::F32 => take(bytes).map(|bytes| f32::from_le_bytes(bytes).into()),
            Kind::F64 => take(bytes).map(Self::from_le_bytes),
            _ => integer(kind, bytes).map(|value| value as Self),
        }
    }
}

impl Decode for f32 {
    fn decode(kind: Kind, bytes: &mut &[u8]) -> Option<Self> {
        f64::decode(kind, bytes).map(|value| value as Self)
    }
}

impl Decode for bool {
    fn decode(kind: Kind, bytes: &mut &[u8]) -> Option<Self> {
        take(bytes).filter(|_| kind == Kind::Bool).map(|[byte]| byte != 0)
    }
}

/// Some vocabularies have tokens that are not UTF-8, and must still be readable.
impl Decode for String {
    fn decode(kind: Kind, bytes: &mut &[u8]) -> Option<Self> {
        let len = take(bytes).filter(|_| kind == Kind::String).map(u64::from_le_bytes)?;
        Some(Self::from_utf8_lossy(bytes.split_off(..len as usize)?).into())
    }
}

impl<T: Decode> Decode for Vec<T> {
    fn decode(kind: Kind, bytes: &mut &[u8]) -> Option<Self> {
        let item =
            take(bytes).filter(|_| kind == Kind::Array).map(u32::from_le_bytes).and_then(Kind::numbered)?;
        (0..u64::from_le_bytes(take(bytes)?)).map(|_| T::decode(item, bytes)).collect()
    }
}
