//! What the three attention kernels share: their blocks, their slices of the keys and their operands. See
//! `wgsl/attention/parts.wgsl`.

use super::OP;
use super::merge::{ResultOptions, ResultParams};
use super::problem::{DEPTH, HEADS, KEYS, Problem, Role, VALUES};
use crate::device::thresholds::attention::*;
use crate::formula::Room;
use crate::kernel::{Binding, Count, Launch, Options, Recorder, Wide, fields};
use crate::{DType, Result};

fields! {
    /// `q`, `k` and `v` are the places of those operands in `Offsets`.
    struct BlockOptions {
        results: ResultOptions, tile_rows: u32, tile_keys: u32, tile_values: u32, gain: &'static str, q: u32, k: u32, v: u32,
    }
    struct BlockParams {
        results: ResultParams, items: Count, row_blocks: Count, value_blocks: Count, slices: Count, plane_stride: Count,
        keys_end: Wide, window_first: Wide, window_end: Wide,
    }
}

/// All that a launch needs to know of its kernel, beside that kernel's own options.
#[derive(Clone, Copy)]
pub(super) struct Blocking {
    /// The rows, keys and values of a tile.
    pub tile: [u32; 3],
    /// The elements in a vector of q, of k and v, and of scores.
    pub lanes: [u32; 3],
    /// The dtype that the weights multiply v in.
    pub weights: DType,
    /// The most keys in one slice. Longer sums would lose too many digits.
    pub most_keys: u64,
    /// How many keys take as long as a workgroup's prologue and epilogue.
    pub setup_keys: u64,
    /// How many workgroups fill one core.
    pub resident: u64,
    /// How many scores a thread computes in each tile.
    pub thread_scores: u32,
    pub uses_matrices: bool,
}

impl Problem<'_> {
    /// Whether a kernel has the bindings for this problem, and room to write out its formula so many times.
    pub fn has_room(&self, recorder: &Recorder, copies: u32) -> bool {
        copies <= self.fused().most_copies(false) && self.has_bindings(recorder, 0)
    }

    /// Whether there would be so many to `spare`.
    fn has_bindings(&self, recorder: &Recorder, spare: usize) -> bool {
        let others =
            [Role::Q, Role::K, Role::V, Role::Lengths].into_iter().filter_map(|role| self.place(role));
        let room = Room::for_attention(&recorder.profile, self.domain.rank(), others.count() + spare);
        room.holds(self.score.steps.iter())
    }

    /// Records a piece on one kernel, and merges its slices. `kernel` adds its own options to the shared ones.
    pub fn record_blocks<O: Options<Params = BlockParams>>(
        &self,
        recorder: &Recorder,
        blocking: Blocking,
        kernel: impl FnOnce(BlockOptions) -> O,
    ) -> Result<()> {
        let [needed, filling] =
            [self.needed_slices(recorder, &blocking), self.best_slices(recorder, &blocking).0];
        let most = recorder.profile.scratch().min(MAX_SCRATCH_BYTES) / self.plane_bytes();
        let slices = needed.max(filling.min(most));
        // A bad length takes a binding to report, and a kernel can have only one such. Failing that, a merge reports it.
        let is_checked = self.place(Role::Lengths).is_none()
            || self.place(Role::Statistics).is_some()
            || (!self.fused().formula.has_checks() && self.has_bindings(recorder, 1));
        if slices == 1 && is_checked {
            return self.launch(recorder, &blocking, [1, 0], kernel);
        }
        if needed > MAX_SLICES {
            return self.record_key_halves(recorder);
        }
        if slices > most {
            return if slices == 1 {
                self.record_halves(recorder, 0..self.axis(KEYS))
            } else {
                self.record_smaller(recorder)
            };
        }
        let planes = self.planes(recorder, slices);
        self.writing(&planes, 0..slices).launch(recorder, &blocking, [slices, planes.stride], kernel)?;
        self.record_merge(recorder, &planes)
    }

    /// How many items there are, and how many blocks of rows and of values in each.
    pub fn blocks(&self, &Blocking { tile: [rows, _, values], .. }: &Blocking) -> [u64; 3] {
        [self.items(), self.rows().div_ceil(rows.into()), self.len(VALUES).div_ceil(values.into())]
    }

    fn launch<O: Options<Params = BlockParams>>(
        &self,
        recorder: &Recorder,
        blocking: &Blocking,
        [slices, plane_stride]: [u64; 2],
        kernel: impl FnOnce(BlockOptions) -> O,
    ) -> Result<()> {
        let ([tile_rows, tile_keys, tile_values], [q_lanes, lanes, score_lanes]) =
            (blocking.tile, blocking.lanes);
        let ([q, k, v, lengths, statistics], domain) =
            (Role::ALL.map(|role| self.operand(role)), &self.domain);
        let options = BlockOptions {
            results: self.result_options([lengths, statistics], false),
            tile_rows,
            tile_keys,
            tile_values,
            gain: if blocking.weights == DType::F16 { F16_GAIN } else { F32_GAIN },
            q: q as u32,
            k: k as u32,
            v: v as u32,
        };
        let [items, row_blocks, value_blocks] = self.blocks(blocking);
        let params = BlockParams {
            results: self.result_params(),
            items,
            row_blocks,
            value_blocks,
            slices,
            plane_stride,
            keys_end: Wide(self.sight.keys_end as u64),
            window_first: Wide(self.sight.window_first as u64),
            window_end: Wide(self.sight.window_end as u64),
        };
        let mut launch = Launch::new(kernel(options), params, DType::F32);
        launch.kernel.has_fallback = blocking.uses_matrices;
        self.bind_results(&mut launch, domain, self.axis(VALUES), [lengths, statistics]);
        for (name, role, axis, lanes) in
            [("q", Role::Q, DEPTH, q_lanes), ("k", Role::K, DEPTH, lanes), ("v", Role::V, VALUES, lanes)]
        {
            if let Some(place) = self.place(role) {
                launch.bind(
                    Binding::input(name, place, domain, self.operand(role))
                        .vectors_along(self.axis(axis), lanes),
                );
            }
        }
        self.fused().attach(&mut launch, "score", score_lanes, domain, |input| {
            input.vectors_along(self.axis(KEYS), score_lanes)
        });
        if options.results.checks_lengths {
            launch.bind(Binding::report(recorder.report(OP)));
        }
        launch.walk(domain, (self.axis(HEADS)..domain.rank()).chain((0..self.axis(HEADS)).rev()));

        // Each workgroup counts as one that sees its whole slice, so that no dispatch exceeds its bound.
        let groups = items * row_blocks * value_blocks * slices;
        let keys =
            self.len(KEYS).min(self.sight.span(tile_rows.into())).div_ceil(slices) + u64::from(tile_keys);
        let terms = self.len(DEPTH) + u64::from(tile_values);
        let each_score = (terms + SOFTMAX_INSTRUCTIONS) / 8 + self.fused().element_cost(DType::U8);
        let each_key = (self.rows().min(tile_rows.into()) * each_score).max(4 * terms);
        launch.size(groups, groups.saturating_mul(keys * each_key));
        recorder.launch(launch)
    }
}
