//! The buffers that a caller holds too.
//!
//! One buffer has one storage, however often it is wrapped, so that ops can see when their operands
//! share memory.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use super::Storage;
use super::storage::Health;

#[derive(Default)]
pub(super) struct Loans(HashMap<wgpu::Buffer, Loan>);

struct Loan {
    /// One page of a larger storage shares that storage's fate.
    health: Health,
    /// The storage that is this buffer and no other.
    alone: Weak<Storage>,
    storages: usize,
}

impl Loans {
    pub fn storage_of(&self, buffer: &wgpu::Buffer) -> Option<Arc<Storage>> {
        self.0.get(buffer)?.alone.upgrade()
    }

    pub fn health_of(&self, buffer: &wgpu::Buffer) -> Option<Health> {
        self.0.get(buffer).map(|loan| loan.health.clone())
    }

    pub fn add(&mut self, storage: &Arc<Storage>) {
        for page in &storage.pages {
            let first = || Loan { health: storage.health.clone(), alone: Weak::new(), storages: 0 };
            let loan = self.0.entry(page.buffer.clone()).or_insert_with(first);
            loan.storages += 1;
            if storage.pages.len() == 1 {
                loan.alone = Arc::downgrade(storage);
            }
        }
    }

    pub fn remove(&mut self, storage: &Storage) {
        for page in &storage.pages {
            match self.0.get_mut(&page.buffer) {
                Some(loan) if loan.storages > 1 => loan.storages -= 1,
                _ => drop(self.0.remove(&page.buffer)),
            }
        }
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.0.len()
    }
}
