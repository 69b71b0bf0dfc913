fn main() {
    cxx_build::bridge("src/host/exceptions.rs").std("c++17").compile("exceptions");
    println!("cargo::rerun-if-changed=src/host/exceptions.rs");
    println!("cargo::rerun-if-changed=src/host/exceptions.h");
    println!("cargo::rustc-env=TARGET={}", std::env::var("TARGET").expect("cargo sets it"));

    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // cxx's runtime would otherwise be exported beside our ABI.
        println!("cargo::rustc-cdylib-link-arg=-Wl,--exclude-libs,ALL");
        // The dynamic loader can then run the library as a program: see src/abi/entry.rs.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-e,reactant_extra_start");
        // Plugins keep pointers to our handlers and allocator, so `dlclose` must not unmap them.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    }
}
