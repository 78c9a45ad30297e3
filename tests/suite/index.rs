//! Taking, compressing, joining and sliding windows, and what a bad index does.

use widetile::DType::*;
use widetile::ops::{Compress, Explanation, Matmul, Reduce, Scatter, Take};
use widetile::{Error, Gpu, Result, Tensor, wgpu};

use crate::support::devices::{Profile, four_bindings, gpus};
use crate::support::indexing::exactly;
use crate::support::numbers::Number;
use crate::support::reference::Array;
use crate::support::views::View;
use crate::support::{assert_near, assert_refused, counting, kernels, reals, tensor};

fn line<T: widetile::Element>(gpu: &Gpu, values: &[T]) -> Tensor {
    Tensor::from_slice(gpu, values, &[values.len()]).unwrap()
}

fn pieces(explanation: Result<Explanation>) -> u64 {
    explanation.unwrap().kernels.iter().map(|kernel| kernel.pieces).sum()
}

#[track_caller]
fn assert_bad_index<T>(outcome: Result<T>, expected: (&str, i128, u64)) {
    let Err(Error::Index { op, index, len, .. }) = outcome else { panic!("{:?}", outcome.map(drop)) };
    assert_eq!((op, index, len), expected);
}

/// One test, since a bad index is told to whichever `sync` comes next on its device.
#[test]
fn bad_indices() {
    let gpu = four_bindings();
    touch_no_neighbour(gpu);
    spoil_what_follows_and_nothing_else(gpu);
    are_each_told_apart(gpu);
    cost_no_tensor(gpu);
    are_each_told_once(gpu);
}

fn touch_no_neighbour(gpu: &Gpu) {
    let values = Array::from_fn(&[3], F32, |index| Number::Whole(10 + 10 * index as i128));
    let placed = View::inset(1, 4).place(gpu, &values);
    let x = &placed.tensor;
    assert_eq!(reals(&x.take(0, &line(gpu, &[-1i64, -3])).unwrap()), [30.0, 10.0]);
    for bad in [3, -4, (1 << 32) + 1, i64::MIN] {
        let indices = line(gpu, &[0, bad]);
        assert_bad_index(x.take(0, &indices).unwrap().to_bytes(), ("take", bad.into(), 3));
        assert_bad_index(x.take_along(0, &indices).unwrap().to_bytes(), ("take_along", bad.into(), 3));
        assert_bad_index(
            Scatter::set(x, 0, &indices, 1).run().unwrap().to_bytes(),
            ("scatter set", bad.into(), 3),
        );
        assert_bad_index(
            Scatter::add(x, 0, &indices, 1).run().unwrap().to_bytes(),
            ("scatter add", bad.into(), 3),
        );
        let whole = Tensor::zeros(gpu, &[3], I32).unwrap();
        Scatter::add(&whole, 0, &indices, 1).run_into(&whole).unwrap();
        assert_bad_index(whole.to_bytes(), ("scatter add", bad.into(), 3));
        Scatter::max(x, 0, &indices.narrow(0, 1, 1).unwrap(), 99).skip_outside().run_into(x).unwrap();
        placed.assert_holds(&exactly(&values));
        assert_eq!(indices.to_vec::<i64>().unwrap(), [0, bad]);
    }
    let unsigned = x.take(0, &line(gpu, &[u64::MAX])).unwrap().to_bytes();
    assert_refused!(unsigned, Index, "take: index 18446744073709551615", "length 3");
    let nothing = Tensor::zeros(gpu, &[0, 2], F32).unwrap();
    assert_bad_index(nothing.take(0, &line(gpu, &[0u8])).unwrap().to_bytes(), ("take", 0, 0));
    assert_bad_index(gpu.sync(), ("take", 3, 3));
}

fn spoil_what_follows_and_nothing_else(gpu: &Gpu) {
    // The source spans many windows, and the bad index is in none.
    let (x, good) = (counting(gpu, &[20_000]), line(gpu, &[19_999i64, 0]));
    let (before, out) = (x.take(0, &good).unwrap(), Tensor::zeros(gpu, &[2], F32).unwrap());
    let earlier = out.readback::<f32>().unwrap();
    Take::new(&x, 0, &good.add(1).unwrap()).run_into(&out).unwrap();
    let (derived, after) = (out.add(1).and_then(|sum| sum.sum(0)), x.take(0, &good).unwrap());
    assert_bad_index(derived.and_then(|sum| sum.to_bytes()), ("take", 20_000, 20_000));
    assert_eq!([&before, &after].map(reals), [[19_999.0, 0.0]; 2]);
    assert_eq!(earlier.wait().unwrap(), [0.0; 2]);
    assert_eq!(reals(&out.cumsum(0).unwrap()), [0.0, 1.0]);
    assert_bad_index(gpu.sync(), ("take", 20_000, 20_000));
    gpu.sync().unwrap();
}

/// More checks than one submission has reports for.
fn are_each_told_apart(gpu: &Gpu) {
    let (x, all) = (
        counting(gpu, &[3]),
        Vec::from_iter((0..700i64).map(|at| if at % 7 == 0 { 3 + at } else { at % 3 })),
    );
    let indices = line(gpu, &all);
    let taken = Vec::from_iter((0..700).map(|at| x.take(0, &indices.select(0, at).unwrap()).unwrap()));
    for (result, index) in taken.iter().zip(all) {
        match index {
            ..3 => assert_eq!(result.item::<f32>().unwrap(), index as f32),
            _ => assert_bad_index(result.item::<f32>(), ("take", index.into(), 3)),
        }
    }
    assert_bad_index(gpu.sync(), ("take", 3, 3));
}

fn cost_no_tensor(gpu: &Gpu) {
    let (table, bad) = (counting(gpu, &[4, 2]), line(gpu, &[9i64]));
    let cache = Tensor::ones(gpu, &[100, 2], F32).unwrap();
    let taken = table.take(0, &bad).unwrap();
    cache.narrow(0, 5, 1).unwrap().copy_from(&taken).unwrap();
    // This was asked for before the error was returned, though it finishes afterwards.
    let derived = cache.add(1).unwrap();
    assert_bad_index(cache.to_bytes(), ("take", 9, 4));
    assert_eq!(
        reals(&cache.sum(1).unwrap()),
        Vec::from_iter((0..100).map(|row| if row == 5 { 0.0 } else { 2.0 }))
    );
    for result in [&taken, &derived, &taken] {
        assert_bad_index(result.to_bytes(), ("take", 9, 4));
        assert_bad_index(pollster::block_on(result.nonzero_async()), ("take", 9, 4));
    }
    assert_bad_index(gpu.sync(), ("take", 9, 4));

    // A new result is sound again only once all of it has been written without regard to what it held.
    derived.narrow(0, 0, 99).unwrap().copy_from(&table.select(0, 0).unwrap()).unwrap();
    assert_refused!(derived.to_bytes(), Index);
    derived.copy_from(&table.select(0, 1).unwrap()).unwrap();
    taken.write(&[7f32, 8.0]).unwrap();
    assert_eq!([reals(&derived), reals(&taken)], [[2.0, 3.0].repeat(100), vec![7.0, 8.0]]);

    // In place, over many windows, each of which meets the bad indices. Here `sync` is the call that tells.
    for dtype in [I32, F32] {
        let counts = Tensor::ones(gpu, &[20_000], dtype).unwrap();
        Scatter::add(&counts, 0, &line(gpu, &[20_000, 19_999, -20_001]), 1).run_into(&counts).unwrap();
        assert_refused!(gpu.sync(), Index);
        assert_eq!(reals(&counts), [vec![1.0; 19_999], vec![2.0]].concat());
    }
}

fn are_each_told_once(gpu: &Gpu) {
    let (table, cache) = (counting(gpu, &[4]), Tensor::ones(gpu, &[3], F32).unwrap());
    let taken = [7, 8].map(|bad| table.take(0, &line(gpu, &[bad])).unwrap());
    (0..2).for_each(|at| cache.narrow(0, at, 1).unwrap().copy_from(&taken[at]).unwrap());
    assert_bad_index(taken[0].to_bytes(), ("take", 7, 4));
    assert_bad_index(cache.to_bytes(), ("take", 8, 4));
    assert_eq!(reals(&cache), [0.0, 0.0, 1.0]);
    assert_bad_index(gpu.sync(), ("take", 7, 4));

    // Work that is still on its way cannot spoil what has been written over it since.
    Take::new(&table, 0, &line(gpu, &[0, 1, 9])).run_into(&cache).unwrap();
    cache.write(&[4f32, 5.0, 6.0]).unwrap();
    assert_eq!(reals(&cache), [4.0, 5.0, 6.0]);
    assert_bad_index(gpu.sync(), ("take", 9, 4));
}

#[test]
fn a_mask_follows_the_view_and_not_its_memory() {
    for gpu in gpus() {
        let x = tensor(gpu, &[0, 1, 2, 3, 4, 5], &[2, 3], I32).transpose(0, 1).unwrap();
        let kept = x.compress(0, &line(gpu, &[true, false, true])).unwrap();
        assert_eq!((kept.shape(), kept.to_vec::<i32>().unwrap()), (&[2, 2][..], vec![0, 3, 2, 5]));
        let places = x.nonzero().unwrap();
        assert_eq!(
            (places.shape(), places.to_vec::<i64>().unwrap()),
            (&[5, 2][..], vec![0, 1, 1, 0, 1, 1, 2, 0, 2, 1])
        );
    }
}

#[test]
fn masks_of_nothing_and_of_odd_bytes() {
    let gpu = Profile::Native.gpu();
    let shape_of = |shape: &[usize], value| {
        Tensor::full(gpu, shape, value, F32).unwrap().nonzero().unwrap().shape().to_vec()
    };
    assert_eq!(
        [shape_of(&[], 1), shape_of(&[], 0), shape_of(&[2, 0], 1), shape_of(&[2, 3], 0)],
        [[1, 0], [0, 0], [0, 2], [0, 2]]
    );
    let odd = Tensor::from_bytes(gpu, &[2, 0, 255], &[3], Bool).unwrap();
    assert_eq!(odd.nonzero().unwrap().to_vec::<i64>().unwrap(), [0, 2]);
    let x = counting(gpu, &[3]);
    assert_eq!(x.compress_into(0, &odd, &x.narrow(0, 0, 0).unwrap()).unwrap().item::<i64>().unwrap(), 2);
    assert_eq!(Compress::new(&odd, 0, &odd).dtype(F16).run().map(|kept| reals(&kept)).unwrap(), [1.0; 2]);
    assert_eq!(Tensor::zeros(gpu, &[3, 0], F32).unwrap().compress(0, &odd).unwrap().shape(), [2, 0]);
}

#[test]
fn a_frame_culls_its_particles_and_sets_its_draws_count() {
    let gpu = &Profile::Plain.open();
    let usage = wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::INDIRECT;
    let descriptor = wgpu::BufferDescriptor { label: None, size: 16, usage, mapped_at_creation: false };
    let arguments =
        Tensor::from_buffer(gpu, &gpu.device().create_buffer(&descriptor), 0, &[4], &[1], U32).unwrap();
    let particles = counting(gpu, &[100, 4]);
    let is_alive = particles.select(1, 0).unwrap().ge(360).unwrap();
    let cull = Compress::new(&particles, 0, &is_alive);
    cull.warm_up_into(&particles).unwrap();
    let built = gpu.pipeline_count();
    let count = cull.run_into(&particles).unwrap();
    assert_eq!(gpu.pipeline_count(), built);
    arguments.select(0, 1).unwrap().copy_from(&count).unwrap();
    assert_eq!(arguments.to_vec::<u32>().unwrap(), [0, 10, 0, 0]);
    assert!(reals(&particles).into_iter().eq((360..400).chain(40..400).map(f64::from)));
}

#[test]
fn rows_and_single_elements_take_vectors() {
    let gpu = Profile::Native.gpu();
    let (table, indices) =
        (Tensor::zeros(gpu, &[1000, 128], F16).unwrap(), Tensor::zeros(gpu, &[512, 128], I64).unwrap());
    let variant = |take: Take| take.explain().unwrap().kernels.remove(0).variant;
    assert!(variant(Take::new(&table, 0, &indices)).contains("dst: u16x8, src: u16x8, indices: i64,"));
    assert!(variant(Take::along(&table, 0, &indices)).starts_with("index/ragged (dst: u16x4,"));
    let odd = variant(Take::new(&table.narrow(1, 0, 127).unwrap(), 0, &indices));
    assert!(odd.starts_with("index/ragged (dst: u16x8,") && odd.ends_with("ROWS=1"), "{odd}");
    let flat = table.reshape(&[128_000]).unwrap();
    assert!(!kernels(Compress::new(&flat, 0, &flat.gt(0).unwrap()).explain()).contains(&"index/take".into()));
}

#[test]
fn joining_promotes_and_takes_any_number_of_parts() {
    let gpu = Profile::Native.gpu();
    let parts = [line(gpu, &[u64::MAX]), line(gpu, &[-1i8]), line(gpu, &[0.5f32]), line::<bool>(gpu, &[])];
    assert_eq!(reals(&Tensor::concat(&parts.each_ref(), -1).unwrap()), [2f64.powi(64), -1.0, 0.5]);
    assert_refused!(Tensor::concat(&[&parts[0], &parts[1]], 0), Promotion, "concat");

    let parts = Vec::from_iter((0..100u8).map(|part| line(gpu, &[part, 1, 2])));
    // Each storage comes twice.
    let stacked = Tensor::stack(&Vec::from_iter(parts.iter().chain(&parts)), 1).unwrap();
    assert_eq!(stacked.shape(), [3, 200]);
    assert!(
        stacked
            .to_vec::<u8>()
            .unwrap()
            .into_iter()
            .eq((0..100).chain(0..100).chain([1; 200]).chain([2; 200]))
    );
}

#[test]
fn a_rolling_mean_takes_pieces_by_its_bytes() {
    let (gpu, len) = (Profile::Lowered.gpu(), 100_000);
    let x = counting(gpu, &[len]);
    for width in [2, 300] {
        let windows = x.windows(0, width).unwrap();
        let expected = Vec::from_iter((0..=len - width).map(|start| start as f64 + (width - 1) as f64 / 2.0));
        for mean in [Reduce::mean(&windows, 1), Reduce::mean(windows.transpose(0, 1).unwrap(), 0)] {
            // The series lies in 25 windows of 7 pages.
            assert!(pieces(mean.explain()) <= 100, "{}", mean.explain().unwrap());
            assert_near(&mean.run().unwrap(), &expected, 1e-5);
        }
    }
}

#[test]
fn windows_serve_every_op_across_pages() {
    let (gpu, len) = (Profile::Lowered.gpu(), 40_000);
    let value = |at: usize| (at * at % 101) as f64;
    let frames = tensor(gpu, &Vec::from_iter((0..len).map(value)), &[len], F32)
        .windows(0, 24)
        .unwrap()
        .step(0, 8)
        .unwrap();
    let each = |of: &dyn Fn(Vec<f64>) -> f64| {
        Vec::from_iter((0..=len - 24).step_by(8).map(|at| of((at..at + 24).map(value).collect())))
    };
    let (sums, ones) = (each(&|frame| frame.iter().sum()), Tensor::ones(gpu, &[24], F32).unwrap());
    assert!(kernels(Matmul::new(&frames, &ones).explain()).contains(&"common/copy_words".into()));
    assert_eq!(reals(&frames.matmul(&ones).unwrap()), sums);
    assert_eq!(reals(&frames.cumsum(1).unwrap().select(1, -1).unwrap()), sums);
    let median = |mut frame: Vec<f64>| *frame.select_nth_unstable_by(12, f64::total_cmp).1;
    assert_eq!(reals(&frames.sort(1).unwrap().select(1, 12).unwrap()), each(&median));
}

#[test]
fn long_windows_are_cut_between_vectors() {
    let gpu = Profile::Lowered.gpu();
    let value = |at: usize| (at % 997) as f64;
    let x = tensor(gpu, &Vec::from_iter((0..10_800).map(value)), &[2, 5400], F32);
    let windows = x.windows(1, 3000).unwrap().step(1, 2400).unwrap();
    let sums = (windows.expr() + Tensor::ones(gpu, &[3000], F32).unwrap()).cast(F16).run().unwrap();
    let expected = [0, 2400, 5400, 7800].into_iter().flat_map(|start| start..start + 3000);
    assert!(reals(&sums).into_iter().eq(expected.map(|at| value(at) + 1.0)));
}

#[test]
fn crossed_operands_take_far_fewer_pieces_than_their_windows_squared() {
    let (gpu, side) = (Profile::Lowered.gpu(), 600);
    let x = counting(gpu, &[side, side]);
    let sum = x.expr() + x.transpose(0, 1).unwrap().expr() * 2;
    // Each lies in 88 windows.
    assert!(pieces(sum.explain()) < 88 * 88 / 2, "{}", sum.explain().unwrap());
    let expected = (0..side * side).map(|at| (at + 2 * (at % side * side + at / side)) as f64);
    assert!(reals(&sum.run().unwrap()).into_iter().eq(expected));
}

#[test]
fn refusals() {
    let gpu = Profile::Native.gpu();
    let (x, indices, mask) = (counting(gpu, &[2, 3]), line(gpu, &[0i64, 1]), line(gpu, &[true, false]));
    assert_refused!(x.take(2, &indices), Axis, "take: axis 2");
    assert_refused!(x.take(0, &x), DTypeMismatch, "take", "f32");
    assert_refused!(x.take(0, &mask), DTypeMismatch, "bool");
    assert_refused!(x.take_along(0, &indices), ShapeMismatch, "take_along", "rank");
    assert_refused!(x.take_along(0, &indices.unsqueeze(0).unwrap()), ShapeMismatch, "[2, 3] and [1, 2]");
    assert_refused!(x.take(0, &indices.broadcast_to(&[1 << 50, 2]).unwrap()), OutOfMemory, "take");
    assert_refused!(x.take(0, &line(Profile::Plain.gpu(), &[0u8])), DifferentGpus);
    assert_refused!(x.compress(1, &mask), ShapeMismatch, "compress:", "as long as the axis");
    assert_refused!(x.compress(0, &indices), DTypeMismatch, "expected bool");
    assert_refused!(x.compress(0, &line(Profile::Plain.gpu(), &[true; 2])), DifferentGpus, "compress:");
    assert_refused!(x.compress_into(0, &mask, &counting(gpu, &[2, 2])), ShapeMismatch, "compress_into");
    assert_refused!(x.compress_into(1, &line(gpu, &[true; 3]), &counting(gpu, &[2])), ShapeMismatch);
    assert_refused!(x.compress_into(0, &mask, &x.cast(F16).unwrap()), DTypeMismatch, "f16");
    let endless = mask.narrow(0, 0, 1).unwrap().broadcast_to(&[1 << 58]).unwrap();
    assert_refused!(endless.compress_into(0, &endless, &mask), TooManyPieces);
    assert_refused!(Tensor::concat(&[], 0), NoParts, "concat");
    assert_refused!(Tensor::stack(&[], 0), NoParts, "stack");
    assert_refused!(Tensor::concat(&[&x, &indices], 0), ShapeMismatch, "off the axis");
    assert_refused!(Tensor::concat(&[&endless; 64], 0), TooManyElements);
    assert_refused!(Tensor::stack(&[&x, &x.narrow(0, 0, 1).unwrap()], 0), ShapeMismatch, "[2, 3] and [1, 3]");
    assert_refused!(Tensor::stack(&[&x], 3), Axis, "stack");
    assert_refused!(x.windows(1, 4), OutOfRange, "windows");
    assert_refused!(x.windows(1, 2).unwrap().copy_from(&indices), SelfOverlap);
    assert_eq!(x.windows(1, 0).unwrap().shape(), [2, 4, 0]);
}

#[test]
fn the_async_twins_can_move_between_threads() {
    fn on_another_thread<T: Send>(future: impl Future<Output = Result<T>> + Send) -> T {
        std::thread::scope(|scope| scope.spawn(|| pollster::block_on(future)).join()).unwrap().unwrap()
    }
    let mask = line(Profile::Native.gpu(), &[false, true]);
    assert_eq!(reals(&on_another_thread(mask.nonzero_async())), [1.0]);
    assert_eq!(reals(&on_another_thread(mask.compress_async(0, &mask))), [1.0]);
}
