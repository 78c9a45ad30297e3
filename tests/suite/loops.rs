//! `Expr::repeat`.

use widetile::DType::*;
use widetile::ops::Formulas;
use widetile::{Expr, Gpu, Tensor};

use crate::support::devices::{Profile, four_bindings, gpus};
use crate::support::{assert_refused, counting, dispatches, reals, tensor};

/// The steps that each of `starts` counts down, up to `limit`.
fn countdown(starts: &Tensor, limit: usize) -> Expr {
    let [_, steps] = Expr::repeat(limit, [starts.expr(), 0.into()], |[left, steps]| {
        (left.clone().gt(0), [left - 1, steps + 1])
    });
    steps
}

#[test]
fn no_loop_is_cut_short() {
    for gpu in gpus().into_iter().chain([four_bindings()]) {
        let starts = tensor(gpu, &[0, 65_535, 65_536, 1 << 20, 1 << 21], &[5], I32);
        let steps = countdown(&starts, (1 << 20) + 3).run().unwrap();
        assert_eq!(steps.to_vec::<i64>().unwrap(), [0, 65_535, 65_536, 1 << 20, (1 << 20) + 3]);
    }
}

/// lavapipe counts a function's own passes against the same limit.
#[test]
fn nor_is_one_whose_functions_loop() {
    let x = Tensor::from_slice(four_bindings(), &[3u64, 5], &[2]).unwrap();
    let [found] = Expr::repeat(3000, [x.expr()], |[value]| (true.into(), [value.pow(u64::MAX) + 2]));
    // An odd number's power of 2^64 - 1 is its inverse.
    let inverse =
        |odd: u64| (0..6).fold(odd, |near, _| near.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(near))));
    let expected = [3, 5].map(|first| (0..3000).fold(first, |value, _| inverse(value).wrapping_add(2)));
    assert_eq!(found.run().unwrap().to_vec::<u64>().unwrap(), expected);
}

#[test]
fn nor_is_one_whose_step_is_too_much_for_a_kernel() {
    let tables = [1, 10, 100, 1000].map(|term| Tensor::full(four_bindings(), &[2], term, I64).unwrap());
    let sum = |limit| {
        let step = |[sum]: [Expr; 1]| {
            (true.into(), [tables.iter().fold(sum, |sum, table| table.at([&sum & 1]) + sum)])
        };
        Expr::repeat(limit, [0.into()], step)[0].clone()
    };
    assert_eq!(sum(3000).run().unwrap().item::<i64>().unwrap(), 3000 * 1111);
    assert!(dispatches(sum(1 << 20).explain()) > 1 << 20);
    assert_refused!(sum(1 << 30).run(), TooManyPieces);
}

/// The state then shares one binding of scratch, beside a start that is read in many pieces.
#[test]
fn a_state_of_more_parts_than_bindings() {
    let x = Tensor::arange(four_bindings(), 0, 100_000, 1, I32).unwrap().step(0, 50).unwrap();
    let state =
        Expr::repeat(3, [(); 5].map(|()| x.expr()), |[a, b, c, d, e]| (true.into(), [b + 1, c, d, e, a * 2]));
    let made = Formulas::new(state).run().unwrap().map(|part| part.to_vec::<i32>().unwrap());
    for (part, [factor, term]) in made.into_iter().zip([[1, 1], [1, 0], [2, 0], [2, 2], [2, 2]]) {
        assert!(part.into_iter().eq((0..2000).map(|at| 50 * at * factor + term)));
    }
}

#[test]
fn all_sizes_of_a_long_loop_and_its_table_can_be_warmed_up() {
    let gpu = Profile::Plain.open();
    let walk = |len: usize| {
        let (table, start) =
            (Tensor::zeros(&gpu, &[len], I32).unwrap(), Tensor::zeros(&gpu, &[len], I32).unwrap());
        Expr::repeat(1 << 20, [start.expr()], |[at]| (at.clone().ne(0), [table.at([at])]))[0].clone()
    };
    let others = [1, 70_000, 70_001, 1 << 20].map(walk);
    walk(5).warm_up_all_sizes().unwrap();
    let built = gpu.pipeline_count();
    others.iter().for_each(|other| other.warm_up().unwrap());
    assert_eq!(gpu.pipeline_count(), built);
}

#[test]
fn loops_follow_one_another_and_feed_other_ops() {
    for gpu in [Profile::Native.gpu(), four_bindings()] {
        let starts = Tensor::arange(gpu, 0, 6000, 1, I32).unwrap().reshape(&[60, 100]).unwrap();
        let first = countdown(&starts, 50);
        let [total] = Expr::repeat(3, [0.0.into()], |[total]| (true.into(), [total + &first]));
        let expected = |row: i32| (0..100).map(|column| 3 * (100 * row + column).min(50)).sum::<i32>().into();
        let sums = Vec::<f64>::from_iter((0..60).map(expected));
        assert_eq!(reals(&total.clone().sum(1).run().unwrap()), sums);
        assert_eq!(reals(&total.matmul(Tensor::ones(gpu, &[100], F32).unwrap()).run().unwrap()), sums);
    }
}

#[test]
fn the_state_keeps_its_dtypes_and_floats_stay_in_f32() {
    let gpu = Profile::Native.gpu();
    let start = [tensor(gpu, &[2048], &[], F16).expr(), tensor(gpu, &[250], &[], U8).expr(), false.into()];
    let state =
        Expr::repeat(10, start, |[half, byte, _]| (byte.clone().ne(2), [half + 1, byte + 1, true.into()]));
    let made = Formulas::new(state).run().unwrap();
    assert_eq!(
        made.each_ref().map(|part| (part.dtype(), reals(part)[0])),
        [(F16, 2056.0), (U8, 2.0), (Bool, 1.0)]
    );
}

#[test]
fn the_shape_is_that_of_everything_in_the_loop() {
    let gpu = Profile::Native.gpu();
    let [kept, _] = Expr::repeat(0, [7.into(), counting(gpu, &[3]).expr()], |[a, b]| {
        (counting(gpu, &[2, 1]).expr().gt(0), [a, b])
    });
    let kept = kept.run().unwrap();
    assert_eq!((kept.shape(), reals(&kept)), (&[2, 3][..], vec![7.0; 6]));
}

fn check_untaken_steps(gpu: &Gpu, tables: usize) {
    let (stops, tables) =
        (tensor(gpu, &[0, 3], &[2], I64), Vec::from_iter((0..tables).map(|_| counting(gpu, &[3]))));
    let beyond = tensor(gpu, &[99, 2], &[2], I32);
    let sum = |limit, more: i64| {
        let [_, sum] = Expr::repeat(limit, [0.into(), 0.0.into()], |[index, sum]| {
            let sum =
                tables.iter().fold(sum + tables[0].at([&beyond]), |sum, table| sum + table.at([&index]));
            (index.clone().lt(stops.expr() + more * stops.expr().sign()), [index + 1, sum])
        });
        sum.run().unwrap().to_vec::<f32>()
    };
    for (limit, more) in [(10, 0), (3, 1)] {
        assert_eq!(sum(limit, more).unwrap(), [0.0, 6.0 + 3.0 * tables.len() as f32]);
    }
    assert_refused!(sum(10, 1), Index, "at: index 3", "length 3");
}

#[test]
fn a_step_that_is_not_taken_checks_no_index() {
    let gpu = Profile::Plain.in_turn();
    // Nine tables are more than one kernel binds, so that loop goes a pass at a time.
    check_untaken_steps(&gpu, 1);
    check_untaken_steps(&gpu, 9);
}

fn mandelbrot_step([x, y]: [&Expr; 2], [real, imaginary]: [&Tensor; 2]) -> (Expr, [Expr; 2]) {
    let (xx, yy) = (x * x, y * y);
    ((&xx + &yy).le(4), [xx - yy + real, x * y * 2 + imaginary])
}

#[test]
fn mandelbrot_as_a_loop_and_written_out() {
    let gpu = Profile::Plain.gpu();
    let real = Tensor::arange(gpu, -2, 1, 1.0 / 32.0, F32).unwrap();
    let imaginary = Tensor::arange(gpu, -1, 1, 1.0 / 32.0, F32).unwrap().unsqueeze(1).unwrap();
    let escape = |pixel: usize| {
        let (real, imaginary) = ((pixel % 96) as f32 / 32.0 - 2.0, (pixel / 96) as f32 / 32.0 - 1.0);
        let orbit = std::iter::successors(Some((0f32, 0f32)), |&(x, y)| {
            Some((x * x - y * y + real, x * y * 2.0 + imaginary))
        });
        orbit.take(256).take_while(|(x, y)| x * x + y * y <= 4.0).count() as i64
    };
    let expected = Vec::from_iter((0..64 * 96).map(escape));

    let [_, _, steps] = Expr::repeat(256, [0.0.into(), 0.0.into(), 0.into()], |[x, y, steps]| {
        let (is_inside, [x, y]) = mandelbrot_step([&x, &y], [&real, &imaginary]);
        (is_inside, [x, y, steps + 1])
    });
    assert_eq!((dispatches(steps.explain()), &steps.run().unwrap().to_vec::<i64>().unwrap()), (1, &expected));

    let written_out = |count: usize| {
        let (mut point, mut goes_on, mut steps) =
            ([Expr::from(0.0), 0.0.into()], Expr::from(true), Expr::from(0));
        for _ in 0..count {
            let (is_inside, next) = mandelbrot_step(point.each_ref(), [&real, &imaginary]);
            (point, goes_on) = (next, is_inside & goes_on);
            steps = goes_on.clone().if_else(&steps + 1, &steps);
        }
        steps
    };
    let [short, long] = [64, 256].map(|count| dispatches(written_out(count).explain()));
    assert!(long <= 5 * short && long <= 24, "{short} and {long} dispatches");
    assert_eq!(written_out(256).run().unwrap().to_vec::<i64>().unwrap(), expected);
}

#[test]
fn refusals() {
    let x = Tensor::zeros(Profile::Native.gpu(), &[2], I32).unwrap().expr();
    let run = |limit, step: &mut dyn FnMut(Expr) -> (Expr, Expr)| {
        let [_, last] = Expr::repeat(limit, [x.clone(), x.clone()], |[kept, value]| {
            let (goes_on, next) = step(value);
            (goes_on, [kept, next])
        });
        last.run()
    };
    assert_refused!(run(1, &mut |n| (true.into(), n / 2)), StateDType, "repeat: part 1", "i32", "f32");
    assert_refused!(run(1, &mut |_| (true.into(), 0.5.into())), StateDType, "part 1");
    assert_refused!(run(1, &mut |_| (true.into(), i64::MAX.into())), ScalarValue, "repeat: the state");
    assert_refused!(run(1, &mut |n| (n.clone(), n)), DTypeMismatch, "repeat: ", "bool");
    assert_refused!(run(usize::MAX, &mut |n| (true.into(), n)), LoopLimit, "1073741824");
    let twice =
        |start: Expr, term: &Expr| Expr::repeat(2, [start], |[sum]| (true.into(), [sum + term]))[0].clone();
    assert_refused!(run(1, &mut |n| (true.into(), twice(n, &x))), NestedLoop, "do not nest");
    assert_refused!(run(1, &mut |n| (true.into(), twice(x.clone(), &n))), NestedLoop);

    let mut escaped = None;
    run(1, &mut |n| (true.into(), escaped.insert(n).clone())).unwrap();
    let escaped = escaped.unwrap();
    assert_refused!(escaped.run(), EscapedVariable, "outside its own closure");
    assert_refused!((&x + &escaped).sum(0).run(), EscapedVariable, "sum: ");
    assert_refused!(twice(x.clone(), &escaped).run(), EscapedVariable);
    assert_refused!(run(1, &mut |n| (true.into(), n + &escaped)), EscapedVariable);
    assert_refused!(Expr::repeat(1, [0.into()], |[n]| (true.into(), [n]))[0].run(), NoTensor);
}
