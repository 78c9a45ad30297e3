//! Errors that come after the call that caused them.
//!
//! Native error scopes answer at once. A browser's answer from its event loop, so whatever was made
//! inside one keeps a [`Late`], and a batch that used it is not believed until that has answered.

use std::sync::{Arc, OnceLock};

use futures_intrusive::sync::ManualResetEvent;

use super::fault::Fault;

/// The default has answered, with no fault.
#[derive(Clone, Default)]
pub(crate) struct Late(Option<Arc<Answer>>);

struct Answer {
    fault: OnceLock<Fault>,
    given: ManualResetEvent,
}

impl Late {
    #[cfg(target_family = "wasm")]
    pub fn from_future(fault: impl Future<Output = Option<Fault>> + 'static) -> Self {
        let answer = Arc::new(Answer { fault: OnceLock::new(), given: ManualResetEvent::new(false) });
        let late = Self(Some(answer.clone()));
        wasm_bindgen_futures::spawn_local(async move {
            if let Some(fault) = fault.await {
                // Nobody may be left to ask.
                log::warn!("the device reported: {fault:?}");
                answer.fault.get_or_init(|| fault);
            }
            answer.given.set();
        });
        late
    }

    pub fn has_answered(&self) -> bool {
        self.0.as_ref().is_none_or(|answer| answer.given.is_set())
    }

    /// The fault, if one is known by now.
    pub fn fault(&self) -> Option<&Fault> {
        self.0.as_ref()?.fault.get()
    }

    /// Whether it is known by now that there was no fault.
    pub fn is_clear(&self) -> bool {
        self.has_answered() && self.fault().is_none()
    }

    pub async fn answered(&self) {
        if let Some(answer) = &self.0 {
            answer.given.wait().await;
        }
    }
}
