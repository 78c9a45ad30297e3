//! A formula as a list of steps, with its scalars' values.

use std::cell::RefCell;
use std::rc::Rc;

use smallvec::SmallVec;

use super::parts::Parts;
use crate::DType;
use crate::kernel::{Source, Step};

/// Each method adds a step and returns its index. The last step is the result.
#[derive(Clone, Default)]
pub(crate) struct Formula {
    pub steps: SmallVec<[Step; 4]>,
    /// The bits of each scalar in turn, as its kind.
    pub(super) scalars: SmallVec<[u64; 2]>,
    /// For a part of a longer formula: how often a kernel may write it out, so that all the parts stay quick to build.
    pub(super) most_copies: Option<u32>,
    /// How it was last cut. Work of many pieces asks again for each.
    pub(super) parts: RefCell<Option<Rc<Parts>>>,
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
        self.parts.take();
        self.steps.push(Step::new(source, arguments, kind));
        self.steps.len() as u32 - 1
    }

    /// Drops the steps that `result` does not need, which makes it the last. Inputs stay, and must all come before it.
    pub fn keep_only_steps_of(&mut self, result: u32) {
        let mut is_needed =
            SmallVec::<[bool; 16]>::from_iter(self.steps.iter().map(|step| step.source == Source::Input));
        is_needed[result as usize] = true;
        for (index, step) in self.steps.iter().enumerate().rev() {
            if is_needed[index] {
                step.arguments().iter().for_each(|&argument| is_needed[argument as usize] = true);
            }
        }
        if is_needed.contains(&false) {
            std::mem::take(self).append_to(self, |index| is_needed[index], None);
        }
    }

    /// How far its integer result, of `dtype`, lies from that of a second set of inputs, which follow the first.
    /// The difference is exact until it is rounded to f32.
    pub fn less_itself(&self, dtype: DType) -> Self {
        let mut both = self.clone();
        self.append_to(&mut both, |_| true, None);
        let results = [self.steps.len(), both.steps.len()].map(|len| len as u32 - 1);
        both.push(Source::Call { name: "difference", class: dtype.class(), cost: 30 }, &results, DType::F32);
        both
    }

    /// This formula and then `next`, whose first input is this one's result.
    pub fn then(&self, next: &Self) -> Self {
        let mut both = self.clone();
        next.append_to(&mut both, |index| index > 0, Some(self.steps.len() as u32 - 1));
        both
    }

    /// Copies the steps that are `wanted` to the end of `other`, whose step `stand_in` takes the place of any
    /// argument that is not.
    fn append_to(&self, other: &mut Self, wanted: impl Fn(usize) -> bool, stand_in: Option<u32>) {
        let (mut moved_to, mut scalars) =
            (vec![stand_in.unwrap_or(0); self.steps.len()], self.scalars.iter());
        for (index, step) in self.steps.iter().enumerate() {
            let bits = if step.source == Source::Scalar { scalars.next() } else { None };
            if wanted(index) {
                let arguments = step.arguments().iter().map(|&argument| moved_to[argument as usize]);
                moved_to[index] =
                    other.push(step.source, &SmallVec::<[u32; 3]>::from_iter(arguments), step.kind);
                other.scalars.extend(bits.copied());
            }
        }
    }

    /// Whether it only hands on an input or a scalar.
    pub fn is_copy(&self) -> bool {
        self.steps.len() == 1
    }

    /// About how many instructions one result takes.
    pub fn instructions(&self) -> u32 {
        self.steps.iter().map(Step::cost).sum()
    }

    pub fn result_kind(&self) -> DType {
        self.steps[self.steps.len() - 1].kind
    }

    pub fn input_kinds(&self) -> impl Iterator<Item = DType> {
        self.steps.iter().filter(|step| step.source == Source::Input).map(|step| step.kind)
    }
}
