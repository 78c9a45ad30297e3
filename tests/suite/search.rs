//! `search_sorted` at its edges. The random cases are in `properties::sort`.

use widetile::DType::*;
use widetile::Tensor;

use crate::support::devices::{Profile, four_bindings};
use crate::support::{assert_refused, counting, tensor};

fn both_sides(sorted: &Tensor, values: &Tensor) -> [Vec<i64>; 2] {
    [sorted.search_sorted(values), sorted.search_sorted_right(values)]
        .map(|found| found.unwrap().to_vec().unwrap())
}

#[test]
fn nan_comes_last_and_the_zeros_are_equal() {
    let gpu = Profile::Native.gpu();
    let sorted =
        tensor(gpu, &[-f32::INFINITY, 0.0, -0.0, 1e-42, f32::INFINITY, f32::NAN, -f32::NAN], &[7], F32);
    let values = tensor(gpu, &[-0.0, 1e-42, f32::INFINITY, f32::NAN], &[4], F32);
    assert_eq!(both_sides(&sorted, &values), [[1, 3, 4, 5], [3, 4, 5, 7]]);
}

#[test]
fn dtypes_are_compared_exactly() {
    let gpu = Profile::Plain.gpu();
    let sorted = Tensor::from_slice(gpu, &[-1i64, 1 << 24, (1 << 24) + 1, i64::MAX], &[4]).unwrap();
    assert_eq!(both_sides(&sorted, &tensor(gpu, &[1 << 24], &[], F32)), [[1], [2]]);
    assert_eq!(
        both_sides(&sorted, &Tensor::from_slice(gpu, &[u64::MAX, 0], &[2]).unwrap()),
        [[4, 1], [4, 1]]
    );
}

#[test]
fn empty_long_and_many_windows() {
    let gpu = four_bindings();
    let values = tensor(gpu, &[-1.0, 0.0, 33_333.5, 1e9], &[2, 2], F32);
    assert_eq!(both_sides(&counting(gpu, &[0]), &values), [[0; 4]; 2]);
    assert_eq!(
        both_sides(&counting(gpu, &[40_000]), &values),
        [[0, 0, 33_334, 40_000], [0, 1, 33_334, 40_000]]
    );
    let zeros = counting(gpu, &[1]).broadcast_to(&[5 << 32]).unwrap();
    assert_eq!(both_sides(&zeros, &values), [[0, 0, 5 << 32, 5 << 32], [0, 5 << 32, 5 << 32, 5 << 32]]);
    assert_eq!(zeros.search_sorted(&counting(gpu, &[3, 0])).unwrap().shape(), [3, 0]);
}

/// Runs of equal elements cross the blocks that the sample stands for, and the last block is short or whole.
#[test]
fn many_values_in_more_than_the_cache_holds() {
    let gpu = Profile::Native.gpu();
    for len in [300_007, 65 << 12] {
        let sorted = Vec::from_iter((0..len).map(|index| index / 7 * 2));
        let values = Vec::from_iter((0..len).map(|index| index % (sorted[len as usize - 1] + 4) - 1));
        let [ours, theirs] =
            [&sorted, &values].map(|all| Tensor::from_slice(gpu, all, &[all.len()]).unwrap());
        let count =
            |side| Vec::from_iter(values.iter().map(|v| sorted.partition_point(|&s| s < v + side) as i64));
        assert!(both_sides(&ours, &theirs) == [count(0), count(1)], "{len}");
    }
}

#[test]
fn a_search_in_sorted_edges_is_one_dispatch() {
    for gpu in [Profile::Native.gpu(), Profile::Plain.gpu()] {
        let (edges, values) = (counting(gpu, &[4096]), counting(gpu, &[100_000]));
        let plan = gpu.record(|| edges.search_sorted(&values)).map(|(step, _)| step.explain()).unwrap();
        assert_eq!(plan.dispatches, 1, "{plan}");
    }
}

#[test]
fn refusals() {
    let x = counting(Profile::Native.gpu(), &[2, 2]);
    assert_refused!(x.search_sorted(&x), ShapeMismatch, "search_sorted: ", "one axis", "[2, 2]");
    assert_refused!(
        counting(Profile::Plain.gpu(), &[2]).search_sorted_right(&x),
        DifferentGpus,
        "search_sorted_right"
    );
}
