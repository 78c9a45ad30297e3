//! One call at other sizes, on tensors that have no memory.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::sync::Arc;

use super::OP;
use super::sizes::{Axis, Sizes};
use crate::device::WIDEST_ACCESS;
use crate::kernel::Kernel;
use crate::layout::{Layout, Shape, check_shape};
use crate::memory::Storage;
use crate::run::execute::{Pipelines, plan_within};
use crate::run::op::{Op, Targets, try_map};
use crate::{Error, Expr, Gpu, Operand, Result, Tensor};

/// No memory holds this many elements.
const MAX_EXTENT: u64 = 1 << 46;
/// Storages take turns with this many bits of each choice, or a formula of many would have too many kernels.
const CHOICES: usize = 3;
/// The name of an axis that keeps its length.
const FIXED: usize = usize::MAX;

pub(crate) struct Trial<'a> {
    /// Without them it is the survey: the caller's own call, which shows what axes there are.
    sizes: Option<&'a Sizes>,
    wanted: Pipelines,
    notes: RefCell<Notes>,
}

#[derive(Default)]
struct Notes {
    given: Sizes,
    call: Option<(Gpu, &'static str)>,
    /// Each real storage, and what stands for it.
    storages: Vec<[Arc<Storage>; 2]>,
    kernels: Vec<Kernel>,
}

impl<'a> Trial<'a> {
    pub(super) fn new(sizes: Option<&'a Sizes>, wanted: Pipelines) -> Self {
        Self { sizes, wanted, notes: RefCell::default() }
    }

    pub(super) fn into_survey(self) -> Result<(Gpu, &'static str, Sizes)> {
        let Notes { given, call, .. } = self.notes.into_inner();
        let (gpu, op) = call.ok_or(Error::Internal { op: OP, invariant: "a survey plans its call" })?;
        Ok((gpu, op, given))
    }

    pub(super) fn into_kernels(self) -> Vec<Kernel> {
        self.notes.into_inner().kernels
    }

    /// The length of the axes called `name`, of which one has `own` in the caller's call.
    pub fn len(&self, name: usize, own: usize) -> usize {
        self.axis(name, own).len
    }

    fn axis(&self, name: usize, own: usize) -> Axis {
        let unchanged = Axis { name, given: own, len: own };
        if let Some(sizes) = self.sizes {
            return sizes.axes.iter().copied().find(|axis| axis.name == name).unwrap_or(unchanged);
        }
        let axes = &mut self.notes.borrow_mut().given.axes;
        match axes.iter_mut().find(|axis| axis.name == name) {
            Some(known) if known.given == 1 => *known = unchanged,
            Some(_) => {}
            None => axes.push(unchanged),
        }
        unchanged
    }

    /// `tensor` at this trial's lengths. `name` tells which axes of the call are tied to each of its own.
    pub fn tensor(&self, tensor: &Tensor, name: impl Fn(usize) -> usize) -> Result<Tensor> {
        let grows = self.chooses(tensor, |sizes| sizes.growing);
        let len = |(axis, &own): (usize, &usize)| {
            if name(axis) == FIXED {
                return own;
            }
            let Axis { given, len, .. } = self.axis(name(axis), own);
            if own == 1 && !(given == 1 && grows) { 1 } else { len }
        };
        self.reshaped(tensor, tensor.shape().iter().enumerate().map(len).collect())
    }

    /// [`Self::tensor`], for one whose axes are named by their distance from the last, as broadcasting ties them.
    pub fn broadcast(&self, tensor: &Tensor) -> Result<Tensor> {
        self.tensor(tensor, |axis| tensor.rank() - 1 - axis)
    }

    /// [`Self::broadcast`], for one whose last axis keeps its length.
    pub fn leading(&self, tensor: &Tensor) -> Result<Tensor> {
        self.tensor(tensor, |axis| Some(tensor.rank() - 1 - axis).filter(|&name| name > 0).unwrap_or(FIXED))
    }

    pub fn optional(&self, tensor: Option<&Tensor>) -> Result<Option<Tensor>> {
        tensor.map(|tensor| self.broadcast(tensor)).transpose()
    }

    /// Plans `op`, whose inputs are this trial's. `targets` are the caller's own.
    pub fn plan<const N: usize>(&self, op: &Op<N>, targets: Targets<N>) -> Result<()> {
        self.notes.borrow_mut().call = Some((op.gpu.clone(), op.name));
        let (Some(_), Some(targets)) = (self.sizes, targets) else { return self.plan_into(op, targets) };
        let (results, indices) = (op.results.clone()?, std::array::from_fn(|index| index));
        let resized = try_map(indices, |index| self.reshaped(targets[index], results[index].0.clone()))?;
        self.plan_into(op, Some(resized.each_ref()))
    }

    /// One of the inputs that have the result's shape.
    pub fn input_to_write<const N: usize>(&self, op: &Op<N>) -> Option<Tensor> {
        let (pick, (shape, _)) = (self.sizes?.in_place, &op.results.as_ref().ok()?[0]);
        let inputs = op.inputs.iter().map(|&(input, _)| input);
        let fitting = Vec::from_iter(inputs.filter(|input| *input.shape() == **shape));
        Some(fitting[pick.checked_rem(fitting.len())?].clone())
    }

    /// Plans `op` to write its first result into `input`, and any other into a tensor of its own.
    pub fn plan_in_place<const N: usize>(&self, op: &Op<N>, input: &Tensor) -> Result<()> {
        let results = op.results.clone()?;
        let outputs = try_map(std::array::from_fn(|index| index), |index| match &results[index] {
            _ if index == 0 => Ok(input.clone()),
            (shape, dtype) => Tensor::imagined(op.gpu, shape, *dtype, OP),
        })?;
        self.plan_into(op, Some(outputs.each_ref()))
    }

    fn plan_into<const N: usize>(&self, op: &Op<N>, targets: Targets<N>) -> Result<()> {
        let most_launches = self.sizes.map_or(u64::MAX, |sizes| sizes.most_launches);
        let recording = plan_within(op, targets, self.wanted, most_launches)?.recording;
        let notes = &mut *self.notes.borrow_mut();
        notes.given.most_launches = notes.given.most_launches.max(recording.commands.len() as u64);
        notes.kernels.extend(recording.kernels.into_iter().map(|kernel| *kernel));
        Ok(())
    }

    /// Views of one storage make each choice alike.
    fn chooses(&self, tensor: &Tensor, bits: impl Fn(&Sizes) -> u64) -> bool {
        let storages = &self.notes.borrow().storages;
        let index = storages.iter().take_while(|[real, _]| !Arc::ptr_eq(real, &tensor.storage)).count();
        self.sizes.is_some_and(|sizes| bits(sizes) >> (index % CHOICES) & 1 == 1)
    }

    fn reshaped(&self, tensor: &Tensor, shape: Shape) -> Result<Tensor> {
        if self.sizes.is_none() {
            return Ok(tensor.clone());
        }
        check_shape(&shape, OP)?;
        let (own, is_narrowed) =
            (&with_room_to_grow(&tensor.layout), self.chooses(tensor, |sizes| sizes.narrowed));
        let (narrowed, remade) = (|| with_strides_kept(own, &shape), || made_anew(own, &shape));
        let layout = if is_narrowed { narrowed().or_else(remade) } else { remade().or_else(narrowed) };
        let layout = layout.ok_or_else(|| own.needs_copy(OP))?;
        let least = if is_narrowed { tensor.storage.bytes } else { 0 };
        let bytes = layout.reach().end.saturating_mul(tensor.dtype.bytes());
        if bytes > tensor.storage.bytes {
            tensor.gpu.engine.check_possible(bytes, OP)?;
        }
        let storages = &mut self.notes.borrow_mut().storages;
        let known = storages.iter().find(|[real, _]| Arc::ptr_eq(real, &tensor.storage));
        let storage = known.map(|[_, imagined]| imagined.clone()).unwrap_or_else(|| {
            let imagined = tensor.storage.imagined(bytes.max(least));
            storages.push([tensor.storage.clone(), imagined.clone()]);
            imagined
        });
        Ok(Tensor { storage, layout, ..tensor.clone() })
    }
}

/// With the stride that a row-major tensor would have on each axis that `unsqueeze` made.
fn with_room_to_grow(layout: &Layout) -> Layout {
    let (mut layout, mut outer_stride) = (layout.clone(), 1);
    for (&len, stride) in layout.shape.iter().zip(&mut layout.strides).rev() {
        if (len, *stride) == (1, 0) {
            *stride = outer_stride;
        }
        outer_stride = outer_stride.max(stride.abs() * len as i64);
    }
    layout
}

/// As another part of what `own` was narrowed from, if its rows would not then run into one another.
fn with_strides_kept(own: &Layout, shape: &Shape) -> Option<Layout> {
    let mut layout = Layout { shape: shape.clone(), ..own.clone() };
    let backwards = backward_extent(&layout)?;
    // Moving a view by a multiple of this changes no alignment.
    layout.offset += backwards.saturating_sub(own.offset).next_multiple_of(WIDEST_ACCESS);
    (own.slides() || !layout.slides()).then_some(layout)
}

/// As the same view of a new tensor, if `own` covers all of one: it may be permuted, flipped and broadcast.
fn made_anew(own: &Layout, shape: &Shape) -> Option<Layout> {
    let mut order: Shape = (0..shape.len()).filter(|&axis| own.strides[axis] != 0).collect();
    order.sort_by_key(|&axis| (own.strides[axis].abs(), own.shape[axis] > 1, Reverse(axis)));
    let (mut layout, mut old_stride, mut stride) = (Layout { shape: shape.clone(), ..own.clone() }, 1, 1);
    for axis in order {
        if own.shape[axis] > 1 && own.strides[axis].abs() != old_stride {
            return None;
        }
        layout.strides[axis] = own.strides[axis].signum() * stride;
        old_stride *= own.shape[axis].max(1) as i64;
        stride *= shape[axis].max(1) as i64;
    }
    layout.offset = own.reach().start + backward_extent(&layout)?;
    Some(layout)
}

/// How far its flipped axes reach below its first element, if any memory could hold it.
fn backward_extent(layout: &Layout) -> Option<u64> {
    let extents = layout.shape.iter().zip(&layout.strides);
    let extents = extents.map(|(&len, &stride)| len.saturating_sub(1) as i128 * i128::from(stride));
    let is_possible = extents.clone().map(i128::abs).sum::<i128>() < MAX_EXTENT.into();
    is_possible.then(|| -extents.filter(|&extent| extent < 0).sum::<i128>() as u64)
}

impl Expr {
    pub(crate) fn resized(&self, trial: &Trial) -> Result<Self> {
        self.map_tensors(OP, |tensor| trial.broadcast(tensor))
    }
}

impl Operand {
    pub(crate) fn resized(&self, trial: &Trial) -> Result<Self> {
        self.tensor().map_or_else(|_| Ok(self.clone()), |tensor| trial.broadcast(tensor).map(Self::from))
    }
}
