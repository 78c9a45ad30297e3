use widetile::DType::{self, *};
use widetile::ops::{Compress, Scatter, Take};
use widetile::{Operand, Tensor};

use super::{Target, run_on};
use crate::support::assert_refused;
use crate::support::draw::{Draw, for_seeds};
use crate::support::indexing::{self, exactly, map_lines, with_len};
use crate::support::lines::lines;
use crate::support::numbers::{Number, may_give, promote, range};
use crate::support::reference::Array;
use crate::support::views::View;

#[test]
fn every_take() {
    for_seeds(24, check_take);
}

#[test]
fn every_scatter() {
    for_seeds(20, check_scatter);
}

#[test]
fn every_compress() {
    for_seeds(12, check_compress);
}

#[test]
fn every_join_of_windows() {
    for_seeds(8, check_join_of_windows);
}

#[test]
fn every_op_on_windows() {
    for_seeds(6, check_op_on_windows);
}

/// Indices into an axis of `len`, from both ends or from a few of its elements. With `strays`, some lie outside.
fn indices(draw: &mut Draw, shape: &[usize], len: usize, strays: bool) -> Array {
    let dtype = draw.pick(&[I64, I64, I64, I32, I32, U32, U64, I16, U16, I8, U8]);
    let ((low, high), len) = (range(dtype).into_inner(), len as i128);
    let most = if draw.one_in(3) { len.min(draw.pick(&[1, 3])) } else { len };
    Array::from_fn(shape, dtype, |_| match strays && (len == 0 || draw.one_in(9)) {
        true => Number::Whole(draw.pick(&[low, high, len, -len - 1, (1 << 32) + 1])),
        false => Number::Whole(draw.rng.i128(low.max(-most)..=high.min(most - 1))),
    })
}

/// A length for `axis` with which an array is at most a little larger than `shape`.
fn other_len(draw: &mut Draw, shape: &[usize], axis: usize) -> usize {
    let len = shape[axis];
    draw.pick(&[1, len, len.next_multiple_of(16).min(2 * len), len / 2, len + len / 3 + 1])
}

/// `shape`, with some axes but `axis` cut down to 1.
fn thinned(draw: &mut Draw, shape: &[usize], axis: usize) -> Vec<usize> {
    (0..shape.len()).map(|other| if other != axis && draw.one_in(4) { 1 } else { shape[other] }).collect()
}

fn spread(array: &Array, shape: &[usize]) -> Array {
    Array { shape: shape.into(), dtype: array.dtype, values: array.spread(shape) }
}

pub async fn check_take(draw: &mut Draw) {
    let ((shape, axis, named), dtype, is_along) = (draw.shape_and_axis(), draw.dtype(), draw.rng.bool());
    let count = if shape[axis] == 0 { 0 } else { other_len(draw, &shape, axis) };
    let own_shape = if is_along { thinned(draw, &shape, axis) } else { shape.clone() };
    let x = draw.array(&own_shape, dtype, dtype);
    let index_shape = match count {
        _ if is_along => thinned(draw, &with_len(&shape, axis, count), axis),
        1 => vec![],
        _ if count % 2 == 0 && shape.len() < 32 && draw.rng.bool() => vec![2, count / 2],
        _ => vec![count],
    };
    let picks = indices(draw, &index_shape, shape[axis], false);
    let (placed, picked) = (draw.place(&x), draw.place(&picks).tensor);
    let (op, expected) = if is_along {
        let both = crate::support::reference::broadcast(&[&with_len(&own_shape, axis, 1), &index_shape]);
        let whole = spread(&x, &with_len(&both, axis, shape[axis]));
        (
            Take::along(&placed.tensor, named, &picked),
            indexing::take_along(&whole, axis, &spread(&picks, &both)),
        )
    } else {
        (Take::new(&placed.tensor, named, &picked), indexing::take(&x, axis, &picks))
    };
    draw.tell(&op);
    let result = draw.dtype_near(dtype);
    let target = Target::draw(draw, &expected.shape, result, result != dtype, Some(&placed));
    let made = run_on!(draw, op, &target);
    if !may_give(dtype, result) {
        return assert_refused!(made, ResultDType);
    }
    target.check(made, &expected.shape, result, &exactly(&expected)).await;
}

pub async fn check_scatter(draw: &mut Draw) {
    let (name, dtype) = (draw.pick(&["set", "add", "add", "max", "min"]), draw.dtype());
    let (mut shape, axis, named) = draw.shape_and_axis();
    let wide = with_len(&shape, axis, other_len(draw, &shape, axis));
    if draw.one_in(3) {
        shape[axis] = draw.edge(shape[axis]);
    }
    let before = draw.array(&shape, dtype, dtype);
    let is_flat = draw.rng.bool();
    let index_shape =
        if is_flat { with_len(&vec![1; shape.len()], axis, wide[axis]) } else { thinned(draw, &wide, axis) };
    let skips = shape[axis] == 0 || draw.one_in(3);
    let goals = indices(draw, &index_shape, shape[axis], skips);
    let given = draw
        .place(&Array { shape: if is_flat { vec![wide[axis]] } else { index_shape }, ..goals.clone() })
        .tensor;

    let (is_scalar, own) = (draw.one_in(4), draw.dtype_near(dtype));
    let (value_shape, own) = if is_scalar { (vec![], dtype) } else { (draw.within(&wide), own) };
    let values = draw.array(&value_shape, own, dtype);
    let operand: Operand =
        if is_scalar { values.values[0].scalar().into() } else { draw.place(&values).tensor.into() };
    let placed = draw.place(&before);
    let op = match name {
        "set" => Scatter::set(&placed.tensor, named, &given, operand),
        "add" => Scatter::add(&placed.tensor, named, &given, operand),
        "max" => Scatter::max(&placed.tensor, named, &given, operand),
        _ => Scatter::min(&placed.tensor, named, &given, operand),
    };
    let op = if skips { op.skip_outside() } else { op };
    draw.tell(&op);
    let result = if !dtype.is_float() && draw.one_in(8) { F32 } else { dtype };
    let target = Target::draw(draw, &shape, result, result != dtype, Some(&placed));
    let made = run_on!(draw, op, &target);
    if !may_give(own, dtype) {
        return assert_refused!(made, ResultDType);
    }
    let expected =
        indexing::scatter((name, skips), &before, axis, &spread(&goals, &wide), &values.spread(&wide));
    target.check(made, &shape, result, &expected).await;
}

pub async fn check_compress(draw: &mut Draw) {
    let ((mut shape, mut axis, mut named), dtype) = (draw.shape_and_axis(), draw.dtype());
    if draw.one_in(3) {
        (shape, axis, named) = (vec![shape.iter().product()], 0, 0);
    }
    let (x, share) = (draw.array(&shape, dtype, dtype), draw.pick(&[0.0, 0.001, 0.5, 0.5, 1.0]));
    let mask = Array::from_fn(&[shape[axis]], Bool, |_| Number::Whole((draw.rng.f64() < share).into()));
    let selected = Vec::from_iter((0..shape[axis]).filter(|&index| mask.values[index].whole() == 1));
    let (placed, given) = (draw.place(&x), draw.place(&mask).tensor);
    let op = Compress::new(&placed.tensor, named, &given);
    draw.tell(&op);
    let kept = |line: &[Number]| Vec::from_iter(selected.iter().map(|&index| line[index]));
    match draw.pick(&["new", "into", "in place", "nonzero"]) {
        "new" => {
            let expected = map_lines(&x, axis, (selected.len(), dtype), |_, line| kept(line));
            Target::New(None)
                .check(op.run_async().await.map(Some), &expected.shape, dtype, &exactly(&expected))
                .await;
        }
        "nonzero" => {
            let places = (0..x.values.len()).filter(|&place| x.values[place].real() != 0.0);
            let digit =
                |place: usize, axis: usize| place / shape[axis + 1..].iter().product::<usize>() % shape[axis];
            let all =
                Vec::from_iter(places.flat_map(|place| (0..shape.len()).map(move |axis| digit(place, axis))));
            let expected = Array::from_fn(&[all.len() / shape.len(), shape.len()], I64, |at| {
                Number::Whole(all[at] as i128)
            });
            Target::New(None)
                .check(
                    placed.tensor.nonzero_async().await.map(Some),
                    &expected.shape,
                    I64,
                    &exactly(&expected),
                )
                .await;
        }
        way => {
            let room = with_len(&shape, axis, other_len(draw, &shape, axis));
            let before = if way == "into" { draw.array(&room, dtype, dtype) } else { x.clone() };
            let out = if way == "into" { draw.place(&before) } else { placed };
            let count = op.run_into(&out.tensor).unwrap();
            assert_eq!(
                (count.shape(), count.to_vec_async::<i64>().await.unwrap()),
                (&[][..], vec![selected.len() as i64])
            );
            let sources = lines(&shape, &[axis]);
            let expected = map_lines(&before, axis, (before.shape[axis], dtype), |number, line| {
                let own = kept(&Vec::from_iter(sources[number].iter().map(|&at| x.values[at])));
                own.into_iter().chain(line.iter().copied().skip(selected.len())).collect()
            });
            out.assert_holds_async(&exactly(&expected)).await;
        }
    }
}

/// Joins the windows of one tensor to a plain one.
pub async fn check_join_of_windows(draw: &mut Draw) {
    let ((shape, axis, named), dtype) = (draw.shape_and_axis(), draw.dtype());
    let (x, other): (Array, DType) = (draw.array(&shape, dtype, F32), draw.dtype_near(dtype));
    let spare = draw.pick(&[1, 2, 5]).min(shape[axis]);
    let len = draw.pick(&[spare, shape[axis] + 1 - spare.max(1)]);
    let made = draw.place(&x).tensor.windows(named, len);
    if shape.len() == 32 {
        return assert_refused!(made, Rank);
    }
    let starts = shape[axis] + 1 - len;
    let places = Array::from_fn(&[starts, len], I64, |at| Number::Whole((at / len + at % len) as i128));
    // Taking leaves each window's axis beside the one that counts them, and a view has it last.
    let (taken, view) = (indexing::take(&x, axis, &places), made.unwrap());
    let order = Vec::from_iter(
        (0..=axis).chain([shape.len()]).chain(axis + 1..shape.len()).map(|axis| axis as isize),
    );
    let view = view.permute(&order).unwrap();

    let along = draw.rng.usize(..taken.shape.len());
    let plain = draw.array(&with_len(&taken.shape, along, taken.shape[along].min(3)), other, F32);
    let joined = Tensor::concat(&[&draw.place(&plain).tensor, &view], along as isize);
    let Some(result) = promote(dtype, other) else { return assert_refused!(joined, Promotion) };
    let rest = lines(&taken.shape, &[along]);
    let expected =
        map_lines(&plain, along, (plain.shape[along] + taken.shape[along], result), |number, line| {
            line.iter().copied().chain(rest[number].iter().map(|&at| taken.values[at])).collect()
        });
    Target::New(None).check(joined.map(Some), &expected.shape, result, &exactly(&expected)).await;
}

/// Each op on sliding windows, beside the same on a dense array of their values. Those are small whole
/// numbers, so every sum is exact in any order.
pub async fn check_op_on_windows(draw: &mut Draw) {
    let (rows, width) = (draw.pick(&[1, 1, 2, 3]), draw.pick(&[3, 16, 77, 256, 2504, 3000, 5001]));
    let count = (draw.rng.usize(20_000..60_000) / width / rows).max(2);
    let hop = draw.pick(&[1, 8, width / 2, (width * 4 / 5).next_multiple_of(8)]);
    let shape = [rows, ((count - 1) * hop + width).next_multiple_of(8)];
    let x = Array::from_fn(&shape, draw.pick(&[F32, F32, F16, I64]), |_| Number::Whole(draw.rng.i128(-4..4)));
    // Some lie across two pages.
    let view = View { lead: draw.pick(&[0, 1, 16_000]), ..View::inset(2, 0) };
    let all = view.place(draw.gpu(), &x).tensor.windows(1, width).unwrap();
    let sliding = all.step(1, hop).unwrap().narrow(1, 0, count).unwrap();
    let own = |at: usize| x.values[at / width / count * shape[1] + at / width % count * hop + at % width];
    let dense = draw.place(&Array::from_fn(&[rows, count, width], x.dtype, own)).tensor;

    let (choice, axis, row) =
        (draw.rng.u32(..6), draw.pick(&[1, 2]), Tensor::ones(draw.gpu(), &[width], F32).unwrap());
    draw.tell((&sliding, choice, axis));
    let op = |x: &Tensor| match choice {
        0 => (x.expr() + &row).cast(F16).run(),
        1 => x.sum(axis),
        2 => x.cumsum(axis),
        3 => x.matmul(&row),
        4 => x.argsort(axis),
        _ => x.transpose(1, 2)?.argmax(axis),
    };
    Array::of_async(&op(&sliding).unwrap())
        .await
        .assert_is(&exactly(&Array::of_async(&op(&dense).unwrap()).await));
}
