//! Reads a piece that lies across two pages from a copy.
//!
//! Where sliding windows cross from one page to the next, each does so at another index. No box holds
//! two of them without crossing too, so they would take several pieces each.

use std::ops::Range;

use super::launch::{Binding, Launch};
use super::place::Place;
use super::recorder::Recorder;
use super::variant::Fetch;
use crate::layout::{Access, Domain};
use crate::{DType, Result};

impl Recorder {
    /// Copies `reach` of `place` into scratch. Returns that, and the index of the element that it starts with.
    pub(super) fn bridge(&self, place: Place, reach: Range<u64>) -> Result<(Place, u64)> {
        let (element, align) = (place.dtype.bytes(), self.profile.align);
        // Starting as a window would keeps every vector as aligned as the plan found it.
        let (start, end) =
            (reach.start * element / align * align, (reach.end * element).next_multiple_of(16));
        let border = (start / place.page_size + 1) * place.page_size;
        let copy = self.scratch((end - start) / element, place.dtype);
        for side in [start..border, border..end] {
            let words = |byte: u64| Access { offset: byte / 4, strides: [1].as_slice().into() };
            let len = side.end - side.start;
            let domain = Domain::new(&[len as usize / 4], [words(side.start - start), words(side.start)]);
            let [dst, src] = [copy, place].map(|each| Place { dtype: DType::U32, is_bridged: false, ..each });
            let mut launch = Launch::new("common/bridge", "", DType::U32);
            launch.bind(Binding::output("dst", dst, &domain, 0).vectors(4, Fetch::Aligned));
            launch.bind(Binding::input("src", src, &domain, 1).vectors(4, Fetch::Aligned));
            launch.param("items", len / 16);
            launch.size(len.div_ceil(16 * 256), 2 * len);
            self.launch(launch)?;
        }
        Ok((copy, start / element))
    }
}
