//! Arrays placed as views inside a larger storage, whose other bytes are a marker.

use widetile::{Gpu, Tensor};

use super::numbers::{Expected, decode_all};
use super::reference::{Array, positions};

/// As any float this is a NaN, so a stray read spoils a result too.
const MARKER: u8 = 0xff;

#[derive(Clone, Copy, Debug)]
pub struct AxisView {
    pub before: usize,
    pub after: usize,
    pub step: usize,
    pub flip: bool,
}

#[derive(Clone, Debug)]
pub struct View {
    /// Elements of storage before the parent array.
    pub lead: usize,
    /// The axes from the coarsest in memory to the finest.
    pub order: Vec<usize>,
    pub axes: Vec<AxisView>,
}

impl View {
    /// Row-major, with `margin` elements before and after each axis.
    pub fn inset(rank: usize, margin: usize) -> Self {
        let axis = AxisView { before: margin, after: margin, step: 1, flip: false };
        Self { lead: 0, order: (0..rank).collect(), axes: vec![axis; rank] }
    }

    pub fn column_major(mut self) -> Self {
        self.order.reverse();
        self
    }

    pub fn place(&self, gpu: &Gpu, array: &Array) -> Placed {
        let (shape, size) = (&array.shape, array.dtype.size());
        let extent =
            |axis: usize| self.axes[axis].before + shape[axis] * self.axes[axis].step + self.axes[axis].after;
        let parent: Vec<_> = self.order.iter().map(|&axis| extent(axis)).collect();
        let (mut strides, mut origin, mut stride) = (vec![0; shape.len()], self.lead as i64, 1);
        for &axis in self.order.iter().rev() {
            let AxisView { before, step, flip, .. } = self.axes[axis];
            origin += stride * (before + usize::from(flip) * shape[axis].saturating_sub(1) * step) as i64;
            strides[axis] = stride * step as i64 * if flip { -1 } else { 1 };
            stride *= extent(axis) as i64;
        }
        let (positions, len) = (positions(shape, &strides, origin), self.lead + stride as usize + 3);
        let mut bytes = vec![MARKER; len * size];
        for (position, value) in positions.iter().zip(&array.values) {
            bytes[position * size..][..size]
                .copy_from_slice(&value.encode(array.dtype).to_le_bytes()[..size]);
        }

        let storage = Tensor::from_bytes(gpu, &bytes, &[len], array.dtype).unwrap();
        let back: Vec<_> = (0..shape.len())
            .map(|axis| self.order.iter().position(|&own| own == axis).unwrap() as isize)
            .collect();
        let parent = storage.narrow(0, self.lead, stride as usize).unwrap().reshape(&parent).unwrap();
        let mut tensor = parent.permute(&back).unwrap();
        for (axis, (view, len)) in (0..).zip(self.axes.iter().zip(shape)) {
            tensor =
                tensor.narrow(axis, view.before, len * view.step).unwrap().step(axis, view.step).unwrap();
            if view.flip {
                tensor = tensor.flip(axis).unwrap();
            }
        }
        Placed { tensor, storage, positions }
    }
}

#[derive(Clone)]
pub struct Placed {
    pub tensor: Tensor,
    storage: Tensor,
    positions: Vec<usize>,
}

impl Placed {
    /// Reads the whole storage, so that the view's strides play no part in the check.
    #[track_caller]
    pub fn assert_holds(&self, expected: &[Expected]) {
        self.assert_storage(self.storage.to_bytes().unwrap(), expected);
    }

    pub async fn assert_holds_async(&self, expected: &[Expected]) {
        self.assert_storage(self.storage.to_bytes_async().await.unwrap(), expected);
    }

    #[track_caller]
    fn assert_storage(&self, mut bytes: Vec<u8>, expected: &[Expected]) {
        let dtype = self.tensor.dtype();
        let all = decode_all(&bytes, dtype);
        let values = self.positions.iter().map(|&position| all[position]).collect();
        Array { shape: self.tensor.shape().into(), dtype, values }.assert_is(expected);
        self.positions
            .iter()
            .for_each(|position| bytes[position * dtype.size()..][..dtype.size()].fill(MARKER));
        assert_eq!(bytes.iter().position(|&byte| byte != MARKER), None, "a byte outside the view changed");
    }
}
