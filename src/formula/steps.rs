//! A formula as a list of steps, with its scalars' values.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use smallvec::SmallVec;

use super::parts::Parts;
use crate::DType;
use crate::kernel::{Source, Step};

/// Each method adds a step and returns its index. The last steps are the results.
#[derive(Clone, Default)]
pub(crate) struct Formula {
    pub steps: SmallVec<[Step; 4]>,
    /// How many results it has after the first.
    pub(super) more_results: usize,
    /// About how many instructions one result takes. Every call asks this, so `push` keeps count.
    pub(super) instructions: u32,
    pub(super) has_loops: bool,
    /// What each lookup counts as, in instructions, which follows the size of its largest table.
    pub(super) lookup_work: u64,
    /// The bits of each scalar in turn, as its kind.
    pub(super) scalars: SmallVec<[u64; 2]>,
    /// For a part of a longer formula: how often a kernel may write it out, so that all the parts stay quick to build.
    pub(super) most_copies: Option<u32>,
    /// How many cuts it is the product of. A part may be cut in its turn.
    pub cuts: u8,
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
        self.push(Source::Through(dtype, dtype), &[value], kind)
    }

    pub(super) fn copy(&mut self, value: u32) -> u32 {
        self.push(Source::Copy, &[value], self.steps[value as usize].kind)
    }

    /// Makes `values` its results.
    pub(super) fn end_with(&mut self, values: &[u32]) {
        if values != [self.steps.len().wrapping_sub(1) as u32] {
            // If the formula is cut, one result may be written over an input before another result is stored.
            let read_first =
                |&value: &u32| if self.steps[value as usize].is_leaf() { self.copy(value) } else { value };
            Vec::from_iter(values.iter().map(read_first)).into_iter().for_each(|value| _ = self.copy(value));
        }
        self.more_results = values.len().saturating_sub(1);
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

    /// The larger of two inputs of `dtype`, which are read as its accumulator.
    pub fn maximum(dtype: DType) -> Self {
        let (mut formula, kind) = (Self::default(), dtype.accumulator());
        let arguments = [formula.input(kind), formula.input(kind)];
        formula.push(Source::Call { name: "maximum", class: dtype.class(), cost: 10 }, &arguments, kind);
        formula
    }

    pub fn push(&mut self, source: Source, arguments: &[u32], kind: DType) -> u32 {
        self.parts.take();
        let step = Step::new(source, arguments, kind);
        self.instructions += step.cost();
        self.has_loops |= source == Source::Loop;
        self.steps.push(step);
        self.steps.len() as u32 - 1
    }

    /// Whether each step is an input or a result, a statement of a loop, or needed by one of those.
    pub(super) fn used_steps(&self) -> SmallVec<[bool; 16]> {
        let is_kept = |step: &Step| {
            matches!(step.source, Source::Input | Source::Loop | Source::While | Source::Assign | Source::End)
        };
        let mut is_needed = SmallVec::<[bool; 16]>::from_iter(self.steps.iter().map(is_kept));
        is_needed[self.first_result()..].fill(true);
        for (index, step) in self.steps.iter().enumerate().rev() {
            if is_needed[index] {
                step.arguments().iter().for_each(|&argument| is_needed[argument as usize] = true);
            }
        }
        is_needed
    }

    pub(super) fn drop_unused_steps(&mut self) {
        let is_needed = self.used_steps();
        if is_needed.contains(&false) {
            let whole = std::mem::replace(self, Self { more_results: self.more_results, ..Self::default() });
            whole.append_to(self, |index| is_needed[index], None);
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
        other.lookup_work = other.lookup_work.max(self.lookup_work);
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

    /// Whether it calls more functions than any single op does.
    pub fn is_compound(&self) -> bool {
        self.steps.iter().filter(|step| matches!(step.source, Source::Call { .. })).nth(1).is_some()
    }

    /// The steps of each loop, from `Loop` to `End`, and its limit.
    pub(super) fn loops(&self) -> impl Iterator<Item = (Range<usize>, u64)> {
        let searched = if self.has_loops { self.steps.len() } else { 0 };
        let those = |source| (0..searched).filter(move |&step| self.steps[step].source == source);
        let scalars_before = |step: u32| {
            self.steps[..step as usize].iter().filter(|earlier| earlier.source == Source::Scalar).count()
        };
        let limit = move |start: usize| self.scalars[scalars_before(self.steps[start].arguments()[0])];
        those(Source::Loop).zip(those(Source::End)).map(move |(start, end)| (start..end + 1, limit(start)))
    }

    /// If a result is a bitcast to a 16-bit float, stores its bits instead, which keeps those of a NaN. `stored` has
    /// the dtype that each result is stored as.
    pub fn storing_bits<'s>(&self, stored: impl Iterator<Item = &'s mut DType>) -> Cow<'_, Self> {
        let mut formula = Cow::Borrowed(self);
        for (result, dtype) in
            (self.first_result()..).zip(stored).filter(|(_, dtype)| matches!(dtype, DType::F16 | DType::BF16))
        {
            let mut step = &self.steps[result];
            if step.source == Source::Copy {
                step = &self.steps[step.arguments()[0] as usize];
            }
            if let Source::Through(from @ (DType::U16 | DType::I16), to) = step.source
                && to == *dtype
            {
                formula.to_mut().steps[result] = Step::new(Source::Copy, step.arguments(), DType::U32);
                *dtype = from;
            }
        }
        formula
    }

    pub fn has_checks(&self) -> bool {
        self.steps.iter().any(Step::is_check)
    }

    pub fn has_lookups(&self) -> bool {
        self.steps.iter().any(|step| step.source == Source::Lookup)
    }

    pub(super) fn first_result(&self) -> usize {
        self.steps.len() - 1 - self.more_results
    }

    pub fn result_kinds(&self) -> impl Iterator<Item = DType> {
        self.steps[self.first_result()..].iter().map(|step| step.kind)
    }

    /// That of its first result, which is usually the only one.
    pub fn result_kind(&self) -> DType {
        self.steps[self.first_result()].kind
    }

    pub fn input_kinds(&self) -> impl Iterator<Item = DType> {
        self.steps.iter().filter(|step| step.source == Source::Input).map(|step| step.kind)
    }
}
