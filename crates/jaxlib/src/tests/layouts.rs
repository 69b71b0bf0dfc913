//! Our sizes and offsets against the binary's own code. The other tests show the rest by behaviour.

use std::mem::transmute;

use object::{Object, ObjectSymbol};

use super::files::BYTES;
use super::*;
use crate::binary::absl::{IntSet, Status};
use crate::binary::cpp::{self, Vector};
use crate::binary::symbols::{self, NAMES};
use crate::binary::xla::*;
use crate::index::Elf;

/// The address of any of the binary's symbols.
fn private(name: &str) -> usize {
    let elf = Elf::parse(&BYTES).unwrap();
    SETUP.jaxlib.base + elf.symbol_by_name(name).expect(name).address() as usize
}

/// How far the constructor `name` writes into its object, in whole words.
fn extent(name: &str, first: *const u8, second: *const u8, destructor: &str) -> usize {
    #[repr(align(16))]
    struct Room([u8; 8192]);
    let mut room = Room([0xa5; _]);
    let construct: extern "C" fn(*mut u8, *const u8, *const u8) =
        unsafe { transmute(private(name)) };
    let destroy: extern "C" fn(*mut u8) = unsafe { transmute(private(destructor)) };
    construct(room.0.as_mut_ptr(), first, second);
    let end = room.0.iter().rposition(|&byte| byte != 0xa5).unwrap() + 1;
    destroy(room.0.as_mut_ptr());
    end.next_multiple_of(8)
}

fn bytes_of<T>(value: &T) -> *const u8 {
    std::ptr::from_ref(value).cast()
}

/// The executable's `PjRtLoadedExecutable`.
fn loaded(program: &Program) -> Raw {
    unsafe { crate::table::Executable::of(program.0) }.raw.get()
}

#[test]
fn objects_have_the_sizes_that_their_constructors_fill() {
    let program = Program::new(ADD);
    let shapes =
        unsafe { symbols::executable_output_shapes(loaded(&program)) }.unwrap().take().unwrap();
    let [begin, end, _] = unsafe { *std::ptr::from_ref::<Vector<_>>(&shapes).cast::<[usize; 3]>() };
    assert_eq!(end - begin, size_of::<Shape>());

    let literal = "_ZN3xla23MutableBorrowingLiteralC1EPKcRKNS_5ShapeE";
    let filled = extent(
        literal,
        [0; 8].as_ptr(),
        bytes_of(&shapes[0]),
        "_ZN3xla23MutableBorrowingLiteralD1Ev",
    );
    assert_eq!(filled, size_of::<Literal>());

    let proto = Message::new(symbols::new_options_proto);
    let options = unsafe { symbols::compile_options_from_proto(&proto) }.unwrap().take().unwrap();
    let filled = extent(
        "_ZN3xla14CompileOptionsC2ERKS0_",
        bytes_of(&options),
        null(),
        "_ZN3xla14CompileOptionsD2Ev",
    );
    assert_eq!(filled.next_multiple_of(16), size_of::<CompileOptions>());

    let options = ExecuteOptions::new(
        1,
        crate::binary::xla::ExecutionMode::Synchronous,
        IntSet::new(&[1, 2, 3, 4, 5]).unwrap(),
    );
    let filled = extent(
        "_ZN3xla14ExecuteOptionsC2ERKS0_",
        bytes_of(&options),
        null(),
        "_ZN3xla14ExecuteOptionsD2Ev",
    );
    assert_eq!(filled, size_of::<ExecuteOptions>());
}

#[test]
fn each_message_fits() {
    let used = private("_ZNK6google8protobuf7Message13SpaceUsedLongEv");
    let used: extern "C" fn(&Message) -> usize = unsafe { transmute(used) };
    unsafe fn new_config_proto(this: Raw, arena: Raw) {
        let address = private("_ZN3xla20HloModuleConfigProtoC1EPN6google8protobuf5ArenaE");
        unsafe { transmute::<usize, extern "C" fn(Raw, Raw)>(address)(this, arena) }
    }
    let constructors: [unsafe fn(Raw, Raw); _] = [
        symbols::new_shape_proto,
        symbols::new_module_proto,
        symbols::new_options_proto,
        symbols::new_profile_options,
        symbols::new_xspace,
        new_config_proto,
    ];
    for construct in constructors {
        assert!((32..=size_of::<Message>()).contains(&used(&Message::new(construct))));
    }
}

/// We call virtual functions by name, which is right only while no subclass overrides them.
#[test]
fn each_method_is_the_one_in_its_objects_vtable() {
    let (program, array, device) = (Program::new(ADD), Array::floats(&[1.0]), devices(client())[0]);
    let (client, buffer) =
        unsafe { (crate::table::Client::raw(client()), crate::table::Buffer::raw(array.0)) };
    let objects = [
        ("16CommonPjRtClient", client),
        ("16CommonPjRtDevice", device),
        ("20CpuDeviceDescription", unsafe { symbols::device_description(device) }),
        ("10PjRtBuffer", buffer),
        ("16CommonPjRtBuffer", buffer),
        ("20CommonPjRtBufferImpl", buffer),
        ("20PjRtLoadedExecutable", loaded(&program)),
        ("26CommonPjRtLoadedExecutable", loaded(&program)),
    ];
    for (class, object) in objects {
        let vtable = unsafe { *object.cast::<*const usize>() };
        // The next vtable starts with a zero.
        let slots: Vec<_> =
            (0..).map(|slot| unsafe { *vtable.add(slot) }).take_while(|&word| word != 0).collect();
        let is_method = |name: &&&str| {
            ["_ZN3xla", "_ZNK3xla"].iter().any(|start| name.starts_with(&format!("{start}{class}")))
        };
        let methods: Vec<_> = NAMES.iter().filter(is_method).collect();
        assert!(!methods.is_empty(), "{class}");
        for name in methods {
            assert!(
                slots.contains(&(SETUP.jaxlib.base + SETUP.jaxlib.index.get(name).unwrap())),
                "{name}"
            );
        }
    }
}

#[test]
fn a_status_keeps_its_code_and_message() {
    LazyLock::force(&SETUP);
    for message in ["", "short", "too long to be kept in the string itself"] {
        let error = Status::new(&Error { code: 8, message: message.into() }).check().unwrap_err();
        assert_eq!((error.code, &*error.message), (8, message));
    }
}

#[test]
fn strings_are_read_in_both_forms() {
    LazyLock::force(&SETUP);
    for size in 1..40 {
        let bytes = [&[1 << 3 | 2, size][..], &vec![b'a'; size.into()]].concat();
        let made: cpp::String =
            Message::parse(symbols::new_module_proto, "", &bytes).unwrap().serialize().unwrap();
        assert_eq!(made.bytes(), bytes);
    }
}

#[test]
fn xla_knows_each_element_type() {
    LazyLock::force(&SETUP);
    assert!(
        { PJRT_TYPES }
            .all(|code| unsafe { symbols::type_to_pjrt(symbols::type_from_pjrt(code)) } == code)
    );
    assert_eq!(unsafe { symbols::type_to_pjrt(TOKEN) }, 23);
}

#[test]
fn the_ffi_table_has_our_functions_in_their_places() {
    LazyLock::force(&SETUP);
    let api = unsafe { &*symbols::ffi_api() };
    let ours = [api.error_details as usize, api.error_destroy as usize, api.register as usize];
    let names = ["Error_GetDetails", "Error_Destroy", "Handler_Register"].map(|name| {
        let name = format!("XLA_FFI_{name}");
        private(&format!("_ZN3xla3ffiL{}{name}EP{}{name}_Args", name.len(), name.len() + 5))
    });
    assert_eq!((api.version, ours), ([0, 6], names));
}

#[test]
fn an_exception_becomes_an_error() {
    let new: extern "C-unwind" fn(usize) -> Raw = unsafe { transmute(private("_Znwm")) };
    assert_fails(crate::binary::call::catch(|| new(1 << 62)), 13, "C++ exception");
}
