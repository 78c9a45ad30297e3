//! Chooses a kernel's tile, and how many slices its keys are shared out among.

use super::launch::Blocking;
use super::problem::{DEPTH, HEADS, KEYS, Problem};
use crate::device::Class;
use crate::device::thresholds::attention::*;
use crate::kernel::Recorder;

impl Problem<'_> {
    /// The most keys that one block takes. It starts at a whole tile, which may lie before its first key.
    fn longest_span(&self, &Blocking { tile: [rows, keys, _], .. }: &Blocking) -> u64 {
        self.len(KEYS).min(self.sight.span(u64::from(rows).div_ceil(self.len(HEADS)) + 1) + u64::from(keys))
    }

    /// The fewest slices that keep each sum accurate, and each workgroup's work within its bounds.
    pub fn needed_slices(&self, recorder: &Recorder, blocking: &Blocking) -> u64 {
        let keys = u64::from(blocking.tile[1]);
        let mut most = blocking.most_keys.min(MAX_SLICE_TERMS / self.len(DEPTH));
        if recorder.profile.class == Class::Software {
            let each_tile = self.fused().arithmetic() * u64::from(blocking.thread_scores);
            most = most.min(MAX_SOFTWARE_INSTRUCTIONS / each_tile.max(1) * keys);
        }
        self.longest_span(blocking).div_ceil((most / keys).max(1) * keys)
    }

    /// The number of slices that would be quickest, and the time that it takes, counted in one workgroup's keys.
    pub fn best_slices(&self, recorder: &Recorder, blocking: &Blocking) -> (u64, u64) {
        let (blocks, longest) = (self.blocks(blocking).iter().product::<u64>(), self.longest_span(blocking));
        // Under a causal mask, the first query sees fewer keys than the last.
        let fewest = (self.sight.capacity + self.sight.window_end).clamp(0, longest as i64) as u64;
        let (slots, setup, tile) =
            (recorder.profile.cores() * blocking.resident, blocking.setup_keys, blocking.tile[1]);
        let time = |slices: u64| {
            let one = |keys: u64| keys.div_ceil(slices).next_multiple_of(tile.into()) + setup;
            let merging = if slices > 1 { setup } else { 0 };
            ((blocks * slices).div_ceil(slots) * one(fewest.midpoint(longest))).max(one(longest)) + merging
        };
        let most = (longest / u64::from(tile)).clamp(1, MAX_SLICES);
        let whole_waves = (0..=MAX_SLICED_WAVES).map(|waves| (waves * slots / blocks).clamp(1, most));
        whole_waves.map(|slices| (slices, time(slices))).min_by_key(|&(_, time)| time).unwrap_or((1, 0))
    }

    /// The one of `tiles` that would be quickest, with its `blocking`.
    pub fn quickest<'t, Own>(
        &self,
        recorder: &Recorder,
        tiles: impl Iterator<Item = &'t Tile<Own>>,
        blocking: impl Fn(&Tile<Own>) -> Blocking,
    ) -> Option<(&'t Tile<Own>, Blocking)> {
        let tiles = tiles.filter(|tile| self.forced.is_none_or(|forced| forced == [tile.rows, tile.keys]));
        tiles.map(|tile| (tile, blocking(tile))).min_by_key(|(tile, blocking)| {
            let each_key = 100 * u64::from(tile.rows) * tile.resident / tile.speed;
            self.best_slices(recorder, blocking).1.saturating_mul(each_key)
        })
    }
}
