//! Rows of block weights on the device: how they get there, and how a kernel is given them.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use half::f16;
use smallvec::SmallVec;

use super::format::BlockFormat;
use super::panels::{PANEL_ROWS, repack_panel};
use crate::kernel::{Binding, Count, Fetch, Place, Recorder, fields};
use crate::parallel::{Until, in_parallel, most_threads};
use crate::queue::Call;
use crate::{DType, Gpu, Result, Tensor};

/// The weights that one thread decodes at once. Every block is a whole number of groups.
pub(crate) const GROUP: usize = 32;
/// The host repacks about this much at a time.
const CHUNK_BYTES: usize = 8 << 20;
/// Less than this is repacked sooner than a thread can be started for it.
const MIN_BYTES_PER_THREAD: usize = 256 << 10;

fields! {
    /// See `wgsl/weights/fetch.wgsl`.
    struct BlockOptions {
        format: &'static str, panel: u32, block_groups: u32, low_bits: u32, high_bits: u32, header_bytes: u32,
    }
    struct BlockParams { stored_rows: Count, stored_blocks: Count, first_row: Count, first_column: Count }
}

/// Consecutive rows of one format.
#[derive(Clone)]
pub(crate) struct Blocks {
    pub format: &'static BlockFormat,
    pub columns: usize,
    /// Those of the stored rows that it stands for.
    pub(super) rows: Range<usize>,
    pub(super) stored_rows: usize,
    /// The bytes of its panels, which fit one binding. A row that is too long for that is stored alone, as several
    /// slabs of `slab_columns`.
    pub(super) slabs: SmallVec<[Tensor; 1]>,
    pub(super) slab_columns: usize,
    /// Whether every weight is known to be within the range of f16.
    pub fits_f16: bool,
}

impl Blocks {
    /// The f16 in one cell of its binding.
    pub const CELL_LANES: u32 = 8;

    /// Uploads a matrix that is not empty, whose bytes `read` supplies in order, a bounded amount at a time.
    pub(super) fn upload(
        gpu: &Gpu,
        call: &Call,
        format: &'static BlockFormat,
        [rows, columns]: [usize; 2],
        read: &mut dyn FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<Vec<Self>> {
        let most_blocks = call.profile.window as usize / format.bytes;
        let slab_columns = (columns / format.weights).min(most_blocks) * format.weights;
        let most_rows = match most_blocks / (slab_columns / format.weights) {
            few @ ..PANEL_ROWS => few,
            many => many - many % PANEL_ROWS,
        };
        let upload_band = |first: usize| {
            let (stored_rows, fits_f16) = (most_rows.min(rows - first), AtomicBool::new(true));
            let slab = |first| {
                let blocks = slab_columns.min(columns - first) / format.weights;
                upload_slab(gpu, call, format, [stored_rows, blocks], read, &fits_f16)
            };
            let slabs = (0..columns).step_by(slab_columns).map(slab).collect::<Result<_>>()?;
            let (rows, fits_f16) = (0..stored_rows, fits_f16.into_inner());
            Ok(Self { format, columns, rows, stored_rows, slabs, slab_columns, fits_f16 })
        };
        (0..rows).step_by(most_rows).map(upload_band).collect()
    }

    pub fn has_one_slab(&self) -> bool {
        self.slabs.len() == 1
    }

    /// A kernel binds a slab as f16, which gives it the conversions that scales need.
    pub fn place(&self, recorder: &Recorder, slab: usize) -> Place {
        recorder.place(&self.slabs[slab].storage, DType::F16)
    }

    /// Binds the whole of a slab's `place`, as 16-byte cells.
    pub fn binding<'a>(name: &'static str, place: Place) -> Binding<'a> {
        Binding::whole(name, place).vectors(Self::CELL_LANES, Fetch::Aligned)
    }

    pub fn options(&self) -> BlockOptions {
        let (format, bits) =
            (self.format, |plane: usize| self.format.planes.get(plane).map(|own| own.bits as u32));
        BlockOptions {
            format: format.name,
            panel: PANEL_ROWS as u32,
            block_groups: (format.weights / GROUP) as u32,
            low_bits: bits(0).unwrap_or(0),
            high_bits: bits(1).unwrap_or(0),
            header_bytes: format.header_bytes() as u32,
        }
    }

    /// For a kernel that starts at this `row` and `column`, and stays in that slab.
    pub fn params(&self, row: usize, column: usize) -> BlockParams {
        let slab_start = column - column % self.slab_columns;
        BlockParams {
            stored_rows: self.stored_rows as u64,
            stored_blocks: (self.slab_columns.min(self.columns - slab_start) / self.format.weights) as u64,
            first_row: (self.rows.start + row) as u64,
            first_column: (column - slab_start) as u64,
        }
    }

    /// Its bytes, if it is made of whole panels. They can then be joined with those of others.
    pub(super) fn whole_panels(&self, is_last: bool) -> Option<Tensor> {
        let Range { start, end } = self.rows;
        let ends_well = end.is_multiple_of(PANEL_ROWS) || (is_last && end == self.stored_rows);
        let ([slab], true) = (&self.slabs[..], start.is_multiple_of(PANEL_ROWS) && ends_well) else {
            return None;
        };
        let row_bytes = self.format.bytes_of(self.columns) as usize;
        slab.narrow(0, start * row_bytes, (end - start) * row_bytes).ok()
    }
}

/// `fits_f16` is cleared if some weight may not.
fn upload_slab(
    gpu: &Gpu,
    call: &Call,
    format: &BlockFormat,
    [rows, blocks]: [usize; 2],
    read: &mut dyn FnMut(&mut [u8]) -> Result<()>,
    fits_f16: &AtomicBool,
) -> Result<Tensor> {
    let (bytes, panel_bytes) = (rows * blocks * format.bytes, PANEL_ROWS.min(rows) * blocks * format.bytes);
    let slab = Tensor::unwritten_for(gpu, call, &[bytes], DType::U8)?;
    let (chunk_bytes, mut given, mut packed) = (CHUNK_BYTES.next_multiple_of(panel_bytes), vec![], vec![]);
    for start in (0..bytes).step_by(chunk_bytes) {
        given.resize(chunk_bytes.min(bytes - start), 0);
        packed.resize(given.len(), 0);
        read(&mut given)?;
        let each = (given.len() / most_threads()).max(MIN_BYTES_PER_THREAD).next_multiple_of(panel_bytes);
        in_parallel(given.chunks(each).zip(packed.chunks_mut(each)), Until::WorkIsDone, |(given, packed)| {
            for (rows, panel) in given.chunks(panel_bytes).zip(packed.chunks_mut(panel_bytes)) {
                repack_panel(format, blocks, rows, panel);
                if !rows.chunks(format.bytes).all(|block| (format.bound)(block) <= f16::MAX.to_f32()) {
                    fits_f16.store(false, Ordering::Relaxed);
                }
            }
        });
        call.upload(&slab.storage, start as u64, &packed)?;
    }
    Ok(slab)
}
