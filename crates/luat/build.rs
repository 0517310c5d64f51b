fn main() {
    // Lua unloads its libraries when a state closes, but our threads and thread-locals outlive that.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
