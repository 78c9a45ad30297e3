//! A formula as a kernel holds it: its structure, without its scalars' values.

use std::sync::LazyLock;

use crate::DType;

/// The most tensors that one kernel's formulas read and write, beside its first output. A pipeline tells its writable
/// bindings by the bits of a u64.
pub(crate) const MAX_INPUTS: usize = 62;
/// The most words of scalars in one kernel's parameters.
pub(crate) const MAX_SCALAR_WORDS: usize = 128;

/// One value, or one statement of a loop. It names earlier values by their index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Step {
    pub source: Source,
    arguments: [u32; 3],
    arity: u8,
    /// Its type in the kernel: `F32`, `U32` or `U64`.
    pub kind: DType,
}

/// A loop is its `Variable`s, `Loop`, the steps of its condition, `While`, the steps of its body, an `Assign` for each
/// variable, and `End`. Of its values only the variables may be used afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    /// The next input.
    Input,
    /// The next scalar.
    Scalar,
    /// The argument, as it is at this point.
    Copy,
    /// The argument, as it would be once stored as the first dtype and read back as the second, which has the same
    /// size. So it is a cast where the two are the same, and otherwise a bitcast.
    Through(DType, DType),
    /// The WGSL function `{name}_{class}`, which takes about `cost` instructions.
    Call {
        name: &'static str,
        class: DType,
        cost: u16,
    },
    /// An element of the input that is the first argument, at the offset that is the second. Any offset is safe to
    /// read.
    Lookup,
    /// The first argument, a bool. Where it is false, the second is reported as a bad index of an axis as long as the
    /// third.
    Check {
        is_signed: bool,
    },
    /// A part of a loop's state, which starts as the argument.
    Variable,
    /// The start of a loop. The argument is the most iterations that it makes.
    Loop,
    /// Leaves the loop unless the argument is true.
    While,
    /// Sets the variable that is the first argument to the second.
    Assign,
    End,
}

impl Step {
    /// There are at most three `arguments`.
    pub fn new(source: Source, arguments: &[u32], kind: DType) -> Self {
        let all = std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
        Self { source, arguments: all, arity: arguments.len() as u8, kind }
    }

    pub fn arguments(&self) -> &[u32] {
        &self.arguments[..self.arity.into()]
    }

    /// How many words of the parameters it takes.
    pub fn words(&self) -> usize {
        if self.source == Source::Scalar { self.kind.size() / 4 } else { 0 }
    }

    /// Whether it is an input or a scalar, which any kernel can have without computing it.
    pub fn is_leaf(&self) -> bool {
        matches!(self.source, Source::Input | Source::Scalar)
    }

    pub fn is_check(&self) -> bool {
        matches!(self.source, Source::Check { .. })
    }

    /// About how many instructions it takes.
    pub fn cost(&self) -> u32 {
        match self.source {
            Source::Input | Source::Through(..) | Source::Lookup => 8,
            Source::Loop | Source::Check { .. } => 4,
            Source::While => 1,
            Source::Scalar | Source::Copy | Source::Variable | Source::Assign | Source::End => 0,
            Source::Call { cost, .. } => cost.into(),
        }
    }
}

/// The name of the operand that is this input of a kernel's formulas.
pub(crate) fn input_name(input: usize) -> &'static str {
    static NAMES: LazyLock<[String; MAX_INPUTS]> =
        LazyLock::new(|| std::array::from_fn(|input| format!("x{input}")));
    &NAMES[input]
}

/// The name of the operand that takes this result of a kernel's formula.
pub(crate) fn output_name(result: usize) -> &'static str {
    static NAMES: LazyLock<[String; MAX_INPUTS]> =
        LazyLock::new(|| std::array::from_fn(|earlier| format!("dst{}", earlier + 1)));
    result.checked_sub(1).map_or("dst", |earlier| &NAMES[earlier])
}

/// The parameter that holds this word of the scalars.
pub(super) fn scalar_field(word: usize) -> &'static str {
    static NAMES: LazyLock<[String; MAX_SCALAR_WORDS]> =
        LazyLock::new(|| std::array::from_fn(|word| format!("scalar{word}")));
    &NAMES[word]
}
