//! Describes a call to the op queue, which [replays](th::ops::replay) those that repeat.

use crate::args::Operand;
use crate::{Builtin, CallForm, Object, Output, Outputs, Value};
use th::ops::replay::{Description, Recall, Returned, recall};
use th::{Result, Tensor};

/// Has the effect of `body`, which makes the call.
#[inline]
pub(crate) fn call(
    builtin: &Builtin,
    form: CallForm,
    args: &[Value],
    outputs: &mut Outputs,
    body: impl FnOnce(&mut Outputs) -> Result<()>,
) -> Result<()> {
    let recalled = recall(
        |call| {
            call.add([std::ptr::from_ref(builtin).addr(), form.code().into()])?;
            describe(call, args)
        },
        |result| match result {
            Returned::Argument(position) => outputs.push(Output::Argument(position)),
            Returned::Tensor(tensor) => outputs.push(tensor.into()),
        },
    );
    match recalled {
        Recall::Replayed(outcome) => outcome,
        Recall::Unknown => body(outputs),
        Recall::Recording(recording) => {
            let headers = || args.iter().filter_map(Value::handle).map(|handle| handle.header().clone());
            let before: Vec<_> = headers().collect();
            body(outputs)?;
            let is_unchanged = headers().zip(&before).all(|(now, before)| is_same(&now, before));
            recording.finish(outputs.iter().map(returned).collect::<Option<_>>().filter(|_| is_unchanged));
            Ok(())
        }
    }
}

/// A tensor's words start with a small number, so these are the largest.
const NIL: usize = usize::MAX;
const BOOL: usize = NIL - 1;
const NUMBER: usize = NIL - 2;
const LIST: usize = NIL - 3;

fn describe<'a>(call: &mut Description<'_, 'a>, args: &'a [Value]) -> Option<()> {
    for arg in args {
        match arg {
            Value::Object(Object::Tensor(handle)) => call.add_tensor(Operand::unshared(handle)?)?,
            Value::Number(number) => call.add([NUMBER, number.to_bits() as usize])?,
            Value::Nil => call.add([NIL])?,
            Value::Bool(flag) => call.add([BOOL, (*flag).into()])?,
            Value::List(items) => call.add([LIST, items.len()]).and_then(|()| describe(call, items))?,
            _ => return None,
        }
    }
    Some(())
}

fn is_same(a: &Tensor, b: &Tensor) -> bool {
    a.is_set_to(b) || [a, b].iter().all(|x| x.storage().is_none()) && a.offset() == b.offset()
}

fn returned(output: &Output) -> Option<Returned<Tensor>> {
    match output {
        Output::Argument(position) => Some(Returned::Argument(*position)),
        Output::Object(Object::Tensor(handle)) => Operand::unshared(handle).cloned().map(Returned::Tensor),
        _ => None,
    }
}
