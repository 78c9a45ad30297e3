//! The buffers that a caller holds too.
//!
//! One buffer has one storage, however often it is wrapped, so that ops can see when their operands
//! share memory.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use super::health::Health;
use super::page::Page;

/// `S` is the storage.
pub(crate) struct Loans<S>(HashMap<wgpu::Buffer, Loan<S>>);

struct Loan<S> {
    /// One page of a larger storage shares that storage's fate.
    health: Health,
    /// The storage that is this buffer and no other.
    alone: Weak<S>,
    storages: usize,
}

impl<S> Default for Loans<S> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<S> Loans<S> {
    pub fn storage_of(&self, buffer: &wgpu::Buffer) -> Option<Arc<S>> {
        self.0.get(buffer)?.alone.upgrade()
    }

    pub fn health_of(&self, buffer: &wgpu::Buffer) -> Option<Health> {
        self.0.get(buffer).map(|loan| loan.health.clone())
    }

    pub fn add(&mut self, storage: &Arc<S>, pages: &[Arc<Page>], health: &Health) {
        for page in pages {
            let first = || Loan { health: health.clone(), alone: Weak::new(), storages: 0 };
            let loan = self.0.entry(page.buffer.clone()).or_insert_with(first);
            loan.storages += 1;
            if pages.len() == 1 {
                loan.alone = Arc::downgrade(storage);
            }
        }
    }

    pub fn remove(&mut self, pages: &[Arc<Page>]) {
        for page in pages {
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
