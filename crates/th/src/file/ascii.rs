//! Numbers as text, the way C prints and scans them, whatever the locale.

use super::stream::{Stream, ended};
use crate::{DType, Element};
use std::fmt::Write;
use std::io::{self, BufRead};

/// More than any double needs, even written without an exponent.
const LONGEST_NUMBER: usize = 512;

/// For each value, skips white space and reads as much as makes a number. Counts them in `done`.
pub fn read<T: Element>(stream: &mut Stream, values: &mut [T], done: &mut usize) -> io::Result<()> {
    // A pipe is not asked for more than the next number needs.
    let has_number = |text: &[u8]| text.len() >= LONGEST_NUMBER || text.iter().any(u8::is_ascii_whitespace);
    while *done < values.len() {
        while stream.fill_buf()?.first().ok_or_else(ended)?.is_ascii_whitespace() {
            stream.consume(1);
        }
        let text = stream.peek(has_number)?;
        let (first, mut used) = number(text).ok_or_else(|| io::Error::other("read error: expected a number"))?;
        values[*done] = first;
        *done += 1;
        // Then those that are surely whole, without going back to the stream.
        for value in &mut values[*done..] {
            let ahead = text.get(used..used + LONGEST_NUMBER).and_then(|ahead| ahead.strip_prefix(b" "));
            let Some((next, len)) = ahead.and_then(number) else { break };
            (*value, used) = (next, used + 1 + len);
            *done += 1;
        }
        stream.consume(used);
    }
    Ok(())
}

/// The number that a text starts with, and its length.
#[inline(always)]
fn number<T: Element>(text: &[u8]) -> Option<(T, usize)> {
    match T::DTYPE {
        // Half of a saved model is its gradients, which are zeros.
        _ if text.starts_with(b"0 ") => Some((T::default(), 1)),
        DType::Double => fast_float2::parse_partial(text).ok().map(|(value, len)| (T::from_f64(value), len)),
        _ if T::IS_FLOAT => fast_float2::parse_partial::<f32, _>(text).ok().map(|(value, len)| (value.cast(), len)),
        _ => integer(text).map(|(value, len)| (T::from_i64(value), len)),
    }
}

fn integer(text: &[u8]) -> Option<(i64, usize)> {
    let sign = usize::from(matches!(text.first(), Some(b'-' | b'+')));
    let len = sign + text[sign..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    Some((std::str::from_utf8(&text[..len]).ok()?.parse().ok()?, len))
}

/// Skips one newline, if it is next. Returns false at the end of the file.
pub fn end_line(stream: &mut Stream) -> io::Result<bool> {
    let next = stream.fill_buf()?.first().copied();
    stream.consume(usize::from(next == Some(b'\n')));
    Ok(next.is_some())
}

/// Floats get enough digits to be read back exactly.
pub fn append<T: Element>(text: &mut String, value: T) {
    match T::DTYPE {
        DType::Double => general(text, value.to_f64(), 17),
        _ if T::IS_FLOAT => general(text, value.to_f64(), 9),
        _ => _ = write!(text, "{}", value.to_i64()),
    }
}

/// C's `%.{precision}g`.
fn general(text: &mut String, value: f64, precision: usize) {
    if value.is_sign_negative() {
        text.push('-');
    }
    if !value.is_finite() {
        return text.push_str(if value.is_nan() { "nan" } else { "inf" });
    }
    let scientific = format!("{:.*e}", precision - 1, value.abs());
    let (mantissa, exponent) = scientific.split_once('e').expect("the format has an exponent");
    let exponent: isize = exponent.parse().expect("the exponent is a number");
    let (first, rest) = (&mantissa[..1], &mantissa[2..]);
    let plain = (-4..precision as isize).contains(&exponent);
    if plain && exponent < 0 {
        text.extend([&"0.000"[..1 + exponent.unsigned_abs()], first, rest.trim_end_matches('0')]);
        return;
    }
    let (whole, fraction) = rest.split_at(if plain { exponent as usize } else { 0 });
    let fraction = fraction.trim_end_matches('0');
    text.extend([first, whole, if fraction.is_empty() { "" } else { "." }, fraction]);
    if !plain {
        let _ = write!(text, "e{exponent:+03}");
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn doubles_print_as_in_c() {
        for (value, expected) in [
            (0.0, "0"),
            (-0.0, "-0"),
            (100.0, "100"),
            (-2.5, "-2.5"),
            (0.1, "0.10000000000000001"),
            (0.000_122_070_312_5, "0.0001220703125"),
            (0.000_061_035_156_25, "6.103515625e-05"),
            (1e16, "10000000000000000"),
            (1e17, "1e+17"),
            (5e-324, "4.9406564584124654e-324"),
            (f64::NEG_INFINITY, "-inf"),
        ] {
            let mut text = String::new();
            super::append(&mut text, value);
            assert_eq!(text, expected);
        }
    }
}
