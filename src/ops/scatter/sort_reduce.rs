//! Scatter by sort-and-segmented-reduce. A stable sort of the indices brings duplicates together in their original
//! order, a segmented scan combines each run's values, and only the run's last element is written. The order of all
//! additions is fixed, and the work does not depend on how the indices are distributed.

use super::put::{Put, monoid_for};
use crate::formula::Formula;
use crate::kernel::{Binding, Count, Launch, Recorder, Source, View, kernel};
use crate::layout::{Domain, Shape};
use crate::ops::elementwise::{apply, fill};
use crate::ops::index::{IndexParams, Outside, gather};
use crate::ops::reduce::Rule;
use crate::ops::scan::scan_in_place;
use crate::ops::sort::{Order, Sorting};
use crate::plan::split;
use crate::{DType, Error, Result};

kernel! { "scatter/keys", options Keys { checks: bool } params KeyParams { index: IndexParams, items: Count } }

impl Put<'_> {
    pub fn record_sort_reduce(&self, recorder: &Recorder) -> Result<()> {
        let (axis, last) = (self.axis, self.dst.shape().len() - 1);
        // Lines that are broadcast copies of one another are sorted and reduced only once.
        let unbroadcast = |view: &View| {
            let repeats = (0..=last).filter(|&other| other != axis && view.layout.strides[other] == 0);
            repeats.fold(view.clone(), |view, other| view.narrowed(other, 0..1))
        };
        let (indices, values) = (unbroadcast(self.indices), unbroadcast(self.values));
        let (lines, len) = (indices.with_last(axis), indices.shape()[axis]);

        let order = Order::of_counts(self.dst.shape()[axis] as u64);
        let keys = recorder.scratch_view(lines.shape(), order.dtype)?;
        self.write_keys(recorder, &keys, &lines)?;
        let sorted = recorder.scratch_view(lines.shape(), order.dtype)?;
        let permutation = recorder.scratch_view(lines.shape(), DType::counting_to(len as u64))?;
        Sorting { order, src: keys, values: Some(sorted.clone()), indices: Some(permutation.clone()) }
            .record(recorder)?;
        let heads = head_flags(recorder, &sorted)?;

        let shape: Shape = indices.shape().iter().zip(values.shape()).map(|(&a, &b)| a.max(b)).collect();
        let own = self.dst.place.dtype;
        let dtype = match self.rule {
            Some(Rule::Sum) => own.accumulator(),
            Some(_) if !own.is_float() => values.place.dtype,
            _ => own,
        };
        let totals = recorder.scratch_view(&shape, dtype)?;
        gather(recorder, &totals, (&values, axis), &permutation.with_last(axis), Outside::Impossible)?;
        if let Some(rule) = self.rule {
            let starts = heads.narrowed(last, 0..len);
            scan_in_place(recorder, monoid_for(rule, dtype), &totals.with_last(axis), Some(&starts), false)?;
            if matches!(rule, Rule::Extreme(_)) && !own.is_float() {
                saturate(recorder, &totals, own)?;
            }
        }
        let ends = heads.narrowed(last, 1..len + 1).with_last(axis);
        Put { indices: &sorted.with_last(axis), values: &totals, checks: false, ..*self }
            .record(recorder, Some(&ends))
    }

    fn write_keys(&self, recorder: &Recorder, keys: &View, indices: &View) -> Result<()> {
        let (shape, len) = (keys.shape(), self.dst.shape()[self.axis]);
        let mut domain = Domain::of_views(shape, [keys, indices]);
        domain.simplify(0);
        let spaces = [keys, indices].map(|view| view.place.space(&recorder.profile));
        recorder.admit(split(domain.clone(), &spaces))?;
        split(domain, &spaces).try_for_each(|piece| {
            let (domain, items) = (&piece.domain, piece.domain.elements());
            let params = KeyParams { index: IndexParams::new(indices.place, len, self.checks), items };
            let mut launch = Launch::new(Keys { checks: self.checks }, params, DType::U64);
            launch.bind(Binding::output("dst", keys.place, domain, 0));
            launch.bind(Binding::input("indices", indices.place, domain, 1));
            if self.checks {
                launch.bind(Binding::report(recorder.report(recorder.op)));
            }
            launch.walk(domain, (0..domain.rank()).rev());
            launch.size(items.div_ceil(256), 16 * items);
            recorder.launch(launch)
        })
    }
}

/// Clamps the integers of `totals` to the range of `target`, so that converting them keeps their order.
fn saturate(recorder: &Recorder, totals: &View, target: DType) -> Result<()> {
    let (dtype, shape) = (totals.place.dtype, totals.shape());
    let (own, limits) = (dtype.integers(), target.integers());
    let common = own.start.max(limits.start)..own.end.min(limits.end);
    if common == own {
        return Ok(());
    }
    let (mut formula, kind) = (Formula::default(), dtype.accumulator());
    let value = formula.input(kind);
    let [low, high] = [common.start, common.end - 1].map(|bound| formula.scalar(bound as u64, kind));
    formula.push(Source::Call { name: "clamp", class: dtype.class(), cost: 4 }, &[value, low, high], kind);
    apply(recorder, &formula, totals.place, &[totals.place], Domain::of_views(shape, [totals; 2]))
}

/// For each line of `sorted`, whether a run starts at each index, and at one past the last.
fn head_flags(recorder: &Recorder, sorted: &View) -> Result<View> {
    let (mut shape, kind) = (sorted.layout.shape.clone(), sorted.place.dtype);
    let (last, len) = (shape.len() - 1, shape[shape.len() - 1]);
    shape[last] =
        len.checked_add(16 - len % 16).ok_or(Error::AxisLength { op: recorder.op, len: len as u64 + 1 })?;
    let heads = recorder.scratch_view(&shape, DType::Bool)?;
    fill(recorder, &heads, 1)?;
    if len > 1 {
        let mut formula = Formula::default();
        let neighbours = [formula.input(kind), formula.input(kind)];
        formula.push(Source::Call { name: "ne", class: kind, cost: 1 }, &neighbours, DType::U32);
        let flags = heads.narrowed(last, 1..len);
        let [this, previous] = [1..len, 0..len - 1].map(|range| sorted.narrowed(last, range));
        let domain = Domain::of_views(flags.shape(), [&flags, &this, &previous]);
        apply(recorder, &formula, heads.place, &[sorted.place; 2], domain)?;
    }
    Ok(heads)
}
