//! Every private function that the table calls, with its signature.
//!
//! `Raw` is a pointer to an object that we never look into. C++ takes an argument that has a
//! destructor by its address, and the caller destroys it.

use std::ffi::c_int;

use super::absl::{EmptyInvocable, IntSet, Status, StatusOr};
use super::cpp::*;
use super::future::{AsyncValue, Future, Waiter};
use super::xla::*;
use reactant_pjrt::sys::{PJRT_NamedValue, Raw};

symbols! {
    never_throw {
        fn delete(block: Raw) = "_ZdlPv";
        fn shared_module_destroy(this: *mut Shared) = "_ZNSt3__110shared_ptrIN3xla9HloModuleEED2B9nqe220108Ev";
        fn status_destroy(this: *mut Status) = "_ZN4absl12lts_202605266StatusD2Ev";
        fn status_message(this: *const Status) -> Span<u8> = "_ZNK4absl12lts_202605266Status7messageEv";
        fn int_set_destroy(this: *mut IntSet) = "_ZN4absl12lts_2026052618container_internal12raw_hash_setINS1_17FlatHashSetPolicyIiEEJEED2Ev";
        fn log_initialize() = "_ZN4absl12lts_2026052613InitializeLogEv";
        fn log_set_threshold(severity: c_int) = "_ZN4absl12lts_2026052618SetStderrThresholdENS0_18LogSeverityAtLeastE";

        fn async_value_destroy(this: *const AsyncValue) = "_ZN3tsl10AsyncValue7DestroyEv";
        fn async_value_enqueue(this: *const AsyncValue, waiter: *mut Waiter, state: usize) = "_ZN3tsl10AsyncValue21EnqueueWaiterListNodeEPNS0_14WaiterListNodeENS0_15WaitersAndStateE";
        fn future_destroy(this: *mut Future) = "_ZN3tsl8internal10FutureBaseIN4absl12lts_202605266StatusELb0EED2Ev";

        fn new_shape_proto(this: Raw, arena: Raw) = "_ZN3xla10ShapeProtoC1EPN6google8protobuf5ArenaE";
        fn new_module_proto(this: Raw, arena: Raw) = "_ZN3xla14HloModuleProtoC1EPN6google8protobuf5ArenaE";
        fn new_options_proto(this: Raw, arena: Raw) = "_ZN3xla19CompileOptionsProtoC1EPN6google8protobuf5ArenaE";
        fn new_profile_options(this: Raw, arena: Raw) = "_ZN10tensorflow14ProfileOptionsC1EPN6google8protobuf5ArenaE";
        fn new_xspace(this: Raw, arena: Raw) = "_ZN10tensorflow8profiler6XSpaceC1EPN6google8protobuf5ArenaE";

        fn type_to_pjrt(code: c_int) -> c_int = "_ZN4pjrt23ConvertToPjRtBufferTypeEN3xla13PrimitiveTypeE";
        fn type_from_pjrt(code: c_int) -> c_int = "_ZN4pjrt25ConvertFromPjRtBufferTypeE16PJRT_Buffer_Type";
        fn shape_destroy(this: *mut Shape) = "_ZN3xla5ShapeD1Ev";
        fn shape_tuple_count(shape: *const Shape) -> i64 = "_ZN3xla9ShapeUtil17TupleElementCountERKNS_5ShapeE";
        fn shape_bytes(shape: *const Shape, pointer_size: i64) -> i64 = "_ZN3xla9ShapeUtil10ByteSizeOfERKNS_5ShapeEl";
        fn literal_destroy(this: *mut Literal) = "_ZN3xla23MutableBorrowingLiteralD1Ev";
        fn compile_options_destroy(this: *mut CompileOptions) = "_ZN3xla14CompileOptionsD2Ev";
        fn costs_destroy(this: *mut Costs) = "_ZN4absl12lts_2026052617internal_statusor12StatusOrDataINS0_13flat_hash_mapINSt3__112basic_stringIcNS4_11char_traitsIcEENS4_9allocatorIcEEEENS4_7variantIJSA_blNS4_6vectorIlNS8_IlEEEEfEEENS0_18container_internal10StringHashENSG_8StringEqENS8_INS4_4pairIKSA_SF_EEEEEEED2Ev";
        fn session_destroy(this: *mut Session) = "_ZNSt3__110unique_ptrIN3tsl15ProfilerSessionENS_14default_deleteIS2_EEED2B9nqe220108Ev";

        fn client_platform_name(this: Raw) -> Span<u8> = "_ZNK3xla16CommonPjRtClient13platform_nameEv";
        fn client_platform_version(this: Raw) -> Span<u8> = "_ZNK3xla16CommonPjRtClient16platform_versionEv";
        fn client_process_index(this: Raw) -> c_int = "_ZNK3xla16CommonPjRtClient13process_indexEv";
        fn client_devices(this: Raw) -> Span<Raw> = "_ZNK3xla16CommonPjRtClient7devicesEv";

        fn device_description(this: Raw) -> Raw = "_ZNK3xla16CommonPjRtDevice11descriptionEv";
        fn device_is_addressable(this: Raw) -> bool = "_ZNK3xla16CommonPjRtDevice13IsAddressableEv";
        fn device_local_id(this: Raw) -> c_int = "_ZNK3xla16CommonPjRtDevice17local_hardware_idEv";
        fn device_memories(this: Raw) -> Span<Raw> = "_ZNK3xla16CommonPjRtDevice13memory_spacesEv";
        fn description_id(this: Raw) -> c_int = "_ZNK3xla20CpuDeviceDescription2idEv";
        fn description_kind(this: Raw) -> Span<u8> = "_ZNK3xla20CpuDeviceDescription11device_kindEv";

        fn buffer_type(this: Raw) -> c_int = "_ZNK3xla10PjRtBuffer12element_typeEv";
        fn buffer_dims(this: Raw) -> Span<i64> = "_ZNK3xla10PjRtBuffer10dimensionsEv";
        fn buffer_dynamic_dims(this: Raw) -> Span<bool> = "_ZNK3xla10PjRtBuffer20is_dynamic_dimensionEv";
        fn buffer_is_deleted(this: Raw) -> bool = "_ZNK3xla16CommonPjRtBuffer9IsDeletedEv";
        fn buffer_memory(this: Raw) -> Raw = "_ZNK3xla20CommonPjRtBufferImpl12memory_spaceEv";

        fn executable_name(this: Raw) -> Span<u8> = "_ZNK3xla26CommonPjRtLoadedExecutable4nameEv";
        fn executable_replicas(this: Raw) -> c_int = "_ZNK3xla26CommonPjRtLoadedExecutable12num_replicasEv";
        fn executable_partitions(this: Raw) -> c_int = "_ZNK3xla26CommonPjRtLoadedExecutable14num_partitionsEv";
        fn executable_devices(this: Raw) -> Span<Raw> = "_ZNK3xla26CommonPjRtLoadedExecutable19addressable_devicesEv";

        fn ffi_api() -> *const FfiApi = "_ZN3xla3ffi12GetXlaFfiApiEv";
        fn mlir_context_destroy(context: Raw) = "mlirContextDestroy";
        fn mlir_module_destroy(module: Raw) = "mlirModuleDestroy";
        fn stablehlo_current_version(give: GiveText, to: Raw) = "stablehloGetCurrentVersion";
        fn stablehlo_minimum_version(give: GiveText, to: Raw) = "stablehloGetMinimumVersion";
    }

    may_throw {
        fn status_make(code: usize, message: Span<u8>, location: Raw) -> usize = "_ZN4absl12lts_202605266Status7MakeRepEmNSt3__117basic_string_viewIcNS2_11char_traitsIcEEEENS2_15source_locationE";
        fn int_set_from(this: *mut IntSet, first: *const c_int, end: *const c_int, buckets: usize, hash: &u8, equal: &u8, allocator: &u8) -> () = "_ZN4absl12lts_2026052618container_internal12raw_hash_setINS1_17FlatHashSetPolicyIiEEJEEC2INSt3__111__wrap_iterIPKiEEEET_SC_mRKNS0_13hash_internal4HashIiEERKNS7_8equal_toIiEERKNS7_9allocatorIiEE";
        fn async_value_wait(value: *const AsyncValue) -> () = "_ZN3tsl15BlockUntilReadyEPNS_10AsyncValueE";
        fn message_parse(this: *mut Message, bytes: Span<u8>) -> bool = "_ZN6google8protobuf11MessageLite15ParseFromStringENSt3__117basic_string_viewIcNS2_11char_traitsIcEEEE";
        fn new_literal(this: *mut Literal, data: *mut u8, shape: *const Shape) -> () = "_ZN3xla23MutableBorrowingLiteralC1EPKcRKNS_5ShapeE";
        fn module_to_proto(this: Raw, proto: *mut Message, options: HloProtoOptions) -> () = "_ZNK3xla9HloModule7ToProtoEPNS_14HloModuleProtoENS_15HloProtoOptionsE";
        fn mlir_context_create(threads: bool) -> Raw = "mlirContextCreateWithThreading";
        fn register_hlo_dialects(registry: Raw) -> () = "_ZN3xla22RegisterAllHloDialectsERN4mlir15DialectRegistryE";
    }

    return_in_memory {
        fn message_serialize(this: *const Message) -> String = "_ZNK6google8protobuf11MessageLite17SerializeAsStringEv";
        fn shape_from_proto(proto: *const Message) -> StatusOr<Shape> = "_ZN3xla5Shape9FromProtoERKNS_10ShapeProtoE";
        fn compile_options_from_proto(proto: *const Message) -> StatusOr<CompileOptions> = "_ZN3xla14CompileOptions9FromProtoERKNS_19CompileOptionsProtoE";
        fn config_to_proto(this: Raw) -> Message = "_ZNK3xla15HloModuleConfig7ToProtoEv";
        fn parse_mlir(code: Span<u8>, context: Raw) -> StatusOr<Raw> = "_ZN3xla21ParseMlirModuleStringENSt3__117basic_string_viewIcNS0_11char_traitsIcEEEERN4mlir11MLIRContextE";
        fn refine_shapes(module: Raw, check_assertions: bool) -> Status = "_ZN3xla23RefinePolymorphicShapesEN4mlir8ModuleOpEb";
        fn default_sdy_version() -> String = "_ZN3xla20GetDefaultSdyVersionEv";
        fn serialize_mlir(module: Raw, version: Span<u8>, sdy_version: Span<u8>, in_place: bool, keep_sdy: bool) -> StatusOr<String> = "_ZN3xla32SerializeUsingVersionedStablehloEN4mlir8ModuleOpENSt3__117basic_string_viewIcNS2_11char_traitsIcEEEES6_bb";
        fn named_values(map: *const CostMap) -> StatusOr<Vector<PJRT_NamedValue>> = "_ZN4pjrt27ConvertToPjRtNamedValueListERKN4absl12lts_2026052613flat_hash_mapINSt3__112basic_stringIcNS3_11char_traitsIcEENS3_9allocatorIcEEEENS3_7variantIJS9_blNS3_6vectorIlNS7_IlEEEEfEEENS1_18container_internal10StringHashENSF_8StringEqENS7_INS3_4pairIKS9_SE_EEEEEE";

        fn client_create(options: *mut ClientOptions) -> StatusOr<Unique> = "_ZN3xla19GetXlaPjrtCpuClientENS_16CpuClientOptionsE";
        fn client_compile_mlir(this: Raw, module: *mut BorrowedModule, options: *mut CompileOptions) -> StatusOr<Unique> = "_ZN3xla16CommonPjRtClient14CompileAndLoadENS_21MaybeOwningMlirModuleENS_14CompileOptionsE";
        fn client_compile_hlo(this: Raw, computation: *const Computation, options: *mut CompileOptions) -> StatusOr<Unique> = "_ZN3xla16CommonPjRtClient14CompileAndLoadERKNS_14XlaComputationENS_14CompileOptionsE";
        fn client_load(this: Raw, bytes: Span<u8>, options: *mut Optional<CompileOptions>, load: *const LoadOptions) -> StatusOr<Unique> = "_ZN3xla16CommonPjRtClient24LoadSerializedExecutableENSt3__117basic_string_viewIcNS1_11char_traitsIcEEEENS1_8optionalINS_14CompileOptionsEEERKNS_11LoadOptionsE";
        fn client_upload(this: Raw, data: *const u8, element_type: c_int, dims: Span<i64>, strides: Plain<Span<i64>>, semantics: c_int, on_done: *mut EmptyInvocable, memory: Raw, layout: Raw) -> StatusOr<Unique> = "_ZN3xla16CommonPjRtClient20BufferFromHostBufferEPKvNS_13PrimitiveTypeEN4absl12lts_202605264SpanIKlEENSt3__18optionalIS8_EENS_10PjRtClient19HostBufferSemanticsENS5_12AnyInvocableIFvvOEEEPNS_15PjRtMemorySpaceEPKNS_6LayoutE";
        fn client_allocate(this: Raw, shape: *const Shape, memory: Raw) -> StatusOr<Unique> = "_ZN3xla16CommonPjRtClient25CreateUninitializedBufferERKNS_5ShapeEPNS_15PjRtMemorySpaceE";
        fn client_view(this: Raw, data: *mut u8, shape: *const Shape, memory: Raw, on_delete: *mut Function, stream: Plain<isize>, is_mutable: bool) -> StatusOr<Unique> = "_ZN3xla16CommonPjRtClient24CreateViewOfDeviceBufferEPvRKNS_5ShapeEPNS_15PjRtMemorySpaceENSt3__18functionIFvvEEENS7_8optionalIlEEb";
        fn device_default_memory(this: Raw) -> StatusOr<Raw> = "_ZNK3xla16CommonPjRtDevice20default_memory_spaceEv";

        fn buffer_logical_dims(this: Raw) -> StatusOr<Vector<i64>> = "_ZN3xla10PjRtBuffer18logical_dimensionsEv";
        fn buffer_ready(this: Raw) -> Future = "_ZN3xla20CommonPjRtBufferImpl14GetReadyFutureEv";
        fn buffer_reference(this: Raw) -> StatusOr<Unique> = "_ZN3xla20CommonPjRtBufferImpl24AcquireExternalReferenceEv";
        fn buffer_copy(this: Raw, memory: Raw) -> StatusOr<Unique> = "_ZN3xla20CommonPjRtBufferImpl17CopyToMemorySpaceEPNS_15PjRtMemorySpaceE";
        fn buffer_to_literal(this: Raw, literal: *mut Literal) -> Future = "_ZN3xla20CommonPjRtBufferImpl9ToLiteralEPNS_18MutableLiteralBaseE";
        fn buffer_copy_raw(this: Raw, to: *mut u8, offset: i64, size: i64) -> Future = "_ZN3xla20CommonPjRtBufferImpl13CopyRawToHostEPvll";

        fn executable_modules(this: Raw) -> StatusOr<Vector<Shared>> = "_ZNK3xla20PjRtLoadedExecutable13GetHloModulesEv";
        fn executable_costs(this: Raw) -> Costs = "_ZNK3xla20PjRtLoadedExecutable15GetCostAnalysisEv";
        fn executable_output_shapes(this: Raw) -> StatusOr<Vector<Shape>> = "_ZNK3xla20PjRtLoadedExecutable15GetOutputShapesEv";
        fn executable_serialize(this: Raw) -> StatusOr<String> = "_ZNK3xla20PjRtLoadedExecutable19SerializeExecutableEv";
        fn executable_memory(this: Raw) -> StatusOr<CompiledMemoryStats> = "_ZNK3xla20PjRtLoadedExecutable22GetCompiledMemoryStatsEv";
        fn executable_output_memories(this: Raw) -> StatusOr<Vector<Vector<Span<u8>>>> = "_ZNK3xla26CommonPjRtLoadedExecutable20GetOutputMemoryKindsEv";
        fn execute_on_all(this: Raw, arguments: Span<VectorView<Raw>>, options: *const ExecuteOptions, done: *mut Optional<Vector<Future>>) -> StatusOr<Vector<Vector<Unique>>> = "_ZNK3xla26CommonPjRtLoadedExecutable7ExecuteEN4absl12lts_202605264SpanIKNSt3__16vectorIPNS_10PjRtBufferENS4_9allocatorIS7_EEEEEERKNS_14ExecuteOptionsERNS4_8optionalINS5_IN3tsl6FutureIvEENS8_ISJ_EEEEEE";
        fn execute_sharded(this: Raw, arguments: Span<Raw>, device: Raw, options: *const ExecuteOptions, done: *mut Optional<Future>, fill_done: bool) -> StatusOr<Vector<Unique>> = "_ZNK3xla26CommonPjRtLoadedExecutable14ExecuteShardedEN4absl12lts_202605264SpanIKPNS_10PjRtBufferEEEPNS_10PjRtDeviceERKNS_14ExecuteOptionsERNSt3__18optionalIN3tsl6FutureIvEEEEb";
        fn execute_portable(this: Raw, arguments: Span<Raw>, device: Raw, options: *const ExecuteOptions, done: *mut Optional<Future>, fill_done: bool) -> StatusOr<Vector<Unique>> = "_ZNK3xla26CommonPjRtLoadedExecutable15ExecutePortableEN4absl12lts_202605264SpanIKPNS_10PjRtBufferEEEPNS_10PjRtDeviceERKNS_14ExecuteOptionsERNSt3__18optionalIN3tsl6FutureIvEEEEb";

        fn session_create(options: *const Message) -> Session = "_ZN3tsl15ProfilerSession6CreateERKN10tensorflow14ProfileOptionsE";
        fn session_status(this: Raw) -> Status = "_ZN3tsl15ProfilerSession6StatusEv";
        fn session_collect(this: Raw, space: *mut Message) -> Status = "_ZN3tsl15ProfilerSession19CollectDataInternalEPN10tensorflow8profiler6XSpaceE";
    }
}

type GiveText = unsafe extern "C" fn(Span<u8>, Raw);
