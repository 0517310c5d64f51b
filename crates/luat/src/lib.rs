//! The Lua boundary: `torch7rs.so`, with one module for each package.
//!
//! [`boundary`] is the only code that touches Lua's stack. The other modules are tables of
//! signatures whose bodies convert values and call a contract; they do no maths.

#[cfg(target_env = "gnu")]
mod allocator;
mod boundary;
mod c;
mod cudnn;
mod cutorch;
mod doctor;
mod hdf5;
mod image;
mod loadcaffe;
mod nccl;
mod nn;
mod onnx;
mod system;
mod tds;
mod threads;
mod torch;

use mlua::{Lua, Result, Table, lua_module};

#[lua_module(skip_memory_check)]
fn torch7rs_torch(lua: &Lua) -> Result<Table> {
    torch::open(lua)
}

#[lua_module(skip_memory_check)]
fn torch7rs_c(lua: &Lua) -> Result<Table> {
    boundary::functions(lua, &c::FUNCTIONS, boundary::FUNCTION)
}

#[lua_module(skip_memory_check)]
fn torch7rs_sharing(lua: &Lua) -> Result<Table> {
    boundary::functions(lua, &torch::sharing::FUNCTIONS, boundary::FUNCTION)
}

#[lua_module(skip_memory_check)]
fn torch7rs_file(lua: &Lua) -> Result<Table> {
    torch::file::open(lua)
}

#[lua_module(skip_memory_check)]
fn torch7rs_system(lua: &Lua) -> Result<Table> {
    boundary::functions(lua, &system::FUNCTIONS, boundary::LENIENT)
}

#[lua_module(skip_memory_check)]
fn torch7rs_signatures(lua: &Lua) -> Result<mlua::Function> {
    boundary::signatures(lua)
}

#[lua_module(skip_memory_check)]
fn torch7rs_threads(lua: &Lua) -> Result<Table> {
    boundary::functions(lua, &threads::FUNCTIONS, boundary::FUNCTION)
}

#[lua_module(skip_memory_check)]
fn torch7rs_tds(lua: &Lua) -> Result<Table> {
    tds::open(lua)
}

#[lua_module(skip_memory_check)]
fn torch7rs_hdf5(lua: &Lua) -> Result<Table> {
    boundary::functions(lua, &hdf5::FUNCTIONS, boundary::FUNCTION)
}

#[lua_module(skip_memory_check)]
fn torch7rs_image(lua: &Lua) -> Result<Table> {
    boundary::functions(lua, &image::FUNCTIONS, boundary::FUNCTION)
}

#[lua_module(skip_memory_check)]
fn torch7rs_loadcaffe(lua: &Lua) -> Result<Table> {
    boundary::functions(lua, &loadcaffe::FUNCTIONS, boundary::FUNCTION)
}

#[lua_module(skip_memory_check)]
fn torch7rs_nn(lua: &Lua) -> Result<Table> {
    let functions = |library| boundary::functions(lua, library, boundary::FFI);
    lua.create_table_from([("THNN", functions(&nn::THNN)?), ("internal", functions(&nn::INTERNAL)?)])
}

#[lua_module(skip_memory_check)]
fn torch7rs_onnx(lua: &Lua) -> Result<Table> {
    let functions = boundary::functions(lua, &onnx::FUNCTIONS, boundary::FUNCTION)?;
    functions.raw_set("setTracer", boundary::tracer_setter(lua)?)?;
    Ok(functions)
}

#[lua_module(skip_memory_check)]
fn torch7rs_cutorch(lua: &Lua) -> Result<Table> {
    cutorch::open(lua)
}

#[lua_module(skip_memory_check)]
fn torch7rs_cudnn(lua: &Lua) -> Result<Table> {
    cudnn::open(lua)
}

#[lua_module(skip_memory_check)]
fn torch7rs_nccl(lua: &Lua) -> Result<Table> {
    nccl::open(lua)
}

#[lua_module(skip_memory_check)]
fn torch7rs_doctor(lua: &Lua) -> Result<Table> {
    boundary::functions(lua, &doctor::FUNCTIONS, boundary::LENIENT)
}
