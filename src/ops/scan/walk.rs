//! Chooses how threads move over a scan's lines, and how long its chunks are.

use super::lines::Lines;
use crate::DType;
use crate::kernel::Recorder;
use crate::layout::{Access, Domain, elements};

/// The most steps in a chunk. A kernel may take one in four turns, so a float sum's carry goes through up to 16
/// additions in its first level and 64 in its second.
const MAX_STEPS: u64 = 256;
/// The elements that each of a workgroup's 256 threads takes in one step.
pub(super) const THREAD_SHARE: u32 = 32;
/// The threads of a workgroup that scan large states.
pub(super) const HEAVY_SCANNERS: u32 = 64;
/// A line of fewer vectors than this would leave too many threads idle to be stored between its edges.
const MIN_EDGED_VECTORS: u64 = 192;

/// How threads move over the lines.
#[derive(Clone, Copy)]
pub(super) struct Walk {
    /// Whether a workgroup takes a chunk. Otherwise a thread does.
    pub is_rows: bool,
    pub is_general: bool,
    /// How many neighbouring lines a workgroup takes together. Above 1, they run across memory.
    pub bundle: u32,
    /// Whether lines start or end inside the output's aligned vectors, and are stored in those all the same.
    pub has_tails: bool,
    /// See [`Lines::is_heavy`].
    is_heavy: bool,
    /// How many chunks even out a core's last wave, where each is a thread's.
    plenty_of_columns: u64,
    most_steps: u64,
}

pub(super) fn line_len(domain: &Domain) -> u64 {
    domain.shape[domain.rank() - 1] as u64
}

pub(super) fn line_count(domain: &Domain) -> u64 {
    domain.elements() / line_len(domain)
}

/// The same lines, walked up the output's memory.
pub(super) fn forwards(domain: &Domain) -> Domain {
    let (mut forwards, axis) = (domain.clone(), domain.rank() - 1);
    if domain.stride(0, axis) < 0 {
        forwards.flip(axis);
    }
    forwards
}

impl Walk {
    /// The elements of a line that one step covers at most.
    pub fn step(self) -> u64 {
        match (self.is_rows, self.is_general) {
            (true, true) => 1024,
            (true, false) => u64::from(256 * THREAD_SHARE / self.bundle),
            (false, _) if self.is_heavy => 16,
            (false, _) => 8,
        }
    }

    pub fn bundles(self, domain: &Domain) -> u64 {
        line_count(domain).div_ceil(self.bundle.into())
    }

    /// The length of a chunk, where no segment of a line is longer than `longest`.
    pub fn chunk_len(self, recorder: &Recorder, domain: &Domain, longest: u64) -> u64 {
        let (bundles, steps, cores) =
            (self.bundles(domain), longest.div_ceil(self.step()), recorder.profile.cores());
        // How many chunks keep the device busy, how many even out its last wave, and their fewest steps.
        let (enough, plenty, least_steps) = match (self.is_rows, self.is_heavy) {
            (true, _) => (2 * cores, 250 * cores, 1),
            (false, false) => (640 * cores, self.plenty_of_columns * cores, 4),
            (false, true) => (128 * cores, self.plenty_of_columns * cores, 8),
        };
        // Two more dispatches take as long as some eight steps.
        if steps <= 8 || (bundles >= enough && steps <= self.most_steps) {
            return steps * self.step();
        }
        let chunk_steps = (bundles * steps / plenty).clamp(least_steps, self.most_steps);
        // A chunk that starts inside a vector would otherwise take one more turn.
        chunk_steps * self.step() - if self.has_tails { 16 } else { 0 }
    }

    /// A dense access over lines and their slots, in which neighbouring threads stay neighbours. A few
    /// long lines lie along memory instead, where scanning them takes the fewest dispatches.
    pub fn totals_access(self, shape: &[usize]) -> Access {
        let axis = shape.len() - 1;
        let is_along =
            (self.is_rows && self.bundle == 1) || (shape[axis] > 128 && elements(shape) <= 1 << 18);
        let mut access = Access::dense(shape, |other| is_along || other != axis);
        if !is_along {
            access.strides[axis] = shape[..axis].iter().product::<usize>() as i64;
        }
        access
    }
}

impl Lines<'_> {
    pub(super) fn walk(&self, recorder: &Recorder, domain: &Domain) -> Walk {
        let (src, dst, axis) = (self.inputs[0].dtype, self.dst.dtype, domain.rank() - 1);
        let is_common =
            src == dst || dst == src.widened() || (src.is_float() && dst.is_float()) || dst == DType::I32;
        let is_along = domain.finest_axis(0).is_none_or(|finest| finest == axis);
        // Segments halve a tile, and so double the turns in a step.
        let most_steps =
            if self.monoid.is_monotone && self.monoid.has_segments { MAX_STEPS / 2 } else { MAX_STEPS };
        let walk = Walk {
            is_rows: is_along,
            is_general: false,
            bundle: 1,
            has_tails: false,
            is_heavy: self.is_heavy(),
            // A float sum leaves 16 bytes for each chunk, so its chunks are longer, and more so for narrow elements.
            plenty_of_columns: if self.monoid.is_monotone { 2048 * src.bytes() } else { 32768 },
            most_steps,
        };
        if recorder.profile.is_general(domain.elements(), is_common) {
            // A few interleaved lines are too few for neighbouring threads to take one each.
            let abreast = domain.stride(0, axis).unsigned_abs() * dst.bytes() / self.result_bytes();
            return Walk {
                is_rows: is_along || (abreast <= 4 && line_len(domain) >= 1024),
                is_general: true,
                ..walk
            };
        }
        let bundle = if is_along { 1 } else { self.bundle(recorder, domain) };
        let (forwards, lanes) = (forwards(domain), self.most_lanes());
        let has_tails = is_along
            && line_len(domain) >= MIN_EDGED_VECTORS * u64::from(lanes)
            && !self.dst.stores_whole_vectors(&forwards, axis, lanes)
            && self.dst.can_store_with_tails(&recorder.profile, &forwards, axis, lanes)
            && self.inputs.len() + 3 <= recorder.profile.storage_bindings as usize;
        Walk { is_rows: is_along || bundle > 1, bundle, has_tails, ..walk }
    }

    /// How many lines that run across memory a workgroup should take together. 1 leaves each to a thread,
    /// which is quicker for short lines, and for narrow elements that it can take in vectors.
    fn bundle(&self, recorder: &Recorder, domain: &Domain) -> u32 {
        let (inner, len, lines) = (domain.rank() - 2, line_len(domain), line_count(domain));
        let (width, size) = (domain.shape[inner] as u64, self.result_bytes());
        let are_few_abreast = width * size < 64
            || (width <= 32 && !self.dst.stores_whole_vectors(domain, inner, self.most_lanes()));
        // The most lines that leave enough workgroups for one pass. Thin bundles read memory poorly.
        let most = 1 << (lines / (2 * recorder.profile.cores())).max(1).ilog2();
        let takes_one_pass =
            !self.is_heavy() && size >= 4 && len >= 128 && most >= if len <= 1 << 14 { 8 } else { 16 };
        if len < 8 || !(are_few_abreast || takes_one_pass) {
            return 1;
        }
        // Short lines fill a tile only in greater numbers.
        let for_tile = (4096 / len).next_power_of_two().min(if len <= 16 && !self.is_heavy() {
            128
        } else {
            HEAVY_SCANNERS.into()
        });
        let wanted = width.next_power_of_two().min(32).max(for_tile).min(lines.next_power_of_two());
        (if takes_one_pass { wanted.min(most) } else { wanted }) as u32
    }

    /// The elements in one access: up to 16 bytes of the output, or four where each vector's state is costly.
    pub(super) fn most_lanes(&self) -> u32 {
        let least = if self.is_heavy() { 4 } else { 1 };
        if self.merges { 1 } else { (16 / self.dst.dtype.size() as u32).clamp(least, 8) }
    }

    /// The elements in one access along `axis`.
    pub(super) fn lanes(&self, walk: Walk, domain: &Domain, axis: usize) -> u32 {
        let lanes = self.most_lanes();
        let is_whole =
            !walk.is_general && walk.bundle == 1 && self.dst.stores_whole_vectors(domain, axis, lanes);
        if is_whole || walk.has_tails { lanes } else { 1 }
    }
}
