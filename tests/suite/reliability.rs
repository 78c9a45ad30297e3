//! Memory, lost devices, threads and time.

use widetile::DType::*;
use widetile::ops::{Elementwise, Matmul, OpKind, Scan};
use widetile::{Gpu, Tensor, wgpu};

use crate::support::devices::{Profile, alone, keep};
use crate::support::{assert_refused, counting, reals};

#[test]
fn the_budget_refuses_and_the_next_call_works() {
    let gpu = Profile::Native.open();
    gpu.set_memory_budget(5 << 19);
    let a = Tensor::ones(&gpu, &[1 << 18], F32).unwrap();
    let b = a.add(1).unwrap();
    assert_refused!(a.add(&b), OutOfMemory, "add", "1048576");
    assert_eq!(gpu.memory().in_use, 2 << 20);
    Elementwise::add(&a, &b).run_into(&a).unwrap();

    // The freed page is of another size, so the pool has to give it up.
    drop(b);
    assert_eq!(gpu.memory().pooled, 1 << 20);
    let other = Tensor::zeros(&gpu, &[5 << 18], U8).unwrap();
    assert_eq!((gpu.memory().pooled, reals(&a)), (0, vec![3.0; 1 << 18]));
    drop((a, other));
    gpu.trim().unwrap();
    assert_eq!((gpu.memory().in_use, gpu.memory().pooled), (0, 0));
}

#[test]
fn the_pool_is_bounded_by_twice_the_peak_in_use() {
    let gpu = Profile::Native.open();
    let make = |mebibytes: usize| drop(Tensor::zeros(&gpu, &[mebibytes << 18], F32).unwrap());
    for mebibytes in 8..=32 {
        make(mebibytes);
        let pooled = gpu.memory().pooled;
        // A page may be a size class larger than its tensor.
        assert!(pooled <= (2 * (mebibytes as u64 + 1)) << 20, "{pooled} after {mebibytes} MiB");
    }
    // A loop that alternates between two sizes still makes no new page.
    make(20);
    let settled = gpu.memory();
    for mebibytes in [32, 20, 32, 20] {
        make(mebibytes);
        assert_eq!(gpu.memory(), settled);
    }
    assert!(settled.pooled >= 52 << 20);

    gpu.trim().unwrap();
    (1..=8).for_each(make);
    assert!(gpu.memory().pooled <= 16 << 20);
}

#[test]
fn an_op_that_is_refused_its_scratch_leaves_its_output_alone() {
    let gpu = Profile::Native.open();
    let transposed = Tensor::ones(&gpu, &[32, 4096], F32).unwrap().transpose(0, 1).unwrap();
    let out = Tensor::full(&gpu, &[4096, 32], 7, F32).unwrap();
    let roomy = gpu.memory().budget;
    gpu.set_memory_budget(gpu.memory().in_use);
    assert_refused!(Scan::sum(&transposed, 0).run_into(&out), OutOfMemory);
    gpu.set_memory_budget(roomy);
    assert_eq!(reals(&out), vec![7.0; 4096 * 32]);

    gpu.set_memory_budget(gpu.memory().in_use + (1 << 18));
    Scan::sum(&transposed, 0).run_into(&out).unwrap();
    assert_eq!(reals(&out.select(0, -1).unwrap()), [4096.0; 32]);
}

#[test]
fn broadcast_operands_are_not_expanded() {
    let gpu = Profile::Native.open();
    gpu.self_tests().unwrap();
    // Room for the partial sums of a split K, but not for an operand of 4.8 MB.
    gpu.set_memory_budget(4 << 20);
    let wide = Tensor::ones(&gpu, &[40, 1], F16).unwrap().broadcast_to(&[40, 60_000]).unwrap();
    assert_eq!(reals(&wide.matmul(&wide.transpose(0, 1).unwrap()).unwrap()), [60_000.0; 1600]);
}

#[test]
fn a_destroyed_device_gives_errors() {
    for gpu in [Gpu::new().unwrap(), Profile::Plain.open()] {
        keep(gpu.device());
        let a = Tensor::ones(&gpu, &[64, 64], F32).unwrap();
        let product = a.matmul(&a).unwrap();
        let (mut polled, awaited) = (product.readback::<f32>().unwrap(), product.readback::<f32>().unwrap());
        let queued = a.add(1).unwrap();
        gpu.device().destroy();

        assert_refused!(product.to_vec::<f32>(), DeviceLost);
        assert_refused!(pollster::block_on(queued.to_bytes_async()), DeviceLost);
        assert_refused!(polled.is_ready(), DeviceLost);
        assert_refused!(pollster::block_on(awaited.wait_async()), DeviceLost);
        assert_refused!(a.cumsum(0), DeviceLost);
        assert_refused!(a.write(&[0f32; 4096]), DeviceLost);
        assert_refused!(a.buffers(), DeviceLost);
        assert_refused!(Tensor::from_slice(&gpu, &[1u8], &[1]), DeviceLost);
        assert_refused!(gpu.warm_up(&[OpKind::Add], &[F32]), DeviceLost);
        assert_refused!(gpu.flush().or(gpu.sync()).or(gpu.trim()), DeviceLost);
        assert!(a.to_string().contains("lost"));
    }
}

#[test]
fn a_borrowed_device_keeps_its_handlers() {
    let (device, queue) =
        pollster::block_on(crate::support::devices::ADAPTER.request_device(&Default::default())).unwrap();
    keep(&device);
    let (errors, heard) = std::sync::mpsc::channel();
    let losses = errors.clone();
    device.on_uncaptured_error(std::sync::Arc::new(move |_| errors.send("error").unwrap()));
    device.set_device_lost_callback(move |_, _| losses.send("lost").unwrap());
    let gpu = Gpu::from_wgpu(&crate::support::devices::ADAPTER, device.clone(), queue).unwrap();
    assert_eq!(reals(&counting(&gpu, &[2])), [0.0, 1.0]);

    let unusable = wgpu::BufferUsages::empty();
    drop(device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size: 4,
        usage: unusable,
        mapped_at_creation: false,
    }));
    device.destroy();
    drop(device.poll(wgpu::PollType::Poll));
    assert_eq!(heard.try_iter().collect::<Vec<_>>(), ["error", "lost"]);
}

#[test]
fn memory_and_pipelines_level_off() {
    let gpu = Profile::Native.open();
    let (rows, b) = (Tensor::ones(&gpu, &[1024, 32], F32).unwrap(), counting(&gpu, &[32, 32]));
    let sweep = || {
        // Every short length, and then longer ones with every remainder.
        (1..128)
            .chain((128..=1024).step_by(7))
            .for_each(|len| drop(rows.narrow(0, 0, len).unwrap().matmul(&b).unwrap()));
        (0..200).for_each(|_| drop(b.matmul(&b).unwrap()));
        gpu.sync().unwrap();
        (gpu.memory(), gpu.pipeline_count())
    };
    let (memory, pipelines) = sweep();
    assert!(pipelines <= 10 && memory.pooled < 4 << 20, "{pipelines} pipelines, {memory:?}");
    assert_eq!(sweep(), (memory, pipelines));
}

#[test]
fn warming_up_builds_what_the_first_frame_needs() {
    let gpu = Profile::Native.open();
    let a = Tensor::ones(&gpu, &[256, 256], F32).unwrap();
    let odd = Matmul::new(&a.narrow(0, 0, 77).unwrap(), &a.transpose(0, 1).unwrap());
    pollster::block_on(gpu.warm_up_async(&[OpKind::Matmul, OpKind::Add, OpKind::Cumsum], &[F32])).unwrap();
    odd.warm_up().unwrap();
    let in_place = Elementwise::mul(&a, 2);
    in_place.warm_up_into(&a).unwrap();
    let built = gpu.pipeline_count();
    in_place.run_into(&a).unwrap();
    a.matmul(&a).unwrap().add(&a).unwrap().cumsum(1).unwrap();
    odd.run().unwrap();
    assert_eq!(gpu.pipeline_count(), built);
}

/// Five calls a round on each thread, with a readback that depends on all of them.
fn mixed_calls(gpu: &Gpu, threads: i32, rounds: i32) {
    let round = |own: i32| -> widetile::Result<()> {
        let len = 1 + own as usize % 37;
        let row = Tensor::from_slice(gpu, &vec![own; len], &[len])?;
        let total = row.add(1)?.cumsum(0)?.matmul(&row)?.item::<i64>()?;
        assert_eq!(total, i64::from(own) * i64::from(own + 1) * (len * (len + 1) / 2) as i64);
        Ok(())
    };
    std::thread::scope(|scope| {
        for thread in 0..threads {
            scope.spawn(move || (0..rounds).try_for_each(|index| round(thread * rounds + index)).unwrap());
        }
    });
}

#[test]
fn threads_share_a_gpu() {
    mixed_calls(Profile::Native.gpu(), 2, 60);
    mixed_calls(Profile::Lowered.gpu(), 8, 60);
}

/// `cargo test --release --test suite reliability::full -- --ignored --test-threads 1`
mod full {
    use super::*;

    #[test]
    #[ignore = "takes long on a software adapter"]
    fn a_hundred_thousand_calls_from_eight_threads() {
        let gpu = Profile::Native.open();
        mixed_calls(&gpu, 8, 2500);
        let memory = gpu.memory();
        assert!(memory.in_use == 0 && memory.pooled < 64 << 10, "{memory:?}");
    }

    #[test]
    #[ignore = "takes all of a discrete GPU's memory"]
    fn a_full_card_refuses_and_recovers() {
        alone(|_| {
            let gpu = Profile::Native.open();
            assert_eq!(
                gpu.adapter_info().device_type,
                wgpu::DeviceType::DiscreteGpu,
                "this would fill the host's memory"
            );
            let kept = counting(&gpu, &[3]);
            // Past the budget, so that it is the driver that refuses.
            gpu.set_memory_budget(2 * gpu.memory().budget);
            let hoard: Vec<_> = std::iter::from_fn(|| Tensor::zeros(&gpu, &[1 << 28], F32).ok()).collect();
            assert_refused!(Tensor::zeros(&gpu, &[1 << 28], F32), OutOfMemory, "1073741824");
            assert!(!hoard.is_empty());
            drop(hoard);
            let other_size = Tensor::ones(&gpu, &[3, 1 << 26], F32).unwrap();
            assert_eq!(reals(&other_size.select(1, -1).unwrap().add(&kept).unwrap()), [1.0, 2.0, 3.0]);
            gpu.sync().unwrap();
        });
    }
}

#[test]
fn after_warming_up_all_sizes_no_length_builds_a_pipeline() {
    let gpu = Profile::Native.open();
    let all = counting(&gpu, &[150_000]);
    let doubled = |x: &Tensor| x.expr() * 2;
    doubled(&all.slice(0, ..10).unwrap()).warm_up_all_sizes().unwrap();
    let built = gpu.pipeline_count();
    for len in [0, 1, 10, 65_535, 65_536, 99_999, 150_000] {
        let result = doubled(&all.slice(0, ..len).unwrap()).run().unwrap();
        doubled(&result).run_into(&result).unwrap();
        assert!(result.to_vec::<f32>().unwrap().into_iter().eq((0..len).map(|index| 4.0 * index as f32)));
        assert_eq!(gpu.pipeline_count(), built, "{len}");
    }
    assert_refused!((all.expr() + counting(&gpu, &[2])).warm_up_all_sizes(), ShapeMismatch, "add");
}
