//! Runs a dispatch on the calling thread, with a coroutine for each thread of a workgroup.
//!
//! Each thread runs alone until it must wait, and each subgroup until the whole workgroup must. That is as far
//! apart as a GPU may let them drift, so a missing barrier gives a wrong result in one of the two orders.

use std::arch::asm;
use std::cell::RefCell;
use std::sync::{Arc, LazyLock};

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, Yielder};

use crate::compile::Kernel;

const SUBGROUP: u32 = 32;
const STACK_BYTES: usize = 256 << 10;

/// Workgroup memory. It starts as all ones, which is NaN as a float and far out of range as an index.
#[repr(align(64))]
struct Shared(#[expect(dead_code, reason = "kernels use it through a pointer")] [u8; 32 << 10]);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Binding {
    pub address: u64,
    pub bytes: u64,
}

/// A point at which threads wait for each other.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
struct Barrier {
    line: u32,
    is_for_subgroup: bool,
}

/// What a kernel knows of the thread that runs it. `metal_stdlib.hpp` has the same struct.
#[repr(C)]
pub struct Thread<'a> {
    bindings: *const Binding,
    shared: *mut Shared,
    yielder: &'a Yielder<(), Barrier>,
    wait: extern "C" fn(&Yielder<(), Barrier>, Barrier),
    group: [u32; 3],
    index: u32,
    threads: u32,
    exchanges: u32,
}

extern "C" fn wait(yielder: &Yielder<(), Barrier>, barrier: Barrier) {
    yielder.suspend(barrier);
}

pub struct Dispatch {
    pub kernel: Arc<Kernel>,
    pub bindings: Vec<Binding>,
    pub grid: [u32; 3],
}

impl Dispatch {
    /// # Safety
    /// Its bindings must be live, and nothing else may be using them.
    pub unsafe fn run(&self) {
        thread_local!(static STACKS: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) });
        let mut stacks = STACKS.take();
        let [width, height, depth] = self.grid;
        flushing_subnormals(|| {
            for at in in_order(0, width * height * depth) {
                self.run_workgroup([at % width, at / width % height, at / width / height], &mut stacks);
            }
        });
        STACKS.set(stacks);
    }

    fn run_workgroup(&self, group: [u32; 3], stacks: &mut Vec<DefaultStack>) {
        let Kernel { threads, run_thread, .. } = *self.kernel;
        let mut memory = Shared([0xff; _]);
        let (bindings, shared) = (self.bindings.as_ptr(), &raw mut memory);
        let mut start = |index| {
            let stack =
                stacks.pop().unwrap_or_else(|| DefaultStack::new(STACK_BYTES).expect("a stack is mapped"));
            Coroutine::with_stack(stack, move |yielder, ()| {
                let mut thread =
                    Thread { bindings, shared, yielder, wait, group, index, threads, exchanges: 0 };
                // SAFETY: the memory outlives the workgroup. Keeping within it is up to the kernel, as on a GPU.
                unsafe { run_thread(&mut thread) }
            })
        };
        let mut subgroups = Vec::from_iter(in_order(0, threads.div_ceil(SUBGROUP)).map(|subgroup| {
            let first = subgroup * SUBGROUP;
            Vec::from_iter(in_order(first, SUBGROUP.min(threads - first)).map(&mut start))
        }));
        let run_subgroup = |lanes: &mut Vec<Coroutine<(), Barrier, ()>>| loop {
            let stop = self.common(lanes.iter_mut().map(|lane| lane.resume(()).as_yield()));
            if !stop.is_some_and(|barrier| barrier.is_for_subgroup) {
                break stop;
            }
        };
        while self.common(subgroups.iter_mut().map(run_subgroup)).is_some() {}
        stacks.extend(subgroups.into_iter().flatten().map(Coroutine::into_stack));
    }

    /// The barrier at which all of some threads have stopped, or `None` if all have returned.
    fn common(&self, stops: impl Iterator<Item = Option<Barrier>>) -> Option<Barrier> {
        let Kernel { label, path, .. } = &*self.kernel;
        stops.reduce(|first, other| {
            assert!(first == other, "the threads of {label} diverge: {first:?} and {other:?} in {path:?}");
            first
        })?
    }
}

/// `count` numbers from `first`, or the same in reverse if `WIDETILE_REVERSE` is set.
fn in_order(first: u32, count: u32) -> impl Iterator<Item = u32> {
    static IS_REVERSED: LazyLock<bool> = LazyLock::new(|| crate::setting("WIDETILE_REVERSE").is_some());
    let is_reversed = *IS_REVERSED;
    (0..count).map(move |at| first + if is_reversed { count - 1 - at } else { at })
}

fn flushing_subnormals(work: impl FnOnce()) {
    const FLUSH_INPUTS_AND_RESULTS: u32 = 0x8040;
    let mut usual = 0u32;
    // SAFETY: Rust assumes the usual mode for float arithmetic, and the Rust code in `work` does none.
    unsafe {
        asm!("stmxcsr [{}]", in(reg) &mut usual);
        asm!("ldmxcsr [{}]", in(reg) &(usual | FLUSH_INPUTS_AND_RESULTS));
        work();
        asm!("ldmxcsr [{}]", in(reg) &usual);
    }
}
