//! A formula as a kernel holds it: its structure, without its scalars' values.

use std::sync::LazyLock;

use crate::DType;

/// The most tensors that one kernel's formulas read. A pipeline tells its writable bindings by the bits of a u64.
pub(crate) const MAX_INPUTS: usize = 62;
/// The most words of scalars in one kernel's parameters.
pub(crate) const MAX_SCALAR_WORDS: usize = 128;

/// One value. It names earlier ones by their index, and the last is the formula's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Step {
    pub source: Source,
    arguments: [u32; 3],
    arity: u8,
    /// Its type in the kernel: `F32`, `U32` or `U64`.
    pub kind: DType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    /// The next input.
    Input,
    /// The next scalar.
    Scalar,
    /// The argument, as it would be read back once stored as this dtype.
    Through(DType),
    /// The WGSL function `{name}_{class}`, which takes about `cost` instructions.
    Call { name: &'static str, class: DType, cost: u16 },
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

    /// About how many instructions it takes.
    pub fn cost(&self) -> u32 {
        match self.source {
            Source::Input => 8,
            Source::Scalar => 0,
            Source::Through(_) => 8,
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

/// The parameter that holds this word of the scalars.
pub(super) fn scalar_field(word: usize) -> &'static str {
    static NAMES: LazyLock<[String; MAX_SCALAR_WORDS]> =
        LazyLock::new(|| std::array::from_fn(|word| format!("scalar{word}")));
    &NAMES[word]
}

/// Each step as a WGSL expression. Argument i is `arg{i}`, step i is `v{i}`, and the scalars start at `first_word`.
pub(super) fn expressions(steps: &[Step], first_word: usize) -> impl Iterator<Item = String> {
    let (mut inputs, mut words) = (0.., first_word..);
    steps.iter().map(move |step @ Step { source, arguments, kind, .. }| match *source {
        Source::Input => format!("arg{}", inputs.next().unwrap_or_default()),
        Source::Scalar => {
            let mut own =
                words.by_ref().take(kind.size() / 4).map(|word| format!("params.{}", scalar_field(word)));
            let [low, high] = [(); 2].map(|()| own.next().unwrap_or("0u".into()));
            format!("{kind}_from_words({low}, {high})")
        }
        Source::Through(dtype) => {
            let stored =
                format!("encode_{}_to_{dtype}(v{})", steps[arguments[0] as usize].kind, arguments[0]);
            // A compiler may take the device's two conversions for no change at all.
            let stored =
                if dtype == DType::F16 { format!("vec2(opaque_bits({stored}.x), 0u)") } else { stored };
            format!("decode_{dtype}_to_{kind}({stored})")
        }
        Source::Call { name, class, .. } => {
            format!(
                "{name}_{class}({})",
                Vec::from_iter(step.arguments().iter().map(|index| format!("v{index}"))).join(", ")
            )
        }
    })
}
