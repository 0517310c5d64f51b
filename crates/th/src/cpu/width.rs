//! Ops that only move elements are compiled once for each width.

/// Evaluates `$body` with `$T` standing for an integer as wide as `$dtype`.
macro_rules! with_width {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_width!(@ $dtype, $T => $body, 1 u8, 2 i16, 4 i32)
    };
    (@ $dtype:expr, $T:ident => $body:expr, $($width:literal $type:ty),+) => {
        match $dtype.width() {
            $($width => { type $T = $type; $body })+
            _ => { type $T = i64; $body }
        }
    };
}
pub(crate) use with_width;
