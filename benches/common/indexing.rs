//! The comparison's rows that sort, or go by indices or masks.

use widetile::DType::{self, *};

use super::case::{Case, Input, Op, Values};
use super::rows::tuple;

const LONG: usize = 1 << 26;

fn random(shape: &[usize], dtype: DType) -> Input {
    let values =
        if dtype.is_float() { Values::Random } else { Values::Below(1 << (8 * dtype.size() - 1).min(47)) };
    Input { values, ..Input::new(shape, dtype) }
}

fn below(limit: usize, shape: &[usize], dtype: DType) -> Input {
    Input { values: Values::Below(limit), ..Input::new(shape, dtype) }
}

fn sort(dtype: DType, shape: &[usize]) -> Case {
    Case {
        name: format!("sort {dtype} {}", tuple(shape)),
        op: Op::Sort(-1),
        inputs: vec![random(shape, dtype)],
    }
}

fn top_k(k: usize, dtype: DType, shape: &[usize]) -> Case {
    Case { name: format!("top {k} of {dtype} {}", tuple(shape)), op: Op::TopK(-1, k), ..sort(dtype, shape) }
}

fn take(count: usize, dtype: DType, shape: &[usize]) -> Case {
    let inputs = vec![Input::new(shape, dtype), below(shape[0], &[count], I64)];
    Case { name: format!("take {} of {dtype} {}", tuple(&[count]), tuple(shape)), op: Op::Take, inputs }
}

fn scatter_add(dtype: DType, shape: &[usize], bins: usize) -> Case {
    let target = [&[bins], &shape[1..]].concat();
    let inputs = vec![Input::new(&target, dtype), below(bins, &shape[..1], I64), Input::new(shape, dtype)];
    Case {
        name: format!("scatter-add {dtype} {} into {}", tuple(shape), tuple(&target)),
        op: Op::ScatterAdd,
        inputs,
    }
}

fn histogram(dtype: DType, len: usize, bins: usize) -> Case {
    let inputs = vec![Input::new(&[bins], I32), below(bins, &[len], dtype)];
    Case {
        name: format!("histogram of {dtype} {} into {}", tuple(&[len]), tuple(&[bins])),
        op: Op::Histogram,
        inputs,
    }
}

fn compress(dtype: DType, shape: &[usize]) -> Case {
    let inputs = vec![Input::new(shape, dtype), below(2, &shape[..1], Bool)];
    Case { name: format!("compress half of {dtype} {}", tuple(shape)), op: Op::Compress, inputs }
}

fn concat(shape: &[usize], axis: isize) -> Case {
    let name = format!("concat two f32 {}, axis {axis}", tuple(shape));
    Case { name, op: Op::Concat(axis), inputs: vec![Input::new(shape, F32); 2] }
}

impl Case {
    fn holding(mut self, input: usize, values: Values, note: &str) -> Self {
        self.inputs[input].values = values;
        self.noting(note)
    }
}

/// Each with its bar: our speed over PyTorch's, but for `concat` a share of a device copy's rate.
pub fn headline() -> Vec<(Case, f64)> {
    vec![
        (top_k(10, F32, &[4096, 50257]), 3.0),
        (top_k(100, F32, &[LONG]), 3.0),
        (top_k(8, F32, &[1 << 20, 64]), 6.0),
        (top_k(1024, F32, &[1024, 1 << 17]), 1.5),
        (sort(F32, &[LONG]), 0.4),
        (sort(F32, &[1 << 20]), 0.4),
        (sort(F32, &[65536, 1024]), 0.8),
        (sort(F32, &[1 << 20, 32]), 4.0),
        (take(1 << 18, F32, &[50257, 768]), 1.0),
        (take(LONG, F32, &[LONG]), 0.85),
        (scatter_add(F32, &[LONG], 1 << 20), 1.5),
        (scatter_add(F32, &[1 << 20, 128], 1024), 1.0),
        (histogram(U8, 1 << 28, 256), 2.0),
        (compress(F32, &[1 << 28]), 1.5),
        (concat(&[16384, 8192], 1), 0.9),
    ]
}

/// The headline's rows on values that are in order or all alike, and other shapes and dtypes.
pub fn survey() -> Vec<Case> {
    let orders =
        [(Values::Sorted, "sorted"), (Values::Reversed, "reversed"), (Values::Below(1), "all equal")];
    let reordered = |(case, _): (Case, f64)| match case.op {
        Op::Sort(_) | Op::TopK(..) => {
            orders.map(|(values, note)| case.clone().holding(0, values, note)).into()
        }
        Op::ScatterAdd | Op::Histogram => vec![case.holding(1, Values::Below(1), "one index")],
        _ => vec![],
    };
    let along = vec![Input::new(&[65536, 1024], F32), below(1024, &[65536, 1024], I64)];
    let others = [
        top_k(50, F32, &[1, 50257]),
        top_k(40, BF16, &[256, 128_256]),
        top_k(2, F32, &[1 << 22, 8]),
        top_k(32, F32, &[65536, 1000]),
        top_k(100_000, F32, &[LONG]),
        sort(F16, &[LONG]),
        sort(I64, &[LONG]),
        sort(F32, &[1000, 50257]),
        sort(F32, &[16384, 3000]),
        sort(F32, &[1 << 18, 130]),
        Case { op: Op::Sort(0), ..sort(F32, &[1024, 65536]).noting("axis 0") },
        take(1 << 18, F16, &[50257, 767]),
        take(1 << 24, F32, &[1 << 20, 3]),
        take(1 << 20, F32, &[1 << 20, 129]),
        take(LONG, U8, &[256]),
        take(1 << 24, U8, &[256, 3]),
        Case { name: "take along f32 (65536, 1024)".into(), op: Op::TakeAlong, inputs: along },
        scatter_add(F16, &[65536, 768], 50257),
        scatter_add(F32, &[1 << 24, 3], 1024),
        scatter_add(I32, &[LONG], 1 << 20),
        scatter_add(I32, &[LONG], 1 << 20).holding(1, Values::Below(1), "one index"),
        scatter_add(I32, &[LONG], 1 << 20).holding(1, Values::Below(2), "two indices"),
        histogram(I32, LONG, 10_000),
        compress(U8, &[1 << 28]),
        compress(F32, &[1 << 24, 8]),
    ];
    headline().into_iter().flat_map(reordered).chain(others).collect()
}
