use widetile::DType::{self, *};
use widetile::Tensor;
use widetile::ops::{Elementwise, Scan};

use crate::support::devices::{Profile, gpus, is_portable};
use crate::support::numbers::{DTYPES, Expected, Number, promote};
use crate::support::reference::{Array, lerp};
use crate::support::views::View;
use crate::support::{assert_refused, counting, kernels, reals, tensor};

fn from(first: u32, step: u32, count: u32) -> Vec<f64> {
    (0..count).map(|index| (first + step * index).into()).collect()
}

#[test]
fn broadcasting() {
    for gpu in gpus() {
        assert_eq!(reals(&counting(gpu, &[4, 6]).add(tensor(gpu, &[1], &[1], F32)).unwrap()), from(1, 1, 24));
        let (long, short) = (counting(gpu, &[1, 1, 6, 6]), counting(gpu, &[6, 6]));
        for sum in [long.add(&short).unwrap(), short.add(&long).unwrap()] {
            assert_eq!((sum.shape(), reals(&sum)), (&[1, 1, 6, 6][..], from(0, 2, 36)));
        }
    }
}

#[test]
fn one_buffer_as_every_operand() {
    for gpu in gpus() {
        let x = tensor(gpu, &[1, 2], &[2, 1], F32);
        assert_eq!(reals(&x.add(&x).unwrap()), [2.0, 4.0]);
        Elementwise::add(&x, &x).run_into(&x).unwrap();
        assert_eq!(reals(&x), [2.0, 4.0]);
    }
}

#[test]
fn overlapping_inputs_count_as_read_first() {
    const LEN: u32 = 40_000;
    for gpu in gpus() {
        let x = counting(gpu, &[LEN as usize + 1]);
        let [head, tail] = [0, 1].map(|start| x.narrow(0, start, LEN as usize).unwrap());
        Elementwise::add(&head, &tail).run_into(&tail).unwrap();
        assert_eq!(reals(&tail), from(1, 2, LEN));

        let x = counting(gpu, &[LEN as usize]);
        Elementwise::add(&x, x.flip(0).unwrap()).run_into(&x).unwrap();
        assert_eq!(reals(&x), from(LEN - 1, 0, LEN));

        let x = counting(gpu, &[200, 200]);
        Elementwise::sub(&x, x.select(0, 0).unwrap()).run_into(&x).unwrap();
        assert!(reals(&x).into_iter().eq((0..LEN).map(|index| f64::from(index / 200 * 200))));

        // Apart, but in one buffer, and with 8-bit elements in one word.
        let x = tensor(gpu, &[1, 2, 3, 4, 5, 6], &[6], U8);
        x.narrow(0, 3, 3).unwrap().copy_from(&x.narrow(0, 0, 3).unwrap()).unwrap();
        assert_eq!(x.to_bytes().unwrap(), [1, 2, 3, 1, 2, 3]);
    }
}

#[test]
fn every_pair_of_dtypes_promotes() {
    let ones = DTYPES.map(|dtype| Tensor::ones(Profile::Plain.gpu(), &[3], dtype).unwrap());
    for (a, b) in ones.iter().flat_map(|a| ones.iter().map(move |b| (a, b))) {
        let Some(dtype) = promote(a.dtype(), b.dtype()) else {
            assert_refused!(a.add(b), Promotion);
            assert_refused!(a.matmul(b), Promotion);
            continue;
        };
        let sum = a.add(b).unwrap();
        assert_eq!((sum.dtype(), reals(&sum)), (dtype, vec![if dtype == Bool { 1.0 } else { 2.0 }; 3]));
        assert_eq!(reals(&a.matmul(b).unwrap()), [3.0]);
    }
}

#[test]
fn i64_keeps_all_its_bits() {
    for gpu in gpus() {
        let one = |value: i64| Tensor::from_slice(gpu, &[value], &[]).unwrap();
        let shifted = Tensor::arange(gpu, 0, 6, 1, I64).unwrap().add(1i64 << 32).unwrap();
        assert!(shifted.to_vec::<i64>().unwrap().into_iter().eq(1 << 32..(1 << 32) + 6));
        assert_eq!(one((1 << 32) - 1).add(1).unwrap().item::<i64>().unwrap(), 1 << 32);
        assert_eq!(one(1 << 32).sub(1).unwrap().item::<i64>().unwrap(), (1 << 32) - 1);
        assert_eq!(one(0).add((1i64 << 53) + 1).unwrap().item::<i64>().unwrap(), (1 << 53) + 1);
    }
}

#[test]
fn scalars_and_factors() {
    let gpu = Profile::Native.gpu();
    let sum = Elementwise::add(&counting(gpu, &[4]), tensor(gpu, &[1], &[], I64)).alpha(2).run().unwrap();
    assert_eq!(sum.to_vec::<f32>().unwrap(), [2.0, 3.0, 4.0, 5.0]);
    // Were 0.1 rounded to f16 first, this would be 0.2998.
    let tenth = tensor(gpu, &[3], &[], F16).mul(0.1).unwrap();
    assert_eq!((tenth.dtype(), reals(&tenth)), (F16, vec![0.300048828125]));

    let bytes = tensor(gpu, &[200], &[1], U8);
    assert_eq!(bytes.mul(0.5).unwrap().to_vec::<f32>().unwrap(), [100.0]);
    assert_eq!(bytes.add(100).unwrap().to_vec::<u8>().unwrap(), [44]);
    assert_eq!(Elementwise::add(&bytes, 100).dtype(I32).run().unwrap().to_vec::<i32>().unwrap(), [300]);
    assert_eq!(reals(&(2 * (201 - &bytes).unwrap()).unwrap()), [2.0]);
    assert_eq!(reals(&((&bytes + 0.5).unwrap() - &bytes).unwrap()), [0.5]);
}

#[test]
fn a_false_factor_does_not_hide_nan() {
    for (gpu, len) in gpus().into_iter().flat_map(|gpu| [2, 70_000].map(|len| (gpu, len))) {
        let mask = Tensor::zeros(gpu, &[len], Bool).unwrap();
        for value in [f32::NAN, f32::INFINITY] {
            let values = Tensor::full(gpu, &[len], value, F32).unwrap();
            for product in [values.mul(&mask), mask.mul(&values), mask.mul(value), mask.matmul(&values)] {
                assert!(reals(&product.unwrap()).iter().all(|value| value.is_nan()), "{value} x {len}");
            }
        }
    }
}

#[test]
fn lerp_at_its_edges() {
    for gpu in gpus() {
        for (dtype, expected) in [(F16, 0.0999755859375), (BF16, 0.10009765625)] {
            let [zero, one] = [0, 1].map(|value| tensor(gpu, &[value], &[1], dtype));
            let between = zero.lerp(one, tensor(gpu, &[0.1], &[], F32)).unwrap();
            assert_eq!((between.dtype(), reals(&between)), (dtype, vec![expected]));
        }
        let weights = tensor(gpu, &[0.0, 1.0, 0.5], &[3], F32);
        assert_eq!(reals(&tensor(gpu, &[1e30], &[], F32).lerp(1.0, &weights).unwrap())[1], 1.0);
        let low = f64::NEG_INFINITY;
        assert_eq!(reals(&tensor(gpu, &[low], &[1], F32).lerp(1.0, &weights).unwrap()), [low, 1.0, low]);
    }
}

#[test]
fn lerp_overflows_only_where_its_result_does() {
    let max = f64::from(f32::MAX);
    let cases = [
        [3e38, -3e38, 0.5],
        [3e38, -3e38, 0.25],
        [-max, max, 0.75],
        [-max, max, 1e-20],
        [3e38, 2e38, 5.0],
        [2e38, 3e38, -4.0],
        [1e-30, max, 1e-10],
        [1e-37, 3e-37, 0.5],
    ];
    // The second size takes a specialised kernel.
    for (gpu, rows) in gpus().into_iter().flat_map(|gpu| [(gpu, 1), (gpu, 1 << 13)]) {
        let [a, b, weight] =
            [0, 1, 2].map(|index| tensor(gpu, &cases.map(|case| case[index]).repeat(rows), &[rows, 8], F32));
        assert_eq!(
            Elementwise::lerp(&a, &b, &weight).explain().unwrap().to_string().contains("any"),
            rows == 1
        );
        let found = Array::of(&a.lerp(&b, &weight).unwrap());
        assert_eq!(found.values[0], Number::Real(0.0));
        let expected =
            cases.map(|case| case.map(|value| f64::from(value as f32))).map(|[a, b, w]| lerp(a, b, w));
        found.assert_is(&expected.repeat(rows));
    }
    let [a, b] = [3e38, -3e38].map(|end| tensor(Profile::Native.gpu(), &[end], &[1], BF16));
    assert_eq!(reals(&a.lerp(&b, 0.5).unwrap()), [0.0]);
}

#[test]
fn portable_kernels_bind_no_written_buffer_twice() {
    let gpu = Profile::Native.open();
    let whole = counting(&gpu, &[2, 1 << 16]);
    let [first, second] = [0, 1].map(|row| whole.select(0, row).unwrap());
    let (add, scan) = (Elementwise::add(&first, 1), Scan::sum(&whole.narrow(1, 1, 50_001).unwrap(), 1));
    for (portable, passes) in [(false, 1), (true, 2)] {
        gpu.set_portable_kernels(portable);
        assert_eq!(kernels(add.explain_into(&second)).len(), passes);
        assert_eq!(scan.explain().unwrap().to_string().contains("tails"), !portable);
    }
    add.run_into(&second).unwrap();
    assert!(reals(&second).into_iter().eq((1..=1 << 16).map(f64::from)));
}

#[test]
fn a_batch_against_a_shared_operand_on_either_side() {
    let gpu = Profile::Lowered.gpu();
    let (batch, shared) = (counting(gpu, &[13, 6000]), counting(gpu, &[6000]));
    let kernel = if is_portable() { "elementwise/aligned" } else { "elementwise/broadcast" };
    assert_eq!(kernels(Elementwise::sub(&batch, &shared).explain())[0], kernel);
    let rows = |scale: f64| (0..13 * 6000).map(move |index| f64::from(index / 6000 * 6000) * scale);
    assert!(reals(&batch.sub(&shared).unwrap()).into_iter().eq(rows(1.0)));
    assert!(reals(&shared.sub(&batch).unwrap()).into_iter().eq(rows(-1.0)));
    assert!(reals(&shared.lerp(&batch, 0.25).unwrap().sub(&shared).unwrap()).into_iter().eq(rows(0.25)));
}

#[test]
fn transposed_inputs_into_rows_that_start_anywhere() {
    let gpu = Profile::Native.gpu();
    let cases = [
        ([259, 264], 0, "transpose_blocks"),
        ([5, 16_000], 0, "transpose_blocks"),
        ([259, 263], 1, "transpose_tiles"),
        ([2001, 35], 1, "transpose_tiles"),
    ];
    for (shape, margin, kernel) in cases {
        for dtype in [U8, I16] {
            let [a, b] = [5, 7].map(|step| {
                Array::from_fn(&shape, dtype, |index| Number::Whole((index * step % 101) as i128))
            });
            let (transposed, out) =
                (View::inset(2, 1).column_major().place(gpu, &a), View::inset(2, margin).place(gpu, &b));
            let add = Elementwise::add(&transposed.tensor, &out.tensor);
            assert_eq!(kernels(add.explain_into(&out.tensor)), [format!("elementwise/{kernel}")]);
            add.run_into(&out.tensor).unwrap();
            let sum = |(a, b): (&Number, &Number)| Expected::exactly(Number::Whole(a.whole() + b.whole()));
            out.assert_holds(&Vec::from_iter(a.values.iter().zip(&b.values).map(sum)));
        }
    }
}

/// From this size they get kernels of their own.
#[test]
fn rare_mixes_of_dtypes_at_length() {
    let (gpu, len) = (Profile::Native.gpu(), (1 << 22) + 3);
    let bytes = Vec::from_iter((0..len).map(|index| (index % 251) as u8));
    let x = Tensor::from_slice(gpu, &bytes, &[len]).unwrap();
    let (add, scan) = (Elementwise::add(&x, x.cast(I8).unwrap()), Scan::sum(&x, 0).dtype(I64));
    assert!(
        add.explain().unwrap().to_string().contains("i8x")
            && scan.explain().unwrap().to_string().contains("u8x")
    );
    let sums = add.run().unwrap().to_vec::<i16>().unwrap();
    assert!(sums.into_iter().eq(bytes.iter().map(|&byte| i16::from(byte) + i16::from(byte as i8))));
    let running =
        bytes.iter().scan(0, |sum, &byte| Some(*sum + i64::from(byte)).inspect(|&next| *sum = next));
    assert!(scan.run().unwrap().to_vec::<i64>().unwrap().into_iter().eq(running));
}

#[test]
fn odd_rows_in_place_need_no_room_in_the_budget() {
    let gpu = Profile::Native.open();
    let (x, row) = (Tensor::ones(&gpu, &[1 << 19, 3], U8).unwrap(), tensor(&gpu, &[1, 2, 3], &[3], U8));
    gpu.set_memory_budget(gpu.memory().in_use);
    (x.expr() + &row).run_into(&x).unwrap();
    assert!(x.to_vec::<u8>().unwrap() == [2, 3, 4].repeat(1 << 19));
}

/// Large enough that small inputs are written out, so that groups of rows are whole vectors. Some rows are left over.
#[test]
fn odd_rows_beside_a_small_input_are_taken_in_groups() {
    let gpu = Profile::Native.gpu();
    // It takes more work to fill a device with more cores.
    let scale = if gpu.adapter_info().name.starts_with("llvmpipe") { 1 } else { 48 };
    let cases: [(DType, &[usize], &[usize]); 4] = [
        (U8, &[400_003 * scale + 1, 3], &[3]),
        (F16, &[70_001 * scale + 1, 17], &[17]),
        (U8, &[5003 * scale + 1, 5, 49], &[5, 1]),
        (F32, &[3, 80_004 * scale, 5], &[3, 1, 5]),
    ];
    for (dtype, shape, small) in cases {
        let make = |shape: &[usize], period: usize| {
            let values = Vec::from_iter((0..shape.iter().product()).map(|at: usize| (at % period) as u8));
            Tensor::from_slice(gpu, &values, shape).unwrap().cast(dtype).unwrap()
        };
        let (x, formula) = (make(shape, 101), |x: &Tensor| x.expr() + make(small, 100).expr() * 7);
        let used = kernels((x.expr() + make(small, 100)).explain_into(&x));
        assert!(used.len() > 1 && used.contains(&"elementwise/aligned".into()), "{shape:?}: {used:?}");
        formula(&x).run_into(&x).unwrap();
        let small_index = |at: usize| match small {
            [len] => at % len,
            [len, 1] => at / 49 % len,
            _ => at / (shape[1] * 5) * 5 + at % 5,
        };
        let expected = (0..x.elements() as usize).map(|at| (at % 101 + 7 * small_index(at)) as u8);
        assert!(x.cast(U8).unwrap().to_vec::<u8>().unwrap().into_iter().eq(expected), "{shape:?}");
    }
}
