//! Places and views: how a plan refers to memory, which may not have been allocated yet.

use std::ops::Range;

use super::variant::Fetch;
use crate::DType;
use crate::device::{Profile, WIDEST_ACCESS};
use crate::layout::{Access, Domain, Layout};
use crate::plan::Space;

/// One of a recording's buffers, read as one dtype.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    /// Its index among the buffers.
    pub buffer: u32,
    pub page_size: u64,
    pub dtype: DType,
    /// The size of the whole buffer.
    pub bytes: u64,
    /// Whether the buffer is padded so that the widest aligned access around any element stays inside it.
    pub is_padded: bool,
    /// Whether a piece may cross its pages, and be read from a copy; see `kernel/page_crossing.rs`. Only for inputs.
    pub may_cross_pages: bool,
    /// Whether it takes one binding together with other such places in its buffer; see `kernel/sharing.rs`.
    pub shares_binding: bool,
    /// For a table, which a kernel reads at offsets that come from data: how many elements follow the one that its
    /// access names. They lie in one window.
    pub table_extent: u32,
}

/// A tensor or scratch, in a recording.
#[derive(Clone)]
pub(crate) struct View {
    pub place: Place,
    pub layout: Layout,
}

impl View {
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// Its offset and strides, broadcast to `shape`.
    pub fn access(&self, shape: &[usize]) -> Access {
        Access::of(&self.layout, shape)
    }

    /// The part whose indices along `axis` are in `range`, which is not empty.
    pub fn narrowed(&self, axis: usize, range: Range<usize>) -> Self {
        let mut part = self.clone();
        part.layout.shape[axis] = range.len();
        part.layout.offset =
            self.layout.offset.wrapping_add_signed(self.layout.strides[axis] * range.start as i64);
        part
    }

    /// With a new axis of length 1, which is `axis` of the result.
    pub fn with_unit_axis(&self, axis: usize) -> Self {
        let mut view = self.clone();
        view.layout.shape.insert(axis, 1);
        view.layout.strides.insert(axis, 0);
        view
    }

    /// Reshapes the first `count * len` indices of the last axis into two axes, `[count, len]`.
    pub fn in_blocks(&self, count: usize, len: usize) -> Self {
        let last = self.shape().len() - 1;
        let mut view = self.with_unit_axis(last);
        view.layout.shape[last..].copy_from_slice(&[count, len]);
        view.layout.strides[last] = self.layout.strides[last] * len as i64;
        view
    }

    /// The same elements, with `axis` and the last swapped.
    pub fn with_last(&self, axis: usize) -> Self {
        Self { place: self.place, layout: self.layout.transpose(axis, self.layout.shape.len() - 1) }
    }
}

impl Domain {
    /// A domain over `shape`, whose operands are `views` broadcast to it.
    pub fn of_views<'a>(shape: &[usize], views: impl IntoIterator<Item = &'a View>) -> Self {
        Self::new(shape, views.into_iter().map(|view| view.access(shape)))
    }
}

impl Place {
    /// The page and window sizes that the splitter must keep each piece of it within.
    pub fn space(&self, profile: &Profile) -> Space {
        let paged = self.paged_space(profile);
        if self.may_cross_pages {
            Space { page: Space::UNPAGED, window: profile.scratch(), ..paged }
        } else {
            paged
        }
    }

    pub(super) fn paged_space(&self, profile: &Profile) -> Space {
        Space {
            element: self.dtype.bytes(),
            page: self.page_size,
            window: profile.window,
            align: profile.align,
        }
    }

    /// The storage indices that a kernel may touch, if this is that `operand` of `domain`.
    pub(super) fn reach(&self, domain: &Domain, operand: usize) -> Range<u64> {
        let reach = domain.reach(operand);
        reach.start..reach.end + u64::from(self.table_extent)
    }

    /// Whether this input, under its `access`, is exactly that `output`, and so is read through the output's binding.
    /// An output that shares its binding is left out, since its inputs share that too, wherever they lie.
    pub fn is_in_place(&self, access: &Access, output: &Self, output_access: &Access) -> bool {
        (self.buffer, self.dtype.size()) == (output.buffer, output.dtype.size())
            && !output.shares_binding
            && access == output_access
    }

    /// The same bytes, as the unsigned dtype that moves them unchanged.
    pub fn as_bits(self) -> Self {
        Self { dtype: self.dtype.as_bits(), ..self }
    }

    /// The quickest way to read vectors of this operand along `axis`.
    pub fn fetch(&self, domain: &Domain, operand: usize, axis: usize, lanes: u32) -> Fetch {
        let is_wide =
            (2..=WIDEST_ACCESS).contains(&(u64::from(lanes) * self.dtype.bytes())) && self.is_padded;
        match domain.stride(operand, axis) {
            _ if lanes == 1 => Fetch::Strided,
            0 => Fetch::Broadcast,
            1 if is_wide && domain.is_aligned(operand, axis, lanes) => Fetch::Aligned,
            1 if is_wide => Fetch::Shifted,
            _ => Fetch::Strided,
        }
    }

    /// [`Self::fetch`], for a kernel whose vectors are those that are aligned in the operand `anchor`.
    pub fn fetch_beside(
        &self,
        domain: &Domain,
        [operand, anchor]: [usize; 2],
        axis: usize,
        lanes: u32,
    ) -> Fetch {
        match self.fetch(domain, operand, axis, lanes) {
            Fetch::Aligned | Fetch::Shifted if domain.keeps_step(operand, anchor, lanes) => Fetch::Aligned,
            Fetch::Aligned => Fetch::Shifted,
            other => other,
        }
    }

    /// Whether `axis` of this output, which is operand 0, is made of whole aligned vectors.
    pub fn stores_whole_vectors(&self, domain: &Domain, axis: usize, lanes: u32) -> bool {
        self.is_whole_vectors(domain, 0, axis, lanes)
    }

    /// [`Self::stores_whole_vectors`], for any `operand`.
    pub fn is_whole_vectors(&self, domain: &Domain, operand: usize, axis: usize, lanes: u32) -> bool {
        self.fetch(domain, operand, axis, lanes) == Fetch::Aligned
            && domain.shape[axis].is_multiple_of(lanes as usize)
    }

    /// Whether `axis` of this output can be stored in aligned vectors wherever its lines start, with a
    /// second binding for the partial vectors at their ends.
    pub fn can_store_with_tails(&self, profile: &Profile, domain: &Domain, axis: usize, lanes: u32) -> bool {
        matches!(self.fetch(domain, 0, axis, lanes), Fetch::Aligned | Fetch::Shifted)
            && profile.may_bind_twice
            && profile.storage_bindings >= 5
    }
}
