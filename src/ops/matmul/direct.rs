//! Products of short K or small matrices, computed straight from memory.

use super::gemm::{Blocking, GemmOptions, GemmParams, Vectors};
use super::product::Product;
use super::split_k::Slices;
use super::unfused::Demands;
use crate::device::thresholds::matmul::MIN_SIDE_WITH_TAILS;
use crate::kernel::{Count, Recorder, kernel};
use crate::{DType, Result};

kernel! {
    "matmul/direct",
    options Direct { gemm: GemmOptions, rows: u32 }
    params DirectParams { gemm: GemmParams, items: Count }
}

impl Product<'_> {
    pub fn record_direct(&self, recorder: &Recorder) -> Result<()> {
        if !self.is_common() {
            return self.record_general(recorder);
        }
        let ([rows, cols, depth], dst) = (self.lens(), self.dst());
        let wide = if dst.dtype.size() == 2 && self.accumulator != DType::U64 { 8 } else { 4 };
        let is_whole = self.output_vectors(wide).fetch.is_none();
        let tails = !is_whole
            && rows.min(cols) >= MIN_SIDE_WITH_TAILS
            && dst.can_store_with_tails(&recorder.profile, &self.domain, self.axes()[1], wide);
        let output = self.output_vectors(if tails || is_whole { wide } else { 4 });
        let terms = [8u32, 4].into_iter().find(|&terms| depth.is_multiple_of(terms.into())).unwrap_or(1);
        let own_rows = match rows {
            ..=2 => 1,
            3..=8 => 2,
            17.. if self.accumulator == DType::U64 => 2,
            _ => 4,
        };
        let (mut grid, lanes) = (self.grid(own_rows, output.lanes), u64::from(output.lanes));
        if tails {
            grid = [grid[0].next_multiple_of(lanes), (cols + lanes - 1).div_ceil(lanes)];
        }

        let demands = Demands {
            copies: [own_rows * terms, terms * output.lanes, own_rows * output.lanes],
            reuse: [grid[1], grid[0]],
            idle_instructions: 0,
            other_bindings: tails.into(),
            checks_operands: false,
        };
        if let Some(recorded) = self.record_unfused(recorder, demands) {
            return recorded;
        }
        let blocking = Blocking { operands: [Vectors::new(terms, true), output], output, tails, grid };
        self.record_slices(recorder, Slices::of(depth, 1), |gemm| {
            let items = self.blocks(grid, gemm.slices);
            let mut launch = gemm.new_launch(blocking, |options, params| {
                (Direct { gemm: options, rows: own_rows }, DirectParams { gemm: params, items })
            });
            launch.size(items.div_ceil(256), gemm.cost(16, grid));
            recorder.launch(launch)
        })
    }
}
