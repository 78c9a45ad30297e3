//! One sort as plain data.

use std::ops::Range;

use super::order::Order;
use crate::DType;
use crate::device::Profile;
use crate::kernel::{Binding, Launch, Stride, View, fields};
use crate::layout::{Access, Domain, Shape};
use crate::plan::Space;

fields! {
    struct Outputs { writes_values: bool, writes_indices: bool }
    struct OutputStrides { values_stride: Stride, indices_stride: Stride }
}

/// A stable sort along the last axis. The outputs, of which there is at least one, get the first results of each line.
/// No view is empty, and all have the same shape off that axis.
#[derive(Clone)]
pub(in crate::ops) struct Sorting {
    pub order: Order,
    pub src: View,
    pub values: Option<View>,
    pub indices: Option<View>,
}

/// The operands of [`Sorting::domain`].
pub(super) const VALUES: usize = 0;
pub(super) const INDICES: usize = 1;
pub(super) const SRC: usize = 2;

impl Sorting {
    pub(super) fn axis(&self) -> usize {
        self.src.shape().len() - 1
    }

    pub(super) fn len(&self) -> usize {
        self.src.shape()[self.axis()]
    }

    /// How many results each line has.
    pub(super) fn wanted(&self) -> usize {
        self.values.as_ref().or(self.indices.as_ref()).map_or(0, |output| output.shape()[self.axis()])
    }

    pub(super) fn lines(&self) -> u64 {
        self.src.layout.elements() / self.len() as u64
    }

    /// The shape of its lines, were they `len` long.
    pub(super) fn shape_with(&self, len: usize) -> Shape {
        self.src.shape()[..self.axis()].iter().copied().chain([len]).collect()
    }

    pub(super) fn operands(&self) -> [Option<&View>; 3] {
        [self.values.as_ref(), self.indices.as_ref(), Some(&self.src)]
    }

    /// Some of its lines.
    pub(super) fn narrowed(&self, axis: usize, range: Range<usize>) -> Self {
        let part = |view: &View| view.narrowed(axis, range.clone());
        let [values, indices] = [&self.values, &self.indices].map(|output| output.as_ref().map(part));
        Self { order: self.order, src: part(&self.src), values, indices }
    }

    /// The domain [lines…, output rank, input index]. Any element may go to any rank, so those are separate axes.
    pub(super) fn domain(&self) -> Domain {
        let mut shape = self.shape_with(self.wanted());
        shape.push(self.len());
        let access = |(operand, view): (usize, Option<&View>)| match view {
            Some(view) => view.with_unit_axis(self.axis() + usize::from(operand != SRC)).access(&shape),
            None => Access::still(shape.len()),
        };
        Domain::new(&shape, self.operands().into_iter().enumerate().map(access))
    }

    pub(super) fn spaces(&self, profile: &Profile) -> [Space; 3] {
        self.operands().map(|view| view.map_or(Space::at_most(1, 1), |view| view.place.space(profile)))
    }

    /// The outputs' options and strides. `domain` is a piece of [`Self::domain`], with the output rank at `ranks`.
    pub(super) fn outputs(&self, domain: &Domain, ranks: usize) -> (Outputs, OutputStrides) {
        let [values_stride, indices_stride] = [VALUES, INDICES].map(|output| domain.stride(output, ranks));
        let outputs =
            Outputs { writes_values: self.values.is_some(), writes_indices: self.indices.is_some() };
        (outputs, OutputStrides { values_stride, indices_stride })
    }

    pub(super) fn bind_outputs<'a>(&self, launch: &mut Launch<'a>, domain: &'a Domain) {
        if let Some(values) = &self.values {
            launch.bind(Binding::output("values", values.place.as_bits(), domain, VALUES));
        }
        if let Some(indices) = &self.indices {
            let binding = Binding::output("indices", indices.place.as_bits(), domain, INDICES);
            launch.bind(binding.of_kind(DType::U64));
        }
    }
}
