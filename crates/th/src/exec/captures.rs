//! Replays the kernel launches of a group that comes back with the same operations on the same addresses.
//!
//! The [device captures](crate::Backend::capture) its launches, and checks what they need of it. What they need of the
//! packed-weight cache is checked here.

use super::plan::Group;
use super::repeats::{Key, Repeats, Sighting};
use crate::buffer::{Buffer, PackedKey};
use crate::device::Capture;
use crate::program::Input;
use crate::{Result, context};
use std::cell::Cell;
use std::sync::{Arc, Weak};

/// A launch's use of the packed-weight cache.
pub(crate) enum PackedUse {
    /// It read a copy, which lives until its weights are written.
    Kept(Weak<Buffer>),
    /// It was the first to pack the weights, in the buffer at this address.
    First(usize, PackedKey),
}

thread_local! {
    /// Those of the launch that is being captured.
    static PACKED_USES: Cell<Option<Vec<PackedUse>>> = const { Cell::new(None) };
}

/// `None` is for a use that will not be repeated.
#[inline]
pub(crate) fn note_packed(make: impl FnOnce() -> Option<PackedUse>) {
    if let Some(mut uses) = PACKED_USES.take()
        && let Some(used) = make()
    {
        uses.push(used);
        PACKED_USES.set(Some(uses));
    }
}

struct Captured {
    launches: Box<dyn Capture>,
    packed: Vec<PackedUse>,
}

impl Captured {
    /// `false` if things are not as they were, and nothing was done.
    #[allow(unsafe_code)]
    fn replay(&self, group: &Group) -> Result<bool> {
        let buffer = |address| group.entry(0).op.operands().find(|value| value.address() == address)?.buffer();
        let holds = |used: &PackedUse| match used {
            PackedUse::Kept(copy) => copy.strong_count() > 0,
            PackedUse::First(address, key) => buffer(*address).is_some_and(|buffer| buffer.packed.get(key).is_none()),
        };
        // SAFETY: the key has each operand's address and its operation, and so its size. The packed copies are alive.
        let is_replayed = self.packed.iter().all(holds) && unsafe { self.launches.replay() }?;
        for used in self.packed.iter().filter(|_| is_replayed) {
            if let PackedUse::First(address, key) = used {
                buffer(*address).iter().for_each(|buffer| buffer.packed.insert(key.clone(), None));
            }
        }
        Ok(is_replayed)
    }
}

#[derive(Default)]
pub(super) struct Captures {
    known: Repeats<Captured>,
    key: Key,
}

impl Captures {
    /// Does what `launch` would for a group whose results go to `buffers`.
    #[inline]
    pub fn launch(
        &mut self,
        group: &Group,
        buffers: &[Option<Arc<Buffer>>],
        mut launch: impl FnMut() -> Result<bool>,
    ) -> Result<bool> {
        match self.describe(group, buffers).map_or(Sighting::Other, |()| self.known.sight(self.key.words())) {
            Sighting::Other => return launch(),
            Sighting::Known(captured) if captured.replay(group)? => return Ok(true),
            _ => {}
        }
        let mut outcome = Ok(false);
        PACKED_USES.set(Some(Vec::new()));
        let launches = group.entry(0).op.device.capture(&mut || outcome = launch());
        if let (Some(packed), Some(launches), Ok(true)) = (PACKED_USES.take(), launches, &outcome) {
            self.known.insert(self.key.words(), Captured { launches, packed });
        }
        outcome
    }

    /// Writes the key, if every operation is one that repeats.
    #[inline]
    fn describe(&mut self, group: &Group, buffers: &[Option<Arc<Buffer>>]) -> Option<()> {
        let (key, first) = (&mut self.key, &group.entry(0).op);
        key.clear();
        key.add([context::stream(), group.members.len()])?;
        for (member, entry) in group.members.iter().zip(group.entries()) {
            key.add([entry.op.serial.get()?.get(), Input::encode(0, &member.inputs)])?;
        }
        first.inputs().iter().try_for_each(|value| key.add([value.address()]))?;
        group.loads.iter().try_for_each(|(value, _)| key.add([value.address()]))?;
        buffers.iter().try_for_each(|buffer| key.add([buffer.as_ref().map_or(0, |buffer| buffer.address)]))
    }
}
