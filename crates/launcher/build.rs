//! Builds LuaJIT as Torch7 shipped it, and exports its API from `th` for the native modules that scripts load.

fn main() {
    let luajit = luajit_src::Build::new().lua52compat(true).build();
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-search=native={}", luajit.lib_dir().display());
    for library in luajit.libs() {
        println!("cargo::rustc-link-lib=static:+whole-archive={library}");
    }
    println!("cargo::rustc-link-arg-bins=-Wl,--export-dynamic-symbol=lua*");
}
