//! Making an executable: of a program, or of the bytes of an earlier one.

use super::client::Client;
use super::executable::Executable;
use super::serve;
use crate::binary::cpp::{Optional, Span, Unique};
use crate::binary::symbols;
use crate::binary::xla::{BorrowedModule, CompileOptions, Computation, LoadOptions, Message};
use crate::error::Result;
use reactant_pjrt::sys::*;

serve! {
    fn PJRT_Client_Compile(args) {
        let (client, program) = (Client::raw(args.client), &*args.program);
        let code = Span::new(program.code.cast_const(), program.code_size).get();
        let mut options = options(Span::new(args.compile_options, args.compile_options_size).get())?;
        let made = match Span::new(program.format.cast::<u8>(), program.format_size).get() {
            b"mlir" => compile_mlir(client, code, &mut options)?,
            // The code is an `MlirModule` of this library, which XLA uses only until it returns.
            b"parsed" => {
                let mut module = BorrowedModule::new(program.code.cast());
                symbols::client_compile_mlir(client, &mut module, &mut options)?.take()?
            }
            b"hlo" => {
                let module = Message::parse(symbols::new_module_proto, "HloModuleProto", code)?;
                let computation = Computation { id: 0, module };
                symbols::client_compile_hlo(client, &computation, &mut options)?.take()?
            }
            format => bail!(
                InvalidArgument,
                "the program's format is \"{}\", and must be \"mlir\" or \"hlo\"",
                format.escape_ascii()
            ),
        };
        args.executable = Executable::handle(made, Client::share(args.client))?;
    }

    fn PJRT_Executable_DeserializeAndLoad(args) {
        let bytes = Span::new(args.serialized_executable, args.serialized_executable_size);
        let overridden = Span::new(
            args.overridden_serialized_compile_options,
            args.overridden_serialized_compile_options_size,
        );
        let overridden = (overridden.size > 0).then(|| options(overridden.get())).transpose()?;
        let (client, load) = (Client::raw(args.client), LoadOptions::default());
        let made = symbols::client_load(client, bytes, &mut Optional::new(overridden), &load);
        args.loaded_executable = Executable::handle(made?.take()?, Client::share(args.client))?;
    }
}

fn options(bytes: &[u8]) -> Result<CompileOptions> {
    let proto = Message::parse(symbols::new_options_proto, "CompileOptionsProto", bytes)?;
    // SAFETY: it is that message.
    unsafe { symbols::compile_options_from_proto(&proto) }?.take()
}

/// `code` is text, bytecode or a portable artifact, and `client` is live.
unsafe fn compile_mlir(client: Raw, code: &[u8], options: &mut CompileOptions) -> Result<Unique> {
    struct Owned(Raw, unsafe fn(Raw));
    impl Drop for Owned {
        fn drop(&mut self) {
            // SAFETY: the object is ours, and this is its destructor.
            unsafe { self.1(self.0) }
        }
    }

    // SAFETY: the context outlives the module, which XLA uses only until it returns.
    unsafe {
        let context = Owned(symbols::mlir_context_create(false)?, symbols::mlir_context_destroy);
        let module = symbols::parse_mlir(Span::of(code), context.0)?.take()?;
        let module = Owned(module, symbols::mlir_module_destroy);
        symbols::client_compile_mlir(client, &mut BorrowedModule::new(module.0), options)?.take()
    }
}
