//! For attention: its tiles, how its keys are sliced, and its scratch. Only the tiles of a discrete GPU were timed.

use crate::device::{Class, Matrices};

/// What one workgroup of the kernel on cooperative matrices takes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MatrixTile {
    /// Past this depth of q or v, their fragments would not fit the registers.
    pub most_depth: u32,
    pub subgroups: u32,
    pub warp_rows: u32,
    /// The keys that are staged at once, and those of them whose scores are computed at once.
    pub keys: u32,
    pub step: u32,
    /// How many such workgroups fill a core.
    pub resident: u64,
}

const fn matrix(
    most_depth: u32,
    [subgroups, warp_rows]: [u32; 2],
    [keys, step]: [u32; 2],
    resident: u64,
) -> MatrixTile {
    MatrixTile { most_depth, subgroups, warp_rows, keys, step, resident }
}

/// From the quickest. A call takes the first that fits the device and that its rows fill.
pub(crate) fn matrix_tiles(matrices: Matrices) -> &'static [MatrixTile] {
    const SIDE_16: &[MatrixTile] = &[
        matrix(64, [8, 32], [32, 16], 1),
        matrix(256, [8, 16], [32, 32], 1),
        matrix(256, [8, 16], [32, 16], 1),
        matrix(256, [4, 16], [32, 32], 2),
        matrix(256, [4, 16], [16, 16], 2),
    ];
    const SIDE_8: &[MatrixTile] = &[matrix(256, [4, 8], [32, 32], 2), matrix(256, [4, 8], [16, 16], 2)];
    // A software adapter has subgroups of 8, and compiles slowly.
    const NARROW: &[MatrixTile] = &[matrix(256, [2, 8], [16, 8], 1)];
    match (matrices.side, matrices.subgroup) {
        (16, 32) => SIDE_16,
        (8, 32) => SIDE_8,
        (8, 8) => NARROW,
        _ => &[],
    }
}

/// What one workgroup of the kernel on register tiles takes. Its threads divide each step of q, k and v evenly.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RegisterTile {
    pub rows: u32,
    pub keys: u32,
    pub most_values: u32,
    pub thread_rows: u32,
    pub depth_step: u32,
    pub key_step: u32,
    pub resident: u64,
}

const fn register(
    [rows, keys, most_values]: [u32; 3],
    thread_rows: u32,
    [depth_step, key_step]: [u32; 2],
    resident: u64,
) -> RegisterTile {
    RegisterTile { rows, keys, most_values, thread_rows, depth_step, key_step, resident }
}

/// As [`matrix_tiles`]. The last of each list fits any device.
pub(crate) fn register_tiles(class: Class) -> &'static [RegisterTile] {
    const GPU: &[RegisterTile] =
        &[register([128, 64, 128], 8, [32, 16], 1), register([32, 32, 128], 4, [16, 8], 4)];
    const SOFTWARE: &[RegisterTile] = &[register([16, 16, 32], 4, [4, 4], 1)];
    match class {
        Class::Discrete => GPU,
        Class::Apple | Class::Integrated => &GPU[1..],
        Class::Software => SOFTWARE,
    }
}

/// The most rows that one workgroup of the decoding kernel takes. More go to matrices.
pub(crate) const MAX_DECODE_ROWS: u64 = 8;
/// Up to this many rows, reading the keys more than once beats a mostly empty register tile.
pub(crate) const MAX_DECODE_ROWS_WITHOUT_MATRICES: u64 = 16;
/// The depth that the widest team spans.
pub(crate) const MAX_DECODE_DEPTH: u64 = 512;
pub(crate) const DECODE_THREADS: u32 = 128;
pub(crate) const DECODE_RESIDENT: u64 = 4;
/// The most scores of one team in a tile, which each take a line of workgroup memory.
pub(crate) const DECODE_TEAM_SCORES: u32 = 16;

/// The deepest q whose fragments stay in registers, and the most values in one block on matrices.
pub(crate) const MAX_MATRIX_DEPTH: u64 = 256;
pub(crate) const MAX_MATRIX_VALUES: u64 = 128;
/// Past this depth, a product stores the scores. It can split a long sum, which the fused kernels cannot.
pub(crate) const MAX_DEPTH: u64 = 1024;
/// The most axes of the batch that the parameters have room for.
pub(crate) const MAX_BATCH_AXES: usize = 12;

/// The most additions in one chain of f32 sums. Equal terms round the same way each time, by up to 5e-6 in all.
pub(crate) const MAX_CHAIN: u64 = 256;
/// The most keys in a slice. NVIDIA's matrices truncate their sums, by up to 2e-4 over so many.
pub(crate) const MAX_SLICE_KEYS: u64 = 1 << 15;
/// The most keys times depth in a slice, which bounds one workgroup's time.
pub(crate) const MAX_SLICE_TERMS: u64 = 1 << 22;
/// The most instructions that a thread spends on a formula on a software adapter, which bounds a thread's iterations.
pub(crate) const MAX_SOFTWARE_INSTRUCTIONS: u64 = 1 << 17;
/// The fewest keys in a slice of a tile kernel that repay loading its q and merging its result.
pub(crate) const MIN_TILED_SLICE_KEYS: u64 = 256;
/// The most slices that one merge takes.
pub(crate) const MAX_SLICES: u64 = 1024;
pub(crate) const MERGE_PLANES_PER_THREAD: u64 = 4;
/// What a score costs beside its two products, in multiply-adds.
pub(crate) const SOFTMAX_INSTRUCTIONS: u64 = 8;

/// The base-2 logarithm of a peak's weight, and how far above that a weight may go before its peak moves. In f16 the
/// two reach the top of its range. In f32 they leave room for all the keys of a slice below 1.
pub(crate) const F16_GAIN: &str = "4";
pub(crate) const F16_HEADROOM: u32 = 11;
pub(crate) const F32_GAIN: &str = "-22";
pub(crate) const F32_HEADROOM: u32 = 6;

/// The most bytes in each of a piece's partial results, stored scores, packed keys and packed values.
pub(crate) const MAX_SCRATCH_BYTES: u64 = 64 << 20;
/// A piece whose scratch is too large is cut along its rows down to this many, and then along its keys.
pub(crate) const MIN_PIECE_ROWS: u64 = 256;
/// The most bytes in the two partial results of a cut through the keys. Cuts nest, and each holds its own.
pub(crate) const MAX_CUT_BYTES: u64 = 8 << 20;
