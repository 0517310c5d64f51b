//! Where memory is.

use std::fmt;

/// Where a device's memory is, as Lua sees it. The CPU stand-in claims to be `Cuda`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Host,
    Cuda(usize),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => f.write_str("the host"),
            Self::Cuda(index) => write!(f, "GPU {}", index + 1),
        }
    }
}
