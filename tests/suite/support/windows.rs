//! Convolutions, pools and padding as plain loops.

use widetile::ops::{Conv, Pool};
use widetile::{DType, Pad, Tensor};

use super::numbers::{Expected, Number, ROUNDING};
use super::reference::{Array, sum_of_products};

/// Each tap, and the element that it lies on, if there is one.
type Window = Vec<(usize, Option<usize>)>;

/// How a window slides along one axis.
#[derive(Clone, Copy, Debug)]
pub struct Slide {
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    pub padding: [usize; 2],
    pub output_padding: usize,
}

impl Slide {
    pub fn new(taps: usize, stride: usize, padding: usize) -> Self {
        Self { taps, stride, dilation: 1, padding: [padding; 2], output_padding: 0 }
    }

    pub fn extent(&self) -> usize {
        (self.taps - 1) * self.dilation + 1
    }

    /// The index in the unpadded axis that a window's tap lies on.
    fn position(&self, window: usize, tap: usize) -> i64 {
        (window * self.stride + tap * self.dilation) as i64 - self.padding[0] as i64
    }

    /// For each window that lies within the padded axis, each tap and the element there.
    fn forward(&self, len: usize) -> Vec<Window> {
        let fits = |&window: &usize| self.position(window, self.taps - 1) < (len + self.padding[1]) as i64;
        let taps =
            |window| (0..self.taps).map(|tap| (tap, within(self.position(window, tap), len))).collect();
        (0..).take_while(fits).map(taps).collect()
    }

    /// The same for a transposed convolution, in which each element adds its taps to the results.
    fn transposed(&self, len: usize) -> Vec<Window> {
        let end =
            self.position(len - 1, self.taps - 1) + 1 + self.output_padding as i64 - self.padding[1] as i64;
        let mut results = vec![Vec::new(); end.max(0) as usize];
        for (element, tap) in (0..len).flat_map(|element| (0..self.taps).map(move |tap| (element, tap))) {
            if let Some(result) = within(self.position(element, tap), results.len()) {
                results[result].push((tap, Some(element)));
            }
        }
        results
    }

    /// The same for a pool, less the taps that do not count.
    fn pooled(&self, len: usize, ceil_mode: bool, skips_padding: bool) -> Vec<Window> {
        let end = (len + self.padding[1]) as i64;
        let fits = |&window: &usize| {
            let overhang = if ceil_mode { self.stride as i64 - 1 } else { 0 };
            self.position(window, self.taps - 1) < end + overhang && self.position(window, 0) < len as i64
        };
        let taps = |window| {
            let inside = (0..self.taps).filter(|&tap| self.position(window, tap) < end);
            let all = inside.map(|tap| (tap, within(self.position(window, tap), len)));
            all.filter(|(_, element)| element.is_some() || !skips_padding).collect()
        };
        (0..).take_while(fits).map(taps).collect()
    }
}

fn within(position: i64, len: usize) -> Option<usize> {
    usize::try_from(position).ok().filter(|&index| index < len)
}

/// The windows of all the spatial axes together, with row-major indices for their taps and elements. Also their shape.
fn windows(
    slides: &[Slide],
    lens: &[usize],
    along: impl Fn(&Slide, usize) -> Vec<Window>,
) -> (Vec<usize>, Vec<Window>) {
    let (mut shape, mut all) = (Vec::new(), vec![vec![(0, Some(0))]]);
    for (slide, &len) in slides.iter().zip(lens) {
        let own = along(slide, len);
        let joined = |outer: &Window, inner: &Window| {
            let pairs = outer.iter().flat_map(|outer| inner.iter().map(move |inner| (outer, inner)));
            pairs.map(|(a, b)| (a.0 * slide.taps + b.0, a.1.zip(b.1).map(|(a, b)| a * len + b))).collect()
        };
        all = all.iter().flat_map(|outer| own.iter().map(|inner| joined(outer, inner))).collect();
        shape.push(own.len());
    }
    (shape, all)
}

fn each(slides: &[Slide], size: impl Fn(&Slide) -> usize) -> Vec<usize> {
    slides.iter().map(size).collect()
}

macro_rules! sliding {
    ($op:expr, $slides:expr) => {
        $op.stride(each($slides, |slide| slide.stride))
            .dilation(each($slides, |slide| slide.dilation))
            .padding(each($slides, |slide| slide.padding[0]))
            .padding_after(each($slides, |slide| slide.padding[1]))
    };
}

#[derive(Clone, Debug)]
pub struct Convolution {
    pub slides: Vec<Slide>,
    pub groups: usize,
    pub is_transposed: bool,
}

impl Convolution {
    /// The shape of the filters, for so many channels and filters in each group.
    pub fn filter_shape(&self, channels: usize, filters: usize) -> Vec<usize> {
        let leading = if self.is_transposed {
            [self.groups * channels, filters]
        } else {
            [self.groups * filters, channels]
        };
        [&leading[..], &each(&self.slides, |slide| slide.taps)].concat()
    }

    pub fn call(&self, x: &Tensor, w: &Tensor) -> Conv {
        let op = match self.is_transposed {
            true => Conv::transposed(x, w).output_padding(each(&self.slides, |slide| slide.output_padding)),
            false => Conv::new(x, w),
        };
        sliding!(op, &self.slides).groups(self.groups)
    }

    /// The shape and the values of the result.
    pub fn expected(&self, x: &Array, w: &Array, result: DType) -> (Vec<usize>, Vec<Expected>) {
        let along = if self.is_transposed { Slide::transposed } else { Slide::forward };
        let (pixels, windows) = windows(&self.slides, &x.shape[2..], along);
        let [plane, taps] = [x, w].map(|array| array.shape[2..].iter().product::<usize>());
        let channels = x.shape[1] / self.groups;
        let filters = if self.is_transposed { w.shape[1] } else { w.shape[0] / self.groups };
        let mut values = Vec::new();
        for (image_group, filter) in
            (0..x.shape[0] * self.groups).flat_map(|each| (0..filters).map(move |filter| (each, filter)))
        {
            let group = image_group % self.groups;
            let term = |channel: usize, (tap, element): (usize, Option<usize>)| {
                let kernel = match self.is_transposed {
                    true => (group * channels + channel) * filters + filter,
                    false => (group * filters + filter) * channels + channel,
                };
                let read = |element| x.values[(image_group * channels + channel) * plane + element];
                (element.map_or(Number::Whole(0), read), w.values[kernel * taps + tap])
            };
            for window in &windows {
                let terms =
                    (0..channels).flat_map(|channel| window.iter().map(move |&each| term(channel, each)));
                values.push(sum_of_products(result, terms));
            }
        }
        ([&[x.shape[0], self.groups * filters], &pixels[..]].concat(), values)
    }
}

#[derive(Clone, Debug)]
pub struct Pooling {
    pub slides: Vec<Slide>,
    pub is_max: bool,
    pub ceil_mode: bool,
    pub skips_padding: bool,
}

impl Pooling {
    pub fn call(&self, x: &Tensor) -> Pool {
        let window = each(&self.slides, |slide| slide.taps);
        let op =
            sliding!(if self.is_max { Pool::max(x, window) } else { Pool::mean(x, window) }, &self.slides);
        let op = if self.ceil_mode { op.ceil_mode() } else { op };
        if self.skips_padding { op.skip_padding() } else { op }
    }

    pub fn expected(&self, x: &Array) -> (Vec<usize>, Vec<Expected>) {
        let (batch, lens) = x.shape.split_at(x.shape.len() - self.slides.len());
        let along = |slide: &Slide, len| slide.pooled(len, self.ceil_mode, self.skips_padding);
        let (pixels, windows) = windows(&self.slides, lens, along);
        let pool = |plane: &[Number], window: &[(usize, Option<usize>)]| {
            let values = || window.iter().filter_map(|(_, element)| Some(plane[(*element)?]));
            let count = window.len() as f64;
            if !self.is_max {
                let size = values().map(|value| value.real().abs()).sum::<f64>() / count;
                Expected::near(
                    values().map(Number::real).sum::<f64>() / count,
                    size * ROUNDING * (4.0 + count.sqrt()),
                )
            } else if x.dtype.is_float() {
                let larger = |a: f64, b: f64| if a.is_nan() || a > b { a } else { b };
                Expected::near(values().map(Number::real).fold(f64::NEG_INFINITY, larger), 0.0)
            } else {
                let least = *super::numbers::range(x.dtype).start();
                Expected::exactly(Number::Whole(values().map(Number::whole).fold(least, i128::max)))
            }
        };
        let planes = x.values.chunks(lens.iter().product());
        (
            [batch, &pixels].concat(),
            planes.flat_map(|plane| windows.iter().map(move |window| pool(plane, window))).collect(),
        )
    }
}

/// The element that `mode` puts at `index` of an axis of `len`, found by stepping back into the axis.
pub fn padded_index(mut index: i64, len: i64, mode: Pad) -> Option<usize> {
    while !(0..len).contains(&index) {
        index = match (mode, index < 0) {
            (Pad::Constant(_), _) => return None,
            (Pad::Wrap, is_before) => index + if is_before { len } else { -len },
            (Pad::Symmetric, is_before) => {
                if is_before {
                    -1 - index
                } else {
                    2 * len - 1 - index
                }
            }
            (Pad::Reflect, is_before) if len > 1 => {
                if is_before {
                    -index
                } else {
                    2 * len - 2 - index
                }
            }
            _ => index.clamp(0, len - 1),
        };
    }
    Some(index as usize)
}
