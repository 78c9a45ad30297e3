//! Locking that cannot fail.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Poisoning is ignored: drops take these locks, and must not panic in turn.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
