//! Attention as plain data, how it is cut into pieces that fit the device, and which kernel takes each.

use std::ops::Range;

use smallvec::SmallVec;

use crate::Result;
use crate::device::thresholds::attention::{MAX_BATCH_AXES, MAX_DEPTH, MIN_PIECE_ROWS};
use crate::formula::{Formula, Fused};
use crate::kernel::{Place, Recorder};
use crate::layout::{Access, Domain, elements};
use crate::plan::{Space, cut_for_windows, fits, split};

/// The axes that follow those of the batch. The key heads belong to the batch, and `HEADS` has those that share one.
pub(super) const HEADS: usize = 0;
pub(super) const QUERIES: usize = 1;
pub(super) const KEYS: usize = 2;
pub(super) const DEPTH: usize = 3;
pub(super) const VALUES: usize = 4;
const OWN_AXES: usize = 5;

/// The most keys in one piece. Kernels hold positions in 31 bits, and windows do not bound an axis that is broadcast.
const MAX_KEYS: u64 = 1 << 28;

/// The operands that follow the inputs of the formula.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// There is no q or k where the depth is 0, or where the formula reads stored scores.
    Q,
    K,
    V,
    Lengths,
    /// Where the output is a partial result, each row's peak and total.
    Statistics,
}

impl Role {
    pub const ALL: [Self; 5] = [Self::Q, Self::K, Self::V, Self::Lengths, Self::Statistics];

    /// The last axis of q, k or v.
    pub fn inner(self) -> usize {
        if self == Self::V { VALUES } else { DEPTH }
    }
}

/// Which keys a piece's queries see. Each field but the first is a position among the piece's keys, once the length
/// has been added to it.
#[derive(Clone, Copy)]
pub(super) struct Sight {
    /// All the keys of the call, which is the length where none is given.
    pub capacity: i64,
    /// The end of the keys that count.
    pub keys_end: i64,
    /// The keys that the first query sees. Each later query sees one further on.
    pub window_first: i64,
    pub window_end: i64,
}

impl Sight {
    /// Further than any key, with room left to add a length and a position.
    const FAR: i64 = 1 << 61;

    pub fn new([queries, keys]: [usize; 2], is_causal: bool, window: Option<usize>) -> Self {
        let window_end = if is_causal { 1 - queries as i64 } else { Self::FAR };
        let window_first = window.map_or(-Self::FAR, |keys| window_end - (keys as u64).min(1 << 60) as i64);
        Self { capacity: keys as i64, keys_end: 0, window_first, window_end }
    }

    /// The same, for a piece that starts at this query and key.
    fn from(self, [query, key]: [usize; 2]) -> Self {
        let (key, shift) = (key as i64, query as i64 - key as i64);
        let (window_first, window_end) = (self.window_first + shift, self.window_end + shift);
        Self { keys_end: self.keys_end - key, window_first, window_end, ..self }
    }

    /// The most keys that so many neighbouring queries see between them.
    pub fn span(self, queries: u64) -> u64 {
        self.window_end.abs_diff(self.window_first) + queries - 1
    }
}

/// `dst = softmax(score(q·k)) @ v`.
#[derive(Clone)]
pub(super) struct Problem<'a> {
    pub dst: Place,
    pub inputs: SmallVec<[Place; 2]>,
    pub roles: [Option<Place>; Role::ALL.len()],
    /// It has an access for the output, for each of `inputs`, and for each role.
    pub domain: Domain,
    /// Its first argument is a dot product, and the rest are `inputs`.
    pub score: &'a Formula,
    /// Which of `inputs` is the mask.
    pub mask: Option<usize>,
    /// A score's weight is 2 to the power of this times the score.
    pub rate: f32,
    pub sight: Sight,
    /// The largest finite value of v's dtype.
    pub largest: f32,
    pub forced: Option<[u32; 2]>,
}

impl Problem<'_> {
    /// Where `HEADS` or one of the others lies in the domain.
    pub fn axis(&self, own: usize) -> usize {
        self.domain.rank() - OWN_AXES + own
    }

    pub fn len(&self, own: usize) -> u64 {
        self.domain.shape[self.axis(own)] as u64
    }

    /// How many sets of keys there are.
    pub fn items(&self) -> u64 {
        elements(&self.domain.shape[..self.axis(HEADS)])
    }

    /// The rows that read each set of keys.
    pub fn rows(&self) -> u64 {
        self.len(HEADS) * self.len(QUERIES)
    }

    /// Which of the domain's accesses a role has.
    pub fn operand(&self, role: Role) -> usize {
        1 + self.inputs.len() + role as usize
    }

    pub fn place(&self, role: Role) -> Option<Place> {
        self.roles[role as usize]
    }

    pub fn set(&mut self, role: Role, operand: Option<(Place, Access)>) {
        let ((place, access), index) = (operand.unzip(), self.operand(role));
        self.roles[role as usize] = place;
        self.domain.accesses[index] = access.unwrap_or(Access::still(self.domain.rank()));
    }

    pub fn fused(&self) -> Fused<'_> {
        Fused::new(self.score, &self.inputs)
    }

    pub fn narrowed(&self, axis: usize, range: Range<usize>) -> Self {
        let start = [QUERIES, KEYS].map(|own| if axis == self.axis(own) { range.start } else { 0 });
        Self { domain: self.domain.narrowed(axis, range), sight: self.sight.from(start), ..self.clone() }
    }

    /// Drops the keys that no query can see at any length. One is always left, since a domain is never empty.
    fn without_unseen_keys(self) -> Self {
        let (Sight { capacity, window_first, window_end, .. }, keys) = (self.sight, self.len(KEYS) as i64);
        let end = (capacity + window_end + self.len(QUERIES) as i64 - 1).clamp(1, keys);
        let shortest = if self.place(Role::Lengths).is_some() { 0 } else { capacity };
        // A round start leaves the vectors of a mask aligned.
        let first = (shortest + window_first).clamp(0, end - 1) / 64 * 64;
        if (first, end) == (0, keys) {
            self
        } else {
            self.narrowed(self.axis(KEYS), first as usize..end as usize)
        }
    }

    fn spaces(&self, recorder: &Recorder) -> SmallVec<[Space; 8]> {
        // A role that is not filled never moves, and so fits any space.
        let roles = self.roles.iter().map(|place| place.as_ref().unwrap_or(&self.dst));
        [&self.dst]
            .into_iter()
            .chain(&self.inputs)
            .chain(roles)
            .map(|place| place.space(&recorder.profile))
            .collect()
    }

    pub fn record(mut self, recorder: &Recorder) -> Result<()> {
        self.domain.simplify(OWN_AXES);
        let whole = self.without_unseen_keys();
        let (spaces, held) = (whole.spaces(recorder), [KEYS, DEPTH].map(|own| whole.axis(own)));
        if fits(&whole.domain, &spaces) {
            return whole.record_piece(recorder);
        }
        let pieces = || split(whole.domain.clone(), &spaces).holding(held);
        recorder.admit(pieces())?;
        pieces().try_for_each(|piece| {
            let sight = whole.sight.from([piece.start[whole.axis(QUERIES)], 0]);
            let part = Self { domain: piece.domain, sight, ..whole.clone() }.without_unseen_keys();
            let keys = part.len(KEYS) as usize;
            match cut_for_windows(&part.domain, &spaces) {
                // Halving keeps the tree of merges shallow, where a window holds only a few of the keys.
                Some((axis, len)) if axis == held[0] => {
                    part.record_key_cut(recorder, if 4 * len >= keys { len } else { keys / 2 })
                }
                Some((axis, _)) if axis == held[1] && part.len(DEPTH) > MAX_DEPTH => {
                    part.record_through_scores(recorder)
                }
                // One row of q or k lies in several windows, as in a large transposed tensor.
                Some((axis, _)) if axis == held[1] => {
                    let q = part.operand(Role::Q);
                    let q_fits = spaces[q].window_of(part.domain.reach(q)).is_some();
                    part.record_packed(recorder, if q_fits { Role::K } else { Role::Q })
                }
                _ => part.record(recorder),
            }
        })
    }

    /// Chooses the kernel for a piece whose operands each lie in one window.
    fn record_piece(&self, recorder: &Recorder) -> Result<()> {
        if self.axis(HEADS) > MAX_BATCH_AXES {
            return self.record_halves(recorder, 0..1);
        }
        if self.len(KEYS) > MAX_KEYS {
            return self.record_key_halves(recorder);
        }
        if self.len(DEPTH) > MAX_DEPTH {
            return self.record_through_scores(recorder);
        }
        let recorded = self.record_decode(recorder).or_else(|| self.record_cooperative(recorder));
        recorded
            .or_else(|| self.record_tiled(recorder))
            .unwrap_or_else(|| self.record_through_scores(recorder))
    }

    /// Records the two halves of the longest of `axes`, or of the values if those are all of length 1.
    pub fn record_halves(&self, recorder: &Recorder, axes: Range<usize>) -> Result<()> {
        let halves = self.domain.halves(axes).or_else(|| self.domain.halves([self.axis(VALUES)].into_iter()));
        let [first, second] = halves.ok_or_else(|| recorder.broke("one result's scratch fits its bound"))?;
        let queries = self.axis(QUERIES);
        let later = self.sight.from([self.domain.shape[queries] - second.shape[queries], 0]);
        [(first, self.sight), (second, later)]
            .into_iter()
            .try_for_each(|(domain, sight)| Self { domain, sight, ..self.clone() }.record(recorder))
    }

    /// Records in two halves a piece whose scratch, which grows with its rows and its keys, would be too large.
    pub fn record_smaller(&self, recorder: &Recorder) -> Result<()> {
        if self.items() * self.rows() > MIN_PIECE_ROWS || self.len(KEYS) == 1 {
            self.record_halves(recorder, 0..self.axis(KEYS))
        } else {
            self.record_key_halves(recorder)
        }
    }

    pub fn record_key_halves(&self, recorder: &Recorder) -> Result<()> {
        let half = self.len(KEYS) as usize / 2;
        self.record_key_cut(recorder, if half > 64 { half / 64 * 64 } else { half })
    }
}
