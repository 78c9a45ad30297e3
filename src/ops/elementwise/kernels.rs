//! Chooses and launches the kernel for one piece of elementwise work.

use super::{Input, Map};
use crate::Result;
use crate::gpu::{Binding, Call, Fetch, Launch};
use crate::layout::Joint;
use crate::ops::self_test;

const NAMES: [&str; 3] = ["a", "b", "c"];
/// Reads take longer once tensors span several gigabytes, so from here a thread keeps more in flight.
/// Below it that costs 3%.
const MIN_FAR_BYTES: u64 = 4 << 30;

/// The inner axes that lie densely in the output.
struct Stretch {
    first_axis: usize,
    len: u64,
    /// The most aligned runs that one stretch touches.
    runs: u64,
}

impl<'a> Map<'a> {
    pub(super) fn launch_piece(&self, call: &Call, mut joint: Joint) -> Result<()> {
        let (inner, run) = (joint.rank() - 1, self.run());
        let mut launch = if call.profile.is_general(joint.elements(), self.is_common()) {
            let mut launch = self.runs(&joint, 1, 1);
            launch.generalise();
            launch
        } else if let Some(turning) = self.turning(call, &joint) {
            self.turned(&joint, turning)
        } else if self.dst.stores_whole_runs(&joint, inner, run) {
            self.runs(&joint, run, if self.dst.storage.bytes >= MIN_FAR_BYTES { 4 } else { 1 })
        } else if let Some(stretch) = self.stretch(&joint, run) {
            if inner == 0 {
                joint.insert(0);
            }
            self.ragged(&joint, &stretch, run)
        } else {
            self.runs(&joint, 1, 4)
        };
        self_test::launch(call, &mut launch)
    }

    pub(super) fn bind_output(&self, launch: &mut Launch<'a>, joint: &'a Joint, run: u32) {
        let fetch = if run == 1 { Fetch::Gather } else { Fetch::Aligned };
        launch.bind(Binding::output("dst", self.dst, joint, 0).in_runs(run, fetch));
    }

    pub(super) fn tracked_inputs(&self) -> impl Iterator<Item = (&'static str, usize, Input<'a>)> {
        self.inputs.iter().enumerate().map(|(index, &input)| (NAMES[index], index + 1, input))
    }

    fn runs(&self, joint: &'a Joint, run: u32, unroll: u32) -> Launch<'a> {
        let mut launch = self.new_launch("elementwise/runs", run);
        self.bind_output(&mut launch, joint, run);
        for (name, track, input) in self.tracked_inputs() {
            launch.bind(input.bind(name, joint, track, joint.rank() - 1, run));
        }
        let items = joint.elements() / u64::from(run);
        launch.define("UNROLL", unroll);
        launch.param("items", items);
        launch.walk(joint, (0..joint.rank()).rev());
        launch.size(items.div_ceil(256 * u64::from(unroll)), self.cost(joint));
        launch
    }

    /// The output's stretches, if they are long enough and no aligned run touches two of them.
    fn stretch(&self, joint: &Joint, run: u32) -> Option<Stretch> {
        let run = u64::from(run);
        let (mut first_axis, mut len) = (joint.rank(), 1);
        while first_axis > 0 && joint.stride(0, first_axis - 1) == len as i64 {
            first_axis -= 1;
            len *= joint.shape[first_axis] as u64;
        }
        let stride = |axis| joint.stride(0, axis) as u64;
        let starts_alike = (0..first_axis).all(|axis| stride(axis).is_multiple_of(run));
        let lead = if starts_alike { joint.tracks[0].offset % run } else { run - 1 };
        let mut covered = len;
        let stand_apart = (0..first_axis).rev().all(|axis| {
            let is_clear = stride(axis) >= covered + lead;
            covered += stride(axis) * (joint.shape[axis] as u64 - 1);
            is_clear
        });
        (len >= run && stand_apart && self.dst.storage.is_padded()).then_some(Stretch {
            first_axis,
            len,
            runs: (lead + len).div_ceil(run),
        })
    }

    fn ragged(&self, joint: &'a Joint, stretch: &Stretch, run: u32) -> Launch<'a> {
        let mut launch = self.new_launch("elementwise/ragged", run);
        self.bind_output(&mut launch, joint, run);
        let within = || (stretch.first_axis..joint.rank()).filter(|&axis| joint.shape[axis] > 1);
        for (name, track, input) in self.tracked_inputs() {
            let lag = |axis| joint.stride(track, axis) - joint.stride(0, axis);
            let is_dense = within().all(|axis| lag(axis) == 0)
                && input.place().is_some_and(|place| place.storage.is_padded());
            let keeps_step =
                joint.tracks[track].offset.abs_diff(joint.tracks[0].offset).is_multiple_of(run.into())
                    && (0..stretch.first_axis).all(|axis| lag(axis) % i64::from(run) == 0);
            let fetch = match (is_dense, keeps_step) {
                (true, true) => Fetch::Aligned,
                (true, false) => Fetch::Shifted,
                _ if within().all(|axis| joint.stride(track, axis) == 0) => Fetch::Splat,
                _ => Fetch::Gather,
            };
            launch.bind(input.bind(name, joint, track, 0, run).in_runs(run, fetch));
        }
        let items = joint.elements() / stretch.len * stretch.runs;
        launch.param("items", items);
        launch.param("stretch_runs", stretch.runs);
        launch.param("stretch_len", stretch.len);
        let row_len = joint.shape[joint.rank() - 1] as u64;
        // In longer rows, most subgroups meet no row's end.
        launch.define("WRAPS", row_len < 64 * u64::from(run));
        launch.param("per_row", (1u64 << 16).div_ceil(row_len.min(run.into())));
        launch.walk(joint, (0..joint.rank()).rev());
        launch.size(items.div_ceil(256), self.cost(joint));
        launch
    }
}
