//! Sorting and top-k: limits, NaN, stability and scratch.

use widetile::DType::*;
use widetile::ops::{Scatter, Sort};
use widetile::{Gpu, Tensor};

use crate::support::devices::{ADAPTER, Profile, four_bindings, gpus, open_with};
use crate::support::indexing::{argsort, exactly};
use crate::support::numbers::{FLOATS, Number};
use crate::support::reference::Array;
use crate::support::views::View;
use crate::support::{assert_refused, counting, kernels, reals, tensor};

fn indices(tensor: widetile::Result<Tensor>) -> Vec<i64> {
    tensor.unwrap().to_vec().unwrap()
}

#[test]
fn no_limit_on_a_rows_length_their_number_or_k() {
    for gpu in gpus() {
        for len in [1025, 4097, 32_769] {
            let falling = Tensor::arange(gpu, len - 1, -1, -1, F32).unwrap();
            assert!(indices(falling.argsort(0)).into_iter().eq((0..len).rev()));
            assert!(indices(falling.top_k(0, 17).map(|(_, which)| which)).into_iter().eq(0..17));
        }
        let rows = tensor(gpu, &[1, 0].repeat(70_000), &[70_000, 2], F32);
        assert_eq!(indices(rows.argsort(1)), [1, 0].repeat(70_000));
    }
}

#[test]
fn nan_of_either_sign_comes_last() {
    let six = [2.0, f32::NAN, f32::NEG_INFINITY, f32::from_bits(0xffc0_0000), f32::INFINITY, 0.0];
    for (gpu, dtype) in gpus().into_iter().zip(FLOATS).chain([(Profile::Native.gpu(), F32)]) {
        for ones in [0, 200, 9000] {
            let x = tensor(gpu, &[&six[..], &vec![1.0; ones]].concat(), &[6 + ones], dtype);
            let expected = Vec::from_iter([2, 5].into_iter().chain(6..6 + ones as i64).chain([0, 4, 1, 3]));
            assert_eq!(indices(x.argsort(0)), expected);
            assert_eq!(indices(x.top_k(0, 3).map(|(_, which)| which)), [1, 3, 4]);
            // The least of a block lies beside a NaN.
            assert_eq!(indices(Sort::new(&x, 0).first(2).run().map(|(_, which)| which)), [2, 5]);
        }
    }
}

#[test]
fn equal_values_keep_their_order_and_their_bits() {
    let bits =
        |tensor: &Tensor| Vec::from_iter(tensor.to_vec::<f32>().unwrap().into_iter().map(f32::to_bits));
    for gpu in gpus() {
        let x = Tensor::from_slice(gpu, &[0.0f32, -0.0, 1.0, 0.0, -0.0, 1.0], &[6]).unwrap();
        assert_eq!(indices(x.argsort(0)), [0, 1, 3, 4, 2, 5]);
        assert_eq!(indices(Sort::new(&x, 0).descending().run().map(|(_, order)| order)), [2, 5, 0, 1, 3, 4]);
        // Zeros, a subnormal on either side of them, and NaNs with payloads.
        for count in [1, 2000] {
            let given = [0xff80_0001, 0, 1, 0x8000_0000, 0x8000_0001, 0x7fc0_1234].repeat(count);
            let x =
                Tensor::from_slice(gpu, &Vec::from_iter(given.into_iter().map(f32::from_bits)), &[6 * count])
                    .unwrap();
            let runs: [&[u32]; 4] = [&[0x8000_0001], &[0, 0x8000_0000], &[1], &[0xff80_0001, 0x7fc0_1234]];
            assert_eq!(bits(&x.sort(0).unwrap()), runs.map(|run| run.repeat(count)).concat());
        }
    }
    let odd = Tensor::from_bytes(Profile::Native.gpu(), &[9, 0, 1, 2], &[4], Bool).unwrap();
    assert_eq!(indices(odd.argsort(0)), [1, 0, 2, 3]);
}

#[test]
fn each_length_and_k_takes_its_kernels() {
    let gpu = Profile::Native.gpu();
    let own = |len: usize, k| {
        let all = kernels(Sort::new(&Tensor::zeros(gpu, &[3, len], F32).unwrap(), 1).first(k).explain());
        ["sort/lines", "sort/scatter", "sort/origins"].map(|name| all.contains(&name.into()))
    };
    assert_eq!(own(2048, 2048), [true, false, false]);
    assert_eq!(own(5000, 5000), [false, true, false]);
    assert_eq!(own(1 << 20, 100), [true, false, true]);
    assert_eq!(own(1 << 20, 5000), [false, true, true]);
}

#[track_caller]
fn check_first(gpu: &Gpu, x: &Array, ks: &[usize]) {
    let placed = View::inset(x.shape.len(), 1).place(gpu, x).tensor;
    for &k in ks {
        let (_, found) = placed.top_k(-1, k).unwrap();
        Array::of(&found).assert_is(&exactly(&argsort(x, x.shape.len() - 1, true, k)));
    }
}

#[test]
fn a_selection_finds_ties_and_the_tail_at_any_depth() {
    // Values rise, so the last blocks and the tail win, and come in runs that cross blocks.
    let rising =
        |shape: &[usize]| Array::from_fn(shape, I32, |at| Number::Whole((at / 5 + at * at % 3) as i128));
    check_first(Profile::Native.gpu(), &rising(&[2, 70_001]), &[1, 100, 1024, 3000]);
    // The winners, their blocks' numbers and the table of counts each span several windows.
    check_first(four_bindings(), &rising(&[80_003]), &[4500]);
}

#[test]
fn the_outputs_may_share_storage_but_not_elements() {
    for gpu in gpus() {
        let table = tensor(gpu, &[7, 5, 0, 0, 1, 2, 0, 0], &[2, 4], I64);
        let [left, middle, right] = [0, 1, 2].map(|start| table.narrow(1, start, 2).unwrap());
        Sort::new(&left, 1).run_into(&left, &right).unwrap();
        assert_eq!(reals(&table), [5.0, 7.0, 1.0, 0.0, 1.0, 2.0, 0.0, 1.0]);
        let [even, odd] = [0, 1].map(|start| table.narrow(1, start, 3).unwrap().step(1, 2).unwrap());
        Sort::new(&left, 0).run_into(&even, &odd).unwrap();
        assert_eq!(reals(&table), [1.0, 1.0, 2.0, 1.0, 5.0, 0.0, 7.0, 0.0]);
        for (values, order) in [(&left, &left), (&left, &middle), (&right, &even)] {
            assert_refused!(Sort::new(&left, 1).run_into(values, order), OutputsOverlap, "sort");
        }
    }
}

#[test]
fn scratch_past_the_budget_is_refused_before_anything_is_written() {
    let (gpu, len) = (&Profile::Native.open(), 1 << 16);
    let (x, order) =
        (Tensor::arange(gpu, len, 0, -1, F32).unwrap(), Tensor::zeros(gpu, &[len], I64).unwrap());
    let out = Tensor::zeros(gpu, &[len], F32).unwrap();
    let allow = |bytes_each: u64| gpu.set_memory_budget(gpu.memory().in_use + bytes_each * len as u64);
    allow(15);
    assert_refused!(Sort::new(&x, 0).run_into(&out, &order), OutOfMemory, "sort");
    allow(4);
    assert_refused!(Scatter::add(&x, 0, &order, &x).run_into(&out), OutOfMemory, "scatter add");
    assert!([&out, &order].iter().all(|tensor| reals(tensor) == vec![0.0; len]));
    allow(18);
    Sort::new(&x, 0).run_into(&out, &order).unwrap();
    assert!(reals(&out).into_iter().eq((1..=len as u32).map(f64::from)));
}

#[test]
fn many_long_lines_take_turns_with_their_scratch() {
    // One binding holds the records of four lines, so these go as three and then four.
    let mut descriptor = Gpu::device_descriptor(&ADAPTER);
    descriptor.required_limits.max_storage_buffer_binding_size = 512 << 10;
    let (gpu, shape) = (&open_with(&descriptor).unwrap(), [7, 1 << 14]);
    let x = counting(gpu, &shape).flip(1).unwrap();
    let [out, order] = [F32, I64].map(|dtype| Tensor::zeros(gpu, &shape, dtype).unwrap());
    gpu.set_memory_budget(gpu.memory().in_use + (1300 << 10));
    Sort::new(&x, 1).run_into(&out, &order).unwrap();
    assert!(reals(&out).into_iter().eq((0..7 << 14).map(f64::from)));
}

#[test]
fn refusals() {
    let gpu = Profile::Native.gpu();
    let (x, order) = (counting(gpu, &[2, 3]), Tensor::zeros(gpu, &[2, 3], I64).unwrap());
    assert_refused!(x.sort(2), Axis, "sort: axis 2");
    assert_refused!(counting(gpu, &[]).argsort(0), Axis, "argsort");
    assert_refused!(x.top_k(1, 4), OutOfRange, "top_k", "4 indices");
    assert_eq!(x.top_k(1, 0).unwrap().1.shape(), [2, 0]);
    assert_refused!(Sort::new(&x, 1).run_into(&x.cast(F16).unwrap(), &order), DTypeMismatch, "f16");
    assert_refused!(Sort::new(&x, 1).run_into(&x, &order.cast(I32).unwrap()), DTypeMismatch, "i32");
    assert_refused!(Sort::new(&x, 1).first(2).run_into(&x, &order), ShapeMismatch);
    let endless = counting(gpu, &[1]).broadcast_to(&[1 << 58]).unwrap();
    assert_refused!(endless.sort(0), OutOfMemory);
    assert_refused!(endless.top_k(0, 1), TooManyPieces, "top_k");
}
