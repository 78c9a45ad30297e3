//! Sizes, where a usize has 32 bits.

use wasm_bindgen::prelude::wasm_bindgen;
use widetile::DType::*;
use widetile::Tensor;
use widetile::ops::{Elementwise, Scan};

use crate::support::assert_refused;
use crate::support::devices::Profile;
use crate::support::reference::Array;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = performance)]
    fn now() -> f64;
    #[wasm_bindgen(js_namespace = console)]
    fn log(text: &str);
}

/// Its time is that of building the general scan kernels, which all small scans share.
pub async fn first_small_scans() {
    let gpu = Profile::Plain.open().await;
    for dtype in [F32, I32, I64] {
        for (shape, axis) in [([1, 3], 1), ([1, 2000], 1), ([1, 20_000], 1), ([200, 7], 0)] {
            let start = now();
            let ones = Tensor::ones(&gpu, &shape, dtype).unwrap();
            let sums = Scan::sum(&ones, axis).dtype(dtype).run().unwrap();
            let last = Array::of_async(&sums).await.values.pop().unwrap();
            assert_eq!(last.whole(), shape[axis as usize] as i128);
            log(&format!("  {dtype} {shape:?} along {axis}: {:.1} s", (now() - start) / 1000.0));
        }
    }
}

pub async fn a_long_line_of_bools_is_counted() {
    let bools = Vec::from_iter((0..300_001).map(|index| index % 3 == 0));
    let scan = Scan::sum(&Tensor::from_slice(Profile::Plain.gpu(), &bools, &[bools.len()]).unwrap(), 0);
    assert!(scan.explain().unwrap().to_string().contains("scan/bools"));
    let counts = scan.run().unwrap().to_vec_async::<i64>().await.unwrap();
    assert!(counts.into_iter().eq((0..300_001).map(|index| index / 3 + 1)));
}

pub async fn a_tensor_past_two_to_the_32() {
    let (gpu, [rows, cols]) = (Profile::Plain.open().await, [65_600, 65_536]);
    gpu.set_memory_budget(5 << 30);
    let column = Vec::from_iter((0..rows).map(|row| (row % 251) as u8));
    let row = Vec::from_iter((0..cols).map(|col| (col % 5) as u8));
    let [a, b] = [(&column, [rows, 1]), (&row, [1, cols])]
        .map(|(values, shape)| Tensor::from_slice(&gpu, values, &shape).unwrap());
    let sums = Elementwise::add(&a, &b).run().unwrap();
    assert_eq!(sums.elements(), 65_600 << 16);

    let turned = sums.reshape(&[cols, rows]).unwrap().reshape(&[rows, cols]).unwrap();
    for col in [0, cols - 2] {
        let found = turned.select(1, col as isize).unwrap().to_bytes_async().await.unwrap();
        assert!(found.into_iter().eq(column.iter().map(|value| value + row[col])));
    }
    assert_refused!(sums.to_bytes_async().await, HostMemory, "4299161600");
    gpu.device().destroy();
}

pub async fn an_axis_stops_short_of_two_to_the_32() {
    let gpu = Profile::Plain.open().await;
    gpu.set_memory_budget(1 << 40);
    assert_refused!(Tensor::arange(&gpu, 0, 1u64 << 32, 1, I64), AxisLength, "arange", "4294967296");
    // The last 256 values round to the end, and are left out.
    assert_refused!(Tensor::arange(&gpu, 0, 1u64 << 31, 0.25, F32), AxisLength, "8589934336");
    let longest = Tensor::ones(&gpu, &[1], U8).unwrap().broadcast_to(&[3, usize::MAX]).unwrap();
    let end = longest.narrow(1, usize::MAX - 2, 2).unwrap().cumsum(0).unwrap();
    assert_eq!(end.to_vec_async::<u64>().await.unwrap(), [1, 1, 2, 2, 3, 3]);
}

pub async fn no_length_builds_a_pipeline_after_warming_up_all_sizes() {
    let gpu = Profile::Plain.open().await;
    let all = Tensor::ones(&gpu, &[100_000], F32).unwrap();
    (all.expr() * 2).warm_up_all_sizes().unwrap();
    let built = gpu.pipeline_count();
    for len in [1, 65_536, 99_999] {
        let doubled = (all.slice(0, ..len).unwrap().expr() * 2).run().unwrap();
        assert_eq!(doubled.readback::<f32>().unwrap().await.unwrap(), vec![2.0; len as usize]);
    }
    assert_eq!(gpu.pipeline_count(), built);
}
