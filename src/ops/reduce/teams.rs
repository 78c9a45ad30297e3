//! Deals lines to teams of threads. `wgsl/reduce/blocks.wgsl` is the other side of this.

use super::lines::Lines;
use crate::device::Profile;
use crate::kernel::{Launch, Place};

pub(in crate::ops) fn tune(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// The most steps that a thread takes along a line. Each adds a rounding to a float sum.
const MAX_STEPS: u64 = 32;
/// The threads that must read side by side for memory to run at its full rate.
const ABREAST: u64 = 32;

/// What a kernel reads, as far as the choice of its shape goes.
#[derive(Clone, Copy)]
pub(in crate::ops) struct Reading<'a> {
    /// The operands from 1 on.
    pub inputs: &'a [Place],
    pub is_general: bool,
    /// The most elements that one thread may take at once.
    pub most_elements: u32,
    /// A state is a vector by itself.
    pub are_states: bool,
}

#[derive(Clone, Copy)]
pub(in crate::ops) struct Teams {
    pub lanes: u32,
    /// The vectors of a line that a thread takes in one step.
    pub items: u32,
    /// The lines that a team takes side by side, apart from those in one vector.
    rows: u32,
    /// The threads of one team.
    size: u64,
    /// The vectors in one chunk of a line.
    chunk_vectors: u64,
    is_general: bool,
}

impl Reading<'_> {
    /// The elements in one access.
    fn lanes(&self, lines: &Lines) -> u32 {
        let axis = lines.lane_axis();
        let strides = || (1..=self.inputs.len()).map(|operand| lines.domain.stride(operand, axis));
        if self.is_general
            || self.are_states
            || !(strides().any(|stride| stride == 1) || strides().all(|stride| stride == 0))
        {
            return 1;
        }
        let widest = self.inputs.iter().map(|place| place.dtype.size() as u32).max().unwrap_or(4);
        let most = (16 / widest).min(1 << self.most_elements.ilog2()).min(tune("T_LANES", 16) as u32);
        let len = lines.domain.shape[axis];
        let dividing = most.min(1 << len.trailing_zeros().min(4));
        match lines.is_across {
            // Each lane is a state of its own.
            true => dividing.min(tune("T_ALANES", 4) as u32),
            false if len >= 4 * most as usize => most,
            false => dividing,
        }
    }
}

impl Teams {
    /// For a reduction. Long lines are cut into chunks, of `chunk_len` elements if that is given.
    pub fn for_totals(profile: &Profile, lines: &Lines, reading: Reading, chunk_len: Option<u64>) -> Self {
        let lanes = reading.lanes(lines);
        let wanted = if reading.is_general {
            4
        } else if lanes == 1 {
            tune("T_SITEMS", 16) as u32
        } else {
            tune("T_ITEMS", 4) as u32
        };
        let mut teams = Self::of_one(lines, reading, lanes, wanted.min(reading.most_elements / lanes));
        let whole = teams.chunk_vectors;
        let vectors = chunk_len.map_or(whole, |len| len / teams.depth(lines));
        let blocks = vectors.min(whole).div_ceil(teams.items.into());

        // Several steps share out the cost of combining a team's states, so long as threads are plenty.
        let all_blocks = teams.line_vectors(lines) * whole.div_ceil(teams.items.into());
        let steps = (all_blocks / (tune("T_PLENTY", 8192) * profile.cores())).clamp(1, tune("T_STEPS", 8));
        let (least, most) = match lines.is_across {
            true => (
                1,
                256 / (lines.domain.shape[lines.lane_axis()] as u64 / u64::from(lanes))
                    .min(tune("T_ABREAST", ABREAST)),
            ),
            false => (blocks.min(tune("T_LEAST", ABREAST)), 256),
        };
        teams.size = blocks.div_ceil(steps).clamp(least, most);
        if teams.size > ABREAST && !lines.is_across {
            teams.size = teams.size.next_power_of_two();
        }
        // Another dispatch takes as long as some eight steps.
        let is_busy = teams.line_vectors(lines) * teams.size >= 2048 * profile.cores();
        let most_steps = if is_busy { MAX_STEPS } else { 8 };
        teams.chunk_vectors = match chunk_len {
            Some(_) => {
                teams.size = teams.size.max(blocks.div_ceil(MAX_STEPS).min(256));
                vectors
            }
            None if blocks <= teams.size * most_steps => whole,
            None => teams.size * steps.max(2) * u64::from(teams.items),
        };
        teams
    }

    /// For a kernel that keeps whole lines in registers and writes them to `dst`, if they fit.
    pub fn holding_lines(lines: &Lines, reading: Reading, dst: Place) -> Option<Self> {
        let (axis, mut lanes) = (lines.lane_axis(), reading.lanes(lines).min(16 / dst.dtype.size() as u32));
        while lanes > 1 && !dst.stores_whole_vectors(&lines.domain, axis, lanes) {
            lanes /= 2;
        }
        let lanes = if u64::from(lanes) * dst.dtype.bytes() < 4 { 1 } else { lanes };
        // Fewer than 64 bytes side by side would read memory more slowly than two passes do.
        let width = lines.domain.shape[axis] as u64 / u64::from(lanes);
        let abreast =
            if lines.is_across { (64 / (u64::from(lanes) * dst.dtype.bytes())).min(width) } else { 1 };
        let most_items = if reading.is_general { 4 } else { (reading.most_elements / lanes).min(32) };
        let usual = if reading.is_general {
            4
        } else if lanes == 1 {
            tune("N_SITEMS", 8) as u32
        } else {
            tune("N_ITEMS", 4) as u32
        };
        let candidates = (usual.min(most_items).ilog2()..=most_items.ilog2()).filter_map(|log| {
            let teams = Self::of_one(lines, reading, lanes, 1 << log);
            let size = teams.chunk_vectors.div_ceil(teams.items.into());
            (size <= 256 / abreast).then_some(Self { size, ..teams })
        });
        // A team of 129 would leave half the threads idle.
        candidates.clone().find(|teams| 256 % teams.size <= 64).or(candidates.clone().next())
    }

    /// Teams of one thread, which takes up to `most_items` vectors at once.
    fn of_one(lines: &Lines, reading: Reading, lanes: u32, most_items: u32) -> Self {
        let is_general = reading.is_general;
        let mut teams =
            Self { lanes, items: 1 << most_items.ilog2(), rows: 1, size: 1, chunk_vectors: 0, is_general };
        teams.chunk_vectors = teams.vectors(lines);
        if !is_general {
            let items =
                teams.chunk_vectors.next_power_of_two().min(teams.items.into()).min(tune("T_MOST", 64))
                    as u32;
            (teams.items, teams.rows) = (items, (teams.items / items).min(tune("T_ROWS", 4) as u32));
        }
        teams
    }

    /// The elements of one line in a vector.
    fn depth(&self, lines: &Lines) -> u64 {
        if lines.is_across { 1 } else { self.lanes.into() }
    }

    fn line_vectors(&self, lines: &Lines) -> u64 {
        lines.count() * self.depth(lines) / u64::from(self.lanes)
    }

    fn row_len(lines: &Lines) -> u64 {
        lines.domain.shape[lines.domain.rank() - 1] as u64
    }

    fn row_vectors(&self, lines: &Lines) -> u64 {
        Self::row_len(lines).div_ceil(self.depth(lines))
    }

    fn vectors(&self, lines: &Lines) -> u64 {
        lines.len() / Self::row_len(lines) * self.row_vectors(lines)
    }

    pub fn chunks(&self, lines: &Lines) -> u64 {
        self.vectors(lines).div_ceil(self.chunk_vectors)
    }

    /// Gives `launch`, which has all its operands, its shape and its axes. `cost` is that of one element.
    pub fn define(&self, launch: &mut Launch, lines: &Lines, cost: u64) {
        let (domain, teams, depth) = (&lines.domain, 256 / self.size, self.depth(lines));
        if self.is_general {
            launch.generalise();
        }
        launch.define("ITEMS", self.items);
        launch.define("ROWS", self.rows);
        launch.define("BLOCK", self.items * depth as u32);
        launch.define("ACROSS", lines.is_across && self.lanes > 1);
        launch.define("NESTED", self.is_general || domain.rank() > lines.kept + 1);
        launch.define("RAGGED", !Self::row_len(lines).is_multiple_of(depth));
        launch.param("lines", self.line_vectors(lines));
        launch.param("vectors", self.vectors(lines));
        launch.param("row_vectors", self.row_vectors(lines));
        launch.param("chunks", self.chunks(lines));
        launch.param("chunk_vectors", self.chunk_vectors);
        launch.param("teams", teams);
        launch.param("team_size", self.size);
        launch.param("alternates", lines.is_across.into());
        launch.param("per_run", (1u64 << 16).div_ceil(if lines.is_across { teams } else { self.size }));
        launch.param("all_axes", domain.rank() as u64);
        launch.walk(domain, (0..lines.kept).rev());
        (lines.kept..domain.rank()).rev().for_each(|axis| launch.append_axis(domain, axis));
        let items = self.line_vectors(lines) * self.chunks(lines);
        launch.size(items.div_ceil(teams * u64::from(self.rows)), domain.elements().saturating_mul(cost));
    }
}
