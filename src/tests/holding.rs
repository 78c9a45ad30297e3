//! Nothing that the user has dropped is held for long.

use crate::lock::lock;
use crate::{DType, Gpu, Tensor};

#[test]
fn readbacks_that_are_dropped_unread_give_up_their_staging() {
    let gpu = Gpu::for_test();
    let tensor = Tensor::ones(&gpu, &[1 << 20], DType::F32).unwrap();
    let kept = tensor.readback::<f32>().unwrap();
    for _ in 0..300 {
        drop(tensor.readback::<f32>().unwrap());
        assert!(gpu.engine.queue.in_flight() <= 12);
    }
    for _ in 0..100 {
        let read = std::pin::pin!(tensor.to_vec_async::<f32>());
        drop(read.poll(&mut std::task::Context::from_waker(std::task::Waker::noop())));
        assert!(gpu.engine.queue.in_flight() <= 12);
    }
    assert_eq!(kept.wait().unwrap(), vec![1.0; 1 << 20]);
}

#[test]
fn a_buffer_is_known_for_as_long_as_a_tensor_has_it() {
    let gpu = Gpu::for_test_with(|profile| (profile.page, profile.window) = (1 << 16, 1 << 16));
    let wrap = |buffer: &wgpu::Buffer| Tensor::from_buffer(&gpu, buffer, 0, &[1], &[1], DType::U8).unwrap();
    let ours = Tensor::zeros(&gpu, &[3 << 16], DType::U8).unwrap();
    let pages = ours.buffers().unwrap().pages;
    let (first, again, second) = (wrap(&pages[0]), wrap(&pages[0]), wrap(&pages[1]));
    assert!(std::sync::Arc::ptr_eq(&first.storage, &again.storage));
    drop((first, again));
    assert!(wrap(&pages[0]).storage.shares_memory_with(&ours.storage));
    assert_eq!(lock(&gpu.engine.memory.shared_buffers).len(), 3);
    drop(ours);
    assert_eq!(lock(&gpu.engine.memory.shared_buffers).len(), 1);
    drop(second);
    assert_eq!(lock(&gpu.engine.memory.shared_buffers).len(), 0);
}
