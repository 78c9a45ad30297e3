//! Sharing memory among buffers by their lifetimes: within one op, and across the calls of a program.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

/// A buffer does not reuse a scratch slot of more than this many times its size, which a larger buffer may need.
const MAX_SLOT_RATIO: u64 = 4;

/// A buffer of `bytes` that is needed from step `first` to step `last`.
#[derive(Clone, Copy)]
pub(crate) struct Lifetime {
    pub bytes: u64,
    pub first: usize,
    pub last: usize,
}

/// Where the scratch lies. Buffers that are never needed at once share a slot.
#[derive(Default)]
pub(crate) struct ScratchSlots {
    /// The bytes of each slot.
    pub sizes: Vec<u64>,
    of_buffer: Vec<Option<usize>>,
}

impl ScratchSlots {
    /// Gives each buffer that has a lifetime the smallest idle slot that holds it, or else enlarges the largest idle one.
    pub fn assign(lifetimes: &[Option<Lifetime>]) -> Self {
        let mut buffers =
            Vec::from_iter((0..).zip(lifetimes).filter_map(|(buffer, &own)| Some((buffer, own?))));
        buffers.sort_by_key(|(_, lifetime)| lifetime.first);
        let mut slots = Self { sizes: Vec::new(), of_buffer: vec![None; lifetimes.len()] };
        // The idle slots by their sizes, and the others by their last steps.
        let (mut idle, mut busy) = (BTreeSet::new(), BinaryHeap::<Reverse<(usize, usize)>>::new());
        for (buffer, Lifetime { bytes, first, last }) in buffers {
            while let Some(&Reverse((_, slot))) = busy.peek().filter(|Reverse((until, _))| *until < first) {
                idle.insert((slots.sizes[slot], slot));
                busy.pop();
            }
            let larger = idle.range((bytes, 0)..).next().filter(|(size, _)| size / MAX_SLOT_RATIO <= bytes);
            let best = larger.or_else(|| idle.range(..(bytes, 0)).next_back()).copied();
            let (size, slot) = best.unwrap_or((0, slots.sizes.len()));
            idle.remove(&(size, slot));
            slots.sizes.resize(slots.sizes.len().max(slot + 1), 0);
            (slots.sizes[slot], slots.of_buffer[buffer]) = (size.max(bytes), Some(slot));
            busy.push(Reverse((last, slot)));
        }
        slots
    }

    /// The slot of a buffer, if it is scratch that is used.
    pub fn of_buffer(&self, buffer: usize) -> Option<usize> {
        *self.of_buffer.get(buffer)?
    }

    pub fn bytes(&self) -> u64 {
        self.sizes.iter().sum()
    }
}
