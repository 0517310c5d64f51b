//! JPEG, by libjpeg-turbo as MozJPEG carries it, with the settings that Torch7 used.
//!
//! The library reports an error by a call that must not return. Ours unwinds through it to [`guarded`].
#![allow(unsafe_code)]

use super::{Colours, Decoded, Decoder, Header, Raster};
use image::metadata::Orientation;
use mozjpeg_sys::*;
use std::ffi::CStr;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::{mem, ptr, slice};
use th::{Error, Result, ensure, invalid};

const EXIF_MARKER: c_int = 0xe1;
const ICC_MARKER: c_int = 0xe2;
const LONGEST_SIDE: usize = 65500;

/// The library's error manager, and what its messages have told.
#[repr(C)]
struct Reports {
    manager: jpeg_error_mgr,
    is_arithmetic: bool,
    ended_early: bool,
    damage: Option<String>,
}

impl Reports {
    fn new() -> Self {
        // SAFETY: the manager holds only numbers, pointers and optional functions, and the call fills it in.
        let mut manager = unsafe {
            let mut manager = mem::zeroed();
            jpeg_std_error(&mut manager);
            manager
        };
        manager.error_exit = Some(on_error);
        manager.emit_message = Some(on_message);
        Self { manager, is_arithmetic: false, ended_early: false, damage: None }
    }
}

fn message(common: &mut jpeg_common_struct) -> String {
    type Declared = unsafe extern "C-unwind" fn(&mut jpeg_common_struct, &[u8; 80]);
    type Actual = unsafe extern "C-unwind" fn(&mut jpeg_common_struct, *mut u8);
    let mut text = [0u8; 200];
    // SAFETY: the function writes at most JMSG_LENGTH_MAX bytes, which is 200, whatever the binding declares.
    unsafe {
        (*common.err).format_message.map(|format| mem::transmute::<Declared, Actual>(format)(common, text.as_mut_ptr()))
    };
    CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().into_owned()
}

extern "C-unwind" fn on_error(common: &mut jpeg_common_struct) {
    resume_unwind(Box::new(invalid!("{}", message(common))));
}

/// Messages are known by their text, since their numbers depend on how the library was configured.
extern "C-unwind" fn on_message(common: &mut jpeg_common_struct, level: c_int) {
    // Warnings, and the outline of the file. Higher levels are details.
    if level > 1 {
        return;
    }
    let text = message(common);
    // SAFETY: every manager here is the first field of a `Reports`.
    let reports = unsafe { &mut *common.err.cast::<Reports>() };
    reports.is_arithmetic |= text.starts_with("Start Of Frame 0xc9") || text.starts_with("Start Of Frame 0xca");
    reports.ended_early |= text.starts_with("Premature end");
    if text.starts_with("Corrupt") && !text.contains("extraneous") && !text.contains("ICC") {
        reports.damage.get_or_insert(text);
    }
}

fn guarded<T>(action: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(action))
        .unwrap_or_else(|panic| Err(*panic.downcast::<Error>().unwrap_or_else(|other| resume_unwind(other))))
}

/// A compressor or a decompressor. It stays in its box, since the library keeps pointers into it.
#[repr(C)]
struct Session<Info> {
    info: Info,
    reports: Reports,
}

impl<Info> Session<Info> {
    /// # Safety
    /// `Info` is one of the library's two structs, and `create` is its constructor.
    unsafe fn new(create: unsafe fn(*mut Info)) -> Result<Box<Self>> {
        // SAFETY: both structs start with the common fields, and zeros are valid in all of theirs.
        guarded(|| unsafe {
            let mut session = Box::new(Self { info: mem::zeroed(), reports: Reports::new() });
            (*(&raw mut session.info).cast::<jpeg_common_struct>()).err = (&raw mut session.reports).cast();
            create(&raw mut session.info);
            Ok(session)
        })
    }
}

impl<Info> Drop for Session<Info> {
    fn drop(&mut self) {
        // SAFETY: see `new`. The call is valid in any state.
        unsafe { jpeg_destroy(&mut *(&raw mut self.info).cast()) }
    }
}

type Decompressor = Session<jpeg_decompress_struct>;

pub fn open(bytes: &[u8]) -> Result<Box<dyn Decoder + '_>> {
    // SAFETY: the calls come in the documented order, and the result cannot outlive `bytes`.
    guarded(|| unsafe {
        let mut session = Decompressor::new(jpeg_create_decompress)?;
        jpeg_mem_src(&mut session.info, bytes.as_ptr(), bytes.len() as c_ulong);
        for marker in [EXIF_MARKER, ICC_MARKER] {
            jpeg_save_markers(&mut session.info, marker, 0xffff);
        }
        jpeg_read_header(&mut session.info, 1);
        Ok(session as Box<dyn Decoder>)
    })
}

impl Decompressor {
    /// What follows `name` in each saved segment that starts with it.
    fn segments(&self, name: &'static [u8]) -> impl Iterator<Item = &[u8]> {
        // SAFETY: the list and its data last until the decompression is finished or destroyed.
        let first = unsafe { self.info.marker_list.as_ref() };
        // SAFETY: the same.
        std::iter::successors(first, |marker| unsafe { marker.next.as_ref() }).filter_map(move |marker| {
            // SAFETY: the same.
            unsafe { slice::from_raw_parts(marker.data, marker.data_length as usize) }.strip_prefix(name)
        })
    }

    fn profile(&self) -> Vec<u8> {
        // Each piece starts with its number and their count.
        let mut pieces: Vec<_> =
            self.segments(b"ICC_PROFILE\0").filter_map(|piece| piece.split_at_checked(2)).collect();
        pieces.sort();
        pieces.iter().flat_map(|(_, piece)| *piece).copied().collect()
    }

    /// Whether the data that came is known to cover every pixel. A stream that stops between scans gets no other
    /// warning than that it ended, and neither does an arithmetic one that stops anywhere.
    fn is_complete(&self) -> bool {
        let (info, count) = (&self.info, self.info.num_components as usize);
        // SAFETY: both arrays have an entry for each component; the second is null unless the stream is progressive.
        let (components, missing_bits) = unsafe {
            let bits = info.coef_bits.cast::<c_int>();
            let bits = if bits.is_null() { &[] } else { slice::from_raw_parts(bits, 64 * count) };
            (slice::from_raw_parts(info.comp_info, count), bits)
        };
        !self.reports.is_arithmetic
            && components.iter().all(|component| !component.quant_table.is_null())
            && missing_bits.iter().all(|&bits| bits == 0)
    }
}

impl Decoder for Decompressor {
    fn header(&self) -> Header {
        let (height, width) = (self.info.image_height as usize, self.info.image_width as usize);
        Header { height, width, channels: self.info.num_components as usize, wide: false, keyed: false }
    }

    fn decode(mut self: Box<Self>) -> Result<Decoded> {
        let (header, colours) = (self.header(), Colours { icc_profile: self.profile(), ..Colours::default() });
        let orientation = self.segments(b"Exif\0\0").find_map(Orientation::from_exif_chunk);
        let pixels = header.pixels(|bytes| {
            // SAFETY: with the default settings, a row of the output has the header's width and channels.
            guarded(|| unsafe {
                jpeg_start_decompress(&mut self.info);
                for row in bytes.chunks_exact_mut(header.row_bytes()) {
                    jpeg_read_scanlines(&mut self.info, &mut row.as_mut_ptr(), 1);
                }
                Ok(())
            })
        })?;
        let is_cut = self.reports.ended_early && !self.is_complete();
        let damage = self.reports.damage.take().or(is_cut.then(|| "Premature end of JPEG file".into()));
        Ok(Decoded { inks: header.channels == 4, damage, ..Decoded::new(header, pixels, colours, orientation) })
    }
}

/// The library's destination manager, over a writer.
#[repr(C)]
struct Destination<'a> {
    manager: jpeg_destination_mgr,
    buffer: Vec<u8>,
    out: &'a mut dyn Write,
}

/// Writes the buffer but for its last `unused` bytes, and offers it to the library again.
fn drain(info: &mut jpeg_compress_struct, unused: impl FnOnce(&Destination) -> usize) {
    // SAFETY: every manager here is the first field of a `Destination`.
    let destination = unsafe { &mut *info.dest.cast::<Destination>() };
    let used = destination.buffer.len() - unused(destination);
    let Destination { manager, buffer, out } = destination;
    out.write_all(&buffer[..used]).unwrap_or_else(|error| resume_unwind(Box::new(Error::from(error))));
    (manager.next_output_byte, manager.free_in_buffer) = (buffer.as_mut_ptr(), buffer.len());
}

extern "C-unwind" fn on_start(info: &mut jpeg_compress_struct) {
    drain(info, |destination| destination.buffer.len());
}

extern "C-unwind" fn on_full(info: &mut jpeg_compress_struct) -> boolean {
    drain(info, |_| 0);
    1
}

extern "C-unwind" fn on_end(info: &mut jpeg_compress_struct) {
    drain(info, |destination| destination.manager.free_in_buffer);
}

pub fn encode(out: &mut dyn Write, raster: &Raster, quality: u8, subsampled: bool) -> Result<()> {
    let header @ Header { height, width, channels, .. } = raster.header();
    ensure!(height.max(width) <= LONGEST_SIDE, "a JPEG's sides are at most {LONGEST_SIDE}, got {width}x{height}");
    let manager = jpeg_destination_mgr {
        next_output_byte: ptr::null_mut(),
        free_in_buffer: 0,
        init_destination: Some(on_start),
        empty_output_buffer: Some(on_full),
        term_destination: Some(on_end),
    };
    let mut destination = Destination { manager, buffer: vec![0; 64 << 10], out };
    raster.with_bytes(|bytes| {
        // SAFETY: the calls come in the documented order, each row has the declared length, and `destination` outlives them.
        guarded(|| unsafe {
            let mut session = Session::new(jpeg_create_compress)?;
            let info = &mut session.info;
            info.dest = (&raw mut destination).cast();
            (info.image_width, info.image_height) = (width as JDIMENSION, height as JDIMENSION);
            (info.input_components, info.in_color_space) =
                if channels == 1 { (1, JCS_GRAYSCALE) } else { (3, JCS_RGB) };
            // libjpeg's own defaults, without MozJPEG's tables and searches.
            jpeg_c_set_int_param(info, JINT_COMPRESS_PROFILE, JCP_FASTEST as c_int);
            jpeg_set_defaults(info);
            jpeg_set_quality(info, quality.into(), 0);
            if !subsampled {
                ((*info.comp_info).h_samp_factor, (*info.comp_info).v_samp_factor) = (1, 1);
            }
            jpeg_start_compress(info, 1);
            if let Some(profile) = raster.profile() {
                jpeg_write_icc_profile(info, profile.as_ptr(), profile.len() as c_uint);
            }
            for row in bytes.chunks_exact(header.row_bytes()) {
                jpeg_write_scanlines(info, &row.as_ptr(), 1);
            }
            jpeg_finish_compress(info);
            Ok(())
        })
    })
}
