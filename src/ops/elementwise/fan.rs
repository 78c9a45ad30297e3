//! A batch against one shared input that is too large for the cache. Reading that input once for
//! several batch items saves up to a third of the traffic.

use super::Map;
use crate::Result;
use crate::gpu::{Binding, Call, Fetch};
use crate::layout::Joint;
use crate::ops::self_test;
use crate::plan::split;

const MAX_FAN: usize = 12;
/// How many batch items a thread has in flight. More would take registers from other threads.
const READS_AHEAD: u32 = 4;
const MIN_SHARED_BYTES: u64 = 16 << 20;

macro_rules! numbered {
    ($name:literal) => {
        numbered!($name, 0 1 2 3 4 5 6 7 8 9 10 11)
    };
    ($name:literal, $($index:literal)*) => {
        [$(concat!($name, $index)),*]
    };
}
const OUTPUTS: [&str; MAX_FAN] = numbered!("dst");
const OWN_INPUTS: [&str; MAX_FAN] = numbered!("own");

impl Map<'_> {
    /// Which of the first two inputs the outermost axis shares, if fanning it out would pay.
    pub(super) fn shared_input(&self, call: &Call, joint: &Joint) -> Option<usize> {
        let (inner, run) = (joint.rank() - 1, self.run());
        if inner == 0 || self.inputs.len() < 2 || self.inputs[2..].iter().any(|input| input.place().is_some())
        {
            return None;
        }
        let places = [self.inputs[0].place()?, self.inputs[1].place()?];
        let shared = (0..2).find(|&input| joint.stride(1 + input, 0) == 0)?;
        let moving = (1..joint.rank()).filter(|&axis| joint.stride(1 + shared, axis) != 0);
        let bytes =
            moving.map(|axis| joint.shape[axis] as u64).product::<u64>() * places[shared].dtype.bytes();
        let is_whole = |input: usize| {
            matches!(places[input].fetch(joint, 1 + input, inner, run), Fetch::Aligned | Fetch::Splat)
        };
        let pays = bytes >= MIN_SHARED_BYTES.min(call.profile.window / 8) && widest_fan(call) >= 2;
        (pays
            && self.is_common()
            && self.dst.stores_whole_runs(joint, inner, run)
            && is_whole(0)
            && is_whole(1))
        .then_some(shared)
    }

    pub(super) fn record_fans(&self, call: &Call, joint: &Joint, shared: usize) -> Result<()> {
        let batch = joint.shape[0];
        let each = batch.div_ceil(batch.div_ceil(widest_fan(call)));
        (0..batch).step_by(each).try_for_each(|first| {
            let items = joint.narrowed(0, first..batch.min(first + each));
            if items.shape[0] == 1 {
                self.record_pieces(call, items)
            } else {
                self.record_fan(call, &items, shared)
            }
        })
    }

    /// Each batch item becomes tracks of its own, so that one piece may span many pages.
    fn record_fan(&self, call: &Call, items: &Joint, shared: usize) -> Result<()> {
        let (fan, own, run) = (items.shape[0], 1 - shared, self.run());
        let of_each =
            |track: usize| (0..fan).map(move |item| items.narrowed(0, item..item + 1).tracks[track].clone());
        let mut joint =
            Joint::new(&items.shape, of_each(0).chain(of_each(1 + own)).chain(of_each(1 + shared).take(1)));
        joint.remove(0);
        let mut spaces = vec![self.dst.space(call); fan];
        spaces.resize(2 * fan, self.inputs[own].space(call));
        spaces.push(self.inputs[shared].space(call));

        // Pages and windows end at multiples of 32 bytes, so every piece is still whole runs.
        split(joint, &spaces).try_for_each(|piece| {
            let (joint, inner) = (&piece.joint, piece.joint.rank() - 1);
            let mut launch = self.new_launch("elementwise/fan", run);
            for (item, name) in OUTPUTS[..fan].iter().enumerate() {
                launch.bind(Binding::output(name, self.dst, joint, item).in_runs(run, Fetch::Aligned));
            }
            for (item, name) in OWN_INPUTS[..fan].iter().enumerate() {
                launch.bind(self.inputs[own].bind(name, joint, fan + item, inner, run));
            }
            launch.bind(self.inputs[shared].bind("whole", joint, 2 * fan, inner, run));
            if let Some(constant) = self.inputs.get(2) {
                launch.bind(constant.bind("c", joint, 0, inner, run));
            }
            let runs = joint.elements() / u64::from(run);
            launch.define("FAN", fan as u32);
            launch.define("AHEAD", READS_AHEAD);
            launch.define("FIRST_IS_SHARED", shared == 0);
            launch.param("items", runs);
            launch.walk(&joint.with_tracks(&[0, fan, 2 * fan]), (0..=inner).rev());
            launch.size(runs.div_ceil(256), self.cost(joint) * fan as u64);
            self_test::launch(call, &mut launch)
        })
    }
}

fn widest_fan(call: &Call) -> usize {
    if call.profile.may_bind_twice {
        MAX_FAN.min((call.profile.storage_bindings as usize - 1) / 2)
    } else {
        1
    }
}
