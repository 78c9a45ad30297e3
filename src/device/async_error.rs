//! Errors that a browser reports asynchronously.
//!
//! A native error scope resolves at once, but a browser's resolves from its event loop. So whatever was created
//! inside a scope keeps an [`AsyncError`], and a batch that used it does not count as finished until that resolves.

use std::sync::{Arc, OnceLock};

use futures_intrusive::sync::ManualResetEvent;

use super::fault::Fault;

/// The outcome of an error scope, which may still be pending. The default is resolved, with no fault.
#[derive(Clone, Default)]
pub(crate) struct AsyncError(Option<Arc<Outcome>>);

struct Outcome {
    fault: OnceLock<Fault>,
    resolved: ManualResetEvent,
}

impl AsyncError {
    #[cfg(target_family = "wasm")]
    pub fn from_future(fault: impl Future<Output = Option<Fault>> + 'static) -> Self {
        let outcome = Arc::new(Outcome { fault: OnceLock::new(), resolved: ManualResetEvent::new(false) });
        let error = Self(Some(outcome.clone()));
        wasm_bindgen_futures::spawn_local(async move {
            if let Some(fault) = fault.await {
                // The object may have been dropped by now, and then only the log shows this.
                log::warn!("the device reported: {fault:?}");
                outcome.fault.get_or_init(|| fault);
            }
            outcome.resolved.set();
        });
        error
    }

    pub fn is_resolved(&self) -> bool {
        self.0.as_ref().is_none_or(|outcome| outcome.resolved.is_set())
    }

    /// The fault, if one is known by now.
    pub fn fault(&self) -> Option<&Fault> {
        self.0.as_ref()?.fault.get()
    }

    /// Whether it is known by now that there was no fault.
    pub fn is_clear(&self) -> bool {
        self.is_resolved() && self.fault().is_none()
    }

    pub async fn resolved(&self) {
        if let Some(outcome) = &self.0 {
            outcome.resolved.wait().await;
        }
    }
}
