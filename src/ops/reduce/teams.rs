//! Deals lines to teams of threads. `wgsl/reduce/blocks.wgsl` is the other side of this.

use super::lines::Lines;
use crate::device::Profile;
use crate::kernel::{Binding, Count, Fetch, Launch, Place, fields};

fields! {
    struct TeamOptions {
        lanes: u32, items: u32, rows: u32, block: u32, run: u32,
        across: bool, nested: bool, ragged: bool, whole_middle: bool, anchored: bool, tails: bool,
    }
    struct TeamParams {
        lines: Count, vectors: Count, row_vectors: Count, chunks: Count, chunk_vectors: Count, all_axes: Count,
        teams: Count, team_size: Count, abreast: Count, per_abreast: Count, per_team: Count,
    }
}

/// The most steps that a thread takes along a line. Each adds a rounding to a float sum.
const MAX_STEPS: u64 = 32;
/// The threads that must read side by side for memory to run at its full rate.
const ABREAST: u64 = 32;
/// The same where a line's rows follow one another, so that later reads find the rest in the cache.
const ABREAST_IN_NARROW_ROWS: u64 = 8;
/// The vectors that a thread may take at once. Each count is a kernel of its own.
const ITEMS: [u32; 11] = [1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32];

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
    /// Whether combining two states takes more than an instruction or two.
    pub has_costly_states: bool,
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
    /// If lines run across memory in rows of a few vectors: that number. Neighbouring threads then go to as many teams
    /// in turn, and so read several whole rows at once.
    narrow_width: Option<u64>,
    /// The vectors in one chunk of a line.
    chunk_vectors: u64,
    is_general: bool,
}

impl Reading<'_> {
    /// The elements in one access. A short row takes a number that divides it.
    fn lanes(&self, lines: &Lines) -> u32 {
        let axis = lines.lane_axis();
        let strides = || (1..=self.inputs.len()).map(|operand| lines.domain.stride(operand, axis));
        let has_vectors = strides().any(|stride| stride == 1) || strides().all(|stride| stride == 0);
        if self.is_general || self.are_states || !has_vectors {
            return 1;
        }
        let widest = self.inputs.iter().map(|place| place.dtype.size() as u32).max().unwrap_or(4);
        let most = (16 / widest).min(1 << self.most_elements.ilog2());
        let len = lines.domain.shape[axis];
        let dividing = most.min(1 << len.trailing_zeros().min(4));
        match lines.is_across {
            // Each lane is a state of its own.
            true => dividing.min(if widest == 1 { 8 } else { 4 }),
            false if len >= 4 * most as usize => most,
            false => dividing,
        }
    }
}

impl Teams {
    /// For a reduction. Long lines are cut into chunks, of exactly `chunk_len` elements if that is given.
    pub fn for_totals(profile: &Profile, lines: &Lines, reading: Reading, chunk_len: Option<u64>) -> Self {
        let (lanes, axis) = (reading.lanes(lines), lines.lane_axis());
        let starts_anywhere = reading.inputs[0].fetch(&lines.domain, 1, axis, lanes) == Fetch::Shifted;
        let anchor = (starts_anywhere && !lines.is_across && chunk_len.is_none()).then_some(1);
        let len_in_vectors = lines.len().div_ceil(lanes.into());
        let usual = match (lanes, len_in_vectors) {
            _ if lines.is_across => 8,
            (1, _) => 12,
            // A mask for each lane takes registers too.
            (_, ..=256) if anchor.is_some() => 3,
            _ if anchor.is_some() => 2,
            (_, ..=6) => 6,
            _ => 4,
        };
        let mut teams = Self::of_one(lines, reading, lanes, anchor, usual);
        let whole = teams.chunk_vectors;
        let vectors = chunk_len.map_or(whole, |len| len / teams.depth(lines));
        let blocks = vectors.min(whole).div_ceil(teams.items.into());

        // Several steps share out the cost of combining a team's states, so long as threads are plenty.
        let all_blocks = teams.line_vectors(lines) * whole.div_ceil(teams.items.into());
        let width = lines.domain.shape[axis] as u64 / u64::from(lanes);
        let (least, most, plenty) = match lines.is_across {
            true if width < ABREAST => {
                (blocks.min(ABREAST_IN_NARROW_ROWS.div_ceil(width)).min(256 / width), 256 / width, 2048)
            }
            true => (1, 256 / ABREAST, 2048),
            false => (blocks.min(ABREAST), 256, if reading.has_costly_states { 4096 } else { 8192 }),
        };
        let steps = (all_blocks / (plenty * profile.cores())).clamp(1, 16);
        teams.size = blocks.div_ceil(steps).clamp(least, most);
        if teams.size > ABREAST && !lines.is_across {
            teams.size = teams.size.next_power_of_two();
        }
        teams.narrow_width = (lines.is_across && width < ABREAST).then_some(width);
        let steps_in_all = blocks.div_ceil(teams.size);
        if steps_in_all <= 4 && !lines.is_across {
            // A last step would otherwise leave most of the team idle.
            teams.size = blocks.div_ceil(steps_in_all);
        }
        if teams.narrow_width.is_some() {
            // A workgroup takes whole rows of teams, whose size is fitted to leave few threads over.
            let rows_of_teams = (most + teams.size / 2) / teams.size;
            teams.size = blocks.min(most / rows_of_teams);
        }
        // Another dispatch takes as long as some eight steps.
        let is_busy = teams.line_vectors(lines) * teams.size >= 2048 * profile.cores();
        let most_steps = if is_busy { MAX_STEPS } else { 8 };
        teams.chunk_vectors = match chunk_len {
            Some(_) => {
                teams.size = teams.size.max(blocks.div_ceil(MAX_STEPS).min(256));
                teams.narrow_width = teams.narrow_width.filter(|width| width * teams.size <= 256);
                vectors
            }
            None if blocks <= teams.size * most_steps => whole,
            None => teams.size * steps.max(2) * u64::from(teams.items),
        };
        teams
    }

    /// For a kernel that keeps whole lines in registers and writes them to `dst`, if they fit.
    /// With a spare binding it stores rows that start inside vectors.
    pub fn holding_lines(
        profile: &Profile,
        lines: &Lines,
        reading: Reading,
        dst: Place,
        has_spare_binding: bool,
        has_costly_total: bool,
    ) -> Option<Self> {
        let (domain, axis) = (&lines.domain, lines.lane_axis());
        let mut lanes = reading.lanes(lines).min(16 / dst.dtype.size() as u32);
        let has_tails = has_spare_binding
            && !lines.is_across
            && !dst.stores_whole_vectors(domain, axis, lanes)
            && domain.shape[axis] >= 16 * lanes as usize
            && dst.can_store_with_tails(profile, domain, axis, lanes);
        while lanes > 1 && !has_tails && !dst.stores_whole_vectors(domain, axis, lanes) {
            lanes /= 2;
        }
        // Fewer than 64 bytes side by side would read memory more slowly than two passes do.
        let width = domain.shape[axis] as u64 / u64::from(lanes);
        let abreast =
            if lines.is_across { (64 / (u64::from(lanes) * dst.dtype.bytes())).min(width) } else { 1 };
        let with_items = |items| {
            let teams = Self::of_one(lines, reading, lanes, has_tails.then_some(0), items);
            let size = teams.chunk_vectors.div_ceil(teams.items.into());
            (size <= 256 / abreast).then_some(Self { size, ..teams })
        };
        // A thread pays for its part in the team's total, and a core holds fewer of those that take more than
        // a few vectors. A team's store of less than a sector costs as much as a whole one.
        let few = match lanes {
            _ if lanes == 1 || lines.is_across || (has_costly_total && lanes == 8) => 8,
            // Only two of them pay for masks.
            8 if has_tails => 5,
            _ => 4,
        };
        let cost = |teams: &Self| {
            let vectors = teams.items * teams.rows;
            let stored = (teams.size * u64::from(lanes) * dst.dtype.bytes()) as f64;
            let waste = if lines.is_across { 1.0 } else { (32.0 / stored).clamp(1.0, teams.items.into()) };
            let lines_in_group = 256 / teams.size as u32 * teams.rows;
            f64::from((vectors * lanes + 16) * vectors.max(few)) * waste / f64::from(lines_in_group)
        };
        ITEMS.into_iter().filter_map(with_items).min_by(|a, b| cost(a).total_cmp(&cost(b)))
    }

    /// Teams of one thread, which takes up to `items` vectors at once, or fewer if that evens out a short line.
    fn of_one(lines: &Lines, reading: Reading, lanes: u32, anchor: Option<usize>, items: u32) -> Self {
        let is_general = reading.is_general;
        let most = if is_general { 4 } else { items }.min(reading.most_elements / lanes);
        let most = ITEMS.into_iter().rfind(|&items| items <= most).unwrap_or(1);
        let mut teams = Self {
            lanes,
            anchor,
            items: most,
            rows: 1,
            size: 1,
            narrow_width: None,
            chunk_vectors: 0,
            is_general,
        };
        let vectors = teams.vectors(lines);
        teams.chunk_vectors = vectors;
        if !is_general {
            let even = vectors.div_ceil(vectors.div_ceil(most.into()));
            teams.items = ITEMS.into_iter().find(|&items| u64::from(items) >= even).unwrap_or(most);
            teams.rows = (most.min(6) / teams.items).clamp(1, 4);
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

    /// A general kernel serves teams of any size.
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
            block: self.items * depth as u32,
            run: if ragged { 1 } else { depth as u32 },
            across: lines.is_across && self.lanes > 1,
            nested: self.is_general || lines.domain.rank() > lines.kept + 1,
            ragged,
            whole_middle: ragged && self.lanes >= 8 && self.has_whole_middle(lines),
            anchored: self.anchor.is_some(),
            tails: self.anchor == Some(0),
        }
    }

    pub fn params(&self, lines: &Lines) -> TeamParams {
        let abreast = self.narrow_width.unwrap_or(if lines.is_across { 256 / self.size } else { 1 });
        TeamParams {
            lines: self.line_vectors(lines),
            vectors: self.vectors(lines),
            row_vectors: self.row_vectors(lines),
            chunks: self.chunks(lines),
            chunk_vectors: self.chunk_vectors,
            all_axes: lines.domain.rank() as u64,
            teams: 256 / (self.size * abreast) * abreast,
            team_size: self.size,
            abreast,
            per_abreast: (1u64 << 16).div_ceil(abreast),
            per_team: (1u64 << 16).div_ceil(self.size),
        }
    }

    /// Gives `launch`, which has all its operands, its axes and its size. `cost` is that of one element.
    pub fn finish(&self, launch: &mut Launch, lines: &Lines, params: &TeamParams, cost: u64) {
        if self.is_general {
            launch.generalise();
        }
        let domain = &lines.domain;
        launch.walk(domain, lines.reduced().last().into_iter().chain((0..lines.kept).rev()));
        lines.reduced().rev().skip(1).for_each(|axis| launch.append_axis(domain, axis));
        let groups = (params.lines * params.chunks).div_ceil(params.teams * u64::from(self.rows));
        launch.size(groups, domain.elements().saturating_mul(cost));
    }
}
