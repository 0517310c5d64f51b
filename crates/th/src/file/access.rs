//! The modes that a file is opened in.

use crate::{Result, ensure};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Access {
    pub read: bool,
    pub write: bool,
}

impl Access {
    pub const READ: Self = Self { read: true, write: false };
    pub const WRITE: Self = Self { read: false, write: true };

    pub fn named(mode: &str) -> Result<Self> {
        ensure!(matches!(mode, "r" | "w" | "rw"), "invalid file mode '{mode}', expected 'r', 'w' or 'rw'");
        Ok(Self { read: mode != "w", write: mode != "r" })
    }
}
