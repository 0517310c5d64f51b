//! Builds LuaJIT as Torch7 shipped it, and exports its API from `th` for the native modules that scripts load.

fn main() {
    // Without this, Ctrl-C could not stop a loop that has been compiled.
    let flags = std::env::var("CFLAGS").unwrap_or_default() + " -DLUAJIT_ENABLE_CHECKHOOK";
    #[allow(unsafe_code)]
    // SAFETY: no other thread is running.
    unsafe {
        std::env::set_var("CFLAGS", flags)
    };
    let luajit = luajit_src::Build::new().lua52compat(true).build();
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-search=native={}", luajit.lib_dir().display());
    for library in luajit.libs() {
        println!("cargo::rustc-link-lib=static:+whole-archive={library}");
    }
    // A list, since --export-dynamic-symbol takes a pattern only from binutils 2.35 on.
    let exports = std::env::var("OUT_DIR").expect("Cargo sets it") + "/exports";
    std::fs::write(&exports, "{ lua*; };").expect("the build folder can be written");
    println!("cargo::rustc-link-arg-bins=-Wl,--dynamic-list={exports}");
    println!("cargo::rustc-link-arg-bins=-Wl,--wrap=dlclose");
}
