//! `at` and `at_or`.

use widetile::DType::*;
use widetile::ops::Normalize;
use widetile::{Error, Expr, Tensor};

use crate::support::devices::{Profile, four_bindings, gpus};
use crate::support::{assert_refused, counting, dispatches, kernels, reals, tensor};

#[test]
fn a_table_of_many_windows_on_four_bindings() {
    let gpu = four_bindings();
    let table = counting(gpu, &[300, 200]).t().unwrap().flip(0).unwrap();
    let (rows, columns) =
        (Tensor::arange(gpu, -200, 200, 7, I16).unwrap(), Tensor::arange(gpu, 0, 310, 11, U64).unwrap());
    let rows = rows.unsqueeze(1).unwrap();
    let pairs =
        || (-200..200).step_by(7).flat_map(|row| (0..310).step_by(11).map(move |column| (row, column)));
    let element = |row: i32, column: i32| f64::from(column * 200 + 199 - row);

    let filled = table.at_or([&rows, &columns], -1).run().unwrap();
    let expected =
        pairs().map(|(row, column)| if row < 0 || column >= 300 { -1.0 } else { element(row, column) });
    assert!(reals(&filled).into_iter().eq(expected));
    let wrapped = table.at([rows.expr(), columns.expr().minimum(299)]).run().unwrap();
    assert!(
        reals(&wrapped)
            .into_iter()
            .eq(pairs().map(|(row, column)| element(row.rem_euclid(200), column.min(299))))
    );
}

#[test]
fn axes_past_two_to_the_32() {
    let gpu = Profile::Native.gpu();
    let table = tensor(gpu, &[5, 6], &[2], F32).broadcast_to(&[1 << 33, 2]).unwrap();
    let far = Tensor::from_slice(gpu, &[(1i64 << 33) - 1, 1 << 33, 1 << 32, -1], &[4]).unwrap();
    assert_eq!(reals(&table.at_or([far.expr(), 1.into()], 0).run().unwrap()), [6.0, 0.0, 6.0, 0.0]);
    let near = Tensor::from_slice(gpu, &[i32::MIN, -1], &[2]).unwrap();
    assert_eq!(reals(&table.at([near.expr(), 0.into()]).run().unwrap()), [5.0, 5.0]);
    assert_eq!(reals(&table.at_or([near.expr(), 0.into()], 0).run().unwrap()), [0.0, 0.0]);
    assert_eq!(reals(&table.at_or([u64::MAX, 0], 9).run().unwrap()), [9.0]);
}

#[test]
fn a_table_may_be_empty_or_0_d_or_the_output() {
    for gpu in gpus() {
        let indices = Tensor::arange(gpu, 4999, -1, -1, I32).unwrap();
        let empty = Tensor::zeros(gpu, &[0], U8).unwrap();
        assert_eq!(reals(&empty.at_or([&indices], 257).run().unwrap()), [1.0; 5000]);
        assert_eq!(reals(&tensor(gpu, &[7], &[], F16).at([0; 0]).run().unwrap()), [7.0]);
        let x = counting(gpu, &[5000]);
        (x.at([&indices]) + &x).run_into(&x).unwrap();
        assert_eq!(reals(&x), [4999.0; 5000]);
    }
}

#[test]
fn lookups_nest_and_a_fill_is_a_formula() {
    let gpu = Profile::Plain.gpu();
    let next = tensor(gpu, &[2, 0, 3, 9], &[4], U8);
    let third = next.at_or([next.at_or([&next], 0)], next.expr() * 10);
    assert_eq!((dispatches(third.explain()), reals(&third.run().unwrap())), (1, vec![9.0, 3.0, 30.0, 2.0]));
}

#[test]
fn lookups_are_fused_into_reductions_norms_and_thin_products() {
    let gpu = Profile::Native.gpu();
    let codes =
        Tensor::arange(gpu, 0, 600 * 512, 1, I32).unwrap().cast(U8).unwrap().reshape(&[600, 512]).unwrap();
    let (found, ones) = (counting(gpu, &[256]).at([&codes]), Tensor::ones(gpu, &[600], F32).unwrap());
    let (sums, product) = (found.clone().sum(0), ones.expr().matmul(&found));
    for used in [sums.explain(), product.explain(), Normalize::softmax(found, 1).explain()].map(kernels) {
        assert!(!used.iter().any(|name| name.starts_with("elementwise")), "{used:?}");
    }
    let expected = Vec::from_iter((0..512).map(|column| f64::from(600 * (column % 256))));
    assert_eq!([sums.run(), product.run()].map(|made| reals(&made.unwrap())), [expected.clone(), expected]);
}

#[test]
fn a_bad_index_names_its_own_axis_and_costs_no_tensor() {
    let gpu = Profile::Lowered.in_turn();
    let (table, out) = (counting(&gpu, &[3, 5000]), Tensor::ones(&gpu, &[2], F32).unwrap());
    for (rows, columns, expected) in [
        ([1, -4], [2, 0], (-4, 3)),
        ([1, 0], [2, 5000], (5000, 5000)),
        ([1, 0], [2, i64::MIN], (i64::MIN, 5000)),
    ] {
        let (rows, columns) = (
            Tensor::from_slice(&gpu, &rows, &[2]).unwrap().cast(I8),
            Tensor::from_slice(&gpu, &columns, &[2]),
        );
        (table.at([rows.unwrap(), columns.unwrap()]) + 1).run_into(&out).unwrap();
        let Err(Error::Index { op, index, len, .. }) = out.to_bytes() else { panic!("{expected:?} passed") };
        assert_eq!((op, index, len), ("at", expected.0.into(), expected.1));
        assert_eq!(reals(&out), [5003.0, 1.0]);
    }
    let empty = Tensor::zeros(&gpu, &[0], F32).unwrap();
    assert_refused!(empty.at([0]).run().unwrap().to_bytes(), Index, "index 0", "length 0");
}

#[test]
fn refusals() {
    let gpu = Profile::Native.gpu();
    let (table, whole) = (counting(gpu, &[2, 3]), Tensor::zeros(gpu, &[4], I32).unwrap());
    assert_refused!(
        table.at([&whole]).run(),
        ShapeMismatch,
        "at: ",
        "one index for each axis",
        "[2, 3] was given 1"
    );
    assert_refused!(table.at_or([&table, &table], 0).run(), DTypeMismatch, "at_or: ", "f32");
    assert_refused!(table.at([whole.expr().gt(0), 0.into()]).run(), DTypeMismatch, "bool");
    assert_refused!(table.at([whole.expr(), Expr::from(1.0)]).run(), DTypeMismatch, "f32");
    assert_refused!(
        table.at([whole.clone(), whole.narrow(0, 0, 3).unwrap()]).run(),
        ShapeMismatch,
        "at: ",
        "[4] and [3]"
    );
    assert_refused!(counting(Profile::Plain.gpu(), &[3]).at([&whole]).run(), DifferentGpus);
}
