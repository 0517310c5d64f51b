//! The `th` command: a LuaJIT that runs `th.lua` with its own real path and the command line.
//!
//! The entry point is C's, because Rust's would ignore SIGPIPE, here and in every command that a script runs.
#![no_main]
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;

const PROGRAM: &str = include_str!("th.lua");

type State = *mut c_void;

unsafe extern "C" {
    fn luaL_newstate() -> State;
    fn luaL_openlibs(lua: State);
    fn luaL_loadbuffer(lua: State, source: *const u8, length: usize, name: *const c_char) -> c_int;
    fn lua_createtable(lua: State, items: c_int, fields: c_int);
    fn lua_pushlstring(lua: State, bytes: *const u8, length: usize);
    fn lua_rawseti(lua: State, table: c_int, index: c_int);
    fn lua_pcall(lua: State, arguments: c_int, results: c_int, handler: c_int) -> c_int;
    fn lua_tointeger(lua: State, index: c_int) -> isize;
    fn lua_tolstring(lua: State, index: c_int, length: *mut usize) -> *const c_char;
    fn lua_close(lua: State);
}

/// Calls `PROGRAM` with a list of words that starts at index 0, and returns its result: the exit status.
fn run() -> Result<c_int, Box<dyn std::error::Error>> {
    let mut words = vec![std::env::current_exe()?.into_os_string()];
    words.extend(std::env::args_os().skip(1));

    // SAFETY: the state is checked for null and stays on this thread, the stack never holds more than three values,
    // and Lua copies each string. PROGRAM catches what scripts raise, so an error here is one of Lua's own strings.
    unsafe {
        let lua = luaL_newstate();
        if lua.is_null() {
            return Err("not enough memory".into());
        }
        luaL_openlibs(lua);
        let mut failure = luaL_loadbuffer(lua, PROGRAM.as_ptr(), PROGRAM.len(), c"=th".as_ptr());
        if failure == 0 {
            lua_createtable(lua, 0, 0);
            for (index, word) in (0..).zip(&words) {
                lua_pushlstring(lua, word.as_bytes().as_ptr(), word.len());
                lua_rawseti(lua, -2, index);
            }
            failure = lua_pcall(lua, 1, 1, 0);
        }
        if failure != 0 {
            return Err(CStr::from_ptr(lua_tolstring(lua, -1, std::ptr::null_mut())).to_string_lossy().into());
        }
        let status = lua_tointeger(lua, -1) as c_int;
        lua_close(lua);
        Ok(status)
    }
}

#[unsafe(no_mangle)]
extern "C" fn main() -> c_int {
    run().unwrap_or_else(|problem| {
        eprintln!("th: {problem}");
        1
    })
}
