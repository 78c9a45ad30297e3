//! Chooses and launches the scan kernels.

use super::lines::Lines;
use super::{Kind, widened};
use crate::gpu::{Binding, Call, Class, Fetch, Launch, Place};
use crate::layout::{Joint, Track};
use crate::ops::elementwise::fill;
use crate::ops::self_test;
use crate::{DType, Result, Tensor};

/// The most steps that one carry is taken through: 16 in each of its two levels.
const MAX_STEPS: u64 = 256;

/// How threads move over the lines.
#[derive(Clone, Copy)]
pub(super) struct Walk {
    /// Whether lines run along memory, a workgroup to a chunk. Otherwise a thread takes a chunk.
    is_rows: bool,
    /// The elements that a thread takes in one step.
    items: u32,
    is_general: bool,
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
    /// The elements of a line that one step covers.
    pub fn step(self) -> u64 {
        u64::from(self.items) * if self.is_rows { 256 } else { 1 }
    }

    /// The length of a chunk, where no segment of a line is longer than `longest`.
    pub fn chunk_len(self, call: &Call, joint: &Joint, longest: u64) -> u64 {
        let (lines, steps, cores) = (line_count(joint), longest.div_ceil(self.step()), call.profile.cores());
        // How many chunks keep the device busy, and how many even out its last wave.
        let (enough, plenty) = if self.is_rows {
            (2 * cores, crate::knob("row_plenty", 128) * cores)
        } else {
            (crate::knob("col_enough", 384) * cores, crate::knob("col_plenty", 8192) * cores)
        };
        // Two more dispatches take as long as some eight steps.
        let chunk_steps = if steps <= 8 || (lines >= enough && steps <= MAX_STEPS) {
            steps
        } else {
            let least = if self.is_rows { 1 } else { 2 };
            (lines * steps / plenty).clamp(least, MAX_STEPS)
        };
        chunk_steps * self.step()
    }

    /// A dense track over lines and their slots, in which neighbouring threads stay neighbours.
    pub fn totals_track(self, shape: &[usize]) -> Track {
        let axis = shape.len() - 1;
        let mut track = Track::dense(shape, |other| self.is_rows || other != axis);
        if !self.is_rows {
            track.strides[axis] = shape[..axis].iter().product::<usize>() as i64;
        }
        track
    }
}

impl Lines<'_> {
    pub(super) fn walk(&self, call: &Call, joint: &Joint) -> Walk {
        let (src, dst) = (self.src.dtype, self.dst.dtype);
        let is_common =
            src == dst || dst == widened(src) || (src.is_float() && dst.is_float()) || dst == DType::I32;
        let is_general = !is_common || call.profile.is_small(joint.elements());
        let is_rows = joint.finest_axis(0).is_none_or(|axis| axis == joint.rank() - 1);
        let items = if is_general {
            3
        } else if is_rows {
            let wide = self.accumulator == DType::U64;
            let best = if call.profile.class == Class::Discrete {
                crate::knob("row_items", if wide { 7 } else { 15 }) as u32
            } else {
                7
            };
            let room = (call.profile.workgroup_bytes / self.accumulator.size() as u32 - 520) / 256;
            best.min((room - 1) | 1)
        } else {
            crate::knob("col_items", 16) as u32
        };
        Walk { is_rows, items, is_general }
    }

    /// Writes each chunk's total.
    pub(super) fn total(&self, call: &Call, walk: Walk, chunks: &Chunks) -> Result<()> {
        let (joint, slots) = (&chunks.joint, chunks.slots());
        let mut launch = self.new_launch(if walk.is_rows { "scan/row_totals" } else { "scan/columns" });
        if let Some(totals) = chunks.totals {
            launch.bind(Binding::output("totals", totals, &slots, 0));
        }
        let mut src = Binding::input("src", self.src, joint, 1);
        if !walk.is_rows {
            launch.define("ITEMS", walk.items);
        } else if walk.is_general {
            launch.define("UNROLL", 1u32);
        } else {
            let (axis, run) = (joint.rank() - 1, 16 / self.src.dtype.size() as u32);
            let is_backwards = joint.stride(1, axis) == -1 && self.src.storage.is_padded();
            src = src.in_runs(
                run,
                if is_backwards { Fetch::Shifted } else { self.src.fetch(joint, 1, axis, run) },
            );
            launch.define("UNROLL", crate::knob("totals_unroll", if run > 4 { 1 } else { 3 }) as u32);
        }
        launch.bind(src);
        self.launch(call, launch, walk, chunks, chunks.count())
    }

    /// Scans each chunk, from the total before it if there are totals.
    pub(super) fn scan(&self, call: &Call, walk: Walk, chunks: &Chunks) -> Result<()> {
        let (joint, slots) = (&chunks.joint, chunks.slots());
        let mut launch = self.new_launch(if walk.is_rows { "scan/rows" } else { "scan/columns" });
        launch.bind(Binding::output("dst", self.dst, joint, 0));
        launch.bind(Binding::input("src", self.src, joint, 1));
        if let Some(totals) = chunks.totals {
            launch.bind(Binding::input("totals", totals, &slots, 0));
        }
        launch.define("ITEMS", walk.items);
        let mut items = chunks.count();
        if walk.is_rows {
            let tile_lines = walk.step() / line_len(joint);
            let is_short = chunks.totals.is_none() && tile_lines > 1;
            let follows = |track| joint.stride(track, 0) == joint.stride(track, 1) * line_len(joint) as i64;
            launch.define("SHORT", is_short);
            launch.define(
                "FLAT",
                is_short && !walk.is_general && joint.rank() == 2 && follows(0) && follows(1),
            );
            if is_short {
                items = items.div_ceil(tile_lines);
            }
        }
        self.launch(call, launch, walk, chunks, items)
    }

    /// A helper reads tiles that their owners may have written, so the output must lie elsewhere.
    /// Apple GPUs are reported to freeze on `workgroupUniformLoad` in memory that was not zeroed.
    pub(super) fn suits_single_pass(&self, call: &Call, walk: Walk) -> bool {
        walk.is_rows
            && call.profile.class != Class::Apple
            && !walk.is_general
            && self.accumulator != DType::U64
            && !self.dst.storage.shares_memory_with(self.src.storage)
            && crate::knob("single", 1) == 1
    }

    /// Scans lines that lie in one window, reading them once. Nobody takes the first `abandoned`
    /// tiles, which is how a test shows that no workgroup depends on another.
    pub(super) fn single_pass(&self, call: &Call, walk: Walk, joint: Joint, abandoned: u64) -> Result<()> {
        let chunks = Chunks { joint, len: walk.step(), totals: None };
        let slots = line_count(&chunks.joint) * (chunks.per_line() + chunks.per_line() / 256);
        let shape = [2 + 2 * slots as usize];
        let board = Tensor::unwritten(call, &shape, DType::U32)?;
        fill(call, &board, 0)?;
        if abandoned > 0 {
            fill(call, &board.narrow(0, 0, 1)?, abandoned)?;
        }
        let words = Joint::new(&shape, [board.track(&shape)]);
        let mut launch = self.new_launch("scan/single_pass");
        launch.bind(Binding::output("dst", self.dst, &chunks.joint, 0));
        launch.bind(Binding::output("board", board.place(), &words, 0).atomic());
        launch.bind(Binding::input("src", self.src, &chunks.joint, 1));
        launch.define("ITEMS", walk.items);
        launch.define("SHORT", false);
        launch.param("polls", crate::knob("polls", 16));
        launch.param("attempts", crate::knob("attempts", 8));
        self.launch(call, launch, walk, &chunks, chunks.count() - abandoned)
    }

    fn new_launch<'a>(&self, template: &'static str) -> Launch<'a> {
        Launch::new(template, if self.kind == Kind::Sum { "sum" } else { "product" }, self.accumulator)
    }

    /// `items` counts workgroups for rows, and threads for columns.
    fn launch(&self, call: &Call, mut launch: Launch, walk: Walk, chunks: &Chunks, items: u64) -> Result<()> {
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
        let groups = if walk.is_rows { items } else { items.div_ceil(256) };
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
