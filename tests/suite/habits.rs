//! What a NumPy user reaches for without looking it up.

use std::ops::Bound;

use widetile::{DType, Tensor};

use crate::support::devices::Profile;
use crate::support::{assert_refused, counting, reals};

#[test]
fn slices_count_from_the_end_and_clip() {
    let x = counting(Profile::Native.gpu(), &[5]);
    let check = |sliced: widetile::Result<Tensor>, expected: std::ops::Range<u8>| {
        assert_eq!(reals(&sliced.unwrap()), Vec::from_iter(expected.map(f64::from)));
    };
    let ranges = [(1, -1, 1..4), (-3, 99, 2..5), (-99, 2, 0..2), (3, 1, 0..0), (5, 9, 0..0), (0, -9, 0..0)];
    for (start, end, expected) in ranges {
        check(x.slice(0, start..end), expected);
    }
    check(x.slice(0, ..), 0..5);
    check(x.slice(-1, -2..=-1), 3..5);
    check(x.slice(0, ..=-6), 0..0);
    check(x.slice(0, isize::MIN..=isize::MAX), 0..5);
    check(x.slice(0, (Bound::Excluded(-3), Bound::Unbounded)), 3..5);
    check(x.slice(0, (Bound::Excluded(-1), Bound::Unbounded)), 0..0);
    assert_refused!(x.slice(1, ..), Axis, "slice: ");
}

#[test]
fn t_swaps_the_last_two_axes_and_flatten_copies_only_if_it_must() {
    let x = counting(Profile::Native.gpu(), &[1, 2, 3]);
    let (copied, viewed) = (x.t().unwrap().flatten().unwrap(), x.select(2, 1).unwrap().flatten().unwrap());
    viewed.write(&[8f32, 9.0]).unwrap();
    assert_eq!(x.t().unwrap().shape(), [1, 3, 2]);
    assert_eq!((copied.shape(), reals(&copied)), (&[6][..], vec![0.0, 3.0, 1.0, 4.0, 2.0, 5.0]));
    assert_eq!(reals(&x), [0.0, 8.0, 2.0, 3.0, 9.0, 5.0]);
    assert_eq!(viewed.select(0, 0).unwrap().flatten().unwrap().shape(), [1]);
    assert_eq!(x.slice(1, ..0).unwrap().t().unwrap().flatten().unwrap().shape(), [0]);
    assert_refused!(viewed.t(), ShapeMismatch, "t: ", "two axes", "[2] has 1");
    assert_refused!(x.broadcast_to(&[1 << 50, 2, 3]).unwrap().flatten(), OutOfMemory, "flatten: ");
}

#[test]
fn tensors_negate_and_divide() {
    let x = Tensor::from_slice(Profile::Native.gpu(), &[1, -4], &[2]).unwrap();
    let results = [-&x, &x / 2, 2.0 / &x, &x / &x, -x.clone(), 1 / x].map(|result| reals(&result.unwrap()));
    assert_eq!(results, [[-1.0, 4.0], [0.5, -2.0], [2.0, -0.5], [1.0, 1.0], [-1.0, 4.0], [1.0, -0.25]]);
}

#[test]
fn copy_from_drops_leading_axes_of_length_one() {
    let gpu = Profile::Native.gpu();
    let x = Tensor::zeros(gpu, &[2, 3], DType::F32).unwrap();
    x.copy_from(&counting(gpu, &[1, 1, 1, 3])).unwrap();
    assert_eq!(reals(&x), [0.0, 1.0, 2.0, 0.0, 1.0, 2.0]);
    for shape in [[2, 1, 3], [1, 3, 3], [0, 2, 3]] {
        assert_refused!(x.copy_from(&counting(gpu, &shape)), ShapeMismatch, &format!("{shape:?}"), "[2, 3]");
    }
}

#[test]
fn a_readback_can_be_awaited_on_another_thread() {
    let readback = counting(Profile::Native.gpu(), &[3]).readback::<f32>().unwrap();
    let task = async { readback.await };
    assert_eq!(std::thread::spawn(|| pollster::block_on(task)).join().unwrap().unwrap(), [0.0, 1.0, 2.0]);
}

#[test]
fn errors_print_what_the_call_needed() {
    let x = counting(Profile::Native.gpu(), &[2, 3]);
    let cases = [
        (x.select(1, -4).map(drop), "select", "index -4 is out of range on axis 1 of shape [2, 3]"),
        (
            x.squeeze(-1).map(drop),
            "squeeze",
            "only an axis of length 1 can be dropped, and axis 1 of shape [2, 3] has length 3",
        ),
        (
            x.item::<f32>().map(drop),
            "item",
            "the tensor must have exactly one element, and shape [2, 3] has 6; to_vec() reads any number",
        ),
    ];
    for (outcome, op, message) in cases {
        let error = outcome.unwrap_err();
        assert_eq!((error.op(), format!("{error:?}")), (op, format!("{op}: {message}")));
    }
    assert_refused!(x.squeeze(0), ShapeMismatch);
    assert_refused!(x.item::<f32>(), ShapeMismatch);
}
