//! Random convolutions, pools and paddings.

use widetile::DType::{self, *};
use widetile::{Pad, Tensor};

use super::formula::{Node, cast, chain, leaf};
use super::matmul::default_result;
use super::{Target, run_on};
use crate::support::devices::Profile;
use crate::support::draw::{Draw, for_seeds};
use crate::support::numbers::{Expected, FLOATS, Number, may_give};
use crate::support::reference::Array;
use crate::support::views::View;
use crate::support::windows::{Convolution, Pooling, Slide, padded_index};
use crate::support::{has_matrices, kernels};

/// One to three axes, with at most so many taps between them.
fn slides(draw: &mut Draw, mut most_taps: usize) -> Vec<Slide> {
    let rank = draw.pick(&[1, 2, 2, 2, 3]);
    let slide = |_| {
        let taps = draw.pick(&[1, 2, 3, 3, 3, 5, 7, 40, 1500]);
        let taps = if taps <= most_taps { taps } else { most_taps.min(3) };
        most_taps /= taps;
        let (stride, dilation) = (draw.pick(&[1, 1, 1, 2, 2, 3, 4]), draw.pick(&[1, 1, 1, 2, 3]));
        let padding = [(); 2].map(|()| draw.pick(&[0, 0, 1, taps / 2, taps + 2]));
        Slide { taps, stride, dilation, padding, output_padding: draw.rng.usize(..stride.max(dilation)) }
    };
    (0..rank).map(slide).collect()
}

/// Spatial lengths that give about so many pixels.
fn sides(draw: &mut Draw, slides: &[Slide], pixels: usize, is_transposed: bool) -> Vec<usize> {
    let side = (pixels as f64).powf(1.0 / slides.len() as f64).ceil() as usize;
    let len = |slide: &Slide| {
        let (wanted, padding) = (
            (side + draw.rng.usize(..3)).next_multiple_of(draw.pick(&[1, 4])),
            slide.padding[0] + slide.padding[1],
        );
        match is_transposed {
            true => (wanted + padding).div_ceil(slide.stride) + 1,
            false => ((wanted - 1) * slide.stride + slide.extent() + draw.rng.usize(..slide.stride))
                .saturating_sub(padding)
                .max(1),
        }
    };
    slides.iter().map(len).collect()
}

/// Any view, which is often channels last, and sometimes broadcast.
fn placed(
    draw: &mut Draw,
    shape: &[usize],
    fill: impl FnOnce(&mut Draw, &[usize]) -> Array,
) -> (Array, Tensor) {
    let stored = if draw.one_in(12) { draw.within(shape) } else { shape.into() };
    let stored = fill(draw, &stored);
    let mut view = draw.view(stored.shape.len());
    if stored.shape.len() > 2 && draw.one_in(3) {
        view = channels_last(stored.shape.len());
    }
    let tensor = view.place(draw.gpu(), &stored).tensor.broadcast_to(shape).unwrap();
    draw.tell(&tensor);
    (Array { values: stored.spread(shape), shape: shape.into(), dtype: stored.dtype }, tensor)
}

fn channels_last(rank: usize) -> View {
    let mut view = View::inset(rank, 0);
    view.order[1..].rotate_left(1);
    view
}

/// A convolution of one of the families that has a kernel of its own, and the shapes of its x and its filters.
fn convolution(draw: &mut Draw, is_for_tiles: bool) -> (Convolution, [Vec<usize>; 2]) {
    let mut terms = if draw.profile == Profile::Lowered { 150_000 } else { 1_200_000 };
    let [groups, channels, filters, most_taps] = match if is_for_tiles { 9 } else { draw.rng.u32(..10) } {
        0 => {
            terms = 300;
            [draw.pick(&[1, 2]), draw.rng.usize(..4), draw.rng.usize(..12), 9]
        }
        1..=3 => [draw.edge(17), 1, draw.pick(&[1, 1, 2]), 49],
        4 => [draw.pick(&[1, 3]), draw.edge(9), draw.edge(8), 1500],
        5 => [1, draw.pick(&[130, 700]), draw.pick(&[1, 9]), 9],
        _ => [draw.pick(&[1, 1, 2]), draw.pick(&[3, 8, 13, 16, 20, 40]), 9 + draw.edge(65), 27],
    };
    let is_transposed = draw.one_in(4) && !is_for_tiles;
    let call = Convolution { slides: slides(draw, most_taps), groups, is_transposed };
    let (images, w) = (draw.pick(&[1, 1, 2, 5]), call.filter_shape(channels, filters));
    let pixels = (terms / (images * w.iter().product::<usize>()).max(1)).clamp(1, 20_000 / groups / images);
    let x = [&[images, groups * channels], &sides(draw, &call.slides, pixels, is_transposed)[..]].concat();
    draw.tell(&call);
    (call, [x, w])
}

fn target(draw: &mut Draw, shape: &[usize], result: DType, is_chosen: bool) -> Target {
    if shape.len() > 2 && draw.one_in(4) {
        let earlier = Array::from_fn(shape, result, |_| Number::Whole(77));
        return Target::Into(channels_last(shape.len()).place(draw.gpu(), &earlier).into());
    }
    Target::draw(draw, shape, result, is_chosen, None)
}

#[test]
fn convolutions() {
    for_seeds(48, check_any_convolution);
}

pub async fn check_any_convolution(draw: &mut Draw) {
    let x_dtype = if draw.rng.bool() { draw.pick(&FLOATS) } else { draw.dtype() };
    let w_dtype = Some(draw.dtype_near(x_dtype)).filter(|&other| default_result(x_dtype, other, 1).is_some());
    check_convolution(draw, [x_dtype, w_dtype.unwrap_or(x_dtype)], false).await;
}

/// The sizes at which a device with matrices must use them.
#[test]
fn convolutions_on_tiles() {
    for_seeds(12, async |draw| {
        draw.profile = Profile::Native;
        let dtypes = draw.pick(&[[F16, F16], [F16, F16], [BF16, BF16], [F32, F32], [F16, F32]]);
        check_convolution(draw, dtypes, true).await;
    });
}

async fn check_convolution(draw: &mut Draw, [x_dtype, w_dtype]: [DType; 2], is_for_tiles: bool) {
    let (call, [x_shape, w_shape]) = convolution(draw, is_for_tiles);
    let depth = x_shape[1] / call.groups * w_shape[2..].iter().product::<usize>();
    let own = default_result(x_dtype, w_dtype, depth).unwrap();
    let result = Some(draw.dtype_near(own)).filter(|&result| may_give(own, result)).unwrap_or(own);
    let (x, x_tensor) = placed(draw, &x_shape, |draw, shape| draw.array(shape, x_dtype, result));
    let (w, w_tensor) = placed(draw, &w_shape, |draw, shape| draw.array(shape, w_dtype, result));
    let (shape, expected) = call.expected(&x, &w, result);
    let (op, target) = (call.call(&x_tensor, &w_tensor), target(draw, &shape, result, result != own));
    let made = run_on!(draw, op.clone(), &target);
    target.check(made, &shape, result, &expected).await;
    if is_for_tiles && has_matrices(draw.gpu(), [x_dtype, w_dtype]) && depth > w_shape[1].max(12) {
        assert!(kernels(op.explain()).contains(&"matmul/cooperative".into()));
    }
}

#[test]
fn fused_convolutions() {
    for_seeds(20, check_fused_convolution);
}

/// The operands are small whole numbers, so that every sum is exact and the reference can follow the epilogue.
pub async fn check_fused_convolution(draw: &mut Draw) {
    let dtype = draw.pick(&[F32, F32, F16, BF16, I8, I32]);
    let (call, shapes) = convolution(draw, false);
    let [(x, x_tensor), (w, w_tensor)] = shapes.map(|shape| {
        placed(draw, &shape, |draw, shape| {
            Array::from_fn(shape, dtype, |_| Number::Whole(draw.rng.i128(-3..5)))
        })
    });
    let own = default_result(dtype, dtype, 1).unwrap();
    let (argument, (shape, sums)) = (if own.is_float() { F32 } else { own }, call.expected(&x, &w, own));
    let values = Vec::from_iter(sums.iter().map(|sum| sum.value.cast(argument)));
    // The second `then` reads a tensor that may be the output.
    let (mut last, (other, placed)) = (None, leaf(draw, &shape, &shape, own));
    let op = call.call(&x_tensor, &w_tensor).then(|y| {
        let counts = [draw.pick(&[0, 1, 1, 2, 9]), draw.rng.usize(..3)];
        let node = chain(draw, Node::given(y, argument, &shape, values), &shape, own, counts).pop().unwrap();
        last.insert(cast(&node, own)).expr.clone()
    });
    let other = cast(&other, own);
    let op = op.then(|y| y.clone().eq(0).if_else(other.expr.clone(), y));
    let chosen =
        |(&y, &other): (&Number, &Number)| Expected::exactly(if y.real() == 0.0 { other } else { y });
    let expected = Vec::from_iter(last.unwrap().values.iter().zip(&other.values).map(chosen));
    let target = Target::draw(draw, &shape, own, false, Some(&placed));
    let made = run_on!(draw, op, &target);
    target.check(made, &shape, own, &expected).await;
}

#[test]
fn pools() {
    for_seeds(40, check_pool);
}

pub async fn check_pool(draw: &mut Draw) {
    let most_taps = draw.pick(&[9, 9, 49, 6000]);
    let mut slides = slides(draw, most_taps);
    slides
        .iter_mut()
        .for_each(|slide| slide.padding = slide.padding.map(|padding| padding.min(slide.extent() - 1)));
    let call =
        Pooling { slides, is_max: draw.rng.bool(), ceil_mode: draw.one_in(3), skips_padding: draw.one_in(3) };
    let batch = Vec::from_iter((0..draw.rng.usize(..3)).map(|_| draw.edge(9)));
    let terms = if draw.one_in(5) { 100 } else { 200_000 };
    let pixels =
        terms / call.slides.iter().map(|slide| slide.taps).chain(batch.iter().copied()).product::<usize>();
    let shape = [batch.clone(), sides(draw, &call.slides, pixels.clamp(1, 20_000), false)].concat();
    draw.tell(&call);
    let dtype = draw.dtype();
    let own = if call.is_max || dtype.is_float() { dtype } else { F32 };
    let result = Some(draw.dtype_near(own)).filter(|&result| may_give(own, result)).unwrap_or(own);
    let (x, tensor) = placed(draw, &shape, |draw, shape| draw.array(shape, dtype, own));
    let (shape, expected) = call.expected(&x);
    let target = target(draw, &shape, result, result != own);
    let made = run_on!(draw, call.call(&tensor), &target);
    target.check(made, &shape, result, &expected).await;
}

#[test]
fn paddings() {
    for_seeds(32, check_pad);
}

pub async fn check_pad(draw: &mut Draw) {
    let ((shape, axis, named), dtype) = (draw.shape_and_axis(), draw.dtype());
    let (len, constant) = (shape[axis], draw.number(dtype, dtype));
    let modes = [Pad::Constant(constant.scalar()), Pad::Edge, Pad::Reflect, Pad::Symmetric, Pad::Wrap];
    let mode = draw.pick(&modes[..if len == 0 { 1 } else { 5 }]);
    let [before, after] =
        [(); 2].map(|()| draw.pick(&[0, 1, 2, len / 2, len, 2 * len - len.min(2), 3 * len + 1]));
    draw.tell((axis, before, after, mode));
    let x = draw.array(&shape, dtype, dtype);
    let (inner, total) = (shape[axis + 1..].iter().product::<usize>(), before + len + after);
    let mut padded = shape.clone();
    padded[axis] = total;
    let expected = (0..padded.iter().product()).map(|at: usize| {
        let index = padded_index((at / inner % total) as i64 - before as i64, len as i64, mode);
        Expected::exactly(
            index.map_or(constant, |index| x.values[(at / inner / total * len + index) * inner + at % inner]),
        )
    });
    let made = draw.place(&x).tensor.pad(named, before, after, mode).map(Some);
    Target::New(None).check(made, &padded, dtype, &Vec::from_iter(expected)).await;
}
