//! Transfers, and the ways of waiting for them.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};
use std::thread::ThreadId;

use widetile::DType::*;
use widetile::ops::Elementwise;
use widetile::{Gpu, Tensor};

use crate::support::devices::{Profile, gpus, keep};

#[test]
fn async_twins_can_move_between_threads() {
    fn run<T>(future: impl Future<Output = widetile::Result<T>> + Send) -> T {
        pollster::block_on(future).unwrap()
    }
    let gpu = run(Gpu::new_async());
    keep(gpu.device());
    let t = Tensor::from_slice(&gpu, &[1u8, 2, 3], &[3]).unwrap().add(1).unwrap();
    run(gpu.sync_async());
    assert_eq!(run(t.to_vec_async::<u8>()), [2, 3, 4]);
    assert_eq!(run(t.flip(0).unwrap().to_bytes_async()), [4, 3, 2]);
}

#[test]
fn async_reads_share_one_thread() {
    #[derive(Default)]
    struct Wakers(Mutex<HashSet<ThreadId>>);
    impl Wake for Wakers {
        fn wake(self: Arc<Self>) {
            self.0.lock().unwrap().insert(std::thread::current().id());
        }
    }
    let wakers = Arc::new(Wakers::default());
    let waker = Waker::from(wakers.clone());
    let view = Tensor::arange(Profile::Native.gpu(), 0, 6, 1, U8).unwrap().step(0, 2).unwrap();
    let mut reads = Vec::from_iter((0..100).map(|_| Box::pin(view.to_vec_async::<u8>())));
    while !reads.is_empty() {
        reads.retain_mut(|read| {
            let progress = read.as_mut().poll(&mut Context::from_waker(&waker));
            progress.map(|values| assert_eq!(values.unwrap(), [0, 2, 4])).is_pending()
        });
        std::thread::yield_now();
    }
    assert_eq!(wakers.0.lock().unwrap().len(), 1);
}

#[test]
fn a_readback_holds_the_values_of_its_moment() {
    for (gpu, len) in gpus().into_iter().flat_map(|gpu| [0, 5, 300_001].map(|len| (gpu, len))) {
        let t = Tensor::arange(gpu, 0, len, 1, I32).unwrap();
        let mut readback = t.readback::<i32>().unwrap();
        Elementwise::mul(&t, 0).run_into(&t).unwrap();
        while !readback.is_ready().unwrap() {
            std::thread::yield_now();
        }
        assert!(readback.wait().unwrap().into_iter().eq(0..len));
    }
}

#[test]
fn transfers_of_many_chunks_at_odd_offsets() {
    for (profile, len) in
        [(Profile::Native, 70_000_003), (Profile::Plain, 40_000_001), (Profile::Lowered, 400_003)]
    {
        let values: Vec<u8> = (0..len).map(|index| (index % 251) as u8).collect();
        let t = Tensor::from_slice(profile.gpu(), &values, &[len]).unwrap();
        let (inner, mut found) = (t.narrow(0, 1, len - 3).unwrap(), vec![0u8; len - 3]);
        inner.read_into(&mut found).unwrap();
        assert!(found == values[1..len - 2]);
        inner.write(&values[3..]).unwrap();
        assert!(t.to_bytes().unwrap() == [&values[..1], &values[3..], &values[len - 2..]].concat());
    }
}

#[test]
fn async_reads_need_no_more_memory_than_blocking_ones() {
    let gpu = Profile::Lowered.open();
    gpu.set_memory_budget(3 << 19);
    let t = Tensor::arange(&gpu, 0, 1 << 18, 1, I32).unwrap();
    let read = |t: &Tensor| pollster::block_on(t.to_vec_async::<i32>()).unwrap().into_iter();
    assert!(read(&t).eq(0..1 << 18));
    assert!(read(&t.flip(0).unwrap()).eq((0..1 << 18).rev()));
}
