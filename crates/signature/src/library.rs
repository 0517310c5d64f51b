//! Named functions, each a list of signatures with their bodies.

use crate::matcher::{MAX_PARAMS, Matcher, Settled, Slots, Usage, is_in_place};
use crate::memo::{Key, Match};
use crate::{Call, Globals, Object, Output, Outputs, Param, Role, Type, Value, replay};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use th::{DType, Family, Kind, Result, invalid};

pub type Body = Box<dyn Fn(&Call, &mut Outputs) -> Result<()> + Send + Sync>;

pub struct Overload {
    pub family: Family,
    pub params: &'static [Param],
    pub body: Body,
}

/// How a function is offered to scripts.
#[derive(Clone, Copy, Default)]
pub struct CallForm {
    /// Whether the first argument is a receiver.
    pub method: bool,
    /// Whether arguments that no signature has room for are ignored, as Torch7's handwritten functions did.
    pub lenient: bool,
    /// Whether numbers stand for booleans, as they do through LuaJIT's FFI. The caller turns booleans into numbers.
    pub ffi: bool,
    /// The kind that a constructor makes.
    pub kind: Option<Kind>,
}

pub struct Builtin {
    pub name: &'static str,
    overloads: Vec<Overload>,
    reads_lists: bool,
    /// Whether it has been seen to queue an op, and so its calls are worth describing.
    queues: AtomicBool,
}

impl Builtin {
    pub fn accepts(&self, dtype: DType) -> bool {
        self.overloads.iter().any(|overload| overload.family.contains(dtype))
    }

    /// Whether any signature looks inside a table.
    pub fn reads_lists(&self) -> bool {
        self.reads_lists
    }

    /// The parameters of each signature, in words.
    pub fn usages(&self, form: CallForm) -> impl Iterator<Item = String> {
        self.overloads.iter().map(move |each| Usage(each.params, form).to_string())
    }

    /// Runs the first signature that fits.
    #[inline]
    pub fn call(&self, form: CallForm, globals: &Globals, args: &[Value], outputs: &mut Outputs) -> Result<()> {
        let run = |outputs: &mut Outputs| self.run(form, globals, args, outputs);
        if !args.first().and_then(Value::object).is_some_and(Object::is_cuda) && !self.reads_lists {
            return run(outputs);
        } else if self.queues.load(Relaxed) {
            return replay::call(self, form, args, outputs, run);
        }
        let (before, outcome) = (th::exec::queued(), run(outputs));
        if th::exec::queued() > before {
            self.queues.store(true, Relaxed);
        }
        outcome
    }

    fn run(&self, form: CallForm, globals: &Globals, args: &[Value], outputs: &mut Outputs) -> Result<()> {
        let mut memo = globals.memo.borrow_mut();
        let Match { overload, kind, slots } = memo.recall(Key::of(self, form, args), || self.find(form, args))?;
        let kind = kind.unwrap_or(globals.default_kind.get());
        (self.overloads[*overload].body)(&Call { globals, kind, args, slots }, outputs)
    }

    /// A record of the arguments under the names of the parameters that take them. A run of numbers is a list.
    pub fn name_arguments(&self, form: CallForm, args: &[Value]) -> Result<Output> {
        let Match { overload, slots, .. } = self.find(form, args)?;
        let named = self.overloads[overload].params.iter().zip(slots).filter_map(|(param, (start, end))| {
            let mut taken = (start as usize..end as usize).map(Output::Argument);
            let value = match param.ty {
                Type::Tensor(Role::This, _) => taken.next().unwrap_or(Output::Argument(0)),
                Type::Numbers | Type::Longs { .. } if start < end && args[start as usize].number().is_some() => {
                    Output::List(taken.collect())
                }
                Type::Bool if form.ffi && start < end => (args[start as usize].number() != Some(0.0)).into(),
                _ => taken.next()?,
            };
            Some((param.name, value))
        });
        Ok(Output::Record(named.collect()))
    }

    #[inline(never)]
    fn find(&self, form: CallForm, args: &[Value]) -> Result<Match> {
        let mut slots = Slots::default();
        for &surplus in &[false, true][..=usize::from(form.lenient)] {
            for (overload, Overload { family, params, .. }) in self.overloads.iter().enumerate() {
                let matcher = Matcher { params, args, in_place: is_in_place(params, form), surplus, ffi: form.ffi };
                if let Some(Settled { kind, .. }) = matcher.bind(&mut slots, 0, 0, Settled::new(form.kind)) {
                    kind.map_or(Ok(()), |kind| family.check(kind.arithmetic()))?;
                    return Ok(Match { overload, kind, slots });
                }
            }
        }
        Err(self.mismatch(form, args))
    }

    #[cold]
    fn mismatch(&self, form: CallForm, args: &[Value]) -> th::Error {
        let got: Vec<_> = args.iter().map(Value::type_name).collect();
        let forms: String = self.usages(form).map(|usage| format!("\n   ({usage})")).collect();
        invalid!(
            "invalid arguments: ({})\nexpected, with all tensors of one type unless stated:{forms}",
            got.join(", ")
        )
    }
}

#[derive(Default)]
pub struct Library(Vec<Builtin>);

impl Library {
    /// Adds a signature after those that the name has already.
    pub fn add(&mut self, name: &'static str, overload: Overload) {
        let index = self.0.iter().rposition(|builtin| builtin.name == name).unwrap_or_else(|| {
            self.0.push(Builtin { name, overloads: Vec::new(), reads_lists: false, queues: false.into() });
            self.0.len() - 1
        });
        let builtin = &mut self.0[index];
        builtin.reads_lists |= overload.params.iter().any(|param| param.ty == Type::List);
        assert!(overload.params.len() <= MAX_PARAMS);
        builtin.overloads.push(overload);
    }

    pub fn builtins(&self) -> &[Builtin] {
        &self.0
    }
}

/// A `LazyLock<Library>`, from the functions that add its rows.
#[macro_export]
macro_rules! library {
    ($($define:path),+) => {
        std::sync::LazyLock::new(|| {
            let mut library = $crate::Library::default();
            $($define(&mut library);)+
            library
        })
    };
}

/// Adds rows to a [`Library`], for the element types of a family.
///
/// A row is `name(parameter: Type, other: Type = default) => body;`. The types are those of
/// [`crate::args`], and the body is a `th::Result` of [`crate::Results`].
#[macro_export]
macro_rules! define {
    ($library:expr, $family:expr; $($name:tt($($param:ident: $type:ty $(= $default:expr)?),* $(,)?) => $body:expr;)+) => {$(
        $library.add($name, $crate::Overload {
            family: $family,
            params: const { &[$($crate::Param {
                name: stringify!($param),
                ty: <$type as $crate::args::Arg>::TYPE,
                optional: <$type as $crate::args::Arg>::OPTIONAL || $crate::define!(@given $($default)?),
            }),*] },
            body: Box::new(move |_call, outputs| {
                let mut _index = 0..;
                $(let mut $param = {
                    let index = _index.next().unwrap_or_default();
                    (index, $crate::define!(@take _call, index, $type $(, $default)?))
                };)*
                let results: th::Result<_> = {
                    $(let $param = <$type as $crate::args::Arg>::lend(&mut $param.1);)*
                    $body
                };
                let results = results?;
                $(<$type as $crate::args::Arg>::finish($param.1, _call, $param.0, outputs)?;)*
                $crate::Results::append_to(results, outputs);
                Ok(())
            }),
        });
    )+};
    (@given) => { false };
    (@given $default:expr) => { true };
    (@take $call:ident, $index:ident, $type:ty) => { <$type as $crate::args::Arg>::take($call, $index)? };
    (@take $call:ident, $index:ident, $type:ty, $default:expr) => {
        if $call.taken($index).is_empty() { $default } else { $crate::define!(@take $call, $index, $type) }
    };
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::args::*;
    use th::Tensor;

    /// Calls a function that reports the lengths of its tensors and its number.
    fn call(method: bool, args: &[Value]) -> Result<Vec<f64>> {
        let mut library = Library::default();
        define! { library, Family::Floats;
            "f"(out: Out, x: This, k: f64 = 1.0, y: In) => Ok(vec![out.len() as f64, x.len() as f64, k, y.len() as f64]);
        }
        let mut outputs = Outputs::new();
        library.builtins()[0].call(
            CallForm { method, ..CallForm::default() },
            &Globals::default(),
            args,
            &mut outputs,
        )?;
        let Some(Output::List(items)) = outputs.pop() else { panic!("expected a list") };
        Ok(items.iter().map(|item| if let Output::Number(n) = item { *n } else { f64::NAN }).collect())
    }

    fn tensor(dtype: DType, len: usize) -> Value<'static> {
        Value::Object(Box::leak(Box::new(Object::from(Tensor::new(dtype, th::cpu::HOST, &[len]).unwrap()))))
    }

    #[test]
    fn one_row_serves_every_call_form() {
        let t = |len| tensor(DType::Float, len);
        assert_eq!(call(false, &[t(2), t(3)]).unwrap(), [0.0, 2.0, 1.0, 3.0]);
        assert_eq!(call(false, &[t(4), t(2), Value::Number(5.0), t(3)]).unwrap(), [4.0, 2.0, 5.0, 3.0]);
        assert_eq!(call(true, &[t(2), t(3)]).unwrap(), [2.0, 2.0, 1.0, 3.0]);
        assert_eq!(call(true, &[t(2), Value::Text(b"5"), t(3), Value::Nil]).unwrap(), [2.0, 2.0, 5.0, 3.0]);
        assert_eq!(call(true, &[t(4), t(2), t(3)]).unwrap(), [4.0, 2.0, 1.0, 3.0]);
    }

    #[test]
    fn a_mismatch_says_what_came_and_what_would_do() {
        let message = call(true, &[tensor(DType::Float, 1), tensor(DType::Double, 1)]).unwrap_err().to_string();
        assert!(message.contains("(torch.FloatTensor, torch.DoubleTensor)"), "{message}");
        assert!(message.contains("(out: tensor, [x: tensor], [k: number], y: tensor)"), "{message}");
    }

    #[test]
    fn an_input_is_left_out_only_for_a_receiver_that_is_the_result() {
        let mut library = Library::default();
        define! { library, Family::All; "f"(x: This) => Ok(x.len()); }
        let form = CallForm { method: true, ..CallForm::default() };
        let outcome = library.builtins()[0].call(form, &Globals::default(), &[], &mut Outputs::new());
        assert!(outcome.unwrap_err().to_string().contains("invalid arguments"));
    }

    #[test]
    fn a_type_outside_the_family_is_named() {
        let message = call(true, &[tensor(DType::Long, 1), tensor(DType::Long, 1)]).unwrap_err().to_string();
        assert!(message.contains("not defined for Long"), "{message}");
    }
}
