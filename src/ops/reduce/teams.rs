//! Assigns lines to teams of threads, and shapes their tiles. `wgsl/reduce/fragments.wgsl` is the kernel's side.

use super::{Fold, Lines, Rule};
use crate::device::Profile;
use crate::device::thresholds::reduce::*;
use crate::kernel::{Binding, Count, Fetch, Launch, Place, fields};

fields! {
    struct TeamOptions {
        lanes: u32, items: u32, rows: u32, fragment: u32, mask_run: u32,
        across: bool, nested: bool, ragged: bool, whole_middle: bool, anchored: bool, tails: bool,
    }
    struct TeamParams {
        lines: Count, vectors: Count, row_vectors: Count, chunks: Count, chunk_vectors: Count, all_axes: Count,
        members: MemberParams,
    }
    /// How a workgroup's threads form teams; see `wgsl/common/workgroup_reduce.wgsl`.
    struct MemberParams { teams: Count, team_size: Count, interleave: Count, interleave_reciprocal: Count, team_size_reciprocal: Count }
}

impl MemberParams {
    pub fn new(team_size: u64, interleave: u64) -> Self {
        Self {
            teams: 256 / (team_size * interleave) * interleave,
            team_size,
            interleave,
            interleave_reciprocal: (1u64 << 16).div_ceil(interleave),
            team_size_reciprocal: (1u64 << 16).div_ceil(team_size),
        }
    }
}

/// The vectors that a thread may take at once. Each count is a kernel of its own.
const ITEM_COUNTS: [u32; 11] = [1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32];

/// What a kernel reads, as far as the choice of its shape goes.
#[derive(Clone, Copy)]
pub(in crate::ops) struct Reading<'a> {
    pub fold: Fold<'a>,
    pub profile: &'a Profile,
    pub lines: &'a Lines,
    pub is_general: bool,
    /// The most elements that one thread may take at once.
    pub most_elements: u32,
}

#[derive(Clone, Copy)]
pub(in crate::ops) struct Teams {
    pub lanes: u32,
    /// If rows start inside vectors: the operand whose aligned vectors are the kernel's.
    pub anchor: Option<usize>,
    /// The vectors of a line that a thread takes in one step.
    items: u32,
    /// The lines that a team takes side by side, apart from those in one vector.
    rows: u32,
    /// The threads of one team.
    size: u64,
    /// If lines run across memory in rows of only a few vectors, that number. So many teams are then interleaved, and
    /// neighbouring threads read several whole rows at once.
    short_row_width: Option<u64>,
    /// The vectors in one chunk of a line.
    chunk_vectors: u64,
    pub(super) is_general: bool,
}

impl Reading<'_> {
    /// The elements in one access. A short row takes a number that divides it.
    fn lanes(&self) -> u32 {
        let (lines, inputs, axis) = (self.lines, self.fold.inputs, self.lines.lane_axis());
        let strides = || (1..=inputs.len()).map(|operand| lines.domain.stride(operand, axis));
        let has_vectors = strides().any(|stride| stride == 1) || strides().all(|stride| stride == 0);
        // A state is a vector by itself.
        if self.is_general || self.fold.formula.is_none() || !has_vectors {
            return 1;
        }
        let widest = inputs.iter().map(|place| place.dtype.size() as u32).max().unwrap_or(4);
        let most = (16 / widest).min(1 << self.most_elements.ilog2());
        let len = lines.domain.shape[axis];
        let dividing = most.min(1 << len.trailing_zeros().min(4));
        match lines.is_across {
            true => dividing.min(MAX_LANES_ACROSS * if widest == 1 { 2 } else { 1 }),
            false if len >= MIN_RAGGED_VECTORS * most as usize => most,
            false => dividing,
        }
    }
}

impl Teams {
    /// For a reduction. Long lines are cut into chunks, of exactly `chunk_len` elements if that is given.
    pub fn for_totals(reading: Reading, chunk_len: Option<u64>) -> Self {
        let Reading { fold: Fold { monoid, inputs, .. }, profile, lines, .. } = reading;
        let (lanes, axis) = (reading.lanes(), lines.lane_axis());
        let starts_anywhere = inputs[0].fetch(&lines.domain, 1, axis, lanes) == Fetch::Shifted;
        let anchor = (starts_anywhere && !lines.is_across && chunk_len.is_none()).then_some(1);
        let usual = match lines.len().div_ceil(lanes.into()) {
            _ if lines.is_across => ITEMS_ACROSS,
            _ if lanes == 1 => SCALAR_ITEMS,
            vectors if anchor.is_some() => ANCHORED_ITEMS + u32::from(vectors <= MAX_SHORT_ANCHORED_VECTORS),
            vectors if vectors <= u64::from(SHORT_LINE_ITEMS) => SHORT_LINE_ITEMS,
            _ => ITEMS,
        };
        let mut teams = Self::single_threads(reading, lanes, anchor, usual);
        let whole = teams.chunk_vectors;
        let vectors = chunk_len.map_or(whole, |len| len / teams.depth(lines));
        let fragments = vectors.min(whole).div_ceil(teams.items.into());

        let width = lines.domain.shape[axis] as u64 / u64::from(lanes);
        teams.short_row_width = (lines.is_across && width < COALESCED_THREADS).then_some(width);
        // A team is large enough for its reads to coalesce, and small enough to share a workgroup with its neighbours.
        let (least, most) = match teams.short_row_width {
            Some(width) => (COALESCED_THREADS_IN_SHORT_ROWS.div_ceil(width).min(256 / width), 256 / width),
            None if lines.is_across => (1, 256 / COALESCED_THREADS),
            None => (COALESCED_THREADS, 256),
        };
        let has_costly_states = !monoid.is_float_sum() && monoid.words() > monoid.kind.size() as u32 / 4;
        let threads_a_core = match lines.is_across {
            true => THREADS_A_CORE_ACROSS,
            false if has_costly_states => THREADS_A_CORE_WITH_COSTLY_STATES,
            false => THREADS_PER_CORE,
        };
        let all_fragments = teams.line_vectors(lines) * whole.div_ceil(teams.items.into());
        let steps = (all_fragments / (threads_a_core * profile.cores())).clamp(1, MAX_AMORTISING_STEPS);
        teams.size = fragments.div_ceil(steps).clamp(least.min(fragments), most);
        if teams.size > COALESCED_THREADS && !lines.is_across {
            teams.size = teams.size.next_power_of_two();
        }
        let steps_in_all = fragments.div_ceil(teams.size);
        if steps_in_all <= MAX_EVENED_STEPS && !lines.is_across {
            teams.size = fragments.div_ceil(steps_in_all);
        }
        if teams.short_row_width.is_some() {
            // A workgroup takes whole rows of teams, whose size is fitted to leave few threads over.
            let rows_of_teams = (most + teams.size / 2) / teams.size;
            teams.size = fragments.min(most / rows_of_teams);
        }
        let is_busy = teams.line_vectors(lines) * teams.size >= BUSY_THREADS_PER_CORE * profile.cores();
        let most_steps = if is_busy { MAX_STEPS } else { STEPS_PER_DISPATCH };
        teams.chunk_vectors = match chunk_len {
            Some(_) => {
                teams.size = teams.size.max(fragments.div_ceil(MAX_STEPS).min(256));
                teams.short_row_width = teams.short_row_width.filter(|width| width * teams.size <= 256);
                vectors
            }
            None if fragments <= teams.size * most_steps => whole,
            None => teams.size * steps.max(2) * u64::from(teams.items),
        };
        teams
    }

    /// For a kernel that keeps whole lines in registers and writes them to `dst`, if they fit.
    /// With a spare binding it stores rows that start inside vectors.
    pub fn in_registers(reading: Reading, dst: Place, has_spare_binding: bool) -> Option<Self> {
        let Reading { fold, profile, lines, .. } = reading;
        let (domain, axis) = (&lines.domain, lines.lane_axis());
        let mut lanes = reading.lanes().min(16 / dst.dtype.size() as u32);
        let has_tails = has_spare_binding
            && !lines.is_across
            && !dst.stores_whole_vectors(domain, axis, lanes)
            && domain.shape[axis] >= MIN_VECTORS_WITH_TAILS * lanes as usize
            && dst.can_store_with_tails(profile, domain, axis, lanes);
        while lanes > 1 && !has_tails && !dst.stores_whole_vectors(domain, axis, lanes) {
            lanes /= 2;
        }
        let width = domain.shape[axis] as u64 / u64::from(lanes);
        let vector_bytes = u64::from(lanes) * dst.dtype.bytes();
        let interleave = if lines.is_across { (MIN_COALESCED_BYTES / vector_bytes).min(width) } else { 1 };
        let with_items = |items| {
            let teams = Self::single_threads(reading, lanes, has_tails.then_some(0), items);
            let size = teams.chunk_vectors.div_ceil(teams.items.into());
            (size <= 256 / interleave).then_some(Self { size, ..teams })
        };
        let has_costly_total = matches!(fold.monoid.rule, Rule::Layer { .. });
        let held = match lanes {
            _ if lanes == 1 || lines.is_across || (has_costly_total && lanes == 8) => MAX_HELD_ITEMS,
            8 if has_tails => HELD_ITEMS_WITH_TAILS,
            _ => HELD_ITEMS,
        };
        // The cost of a line: a thread's work, scaled by lost occupancy and by stores of less than a sector.
        let cost = |teams: &Self| {
            let vectors = teams.items * teams.rows;
            let waste = SECTOR_BYTES as f64 / (teams.size * vector_bytes) as f64;
            let waste = if lines.is_across { 1.0 } else { waste.clamp(1.0, teams.items.into()) };
            let lines_in_group = 256 / teams.size as u32 * teams.rows;
            let work = vectors * lanes + BLOCK_REDUCTION_COST;
            f64::from(work * vectors.max(held)) * waste / f64::from(lines_in_group)
        };
        ITEM_COUNTS.into_iter().filter_map(with_items).min_by(|a, b| cost(a).total_cmp(&cost(b)))
    }

    /// Teams of one thread, which takes up to `items` vectors at once, or fewer if that evens out a short line.
    fn single_threads(reading: Reading, lanes: u32, anchor: Option<usize>, items: u32) -> Self {
        let Reading { lines, is_general, most_elements, .. } = reading;
        let most = if is_general { GENERAL_ITEMS } else { items }.min(most_elements / lanes);
        let most = ITEM_COUNTS.into_iter().rfind(|&items| items <= most).unwrap_or(1);
        let (rows, size, short_row_width, chunk_vectors) = (1, 1, None, 0);
        let mut teams =
            Self { lanes, anchor, items: most, rows, size, short_row_width, chunk_vectors, is_general };
        let vectors = teams.vectors(lines);
        teams.chunk_vectors = vectors;
        if !is_general {
            let even = vectors.div_ceil(vectors.div_ceil(most.into()));
            teams.items = ITEM_COUNTS.into_iter().find(|&items| u64::from(items) >= even).unwrap_or(most);
            teams.rows = (most.min(SHORT_LINE_ITEMS) / teams.items).clamp(1, MAX_ROWS);
        }
        teams
    }

    /// The elements of one line in a vector.
    fn depth(&self, lines: &Lines) -> u64 {
        if lines.is_across { 1 } else { self.lanes.into() }
    }

    /// The number of lines, counting those that share a vector as one.
    fn line_vectors(&self, lines: &Lines) -> u64 {
        lines.count() * self.depth(lines) / u64::from(self.lanes)
    }

    /// The most vectors that one row touches.
    fn row_vectors(&self, lines: &Lines) -> u64 {
        let lead = if self.anchor.is_some() { self.lanes - 1 } else { 0 };
        (lines.row_len() + u64::from(lead)).div_ceil(self.depth(lines))
    }

    fn vectors(&self, lines: &Lines) -> u64 {
        lines.len() / lines.row_len() * self.row_vectors(lines)
    }

    /// Whether a team takes each line in one step, in which only a thread's first and last vectors may be partial.
    fn has_whole_middle(&self, lines: &Lines) -> bool {
        let (items, whole_vectors) = (u64::from(self.items), lines.row_len() / self.depth(lines));
        items > 2
            && lines.len() == lines.row_len()
            && self.vectors(lines) <= items * self.size
            && whole_vectors >= (items - 1) * self.size
    }

    /// Whether the kernel may assume teams of one thread. A general kernel must serve teams of any size.
    pub fn are_single_threads(&self) -> bool {
        self.size == 1 && !self.is_general
    }

    pub fn chunks(&self, lines: &Lines) -> u64 {
        self.vectors(lines).div_ceil(self.chunk_vectors)
    }

    /// How the kernel reads `place`, which is this operand.
    pub fn fetch(&self, lines: &Lines, place: Place, operand: usize) -> Fetch {
        match self.anchor {
            Some(anchor) => {
                place.fetch_beside(&lines.domain, [operand, anchor], lines.lane_axis(), self.lanes)
            }
            None => place.fetch(&lines.domain, operand, lines.lane_axis(), self.lanes),
        }
    }

    /// Has the kernel read `input` in this team's vectors.
    pub fn read<'a>(&self, lines: &Lines, input: Binding<'a>) -> Binding<'a> {
        let fetch = self.fetch(lines, input.place, input.operand);
        input.vectors(self.lanes, fetch)
    }

    pub fn options(&self, lines: &Lines) -> TeamOptions {
        let depth = self.depth(lines);
        let ragged = self.anchor.is_some() || !lines.row_len().is_multiple_of(depth);
        TeamOptions {
            lanes: self.lanes,
            items: self.items,
            rows: self.rows,
            fragment: self.items * depth as u32,
            mask_run: if ragged { 1 } else { depth as u32 },
            across: lines.is_across && self.lanes > 1,
            nested: self.is_general || lines.domain.rank() > lines.kept + 1,
            ragged,
            whole_middle: ragged && self.lanes >= 8 && self.has_whole_middle(lines),
            anchored: self.anchor.is_some(),
            tails: self.anchor == Some(0),
        }
    }

    pub fn params(&self, lines: &Lines) -> TeamParams {
        let interleave = self.short_row_width.unwrap_or(if lines.is_across { 256 / self.size } else { 1 });
        TeamParams {
            lines: self.line_vectors(lines),
            vectors: self.vectors(lines),
            row_vectors: self.row_vectors(lines),
            chunks: self.chunks(lines),
            chunk_vectors: self.chunk_vectors,
            all_axes: lines.domain.rank() as u64,
            members: MemberParams::new(self.size, interleave),
        }
    }

    /// Gives `launch`, which has all its operands, its axes and its size. `cost` is that of one element.
    pub fn finish(&self, launch: &mut Launch, lines: &Lines, params: &TeamParams, cost: u64) {
        let domain = &lines.domain;
        launch.walk(domain, lines.reduced().last().into_iter().chain((0..lines.kept).rev()));
        lines.reduced().rev().skip(1).for_each(|axis| launch.append_axis(domain, axis));
        let groups = (params.lines * params.chunks).div_ceil(params.members.teams * u64::from(self.rows));
        launch.size(groups, domain.elements().saturating_mul(cost));
    }
}
