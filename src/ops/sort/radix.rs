//! An LSD radix sort with 8-bit digits.
//!
//! A pass takes a histogram of each chunk of a line (the upsweep), scans the counts in digit-major order, and has each
//! chunk scatter its elements to those offsets (the downsweep). No workgroup waits for another. Where a line spans
//! windows, each range of it is scattered once for each window of the output.

use super::order::OrderParams;
use super::sorting::{OutputStrides, Outputs, SRC, Sorting};
use crate::device::{Class, Profile};
use crate::kernel::{Binding, Count, Fetch, Launch, Recorder, Stride, View, Wide, fields, kernel};
use crate::layout::{Domain, Layout};
use crate::ops::elementwise::copy_view;
use crate::ops::index::PieceParams;
use crate::ops::scan::count_before;
use crate::plan::{TileRange, split, tile_ranges};
use crate::{DType, Result};

fields! {
    struct RadixParams {
        order: OrderParams, shift: u32, len: Count, chunks: Count, chunk_len: Count,
        src_stride: Stride, digit_stride: Stride, chunk_stride: Stride,
    }
}
kernel! { "sort/histogram", options Histogram { items: u32 } params RadixParams }
kernel! {
    "sort/scatter",
    options Scatter { items: u32, words: u32, key_words: u32, first_pass: bool, last_pass: bool, outputs: Option<Outputs> }
    params ScatterParams { radix: RadixParams, piece: PieceParams, first: Wide, outputs: OutputStrides }
}

const DIGITS: usize = 256;
/// Longer chunks keep the table of counts small. They grow to this many tiles, while each core keeps `CHUNKS_PER_CORE`.
const MAX_CHUNK_TILES: u64 = 8;
const CHUNKS_PER_CORE: u64 = 12;

/// A thread's elements in one tile. On a software device, more would only make the kernel slower to build.
fn items(profile: &Profile) -> u32 {
    if profile.class == Class::Software { 3 } else { 11 }
}

impl Sorting {
    /// The words in a record, which is an element between passes: its bits, and as many again for its index if wanted.
    pub(super) fn record_words(&self) -> u32 {
        let [key, index] =
            [self.order.kind(), DType::counting_to(self.len() as u64)].map(|kind| kind.size() as u32 / 4);
        if self.indices.is_some() { 2 * key.max(index) } else { key }
    }

    /// Either there is a single line, or each operand lies in one window and so would the records.
    pub(super) fn record_radix(&self, recorder: &Recorder) -> Result<()> {
        let windows = self.len() as u64 * 4 * u64::from(self.record_words()) / recorder.profile.window;
        recorder.admit_count(windows.saturating_mul(windows))?;
        let mut from = None;
        for byte in 0..self.order.bytes {
            let into = (byte + 1 < self.order.bytes).then(|| self.new_records(recorder)).transpose()?;
            let mut sort = Self { src: from.take().unwrap_or_else(|| self.src.clone()), ..self.clone() };
            if into.is_some() {
                (sort.values, sort.indices) = (into.clone(), None);
            }
            Pass { sort, byte, words: self.record_words(), has_indices: self.indices.is_some() }
                .record(recorder)?;
            from = into;
        }
        Ok(())
    }

    /// Scratch for records, as a view of each one's first word.
    fn new_records(&self, recorder: &Recorder) -> Result<View> {
        let (mut layout, words) = (Layout::dense(self.src.shape(), recorder.op)?, self.record_words());
        layout.strides.iter_mut().for_each(|stride| *stride *= i64::from(words));
        Ok(View { place: recorder.scratch(layout.elements() * u64::from(words), DType::U32), layout })
    }
}

struct Pass {
    /// What this pass reads and writes. `src` is records except in the first pass, and `values` except in the last.
    sort: Sorting,
    byte: u32,
    words: u32,
    has_indices: bool,
}

/// The chunks of one range of a line, each of `len` elements.
struct Chunks<'a> {
    range: &'a TileRange,
    len: usize,
    /// The counts, and after the scan the offsets, of shape [lines…, digits, chunks].
    table: &'a View,
}

impl Pass {
    fn record(&self, recorder: &Recorder) -> Result<()> {
        let (sort, profile) = (&self.sort, &recorder.profile);
        let (axis, tile) = (sort.axis(), 256 * items(profile) as usize);
        let tiles = sort.src.layout.elements() / tile as u64;
        let len = tile * (tiles / (CHUNKS_PER_CORE * profile.cores())).clamp(1, MAX_CHUNK_TILES) as usize;
        let dtype = DType::counting_to(sort.len() as u64);
        let slots = profile.tiling_window() / (DIGITS * dtype.size());
        let line = Domain::of_views(sort.src.shape(), [&sort.src]);
        let ranges = tile_ranges(&line, &[sort.src.place.space(profile)], len, slots);
        let chunks = ranges.last().map_or(0, |last| last.tiles.end);

        let counts = recorder.scratch_view(&sort.shape_with(DIGITS * chunks), dtype)?;
        let by_digit = counts.in_blocks(DIGITS, chunks);
        // In a large digit-major table one chunk's counts would span windows, so the kernels get a chunk-major copy.
        let is_chunk_major = !recorder.has_scratch_for(counts.layout.elements(), dtype);
        let table = match is_chunk_major {
            true => recorder.scratch_view(counts.shape(), dtype)?.in_blocks(chunks, DIGITS).with_last(axis),
            false => by_digit.clone(),
        };
        let each = || ranges.iter().map(|range| Chunks { range, len, table: &table });
        each().try_for_each(|chunks| self.histogram(recorder, &chunks))?;
        if is_chunk_major {
            copy_view(recorder, &by_digit, &table)?;
        }
        count_before(recorder, &counts)?;
        if is_chunk_major {
            copy_view(recorder, &table, &by_digit)?;
        }
        each().try_for_each(|chunks| self.scatter(recorder, &chunks))
    }

    /// The domain [lines…, output rank, this range, digits, its chunks], with a fourth access for the table.
    fn domain(&self, Chunks { range, table, .. }: &Chunks) -> Domain {
        let axis = self.sort.axis();
        let mut domain = self.sort.domain().narrowed(axis + 1, range.along.clone());
        domain.append(DIGITS);
        domain.append(range.tiles.len());
        let own = table.narrowed(axis + 1, range.tiles.clone()).with_unit_axis(axis).with_unit_axis(axis);
        domain.accesses.push(own.access(&domain.shape));
        domain.simplify(4);
        domain
    }

    /// `src` and `table` are those operands of `domain`.
    fn params(&self, chunks: &Chunks, domain: &Domain, [src, table]: [usize; 2]) -> RadixParams {
        let rank = domain.rank();
        RadixParams {
            order: self.sort.order.params(),
            shift: 8 * self.byte,
            len: chunks.range.along.len() as u64,
            chunks: chunks.range.tiles.len() as u64,
            chunk_len: chunks.len as u64,
            src_stride: domain.stride(src, rank - 3),
            digit_stride: domain.stride(table, rank - 2),
            chunk_stride: domain.stride(table, rank - 1),
        }
    }

    fn launch(&self, recorder: &Recorder, mut launch: Launch, part: &Chunks, domain: &Domain) -> Result<()> {
        /// About the instructions for one element, in the units of `Profile::pass_cost`.
        const COST: u64 = 32;
        let (TileRange { along, tiles }, lines) = (part.range, self.sort.lines());
        launch.walk(domain, (0..domain.rank() - 4).rev());
        launch.size(lines * tiles.len() as u64, lines * along.len() as u64 * COST);
        recorder.launch(launch)
    }

    fn histogram(&self, recorder: &Recorder, chunks: &Chunks) -> Result<()> {
        let (mut domain, mut src) =
            (self.domain(chunks).with_operands(&[3, SRC]), self.sort.src.place.as_bits());
        if self.byte > 0 && self.sort.order.kind() == DType::U64 {
            // The kernel reads the bits out of each record as it would a strided input.
            src.dtype = DType::U64;
            domain.accesses[1].offset /= 2;
            domain.accesses[1].strides.iter_mut().for_each(|stride| *stride /= 2);
        }
        let options = Histogram { items: items(&recorder.profile) };
        let mut launch = Launch::new(options, self.params(chunks, &domain, [1, 0]), self.sort.order.kind());
        launch.bind(Binding::output("counts", chunks.table.place, &domain, 0).of_kind(DType::U64));
        launch.bind(Binding::input("src", src, &domain, 1));
        self.launch(recorder, launch, chunks, &domain)
    }

    fn scatter(&self, recorder: &Recorder, chunks: &Chunks) -> Result<()> {
        let (sort, domain) = (&self.sort, self.domain(chunks));
        let ranks = domain.rank() - 4;
        let records = |binding| Binding::vectors(binding, self.words, Fetch::Aligned).of_kind(DType::U32);
        let pieces = Vec::from_iter(split(domain, &sort.spaces(&recorder.profile)));
        pieces.iter().try_for_each(|piece| {
            let domain = &piece.domain;
            let ((outputs, strides), last_pass) =
                (sort.outputs(domain, ranks), self.byte + 1 == sort.order.bytes);
            let options = Scatter {
                items: items(&recorder.profile),
                words: self.words,
                key_words: if self.has_indices { self.words / 2 } else { self.words },
                first_pass: self.byte == 0,
                last_pass,
                outputs: last_pass.then_some(outputs),
            };
            let params = ScatterParams {
                radix: self.params(chunks, domain, [SRC, 3]),
                piece: PieceParams::new(piece.start[ranks], domain.shape[ranks]),
                first: Wide(chunks.range.along.start as u64),
                outputs: strides,
            };
            let mut launch = Launch::new(options, params, sort.order.kind());
            match &sort.values {
                Some(into) if !last_pass => {
                    launch.bind(records(Binding::output("dst", into.place, domain, 0)));
                }
                _ => sort.bind_outputs(&mut launch, domain),
            }
            launch.bind(match self.byte {
                0 => Binding::input("src", sort.src.place.as_bits(), domain, SRC),
                _ => records(Binding::input("records", sort.src.place, domain, SRC)),
            });
            launch.bind(Binding::input("starts", chunks.table.place, domain, 3).of_kind(DType::U64));
            self.launch(recorder, launch, chunks, domain)
        })
    }
}
