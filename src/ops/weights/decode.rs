//! Decodes block weights into a dense view: all of them, a rectangle, or the rows that indices name.

use smallvec::SmallVec;

use super::blocks::{BlockOptions, BlockParams, Blocks, GROUP};
use crate::kernel::{Binding, Count, Fetch, Launch, Recorder, View, fields, kernel};
use crate::layout::{Domain, elements};
use crate::ops::index::{IndexParams, PieceParams};
use crate::plan::{Piece, Space, split};
use crate::{DType, Result};

kernel! {
    "weights/decode",
    options Decode { blocks: BlockOptions, threads: u32, checks: bool }
    params DecodeParams { blocks: BlockParams, lines: Count, groups: Count, gather: Option<GatherParams> }
}
fields! {
    struct GatherParams { index: IndexParams, piece: PieceParams, first_band: bool }
}

/// Their groups take half of the least workgroup memory.
const THREADS: u32 = 64;
/// Neighbouring threads take this many neighbouring rows, whose codes share a cache line.
const ROWS_SIDE_BY_SIDE: u64 = 8;

/// Which rows are decoded.
#[derive(Clone, Copy)]
pub(crate) enum Rows<'a> {
    /// Consecutive ones from this, into a matrix.
    From(usize),
    /// Those that `ids` name, in weights that have `total` rows, of which so many come `before` these.
    /// The ids broadcast to the output, whose last axis is the columns.
    Named { ids: &'a View, before: usize, total: usize },
}

impl Blocks {
    /// Fills `dst`, which is not empty, from `first_column` on.
    pub fn decode(&self, recorder: &Recorder, dst: &View, rows: Rows, first_column: usize) -> Result<()> {
        let ids = if let Rows::Named { ids, .. } = rows { Some(ids) } else { None };
        let (views, last) = (|| [dst].into_iter().chain(ids), dst.shape().len() - 1);
        let whole = Domain::of_views(dst.shape(), views());
        let spaces =
            SmallVec::<[Space; 2]>::from_iter(views().map(|view| view.place.space(&recorder.profile)));
        let (mut done, columns) = (0, dst.shape()[last]);
        while done < columns {
            let column = first_column + done;
            let len = (columns - done).min(self.slab_columns - column % self.slab_columns);
            let domain = whole.narrowed(last, done..done + len);
            recorder.admit_split(&domain, &spaces)?;
            for piece in split(domain, &spaces) {
                self.decode_piece(recorder, dst, rows, column + piece.start[last], &piece)?;
            }
            done += len;
        }
        Ok(())
    }

    fn decode_piece(
        &self,
        recorder: &Recorder,
        dst: &View,
        rows: Rows,
        column: usize,
        piece: &Piece,
    ) -> Result<()> {
        let (domain, last) = (&piece.domain, piece.domain.rank() - 1);
        let (lines, columns) = (elements(&domain.shape[..last]), domain.shape[last]);
        let groups = (column % GROUP + columns).div_ceil(GROUP) as u64;
        let items = lines.next_multiple_of(ROWS_SIDE_BY_SIDE) * groups;
        let (first_row, gather) = match rows {
            Rows::From(first) => (first + piece.start[0], None),
            Rows::Named { ids, before, total } => {
                let (index, piece) =
                    (IndexParams::new(ids.place, total, true), PieceParams::new(before, self.rows.len()));
                (0, Some(GatherParams { index, piece, first_band: before == 0 }))
            }
        };
        let options = Decode { blocks: self.options(), threads: THREADS, checks: gather.is_some() };
        let params = DecodeParams { blocks: self.params(first_row, column), lines, groups, gather };
        let mut launch = Launch::new(options, params, DType::F32);

        let wide = 16 / dst.place.dtype.size() as u32;
        let is_whole =
            (column | columns).is_multiple_of(GROUP) && dst.place.stores_whole_vectors(domain, last, wide);
        let lanes = if is_whole { wide } else { 1 };
        launch.bind(Binding::output("dst", dst.place, domain, 0).vectors(lanes, Fetch::whole(lanes)));
        launch.bind(Self::binding("weights", self.place(recorder, column / self.slab_columns)));
        if let Rows::Named { ids, .. } = rows {
            launch.bind(Binding::input("indices", ids.place, domain, 1).of_kind(DType::U64));
            launch.bind(Binding::report(recorder.report(recorder.op)));
        }
        launch.walk(domain, (0..=last).rev());
        launch.size(items.div_ceil(THREADS.into()), 8 * domain.elements().max(items));
        recorder.launch(launch)
    }
}
