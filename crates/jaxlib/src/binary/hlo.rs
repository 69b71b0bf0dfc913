//! XLA's parser, printer and cost analysis of HLO. A module is an `HloModuleProtoWithConfig`.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use prost::Message as _;

use super::absl::{Status, StatusOr};
use super::cpp::{Function, Span, String as CppString, Unique, VectorView};
use super::symbols as table;
use super::xla::{self, ClientOptions, Computation, Costs, HloProtoOptions, Message};
use crate::error::Result;
use reactant_pjrt::sys::Raw;

pub mod symbols {
    use super::*;

    symbols! {
        never_throw {
            fn new_config(this: *mut Room) = "_ZN3xla15HloModuleConfigC2Ev";
            fn new_proto_with_config(this: Raw, arena: Raw) = "_ZN3xla24HloModuleProtoWithConfigC1EPN6google8protobuf5ArenaE";
            fn chlo_options() -> ChloOptions = "_ZN4mlir4mhlo36getDefaultChloToHighLevelMhloOptionsEv";
            fn print_control_dependencies(this: &mut PrintOptions, on: bool) = "_ZN3xla15HloPrintOptions30set_print_control_dependenciesEb";
            fn print_large_constants(this: &mut PrintOptions, on: bool) = "_ZN3xla15HloPrintOptions25set_print_large_constantsEb";
            fn print_metadata(this: &mut PrintOptions, on: bool) = "_ZN3xla15HloPrintOptions18set_print_metadataEb";
            fn print_operand_shape(this: &mut PrintOptions, on: bool) = "_ZN3xla15HloPrintOptions23set_print_operand_shapeEb";
            fn print_percent(this: &mut PrintOptions, on: bool) = "_ZN3xla15HloPrintOptions17set_print_percentEb";
            fn print_program_shape(this: &mut PrintOptions, on: bool) = "_ZN3xla15HloPrintOptions23set_print_program_shapeEb";
        }

        may_throw {}

        return_in_memory {
            fn canonical() -> PrintOptions = "_ZN3xla15HloPrintOptions9CanonicalEv";
            fn fingerprint() -> PrintOptions = "_ZN3xla15HloPrintOptions11FingerprintEv";
            fn short() -> PrintOptions = "_ZN3xla15HloPrintOptions13ShortParsableEv";
            fn default_debug_options() -> Room = "_ZN3xla32DefaultDebugOptionsIgnoringFlagsEv";
            fn config_for(module: &Message, debug: &Room, execution: Raw) -> StatusOr<Room> = "_ZN3xla9HloModule27CreateModuleConfigFromProtoERKNS_14HloModuleProtoERKNS_12DebugOptionsEPKNS_16ExecutionOptionsE";
            fn convert(module: Raw, into: &mut Computation, tuple_arguments: bool, tuple_result: bool, build: Raw, chlo: &ChloOptions) -> Status = "_ZN3xla20MlirToXlaComputationEN4mlir8ModuleOpERNS_14XlaComputationEbbPNS_22ExecutableBuildOptionsERKNS0_4mhlo38ChloLegalizeToHighLevelMhloPassOptionsE";
            fn parse(text: Span<u8>, config: *const Room, options: &ParserOptions) -> StatusOr<Unique> = "_ZN3xla30ParseAndReturnUnverifiedModuleENSt3__117basic_string_viewIcNS0_11char_traitsIcEEEERKNS_15HloModuleConfigERKNS_16HloParserOptionsE";
            fn from_proto(proto: &Message, needs_literals: bool, environments: &mut Raw, keeps_ids: bool, buffers: Raw) -> StatusOr<Unique> = "_ZN3xla9HloModule25CreateFromProtoWithConfigERKNS_24HloModuleProtoWithConfigEbNSt3__110unique_ptrINS_23CompilationEnvironmentsENS4_14default_deleteIS6_EEEEbPNS_21BufferAssignmentProtoE";
            fn print(this: Raw, options: &PrintOptions) -> CppString = "_ZNK3xla9HloModule8ToStringERKNS_15HloPrintOptionsE";
            fn cost_analysis(client: Raw) -> StatusOr<Unique> = "_ZNK3xla16CommonPjRtClient18GetHloCostAnalysisEv";
            fn analyse(modules: &VectorView<[Raw; 2]>, analysis: Raw) -> Costs = "_ZN3xla18PjRtExecutableUtil18RunHloCostAnalysisERKNSt3__16vectorINS1_10shared_ptrINS_9HloModuleEEENS1_9allocatorIS5_EEEEPNS_15HloCostAnalysisE";
        }
    }
}

/// Room for an `HloModuleConfig` or a `DebugOptions`, neither of which is ever destroyed.
#[repr(C, align(8))]
pub struct Room(MaybeUninit<[u8; 0x4000]>);

/// Flags, which come back in two registers.
#[repr(C)]
pub struct ChloOptions([u64; 2]);

#[repr(C)]
pub struct PrintOptions {
    operand_numbering_interval: i64,
    rest: MaybeUninit<[u8; 0x78]>,
}

#[repr(C)]
pub struct ParserOptions {
    fill_missing_layouts: bool,
    fill_elided_constants: bool,
    keep_automatic_layouts: bool,
    deepest_recursion: c_int,
}

/// XLA's sets of print options.
#[derive(Clone, Copy)]
pub enum HloStyle {
    Default,
    ShortParsable,
    Canonical,
    Fingerprint,
    ModuleFingerprint,
}

impl HloStyle {
    /// The library has no function for the first and the last, so they are made from others.
    unsafe fn options(self) -> Result<PrintOptions> {
        // SAFETY: the caller has attached the library.
        unsafe {
            let mut options = match self {
                Self::Default | Self::ShortParsable => symbols::short(),
                Self::Canonical => symbols::canonical(),
                Self::Fingerprint | Self::ModuleFingerprint => symbols::fingerprint(),
            }?;
            if let Self::Default = self {
                options.operand_numbering_interval = 5;
                symbols::print_control_dependencies(&mut options, true);
                symbols::print_large_constants(&mut options, false);
                symbols::print_metadata(&mut options, true);
                symbols::print_percent(&mut options, true);
                symbols::print_program_shape(&mut options, true);
            } else if let Self::ModuleFingerprint = self {
                symbols::print_operand_shape(&mut options, false);
            }
            Ok(options)
        }
    }
}

/// Made by [`crate::Jaxlib::hlo`].
pub struct Hlo(pub(crate) ());

impl Hlo {
    pub fn parse(&self, text: &[u8]) -> Result<Vec<u8>> {
        let options = ParserOptions {
            fill_missing_layouts: true,
            fill_elided_constants: true,
            keep_automatic_layouts: false,
            deepest_recursion: 8192,
        };
        let mut config = Room(MaybeUninit::uninit());
        // SAFETY: the config is made before it is read, and the module lives to the end.
        unsafe {
            symbols::new_config(&mut config);
            let module = symbols::parse(Span::of(text), &config, &options)?.take()?;
            serialize(module.get())
        }
    }

    /// StableHLO as it enters XLA's optimizations.
    pub fn convert(&self, code: &[u8]) -> Result<Vec<u8>> {
        let mut made = Computation { id: 0, module: Message::new(table::new_module_proto) };
        // SAFETY: the context and the module are never destroyed, and both null options may be.
        unsafe {
            let module = table::parse_mlir(Span::of(code), table::mlir_context_create(false)?);
            let (module, chlo) = (module?.take()?, symbols::chlo_options());
            symbols::convert(module, &mut made, false, false, null_mut(), &chlo)?.check()?;
            let debug = symbols::default_debug_options()?;
            let config = symbols::config_for(&made.module, &debug, null_mut())?;
            join(&made.module, std::ptr::from_ref(config.get()?).cast_mut().cast())
        }
    }

    pub fn print(&self, module: &[u8], style: HloStyle) -> Result<Vec<u8>> {
        let module = self.load(module)?;
        // SAFETY: the module is live.
        Ok(unsafe { symbols::print(module.get(), &style.options()?) }?.bytes().into())
    }

    /// The properties that XLA estimates by its rules for the CPU.
    pub fn cost(&self, module: &[u8]) -> Result<Vec<(String, f32)>> {
        let module = self.load(module)?;
        // A `shared_ptr` with no counts owns nothing.
        let modules = [[module.get(), null_mut()]];
        // SAFETY: each object outlives its uses, and every property is a float.
        unsafe {
            let mut options = ClientOptions::new(1, Function::default());
            let client = table::client_create(&mut options)?.take()?;
            let analysis = symbols::cost_analysis(client.get())?.take()?;
            let costs = symbols::analyse(&VectorView::of(&modules), analysis.get())?;
            let values = table::named_values(costs.0.get()?)?.take()?;
            Ok(Vec::from_iter(values.iter().map(|value| {
                let name = Span::new(value.name.cast::<u8>(), value.name_size).get();
                (String::from_utf8_lossy(name).into(), f32::from_bits(value.int64_value as u32))
            })))
        }
    }

    fn load(&self, module: &[u8]) -> Result<Unique> {
        let name = "HloModuleProtoWithConfig";
        let proto = Message::parse(symbols::new_proto_with_config, name, module)?;
        // SAFETY: it is that message, and the null arguments are XLA's defaults.
        unsafe { symbols::from_proto(&proto, true, &mut null_mut(), true, null_mut()) }?.take()
    }
}

/// The `HloModuleProtoWithConfig` of a live `HloModule`.
pub unsafe fn serialize(module: Raw) -> Result<Vec<u8>> {
    let mut proto = Message::new(table::new_module_proto);
    // SAFETY: passed on to the caller.
    unsafe {
        table::module_to_proto(module, &mut proto, HloProtoOptions::default())?;
        join(&proto, xla::config_of(module))
    }
}

/// `config` is a live `HloModuleConfig`.
unsafe fn join(module: &Message, config: Raw) -> Result<Vec<u8>> {
    #[derive(prost::Message)]
    struct HloModuleProtoWithConfig {
        #[prost(bytes, tag = 1)]
        hlo_module: Vec<u8>,
        #[prost(bytes, tag = 2)]
        config: Vec<u8>,
    }

    // SAFETY: passed on to the caller.
    let config = unsafe { table::config_to_proto(config) }?.serialize()?.bytes().into();
    let hlo_module = module.serialize()?.bytes().into();
    Ok(HloModuleProtoWithConfig { hlo_module, config }.encode_to_vec())
}
