//! A browser reports its errors late. They must still reach the caller.

use widetile::DType::*;
use widetile::ops::OpKind;
use widetile::{Gpu, Tensor, wgpu};

use crate::support::assert_refused;
use crate::support::devices::{Profile, refuse_next_buffer, request_device, spoil_next_shader};

fn pair(gpu: &Gpu) -> Tensor {
    Tensor::from_slice(gpu, &[1.0f32, 2.0], &[2]).unwrap()
}

async fn values(tensor: widetile::Result<Tensor>) -> Vec<f32> {
    tensor.unwrap().to_vec_async().await.unwrap()
}

pub async fn blocking_calls_are_refused() {
    let gpu = Profile::Plain.gpu();
    assert_refused!(Gpu::new(), CannotWait, "Gpu::new:");
    assert_refused!(pair(gpu).to_vec::<f32>(), CannotWait, "to_vec:");
    assert_refused!(gpu.sync(), CannotWait, "sync:");
    assert_refused!(gpu.warm_up(&[], &[]), CannotWait, "warm_up:");
    assert_refused!(pair(gpu).nonzero(), CannotWait, "nonzero:");
    assert_refused!(pair(gpu).compress(0, &pair(gpu).gt(1).unwrap()), CannotWait, "compress:");
}

pub async fn a_bad_index_spoils_its_own_result() {
    let gpu = Profile::Plain.open().await;
    let take = |index: i64| pair(&gpu).take(0, &Tensor::from_slice(&gpu, &[index], &[1]).unwrap());
    let (bad, good) = (take(-3), take(-1));
    assert_refused!(bad.unwrap().to_vec_async::<f32>().await, Index, "take: index -3", "length 2");
    assert_eq!(values(good).await, [2.0]);
    assert_refused!(gpu.sync_async().await, Index);
    gpu.sync_async().await.unwrap();
}

pub async fn a_program_reports_each_runs_faults() {
    let gpu = Profile::Plain.open().await;
    let (x, at) = (pair(&gpu), Tensor::from_slice(&gpu, &[2], &[1]).unwrap());
    let (step, taken) = gpu.record(|| x.take(0, &at)?.add(1)).unwrap();
    assert_refused!(taken.to_vec_async::<f32>().await, NotRun);
    assert_refused!(gpu.record(|| x.readback::<f32>()), InRecord);
    assert_refused!(step.profile(), CannotWait);
    step.run().unwrap();
    assert_refused!(taken.to_vec_async::<f32>().await, Index, "take: index 2");
    at.write(&[1]).unwrap();
    assert_eq!(values(step.run().map(|()| taken)).await, [3.0]);

    refuse_next_buffer(gpu.device().as_webgpu().unwrap());
    let (step, lost) = gpu.record(|| Tensor::ones(&gpu, &[1 << 12], F32)).unwrap();
    step.run().unwrap();
    assert_refused!(lost.to_bytes_async().await, WorkFailed, "1099511627776");
}

pub async fn a_rejected_kernel_is_named_with_the_compilers_message() {
    let gpu = Profile::Plain.open().await;
    let x = pair(&gpu);
    gpu.sync_async().await.unwrap();
    spoil_next_shader(gpu.device().as_webgpu().unwrap());
    let derived = x.cumsum(0).unwrap().add(1).unwrap();
    assert_refused!(derived.to_vec_async::<f32>().await, Compile, "to_vec_async:", "scan/rows", "NoSuchType");
    assert_refused!(gpu.sync_async().await, Compile, "NoSuchType");
    assert_refused!(x.cumsum(0), Compile, "cumsum:", "NoSuchType");
    assert_eq!(values(x.add(1)).await, [2.0, 3.0]);
}

pub async fn warming_up_reports_a_rejected_kernel() {
    let gpu = Profile::Plain.open().await;
    gpu.warm_up_async(&[], &[]).await.unwrap();
    spoil_next_shader(gpu.device().as_webgpu().unwrap());
    assert_refused!(gpu.warm_up_async(&[OpKind::Add], &[F32]).await, Compile, "warm_up_async:", "NoSuchType");
}

pub async fn a_refused_page_is_reported_and_not_used_again() {
    let gpu = Profile::Plain.open().await;
    let x = pair(&gpu);
    gpu.sync_async().await.unwrap();
    refuse_next_buffer(gpu.device().as_webgpu().unwrap());
    let lost = x.add(1).unwrap();
    assert_refused!(lost.to_bytes_async().await, WorkFailed, "1099511627776");
    drop(lost);
    assert_eq!(values(x.add(1)).await, [2.0, 3.0]);
}

pub async fn a_destroyed_buffer_is_named_as_the_cause() {
    let gpu = Profile::Plain.open().await;
    let theirs = gpu.device().create_buffer(&wgpu::BufferDescriptor {
        label: Some("the caller's"),
        size: 8,
        usage: wgpu::BufferUsages::STORAGE,
        mapped_at_creation: false,
    });
    let (bystander, wrapped) = (pair(&gpu), Tensor::from_buffer(&gpu, &theirs, 0, &[2], &[1], F32).unwrap());
    theirs.destroy();
    assert_refused!(wrapped.add(1).unwrap().to_bytes_async().await, WorkFailed, "the caller's", "destroyed");
    assert_eq!(values(bystander.add(1)).await, [2.0, 3.0]);
}

pub async fn a_destroyed_device_gives_errors() {
    let gpu = Profile::Plain.open().await;
    let sum = pair(&gpu).add(1).unwrap();
    gpu.device().destroy();
    assert_refused!(sum.to_bytes_async().await, DeviceLost);
    assert_refused!(sum.add(1), DeviceLost);
    assert_refused!(gpu.sync_async().await, DeviceLost);
}

pub async fn another_devices_queue_is_refused() {
    let ((adapter, device, _), (_, _, queue)) = (request_device().await, request_device().await);
    assert_refused!(Gpu::from_wgpu(&adapter, device, queue), ForeignQueue);
}

pub async fn check_bad_index_in_a_formula(draw: &mut crate::Draw) {
    crate::gathers_and_loops::check_bad_index(draw.gpu(), draw).await;
    assert!(matches!(draw.gpu().sync_async().await, Err(widetile::Error::Index { .. })));
}
