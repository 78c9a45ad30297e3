//! A batch against one shared input that is too large for the cache. Reading that input once for
//! several batch items saves up to a third of the traffic.

use super::map::Map;
use crate::Result;
use crate::formula::Fused;
use crate::kernel::{Binding, Count, Fetch, Recorder, kernel};
use crate::layout::Domain;
use crate::plan::split;

/// The most batch items in one launch.
const MAX_ITEMS: usize = 12;
/// How many batch items a thread prefetches at once. More would take registers from other threads.
const PREFETCH: u32 = 4;
const MIN_SHARED_BYTES: u64 = 16 << 20;

kernel! {
    "elementwise/broadcast",
    options Broadcast { lanes: u32, items: u32, prefetch: u32, first_is_shared: bool }
    params BroadcastParams { items: Count }
}

const OUTPUTS: [&str; MAX_ITEMS] =
    ["dst0", "dst1", "dst2", "dst3", "dst4", "dst5", "dst6", "dst7", "dst8", "dst9", "dst10", "dst11"];
const OWN_INPUTS: [&str; MAX_ITEMS] =
    ["own0", "own1", "own2", "own3", "own4", "own5", "own6", "own7", "own8", "own9", "own10", "own11"];

impl Map<'_> {
    /// Which of two inputs is broadcast along the outermost axis, if reading it once for several items would pay.
    pub(super) fn shared_input(&self, recorder: &Recorder, domain: &Domain) -> Option<usize> {
        let (inner, lanes) = (domain.rank() - 1, self.lanes());
        let places = <&[_; 2]>::try_from(self.fused.inputs).ok().filter(|_| inner > 0)?;
        if !self.more_outputs.is_empty() || self.fused.formula.has_lookups() {
            return None;
        }
        let shared = (0..2).find(|&input| domain.stride(1 + input, 0) == 0)?;
        let moving = (1..domain.rank()).filter(|&axis| domain.stride(1 + shared, axis) != 0);
        let bytes =
            moving.map(|axis| domain.shape[axis] as u64).product::<u64>() * places[shared].dtype.bytes();
        let is_whole = |input: usize| {
            matches!(places[input].fetch(domain, 1 + input, inner, lanes), Fetch::Aligned | Fetch::Broadcast)
        };
        let is_large = bytes >= MIN_SHARED_BYTES.min(recorder.profile.window / 8);
        let is_aligned = || self.dst.stores_whole_vectors(domain, inner, lanes) && is_whole(0) && is_whole(1);
        (is_large && self.most_items(recorder) >= 2 && self.is_common() && is_aligned()).then_some(shared)
    }

    /// How many batch items one launch can take.
    pub(super) fn most_items(&self, recorder: &Recorder) -> usize {
        let bindings = if recorder.profile.may_bind_twice { recorder.profile.storage_bindings } else { 3 };
        MAX_ITEMS.min(((bindings - 1) / 2).min(self.most_results() / self.lanes()) as usize)
    }

    /// Each batch item becomes operands of its own, so that one piece may span many pages.
    pub(super) fn record_items(&self, recorder: &Recorder, items: &Domain, shared: usize) -> Result<()> {
        let (count, own, lanes) = (items.shape[0], 1 - shared, self.lanes());
        let of_each = |operand: usize| {
            (0..count).map(move |item| items.narrowed(0, item..item + 1).accesses[operand].clone())
        };
        let mut domain =
            Domain::new(&items.shape, of_each(0).chain(of_each(1 + own)).chain(of_each(1 + shared).take(1)));
        domain.remove(0);
        let mut spaces = vec![self.dst.space(&recorder.profile); count];
        spaces.resize(2 * count, self.fused.inputs[own].space(&recorder.profile));
        spaces.push(self.fused.inputs[shared].space(&recorder.profile));

        // Pages and windows end at multiples of 32 bytes, so every piece is still whole vectors.
        split(domain, &spaces).try_for_each(|piece| {
            let (domain, inner) = (&piece.domain, piece.domain.rank() - 1);
            let vectors = domain.elements() / u64::from(lanes);
            let options =
                Broadcast { lanes, items: count as u32, prefetch: PREFETCH, first_is_shared: shared == 0 };
            let mut launch = self.new_launch(options, BroadcastParams { items: vectors });
            for (item, name) in OUTPUTS[..count].iter().enumerate() {
                launch.bind(Binding::output(name, self.dst, domain, item).vectors(lanes, Fetch::Aligned));
            }
            // The kernel reads both arguments itself, since one of them comes from many bindings.
            let Fused { formula, inputs, .. } = self.fused;
            Fused::new(formula, &[]).attach(&mut launch, "formula", lanes, domain, |input| input);
            let reads = OWN_INPUTS[..count].iter().map(|&name| (name, own)).chain([("whole", shared)]);
            for (operand, (name, input)) in (count..).zip(reads) {
                let kind = formula.input_kinds().nth(input).unwrap_or(formula.result_kind());
                let binding = Binding::input(name, inputs[input], domain, operand);
                launch.bind(binding.vectors_along(inner, lanes).of_kind(kind));
            }
            launch.walk(&domain.with_operands(&[0, count, 2 * count]), (0..=inner).rev());
            launch.size(vectors.div_ceil(256), self.cost(domain) * count as u64);
            recorder.launch(launch)
        })
    }
}
