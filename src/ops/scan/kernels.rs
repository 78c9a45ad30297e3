//! Chooses and launches the scan kernels.

use super::lines::Lines;
use super::{Kind, widened};
use crate::gpu::{Binding, Call, Fetch, Launch, Place};
use crate::layout::{Joint, Track};
use crate::ops::self_test;
use crate::{DType, Result};

/// The most steps in a chunk. A kernel may take one in four turns, so a carry goes through up to 16
/// additions in its first level and 64 in its second.
const MAX_STEPS: u64 = 256;
/// The elements of a row that each of 256 threads takes in one step.
const ROW_SHARE: u32 = 32;

/// How threads move over the lines.
#[derive(Clone, Copy)]
pub(super) struct Walk {
    /// Whether lines run along memory, a workgroup to a chunk. Otherwise a thread takes a chunk.
    is_rows: bool,
    is_general: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pass {
    Totals,
    Scan,
}

/// Lines in one window, cut into chunks of `len`. With `totals`, track 2 leads to each line's first.
pub(super) struct Chunks<'a> {
    pub joint: Joint,
    pub len: u64,
    pub totals: Option<Place<'a>>,
}

fn line_len(joint: &Joint) -> u64 {
    joint.shape[joint.rank() - 1] as u64
}

fn line_count(joint: &Joint) -> u64 {
    joint.elements() / line_len(joint)
}

impl Walk {
    /// The elements of a line that one step covers at most.
    pub fn step(self) -> u64 {
        match (self.is_rows, self.is_general) {
            (true, true) => 1024,
            (true, false) => 256 * u64::from(ROW_SHARE),
            (false, _) => 8,
        }
    }

    /// The length of a chunk, where no segment of a line is longer than `longest`.
    pub fn chunk_len(self, call: &Call, joint: &Joint, longest: u64) -> u64 {
        let (lines, steps, cores) = (line_count(joint), longest.div_ceil(self.step()), call.profile.cores());
        // How many chunks keep the device busy, and how many even out its last wave.
        let (enough, plenty) =
            if self.is_rows { (2 * cores, 250 * cores) } else { (640 * cores, 32768 * cores) };
        // Two more dispatches take as long as some eight steps.
        let chunk_steps = if steps <= 8 || (lines >= enough && steps <= MAX_STEPS) {
            steps
        } else {
            let least = if self.is_rows { 1 } else { 4 };
            (lines * steps / plenty).clamp(least, MAX_STEPS)
        };
        chunk_steps * self.step()
    }

    /// A dense track over lines and their slots, in which neighbouring threads stay neighbours. A few
    /// long lines lie along memory instead, where scanning them takes the fewest dispatches.
    pub fn totals_track(self, shape: &[usize]) -> Track {
        let axis = shape.len() - 1;
        let is_rows = self.is_rows || (shape[axis] > 128 && crate::layout::elements(shape) <= 1 << 18);
        let mut track = Track::dense(shape, |other| is_rows || other != axis);
        if !is_rows {
            track.strides[axis] = shape[..axis].iter().product::<usize>() as i64;
        }
        track
    }
}

impl Lines<'_> {
    pub(super) fn walk(&self, call: &Call, joint: &Joint) -> Walk {
        let (src, dst, axis) = (self.src.dtype, self.dst.dtype, joint.rank() - 1);
        let is_common =
            src == dst || dst == widened(src) || (src.is_float() && dst.is_float()) || dst == DType::I32;
        // A few interleaved lines are too few for neighbouring threads to take one each.
        let is_interleaved = joint.stride(0, axis).abs() <= 4 && line_len(joint) >= 1024;
        Walk {
            is_rows: is_interleaved || joint.finest_axis(0).is_none_or(|finest| finest == axis),
            is_general: !is_common || call.profile.is_small(joint.elements()),
        }
    }

    /// Writes each chunk's total.
    pub(super) fn total(&self, call: &Call, walk: Walk, chunks: &Chunks) -> Result<()> {
        if !walk.is_rows {
            return self.columns(call, walk, chunks, Pass::Totals);
        }
        let (joint, slots) = (&chunks.joint, chunks.slots());
        let mut launch = self.new_launch("scan/row_totals");
        if let Some(totals) = chunks.totals {
            launch.bind(Binding::output("totals", totals, &slots, 0));
        }
        let (axis, run) =
            (joint.rank() - 1, if walk.is_general { 1 } else { 16 / self.src.dtype.size() as u32 });
        let is_backwards = run > 1 && joint.stride(1, axis) == -1 && self.src.storage.is_padded();
        let fetch = if is_backwards { Fetch::Shifted } else { self.src.fetch(joint, 1, axis, run) };
        launch.bind(Binding::input("src", self.src, joint, 1).in_runs(run, fetch));
        launch.define("UNROLL", if walk.is_general { 1u32 } else { 2 });
        launch.define("NARROW", self.is_narrow(walk));
        self.launch(call, launch, walk, chunks, chunks.count())
    }

    /// Scans each chunk, from the total before it if there are totals.
    pub(super) fn scan(&self, call: &Call, walk: Walk, chunks: &Chunks) -> Result<()> {
        if !walk.is_rows {
            return self.columns(call, walk, chunks, Pass::Scan);
        }
        let (joint, axis, slots) = (&chunks.joint, chunks.joint.rank() - 1, chunks.slots());
        let mut forwards = joint.clone();
        if joint.stride(0, axis) < 0 {
            forwards.flip(axis);
        }
        let run = self.run(walk, &forwards, axis);
        let is_reversed = run > 1 && joint.stride(0, axis) < 0;
        // Workgroup memory decides how many tiles a core works on at once.
        let is_wide = self.accumulator == DType::U64 && !self.is_narrow(walk);
        let items = (ROW_SHARE / run).min(if is_wide || walk.is_general { 4 } else { 8 });
        let tile_lines = u64::from(256 * items * run) / line_len(joint);
        let is_short = chunks.totals.is_none() && tile_lines > 1;
        let follows = |track| joint.stride(track, 0) == joint.stride(track, 1) * line_len(joint) as i64;

        let mut launch = self.new_launch("scan/rows");
        launch.bind(
            Binding::output("dst", self.dst, joint, 0).in_runs(run, self.dst.fetch(&forwards, 0, axis, run)),
        );
        launch.bind(
            Binding::input("src", self.src, joint, 1).in_runs(run, self.src.fetch(&forwards, 1, axis, run)),
        );
        if let Some(totals) = chunks.totals {
            launch.bind(Binding::input("totals", totals, &slots, 0));
        }
        launch.define("RUN", run);
        launch.define("ITEMS", items);
        launch.define("NARROW", self.is_narrow(walk));
        launch.define("REVERSED", is_reversed);
        launch.define("SHORT", is_short);
        launch.define("FLAT", is_short && !walk.is_general && joint.rank() == 2 && follows(0) && follows(1));
        let groups = if is_short { chunks.count().div_ceil(tile_lines) } else { chunks.count() };
        self.launch(call, launch, walk, chunks, groups)
    }

    fn columns(&self, call: &Call, walk: Walk, chunks: &Chunks, pass: Pass) -> Result<()> {
        let (joint, slots) = (&chunks.joint, chunks.slots());
        let inner = joint.rank() - 2;
        let run = self.run(walk, joint, inner);
        let mut launch = self.new_launch("scan/columns");
        if pass == Pass::Scan {
            launch.bind(
                Binding::output("dst", self.dst, joint, 0).in_runs(run, self.dst.fetch(joint, 0, inner, run)),
            );
        }
        if let Some(totals) = chunks.totals {
            let bind = if pass == Pass::Scan { Binding::input } else { Binding::output };
            launch.bind(bind("totals", totals, &slots, 0));
        }
        launch.bind(
            Binding::input("src", self.src, joint, 1).in_runs(run, self.src.fetch(joint, 1, inner, run)),
        );
        launch.define("RUN", run);
        launch.define("ITEMS", if walk.is_general { 4u32 } else { 8 });
        self.launch(call, launch, walk, chunks, (chunks.count() / u64::from(run)).div_ceil(256))
    }

    /// The elements in one access along `axis`: up to 16 bytes of the output, if it is made of such runs.
    fn run(&self, walk: Walk, joint: &Joint, axis: usize) -> u32 {
        let run = (16 / self.dst.dtype.size() as u32).min(8);
        if !walk.is_general && self.dst.stores_whole_runs(joint, axis, run) { run } else { 1 }
    }

    /// Whether a tile's sums fit 32 bits, though the line's need 64.
    fn is_narrow(&self, walk: Walk) -> bool {
        !walk.is_general
            && self.kind == Kind::Sum
            && self.accumulator == DType::U64
            && self.src.dtype.size() <= 2
    }

    fn new_launch<'a>(&self, template: &'static str) -> Launch<'a> {
        Launch::new(template, if self.kind == Kind::Sum { "sum" } else { "product" }, self.accumulator)
    }

    fn launch(
        &self,
        call: &Call,
        mut launch: Launch,
        walk: Walk,
        chunks: &Chunks,
        groups: u64,
    ) -> Result<()> {
        let joint = &chunks.joint;
        let axis = joint.rank() - 1;
        if walk.is_general {
            launch.generalise();
        }
        launch.param("len", line_len(joint));
        launch.param("lines", line_count(joint));
        launch.param("chunks", chunks.per_line());
        launch.param("chunk_len", chunks.len);
        launch.param("exclusive", self.exclusive.into());
        for (track, name) in ["dst_step", "src_step", "totals_step"].into_iter().enumerate() {
            launch.stride(name, joint.tracks.get(track).map_or(0, |track| track.strides[axis]));
        }
        launch.walk(joint, (0..axis).rev());
        launch.size(groups, joint.elements() * (self.src.dtype.bytes() + self.dst.dtype.bytes()));
        self_test::launch(call, &mut launch)
    }
}

impl Chunks<'_> {
    fn per_line(&self) -> u64 {
        line_len(&self.joint).div_ceil(self.len)
    }

    fn count(&self) -> u64 {
        line_count(&self.joint) * self.per_line()
    }

    /// The box of the totals, which is what must be bound for them.
    fn slots(&self) -> Joint {
        let mut slots = self.joint.with_tracks(&[self.joint.tracks.len() - 1]);
        slots.shape[self.joint.rank() - 1] = self.per_line() as usize;
        slots
    }
}
