//! Random lookups, random loops and several results. The other properties draw the first two as steps of their formulas.

use widetile::DType::{self, *};
use widetile::ops::{Formulas, Normalize};
use widetile::{Error, Expr, Gpu, Tensor};

use super::Target;
use super::formula::{Node, cast, chain, leaf};
use crate::support::devices::Profile;
use crate::support::draw::{Draw, for_seeds};
use crate::support::numbers::{Expected, Number, range};
use crate::support::reference::{Array, broadcast};
use crate::support::views::Placed;

const INTEGERS: [DType; 8] = [U8, I8, U16, I16, U32, I32, U64, I64];

/// A table that is tiny, or that spans up to a dozen of the lowered device's bindings.
fn table(draw: &mut Draw, rank: usize, dtype: DType) -> (Tensor, Array) {
    let mut shape = Vec::from_iter((0..rank).map(|_| draw.rng.usize(1..6)));
    if rank > 0 && draw.one_in(3) {
        let (axis, elements) = (draw.rng.usize(..rank), draw.rng.usize(2000..60_000) / dtype.size());
        shape[axis] *= elements / shape.iter().product::<usize>();
    }
    let array = Array::from_fn(&shape, dtype, |_| draw.number(dtype, F32));
    (draw.place(&array).tensor, array)
}

/// Indices of an axis of `len`. With a fill some lie outside it, up to the ends of their dtype.
fn indices(draw: &mut Draw, shape: &[usize], len: usize, has_fill: bool) -> Array {
    let (dtype, len) = (draw.pick(&INTEGERS), len as i128);
    let (least, most) = range(dtype).into_inner();
    Array::from_fn(shape, dtype, |_| {
        Number::Whole(match has_fill && draw.one_in(8) {
            true => draw.pick(&[least, most, -1, len, len + (1 << 32)]),
            false => draw.rng.i128(if has_fill { 0 } else { least.max(-len) }..=most.min(len - 1)),
        })
    })
}

/// `at` or `at_or` of a table of `dtype`. Its shape is `full` if it `is_whole`, and otherwise broadcasts to that.
pub fn lookup(draw: &mut Draw, full: &[usize], dtype: DType, is_whole: bool) -> Node {
    let (rank, has_fill) = (draw.rng.usize(usize::from(is_whole)..4), draw.rng.bool());
    let ((tensor, array), len) = (table(draw, rank, dtype), full.iter().product());
    let (mut formulas, mut shapes, mut offsets) = (Vec::new(), Vec::new(), vec![Some(0); len]);
    for (axis, &axis_len) in array.shape.iter().enumerate() {
        let shape = if is_whole && axis == 0 { full.into() } else { draw.within(full) };
        let own = indices(draw, &shape, axis_len, has_fill);
        formulas.push(if shape.is_empty() && !is_whole {
            own.values[0].scalar().into()
        } else {
            draw.place(&own).tensor.expr()
        });
        for (offset, index) in offsets.iter_mut().zip(own.spread(full)) {
            let position = if has_fill { index.whole() } else { index.whole().rem_euclid(axis_len as i128) };
            *offset = offset
                .filter(|_| (0..axis_len as i128).contains(&position))
                .map(|outer| outer * axis_len + position as usize);
        }
        shapes.push(shape);
    }
    let fill = draw.pick(&[Number::Whole(-3), Number::Real(2.5), Number::Whole(0)]);
    let values =
        offsets.into_iter().map(|offset| offset.map_or(fill.cast(dtype), |offset| array.values[offset]));
    let expr = if has_fill { tensor.at_or(formulas, fill.scalar()) } else { tensor.at(formulas) };
    draw.tell(("lookup with fill", has_fill));
    let shape = broadcast(&Vec::from_iter(shapes.iter().map(Vec::as_slice)));
    Node::given(expr, dtype, &shape, values.collect())
}

/// A loop in which each element stops by itself, or at `limit`. Two parts of its state trade places at each step, and
/// take in some tensors and the next element of some tables, which would be out of range one step later.
fn repeat(draw: &mut Draw, full: &[usize], dtype: DType, limit: usize, table_count: usize) -> [Node; 3] {
    let array = |draw: &mut Draw, shape: &[usize]| {
        let array = Array::from_fn(shape, dtype, |_| draw.number(dtype, F32));
        (draw.place(&array).tensor, array.spread(full))
    };
    let stops = Array::from_fn(full, I32, |_| Number::Whole(draw.rng.i128(-1..=limit as i128 * 5 / 4)));
    let (stop, (first, firsts)) = (draw.place(&stops).tensor, array(draw, full));
    let terms = Vec::from_iter((0..draw.pick(&[0, 1, 1, 9])).map(|_| {
        let shape = draw.within(full);
        array(draw, &shape)
    }));
    let tables = Vec::from_iter((0..table_count).map(|_| {
        let array = Array::from_fn(&[limit], dtype, |_| draw.number(dtype, F32));
        (draw.place(&array).tensor, array.values)
    }));
    draw.tell(("a loop of", limit, terms.len(), tables.len()));

    let start = [Expr::from(0).cast(I32), first.expr(), Expr::from(1).cast(dtype)];
    let [count, a, b] = Expr::repeat(limit, start, |[count, a, b]| {
        let sum = terms.iter().fold(&a + b, |sum, (term, _)| sum + term);
        let sum = tables.iter().fold(sum, |sum, (table, _)| {
            sum + table.at([&count + limit as i32 - stop.expr().minimum(limit as i32)])
        });
        (count.clone().lt(&stop), [count + 1, if dtype.is_float() { sum * 0.25 } else { sum * 3 }, a])
    });
    let add = |a: Number, b: Number| match dtype.is_float() {
        true => Number::Real(a.real() + b.real()).cast(F32),
        false => Number::Whole(a.whole() + b.whole()).cast(dtype),
    };
    let mut values = [vec![], vec![], vec![]];
    for (element, stop) in stops.values.iter().enumerate() {
        let (steps, mut a, mut b) =
            (stop.whole().clamp(0, limit as i128) as usize, firsts[element], Number::Whole(1).cast(dtype));
        for step in 0..steps {
            let sum = terms.iter().fold(add(a, b), |sum, (_, values)| add(sum, values[element]));
            let sum = tables.iter().fold(sum, |sum, (_, values)| add(sum, values[step + limit - steps]));
            (a, b) =
                (if dtype.is_float() { Number::Real(sum.real() * 0.25) } else { add(add(sum, sum), sum) }, a);
        }
        [Number::Whole(steps as i128), a, b]
            .into_iter()
            .zip(&mut values)
            .for_each(|(value, all)| all.push(value));
    }
    let [counts, all_a, all_b] = values;
    [(count, I32, counts), (a, dtype, all_a), (b, dtype, all_b)]
        .map(|(expr, dtype, values)| Node::given(expr, dtype, full, values))
}

fn number_dtype(draw: &mut Draw, usual: DType) -> DType {
    if usual == Bool { draw.pick(&INTEGERS) } else { usual }
}

/// A part of the state of a short loop.
pub fn loop_result(draw: &mut Draw, full: &[usize], usual: DType) -> Node {
    let (dtype, limit, tables) = (number_dtype(draw, usual), draw.rng.usize(..5), draw.pick(&[0, 0, 1, 8]));
    repeat(draw, full, dtype, limit, tables)[draw.rng.usize(..3)].clone()
}

/// Runs `nodes` together, into new tensors or into views, one of which may be `input`.
async fn check_together(draw: &mut Draw, nodes: [Node; 3], full: &[usize], input: Option<&Placed>) {
    // A chosen dtype would reach back into a sum or a product, which a cast stops.
    let nodes = nodes.map(|node| cast(&node, node.dtype.unwrap()));
    let formulas = Formulas::new(nodes.each_ref().map(|node| node.expr.clone()));
    if draw.one_in(3) {
        draw.tell(formulas.explain().map(|plan| plan.to_string()));
        for (made, node) in formulas.run().unwrap().into_iter().zip(&nodes) {
            Target::New(None).check(Ok(Some(made)), full, node.dtype.unwrap(), &node.expected()).await;
        }
        return;
    }
    let mut input = input.cloned();
    let outputs = nodes.each_ref().map(|node| {
        let dtype = node.dtype.unwrap();
        input.take_if(|input| input.tensor.dtype() == dtype).unwrap_or_else(|| draw.output(full, dtype))
    });
    let views = outputs.each_ref().map(|output| &output.tensor);
    draw.tell(formulas.explain_into(views).map(|plan| plan.to_string()));
    formulas.run_into(views).unwrap();
    for (output, node) in outputs.iter().zip(&nodes) {
        output.assert_holds_async(&node.expected()).await;
    }
}

#[test]
fn lookups() {
    for_seeds(16, check_lookup);
}

pub async fn check_lookup(draw: &mut Draw) {
    let (full, dtype) = (draw.shape(), draw.dtype());
    let node = lookup(draw, &full, dtype, true);
    let target = Target::draw(draw, &full, dtype, false, None);
    let made = match &target {
        Target::New(_) => node.expr.run().map(Some),
        Target::Into(out) => node.expr.run_into(&out.tensor).map(|()| None),
    };
    target.check(made, &full, dtype, &node.expected()).await;
}

#[test]
fn loops() {
    for_seeds(12, check_loop);
}

pub async fn check_loop(draw: &mut Draw) {
    let (full, usual) = (draw.shape(), draw.dtype());
    let (dtype, limit, tables) =
        (number_dtype(draw, usual), draw.pick(&[0, 1, 2, 7, 12]), draw.pick(&[0, 1, 2, 8]));
    let nodes = repeat(draw, &full, dtype, limit, tables);
    check_together(draw, nodes, &full, None).await;
}

#[test]
fn long_loops() {
    for_seeds(4, check_long_loop);
}

/// More passes than lavapipe 22.3 lets one thread make.
pub async fn check_long_loop(draw: &mut Draw) {
    let (full, dtype) = ([draw.rng.usize(1..4), draw.rng.usize(1..6)], draw.pick(&INTEGERS));
    let limit = draw.rng.usize(70_000..140_000);
    // The lowered device would need many bindings for such a table, and so a dispatch for every pass.
    let tables = usize::from(draw.profile != Profile::Lowered);
    let nodes = repeat(draw, &full, dtype, limit, tables);
    check_together(draw, nodes, &full, None).await;
}

#[test]
fn several_results() {
    for_seeds(12, check_several_results);
}

pub async fn check_several_results(draw: &mut Draw) {
    let (full, usual) = (draw.shape(), draw.dtype());
    let (first, placed) = leaf(draw, &full, &full, usual);
    let counts = [draw.pick(&[0, 1, 2, 4, 9]), draw.rng.usize(1..6)];
    let nodes = chain(draw, first, &full, usual, counts);
    let mut chosen = [nodes.len() - 1, draw.rng.usize(..nodes.len()), draw.rng.usize(..nodes.len())];
    draw.rng.shuffle(&mut chosen);
    check_together(draw, chosen.map(|node| nodes[node].clone()), &full, Some(&placed)).await;
}

/// These have devices of their own, since a bad index is told to whichever `sync` comes next.
#[cfg(not(target_family = "wasm"))]
#[test]
fn bad_indices() {
    let gpus = [Profile::Native.open(), Profile::Lowered.open()];
    for_seeds(24, async |draw| {
        check_bad_index(&gpus[usize::from(draw.profile == Profile::Lowered)], draw).await
    });
}

/// One bad index at either end or anywhere, among indices that are good in the view and bad around it.
pub async fn check_bad_index(gpu: &Gpu, draw: &mut Draw) {
    let [rows, cols] = [draw.edge(130), draw.edge(257) + draw.pick(&[0, 600])];
    let (table, dtype) = (Tensor::ones(gpu, &[100], F32).unwrap(), draw.pick(&[U8, U16, U32, U64]));
    let ones = |shape: &[usize]| Tensor::ones(gpu, shape, F32).unwrap().expr();
    let [row, column, square, left, right] =
        [&[rows][..], &[cols], &[40, rows], &[rows, 3], &[3, cols]].map(ones);
    let consumer = draw.rng.u32(..8);
    draw.tell(("consumer", consumer));
    let run = |found: Expr| match consumer {
        0 => (found.run(), 1.0),
        1 => (found.sum(0).run(), rows as f64),
        2 => (found.sum(1).run(), cols as f64),
        3 => (Normalize::softmax(found, 1).run(), 1.0 / cols as f64),
        4 => (row.clone().matmul(found).run(), rows as f64),
        5 => (found.matmul(&column).run(), cols as f64),
        6 => (square.clone().matmul(found).run(), rows as f64),
        _ => (left.clone().matmul(&right).then(|y| y + found).run(), 4.0),
    };
    let mut indices = Array::from_fn(&[rows, cols], dtype, |_| Number::Whole(draw.rng.i128(0..100)));
    let view = draw.view(2);
    let (made, value) = run(table.at([view.place(gpu, &indices).tensor]));
    let made = Array::of_async(&made.unwrap()).await;
    made.assert_is(&vec![Expected::near(value, 1e-5 * value); made.values.len()]);

    let anywhere = draw.rng.usize(..rows * cols);
    indices.values[draw.pick(&[0, rows * cols - 1, anywhere])] = Number::Whole(123);
    let spoiled = run(table.at([view.place(gpu, &indices).tensor])).0;
    let error = match spoiled {
        Ok(tensor) => tensor.to_bytes_async().await.unwrap_err(),
        Err(error) => error,
    };
    assert!(matches!(error, Error::Index { op: "at", index: 123, len: 100, .. }), "{error}");
}
