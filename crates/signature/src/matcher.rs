//! Decides which arguments belong to which parameters.
//!
//! Matching goes left to right. An optional parameter takes an argument if it can, and gives it
//! back if the rest then fails. All tensors of a call have one kind, unless a parameter says otherwise.

use crate::{CallForm, Object, Value};
use std::fmt;
use th::{DType, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Input,
    /// A result. If the caller leaves it out, a new tensor is made.
    Out,
    /// An input that a method may leave out, to work in place on its receiver.
    This,
}

/// Which tensors or storages a parameter takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Elements {
    /// Those of the call's kind.
    Same,
    /// Those of this type, on the call's side.
    Fixed(DType),
    /// Like `Fixed`. As in cutorch, a call on a GPU also takes them from the host, or in its own type.
    Converted(DType),
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Tensor(Role, Elements),
    Storage(Elements),
    Number,
    /// One number or more.
    Numbers,
    Bool,
    Text,
    /// A `torch.LongStorage`, or else one number or more if `spread`.
    Longs {
        spread: bool,
    },
    List,
    Instance(&'static str),
    Any,
    /// Something that the call supplies, not the caller.
    Implied,
}

#[derive(Clone, Copy, Debug)]
pub struct Param {
    pub name: &'static str,
    pub ty: Type,
    pub optional: bool,
}

pub(crate) const MAX_PARAMS: usize = 32;

/// For each parameter, the start and the end of the arguments that it took.
pub(crate) type Slots = [(u32, u32); MAX_PARAMS];

/// What the arguments so far have settled.
#[derive(Clone, Copy)]
pub(crate) struct Settled {
    pub kind: Option<Kind>,
    cuda: Option<bool>,
}

impl Settled {
    pub fn new(kind: Option<Kind>) -> Self {
        Self { kind, cuda: kind.map(|kind| kind.cuda) }
    }

    #[inline]
    fn admit(self, elements: Elements, kind: Kind) -> Option<Self> {
        let side = self.cuda.is_none_or(|cuda| cuda == kind.cuda);
        match elements {
            Elements::Same => (side && self.kind.is_none_or(|known| known == kind)).then(|| Self::new(Some(kind))),
            Elements::Converted(dtype) if self.kind.is_some_and(|known| known.cuda) => {
                (dtype == kind.dtype || self.kind == Some(kind)).then_some(self)
            }
            Elements::Fixed(dtype) | Elements::Converted(dtype) => {
                (side && dtype == kind.dtype).then_some(Self { cuda: Some(kind.cuda), ..self })
            }
            Elements::Any => Some(self),
        }
    }
}

impl Type {
    /// How many of the first arguments this type takes, if any.
    #[inline]
    fn take(self, args: &[Value], settled: Settled) -> Option<(usize, Settled)> {
        let first = args.first()?;
        let fits = match self {
            Self::Tensor(_, elements) => return Some((1, settled.admit(elements, first.handle()?.kind())?)),
            Self::Storage(elements) => return Some((1, settled.admit(elements, first.storage()?.kind())?)),
            Self::Numbers | Self::Longs { spread: true } if first.number().is_some() => {
                return Some((args.iter().take_while(|arg| arg.number().is_some()).count(), settled));
            }
            Self::Longs { .. } => first.storage()?.kind() == Kind::host(DType::Long),
            Self::Number => first.number().is_some(),
            Self::Bool => matches!(first, Value::Bool(_)),
            Self::Text => matches!(first, Value::Text(_)),
            Self::List => matches!(first, Value::List(_)),
            Self::Instance(class) => matches!(first, Value::Object(Object::Shared(shared)) if shared.base == class),
            Self::Any => true,
            Self::Numbers | Self::Implied => false,
        };
        fits.then_some((1, settled))
    }
}

/// One signature against one list of arguments.
pub(crate) struct Matcher<'a> {
    pub params: &'a [Param],
    pub args: &'a [Value<'a>],
    /// Whether the receiver is the result, and `This` is optional.
    pub in_place: bool,
    pub surplus: bool,
    /// See [`CallForm::ffi`].
    pub ffi: bool,
}

pub(crate) fn is_in_place(params: &[Param], form: CallForm) -> bool {
    let has = |wanted, param: &Param| matches!(param.ty, Type::Tensor(role, _) if role == wanted);
    form.method && params.iter().any(|param| has(Role::This, param)) && has(Role::Out, &params[0])
}

impl Param {
    #[inline]
    fn may_be_absent(&self, in_place: bool) -> bool {
        match self.ty {
            Type::Tensor(Role::Out, _) => !in_place,
            Type::Tensor(Role::This, _) => in_place,
            Type::Implied | Type::Any => true,
            _ => self.optional,
        }
    }
}

impl Matcher<'_> {
    /// Binds the parameters from `first` on to the arguments from `next` on.
    pub fn bind(&self, slots: &mut Slots, first: usize, mut next: usize, mut settled: Settled) -> Option<Settled> {
        for (index, param) in self.params.iter().enumerate().skip(first) {
            let rest = &self.args[next..];
            let ty = if self.ffi && param.ty == Type::Bool { Type::Number } else { param.ty };
            let (taken, may_be_absent) = (ty.take(rest, settled), param.may_be_absent(self.in_place));
            if let Some((count, now)) = taken {
                slots[index] = (next as u32, (next + count) as u32);
                if !may_be_absent {
                    (next, settled) = (next + count, now);
                    continue;
                }
                if let bound @ Some(_) = self.bind(slots, index + 1, next + count, now) {
                    return bound;
                }
            } else if !may_be_absent {
                return None;
            }
            slots[index] = (next as u32, next as u32);
            next += usize::from(matches!(rest.first(), Some(Value::Nil)) && !matches!(param.ty, Type::Implied));
        }
        (self.surplus || self.args[next..].iter().all(|arg| matches!(arg, Value::Nil))).then_some(settled)
    }
}

/// Shows parameters as an error message lists them.
pub(crate) struct Usage<'a>(pub &'a [Param], pub CallForm);

impl fmt::Display for Usage<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let class = |elements, noun: &str| match elements {
            Elements::Same => noun.to_lowercase(),
            Elements::Fixed(dtype) | Elements::Converted(dtype) => format!("{dtype:?}{noun}"),
            Elements::Any => format!("any {}", noun.to_lowercase()),
        };
        let show = |param: &Param| {
            let ty = match param.ty {
                Type::Tensor(_, elements) => class(elements, "Tensor"),
                Type::Storage(elements) => class(elements, "Storage"),
                Type::Number => "number".into(),
                Type::Numbers => "numbers".into(),
                Type::Bool => "boolean".into(),
                Type::Text => "string".into(),
                Type::Longs { spread } => if spread { "numbers or LongStorage" } else { "LongStorage" }.into(),
                Type::List => "table".into(),
                Type::Instance(name) => name.into(),
                Type::Any => "any".into(),
                Type::Implied => return None,
            };
            let text = format!("{}: {ty}", param.name.trim_start_matches('_'));
            Some(if param.may_be_absent(is_in_place(self.0, self.1)) { format!("[{text}]") } else { text })
        };
        f.write_str(&self.0.iter().filter_map(show).collect::<Vec<_>>().join(", "))
    }
}
