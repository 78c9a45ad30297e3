//! Recorded programs. The random ones are in `properties::program`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use pollster::block_on;
use widetile::DType::*;
use widetile::ops::{Matmul, Scatter};
use widetile::wgpu::{self, BufferUsages};
use widetile::{Error, Expr, Gpu, Program, Result, Tensor};

use crate::buffers::{SHARED, buffer, read};
use crate::support::devices::{Profile, four_bindings, gpus};
use crate::support::{assert_refused, counting, reals, tensor};

fn add_into(x: &Tensor, amount: impl Into<Expr>) -> Result<()> {
    (x.expr() + amount.into()).run_into(x)
}

fn recorded(gpu: &Gpu, calls: impl FnOnce() -> Result<()>) -> Program {
    gpu.record(calls).unwrap().0
}

#[test]
fn a_run_reads_its_inputs_as_they_are_then() {
    let gpu = Profile::Native.gpu();
    let (x, total, amount) = (counting(gpu, &[2]), counting(gpu, &[]), counting(gpu, &[]));
    let (step, y) = gpu.record(|| add_into(&total, &amount).and_then(|()| x.mul(2))).unwrap();
    x.write(&[5f32, 6.0]).unwrap();
    for value in [1f32, 2.0, 3.0, 4.0] {
        amount.write(&[value]).unwrap();
        step.run().unwrap();
    }
    assert_eq!((reals(&y), reals(&total)), (vec![10.0, 12.0], vec![10.0]));
}

#[test]
fn no_later_tensor_gets_a_programs_memory() {
    let gpu = Profile::Native.gpu();
    let x = tensor(gpu, &[1, 2], &[2], F32);
    let (step, y) = gpu.record(|| x.add(1)?.sum(..)).unwrap();
    drop(x);
    let others = Vec::from_iter((0..50).map(|_| tensor(gpu, &[9, 9], &[2], F32)));
    step.run().unwrap();
    assert_eq!(reals(&y), [5.0]);
    assert!(others.iter().all(|other| reals(other) == [9.0; 2]));
}

#[test]
fn each_of_many_steps_keeps_its_own_scalar() {
    for gpu in gpus() {
        let x = counting(gpu, &[1]);
        let step = recorded(gpu, || (1..=300).try_for_each(|k| add_into(&x, k)));
        for runs in [1.0, 2.0] {
            assert_eq!(reals(&counting(gpu, &[3]).cumsum(0).unwrap()), [0.0, 1.0, 3.0]);
            step.run().unwrap();
            assert_eq!(reals(&x), [45150.0 * runs]);
        }
    }
}

#[test]
fn host_data_is_fixed_and_keeps_its_bits() {
    let gpu = Profile::Native.gpu();
    let (bytes, target) = ([1, 0x7c, 2, 0xfe], counting(gpu, &[3]));
    let calls = || {
        target.slice(0, 1..)?.write(&[7f32, 8.0])?;
        Ok([Tensor::from_bytes(gpu, &bytes, &[2], F16)?, Tensor::from_bytes(gpu, &bytes, &[4], Bool)?])
    };
    let (step, made) = gpu.record(calls).unwrap();
    assert_eq!(reals(&target), [0.0, 1.0, 2.0]);
    for _ in 0..2 {
        step.run().unwrap();
        assert_eq!(reals(&target), [0.0, 7.0, 8.0]);
        for output in &made {
            assert_eq!(output.to_bytes().unwrap(), bytes);
            output.view_dtype(U8).unwrap().write(&[0u8; 4]).unwrap();
        }
        target.write(&[0f32; 3]).unwrap();
    }
}

#[test]
fn a_loop_of_many_dispatches_runs_in_full() {
    let gpu = four_bindings();
    let start = tensor(gpu, &[0, 5], &[2], I32);
    let [count] = Expr::repeat(300_000, [start.expr()], |[count]| (true.into(), [count + 1]));
    let (step, count) = gpu.record(|| count.run()).unwrap();
    assert!(step.explain().dispatches > 4);
    step.run().unwrap();
    assert_eq!(reals(&count), [300_000.0, 300_005.0]);
}

#[test]
fn a_program_inside_another_adds_its_work() {
    let gpu = Profile::Plain.gpu();
    let x = counting(gpu, &[2]);
    let (inner, doubled) = gpu.record(|| add_into(&x, 1).and_then(|()| x.mul(1)?.mul(2))).unwrap();
    let calls = || {
        inner.run()?;
        let first = doubled.copy()?;
        inner.run()?;
        first.add(&doubled)
    };
    let (outer, sum) = gpu.record(calls).unwrap();
    assert_refused!(doubled.to_bytes(), NotRun);
    drop(inner);
    outer.run().unwrap();
    assert_eq!([reals(&x), reals(&doubled), reals(&sum)], [[2.0, 3.0], [4.0, 6.0], [6.0, 10.0]]);
}

#[test]
fn only_this_threads_calls_on_this_gpu_are_recorded() {
    let (gpu, other) = (Profile::Native.gpu(), Profile::Plain.gpu());
    let (x, elsewhere) = (counting(gpu, &[2]), counting(other, &[2]));
    let step = recorded(gpu, || {
        let inside = x.add(1)?;
        let aside = || {
            assert_refused!(inside.to_bytes(), NotRun);
            assert_refused!(inside.copy_from(&x), NotRun);
            assert_refused!(gpu.record(|| inside.neg()), NotRun);
            add_into(&x, 10).map(|()| reals(&x))
        };
        assert_eq!(std::thread::scope(|scope| scope.spawn(aside).join().unwrap())?, [10.0, 11.0]);
        assert_eq!(reals(&elsewhere.add(1)?), [1.0, 2.0]);
        x.copy_from(&inside)
    });
    step.run().unwrap();
    assert_eq!(reals(&x), [11.0, 12.0]);
}

#[test]
fn runs_from_several_threads_take_turns() {
    let gpu = Profile::Native.gpu();
    let x = Tensor::zeros(gpu, &[4], I32).unwrap();
    // Were two runs to interleave, one would overwrite what the other has added.
    let step = recorded(gpu, || x.copy_from(&(0..40).try_fold(x.clone(), |sum, _| sum.add(1))?));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..25).for_each(|_| step.run().unwrap()));
        }
    });
    assert_eq!(reals(&x), [4000.0; 4]);
}

#[test]
fn reads_waits_and_records_inside_are_refused_and_lose_nothing() {
    let gpu = Profile::Native.gpu();
    let (x, other) = (counting(gpu, &[2]), recorded(gpu, || Ok(())));
    let mask = x.gt(0).unwrap();
    let mut earlier = x.readback::<f32>().unwrap();
    let calls = || {
        let y = x.add(1)?;
        for tensor in [&x, &y] {
            assert_refused!(tensor.to_vec::<f32>(), InRecord, "to_vec: ", "Gpu::record");
            assert_refused!(tensor.flip(0)?.read_into(&mut [0f32; 2]), InRecord);
            assert_refused!(tensor.readback::<f32>(), InRecord);
            assert_refused!(block_on(tensor.flip(0)?.to_bytes_async()), InRecord);
            assert_refused!(tensor.buffers(), InRecord);
            assert_refused!(tensor.nonzero(), InRecord, "nonzero: ");
            assert_refused!(block_on(tensor.nonzero_async()), InRecord, "nonzero_async: ");
            assert_refused!(tensor.compress(0, &mask), InRecord, "compress: ");
            assert!(tensor.to_string().contains("Gpu::record"), "{tensor}");
            #[cfg(feature = "npy")]
            assert_refused!(tensor.narrow(0, 0, 0)?.save_npy("no such folder/x.npy"), InRecord);
        }
        assert_refused!(earlier.is_ready(), InRecord);
        assert_refused!(gpu.sync(), InRecord);
        assert_refused!(block_on(gpu.sync_async()), InRecord);
        assert_refused!(gpu.trim(), InRecord);
        assert_refused!(gpu.tune(), InRecord);
        assert_refused!(other.profile(), InRecord);
        assert_refused!(gpu.record(|| Ok(())), InRecord, "record: ");
        assert_refused!(x.matmul(&x.narrow(0, 0, 1)?), ShapeMismatch);
        y.mul(2)
    };
    let (step, y) = gpu.record(calls).unwrap();
    assert_eq!(step.explain().calls.len(), 2);
    assert_refused!(y.to_vec::<f32>(), NotRun, "to_vec: ", "has run");
    assert_refused!(y.add(1), NotRun);
    assert_refused!(y.buffers(), NotRun);
    let next = recorded(gpu, || add_into(&x, &y));
    assert_refused!(next.run(), NotRun, "Program::run: ");
    step.run().and_then(|()| next.run()).unwrap();
    assert_eq!((reals(&x), earlier.wait().unwrap()), (vec![2.0, 5.0], vec![0.0, 1.0]));
}

#[test]
fn after_an_error_or_a_panic_nothing_has_run() {
    let gpu = &Profile::Plain.open();
    let (x, mut escaped) = (counting(gpu, &[2]), Vec::new());
    let in_use = gpu.memory().in_use;
    let mut begin = || {
        x.write(&[7f32, 7.0])?;
        escaped.push(x.add(1)?);
        add_into(&x, 1)
    };
    assert_refused!(gpu.record(|| begin().and_then(|()| x.select(0, 2))), OutOfRange);
    let panics =
        || gpu.record(|| begin().map(|()| std::panic::resume_unwind(Box::new(())))).map(|_: (_, ())| ());
    assert!(catch_unwind(AssertUnwindSafe(panics)).is_err());
    assert_eq!((gpu.memory().in_use, reals(&x.add(1).unwrap())), (in_use, vec![1.0, 2.0]));
    for tensor in escaped {
        assert_refused!(tensor.to_bytes(), NotRun);
        assert_refused!(tensor.write(&[0f32; 2]), NotRun);
    }
}

/// The first f16 call of a device runs a self-test, which reads its result.
#[test]
fn a_self_test_inside_runs_and_is_not_recorded() {
    let gpu = &Profile::Native.open();
    let x = tensor(gpu, &[1.5; 1 << 17], &[1 << 17], F16);
    let (step, y) = gpu.record(|| x.add(1)).unwrap();
    assert_eq!(step.explain().calls.len(), 1);
    step.run().unwrap();
    assert!(reals(&y).iter().all(|&value| value == 2.5));
}

#[test]
fn a_bad_index_spoils_one_run_and_costs_no_tensor() {
    let gpu = &Profile::Lowered.open();
    let (table, cache, at) = (counting(gpu, &[3]), counting(gpu, &[3]), tensor(gpu, &[3], &[1], I32));
    let (step, [taken, apart]) =
        gpu.record(|| Ok([table.take(0, &at)?.add(1)?.mul(2)?, table.add(1)?.neg()?])).unwrap();
    let store = recorded(gpu, || Scatter::set(&cache, 0, &at, 9).run_into(&cache));
    let sum = recorded(gpu, || add_into(&table, &cache));
    for _ in 0..2 {
        step.run().unwrap();
        assert_refused!(taken.to_bytes(), Index, "take: index 3");
        assert_refused!(taken.to_bytes(), Index);
        assert_eq!(reals(&apart), [-1.0, -2.0, -3.0]);
        assert_refused!(gpu.sync(), Index);
    }
    store.run().unwrap();
    assert_eq!(reals(&at), [3.0]);
    assert_refused!(sum.run(), Index, "scatter set: index 3");
    assert_eq!([reals(&cache), reals(&table)], [[0.0, 1.0, 2.0]; 2]);

    at.write(&[2]).unwrap();
    [step, store, sum].iter().for_each(|program| program.run().unwrap());
    assert_eq!((reals(&taken), reals(&table)), (vec![6.0], vec![0.0, 2.0, 11.0]));
}

#[test]
fn a_callers_buffers_see_a_run_at_once() {
    let gpu = &Profile::Native.open();
    let theirs = buffer(gpu, 8, SHARED);
    let wrapped = Tensor::from_buffer(gpu, &theirs, 0, &[2], &[1], F32).unwrap();
    let (step, sum) = gpu.record(|| add_into(&wrapped, 1).and_then(|()| wrapped.sum(..))).unwrap();
    gpu.queue().write_buffer(&theirs, 0, bytemuck::cast_slice(&[10f32, 20.0]));
    step.run().unwrap();
    assert_eq!(read(gpu, &theirs, 2), [11.0, 21.0]);

    // An output may become the caller's after recording.
    let (double, doubled) = gpu.record(|| sum.mul(2)).unwrap();
    double.run().unwrap();
    let page = doubled.buffers().unwrap().pages.remove(0);
    step.run().and_then(|()| double.run()).unwrap();
    assert_eq!(read(gpu, &page, 1), [68.0]);

    let bystander = counting(gpu, &[2]).add(1).unwrap();
    theirs.destroy();
    assert_refused!(step.run(), WorkFailed, "Program::run: ", "destroyed");
    assert_refused!(sum.to_bytes(), WorkFailed);
    assert_eq!(reals(&bystander), [1.0, 2.0]);
    let gone = buffer(gpu, 8, BufferUsages::STORAGE);
    let wrapped = Tensor::from_buffer(gpu, &gone, 0, &[2], &[1], F32).unwrap();
    gone.destroy();
    assert_refused!(gpu.record(|| wrapped.neg()), WorkFailed, "record: ", "destroyed");

    gpu.device().destroy();
    assert_refused!(double.run(), DeviceLost);
    assert_refused!(double.profile(), DeviceLost);
    assert_refused!(gpu.record(|| Ok(())), DeviceLost);
}

#[test]
fn a_long_run_stops_where_a_callers_buffer_is_rejected() {
    let gpu = &Profile::Native.open();
    let buffers = [(); 2].map(|()| buffer(gpu, 8, SHARED));
    let [from, to] = buffers.each_ref().map(|own| Tensor::from_buffer(gpu, own, 0, &[2], &[1], F32).unwrap());
    let step = recorded(gpu, || to.copy_from(&(0..300).try_fold(from.clone(), |sum, _| sum.add(1))?));
    step.run().unwrap();
    buffers[0].destroy();
    assert_refused!(step.run(), WorkFailed, "destroyed");
    assert_eq!(reals(&to), [300.0; 2]);
}

#[test]
fn a_thousand_temporaries_take_the_memory_of_two_and_it_all_comes_back() {
    const BYTES: u64 = 4 << 12;
    let gpu = &Profile::Plain.open();
    let x = Tensor::zeros(gpu, &[1 << 12], F32).unwrap();
    // Temporaries share memory even if their handles last as long as the closure.
    let chain = || {
        let mut all = vec![x.clone()];
        for _ in 0..1000 {
            all.push(all[all.len() - 1].add(1)?);
        }
        Ok(all.remove(1000))
    };
    gpu.set_memory_budget(3 * BYTES);
    assert_refused!(gpu.record(chain), OutOfMemory, "record: ");
    assert_eq!(gpu.memory().in_use, BYTES);
    gpu.set_memory_budget(4 * BYTES);
    let (step, last) = gpu.record(chain).unwrap();
    assert_eq!((step.explain().scratch_bytes, gpu.memory().in_use), (2 * BYTES, 4 * BYTES));

    gpu.set_memory_budget(0);
    let before = (gpu.memory(), gpu.pipeline_count());
    step.run().unwrap();
    assert_eq!((gpu.memory(), gpu.pipeline_count()), before);
    drop(step);
    assert_eq!(gpu.memory().in_use, 2 * BYTES);
    gpu.set_memory_budget(4 * BYTES);
    assert_eq!(last.to_vec::<f32>().unwrap(), [1000.0; 1 << 12]);
}

#[test]
fn one_row_of_a_cache_is_one_dispatch_with_no_scratch() {
    for (gpu, dtype) in [(Profile::Native.gpu(), F16), (Profile::Plain.gpu(), F32)] {
        let cache = Tensor::zeros(gpu, &[2, 3, 5, 4], dtype).unwrap();
        let row = counting(gpu, &[2, 3, 1, 4]).cast(dtype).unwrap();
        let position = tensor(gpu, &[3], &[1], I64);
        let write = Scatter::set(&cache, 2, &position, &row);
        let step = recorded(gpu, || write.run_into(&cache));
        assert_eq!((step.explain().dispatches, step.explain().scratch_bytes), (1, 0), "{}", step.explain());
        step.run().unwrap();
        assert_eq!(reals(&cache.select(2, 3).unwrap()), reals(&row));
        assert_eq!(reals(&cache.sum(..).unwrap()), [276.0]);
    }
}

#[test]
fn explanations_have_the_calls_their_kernels_and_the_scratch() {
    let gpu = Profile::Plain.gpu();
    let x = counting(gpu, &[64, 64]);
    let product = Matmul::new(&x, &x);
    // In place it needs a temporary, and a new result is not scratch.
    assert_eq!(
        product.explain_into(&x).unwrap().scratch_bytes - product.explain().unwrap().scratch_bytes,
        4 * 64 * 64
    );
    assert!(x.expr().exp().explain().unwrap().to_string().ends_with("dispatches 1\nscratch: 0 bytes"));

    let (step, _sum) = gpu.record(|| product.run()?.cumsum(0)).unwrap();
    let explanation = step.explain();
    assert_eq!(explanation.calls[0].kernels, product.explain().unwrap().kernels);
    let text = explanation.to_string();
    let last = format!(
        "calls 2, dispatches {}, scratch {} bytes",
        explanation.dispatches, explanation.scratch_bytes
    );
    assert!(
        text.starts_with("0: matmul\n    matmul/")
            && text.contains("1: cumsum\n    scan/")
            && text.ends_with(&last),
        "{text}"
    );
}

#[test]
fn a_profile_runs_once_and_times_every_kernel() {
    let gpu = Profile::Native.gpu();
    let x = counting(gpu, &[2]);
    // More dispatches than one set of queries times.
    let step =
        recorded(gpu, || (0..2100).try_for_each(|_| add_into(&x, 1)).and_then(|()| x.cumsum(0).map(drop)));
    let outcome = step.profile();
    if !gpu.device().features().contains(wgpu::Features::TIMESTAMP_QUERY) {
        return assert!(matches!(outcome, Err(Error::NoTimestamps { .. })));
    }
    let profile = outcome.unwrap();
    assert_eq!(reals(&x), [2100.0, 2101.0]);
    assert_eq!((profile.rows[2100].call, profile.rows[2100].op), (2100, "cumsum"));
    assert!(profile.rows.iter().all(|row| !row.time.is_zero() && row.time.as_secs() < 60));
    assert!(profile.to_string().lines().nth(2101).unwrap().contains("scan/"));

    let x = counting(Profile::Plain.gpu(), &[2]);
    assert_refused!(recorded(x.gpu(), || add_into(&x, 1)).profile(), NoTimestamps, "TIMESTAMP_QUERY");
    assert_eq!(reals(&x), [0.0, 1.0]);
}

#[cfg(target_os = "linux")]
mod full {
    use super::*;

    #[test]
    #[ignore = "it reads the whole process's memory, so it must run alone"]
    fn memory_is_level_over_a_hundred_thousand_runs() {
        let resident_pages = || {
            let sizes = std::fs::read_to_string("/proc/self/statm").unwrap();
            sizes.split(' ').nth(1).unwrap().parse::<i64>().unwrap()
        };
        let gpu = &Profile::Native.open();
        let (x, at) = (counting(gpu, &[2]), tensor(gpu, &[1, 0], &[2], I32));
        let step = recorded(gpu, || x.take(0, &at)?.expr().add(1).run_into(&x));
        let after = |runs| {
            (0..runs).for_each(|_| step.run().unwrap());
            gpu.sync().unwrap();
            (gpu.memory(), resident_pages())
        };
        // The first stretch is long, so that what a process and its driver take just once is not counted.
        let (before, later) = (after(200_000), after(100_000));
        assert_eq!((later.0, reals(&x)), (before.0, vec![300_000.0, 300_001.0]));
        // A leak of 50 bytes for each run would fail this.
        assert!(later.1 - before.1 < 1000, "{before:?} and {later:?}");
    }
}
