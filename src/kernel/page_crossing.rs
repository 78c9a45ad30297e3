//! Copies an input that crosses a page boundary into scratch, so that one binding holds it.
//!
//! Only sliding windows need this. Each window meets the boundary at a different index, so no cut along an axis
//! separates the two pages, and the splitter would need several pieces for every window.

use std::ops::Range;

use super::fields::{Count, kernel};
use super::launch::{Binding, Launch};
use super::place::Place;
use super::recorder::Recorder;
use super::variant::Fetch;
use crate::layout::{Access, Domain};
use crate::{DType, Result};

kernel! { "common/copy_words", options CopyWords {} params CopyParams { items: Count } }

impl Recorder {
    /// Copies `reach` of `place` into scratch. Returns that, and the index of the element that it starts with.
    pub(super) fn copy_across_pages(&self, place: Place, reach: Range<u64>) -> Result<(Place, u64)> {
        let (element, align) = (place.dtype.bytes(), self.profile.align);
        // The copy starts where a binding could, so every vector stays as aligned as the plan found it.
        let (start, end) =
            (reach.start * element / align * align, (reach.end * element).next_multiple_of(16));
        let border = (start / place.page_size + 1) * place.page_size;
        let copy = self.scratch((end - start) / element, place.dtype);
        for side in [start..border, border..end] {
            let words = |byte: u64| Access { offset: byte / 4, strides: [1].as_slice().into() };
            let len = side.end - side.start;
            let domain = Domain::new(&[len as usize / 4], [words(side.start - start), words(side.start)]);
            let [dst, src] =
                [copy, place].map(|each| Place { dtype: DType::U32, may_cross_pages: false, ..each });
            let mut launch = Launch::new(CopyWords {}, CopyParams { items: len / 16 }, DType::U32);
            launch.bind(Binding::output("dst", dst, &domain, 0).vectors(4, Fetch::Aligned));
            launch.bind(Binding::input("src", src, &domain, 1).vectors(4, Fetch::Aligned));
            launch.size(len.div_ceil(16 * 256), 2 * len);
            self.launch(launch)?;
        }
        Ok((copy, start / element))
    }
}
