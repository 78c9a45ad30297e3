//! Sharing buffers with a caller's own work.

use widetile::DType::*;
use widetile::ops::Elementwise;
use widetile::wgpu::{self, BufferUsages};
use widetile::{Expr, Gpu, Tensor};

use crate::support::devices::{Profile, gpus};
use crate::support::{assert_refused, counting, reals};

pub const SHARED: BufferUsages =
    BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);

pub fn buffer(gpu: &Gpu, size: u64, usage: BufferUsages) -> wgpu::Buffer {
    gpu.device().create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size,
        usage,
        mapped_at_creation: false,
    })
}

/// Reads by wgpu alone, so that nothing flushes the library's batch.
pub fn read(gpu: &Gpu, source: &wgpu::Buffer, len: u64) -> Vec<f32> {
    let staging = buffer(gpu, 4 * len, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
    let mut encoder = gpu.device().create_command_encoder(&Default::default());
    encoder.copy_buffer_to_buffer(source, 0, &staging, 0, 4 * len);
    gpu.queue().submit([encoder.finish()]);
    staging.map_async(wgpu::MapMode::Read, .., Result::unwrap);
    gpu.device().poll(wgpu::PollType::wait_indefinitely()).unwrap();
    bytemuck::pod_collect_to_vec(&staging.get_mapped_range(..).unwrap())
}

#[test]
fn work_stays_in_order_in_both_directions() {
    let gpu = &Profile::Native.open();
    let theirs = buffer(gpu, 12, SHARED);
    let wrapped = Tensor::from_buffer(gpu, &theirs, 0, &[3], &[1], F32).unwrap();
    gpu.queue().write_buffer(&theirs, 0, bytemuck::cast_slice(&[1f32, 2.0, 3.0]));
    let before = wrapped.cumsum(0).unwrap();
    gpu.queue().write_buffer(&theirs, 0, bytemuck::cast_slice(&[10f32, 20.0, 30.0]));
    Elementwise::add(&wrapped, &before).run_into(&wrapped).unwrap();
    assert_eq!(read(gpu, &theirs, 3), [11.0, 23.0, 36.0]);

    let ours = before.mul(2).unwrap();
    let page = ours.buffers().unwrap().pages.remove(0);
    assert_eq!(read(gpu, &page, 3), [2.0, 6.0, 12.0]);
    ours.write(&[7f32, 8.0, 9.0]).unwrap();
    // A buffer that was handed out is not given to the next tensor.
    drop(ours);
    assert_eq!(reals(&before.mul(3).unwrap()), [3.0, 9.0, 18.0]);
    assert_eq!(read(gpu, &page, 3), [7.0, 8.0, 9.0]);
}

#[test]
fn two_tensors_on_one_buffer_are_known_to_overlap() {
    for gpu in gpus() {
        // Not a whole number of the widest accesses, and with no usage but the one needed.
        let (len, theirs) = (15_001, buffer(gpu, 60_004, BufferUsages::STORAGE));
        let forwards = Tensor::from_buffer(gpu, &theirs, 0, &[len], &[1], F32).unwrap();
        let backwards = Tensor::from_buffer(gpu, &theirs, 60_000, &[len], &[-1], F32).unwrap();
        forwards.write(&counting(gpu, &[len]).to_vec::<f32>().unwrap()).unwrap();
        Elementwise::add(&forwards, &backwards).run_into(&forwards).unwrap();
        assert_eq!(reals(&forwards), vec![15_000.0; len]);
        let square = Tensor::from_buffer(gpu, &theirs, 4, &[100, 150], &[150, 1], F32).unwrap();
        let product = square.matmul(&Tensor::ones(gpu, &[150, 40], F32).unwrap()).unwrap();
        assert_eq!(reals(&product), [2_250_000.0; 4000]);
    }
}

#[test]
fn a_tensor_of_many_pages_gives_them_all() {
    let gpu = &Profile::Lowered.open();
    let buffers = counting(gpu, &[40_000]).narrow(0, 20_000, 5).unwrap().buffers().unwrap();
    assert_eq!((buffers.pages.len(), buffers.page_bytes, buffers.offset), (3, 65536, 80_000));
    assert_eq!(read(gpu, &buffers.pages[1], 2), [16384.0, 16385.0]);
}

#[test]
fn unusable_buffers_and_layouts() {
    let gpu = &Profile::Native.open();
    let theirs = buffer(gpu, 64, SHARED);
    let wrap = |buffer, offset, shape: &[usize], strides: &[i64]| {
        Tensor::from_buffer(gpu, buffer, offset, shape, strides, F32)
    };
    assert_refused!(wrap(&theirs, 4, &[16], &[1]), BufferLayout, "[16]", "64");
    assert_refused!(wrap(&theirs, 0, &[2], &[-1]), BufferLayout);
    assert_refused!(wrap(&theirs, 2, &[2], &[1]), BufferLayout);
    assert_refused!(wrap(&theirs, 0, &[2, 2], &[1]), BufferLayout);
    let for_copies = buffer(gpu, 64, BufferUsages::COPY_DST);
    assert_refused!(wrap(&for_copies, 0, &[1], &[1]), BufferUsage, "STORAGE");
    assert_refused!(wrap(&theirs, 0, &[3, 3], &[2, 1]).unwrap().write(&[0f32; 9]), SelfOverlap);

    let (bystander, wrapped) = (counting(gpu, &[2]).add(1).unwrap(), wrap(&theirs, 0, &[16], &[1]).unwrap());
    theirs.destroy();
    assert_refused!(wrapped.add(1), WorkFailed);
    assert_eq!(reals(&bystander), [1.0, 2.0]);
}

fn destroyed(gpu: &Gpu) -> Tensor {
    let theirs = buffer(gpu, 8, SHARED);
    let wrapped = Tensor::from_buffer(gpu, &theirs, 0, &[2], &[1], F32).unwrap();
    theirs.destroy();
    wrapped
}

#[test]
fn spoiled_values_do_not_reach_a_callers_buffer() {
    let gpu = &Profile::Native.open();
    let spoiled = counting(gpu, &[2]);
    assert_refused!(spoiled.copy_from(&destroyed(gpu)), WorkFailed);
    assert_refused!(gpu.sync(), WorkFailed);

    let shared = counting(gpu, &[2]);
    let page = shared.buffers().unwrap().pages.remove(0);
    assert_refused!(spoiled.mul(2).and_then(|doubled| doubled.buffers()), WorkFailed);
    assert_refused!(Elementwise::add(&spoiled, 5).run_into(&shared), WorkFailed);
    assert_eq!(read(gpu, &page, 2), [0.0, 1.0]);
}

#[test]
fn one_threads_bad_buffer_spoils_nothing_of_anothers() {
    let gpu = &Profile::Native.open();
    let (bad, count) = (destroyed(gpu), Tensor::zeros(gpu, &[1], U32).unwrap());
    let mut rounds = 0;
    std::thread::scope(|scope| {
        let failing = scope.spawn(|| (0..1000).for_each(|_| assert_refused!(bad.add(1), WorkFailed)));
        while !failing.is_finished() {
            Elementwise::add(&count, 1).run_into(&count).unwrap();
            rounds += 1;
        }
    });
    assert_eq!(count.item::<u32>().unwrap(), rounds);
}

#[test]
fn a_wgpu_callback_may_drop_tensors_and_is_refused_the_rest() {
    let gpu = &Profile::Native.open();
    let (sender, outcomes) = std::sync::mpsc::channel();
    let wrapped = Tensor::from_buffer(gpu, &buffer(gpu, 8, SHARED), 0, &[2], &[1], F32).unwrap();
    let ours = counting(gpu, &[2]);
    let mut readback = ours.readback::<f32>().unwrap();
    gpu.sync().unwrap();
    // The queue is idle, so the next submission runs this.
    gpu.queue().on_submitted_work_done(move || {
        let gpu = wrapped.gpu();
        // An error of the caller's own, which must not be taken for a failure of our batch.
        buffer(gpu, 4, BufferUsages::empty());
        let calls = [
            wrapped.add(1).map(drop),
            wrapped.write(&[0f32; 2]),
            wrapped.to_bytes().map(drop),
            wrapped.buffers().map(drop),
            readback.is_ready().map(drop),
            gpu.flush(),
            gpu.sync(),
            pollster::block_on(gpu.sync_async()),
            pollster::block_on(gpu.warm_up_async(&[], &[])),
            pollster::block_on(wrapped.flip(0).unwrap().to_bytes_async()).map(drop),
            gpu.trim(),
        ];
        sender.send((calls, readback)).unwrap();
    });
    assert_eq!(reals(&ours.add(1).unwrap()), [1.0, 2.0]);
    let (calls, readback) = outcomes.try_recv().unwrap();
    calls.into_iter().for_each(|outcome| assert_refused!(outcome, InCallback));
    assert_eq!(readback.wait().unwrap(), [0.0, 1.0]);
}

/// Only the first of the loop's hundreds of dispatches binds the destroyed buffer, and it writes only scratch.
#[test]
fn a_long_call_stops_where_a_callers_buffer_is_rejected() {
    let gpu = &Profile::Native.open();
    let buffers = [(); 2].map(|()| buffer(gpu, 8, SHARED));
    let [from, to] = buffers.each_ref().map(|own| Tensor::from_buffer(gpu, own, 0, &[2], &[1], F32).unwrap());
    let [count] = Expr::repeat(1 << 24, [from.expr()], |[count]| (count.clone().lt(3), [count + 1]));
    count.run_into(&to).unwrap();
    to.write(&[7f32, 8.0]).unwrap();
    buffers[0].destroy();
    assert_refused!(count.run_into(&to), WorkFailed, "destroyed");
    assert_eq!((read(gpu, &buffers[1], 2), reals(&to)), (vec![7.0, 8.0], vec![7.0, 8.0]));
}
