//! The transposing kernels, for inputs that are contiguous along another axis than the output.

use super::map::Map;
use crate::kernel::{Binding, Count, Launch, Recorder, kernel};
use crate::layout::Domain;

kernel! {
    "elementwise/transpose_blocks",
    options Blocks { lanes: u32 }
    params BlockParams { x_tiles: Count, y_tiles: Count, threads_y: u32 }
}
kernel! {
    "elementwise/transpose_tiles",
    options Tiles { lanes: u32, width: u32, height: u32, tails: bool }
    params TileParams { x_tiles: Count, y_tiles: Count }
}

/// Along fewer elements than this, most of a tile would be empty.
const MIN_TILED_LEN: u64 = 16;
/// In a plane of fewer elements than this, vectors of over 4 lanes would leave threads idle.
const SMALL_PLANE: u64 = 1 << 14;
/// Where y is short, the plane must still have work for this many threads of a workgroup.
const MIN_BUSY_THREADS: u32 = 64;
/// The shortest output row, in elements, that is stored as vectors with tails.
const MIN_ROW_WITH_TAILS: u64 = 48;

/// How a piece is transposed. x is the output's innermost axis.
#[derive(Clone, Copy)]
pub(super) struct Transpose {
    /// The axis along which the transposed inputs are contiguous.
    y: usize,
    lanes: u32,
    method: Method,
}

#[derive(Clone, Copy)]
enum Method {
    /// In registers, with this many of a workgroup's threads along y.
    Registers { threads_y: u32 },
    /// In workgroup memory, in tiles of this size along x and y.
    Workgroup([u32; 2]),
}

impl<'a> Map<'a> {
    pub(super) fn transpose(&self, recorder: &Recorder, domain: &Domain) -> Option<Transpose> {
        if !self.more_outputs.is_empty() || self.fused.formula.has_checks() {
            return None;
        }
        let x = domain.rank() - 1;
        let is_read_along = |y| (1..domain.accesses.len()).any(|operand| is_transposed(domain, operand, y));
        let mut axes = (1..domain.accesses.len()).filter_map(|operand| domain.finest_axis(operand));
        let y =
            axes.find(|&y| y != x && is_read_along(y)).filter(|_| domain.shape[x] as u64 >= MIN_TILED_LEN)?;
        let [x_len, y_len] = [x, y].map(|axis| domain.shape[axis] as u64);

        // A thread transposes a block of lanes x lanes in its registers.
        let widest = self.lanes().min(if x_len * y_len < SMALL_PLANE { 4 } else { 8 });
        let suits = |&lanes: &u32| {
            lanes * lanes <= self.most_results() && self.dst.stores_whole_vectors(domain, x, lanes)
        };
        if let Some(lanes) = [widest, widest.min(4)].into_iter().find(suits) {
            let threads = |len: u64| len.div_ceil(lanes.into()).next_power_of_two().min(256) as u32;
            let threads_y = threads(y_len).min(16.max(256 / threads(x_len)));
            let is_wide = x_len >= u64::from(lanes * MIN_BUSY_THREADS / threads_y);
            if y_len >= MIN_TILED_LEN || (2 * y_len > u64::from(lanes) && is_wide) {
                return Some(Transpose { y, lanes, method: Method::Registers { threads_y } });
            }
        }
        // Storing vectors with tails misaligns the reads of other inputs, but saves 8- and 16-bit stores their atomics.
        let lanes = self.lanes().min(4);
        let has_tails = (self.fused.inputs.len() == 1 || self.dst.dtype.size() < 4)
            && x_len >= MIN_ROW_WITH_TAILS
            && self.most_results() >= 8
            && self.fused.inputs.len() + 2 <= recorder.profile.storage_bindings as usize
            && self.dst.can_store_with_tails(&recorder.profile, domain, x, lanes);
        let (lanes, size) = if has_tails { (lanes, [64, 32]) } else { (1, [32, 32]) };
        let kinds = (1..)
            .zip(self.fused.formula.input_kinds())
            .filter(|&(operand, _)| is_transposed(domain, operand, y));
        let bytes = kinds.map(|(_, kind)| kind.size() as u32).sum::<u32>() * size[0] * (size[1] + 1);
        let fits = self.most_results() >= 4 && bytes <= recorder.profile.workgroup_bytes;
        (y_len >= MIN_TILED_LEN && fits).then_some(Transpose { y, lanes, method: Method::Workgroup(size) })
    }

    pub(super) fn transposed(&self, domain: &'a Domain, transpose: Transpose) -> Launch<'a> {
        let (x, Transpose { y, lanes, method }) = (domain.rank() - 1, transpose);
        let [x_len, y_len] = [x, y].map(|axis| domain.shape[axis] as u64);
        let tails = matches!(method, Method::Workgroup(_)) && lanes > 1;
        // With tails a tile stores one vector less than it holds, and a row may start anywhere in its first vector.
        let (x_span, [x_step, y_step]) = match method {
            Method::Registers { threads_y } => (x_len, [256 / threads_y * lanes, threads_y * lanes]),
            Method::Workgroup([x, y]) if tails => (x_len + u64::from(lanes) - 1, [x - lanes, y]),
            Method::Workgroup(size) => (x_len, size),
        };
        let (x_tiles, y_tiles) = (x_span.div_ceil(x_step.into()), y_len.div_ceil(y_step.into()));
        let mut launch = match method {
            Method::Registers { threads_y } => {
                self.new_launch(Blocks { lanes }, BlockParams { x_tiles, y_tiles, threads_y })
            }
            Method::Workgroup([width, height]) => {
                self.new_launch(Tiles { lanes, width, height, tails }, TileParams { x_tiles, y_tiles })
            }
        };
        self.bind(&mut launch, domain, lanes, |input| match method {
            _ if is_transposed(domain, input.operand, y) => input.vectors_along(y, lanes).transposed(true),
            Method::Registers { .. } => input.vectors_along(x, lanes),
            Method::Workgroup(_) => input.vectors_along(x, lanes).starting_anywhere(),
        });
        if tails {
            launch.bind(Binding::tails(self.dst, domain));
        }
        launch.walk(domain, (0..x).rev().filter(|&axis| axis != y));
        launch.append_axis(domain, x);
        launch.append_axis(domain, y);
        launch.size(domain.elements() / (x_len * y_len) * x_tiles * y_tiles, self.cost(domain));
        launch
    }
}

/// Whether `operand` moves along `axis`, and by a smaller stride than along the innermost axis.
fn is_transposed(domain: &Domain, operand: usize, axis: usize) -> bool {
    (1..domain.stride(operand, domain.rank() - 1).abs()).contains(&domain.stride(operand, axis).abs())
}
