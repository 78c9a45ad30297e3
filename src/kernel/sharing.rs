//! Lets several operands in one buffer take one binding, so that a kernel can have more operands than bindings.
//!
//! Sharing is part of a variant, so only places that ask for it share. Those are a formula's inputs where they would
//! not fit otherwise, and the values that the parts of a cut formula hand on.

use smallvec::SmallVec;

use super::place::Place;
use super::steps::MAX_INPUTS;
use crate::device::Profile;
use crate::layout::Domain;
use crate::plan::Window;

/// The bindings that may take more operands. Planners count with it, and the recorder binds by it.
#[derive(Default)]
pub(crate) struct SharedBindings(SmallVec<[SharedBinding; 2]>);

struct SharedBinding {
    buffer: u32,
    /// The window that holds all its operands.
    window: Window,
    /// The first of them.
    owner: usize,
}

impl SharedBindings {
    /// The operand whose binding this `operand` of `domain` would use. That is itself, if it needs a new one.
    pub fn plan(&mut self, profile: &Profile, place: Place, domain: &Domain, operand: usize) -> usize {
        match place.paged_space(profile).window_of(place.reach(domain, operand)) {
            Some(window) if place.shares_binding => self.join(profile, place, &window, operand),
            _ => operand,
        }
    }

    /// [`Self::plan`], for an operand that asks to share and whose window is known.
    pub(super) fn join(&mut self, profile: &Profile, place: Place, window: &Window, operand: usize) -> usize {
        // A table may have thousands of windows, and no kernel has more bindings than this.
        let recent = self.0.iter_mut().rev().take(MAX_INPUTS + 2);
        for shared in recent.filter(|it| (it.buffer, it.window.page) == (place.buffer, window.page)) {
            let bytes = &mut shared.window.bytes;
            let both = bytes.start.min(window.bytes.start)..bytes.end.max(window.bytes.end);
            if both.end - both.start <= profile.window {
                *bytes = both;
                return shared.owner;
            }
        }
        self.0.push(SharedBinding { buffer: place.buffer, window: window.clone(), owner: operand });
        operand
    }

    /// Each binding's first operand, and the window that holds them all.
    pub(super) fn windows(&self) -> impl Iterator<Item = (usize, &Window)> {
        self.0.iter().map(|shared| (shared.owner, &shared.window))
    }
}
