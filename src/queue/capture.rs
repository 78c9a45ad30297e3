//! Inside `Gpu::record`, this thread's calls are gathered here and not queued.
//!
//! A tensor that is made meanwhile has no pages, and the capture holds it only weakly. So when recording ends, those
//! that the caller still holds are the program's outputs, and the rest are its temporaries.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use smallvec::SmallVec;

use super::call::{Call, Output};
use super::engine::Engine;
use crate::kernel::{Pipeline, Recording};
use crate::memory::Storage;
use crate::plan::Buffer;
use crate::{Error, Result};

thread_local! {
    /// It has no destructor, since calls may come from other thread-locals' destructors. `record` always empties it.
    static CAPTURE: ManuallyDrop<RefCell<Option<Capture>>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

/// Some memory that a program's calls read or write.
#[derive(Clone)]
pub(super) enum Value {
    /// A tensor from outside, or an output.
    Kept(Arc<Storage>),
    /// A tensor that was made inside, or an op's own scratch, which has no storage at all.
    Temporary { bytes: u64, storage: Weak<Storage> },
}

impl Value {
    pub fn kept(&self) -> Option<&Arc<Storage>> {
        if let Self::Kept(storage) = self { Some(storage) } else { None }
    }
}

/// One call of a program. Each index is into the program's values.
#[derive(Clone)]
pub(crate) struct CapturedCall {
    pub op: &'static str,
    /// It holds no storage: `values` stands in for those.
    pub recording: Arc<Recording>,
    pub(super) pipelines: SmallVec<[Arc<Pipeline>; 2]>,
    /// The value behind each of the recording's buffers, but for reports and unused scratch.
    pub(super) values: SmallVec<[Option<usize>; 4]>,
    /// The values that it writes whole, so that no earlier fault stays with them.
    pub(super) renewed: SmallVec<[usize; 2]>,
    /// The values that existed before it, and that it writes into.
    pub(super) targets: SmallVec<[usize; 2]>,
}

pub(super) struct Capture {
    engine: *const Engine,
    pub calls: Vec<CapturedCall>,
    pub values: Vec<Value>,
    /// The value of each storage. Even a weak reference keeps an address from being used again.
    index: HashMap<*const Storage, usize>,
}

/// When it is dropped, this thread's capture becomes what it was before.
pub(crate) struct Restore(Option<Capture>);

impl Drop for Restore {
    fn drop(&mut self) {
        drop(swap(self.0.take()));
    }
}

fn swap(capture: Option<Capture>) -> Option<Capture> {
    CAPTURE.with(|own| own.replace(capture))
}

impl Engine {
    /// Whether this thread is inside this device's `record`.
    pub fn is_recording(&self) -> bool {
        CAPTURE.with(|capture| capture.borrow().as_ref().is_some_and(|own| std::ptr::eq(own.engine, self)))
    }

    /// Refuses a call that reads or waits.
    pub fn check_not_recording(&self, op: &'static str) -> Result<()> {
        if self.is_recording() { Err(Error::InRecord { op }) } else { Ok(()) }
    }

    /// If this thread is recording, its calls run as usual until the result is dropped.
    pub fn pause_recording(&self) -> Option<Restore> {
        self.is_recording().then(|| Restore(swap(None)))
    }
}

impl Call<'_> {
    /// Gathers the calls that `calls` makes.
    pub(super) fn capture<T>(&self, calls: impl FnOnce() -> Result<T>) -> Result<(Capture, T)> {
        self.engine.device.check_usable(self.op)?;
        if CAPTURE.with(|capture| capture.borrow().is_some()) {
            return Err(Error::InRecord { op: self.op });
        }
        let (captured, values, index) = Default::default();
        let _restore = Restore(swap(Some(Capture { engine: self.engine, calls: captured, values, index })));
        let result = calls()?;
        Ok((swap(None).ok_or_else(|| self.lost_capture())?, result))
    }

    pub(super) fn deferred_storage(&self, bytes: u64) -> Result<Arc<Storage>> {
        let storage = Storage::deferred(&self.engine.memory, bytes);
        self.with_capture(|capture| {
            let value = capture.push(Value::Temporary { bytes, storage: Arc::downgrade(&storage) });
            capture.index.insert(Arc::as_ptr(&storage), value);
            Ok(storage)
        })
    }

    /// Adds this call to the program that is being recorded, in place of [`Self::writing`] and [`Self::run`].
    pub fn add_to_program(
        &self,
        mut recording: Recording,
        pipelines: SmallVec<[Arc<Pipeline>; 2]>,
        outputs: &[Output],
    ) -> Result<()> {
        self.with_capture(|capture| {
            let (mut values, mut renewed, mut targets) = (SmallVec::new(), SmallVec::new(), SmallVec::new());
            for output in outputs {
                let value = capture.value_of(output.storage(), self.op)?;
                renewed.extend(output.is_whole().then_some(value));
                targets.extend(matches!(output, Output::Target { .. }).then_some(value));
            }
            let (slots, first_slot) = (recording.scratch_slots(), capture.values.len());
            renewed.extend(
                slots
                    .sizes
                    .iter()
                    .map(|&bytes| capture.push(Value::Temporary { bytes, storage: Weak::new() })),
            );
            for (index, buffer) in recording.buffers.iter_mut().enumerate() {
                if let Buffer::Given(storage) = buffer {
                    values.push(Some(capture.value_of(storage, self.op)?));
                    *buffer = Buffer::Scratch(storage.bytes);
                } else {
                    values.push(slots.of_buffer(index).map(|slot| first_slot + slot));
                }
            }
            let recording = Arc::new(recording);
            capture.calls.push(CapturedCall { op: self.op, recording, pipelines, values, renewed, targets });
            Ok(())
        })
    }

    /// Adds the `calls` of another program, which has these `values`. Its temporaries become this one's.
    pub(super) fn add_all_to_program(&self, calls: &[CapturedCall], values: &[Value]) -> Result<()> {
        self.with_capture(|capture| {
            let adopt = |value: &Value| match value {
                Value::Kept(storage) => capture.value_of(storage, self.op),
                temporary => Ok(capture.push(temporary.clone())),
            };
            let adopted = values.iter().map(adopt).collect::<Result<Vec<_>>>()?;
            for mut call in calls.iter().cloned() {
                let indices =
                    call.values.iter_mut().flatten().chain(&mut call.renewed).chain(&mut call.targets);
                indices.for_each(|value| *value = adopted[*value]);
                capture.calls.push(call);
            }
            Ok(())
        })
    }

    fn with_capture<T>(&self, work: impl FnOnce(&mut Capture) -> Result<T>) -> Result<T> {
        CAPTURE.with(|capture| work(capture.borrow_mut().as_mut().ok_or_else(|| self.lost_capture())?))
    }

    fn lost_capture(&self) -> Error {
        Error::Internal { op: self.op, invariant: "a capture lasts until its `record` returns" }
    }
}

impl Capture {
    fn push(&mut self, value: Value) -> usize {
        self.values.push(value);
        self.values.len() - 1
    }

    fn value_of(&mut self, storage: &Arc<Storage>, op: &'static str) -> Result<usize> {
        if let Some(&known) = self.index.get(&Arc::as_ptr(storage)) {
            return Ok(known);
        }
        // It is from a `record` that failed, or that another thread is still in.
        if storage.is_deferred() {
            return Err(Error::NotRun { op });
        }
        let value = self.push(Value::Kept(storage.clone()));
        self.index.insert(Arc::as_ptr(storage), value);
        Ok(value)
    }
}
