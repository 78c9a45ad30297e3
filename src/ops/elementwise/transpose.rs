//! The kernels for inputs that are contiguous along another axis than the output.

use super::map::Map;
use crate::kernel::{Binding, Count, Launch, Recorder, kernel};
use crate::layout::Domain;

kernel! {
    "elementwise/transpose_blocks",
    options Blocks { lanes: u32 }
    params BlockParams { x_tiles: Count, y_tiles: Count, down: u32 }
}
kernel! {
    "elementwise/transpose_tiles",
    options Tiles { lanes: u32, width: u32, height: u32, tails: bool }
    params TileParams { x_tiles: Count, y_tiles: Count }
}

/// Along fewer elements than this, most of a tile would be empty.
const MIN_TILED_LEN: usize = 16;

/// How a piece is transposed. x is the output's innermost axis.
#[derive(Clone, Copy)]
pub(super) struct Transpose {
    /// The axis that the inputs run along.
    y: usize,
    lanes: u32,
    way: Way,
}

#[derive(Clone, Copy)]
enum Way {
    /// In registers, with this many of a workgroup's threads along y.
    Blocks { down: u32 },
    /// In workgroup memory, in tiles of this size along x and y.
    Tiles([u32; 2]),
}

impl<'a> Map<'a> {
    pub(super) fn transpose(&self, recorder: &Recorder, domain: &Domain) -> Option<Transpose> {
        let x = domain.rank() - 1;
        let is_read_along = |y| (1..domain.accesses.len()).any(|operand| is_transposed(domain, operand, y));
        let mut axes = (1..domain.accesses.len()).filter_map(|operand| domain.finest_axis(operand));
        let y = axes.find(|&y| y != x && is_read_along(y)).filter(|_| domain.shape[x] >= MIN_TILED_LEN)?;
        let [x_len, y_len] = [x, y].map(|axis| domain.shape[axis] as u64);

        // A thread holds the square of its vector, and long vectors leave threads idle in a small plane.
        let widest = self.lanes().min(if x_len * y_len < 1 << 14 { 4 } else { 8 });
        let suits = |&lanes: &u32| {
            lanes * lanes <= self.most_results() && self.dst.stores_whole_vectors(domain, x, lanes)
        };
        if let Some(lanes) = [widest, widest.min(4)].into_iter().find(suits) {
            let threads = |len: u64| len.div_ceil(lanes.into()).next_power_of_two().min(256) as u32;
            let down = threads(y_len).min(16.max(256 / threads(x_len)));
            if y_len >= MIN_TILED_LEN as u64
                || (2 * y_len > u64::from(lanes) && x_len >= u64::from(lanes * 64 / down))
            {
                return Some(Transpose { y, lanes, way: Way::Blocks { down } });
            }
        }
        // Vectors that start anywhere slow the reading of other inputs, but spare narrow elements their merging.
        let lanes = self.lanes().min(4);
        let has_tails = (self.fused.inputs.len() == 1 || self.dst.dtype.size() < 4)
            && x_len >= 48
            && self.most_results() >= 8
            && self.fused.inputs.len() + 2 <= recorder.profile.storage_bindings as usize
            && self.dst.can_store_with_tails(&recorder.profile, domain, x, lanes);
        let (lanes, size) = if has_tails { (lanes, [64, 32]) } else { (1, [32, 32]) };
        let kinds = (1..)
            .zip(self.fused.formula.input_kinds())
            .filter(|&(operand, _)| is_transposed(domain, operand, y));
        let bytes = kinds.map(|(_, kind)| kind.size() as u32).sum::<u32>() * size[0] * (size[1] + 1);
        (y_len >= MIN_TILED_LEN as u64
            && self.most_results() >= 4
            && bytes <= recorder.profile.workgroup_bytes)
            .then_some(Transpose { y, lanes, way: Way::Tiles(size) })
    }

    pub(super) fn transposed(
        &self,
        domain: &'a Domain,
        Transpose { y, lanes, way }: Transpose,
    ) -> Launch<'a> {
        let x = domain.rank() - 1;
        let [x_len, y_len] = [x, y].map(|axis| domain.shape[axis] as u64);
        let tails = matches!(way, Way::Tiles(_)) && lanes > 1;
        let (mut launch, tiles) = match way {
            Way::Blocks { down } => {
                let (x_tiles, y_tiles) =
                    (x_len.div_ceil((256 / down * lanes).into()), y_len.div_ceil((down * lanes).into()));
                (self.new_launch(Blocks { lanes }, BlockParams { x_tiles, y_tiles, down }), x_tiles * y_tiles)
            }
            Way::Tiles([width, height]) => {
                let stored = if tails { width - lanes } else { width };
                let (x_tiles, y_tiles) =
                    ((x_len + u64::from(lanes) - 1).div_ceil(stored.into()), y_len.div_ceil(height.into()));
                (
                    self.new_launch(Tiles { lanes, width, height, tails }, TileParams { x_tiles, y_tiles }),
                    x_tiles * y_tiles,
                )
            }
        };
        self.bind(&mut launch, domain, lanes, |input| match way {
            _ if is_transposed(domain, input.operand, y) => input.vectors_along(y, lanes).transposed(true),
            Way::Blocks { .. } => input.vectors_along(x, lanes),
            Way::Tiles(_) => input.vectors_along(x, lanes).starting_anywhere(),
        });
        if tails {
            launch.bind(Binding::tails(self.dst, domain));
        }
        launch.walk(domain, (0..x).rev().filter(|&axis| axis != y));
        launch.append_axis(domain, x);
        launch.append_axis(domain, y);
        launch.size(domain.elements() / (x_len * y_len) * tiles, self.cost(domain));
        launch
    }
}

fn is_transposed(domain: &Domain, operand: usize, axis: usize) -> bool {
    (1..domain.stride(operand, domain.rank() - 1).abs()).contains(&domain.stride(operand, axis).abs())
}
