// libReactantExtra runs XLA programs. These rules hold for every function that does not say otherwise.
//
// Errors. A failing call returns NULL, zero or nothing, or a nonzero absl status code if it returns
// a status. ReactantLastError then has the message. A function with an `error` parameter also stores
// the message there, for good: do not free it. Any other calls the ReactantThrowError hook, if set.
//
// Handles. A pointer to an opaque type is a checked token, and not an address. One that is NULL,
// freed or of another kind is an error. Handles may be freed in any order. Freeing NULL or a freed
// handle does nothing, and no function that frees changes the last error or calls the hook.
//
// Pointers. Other arguments are borrowed until the call returns. They must be valid for the sizes
// given, and strings end with a NUL. An array may be NULL if it is empty.
//
// Threads. Every function may be called from any thread, on any handle, at the same time as any
// other. Inside a handler, a call that would run a program or wait for one is refused. So is every
// call in a child that was forked after a client was made.
//
// Arrays are dense and row-major.

#ifndef REACTANT_EXTRA_H
#define REACTANT_EXTRA_H

// Generated from src/abi by `make header`. Do not edit.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// dlpack.h defines these.
struct DLManagedTensor;
struct DLManagedTensorVersioned;

// The library also exports MLIR's C API. To use it, include MLIR's own headers before this one.
#ifndef MLIR_C_IR_H
typedef struct MlirAttribute { const void *ptr; } MlirAttribute;
typedef struct MlirBlock { void *ptr; } MlirBlock;
typedef struct MlirContext { void *ptr; } MlirContext;
typedef struct MlirDialectRegistry { void *ptr; } MlirDialectRegistry;
typedef struct MlirLocation { const void *ptr; } MlirLocation;
typedef struct MlirModule { const void *ptr; } MlirModule;
typedef struct MlirOperation { void *ptr; } MlirOperation;
typedef struct MlirType { const void *ptr; } MlirType;
typedef struct MlirValue { const void *ptr; } MlirValue;
typedef struct MlirStringRef { const char *data; size_t length; } MlirStringRef;
#endif
#ifndef MLIR_C_PASS_H
typedef struct MlirOpPassManager { void *ptr; } MlirOpPassManager;
#endif

// XLA's `PrimitiveType` codes. On the host, an element of under 8 bits has a byte to itself, and is
// in its low bits.
typedef enum ReactantElementType {
  REACTANT_PRED = 1,
  REACTANT_S8 = 2,
  REACTANT_S16 = 3,
  REACTANT_S32 = 4,
  REACTANT_S64 = 5,
  REACTANT_U8 = 6,
  REACTANT_U16 = 7,
  REACTANT_U32 = 8,
  REACTANT_U64 = 9,
  REACTANT_F16 = 10,
  REACTANT_F32 = 11,
  REACTANT_F64 = 12,
  REACTANT_C64 = 15,
  REACTANT_BF16 = 16,
  REACTANT_TOKEN = 17,
  REACTANT_C128 = 18,
  REACTANT_F8E5M2 = 19,
  REACTANT_F8E4M3FN = 20,
  REACTANT_S4 = 21,
  REACTANT_U4 = 22,
  REACTANT_F8E4M3B11FNUZ = 23,
  REACTANT_F8E5M2FNUZ = 24,
  REACTANT_F8E4M3FNUZ = 25,
  REACTANT_S2 = 26,
  REACTANT_U2 = 27,
  REACTANT_F8E4M3 = 28,
  REACTANT_F8E3M4 = 29,
  REACTANT_S1 = 30,
  REACTANT_U1 = 31,
  REACTANT_F4E2M1FN = 32,
  REACTANT_F8E8M0FNU = 33,
  REACTANT_F6E3M2FN = 35,
  REACTANT_F6E2M3FN = 36,
} ReactantElementType;

// Which member of a `ReactantOption` holds its value.
typedef enum ReactantOptionKind {
  REACTANT_OPTION_STRING = 0,
  REACTANT_OPTION_INTEGER = 1,
  REACTANT_OPTION_INTEGERS = 2,
  REACTANT_OPTION_REAL = 3,
  // In `integer`.
  REACTANT_OPTION_BOOL = 4,
} ReactantOptionKind;

// The coordination service of a job, which node 0 runs.
typedef struct DistributedRuntimeService DistributedRuntimeService;

// The end of an execution.
typedef struct FutureType FutureType;

// One process's connection to the service.
typedef struct HeldDistributedRuntimeClient HeldDistributedRuntimeClient;

// A program in XLA's own form.
typedef struct HeldHloModule HeldHloModule;

// An array that spans devices, and never changes. Free each with `ifrt_free_array`.
//
// Where a function makes arrays from others, its `c_semantics` is IFRT's `ArrayCopySemantics`. With
// 0 or 1 the inputs stay valid, whatever becomes of the results. With 2 they are donated. Where it
// makes one from the host's data, it always copies that before it returns.
typedef struct HeldIfrtArray HeldIfrtArray;

// An `HloSharding`, the devices that its numbers stand for, and a kind of memory.
typedef struct HeldIfrtSharding HeldIfrtSharding;

// A function within an HLO module. It is valid until the module is freed.
typedef struct HloComputation HloComputation;

// An operation within an HLO computation. It is valid until the module is freed.
typedef struct HloInstruction HloInstruction;

// How an array is split among devices, checked and in XLA's normal form.
typedef struct HloSharding HloSharding;

// A place for a device's arrays. It is never freed.
typedef struct IfrtMemory IfrtMemory;

// The name of a kind of memory, or the lack of one. It is never freed.
typedef struct IfrtMemoryKind IfrtMemoryKind;

// One device, with its allocations and the programs that were compiled for it.
typedef struct LinkableRuntime LinkableRuntime;

// How an array is split among devices, as the message of that name in XLA's xla_data.proto.
typedef struct OpSharding OpSharding;

// A plugin's table of functions, as XLA's pjrt_c_api.h defines it.
typedef struct PJRT_Api PJRT_Api;

// An array on a device.
typedef struct PjRtBuffer PjRtBuffer;

// A connection to one platform's devices.
typedef struct PjRtClient PjRtClient;

// A device. It belongs to its client, has one handle for life, and is never freed by the host.
typedef struct PjRtDevice PjRtDevice;

// A compiled program. Any number of threads may run it at once.
typedef struct PjRtLoadedExecutable PjRtLoadedExecutable;

// Lets xprof capture profiles of this process.
typedef struct ProfilerServer ProfilerServer;

// A profile.
typedef struct ProfilerSession ProfilerSession;

// An event that ends when this is dropped, on whichever thread.
typedef struct Span Span;

// The members of `cudaDeviceProp` that have these names.
typedef struct DeviceProperties {
  size_t totalGlobalMem;
  size_t sharedMemPerBlock;
  int regsPerBlock;
  int warpSize;
  int maxThreadsPerBlock;
  int maxThreadsDim[3];
  int maxGridSize[3];
  size_t totalConstMem;
  int major;
  int minor;
  int multiProcessorCount;
  int canMapHostMemory;
  int l2CacheSize;
  int maxThreadsPerMultiProcessor;
} DeviceProperties;

// A device's memory use, in bytes. A figure that is not known is INT64_MIN.
typedef struct JLAllocatorStats {
  int64_t num_allocs;
  int64_t bytes_in_use;
  int64_t peak_bytes_in_use;
  int64_t largest_alloc_size;
  int64_t bytes_limit;
  int64_t bytes_reserved;
  int64_t peak_bytes_reserved;
  int64_t bytes_reservable_limit;
  int64_t largest_free_block_bytes;
  int64_t pool_bytes;
  int64_t peak_pool_bytes;
} JLAllocatorStats;

// A timeout that is not positive has its default, which is XLA's.
typedef struct DistributedRuntimeClientOptions {
  int32_t node_id;
  // For setting or looking up a key. The default is 120.
  int32_t rpc_timeout_in_seconds;
  // For connecting. The default is 3600.
  int32_t init_timeout_in_seconds;
  // The default is 5.
  int32_t shutdown_timeout_in_minutes;
  // How long the service may be silent. Give the service the same. The default is 100.
  int32_t heartbeat_timeout_in_seconds;
  bool use_compression;
  // Whether a client that is still connected when it is destroyed shuts down first.
  bool shutdown_on_destruction;
  // Whether it hears of a failure at once, or at its next heartbeat.
  bool poll_for_error_from_service_at_startup;
  // Not used: the service decides.
  bool recoverable;
} DistributedRuntimeClientOptions;

// A timeout that is not positive has its default, which is XLA's.
typedef struct DistributedRuntimeServiceOptions {
  int32_t num_nodes;
  // Whether the others go on when a node fails, and let it join again.
  bool recoverable;
  // How long a node may be silent. The default is 100.
  int32_t heartbeat_timeout_in_seconds;
  // The default is 60.
  int32_t cluster_register_timeout_in_minutes;
  // The default is 5.
  int32_t shutdown_timeout_in_minutes;
} DistributedRuntimeServiceOptions;

// The type and dimensions of a parameter or a result, on each device.
typedef struct ReactantShape {
  // A `ReactantElementType`.
  int32_t element_type;
  size_t rank;
  // Borrowed until the executable is freed.
  const int64_t *dims;
  // The size of such an array on the host.
  size_t bytes;
} ReactantShape;

// An operand or a result of a custom call. It is dense, and row-major unless the call's
// `operand_layouts` or `result_layouts` say otherwise.
typedef struct ReactantArray {
  // A `ReactantElementType`.
  int32_t element_type;
  size_t rank;
  const int64_t *dims;
  // In the device's memory. Do not write to an operand.
  void *data;
} ReactantArray;

// An entry of a custom call's `backend_config`. One in a nested dictionary is named `outer.inner`.
typedef struct ReactantAttribute {
  const char *name;
  // A `ReactantElementType`, or 0 for a string.
  int32_t element_type;
  // The number of elements, which is 1 for a scalar, or a string's length in bytes.
  size_t count;
  // A string is followed by a NUL.
  const void *data;
} ReactantAttribute;

// One custom call. All of it is borrowed until the handler returns.
typedef struct ReactantCall {
  // Later releases may add fields at the end.
  size_t struct_size;
  const struct ReactantArray *inputs;
  size_t num_inputs;
  const struct ReactantArray *outputs;
  size_t num_outputs;
  const struct ReactantAttribute *attributes;
  size_t num_attributes;
  // The GPU stream to order work on, or NULL on the CPU.
  void *stream;
  // Room for the message of a handler that fails, as in `snprintf(call->error, call->error_size, ...)`.
  char *error;
  size_t error_size;
} ReactantCall;

// Serves a custom call, on any thread and perhaps on several at once. It returns false to fail.
typedef bool (*ReactantHandler)(const struct ReactantCall *call, void *user_data);

// XLA's estimate for one run on one device. It counts a loop's body once and a custom call as
// unknown, which makes a figure negative or too small.
typedef struct JLHloCostAnalysisProperties {
  float flops;
  float transcendentals;
  float bytes_accessed;
  float optimal_seconds;
  float utilization;
  float operand0_utilization;
  float operand1_utilization;
  float operand0_bytes_accessed;
  float operand1_bytes_accessed;
  float output_root_bytes_accessed;
  float reserved0;
} JLHloCostAnalysisProperties;

// The bytes that a program needs on each device.
typedef struct ReactantMemoryUsage {
  int64_t arguments;
  int64_t results;
  // The part of the results that can take over donated arguments.
  int64_t aliased;
  int64_t scratch;
  int64_t code;
} ReactantMemoryUsage;

typedef struct PjRtClient HeldPjRtClient;

typedef struct PjRtBuffer HeldPjRtBuffer;

// One of a plugin's create options. Its kind must be the one that the plugin expects.
typedef struct ReactantOption {
  const char *name;
  // A `ReactantOptionKind`.
  int32_t kind;
  const char *string;
  int64_t integer;
  const int64_t *integers;
  size_t num_integers;
  double real;
} ReactantOption;

// Asks the host to collect garbage: all of it if `full` is true, else what is cheap to find.
typedef void (*ReactantCollector)(bool full, void *user_data);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// If the host sets this, a failing function that has no `error` parameter calls it with the
// message, as the last thing that it does. The hook may return, throw or `longjmp`.
extern void (*ReactantThrowError)(const char *message);

// The error of this thread's last call, or NULL if it succeeded. It is borrowed until the thread's
// next call.
const char *ReactantLastError(void);

// The absl status code of this thread's last call: 0 if it succeeded.
int32_t ReactantLastErrorCode(void);

// Copies `data`, an array of the element type `ptype` and the `dim` dimensions `cshape`, to a device.
// The caller may reuse `data` at once. Free the result with `PjRtBufferFree`.
struct PjRtBuffer *ArrayFromHostBuffer(struct PjRtClient *client,
                                       const void *data,
                                       uint64_t ptype,
                                       size_t dim,
                                       const int64_t *cshape,
                                       struct PjRtDevice *device);

// Makes a buffer whose contents are arbitrary. Free it with `PjRtBufferFree`.
struct PjRtBuffer *UninitPJRTBuffer(struct PjRtClient *client,
                                    struct PjRtDevice *device,
                                    uint64_t ptype,
                                    uint64_t shapeLen,
                                    const uint64_t *shape);

// Copies a buffer to a device of any client, or to its own. Free the copy with `PjRtBufferFree`.
struct PjRtBuffer *CopyBufferToDevice(struct PjRtBuffer *buffer, struct PjRtDevice *dst_device);

// Frees a buffer, donated or not. Running programs keep its memory for as long as they need it.
void PjRtBufferFree(struct PjRtBuffer *buffer);

// Waits for the buffer and copies all of it to `data`. Fails if the execution that computes it did.
void BufferToHost(struct PjRtBuffer *buffer, void *data);

// As `BufferToHost`, for the `size` bytes from `offset` on. `bufferP` is not used.
void CopyFromBuffer(struct PjRtClient *client,
                    struct PjRtBuffer *buffer,
                    void *data,
                    size_t offset,
                    size_t size,
                    struct PjRtBuffer **bufferP);

// Overwrites `size` bytes of the buffer from `offset` on. Programs that were launched earlier see
// the old contents. The handle stays the same, so `bufferP` is not used.
void CopyToBuffer(struct PjRtClient *client,
                  struct PjRtBuffer *buffer,
                  const void *data,
                  size_t offset,
                  size_t size,
                  struct PjRtBuffer **bufferP);

// Waits for the programs that use the buffer, and returns its address in the device's memory. That
// is valid until the buffer is freed or donated. The host may write there while no program uses it.
// Elements of under 8 bits are packed.
void *UnsafeBufferPointer(struct PjRtBuffer *buffer);

// The buffer's dimensions, borrowed until it is freed.
const int64_t *BufferShape(struct PjRtBuffer *buffer);

// The number of the buffer's dimensions.
int64_t BufferNDimensions(struct PjRtBuffer *buffer);

// The buffer's `ReactantElementType`.
int BufferPrimitiveType(struct PjRtBuffer *buffer);

// Whether the buffer is in the host's memory.
uint8_t BufferOnCPU(struct PjRtBuffer *buffer);

// The buffer's device. It belongs to the client.
struct PjRtDevice *BufferToDevice(struct PjRtBuffer *buffer);

// The buffer's client: the handle that was returned when it was made.
struct PjRtClient *BufferToClient(struct PjRtBuffer *buffer);

// Frees a client. Its buffers, executables and futures stay valid, and so do its devices until the
// last buffer and executable are freed.
void FreeClient(struct PjRtClient *client);

// The number of devices, those of other processes included.
int ClientNumDevices(struct PjRtClient *client);

// The number of devices that this process can use.
int ClientNumAddressableDevices(struct PjRtClient *client);

// This process's place among those that share the devices.
int ClientProcessIndex(struct PjRtClient *client);

// The device with this global id. It belongs to the client.
struct PjRtDevice *ClientGetDevice(struct PjRtClient *client, int device_id);

// The device of this process with this local id. It belongs to the client.
struct PjRtDevice *ClientGetAddressableDevice(struct PjRtClient *client, int device_id);

// The platform's name, such as "cpu" or "cuda". Free it with `free`.
char *ClientGetPlatformName(struct PjRtClient *client);

// Fills `out_devices`, which has room for `ClientNumDevices`. They belong to the client.
void ClientGetDevices(struct PjRtClient *client, struct PjRtDevice **out_devices);

// Fills `out_devices`, which has room for `ClientNumAddressableDevices`. They belong to the client.
void ClientGetAddressableDevices(struct PjRtClient *client, struct PjRtDevice **out_devices);

// Compiles a module, and leaves it as it is. `options` is a `CompileOptionsProto`, or NULL for the
// first device with XLA's defaults. Free the result with `ExecutableFree`.
struct PjRtLoadedExecutable *ClientCompileWithProto(struct PjRtClient *client,
                                                    MlirModule module,
                                                    const char *options,
                                                    size_t options_size);

// As `ClientCompileWithProto`, for the device `device_id`. If that is negative, it compiles for
// `mesh_ids`: the first replica's partitions, then the next's. A cache's path is read only if the
// cache is enabled.
struct PjRtLoadedExecutable *ClientCompile(struct PjRtClient *client,
                                           MlirModule module,
                                           int64_t device_id,
                                           const int64_t *mesh_ids,
                                           int64_t num_mesh_ids,
                                           const char *xla_gpu_cuda_data_dir,
                                           bool use_shardy_partitioner,
                                           int64_t num_replicas,
                                           int64_t num_partitions,
                                           bool use_spmd_partitioning,
                                           bool kernel_cache_enabled,
                                           const char *kernel_cache_path,
                                           bool autotune_cache_enabled,
                                           const char *autotune_cache_path,
                                           int process_id,
                                           bool enable_enzyme_comms);

// Adds StableHLO, Shardy and the other dialects that programs use to a registry.
void InitializeRegistry(MlirDialectRegistry registry);

// Loads MLIR, which registers its passes. Enzyme's start with the first pipeline that runs.
void InitializePasses(MlirDialectRegistry _registry);

// Loads those dialects into a context, and admits Enzyme's as unregistered ones.
void RegisterDialects(MlirContext context);

// The activity of an argument or result of `enzyme.autodiff`: 0 is active, 1 duplicated, 2 constant,
// 3 duplicated without its value, 4 active without it, and 5 constant without it.
MlirAttribute enzymeActivityAttrGet(MlirContext context,
                                    int32_t activity);

// Parses operations onto the end of a block. They are always verified. Invalid
// code gives a diagnostic and false.
bool mlirOperationInject(MlirContext context,
                         MlirBlock block,
                         MlirStringRef code,
                         MlirLocation _location,
                         bool _verify);

// Parses and verifies one operation, which the caller owns. Invalid code gives a diagnostic and
// a null operation.
MlirOperation mlirOperationParse(MlirContext context,
                                 MlirBlock _block,
                                 MlirStringRef code,
                                 MlirLocation _location,
                                 bool _verify);

// Whether the operation is a function, of any dialect.
bool mlirIsFunctionOpInterface(MlirOperation operation);

// The type of a function. Any other operation is an error.
MlirType mlirGetFunctionTypeFromOperation(MlirOperation operation);

// The function that holds the operation, or a null operation.
MlirOperation mlirGetParentOfTypeFunctionOp(MlirOperation operation);

// Sets an attribute on one argument of a `func.func`.
void ReactantFuncSetArgAttr(MlirOperation function,
                            ptrdiff_t index,
                            MlirStringRef name,
                            MlirAttribute value);

// Sets an attribute on one result of a `func.func`.
void ReactantFuncSetResultAttr(MlirOperation function,
                               ptrdiff_t index,
                               MlirStringRef name,
                               MlirAttribute value);

// Moves the symbols of `source` into `target`, as private ones, and renames those that clash.
// Returns the one that was called `entry`. The caller still owns `source`, which is then empty.
MlirOperation LinkInModule(MlirModule target, MlirModule source, const char *entry);

// Splits MLIR text into at most `capacity` tokens, and returns their number.
//  
// The kinds are 1 `%value`, 2 `@symbol`, 3 `^block`, 4 string, 5 punctuation, 6 keyword,
// 7 identifier, 8 `#attribute`, 9 `!type`, 10 number, 11 integer type, and -1 for an error.
int32_t ReactantLexMLIR(MlirContext _context,
                        const char *input,
                        int32_t length,
                        int32_t *kinds,
                        int32_t *offsets,
                        int32_t *lengths,
                        int32_t capacity);

// Prints an operation to stderr.
void dump_op(MlirOperation operation);

// Prints a value to stderr.
void dump_mval(MlirValue value);

// Writes an operation to a file, with its locations.
void dump_operation(MlirOperation operation, const char *path);

// Writes a string to a file.
void dump_string(const char *string, const char *path);

// The target that this library was built for, as LLVM names it. Free it with `free`.
char *GetDefaultTargetTriple(void);

// Does nothing. It names a symbol for the `lower-jit` pass, and programs that need that pass are
// refused.
void EnzymeJaXMapSymbol(const char *_name, void *_address);

// Does nothing. Upstream's handler calls CPU code that `lower-jit` made.
void RegisterEnzymeXLACPUHandler(void);

// Does nothing. Upstream's handler calls GPU code that `lower-jit` made.
void RegisterEnzymeXLAGPUHandler(void);

// Always fails: the MLIR provider cannot import LLVM IR.
MlirModule ConvertLLVMToMLIR(void *_module, MlirContext _context);

// Always fails: the MLIR provider cannot import LLVM IR.
MlirModule ConvertLLVMStrToMLIR(const char *_text, MlirContext _context);

// Always fails: the MLIR provider cannot import LLVM IR.
MlirModule ConvertLLVMBCToMLIR(const uint8_t *_bitcode, size_t _size, MlirContext _context);

// Fails, since LLVM is inside the plugin, for any option but `--nvptx-fma-level=1`. Reactant.jl gives
// that after making a GPU client, and it has no effect: XLA resets LLVM's options for its compiles.
void ReactantLLVMParseCommandLineOptions(int argc,
                                         const char *const *argv,
                                         const char *_overview);

// Always fails: LLVM is inside the plugin.
void *ReactantCompileMhloToLLVM(const char *_text,
                                size_t _size,
                                char **_output,
                                uint8_t _xla_runtime,
                                const char *_pipeline);

// Does nothing, as `ReactantCompileMhloToLLVM` returns only NULL.
void ReactantFreeLocalExecutable(void *_executable);

// Always fails: LLVM is inside the plugin.
void ReactantCreateLLVMMod(const char *_function,
                           size_t _function_size,
                           const char *_source,
                           size_t _source_size,
                           const int64_t *_output_shapes,
                           const size_t *_output_ranks,
                           size_t _output_shape_count,
                           const char *const *_output_names,
                           size_t _output_name_count,
                           const int64_t *_input_shapes,
                           const size_t *_input_ranks,
                           size_t _input_shape_count,
                           const char *const *_input_names,
                           size_t _input_name_count,
                           const char *const *_arguments,
                           size_t _argument_count,
                           int _mode,
                           int _language,
                           uint8_t _xla_runtime,
                           const char *_pipeline,
                           void **_module,
                           void **_context,
                           size_t *_offset,
                           size_t *_scratch_size);

// XLA's form of a `#sdy.sharding` on a `#sdy.mesh`. Free it with `free_hlo_sharding`.
struct HloSharding *hloShardingFromTensorShardingAttr(MlirAttribute sharding, MlirAttribute mesh);

// A sharding as a `#sdy.sharding` on the mesh whose name is the string `mesh_name`. The two arrays
// have an entry for each dimension, and a priority below 1 is none. A sharding that does not
// follow the mesh's axes is an error.
MlirAttribute hloShardingToTensorShardingAttr(MlirContext context,
                                              struct HloSharding *sharding,
                                              MlirAttribute mesh_name,
                                              MlirAttribute mesh,
                                              int64_t rank,
                                              const bool *is_closed,
                                              const int64_t *priority);

// Adds Shardy's propagation to a pass manager. Shardy inlines no calls, whatever `skip_inline` is.
void addSdyPropagationPipeline(MlirOpPassManager manager,
                               uint8_t keep_sharding_rules,
                               uint8_t conservative_propagation,
                               uint8_t debug_sharding_origins,
                               uint8_t debug_propagation_edge_sharding,
                               uint8_t skip_convert_to_reshard,
                               uint8_t _skip_inline,
                               uint8_t enable_insert_explicit_collectives);

// Makes a client on the CUDA plugin, which it looks for at `REACTANT_CUDA_PLUGIN`, then beside this
// library, then where `reactant-extra install cuda` puts it. NULL for `allowed_devices` allows every
// GPU, and `platform_name` may be NULL. With more than one node, `distributed_runtime_client` must be
// connected; the call then waits for the other nodes' calls, and the result keeps the connection
// alive. Free it with `FreeClient`.
struct PjRtClient *MakeGPUClient(int node_id,
                                 int num_nodes,
                                 const int64_t *allowed_devices,
                                 int64_t num_allowed_devices,
                                 double memory_fraction,
                                 bool preallocate,
                                 const char *platform_name,
                                 const char **error,
                                 struct HeldDistributedRuntimeClient *distributed_runtime_client);

// Fails unless the `CUresult` is 0.
void ReactantHandleCuResult(uint32_t curesult);

// Always 0: no CUDA is linked into this library. It loads nothing.
int32_t ReactantHermeticCudaGetVersion(void);

// The newest CUDA that the driver supports, such as 13020 for 13.2. With no driver it is 0, which
// is no error. This and the queries below load the driver.
int32_t ReactantCudaDriverGetVersion(void);

// The 9 of compute capability 9.0, for the first GPU.
int32_t ReactantCudaDeviceGetComputeCapalilityMajor(void);

// The 0 of compute capability 9.0, for the first GPU.
int32_t ReactantCudaDeviceGetComputeCapalilityMinor(void);

// The threads in a warp of the first GPU.
int32_t ReactantCudaDeviceGetWarpSizeInThreads(void);

// Describes the GPU with this local id.
void ReactantCudaDeviceGetProperties(struct DeviceProperties *jlprops, int32_t device_id);

// Gives a kernel's registers, its spills in 4-byte words, and the most threads in its blocks.
// `binary` is a cubin, a fatbin or PTX. It is loaded in the thread's context, or else on the first GPU.
void ReactantCudaGetRegsSpillsMaxThreadsFromBinary(const char *binary,
                                                   const char *fnname,
                                                   int32_t *regs,
                                                   int32_t *spills,
                                                   int32_t *maxThreads);

// The device's client: the handle that was returned when it was made.
struct PjRtClient *DeviceToClient(struct PjRtDevice *device);

// The device's model. Free it with `free`.
char *DeviceGetKind(struct PjRtDevice *device);

// The id that `ClientGetAddressableDevice` takes.
int64_t PjRtDeviceGetLocalDeviceId(struct PjRtDevice *device);

// The id that `ClientGetDevice` takes.
int64_t PjRtDeviceGetGlobalDeviceId(struct PjRtDevice *device);

// The hardware's own number, such as a CUDA ordinal. PJRT makes it the local id.
int64_t PjRtDeviceGetLocalHardwareId(struct PjRtDevice *device);

// Whether this process can use the device.
bool pjrt_device_is_addressable(struct PjRtDevice *device);

// Fills `jlstats`. On the CPU it counts the device's buffers, and the pool's figures are the whole
// process's.
void PjRtDeviceGetAllocatorStats(struct PjRtDevice *device, struct JLAllocatorStats *jlstats);

// Makes a client of the service at `host:port`, and does not connect yet. Free it with
// `free_distributed_runtime_client`.
struct HeldDistributedRuntimeClient *GetDistributedRuntimeClientWithOptions(const char *c_address,
                                                                            const struct DistributedRuntimeClientOptions *options);

// As `GetDistributedRuntimeClientWithOptions`, for a client that polls for errors and shuts down
// when it is destroyed. `init_timeout` is in seconds.
struct HeldDistributedRuntimeClient *GetDistributedRuntimeClient(const char *c_address,
                                                                 int32_t node_id,
                                                                 int32_t rpc_timeout_in_seconds,
                                                                 int32_t init_timeout,
                                                                 int32_t shutdown_timeout_in_minutes,
                                                                 int32_t heartbeat_timeout_in_seconds,
                                                                 bool use_compression);

// Frees a client. It is destroyed once no `PjRtClient` uses it, which may wait for the other nodes.
void free_distributed_runtime_client(struct HeldDistributedRuntimeClient *client);

// Waits for the service to come up and for all nodes to connect. The error names those that do not.
void distributed_runtime_client_connect(struct HeldDistributedRuntimeClient *client);

// Waits for all nodes to shut down, and disconnects. It fails if the job has.
void distributed_runtime_client_shutdown(struct HeldDistributedRuntimeClient *client);

// Starts the service, which listens on `host:port` and nowhere else. It trusts whoever can reach
// that. Free it with `free_distributed_runtime_service`.
struct DistributedRuntimeService *GetDistributedRuntimeServiceWithOptions(const char *c_address,
                                                                          const struct DistributedRuntimeServiceOptions *options);

// As `GetDistributedRuntimeServiceWithOptions`, for a job that is not recoverable.
struct DistributedRuntimeService *GetDistributedRuntimeService(const char *c_address,
                                                               int num_nodes,
                                                               int32_t heartbeat_timeout_in_seconds,
                                                               int32_t cluster_register_timeout_in_minutes,
                                                               int32_t shutdown_timeout_in_minutes);

// Frees a service. It shuts down once this process's own clients of it are destroyed.
void free_distributed_runtime_service(struct DistributedRuntimeService *service);

// Stops the service and closes its port. The job fails for any node that is still connected.
void distributed_runtime_service_shutdown(struct DistributedRuntimeService *service);

// Makes a buffer of a DLPack tensor, and takes the tensor over even if it fails. Its deleter is
// called once, on any thread, when neither the buffer nor a program needs it.
//
// The two share memory if the tensor is on `device`, dense, row-major and aligned to 64 bytes. Any
// other tensor in the host's memory is copied. Programs never write to shared memory, even if it
// is donated. `CopyToBuffer` does, unless the tensor is read-only: then the buffer moves to a copy.
// Free the result with `PjRtBufferFree`.
struct PjRtBuffer *ReactantBufferFromDLPackVersioned(struct DLManagedTensorVersioned *tensor,
                                                     struct PjRtDevice *device);

// As `ReactantBufferFromDLPackVersioned`, for the struct of DLPack before 1.0.
struct PjRtBuffer *ReactantBufferFromDLPack(struct DLManagedTensor *tensor,
                                            struct PjRtDevice *device);

// Waits for the programs that use the buffer, and returns a DLPack tensor that shares its memory.
// That stays valid until the tensor's deleter is called, even if the buffer is freed or donated.
struct DLManagedTensorVersioned *ReactantBufferToDLPackVersioned(struct PjRtBuffer *buffer);

// As `ReactantBufferToDLPackVersioned`, for the struct of DLPack before 1.0.
struct DLManagedTensor *ReactantBufferToDLPack(struct PjRtBuffer *buffer);

// Prints `str` to stderr and exits with status 1.
void reactantXLAThrow(const char *str);

// Stores a runtime in `*lrtP`, or counts one more user of the runtime that is there. `backend` is
// "xla-gpu", "xla-tpu", or anything else for the CPU. Compiled programs check for no errors, so if
// no `ReactantThrowError` hook is set, this sets it to `reactantXLAThrow`.
void reactantXLAInit(struct LinkableRuntime **lrtP, const char *backend);

// Undoes one `reactantXLAInit`. The last frees the runtime and its allocations, and sets `*lrt` to
// NULL.
void reactantXLADeInit(struct LinkableRuntime **lrt);

// Allocates an array of the element type `ptype`, and returns a device pointer. The host may add
// byte offsets to it, but not read or write through it. Free it with `reactantXLAFree`.
void *reactantXLAMalloc(struct LinkableRuntime **lrtP,
                        uint64_t ptype,
                        uint64_t shapeLen,
                        const uint64_t *shape);

// Frees the allocation that starts at `buffer0`, if there is one.
void reactantXLAFree(struct LinkableRuntime **lrtP, void *buffer0);

// Copies `size` bytes, which may overlap. `direction` is a `cudaMemcpyKind`: 0 host to host, 1 host
// to device, 2 device to host, 3 device to device, or 4 for whichever the pointers are.
void reactantXLAMemcpy(struct LinkableRuntime **lrtP,
                       void *dst,
                       const void *src,
                       size_t size,
                       int32_t direction);

// Runs the function `@main` in `modstr`, or else its last function, and waits for it. `args` are
// device pointers, anywhere in their allocations, and each result is stored where its argument was.
// A function whose types leave sizes open needs `reactant-extra install compiler`.
void reactantXLAExec(struct LinkableRuntime **lrtP,
                     const char *modstr,
                     int64_t argcnt,
                     void *const *args);

// Compiles StableHLO, as text or bytecode, or all that JAX's `Exported.serialize()` gives. `options`
// is a `CompileOptionsProto`, or NULL for the first device with XLA's defaults. Free the result with
// `ExecutableFree`.
struct PjRtLoadedExecutable *ReactantCompile(struct PjRtClient *client,
                                             const char *code,
                                             size_t code_size,
                                             const char *options,
                                             size_t options_size);

// As `ReactantCompile`, for a program with symbolic sizes. Argument `i` has the `ranks[i]` dimensions
// at `dims[i]`, which are those of the whole array if it is sharded. Sizes that break the program's
// constraints are an error. A program with no symbolic sizes takes no notice of the shapes.
struct PjRtLoadedExecutable *ReactantCompileForShapes(struct PjRtClient *client,
                                                      const char *code,
                                                      size_t code_size,
                                                      size_t num_args,
                                                      const size_t *ranks,
                                                      const int64_t *const *dims,
                                                      const char *options,
                                                      size_t options_size);

// XLA's default `DebugOptions` with `XLA_FLAGS` applied, to edit and put in compile options. It
// loads the CPU plugin. Free the `*size` bytes with `free`.
void *ReactantGetDebugOptions(size_t *size);

// The default `CompileOptionsProto`. Free the `*size` bytes with `free`.
void *ReactantGetCompileOptions(size_t *size);

// Writes an executable to a file, with its StableHLO. A program that holds an address of this
// process is refused.
void ReactantExecutableSave(struct PjRtLoadedExecutable *exec, const char *file);

// Opens a saved executable, and compiles it again if the plugin or the machine differs. The file
// holds machine code: trust it as you would a shared library. Free the result with `ExecutableFree`.
struct PjRtLoadedExecutable *ReactantExecutableLoad(struct PjRtClient *client,
                                                    const char *file);

// Frees an executable. Executions that are running go on.
void ExecutableFree(struct PjRtLoadedExecutable *exec);

// The executable's client: the handle that was returned when it was made.
struct PjRtClient *PjRtLoadedExecutableGetClient(struct PjRtLoadedExecutable *exec);

// The number of replicas that it was compiled for.
int PjRtLoadedExecutableNumReplicas(struct PjRtLoadedExecutable *exec);

// The number of partitions that it was compiled for.
int PjRtLoadedExecutableNumPartitions(struct PjRtLoadedExecutable *exec);

// The number of the program's parameters.
size_t ReactantExecutableNumParameters(struct PjRtLoadedExecutable *exec);

// The number of the program's results.
size_t ReactantExecutableNumResults(struct PjRtLoadedExecutable *exec);

// The shape of a parameter, counting from 0.
struct ReactantShape ReactantExecutableGetParameterShape(struct PjRtLoadedExecutable *exec,
                                                         size_t index);

// The shape of a result, counting from 0.
struct ReactantShape ReactantExecutableGetResultShape(struct PjRtLoadedExecutable *exec,
                                                      size_t index);

// Runs a program on one device. It checks the count, type, shape and device of the arguments.
//
// An argument is donated if its flag in `is_arg_donatable` is set and the program aliases it to a
// result. It must then only be freed. NULL donates nothing.
//
// Fills `op_results`, and `future_results` with a future for each result; the host frees both. Sets
// `*futures` to whether it gave futures. Both of these may be NULL: reading a result waits anyway.
//
// A small program runs before this returns, and then its failure is this call's. Any other's sticks
// to its futures and its results. A program with no results is always awaited.
void XLAExecuteSharded(struct PjRtLoadedExecutable *exec,
                       int num_args,
                       struct PjRtBuffer *const *op_args,
                       struct PjRtDevice *device,
                       const uint8_t *is_arg_donatable,
                       int num_results,
                       struct PjRtBuffer **op_results,
                       uint8_t *futures,
                       struct FutureType **future_results);

// As `XLAExecuteSharded`, on all of the program's devices in this process: each replica's partitions
// in turn. `op_args` has the first device's arguments, then the next's, and so do the results.
// `num_results` and the flags are those of one device.
void XLAExecute(struct PjRtLoadedExecutable *exec,
                int op_args_len,
                struct PjRtBuffer *const *op_args,
                const uint8_t *is_arg_donatable,
                int num_results,
                struct PjRtBuffer **op_results,
                uint8_t *futures,
                struct FutureType **future_results);

// Frees a future. Its execution goes on.
void FreeFuture(struct FutureType *future);

// Whether the execution has ended, well or badly.
uint8_t FutureIsReady(struct FutureType *future);

// Waits for the execution, and fails if it did.
void FutureAwait(struct FutureType *future);

// As `FutureAwait`, for at most `seconds`. Returns whether the execution has succeeded. Running out
// of time returns false and is not an error.
bool ReactantFutureAwaitFor(struct FutureType *future, double seconds);

// Adds an XLA FFI handler, an `XLA_FFI_Handler *` built against any version of XLA's headers, for
// present and future clients of `platform` ("Host" or "cpu", "CUDA", ...). It must never be unloaded.
// A name keeps its first handler, except that a built-in one of jaxlib's gives way. Returns a status code.
int32_t ReactantRegisterFfiHandler(const char *name,
                                   const char *platform,
                                   void *handler);

// As `ReactantRegisterFfiHandler`, for a plain C function. `user_data` must stay valid for good.
int32_t ReactantRegisterHandler(const char *name,
                                const char *platform,
                                ReactantHandler handler,
                                void *user_data);

// Adds a custom call of XLA's older, untyped kind, for present and future clients of a GPU platform.
// XLA calls it directly, so it must not throw. The CPU plugin takes none, and "Host" is refused.
void RegisterCustomCallTarget(const char *name,
                              void *address,
                              const char *platform);

// Registers `reactant_julia_callback`, with the other built-in handlers. Making a client does so too.
void registerReactantXLAFFI(void);

// Registers `xla_throw_error` and `xla_always_throw_error`, with the other built-in handlers. Making
// a client does so too.
void registerEnzymeJaXXLAFFI(void);

// Stores the executable's optimized module in `*hlo_modules`, and 1 in `*nmodules`: all partitions
// run the same one. Free it with `FreeHloModule`.
void PjRtLoadedExecutableGetHloModules(struct PjRtLoadedExecutable *exec,
                                       struct HeldHloModule **hlo_modules,
                                       int32_t *nmodules);

// As `PjRtLoadedExecutableGetHloModules`.
void ifrt_loaded_executable_get_hlo_modules(struct PjRtLoadedExecutable *exec,
                                            struct HeldHloModule **hlo_modules,
                                            int32_t *nmodules);

// StableHLO as HLO, before XLA's optimizations. It leaves `module` as it is. Free the result
// with `FreeHloModule`.
struct HeldHloModule *convertMlirModuleToHloModule(MlirModule module);

// Parses HLO text. Free the result with `FreeHloModule`.
struct HeldHloModule *parseAndReturnUnverifiedHloModule(const char *hlo);

// Frees a module, with its computations and instructions.
void FreeHloModule(struct HeldHloModule *hlo_module);

// XLA's text of a module: in full for `print_options` 0, short for 1, canonical for 2, and a
// fingerprint for 3 and 4. Free the result with `free`.
char *HloModuleToString(struct HeldHloModule *hlo_module, int32_t print_options);

// XLA's cost analysis of a module.
void pjrt_hlo_module_cost_analysis_properties(struct PjRtClient *client,
                                              struct HeldHloModule *hlo_module,
                                              struct JLHloCostAnalysisProperties *properties);

// As `pjrt_hlo_module_cost_analysis_properties`.
void ifrt_hlo_module_cost_analysis_properties(struct PjRtClient *client,
                                              struct HeldHloModule *hlo_module,
                                              struct JLHloCostAnalysisProperties *properties);

// The memory that a program needs on each device.
struct ReactantMemoryUsage ReactantExecutableGetMemoryUsage(struct PjRtLoadedExecutable *exec);

// The computation that runs first.
struct HloComputation *hloModuleGetEntryComputation(struct HeldHloModule *hlo_module);

// Does nothing: a computation goes with its module.
void freeHloComputation(struct HloComputation *_computation);

// Its lines of the module's text, for `print_options` 0 or 1. Free the result with `free`.
char *hloComputationToString(struct HloComputation *computation, int32_t print_options);

// The number of its instructions.
int64_t hloComputationInstructionCount(struct HloComputation *computation);

// Fills an array with all its instructions, each after its operands.
void hloComputationGetInstructionsPostOrder(struct HloComputation *computation,
                                            int64_t num_instructions,
                                            struct HloInstruction **instructions);

// Does nothing: an instruction goes with its module.
void freeHloInstruction(struct HloInstruction *_instruction);

// Its line of the module's text, for `print_options` 0 or 1. Free the result with `free`.
char *hloInstructionToString(struct HloInstruction *instruction, int32_t print_options);

// Whether it applies a computation, as a reduction or a call does.
uint8_t hloInstructionHasToApply(struct HloInstruction *instruction);

// The computation that it applies.
struct HloComputation *hloInstructionGetToApply(struct HloInstruction *instruction);

// A code for `hloOpcodeToString`. As in XLA, the numbers may change between releases.
uint8_t hloInstructionGetOpcode(struct HloInstruction *instruction);

// An opcode's name, such as `add`. Free the result with `free`.
char *hloOpcodeToString(uint8_t opcode);

// Whether it is a fusion: several operations in one kernel.
uint8_t hloInstructionIsFusion(struct HloInstruction *instruction);

// A fusion's kind, for `hloFusionKindToString`.
uint8_t hloInstructionGetFusionKind(struct HloInstruction *instruction);

// A fusion kind's name, such as `kLoop`. Free the result with `free`.
char *hloFusionKindToString(uint8_t kind);

// The operations that a fusion holds.
struct HloComputation *hloInstructionFusedInstructionsComputation(struct HloInstruction *instruction);

// Cuts up `data`, a whole array of the `ReactantElementType` `dtype_kind`, and copies each part to
// its device.
struct HeldIfrtArray *ifrt_client_make_array_from_host_buffer(struct PjRtClient *client,
                                                              const void *data,
                                                              int dtype_kind,
                                                              int ndims,
                                                              const int64_t *c_shape,
                                                              struct HeldIfrtSharding *sharding,
                                                              int c_semantics);

// Copies `data` to one device's memory of the kind `mem_kind`. NULL or "" stands for its default.
struct HeldIfrtArray *ifrt_client_make_single_shard_array_from_host_buffer(struct PjRtClient *client,
                                                                           const void *data,
                                                                           int dtype_kind,
                                                                           int ndims,
                                                                           const int64_t *c_shape,
                                                                           int c_semantics,
                                                                           struct PjRtDevice *device,
                                                                           const char *mem_kind);

// Makes an array from its parts on the host. Each of `host_buffers` has `ndims` dimensions, and goes
// to the places that `addressable_shard_indices` lists among the sharding's devices in this process.
struct HeldIfrtArray *ifrt_make_array_from_host_buffer_shards(struct PjRtClient *client,
                                                              const void *const *host_buffers,
                                                              int num_buffers,
                                                              const int64_t *const *host_buffer_shapes,
                                                              const int64_t *const *addressable_shard_indices,
                                                              const int64_t *addressable_shard_indices_sizes,
                                                              int dtype_kind,
                                                              int ndims,
                                                              const int64_t *final_buffer_shape,
                                                              struct HeldIfrtSharding *sharding,
                                                              int32_t c_host_buffer_semantics);

// Joins an array for each of the sharding's devices in this process, in their order. Each must have
// the size of its index domain.
struct HeldIfrtArray *ifrt_client_assemble_array_from_single_shards(struct PjRtClient *client,
                                                                    int32_t ndims,
                                                                    const int64_t *c_shape,
                                                                    struct HeldIfrtSharding *sharding,
                                                                    int32_t narrays,
                                                                    struct HeldIfrtArray *const *c_arrays,
                                                                    int32_t c_semantics);

// Gives `*narrays` arrays, one for each of its devices in this process. If
// `c_single_device_shard_semantics` is not 0, it must have no others. Free the list with `free`.
struct HeldIfrtArray **ifrt_array_disassemble_into_single_device_arrays(struct HeldIfrtArray *array,
                                                                        int32_t c_semantics,
                                                                        int32_t c_single_device_shard_semantics,
                                                                        int32_t *narrays);

// Copies a buffer to an array on the same device.
struct HeldIfrtArray *ifrt_pjrt_array_create(struct PjRtClient *client, struct PjRtBuffer *buffer);

// A copy, which stays valid when the array is donated. It takes no memory until then.
struct HeldIfrtArray *ifrt_copy_array(struct HeldIfrtArray *array);

// Copies arrays to the devices and the memory of `dst_sharding`, cut as it says. Free the list with
// `free`.
struct HeldIfrtArray **ifrt_copy_arrays_to_device_with_sharding(struct PjRtClient *client,
                                                                struct HeldIfrtArray *const *arrays,
                                                                int32_t num_arrays,
                                                                struct HeldIfrtSharding *dst_sharding,
                                                                int32_t c_semantics);

// Waits for the array, and gathers all of it into `data`. Fails if the execution that computes it
// did, or if a part is only in another process.
void ifrt_array_copy_to_host_buffer(struct HeldIfrtArray *array, void *data);

// As `ifrt_array_copy_to_host_buffer`, so the future has already ended. The array stays valid,
// whatever `semantics` is.
struct FutureType *ifrt_CopyArrayToHostBuffer(struct HeldIfrtArray *array,
                                              void *data,
                                              int semantics);

// Frees an array, donated or not.
void ifrt_free_array(struct HeldIfrtArray *array);

// As `ifrt_free_array`.
void ifrt_array_dtor(struct HeldIfrtArray *array);

// The whole array's dimensions. The list is never freed.
const int64_t *ifrt_array_shape(struct HeldIfrtArray *array);

// The number of the array's dimensions.
int64_t ifrt_array_ndims(struct HeldIfrtArray *array);

// The array's `ReactantElementType`.
int ifrt_array_eltype(struct HeldIfrtArray *array);

// The array's client: the handle that was returned when it was made.
struct PjRtClient *ifrt_array_to_client(struct HeldIfrtArray *array);

// The array's sharding. Free it with `free_ifrt_sharding`.
struct HeldIfrtSharding *ifrt_array_to_sharding(struct HeldIfrtArray *array);

// As `MakeCPUClient`. There must be one node, so `distributed_runtime_client` is not used.
struct PjRtClient *ifrt_make_pjrt_cpu_client(uint8_t asynchronous,
                                             int node_id,
                                             int num_nodes,
                                             struct HeldDistributedRuntimeClient *distributed_runtime_client,
                                             const char **error);

// As `MakeGPUClient`.
struct PjRtClient *ifrt_make_pjrt_gpu_client(int node_id,
                                             int num_nodes,
                                             const int64_t *allowed_devices,
                                             int64_t num_allowed_devices,
                                             double memory_fraction,
                                             bool preallocate,
                                             const char *platform_name,
                                             const char **error,
                                             struct HeldDistributedRuntimeClient *distributed_runtime_client);

// As `MakeTPUClient`. With several nodes, the plugin gets the key-value store of their job.
struct PjRtClient *ifrt_make_pjrt_tpu_client(const char *tpu_path,
                                             const char **error,
                                             int node_id,
                                             int num_nodes,
                                             struct HeldDistributedRuntimeClient *distributed_runtime_client);

// Takes over `pjrt_client`, even on failure. With one node, it returns the same handle. With several,
// it makes the client anew, so that the plugin gets the key-value store of their job. `key_prefix` is
// not used.
struct PjRtClient *ifrt_pjrt_make_client_with_default_kv_store(struct PjRtClient *pjrt_client,
                                                               int node_id,
                                                               int num_nodes,
                                                               struct HeldDistributedRuntimeClient *distributed_runtime_client,
                                                               const char **error,
                                                               const char *key_prefix);

// As `FreeClient`.
void ifrt_FreeClient(struct PjRtClient *client);

// As `FreeClient`.
void ifrt_client_dtor(struct PjRtClient *client);

// As `ClientNumDevices`.
int ifrt_client_device_count(struct PjRtClient *client);

// As `ClientNumAddressableDevices`.
int ifrt_client_addressable_device_count(struct PjRtClient *client);

// As `ClientGetDevices`.
void ifrt_client_devices(struct PjRtClient *client, struct PjRtDevice **out_devices);

// As `ClientGetDevices`.
void ifrt_client_all_devices(struct PjRtClient *client, struct PjRtDevice **out_devices);

// As `ClientGetAddressableDevices`.
void ifrt_client_addressable_devices(struct PjRtClient *client, struct PjRtDevice **out_devices);

// As `ClientGetDevice`.
struct PjRtDevice *ifrt_client_lookup_device(struct PjRtClient *client, int dev_id);

// As `ClientGetDevice`.
struct PjRtDevice *ifrt_ClientGetDevice(struct PjRtClient *client, int idx);

// As `ClientGetAddressableDevice`.
struct PjRtDevice *ifrt_client_lookup_addressable_device(struct PjRtClient *client,
                                                         int local_hw_id);

// As `ClientGetAddressableDevice`.
struct PjRtDevice *ifrt_ClientGetAddressableDevice(struct PjRtClient *client, int idx);

// As `ClientProcessIndex`.
int ifrt_ClientProcessIndex(struct PjRtClient *client);

// As `ClientGetPlatformName`.
char *ifrt_ClientGetPlatformName(struct PjRtClient *client);

// As `PjRtDeviceGetGlobalDeviceId`.
int64_t ifrt_DeviceGetGlobalDeviceId(struct PjRtDevice *device);

// As `PjRtDeviceGetLocalHardwareId`.
int64_t ifrt_DeviceGetLocalHardwareId(struct PjRtDevice *device);

// As `DeviceGetKind`.
char *ifrt_DeviceGetKind(struct PjRtDevice *device);

// As `DeviceToClient`.
struct PjRtClient *ifrt_DeviceToClient(struct PjRtDevice *device);

// As `pjrt_device_is_addressable`.
bool ifrt_DeviceIsAddressable(struct PjRtDevice *device);

// As `PjRtDeviceGetAllocatorStats`.
void ifrt_device_get_allocator_stats(struct PjRtDevice *device, struct JLAllocatorStats *jlstats);

// As `XLAExecute`, on whole arrays, whose types, sizes and shardings must be the program's. Where
// there are replicas, each device takes whatever shard it has, and the results are manually sharded.
//
// Sets `*futures`, and `*status` to one future for all devices. Both may be NULL. If a result is cut
// unevenly, this waits for the execution.
void ifrt_loaded_executable_execute(struct PjRtLoadedExecutable *exec,
                                    int num_args,
                                    struct HeldIfrtArray *const *op_args,
                                    const uint8_t *is_arg_donatable,
                                    int num_results,
                                    struct HeldIfrtArray **op_results,
                                    uint8_t *futures,
                                    struct FutureType **status);

// As `ClientCompileWithProto`.
struct PjRtLoadedExecutable *ifrt_compile_with_proto(struct PjRtClient *client,
                                                     MlirModule module,
                                                     const char *options,
                                                     size_t options_size);

// As `ClientCompile`.
struct PjRtLoadedExecutable *ifrt_compile(struct PjRtClient *client,
                                          MlirModule module,
                                          int64_t device_id,
                                          const int64_t *mesh_ids,
                                          int64_t num_mesh_ids,
                                          const char *xla_gpu_cuda_data_dir,
                                          bool use_shardy_partitioner,
                                          int64_t num_replicas,
                                          int64_t num_partitions,
                                          bool use_spmd_partitioning,
                                          bool kernel_cache_enabled,
                                          const char *kernel_cache_path,
                                          bool autotune_cache_enabled,
                                          const char *autotune_cache_path,
                                          int process_id,
                                          bool enable_enzyme_comms);

// As `ExecutableFree`.
void ifrt_loaded_executable_dtor(struct PjRtLoadedExecutable *exec);

// As `ExecutableFree`.
void ifrt_pjrt_loaded_executable_dtor(struct PjRtLoadedExecutable *exec);

// As `PjRtLoadedExecutableGetClient`.
struct PjRtClient *ifrt_loaded_executable_client(struct PjRtLoadedExecutable *exec);

// As `PjRtLoadedExecutableGetParameterShardings`.
void ifrt_loaded_executable_get_parameter_shardings(struct PjRtLoadedExecutable *exec,
                                                    struct OpSharding **op_shardings,
                                                    int32_t num_op_shardings);

// As `PjRtLoadedExecutableGetOuputShardings`.
void ifrt_loaded_executable_get_output_shardings(struct PjRtLoadedExecutable *exec,
                                                 struct OpSharding **op_shardings,
                                                 int32_t num_op_shardings);

// The number of devices that it runs on, those of other processes included.
int32_t ifrt_loaded_executable_num_devices(struct PjRtLoadedExecutable *exec);

// As `FreeFuture`.
void ifrt_free_future(struct FutureType *future);

// As `FutureIsReady`.
uint8_t ifrt_future_is_ready(struct FutureType *future);

// As `FutureAwait`.
void ifrt_future_await(struct FutureType *future);

// The memory that the device's arrays are in, unless a sharding names another.
struct IfrtMemory *ifrt_DeviceGetDefaultMemory(struct PjRtDevice *device);

// The `*size` memories that the device can use. The list is never freed.
struct IfrtMemory *const *ifrt_DeviceGetMemories(struct PjRtDevice *device, int32_t *size);

// The memory's kind.
struct IfrtMemoryKind *ifrt_MemoryGetMemoryKind(struct IfrtMemory *memory);

// The plugin's description of the memory. Free it with `free`.
char *ifrt_MemoryToString(struct IfrtMemory *memory);

// The kind of this name, such as "device" or "pinned_host".
struct IfrtMemoryKind *ifrt_memory_kind_from_string(const char *c_str);

// The kind without a name, which stands for a device's default.
struct IfrtMemoryKind *ifrt_memory_kind_with_optional_memory_space(void);

// Whether the kind has a name.
bool ifrt_memory_kind_has_value(struct IfrtMemoryKind *memory_kind);

// The kind's name, which may be empty. Free it with `free`.
char *ifrt_MemoryKindToString(struct IfrtMemoryKind *memory_kind);

// Whether both have the same name, or neither has one.
bool ifrt_MemoryKindsAreEqual(struct IfrtMemoryKind *a, struct IfrtMemoryKind *b);

// Binds a sharding's device numbers to places in `device_list`. Free the result with
// `free_ifrt_sharding`.
struct HeldIfrtSharding *ifrt_sharding_from_xla_hlo_sharding(struct PjRtClient *client,
                                                             struct PjRtDevice *const *device_list,
                                                             int32_t num_devices,
                                                             struct IfrtMemoryKind *memory_kind,
                                                             struct HloSharding *xla_hlo_sharding);

// Frees an IFRT sharding.
void free_ifrt_sharding(struct HeldIfrtSharding *sharding);

// Its `HloSharding`, which for a single device is replicated. Free that with `free_hlo_sharding`.
struct HloSharding *ifrt_sharding_to_xla_hlo_sharding(struct HeldIfrtSharding *sharding);

// Whether it was made for one device, and not from an `HloSharding`.
bool ifrt_sharding_is_single_device_sharding(struct HeldIfrtSharding *sharding);

// Whether each of its devices has the whole array.
bool ifrt_sharding_is_fully_replicated(struct HeldIfrtSharding *sharding);

// Describes it. Free the text with `free`.
char *ifrt_sharding_to_string(struct HeldIfrtSharding *sharding);

// The number of its devices, those of other processes included.
int32_t ifrt_sharding_devices_size(struct HeldIfrtSharding *sharding);

// Fills `devices`, which has room for `ifrt_sharding_devices_size`. They belong to the client.
void ifrt_sharding_to_device_list(struct HeldIfrtSharding *sharding, struct PjRtDevice **devices);

// Gives the start and the size of each device's part of an array, as `array_size_len` numbers for
// each device in turn. Where a dimension does not divide evenly, the last parts are smaller.
void ifrt_sharding_to_index_domains(struct HeldIfrtSharding *sharding,
                                    const int64_t *array_size_list,
                                    int32_t array_size_len,
                                    int64_t *index_domain_origins,
                                    int64_t *index_domain_shapes);

// As `FreeClient`.
void pjrt_client_dtor(HeldPjRtClient *client);

// As `ClientNumDevices`.
int pjrt_client_num_devices(HeldPjRtClient *client);

// As `ClientNumAddressableDevices`.
int pjrt_client_num_addressable_devices(HeldPjRtClient *client);

// As `ClientProcessIndex`.
int pjrt_client_pid(HeldPjRtClient *client);

// As `ClientGetDevice`.
struct PjRtDevice *pjrt_client_get_device(HeldPjRtClient *client, int device_id);

// As `ClientGetAddressableDevice`.
struct PjRtDevice *pjrt_client_get_addressable_device(HeldPjRtClient *client, int device_id);

// As `ClientGetPlatformName`.
char *pjrt_client_platform_name(HeldPjRtClient *client);

// As `ArrayFromHostBuffer`.
HeldPjRtBuffer *pjrt_buffer_from_host(HeldPjRtClient *client,
                                      const void *data,
                                      uint64_t ptype,
                                      size_t dim,
                                      const int64_t *cshape,
                                      struct PjRtDevice *device);

// As `PjRtBufferFree`.
void pjrt_buffer_dtor(HeldPjRtBuffer *buffer);

// As `UnsafeBufferPointer`.
void *pjrt_buffer_unsafe_buffer_pointer(HeldPjRtBuffer *buffer);

// As `BufferOnCPU`.
bool pjrt_buffer_is_on_cpu(HeldPjRtBuffer *buffer);

// As `CopyBufferToDevice`.
HeldPjRtBuffer *pjrt_buffer_copy_to_device(HeldPjRtBuffer *buffer, struct PjRtDevice *dst_device);

// As `BufferToHost`.
void pjrt_buffer_to_host(HeldPjRtBuffer *buffer, void *data);

// Waits for the buffer, and prints its shape and elements to stdout.
void pjrt_buffer_print(HeldPjRtBuffer *buffer);

// As `BufferToDevice`.
struct PjRtDevice *pjrt_buffer_get_device(HeldPjRtBuffer *buffer);

// A new handle to the buffer's client. Free it with `pjrt_client_dtor`.
HeldPjRtClient *pjrt_buffer_get_client(HeldPjRtBuffer *buffer);

// Makes a client on the CPU plugin, which it looks for at `REACTANT_CPU_PLUGIN`, then beside this
// library, then where `reactant-extra install cpu` puts it. The client has one device, or as many as
// `--xla_force_host_platform_device_count` in `XLA_FLAGS` says. Unless `asynchronous` is set, an
// execution returns only when it is done. `node_id` must be 0. Free it with `FreeClient`.
struct PjRtClient *MakeCPUClient(uint8_t asynchronous,
                                 int node_id);

// Makes a client of the plugin at `library_path`, with named create options. Free it with
// `FreeClient`.
struct PjRtClient *ReactantClientCreate(const char *library_path,
                                        const struct ReactantOption *options,
                                        size_t num_options);

// Loads a plugin under the name `device_type`. It and its table stay for the life of the process.
const struct PJRT_Api *LoadPjrtPlugin(const char *device_type,
                                      const char *library_path,
                                      const char **error);

// Initializes the plugin that was loaded as `device_type`. Returns a status code.
int InitializePjrtPlugin(const char *device_type, const char **error);

// Loads and initializes any PJRT plugin, and makes a client with the plugin's default options.
// `client_name` is not used. Free the client with `FreeClient`.
struct PjRtClient *MakeClientUsingPluginAPI(const char *device_type,
                                            const char *library_path,
                                            const char *client_name,
                                            const char **error);

// As `MakeClientUsingPluginAPI`, for a table that the host has. It must never be unloaded.
struct PjRtClient *MakeClientFromApi(const struct PJRT_Api *api,
                                     const char *device_type,
                                     const char *client_name,
                                     const char **error);

// As `MakeClientUsingPluginAPI`, for the libtpu at `TPU_LIBRARY_PATH`, or else at `tpu_path`.
struct PjRtClient *MakeTPUClient(const char *tpu_path, const char **error);

// Starts logging as `REACTANT_LOG` says. Making a client does so too.
void InitializeLogs(void);

// Logs what has at least the absl severity `level`: 0 info, 1 warning, 2 error, 3 nothing.
// A plugin takes the level that is set when it loads.
void SetLogLevel(int level);

// Sets the verbosity of this library's modules whose path starts with `module_pattern`, such as
// `ReactantExtra::runtime`: 0 info, 1 debug, 2 trace. For XLA's own, set `TF_CPP_VMODULE`.
void SetModuleLogLevel(const char *module_pattern, int level);

// Has `collector` called as buffers pile up, and before an allocation fails, so that the host can
// free those that it no longer uses. It runs on the allocating thread and may free handles. NULL
// removes it. Julia needs none.
void ReactantCollectorSet(ReactantCollector collector, void *user_data);

// Starts a profile; only one runs at a time. A `host_tracer_level` of 0 records no spans, and a
// `device_tracer_level` of 0 no device's events. The options go to the plugins that are loaded.
// Free the result with `ProfilerSessionDelete`.
struct ProfilerSession *CreateProfilerSession(uint32_t device_tracer_level,
                                              uint32_t host_tracer_level,
                                              const char *const *advanced_config_keys,
                                              const char *const *advanced_config_values,
                                              int n_advanced);

// Stops the profile and writes `HOST.xplane.pb` and `HOST.trace.json.gz` in the folder
// `folder/plugins/profile/TIME`. It replaces no file, and may be called again with another folder.
void ProfilerSessionCollectData(struct ProfilerSession *session, const char *folder);

// Frees a profile, and stops it if it is running.
void ProfilerSessionDelete(struct ProfilerSession *session);

// Begins a span of the host's own. The name may end in `#key=value,key=value#`. Returns an ID for
// `ProfilerActivityEnd`, which is 0 unless a profile runs with a host level of `level` or more.
int64_t ProfilerActivityStart(const char *name, int level);

// Ends a span, from any thread. An ID that is 0, ended or of an earlier profile is ignored. Like
// a function that frees, it leaves the last error alone.
void ProfilerActivityEnd(int64_t id);

// Serves xprof's capture requests on 127.0.0.1 only. Free the result with `ProfilerServerStop`.
struct ProfilerServer *ProfilerServerStart(int32_t port);

// Frees a server, and closes its port. A capture that has begun goes on.
void ProfilerServerStop(struct ProfilerServer *server);

// Includes a plugin in later profiles. Any plugin that this library has loaded or used already is.
void pjrt_client_register_profiler(const struct PJRT_Api *api);

// Has no effect: `XSpaceToToolsData` needs no remote workers. Reactant.jl calls it first.
void InitializeXProfStubs(const char *_worker_service_address);

// Has no effect, and opens no port: see `InitializeXProfStubs`.
void StartGrpcServer(int _port);

// Runs one of xprof's tools, such as `overview_page` or `trace_viewer`, on XSpace files. It needs
// `reactant-extra install xprof`. Returns a status. Free `*result_data` and `*error` with `free`.
// Despite its name, `*is_binary` says that the tool succeeded, as upstream's does.
int XSpaceToToolsData(const char *const *xspace_paths,
                      int64_t num_paths,
                      const char *tool_name,
                      const char *const *bool_keys,
                      const bool *bool_values,
                      int64_t bool_count,
                      const char *const *int_keys,
                      const int *int_values,
                      int64_t int_count,
                      const char *const *str_keys,
                      const char *const *str_values,
                      int64_t str_count,
                      char **result_data,
                      int64_t *result_size,
                      bool *is_binary,
                      char **error);

// Always fails, as there is no GPU performance model.
void *CudaGetStreamExecutorDeviceDescription(int32_t _device_id);

// Always fails, as there is no GPU performance model.
char *deviceDescriptionToString(void *_device);

// Always fails, as there is no GPU performance model.
void *CreateGPUPerformanceModel(void *_device);

// Always fails, as there is no GPU performance model.
void RunAnalysisOnHloModule(void *_model, struct HeldHloModule *_module);

// Always fails, as there is no GPU performance model.
void EstimateRunTimeForInstruction(void *_model,
                                   struct HloInstruction *_instruction,
                                   void *_estimate);

// Always fails, as there is no IFRT proxy.
struct PjRtClient *ifrt_proxy_create_client(const char *_address, int _timeout_in_minutes);

// Always fails, as there is no IFRT proxy.
char *ifrt_proxy_grpc_server_address(void *_server);

// Always fails, as there is no IFRT proxy.
void ifrt_proxy_grpc_server_wait(void *_server);

// Does nothing: there is no server to free.
void ifrt_proxy_grpc_server_dtor(void *_server);

// Checks a sharding. Free the result with `free_hlo_sharding`.
struct HloSharding *hlo_sharding_from_op_sharding(struct OpSharding *op_sharding);

// The sharding as a message. Free it with `free_op_sharding`.
struct OpSharding *hlo_sharding_to_op_sharding(struct HloSharding *hlo_sharding);

// Frees an `HloSharding`.
void free_hlo_sharding(struct HloSharding *hlo_sharding);

// The sharding as XLA prints it, with its metadata. Free it with `free`.
char *hlo_sharding_to_string(const struct HloSharding *hlo_sharding);

// Whether it has a sharding for each array of a tuple.
bool hlo_sharding_is_tuple(struct HloSharding *hlo_sharding);

// Whether every device has all of the array, or of each array of a tuple.
bool hlo_sharding_is_replicated(struct HloSharding *hlo_sharding);

// Whether it is replicated, or all on one device.
bool hlo_sharding_is_maximal(struct HloSharding *hlo_sharding);

// Whether each device has an array of its own.
bool hlo_sharding_is_manual(struct HloSharding *hlo_sharding);

// Whether it is left for the compiler to choose.
bool hlo_sharding_is_unknown(struct HloSharding *hlo_sharding);

// Whether it is neither maximal, manual, unknown nor unreduced.
bool hlo_sharding_is_tiled(struct HloSharding *hlo_sharding);

// Whether the devices along the last dimension of the tiles hold the same data.
bool hlo_sharding_replicate_on_last_tile_dim(struct HloSharding *hlo_sharding);

// The number of dimensions of the tiles, subgroups included.
int32_t hlo_sharding_tile_assignment_dimensions_size(struct HloSharding *hlo_sharding);

// Fills `dims` with the number of tiles along each of the first `size` dimensions.
void hlo_sharding_tile_assignment_dimensions(struct HloSharding *hlo_sharding,
                                             int64_t *dims,
                                             int32_t size);

// The number of tiles.
int32_t hlo_sharding_tile_assignment_devices_size(struct HloSharding *hlo_sharding);

// Fills `devices` with the devices of the first `size` tiles, in row-major order.
void hlo_sharding_tile_assignment_devices(struct HloSharding *hlo_sharding,
                                          int64_t *devices,
                                          int32_t size);

// Whether both split an array alike, and combine unreduced values alike.
bool hlo_sharding_check_eq(struct HloSharding *hlo_sharding, struct HloSharding *other);

// Whether both split an array alike.
bool hlo_sharding_check_eq_ignoring_metadata(struct HloSharding *hlo_sharding,
                                             struct HloSharding *other);

// Reads a serialized `OpSharding`. Free the result with `free_op_sharding`.
struct OpSharding *ReactantOpShardingDecode(const char *proto, size_t size);

// Fills `op_shardings` with the sharding of each of the program's parameters. With one partition
// they are all replicated. Free each with `free_op_sharding`.
void PjRtLoadedExecutableGetParameterShardings(struct PjRtLoadedExecutable *exec,
                                               struct OpSharding **op_shardings,
                                               int32_t num_op_shardings);

// Fills `op_shardings` with the sharding of each of the program's results. With one partition
// they are all replicated. Free each with `free_op_sharding`.
void PjRtLoadedExecutableGetOuputShardings(struct PjRtLoadedExecutable *exec,
                                           struct OpSharding **op_shardings,
                                           int32_t num_op_shardings);

// Frees an `OpSharding`.
void free_op_sharding(struct OpSharding *op_sharding);

// 0 replicated, 1 maximal, 2 tuple, 3 tiled, 4 manual, 5 unknown or 6 unreduced.
int32_t op_sharding_to_op_sharding_type(struct OpSharding *op_sharding);

// Whether it is in a group of arrays that are to be sharded together.
bool op_sharding_is_shard_group(struct OpSharding *op_sharding);

// 0 if the group's shardings must be the same, and 1 if they should be alike.
int32_t op_sharding_to_shard_group_type(struct OpSharding *op_sharding);

// The group's number.
int32_t op_sharding_to_shard_group_id(struct OpSharding *op_sharding);

// Whether the devices along the last dimension of the tiles hold the same data.
bool op_sharding_replicate_on_last_tile_dim(struct OpSharding *op_sharding);

// Fills `tile_assignment_dimensions` with the number of tiles along each dimension.
void op_sharding_tile_assignment_dimensions(struct OpSharding *op_sharding,
                                            int32_t *tile_assignment_dimensions);

// How many numbers `op_sharding_tile_assignment_dimensions` gives.
int32_t op_sharding_tile_assignment_dimensions_size(struct OpSharding *op_sharding);

// Whether `op_sharding_tile_assignment_dimensions` gives any.
bool op_sharding_has_tile_assignment_dimensions(struct OpSharding *op_sharding);

// Fills `tile_assignment_devices` with each tile's device, unless an iota gives them.
void op_sharding_tile_assignment_devices(struct OpSharding *op_sharding,
                                         int32_t *tile_assignment_devices);

// How many numbers `op_sharding_tile_assignment_devices` gives.
int32_t op_sharding_tile_assignment_devices_size(struct OpSharding *op_sharding);

// Whether `op_sharding_tile_assignment_devices` gives any.
bool op_sharding_has_tile_assignment_devices(struct OpSharding *op_sharding);

// Fills `iota_reshape_dims` with the shape that the devices 0, 1, 2, ... are put in.
void op_sharding_iota_reshape_dims(struct OpSharding *op_sharding, int32_t *iota_reshape_dims);

// How many numbers `op_sharding_iota_reshape_dims` gives.
int32_t op_sharding_iota_reshape_dims_size(struct OpSharding *op_sharding);

// Whether `op_sharding_iota_reshape_dims` gives any.
bool op_sharding_has_iota_reshape_dims(struct OpSharding *op_sharding);

// Fills `iota_transpose_perm` with the order in which the dimensions of that shape are taken.
void op_sharding_iota_transpose_perm(struct OpSharding *op_sharding, int32_t *iota_transpose_perm);

// How many numbers `op_sharding_iota_transpose_perm` gives.
int32_t op_sharding_iota_transpose_perm_size(struct OpSharding *op_sharding);

// Whether `op_sharding_iota_transpose_perm` gives any.
bool op_sharding_has_iota_transpose_perm(struct OpSharding *op_sharding);

// Fills `last_tile_dims` with the sharding type of each subgroup.
void op_sharding_last_tile_dims(struct OpSharding *op_sharding, int32_t *last_tile_dims);

// How many numbers `op_sharding_last_tile_dims` gives.
int32_t op_sharding_last_tile_dims_size(struct OpSharding *op_sharding);

// Whether `op_sharding_last_tile_dims` gives any.
bool op_sharding_has_last_tile_dims(struct OpSharding *op_sharding);

// The library's version, as "major.minor.patch". Releases with the same major version only add to
// the ABI. The text is never freed, and the last error stays as it is.
const char *ReactantVersion(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* REACTANT_EXTRA_H */
