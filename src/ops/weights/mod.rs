//! Matrices of weights in ggml's formats.
//!
//! `format` is the table of those. A matrix is a list of `band`s, each either a dense tensor or `blocks`, which lie in
//! `panels`. `decode` expands blocks for `take` and `to_tensor`. Products read them in `ops/matmul/blocks.rs`.

mod band;
mod blocks;
mod decode;
mod format;
mod panels;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub(crate) use self::band::Band;
pub(super) use self::blocks::{BlockOptions, BlockParams, Blocks, GROUP};
pub(crate) use self::decode::Rows;
pub(crate) use self::format::Encoding;
pub use self::format::WeightFormat;
use crate::kernel::{Recorder, View};
use crate::layout::{Layout, Shape, check_shape};
use crate::ops::elementwise::{cast, copy_view};
use crate::ops::index::gather_from_part;
use crate::ops::transfer::upload_chunks;
use crate::run::{InPlace, Op, run_exactly, run_one};
use crate::{DType, Error, Gpu, Result, Tensor};

/// A matrix of a model's weights, which stays in its [`WeightFormat`] on the device.
///
/// [`Matmul::linear`](crate::ops::Matmul::linear) multiplies by it, and [`take`](Self::take) looks up its rows.
/// No call writes into them, and a clone or a [`narrow`](Self::narrow) shares their memory.
///
/// ```
/// use widetile::{DType, Gpu, Tensor, WeightFormat, Weights, half::f16, ops::Matmul};
///
/// // A block of Q8_0 is an f16 scale, and 32 signed bytes.
/// let block = |code: i8| [&f16::from_f32(0.5).to_le_bytes()[..], &[code as u8; 32]].concat();
/// let gpu = Gpu::new()?;
/// let w = Weights::from_bytes(&gpu, &[block(1), block(-3)].concat(), [2, 32], WeightFormat::Q8_0)?;
/// let x = Tensor::ones(&gpu, &[32], DType::F32)?;
/// assert_eq!(Matmul::linear(&x, &w).run()?.to_vec::<f32>()?, [16.0, -48.0]);
/// assert_eq!(w.narrow(1, 1)?.to_tensor(DType::F32)?.to_vec::<f32>()?, [-1.5; 32]);
/// # Ok::<(), widetile::Error>(())
/// ```
#[derive(Clone)]
pub struct Weights {
    gpu: Gpu,
    shape: [usize; 2],
    /// An empty matrix has none, and no band is empty.
    bands: Arc<[Band]>,
}

impl Weights {
    /// A matrix of `[rows, columns]`, from the bytes that a GGUF file would hold for it: each row's blocks in turn.
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`] if a row is not whole blocks, [`Error::DataLength`] for the wrong number of bytes, and
    /// [`Error::OutOfMemory`].
    pub fn from_bytes(gpu: &Gpu, mut bytes: &[u8], shape: [usize; 2], format: WeightFormat) -> Result<Self> {
        const OP: &str = "Weights::from_bytes";
        let (expected, found) = (Self::bytes_for(shape, format, OP)?, bytes.len() as u64);
        if found != expected {
            return Err(Error::DataLength { op: OP, shape: shape.into(), expected, found, unit: "bytes" });
        }
        Self::upload(gpu, OP, shape, format, &mut |chunk| {
            chunk.copy_from_slice(bytes.split_off(..chunk.len()).unwrap_or_default());
            Ok(())
        })
    }

    /// A copy of a tensor of f32, f16 or bf16, in that format. Its leading axes become rows.
    ///
    /// # Errors
    /// [`Error::UnsupportedDType`] for any other dtype, [`Error::Axis`] for a 0-d tensor, and [`Error::OutOfMemory`].
    pub fn from_tensor(tensor: &Tensor) -> Result<Self> {
        const OP: &str = "Weights::from_tensor";
        if !tensor.dtype.is_float() {
            let rule = Some("weights must be floats");
            return Err(Error::UnsupportedDType { op: OP, dtype: tensor.dtype, rule });
        }
        tensor.layout.axis(-1, OP)?;
        let shape = as_matrix(tensor.shape(), OP)?;
        let copy = run_exactly(&cast(OP, tensor, tensor.dtype))?;
        let band = Band::Dense(copy.with_layout(Layout::dense(&shape, OP)?));
        Ok(Self::new(tensor.gpu(), shape, vec![band]))
    }

    /// The rows of all the `parts` in turn, which may be of different formats. One product by them takes less time than one
    /// by each. Neighbours of one format are copied together, so drop the parts afterwards.
    ///
    /// # Errors
    /// [`Error::NoParts`] for none, [`Error::ShapeMismatch`] if their columns differ, [`Error::DifferentGpus`] and
    /// [`Error::OutOfMemory`].
    pub fn concat(parts: &[&Self]) -> Result<Self> {
        const OP: &str = "Weights::concat";
        let first = parts.first().ok_or(Error::NoParts { op: OP })?;
        for part in parts {
            if part.shape[1] != first.shape[1] {
                return Err(Error::shapes(
                    OP,
                    &first.shape,
                    &part.shape,
                    "the parts must have as many columns",
                ));
            }
            part.check_on(&first.gpu, OP)?;
        }
        let len = parts.iter().fold(0u64, |len, part| len.saturating_add(part.shape[0] as u64));
        let shape = [usize::try_from(len).map_err(|_| Error::AxisLength { op: OP, len })?, first.shape[1]];
        check_shape(&shape, OP)?;
        let bands = Vec::from_iter(parts.iter().flat_map(|part| &part.bands[..]));
        Ok(Self::new(&first.gpu, shape, band::merged(&bands, first.gpu.engine.profile().window, OP)?))
    }

    /// Its rows and its columns.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// So many `rows`, from `first_row`. Nothing is copied.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] if it has too few.
    pub fn narrow(&self, first_row: usize, rows: usize) -> Result<Self> {
        const OP: &str = "Weights::narrow";
        Layout::dense(&self.shape, OP)?.narrow(0, first_row, rows, OP)?;
        let narrowed = self.bands().map(|(own, band)| {
            let within = |row: usize| row.clamp(own.start, own.end) - own.start;
            band.narrow(within(first_row)..within(first_row + rows))
        });
        Ok(Self::new(&self.gpu, [rows, self.shape[1]], narrowed.collect::<Result<_>>()?))
    }

    /// The rows that `ids` name, as f32: an embedding lookup. The result has the shape of `ids`, and then the columns.
    /// A negative id counts from the end.
    ///
    /// # Errors
    /// As [`Tensor::take`].
    pub fn take(&self, ids: &Tensor) -> Result<Tensor> {
        const OP: &str = "Weights::take";
        ids.dtype.check_holds_indices(OP)?;
        if self.bands.is_empty() {
            let empty = Tensor::zeros(&self.gpu, &self.shape, DType::F32);
            return empty.and_then(|empty| empty.take(0, ids)).map_err(|error| error.renamed(OP));
        }
        let shape = Shape::from_iter(ids.shape().iter().copied().chain([self.shape[1]]));
        let op = Op::new(OP, &self.gpu, Ok([(shape, DType::F32)]), |recorder, [out]| {
            let mut ids = ids.view(recorder).with_unit_axis(ids.rank());
            let mut out = out.clone();
            if ids.shape().len() == 1 {
                (ids, out) = (ids.with_unit_axis(0), out.with_unit_axis(0));
            }
            self.bands().try_for_each(|(rows, band)| self.take_from(recorder, &out, &ids, rows, band))
        });
        run_one(&op.reading(self.tensors().chain([ids]), InPlace::Unsafe))
    }

    /// The whole matrix as a new tensor. Each weight is decoded to f32, and rounded once to `dtype`.
    ///
    /// # Errors
    /// [`Error::ResultDType`] unless `dtype` is a float, and [`Error::OutOfMemory`].
    pub fn to_tensor(&self, dtype: DType) -> Result<Tensor> {
        const OP: &str = "Weights::to_tensor";
        let advice = |_| "decode to a float, and cast() that".into();
        dtype.accept(DType::F32, OP).map_err(|error| error.advising(advice))?;
        let op = Op::new(OP, &self.gpu, Ok([(self.shape[..].into(), dtype)]), |recorder, [out]| {
            self.bands().try_for_each(|(rows, band)| match band {
                Band::Dense(matrix) => copy_view(recorder, &out.narrowed(0, rows), &matrix.view(recorder)),
                Band::Blocks(blocks) => blocks.decode(recorder, &out.narrowed(0, rows), Rows::From(0), 0),
            })
        });
        run_one(&op.reading(self.tensors(), InPlace::Unsafe))
    }

    /// Writes those rows of `out` whose ids fall among the `rows` of one band.
    fn take_from(
        &self,
        recorder: &Recorder,
        out: &View,
        ids: &View,
        rows: Range<usize>,
        band: &Band,
    ) -> Result<()> {
        let (before, total) = (rows.start, self.shape[0]);
        match band {
            Band::Blocks(blocks) => blocks.decode(recorder, out, Rows::Named { ids, before, total }, 0),
            Band::Dense(matrix) => {
                let table =
                    (2..out.shape().len()).fold(matrix.view(recorder), |table, _| table.with_unit_axis(1));
                gather_from_part(recorder, out, (&table, 0), ids, [before, total - rows.end])
            }
        }
    }

    fn new(gpu: &Gpu, shape: [usize; 2], mut bands: Vec<Band>) -> Self {
        bands.retain(|band| band.rows() > 0 && shape[1] > 0);
        Self { gpu: gpu.clone(), shape, bands: bands.into() }
    }

    /// The bytes that such a matrix takes, if it can exist.
    pub(crate) fn bytes_for(shape: [usize; 2], format: WeightFormat, op: &'static str) -> Result<u64> {
        check_shape(&shape, op)?;
        let ([rows, columns], (weights, bytes)) = (shape, format.block());
        if !columns.is_multiple_of(weights) {
            let found = format!("a row has {columns} weights where a block of {format} has {weights}");
            return Err(Error::one_shape(op, [&shape, &[weights]], "each row must be whole blocks", found));
        }
        Ok(rows as u64 * (columns / weights) as u64 * bytes)
    }

    /// A matrix whose bytes `read` supplies in order, so that the host never holds them all.
    pub(crate) fn upload(
        gpu: &Gpu,
        op: &'static str,
        shape: [usize; 2],
        format: WeightFormat,
        read: &mut dyn FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        // Weights never change, so a program can keep them as constants.
        let _paused = gpu.engine.pause_recording();
        let (call, bytes) = (gpu.call(op).allocating_exactly(), Self::bytes_for(shape, format, op)?);
        gpu.engine.check_possible(bytes, op)?;
        let bands = match format.encoding() {
            _ if bytes == 0 => Vec::new(),
            Encoding::Dense(dtype) => vec![Band::Dense(upload_chunks(gpu, &call, &shape, dtype, read)?)],
            Encoding::Blocks(format) => {
                Blocks::upload(gpu, &call, format, shape, read)?.into_iter().map(Band::Blocks).collect()
            }
        };
        Ok(Self::new(gpu, shape, bands))
    }

    /// Each band, and which rows it has.
    pub(crate) fn bands(&self) -> impl Iterator<Item = (Range<usize>, &Band)> {
        self.bands.iter().scan(0, |end, band| {
            *end += band.rows();
            Some((*end - band.rows()..*end, band))
        })
    }

    /// All that holds its bytes.
    pub(super) fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.bands.iter().flat_map(Band::tensors)
    }

    pub(super) fn check_on(&self, gpu: &Gpu, op: &'static str) -> Result<()> {
        if self.gpu.is(gpu) { Ok(()) } else { Err(Error::DifferentGpus { op }) }
    }
}

/// `shape` with its leading axes as rows.
pub(crate) fn as_matrix(shape: &[usize], op: &'static str) -> Result<[usize; 2]> {
    let (&columns, leading) = shape.split_last().unwrap_or((&1, &[]));
    let len = crate::layout::elements(leading);
    Ok([usize::try_from(len).map_err(|_| Error::AxisLength { op, len })?, columns])
}

/// The formats and the shape. It reads nothing from the device.
impl fmt::Debug for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut formats = Vec::from_iter(self.bands.iter().map(Band::format_name));
        formats.dedup();
        formats.push(format!("shape {:?}", self.shape));
        write!(f, "Weights({})", formats.join(", "))
    }
}
