//! Gives a group's results their buffers, and hands the group to its device.

use super::captures::Captures;
use super::dataflow::{Op, Value};
use super::entry::Entry;
use super::format::Region;
use super::kernel::{OpKind, Views};
use super::plan::{Destination, Group};
use crate::buffer::Buffer;
use crate::formula::IDENTITY;
use crate::program::{Program, Step};
use crate::{Result, View, ViewMut};
use std::rc::Rc;
use std::sync::Arc;

/// What the launch of a group needs. Its lists are empty between launches, and are kept for their capacity.
#[derive(Default)]
pub(super) struct Staging {
    /// The buffer of each result that is stored, and the values whose buffers those were.
    pub buffers: Vec<Option<Arc<Buffer>>>,
    pub donors: Vec<Rc<Value>>,
    views: Views,
    program: Program,
    captures: Captures,
}

/// A new buffer with a value's elements.
pub fn copy_of(value: &Value) -> Result<Arc<Buffer>> {
    let (copy, all) = (value.allocate()?, Region::vector(0, value.len));
    value.device.fence()?;
    value.device.copy(&ViewMut(value.view(Some(copy.clone()), &all)), &value.view(value.buffer(), &all))?;
    value.device.fence().map(|()| copy)
}

fn input_views(op: &Op) -> impl Iterator<Item = View> {
    op.regions().map(|(value, region)| value.view(value.buffer(), region))
}

impl Staging {
    /// Leaves the buffers of the results for the launcher. `false` if the group's kernel is not to be had.
    pub fn launch(&mut self, group: &Group) -> Result<bool> {
        self.place(group)?;
        let Self { buffers, views, program, captures, .. } = self;
        captures.launch(group, buffers, || {
            let outcome = match group.members.len() {
                1 => launch_alone(group.entry(0), buffers, views).map(|()| true),
                _ => launch_fused(group, buffers, views, program),
            };
            views.clear();
            program.clear();
            outcome
        })
    }

    fn place(&mut self, group: &Group) -> Result<()> {
        for (nth, member) in group.members.iter().enumerate() {
            for target in &group.entry(nth).targets {
                let buffer = match member.is_stored.then(|| group.destination(nth, target)) {
                    None => None,
                    Some(Destination::New) => Some(target.value.allocate()?),
                    Some(Destination::CopyOf(base)) => Some(copy_of(base)?),
                    Some(Destination::Reuse(donor)) => {
                        self.donors.push(donor.clone());
                        donor.buffer()
                    }
                    Some(Destination::Member(earlier)) => {
                        self.donors.push(group.entry(earlier).targets[0].value.clone());
                        self.buffers[earlier].clone()
                    }
                };
                self.buffers.push(buffer);
            }
        }
        Ok(())
    }
}

fn launch_alone(Entry { op, targets }: &Entry, buffers: &[Option<Arc<Buffer>>], views: &mut Views) -> Result<()> {
    views.reads.extend(input_views(op));
    for (output, region) in &op.writes {
        views.writes.push(ViewMut(targets[*output].value.view(buffers[*output].clone(), region)));
    }
    let fence = || if op.is_implicit { op.device.fence() } else { Ok(()) };
    fence()?;
    match &op.kind {
        OpKind::Map(formula, scalars) => op.device.map(formula, &views.writes[0], &views.reads, scalars),
        OpKind::Kernel(kernel, _) => kernel.launch(views),
    }?;
    fence()
}

fn launch_fused(
    group: &Group,
    buffers: &[Option<Arc<Buffer>>],
    views: &mut Views,
    program: &mut Program,
) -> Result<bool> {
    let first = &group.entry(0).op;
    program.len = first.len;
    program.loads.extend(group.loads.iter().map(|&(value, region)| value.view(value.buffer(), region)));
    for (nth, (member, Entry { op, targets })) in group.members.iter().zip(group.entries()).enumerate() {
        let (value, mut formula) = (&targets[0].value, &IDENTITY);
        if let OpKind::Map(own, scalars) = &op.kind {
            formula = own;
            scalars.iter().for_each(|&scalar| program.scalars.push(scalar));
        }
        program.steps.push(Step { formula, inputs: member.inputs, dtype: value.format.dtype });
        let store = |buffer| (nth as u8, ViewMut(value.view(Some(buffer), &op.writes[0].1)));
        program.stores.extend(buffers[nth].clone().into_iter().map(store));
    }
    match &first.kind {
        OpKind::Map(..) => first.device.launch_fused(program),
        OpKind::Kernel(kernel, _) => {
            views.reads.extend(input_views(first));
            kernel.launch_fused(views, program)
        }
    }
}
