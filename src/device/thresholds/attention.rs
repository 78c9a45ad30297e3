//! For attention: its tiles, how its keys are sliced, and its scratch. Only the tiles of a discrete GPU were timed.

use crate::device::{Class, Matrices, Profile};

/// What one workgroup of a tile kernel takes, and how quick it is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tile<Own> {
    pub rows: u32,
    pub keys: u32,
    /// How many such workgroups fill a core.
    pub resident: u64,
    /// As a percentage of the quickest in its list, when it is full.
    pub speed: u64,
    pub own: Own,
}

const fn tile<Own>([rows, keys]: [u32; 2], [resident, speed]: [u64; 2], own: Own) -> Tile<Own> {
    Tile { rows, keys, resident, speed, own }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct OnMatrices {
    pub warp_rows: u32,
    /// The columns that pass through workgroup memory at once.
    pub patch: u32,
    /// Past this depth of q or v, their fragments would not fit the registers.
    pub most_depth: u32,
}

pub(crate) fn matrix_tiles(matrices: Matrices) -> &'static [Tile<OnMatrices>] {
    const SIDE_16: &[Tile<OnMatrices>] = &[
        tile([256, 32], [1, 100], OnMatrices { warp_rows: 32, patch: 16, most_depth: 80 }),
        tile([128, 64], [1, 93], OnMatrices { warp_rows: 16, patch: 16, most_depth: 96 }),
        tile([128, 32], [1, 82], OnMatrices { warp_rows: 16, patch: 16, most_depth: 256 }),
        tile([64, 32], [2, 82], OnMatrices { warp_rows: 16, patch: 16, most_depth: 96 }),
        tile([64, 16], [2, 70], OnMatrices { warp_rows: 16, patch: 16, most_depth: 256 }),
        tile([32, 32], [2, 45], OnMatrices { warp_rows: 16, patch: 16, most_depth: 128 }),
    ];
    const SIDE_8: &[Tile<OnMatrices>] = &[
        tile([64, 32], [2, 100], OnMatrices { warp_rows: 16, patch: 16, most_depth: 64 }),
        tile([32, 32], [2, 85], OnMatrices { warp_rows: 8, patch: 32, most_depth: 128 }),
        tile([32, 16], [2, 70], OnMatrices { warp_rows: 8, patch: 16, most_depth: 256 }),
    ];
    // lavapipe has subgroups of 8. It takes their barriers for the workgroup's, so there may be only one of them.
    const NARROW: &[Tile<OnMatrices>] =
        &[tile([8, 16], [1, 100], OnMatrices { warp_rows: 8, patch: 8, most_depth: 256 })];
    match (matrices.side, matrices.subgroup) {
        (16, 32) => SIDE_16,
        (8, 32) => SIDE_8,
        (8, 8) => NARROW,
        _ => &[],
    }
}

/// A tile's threads divide each step of q, k and v evenly.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OnRegisters {
    pub thread_rows: u32,
    pub most_values: u32,
    pub depth_step: u32,
    pub key_step: u32,
}

/// The last of each list fits any device.
pub(crate) fn register_tiles(class: Class) -> &'static [Tile<OnRegisters>] {
    const GPU: &[Tile<OnRegisters>] = &[
        tile(
            [128, 64],
            [1, 100],
            OnRegisters { thread_rows: 8, most_values: 128, depth_step: 32, key_step: 16 },
        ),
        tile(
            [64, 64],
            [1, 88],
            OnRegisters { thread_rows: 4, most_values: 128, depth_step: 32, key_step: 16 },
        ),
        tile(
            [32, 32],
            [4, 80],
            OnRegisters { thread_rows: 4, most_values: 128, depth_step: 16, key_step: 8 },
        ),
    ];
    // A software adapter compiles slowly.
    const SOFTWARE: &[Tile<OnRegisters>] = &[tile(
        [16, 16],
        [1, 100],
        OnRegisters { thread_rows: 4, most_values: 32, depth_step: 4, key_step: 4 },
    )];
    match class {
        Class::Discrete => GPU,
        Class::Apple | Class::Integrated => &GPU[2..],
        Class::Software => SOFTWARE,
    }
}

/// The limits of one workgroup of the decoding kernel.
pub(crate) struct DecodeTile {
    pub most_rows: u32,
    /// The most keys and the most scores that one team takes in a tile. Each score takes a line of workgroup memory.
    pub team_keys: u32,
    pub team_scores: u32,
    /// How many workgroups fill a core.
    pub resident: u32,
}

pub(crate) fn decode_tile(profile: &Profile, rows: u64, keys_per_core: u64) -> DecodeTile {
    /// Up to this many scores, most cores are idle. Each row then has a workgroup, which may need no slices and no merge.
    const FEW_SCORES_PER_CORE: u64 = 256;
    /// Up to this many keys, the time that a long kernel takes to load outweighs its speed.
    const FEW_KEYS_PER_CORE: u64 = 1024;
    let all = MAX_DECODE_ROWS as u32;
    let [most_rows, team_keys, team_scores, resident] = match profile.class {
        Class::Discrete if keys_per_core.saturating_mul(rows) <= FEW_SCORES_PER_CORE => [1, 8, 8, 4],
        Class::Discrete if keys_per_core <= FEW_KEYS_PER_CORE => [all, 2, 8, 4],
        Class::Discrete if profile.workgroup_bytes >= 32 << 10 => [all, 8, 32, 2],
        Class::Software => [all, 2, 8, 2],
        _ => [all, 4, 16, 3],
    };
    DecodeTile { most_rows, team_keys, team_scores, resident }
}

/// The most rows that one workgroup of the decoding kernel takes.
pub(crate) const MAX_DECODE_ROWS: u64 = 8;
/// Past this many rows, even a mostly empty tile of 16x16 matrices is quicker.
pub(crate) const MAX_DECODE_ROWS_BESIDE_WIDE_MATRICES: u64 = 4;
/// Up to this many rows, reading the keys more than once beats a mostly empty register tile.
pub(crate) const MAX_DECODE_ROWS_WITHOUT_MATRICES: u64 = 16;
/// The depth that the widest team spans.
pub(crate) const MAX_DECODE_DEPTH: u64 = 512;
pub(crate) const DECODE_THREADS: u32 = 128;

/// Depths are padded to a multiple of this, so that nearby ones share a pipeline.
pub(crate) const DEPTH_CLASS: u64 = 16;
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
/// The keys that take as long as a workgroup's prologue and epilogue, on matrices and on register tiles.
pub(crate) const MATRIX_SETUP_KEYS: u64 = 192;
pub(crate) const REGISTER_SETUP_KEYS: u64 = 64;
/// The most waves of workgroups for which slices are tried. Past that, a last wave that is half empty costs little.
pub(crate) const MAX_SLICED_WAVES: u64 = 6;
/// The most slices that one merge takes.
pub(crate) const MAX_SLICES: u64 = 1024;
pub(crate) const MERGE_PLANES_PER_THREAD: u64 = 2;
/// What a score costs beside its two products, in multiply-adds.
pub(crate) const SOFTMAX_INSTRUCTIONS: u64 = 8;

/// The base-2 logarithm of a peak's weight, and how far above that a weight may go before its peak moves. In f16 the
/// two reach the top of its range. In f32 they leave room for all the keys of a slice below 1.
pub(crate) const F16_GAIN: &str = "4";
pub(crate) const F16_HEADROOM: u32 = 11;
pub(crate) const F32_GAIN: &str = "-22";
pub(crate) const F32_HEADROOM: u32 = 6;

/// The most bytes in each of a piece's partial results, stored scores, packed keys and packed values. Far
/// smaller pieces get scratch slots of their own, which add at most a third.
pub(crate) const MAX_SCRATCH_BYTES: u64 = 48 << 20;
/// A piece whose scratch is too large is cut along its rows down to this many, and then along its keys.
pub(crate) const MIN_PIECE_ROWS: u64 = 256;
/// The most bytes in the two partial results of a cut through the keys. Cuts nest, and each holds its own.
pub(crate) const MAX_CUT_BYTES: u64 = 8 << 20;
