//! Preparing, checking and attaching.

use std::fs::File;
use std::os::unix::fs::FileExt;

use object::{Object, ObjectSymbol};
use proptest::prelude::*;

use super::*;
use crate::index::{Elf, Index};

pub static BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| std::fs::read(library()).unwrap());

/// A copy that has the library's ends and index, and a hole between them.
fn hollow_copy() -> tempfile::NamedTempFile {
    let (copy, tail) = (tempfile::NamedTempFile::new().unwrap(), BYTES.len() - (1 << 20));
    copy.as_file().write_all_at(&BYTES[..1 << 20], 0).unwrap();
    copy.as_file().write_all_at(&BYTES[tail..], tail as u64).unwrap();
    copy
}

#[test]
fn each_symbol_is_in_the_binary_once_and_where_the_index_says() {
    let resolved = Index::resolve(&Elf::parse(&BYTES).unwrap()).unwrap();
    assert_eq!(resolved, crate::check(&library()).unwrap().index);
}

#[test]
fn it_needs_no_python_and_has_its_own_soname() {
    let elf = Elf::parse(&BYTES).unwrap();
    let python: Vec<_> = elf
        .dynamic_symbols()
        .filter(|symbol| symbol.name().unwrap().trim_start_matches('_').starts_with("Py"))
        .collect();
    assert!(python.len() > 100 && python.iter().all(ObjectSymbol::is_weak));
    LazyLock::force(&SETUP);
    let find = |name: &std::ffi::CStr| unsafe {
        libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD)
    };
    assert!(find(c"libjax_common.so").is_null() && !find(c"libreactant_x.so").is_null());
}

#[test]
fn other_files_are_refused() {
    let size = pin::BUILD.library_size;
    let change = |change: &dyn Fn(&File) -> std::io::Result<()>| {
        let copy = hollow_copy();
        change(copy.as_file()).unwrap();
        crate::check(copy.path())
    };
    assert!(change(&|_| Ok(())).is_ok());
    assert_fails(change(&|file| file.write_all_at(b"?", 999)), 9, "not an installed copy");
    assert_fails(change(&|file| file.write_all_at(b"?", size - 9)), 9, "not an installed copy");
    assert_fails(change(&|file| file.set_len(size - 1)), 9, "not an installed copy");
    assert_fails(change(&|file| file.set_len(size)), 9, "install it again");
    assert_fails(change(&|file| file.write_all_at(b"?", size + 9)), 9, "install it again");
    assert_fails(crate::check("/nonexistent".as_ref()), 5, "No such file");
    assert_fails(crate::prepare(hollow_copy().path()), 3, "is not jaxlib/libjax_common.so");
}

#[test]
fn another_library_is_not_attached() {
    let libc = unsafe { libc::dlopen(c"libc.so.6".as_ptr(), libc::RTLD_NOW) };
    let attached = unsafe { Jaxlib::attach(crate::check(&library()).unwrap(), libc) };
    assert_fails(attached, 9, "not the file that was checked");
}

#[test]
fn only_the_c_apis_are_found_by_name() {
    let find = |name| SETUP.jaxlib.mlir_function(name).is_some();
    let present = [
        "mlirModuleCreateParse",
        "stablehloGetCurrentVersion",
        "chloComparisonTypeAttrGet",
        "sdyMeshAttrGet",
    ];
    assert_eq!(present.map(find), [true; 4]);
    assert_eq!(["mlirNoSuchFunction", "getenv", "_ZdlPv"].map(find), [false; 3]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_changed_index_is_noticed(place: prop::sample::Index, flip in 1..=255u8) {
        let mut bytes = BYTES[pin::BUILD.library_size as usize..].to_vec();
        prop_assert_eq!(&Index::decode(&bytes).unwrap().encode(), &bytes);
        *place.get_mut(&mut bytes) ^= flip;
        prop_assert!(Index::decode(&bytes).is_none());
    }
}
