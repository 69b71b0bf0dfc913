fn main() {
    const GLUE: &str = "src/binary/glue.cc";
    println!("cargo::rerun-if-changed={GLUE}");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        let mut build = cc::Build::new();
        build.cpp(true).std("c++17").warnings_into_errors(true).file(GLUE).compile("jaxlib_glue");
    }
}
