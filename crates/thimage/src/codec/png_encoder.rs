//! Writing PNG on all cores.
//!
//! Strips of rows are filtered and deflated side by side. Each has the bytes before it as its dictionary and ends on a
//! byte boundary, so together they are one zlib stream. Only a few strips for each thread are held at a time.

use super::{Header, Raster, png::SIGNATURE};
use std::borrow::Cow;
use std::io::Write;
use std::ops::Range;
use std::sync::OnceLock;
use th::{Result, cpu::threads};
use zlib_rs::adler32::{adler32, adler32_combine};
use zlib_rs::{Deflate, DeflateFlush, crc32::crc32};

const STRIP_BYTES: usize = 512 << 10;
const STRIPS_PER_THREAD: usize = 4;
const WINDOW_BITS: u8 = 15;
const ZLIB_HEADER: [u8; 2] = [0x78, 0x5e];

/// On photographs this level takes 0.4 of the usual one's time, for 3% more bytes.
const FAST_LEVEL: i32 = 3;
const USUAL_LEVEL: i32 = 6;
/// A strip that shrinks more than so many times is done again at a higher level, which is quick on such data and can
/// halve it.
const SECOND_TRIES: [(usize, i32); 2] = [(40, 8), (10, USUAL_LEVEL)];

struct Strip {
    deflated: Vec<u8>,
    adler: u32,
    filtered_len: usize,
}

pub fn encode(out: &mut dyn Write, raster: &Raster) -> Result<()> {
    let header @ Header { height, width, channels, wide, .. } = raster.header();
    let (sides, color_type) = ([width, height].map(|side| (side as u32).to_be_bytes()), [0, 4, 2, 6][channels - 1]);
    out.write_all(SIGNATURE)?;
    write_chunk(out, b"IHDR", &[sides.as_flattened(), &[if wide { 16 } else { 8 }, color_type, 0, 0, 0]])?;
    out.write_all(&raster.colours.png_chunks)?;
    if let Some(profile) = raster.profile() {
        let (deflated, adler) = (deflate(&[], profile, USUAL_LEVEL, true), adler32(1, profile));
        write_chunk(out, b"iCCP", &[b"ICC profile\0\0", &ZLIB_HEADER, &deflated, &adler.to_be_bytes()])?;
    }
    raster.with_bytes(|samples| write_rows(out, header, samples))?;
    write_chunk(out, b"IEND", &[])
}

fn write_chunk(out: &mut dyn Write, name: &[u8; 4], parts: &[&[u8]]) -> Result<()> {
    let body = parts.concat();
    let (len, crc) = (u32::try_from(body.len()).map_err(super::because)?, crc32(crc32(0, name), &body));
    Ok([&len.to_be_bytes(), name, &body[..], &crc.to_be_bytes()].iter().try_for_each(|part| out.write_all(part))?)
}

fn write_rows(out: &mut dyn Write, header: Header, samples: &[u8]) -> Result<()> {
    let rows = STRIP_BYTES.div_ceil(header.row_bytes());
    let strips: Vec<_> = (0..header.height).step_by(rows).map(|top| top..header.height.min(top + rows)).collect();
    let mut adler = 1;
    for wave in strips.chunks(STRIPS_PER_THREAD * threads::count()) {
        let done: Vec<_> = wave.iter().map(|_| OnceLock::new()).collect();
        threads::split(wave.len(), STRIP_BYTES, &|indices| {
            indices.for_each(|index| _ = done[index].set(compress(header, samples, wave[index].clone())));
        });
        for (rows, strip) in wave.iter().zip(done.iter().filter_map(OnceLock::get)) {
            adler = adler32_combine(adler, strip.adler, strip.filtered_len as u64);
            let opening = if rows.start == 0 { &ZLIB_HEADER[..] } else { &[] };
            let closing = if rows.end == header.height { &adler.to_be_bytes()[..] } else { &[] };
            write_chunk(out, b"IDAT", &[opening, &strip.deflated, closing])?;
        }
    }
    Ok(())
}

fn compress(header: Header, samples: &[u8], rows: Range<usize>) -> Strip {
    let line = header.row_bytes() + 1;
    let earlier = (1usize << WINDOW_BITS).div_ceil(line).min(rows.start);
    let filtered = filter(header, samples, rows.start - earlier..rows.end);
    let ((dictionary, own), is_last) = (filtered.split_at(earlier * line), rows.end == header.height);
    let mut deflated = deflate(dictionary, own, FAST_LEVEL, is_last);
    if let Some(&(_, level)) = SECOND_TRIES.iter().find(|(times, _)| deflated.len() * times < own.len()) {
        deflated = deflate(dictionary, own, level, is_last);
    }
    Strip { deflated, adler: adler32(1, own), filtered_len: own.len() }
}

fn deflate(dictionary: &[u8], data: &[u8], level: i32, is_last: bool) -> Vec<u8> {
    // The bound leaves out the empty block that a flush adds.
    let mut deflated = vec![0; zlib_rs::compress_bound(data.len()) + 16];
    let mut stream = Deflate::new(level, false, WINDOW_BITS);
    stream.set_dictionary(dictionary).expect("a new raw stream takes a dictionary");
    let start = stream.total_in();
    let flush = if is_last { DeflateFlush::Finish } else { DeflateFlush::SyncFlush };
    stream.compress(data, &mut deflated, flush).expect("a new stream takes any data");
    assert!(stream.total_in() - start == data.len() as u64 && stream.total_out() < deflated.len() as u64);
    deflated.truncate(stream.total_out() as usize);
    deflated
}

/// Each row as the number of the filter that leaves the least, and then its residuals.
fn filter(header: Header, samples: &[u8], rows: Range<usize>) -> Vec<u8> {
    let (len, step) = (header.row_bytes(), header.pixel_bytes());
    let big_endian = |index: usize| -> Cow<[u8]> {
        let row = &samples[index * len..][..len];
        let swapped = || row.as_chunks().0.iter().flat_map(|&pair| u16::from_ne_bytes(pair).to_be_bytes()).collect();
        if header.wide { swapped() } else { row.into() }
    };
    let (mut filtered, mut trials) = (Vec::with_capacity(rows.len() * (len + 1)), [(); 4].map(|()| vec![0; len]));
    let mut above = rows.start.checked_sub(1).map_or_else(|| vec![0; len].into(), big_endian);
    for row in rows.map(big_endian) {
        let costs = [
            residuals(&mut trials[0], &row, &above, step, |left, _, _| left),
            residuals(&mut trials[1], &row, &above, step, |_, up, _| up),
            residuals(&mut trials[2], &row, &above, step, |left, up, _| left.midpoint(up)),
            residuals(&mut trials[3], &row, &above, step, paeth),
        ];
        let best = (0..4).rev().min_by_key(|&index| costs[index]).unwrap_or_default();
        filtered.push(best as u8 + 1);
        filtered.extend_from_slice(&trials[best]);
        above = row;
    }
    filtered
}

/// Takes from each byte what `predict(left, up, corner)` gives. Returns the sum of the magnitudes that remain.
fn residuals(out: &mut [u8], row: &[u8], above: &[u8], step: usize, predict: impl Fn(u8, u8, u8) -> u8) -> u64 {
    let (first, rest) = out.split_at_mut(step);
    for ((out, byte), &up) in first.iter_mut().zip(row).zip(above) {
        *out = byte.wrapping_sub(predict(0, up, 0));
    }
    let neighbours = row.iter().zip(&above[step..]).zip(above);
    for ((out, byte), ((&left, &up), &corner)) in rest.iter_mut().zip(&row[step..]).zip(neighbours) {
        *out = byte.wrapping_sub(predict(left, up, corner));
    }
    // Narrow sums vectorise better.
    let sum = |piece: &[u8]| piece.iter().map(|&byte| u16::from(byte.min(byte.wrapping_neg()))).sum::<u16>();
    out.chunks(256).map(|piece| u64::from(sum(piece))).sum()
}

/// The neighbour that is nearest to `left + up - corner`.
fn paeth(left: u8, up: u8, corner: u8) -> u8 {
    let (down, across) = (i16::from(left) - i16::from(corner), i16::from(up) - i16::from(corner));
    let (from_left, from_up, from_corner) = (across.abs(), down.abs(), (down + across).abs());
    let other = if from_up <= from_corner { up } else { corner };
    if from_left <= from_up.min(from_corner) { left } else { other }
}
