//! Decides what the next launch does. It launches nothing, so it is tested with no device.
//!
//! A group is the queue's first op and the pointwise ops that run in its kernel, each over as many elements. A result
//! is stored only if something after the group will read it, or if Lua could and it cannot be computed again.

#[cfg(test)]
mod tests;

use super::dataflow::Value;
use super::entry::{Entry, Target};
use super::format::Region;
use super::kernel::OpKind;
use crate::formula::MAX_INPUTS;
use crate::program::Input;
use arrayvec::ArrayVec;
use std::collections::VecDeque;
use std::ptr;
use std::rc::Rc;

/// Bounds on one kernel's size, and on its arguments.
const MOST_MEMBERS: usize = 24;
const MOST_LOADS: usize = 16;
const MOST_RANK: usize = 4;
/// How many other ops a member may overtake.
const MOST_OVERTAKEN: usize = 12;
// The launcher keeps the places of the members as bits.
const _: () = assert!(MOST_MEMBERS + MOST_OVERTAKEN <= u64::BITS as usize);
/// From this many elements on, a launch is cheap beside the op.
const LONG: usize = 1 << 20;
/// A result this many times smaller than a recomputable operand is a checkpoint: cheap to keep, and dear to lose.
const NARROWING: usize = 16;
/// A storage that is written in place more often than this is a state, such as weights, whose recipe would never end.
pub const MOST_DEPTH: u8 = 8;

pub struct Member<'a> {
    /// Its place in the queue.
    pub index: usize,
    entry: &'a Entry,
    /// Its first result.
    value: &'a Value,
    operands: &'a [Rc<Value>],
    pub inputs: [Input; MAX_INPUTS],
    /// Whether the op is kept as the recipe of its results.
    pub is_recipe: bool,
    pub is_stored: bool,
}

/// Where a stored result goes.
pub enum Destination<'a> {
    New,
    /// The buffer of a value that is not needed afterwards.
    Reuse(&'a Rc<Value>),
    /// A copy of one that is.
    CopyOf(&'a Rc<Value>),
    /// The buffer of an earlier member.
    Member(usize),
}

pub struct Group<'a> {
    queue: &'a VecDeque<Entry>,
    pub members: ArrayVec<Member<'a>, MOST_MEMBERS>,
    pub loads: ArrayVec<(&'a Rc<Value>, &'a Region), MOST_LOADS>,
}

/// Plans the launch of the queue's first op, alone unless it may `fuse`.
#[inline(always)]
pub fn plan(queue: &VecDeque<Entry>, fuse: bool) -> Group<'_> {
    let mut group = Group { queue, members: ArrayVec::new(), loads: ArrayVec::new() };
    group.gather(fuse);
    group
}

impl<'a> Group<'a> {
    fn gather(&mut self, fuse: bool) {
        let (queue, first) = (self.queue, &self.queue[0]);
        let leads = match &first.op.kind {
            _ if !fuse || crate::is_eager() || queue.len() == 1 || first.op.is_implicit => false,
            OpKind::Map(..) => self.admit(0, first),
            OpKind::Kernel(kernel, _) => kernel.takes_epilogue(),
        };
        if self.members.is_empty() {
            self.propose(0, first);
            self.accept();
        }
        if !leads {
            return;
        }
        let mut overtaken = 0;
        for (index, entry @ Entry { op, .. }) in (1..).zip(queue.range(1..)) {
            // An op overtakes others only to follow the group.
            let follows = || op.inputs().iter().any(|input| self.producer(input).is_some());
            let suits = op.len == first.op.len && op.is_map() && (overtaken == 0 || follows());
            overtaken += usize::from(!(suits && self.admit(index, entry)));
            if self.members.len() == MOST_MEMBERS || overtaken > MOST_OVERTAKEN {
                break;
            }
        }
        for nth in 0..self.members.len() - 1 {
            self.members[nth].is_stored = self.must_store(nth);
        }
    }

    pub fn entry(&self, nth: usize) -> &'a Entry {
        self.members[nth].entry
    }

    pub fn entries(&self) -> impl Iterator<Item = &'a Entry> {
        self.members.iter().map(|member| member.entry)
    }

    /// What a member of a fused group writes.
    fn write(&self, nth: usize) -> (&'a Target, &'a Region) {
        let entry = self.entry(nth);
        (&entry.targets[0], &entry.op.writes[0].1)
    }

    /// The member that makes a value.
    #[inline]
    pub fn producer(&self, value: &Value) -> Option<usize> {
        let nth = usize::from(value.member.get());
        self.members.get(nth).filter(|member| ptr::eq(member.value, value)).map(|_| nth)
    }

    /// How many operands of the members, a proposed one included, name a value.
    fn uses(&self, value: &Value) -> u32 {
        // Spares the search for a result that nobody reads.
        if value.pending.get() == 0 {
            return 0;
        }
        self.members.iter().map(|member| value.count_in(member.operands)).sum()
    }

    fn is_in_a_recipe(&self, value: &Value) -> bool {
        value.pending.get() > 0
            && self.members.iter().any(|member| member.is_recipe && value.count_in(member.operands) > 0)
    }

    /// Adds a member on trial, which has no inputs as yet.
    fn propose(&mut self, index: usize, entry: &'a Entry) {
        let (value, inputs) = (&*entry.targets[0].value, [Input::Sums; MAX_INPUTS]);
        self.members.push(Member {
            index,
            entry,
            value,
            operands: &entry.op.operands,
            inputs,
            is_recipe: false,
            is_stored: true,
        });
    }

    fn accept(&mut self) {
        let nth = self.members.len() - 1;
        let Member { entry, value, .. } = self.members[nth];
        self.members[nth].is_recipe = self.is_worth_a_recipe(entry);
        value.member.set(nth as u8);
    }

    fn is_worth_a_recipe(&self, Entry { op, targets }: &Entry) -> bool {
        if op.was_launched.get() {
            return true;
        }
        let bytes: usize = targets.iter().map(|target| target.value.bytes()).sum();
        if bytes < op.device.least_recomputed_bytes() || crate::is_eager() {
            return false;
        }
        let is_root = |value: &Rc<Value>| {
            !self.producer(value).map_or(value.is_recomputable.get(), |nth| self.members[nth].is_recipe)
        };
        let is_state = |target: &Target| {
            target.value.depth > MOST_DEPTH || target.value.depth > 0 && target.previous.as_ref().is_none_or(is_root)
        };
        // A recipe keeps its operands alive. That is no saving if one is as large as the results and would have been
        // freed, and it forces a copy if a later op writes one in place. An optimiser's moments read such a gradient.
        let is_burden = |value: &Rc<Value>| {
            let is_leaving = !value.is_current.get() || targets[0].value.depth > 0 && value.depth > MOST_DEPTH;
            is_leaving && (value.bytes() >= bytes || value.is_base.get()) && is_root(value)
        };
        let is_bottleneck = |value: &Rc<Value>| value.bytes() >= NARROWING * bytes && !is_root(value);
        !targets.iter().any(is_state) && !op.inputs().iter().any(|input| is_burden(input) || is_bottleneck(input))
    }

    /// Follows a region of a value back through the group's partial writes: to the member that wrote just that region,
    /// or to a value from before the group. `None` if a member wrote some of it, or in another order.
    fn trace(&self, mut value: &'a Rc<Value>, region: &Region) -> Option<Result<usize, &'a Rc<Value>>> {
        while let Some(nth) = self.producer(value) {
            let (target, written) = self.write(nth);
            if written.merges_to(region) {
                return Some(Ok(nth));
            }
            value = target.previous.as_ref().filter(|_| target.is_partial && !written.may_overlap(region))?;
        }
        Some(Err(value))
    }

    /// Whether a partial write would change an element that the group uses at another position, or that others need.
    fn clashes(&self, mut base: &'a Rc<Value>, region: &Region) -> bool {
        if self.producer(base).is_some() && base.pending.get() > self.uses(base) {
            return true;
        }
        let clashes = |other: &Region| !other.merges_to(region) && other.may_overlap(region);
        while let Some(nth) = self.producer(base) {
            match self.write(nth) {
                (Target { previous: Some(previous), is_partial: true, .. }, written) if !clashes(written) => {
                    base = previous
                }
                _ => return true,
            }
        }
        self.loads.iter().any(|&(value, loaded)| Rc::ptr_eq(value, base) && clashes(loaded)) || self.kernel_reads(base)
    }

    /// Whether the op that leads the group reads a value at positions of its own.
    fn kernel_reads(&self, value: &Rc<Value>) -> bool {
        let op = &self.queue[0].op;
        !op.is_map() && op.inputs().iter().any(|input| Rc::ptr_eq(input, value))
    }

    /// Adds a pointwise op over as many elements to the group, if it can join.
    fn admit(&mut self, index: usize, entry: &'a Entry) -> bool {
        let known = self.loads.len();
        let overtakes = index > self.members.len();
        self.propose(index, entry);
        let joins = self.connect(entry, overtakes).is_some();
        if joins {
            self.accept();
        } else {
            self.members.pop();
            self.loads.truncate(known);
        }
        joins
    }

    /// Gives the proposed member its inputs, adding the loads that it needs.
    fn connect(&mut self, Entry { op, targets }: &'a Entry, overtakes: bool) -> Option<()> {
        (!op.is_implicit && ptr::addr_eq(op.device, self.queue[0].op.device)).then_some(())?;
        // An op that overtakes others must not need them, nor change what they read.
        let (target, written) = (&targets[0], &op.writes[0].1);
        (written.rank() <= MOST_RANK && !(overtakes && target.is_partial)).then_some(())?;

        let (proposed, mut follows) = (self.members.len() - 1, false);
        for (place, (value, region)) in op.regions().enumerate() {
            let input = match self.trace(value, region)? {
                Ok(nth) => Input::Step(nth as u8),
                Err(value) if overtakes && !value.is_resident.get() => return None,
                Err(value) => Input::Load(self.load(value, region)?),
            };
            follows |= matches!(input, Input::Step(_));
            self.members[proposed].inputs[place] = input;
        }
        let fits = match &target.previous {
            Some(base) if target.is_partial => !self.clashes(base, written),
            // A long op that overwrites a member's result without reading it would only add a buffer to the kernel.
            Some(previous) => follows || op.len < LONG || self.producer(previous).is_none(),
            None => true,
        };
        (fits && (follows || !overtakes)).then_some(())
    }

    fn load(&mut self, value: &'a Rc<Value>, region: &'a Region) -> Option<u8> {
        let known = self.loads.iter().position(|load| Rc::ptr_eq(load.0, value) && load.1 == region);
        if known.is_none() {
            (self.loads.len() < MOST_LOADS && region.rank() <= MOST_RANK).then_some(())?;
            self.loads.push((value, region));
        }
        Some(known.unwrap_or(self.loads.len() - 1) as u8)
    }

    fn must_store(&self, nth: usize) -> bool {
        let Target { value, is_partial, .. } = self.write(nth).0;
        // With no history to go by, a layer's sums are taken to have no reader but their epilogue.
        let is_passing = !self.entry(nth).op.is_map() && value.expected.is_none() && !value.was_missed.get();
        let is_wanted = match self.members[nth].is_recipe {
            true => value.is_current.get() && !value.is_spent() && !is_passing,
            false => value.is_current.get() || self.is_in_a_recipe(value),
        };
        let is_read_later = |uses| uses == 0 || value.pending.get() > uses;
        *is_partial || is_wanted || is_read_later(self.uses(value))
    }

    /// For a stored result of the `nth` member.
    pub fn destination(&self, nth: usize, target: &'a Target) -> Destination<'a> {
        let (entry, mut previous) = (self.entry(nth), target.previous.as_ref());
        let written = &entry.op.writes[0].1;
        while let Some(earlier) = previous.and_then(|previous| self.producer(previous)) {
            let (Target { value, previous: before, is_partial }, region) = self.write(earlier);
            if !self.members[earlier].is_stored {
                previous = before.as_ref();
                continue;
            }
            let is_free = value.pending.get() == self.uses(value) && !self.is_in_a_recipe(value);
            let is_alike = !is_partial && region == written && value.format.dtype == target.value.format.dtype;
            return if target.is_partial || is_free && is_alike {
                Destination::Member(earlier)
            } else {
                Destination::New
            };
        }
        let Some(previous) = previous else { return Destination::New };
        let is_free = previous.can_yield(self.uses(previous))
            && (previous.is_recomputable.get() || !self.is_in_a_recipe(previous));
        if target.is_partial {
            return if is_free { Destination::Reuse(previous) } else { Destination::CopyOf(previous) };
        }
        // It may still be read, but each element only by the thread that then writes it.
        let mut reads = self.entries().flat_map(|entry| entry.op.regions()).filter(|read| Rc::ptr_eq(read.0, previous));
        let mut is_in_step = || reads.all(|(_, region)| region == written) && !self.kernel_reads(previous);
        let is_alike = (previous.len, previous.bytes()) == (target.value.len, target.value.bytes());
        let is_usable = is_free && is_alike && previous.is_resident.get() && !previous.is_current.get();
        if is_usable && (previous.pending.get() == 0 || is_in_step()) {
            Destination::Reuse(previous)
        } else {
            Destination::New
        }
    }
}
