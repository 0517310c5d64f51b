//! Element types as run-time values, and the one switch that turns them back into Rust types.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DType {
    Byte,
    Char,
    Short,
    Int,
    Long,
    Half,
    Float,
    Double,
    /// Only a memory format of floats: no Lua class has it.
    BFloat16,
}

impl DType {
    pub const ALL: [Self; 8] =
        [Self::Byte, Self::Char, Self::Short, Self::Int, Self::Long, Self::Half, Self::Float, Self::Double];

    /// Whether it is a float of 16 bits, which is computed in 32.
    pub const fn is_narrow(self) -> bool {
        matches!(self, Self::Half | Self::BFloat16)
    }

    /// Bytes in one element.
    pub const fn width(self) -> usize {
        match self {
            Self::Byte | Self::Char => 1,
            Self::Short | Self::Half | Self::BFloat16 => 2,
            Self::Int | Self::Float => 4,
            Self::Long | Self::Double => 8,
        }
    }
}

/// A set of element types that an op accepts. Half is only a storage format on the host, so only `All` has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    All,
    Numbers,
    Integers,
    Floats,
    Characters,
    Bytes,
}

impl Family {
    pub const fn contains(self, dtype: DType) -> bool {
        let float = matches!(dtype, DType::Float | DType::Double);
        let half = dtype.is_narrow();
        match self {
            Self::All => true,
            Self::Numbers => !half,
            Self::Integers => !half && !float,
            Self::Floats => float,
            Self::Characters => matches!(dtype, DType::Byte | DType::Char),
            Self::Bytes => matches!(dtype, DType::Byte),
        }
    }

    /// Whether the family has the type that a kind does its arithmetic in.
    pub const fn admits(self, kind: Kind) -> bool {
        self.contains(kind.arithmetic())
    }

    /// The error for a type outside the family.
    pub fn rejects(self, dtype: DType) -> crate::Error {
        let members: Vec<_> = DType::ALL.into_iter().filter(|&each| self.contains(each)).collect();
        crate::invalid!("not defined for {dtype:?} elements, only for {members:?}")
    }

    pub fn check(self, dtype: DType) -> crate::Result<()> {
        if self.contains(dtype) { Ok(()) } else { Err(self.rejects(dtype)) }
    }
}

/// Evaluates `$body`, a `Result`, with `$T` standing for the Rust type of `$dtype`.
/// A type outside the [`Family`] gives an error. `Stored` is `All` and bfloat16.
#[macro_export]
macro_rules! with_dtype {
    (All, $($rest:tt)+) => {
        $crate::with_dtype!(@ All [Byte u8, Char i8, Short i16, Int i32, Long i64, Half $crate::f16, Float f32, Double f64] $($rest)+)
    };
    (Stored, $($rest:tt)+) => {
        $crate::with_dtype!(@ All [Byte u8, Char i8, Short i16, Int i32, Long i64, Half $crate::f16, Float f32, Double f64, BFloat16 $crate::bf16] $($rest)+)
    };
    (Numbers, $($rest:tt)+) => {
        $crate::with_dtype!(@ Numbers [Byte u8, Char i8, Short i16, Int i32, Long i64, Float f32, Double f64] $($rest)+)
    };
    (Integers, $($rest:tt)+) => {
        $crate::with_dtype!(@ Integers [Byte u8, Char i8, Short i16, Int i32, Long i64] $($rest)+)
    };
    (Floats, $($rest:tt)+) => { $crate::with_dtype!(@ Floats [Float f32, Double f64] $($rest)+) };
    (@ $family:ident [$($name:ident $type:ty),+] $dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            $($crate::DType::$name => {
                type $T = $type;
                $body
            })+
            #[allow(unreachable_patterns)]
            other => Err($crate::Family::$family.rejects(other)),
        }
    };
}

/// What a Lua class says about a tensor or a storage: its element type, and which side it lives on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    pub dtype: DType,
    pub cuda: bool,
}

impl Kind {
    pub const fn host(dtype: DType) -> Self {
        Self { dtype, cuda: false }
    }

    /// Another element type on the same side.
    pub const fn with(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    /// The type that arithmetic is done in: a GPU widens halves.
    pub const fn arithmetic(self) -> DType {
        if self.cuda && self.dtype.is_narrow() { DType::Float } else { self.dtype }
    }

    /// The kinds of one side.
    pub fn side(cuda: bool) -> [Self; 8] {
        DType::ALL.map(|dtype| Self { dtype, cuda })
    }

    /// The kind whose tensor class is `name`.
    pub fn of_tensor_class(name: &str) -> Option<Self> {
        let stem = name.strip_suffix("Tensor")?;
        Self::side(stem.starts_with("torch.Cuda")).into_iter().find(|kind| kind.to_string() == stem)
    }
}

/// The class name without its `Tensor` or `Storage` ending.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.cuda, self.dtype) {
            (true, DType::Float) => write!(f, "torch.Cuda"),
            (true, dtype) => write!(f, "torch.Cuda{dtype:?}"),
            (false, dtype) => write!(f, "torch.{dtype:?}"),
        }
    }
}
