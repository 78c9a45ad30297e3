//! A formula as a list of steps, with its scalars' values.

use smallvec::SmallVec;

use crate::DType;
use crate::kernel::{Source, Step};

/// Each method adds a step and returns its index. The last step is the result.
#[derive(Clone, Default)]
pub(crate) struct Formula {
    pub steps: SmallVec<[Step; 4]>,
    /// The bits of each scalar in turn, as its kind.
    pub(super) scalars: SmallVec<[u64; 2]>,
}

impl Formula {
    /// The formula that hands on its one input, read as `kind`.
    pub fn of_input(kind: DType) -> Self {
        let mut formula = Self::default();
        formula.input(kind);
        formula
    }

    /// The next input, read as `kind`.
    pub fn input(&mut self, kind: DType) -> u32 {
        self.push(Source::Input, &[], kind)
    }

    pub fn scalar(&mut self, bits: u64, kind: DType) -> u32 {
        self.scalars.push(bits);
        self.push(Source::Scalar, &[], kind)
    }

    /// `value` as it would be read back as `kind`, once stored as `dtype`.
    pub fn through(&mut self, value: u32, dtype: DType, kind: DType) -> u32 {
        self.push(Source::Through(dtype), &[value], kind)
    }

    /// `a·factor`, or with `b` `a·factor + b·other`. The factors are bits of `kind`, which the inputs are read as.
    pub fn linear(kind: DType, factor: u64, other: Option<u64>) -> Self {
        let mut formula = Self::default();
        let call = |name| Source::Call { name, class: kind, cost: 1 };
        let arguments = [formula.input(kind), formula.scalar(factor, kind)];
        let product = formula.push(call("mul"), &arguments, kind);
        if let Some(other) = other {
            let arguments = [product, formula.input(kind), formula.scalar(other, kind)];
            formula.push(call("add_scaled"), &arguments, kind);
        }
        formula
    }

    pub fn push(&mut self, source: Source, arguments: &[u32], kind: DType) -> u32 {
        self.steps.push(Step::new(source, arguments, kind));
        self.steps.len() as u32 - 1
    }

    /// Whether it only hands on an input or a scalar.
    pub fn is_copy(&self) -> bool {
        self.steps.len() == 1
    }

    pub(super) fn result_kind(&self) -> DType {
        self.steps[self.steps.len() - 1].kind
    }

    pub(super) fn input_kinds(&self) -> impl Iterator<Item = DType> {
        self.steps.iter().filter(|step| step.source == Source::Input).map(|step| step.kind)
    }

    /// For labels: its function, if it has just one.
    pub(super) fn name(&self) -> &'static str {
        let mut names = self.steps.iter().filter_map(|step| match step.source {
            Source::Call { name, .. } => Some(name),
            _ => None,
        });
        match (names.next(), names.next()) {
            _ if self.is_copy() => "copy",
            (Some(name), None) => name,
            _ => "formula",
        }
    }
}
