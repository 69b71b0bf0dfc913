// A stand-in for the CUDA plugin. It runs programs on the real CPU plugin, at the path WRAPPED, calls
// itself "cuda", and records what it is given. As on a GPU, a handler is called before its operands
// are ready: they are filled in by copies that wait on its stream.

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pjrt_c_api.h"
#include "xla/ffi/api/c_api.h"

static const PJRT_Api *cpu;

// A line for each create option, exchanged key and untyped custom call.
char record[1 << 16];
#define RECORD(...) snprintf(record + strlen(record), sizeof record - strlen(record), __VA_ARGS__)

#define DRIVER(name, ...) ((int (*)(__VA_ARGS__))dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))

// Errors

static _Thread_local struct { PJRT_Error_Code code; char text[2048]; } own_error;

static PJRT_Error *make_error(PJRT_Error_Code code, const char *message, size_t size) {
  own_error.code = code;
  snprintf(own_error.text, sizeof own_error.text, "%.*s", (int)size, message);
  return (PJRT_Error *)&own_error;
}

static PJRT_CallbackError error_maker = make_error;

static void error_destroy(PJRT_Error_Destroy_Args *args) {
  if (args->error != (void *)&own_error) cpu->PJRT_Error_Destroy(args);
}

static void error_message(PJRT_Error_Message_Args *args) {
  if (args->error != (void *)&own_error) return cpu->PJRT_Error_Message(args);
  args->message_size = strlen(args->message = own_error.text);
}

static PJRT_Error *error_code(PJRT_Error_GetCode_Args *args) {
  if (args->error != (void *)&own_error) return cpu->PJRT_Error_GetCode(args);
  args->code = own_error.code;
  return NULL;
}

// The key-value callbacks of the latest client, for tests to call too. Each returns a status code.

static PJRT_Client_Create_Args created;
char store_value[1 << 23];
size_t store_value_size;

const char *store_error(void) { return own_error.text; }

static int keep(char *value, size_t size, void (*deleter)(char *)) {
  memcpy(store_value, value, store_value_size = size);
  deleter(value);
  return 0;
}

int store_get(const char *key, int timeout_in_ms) {
  PJRT_KeyValueGetCallback_Args call = {
      .key = key, .key_size = strlen(key), .timeout_in_ms = timeout_in_ms,
      .callback_error = &error_maker, .user_arg = created.kv_get_user_arg};
  if (created.kv_get_callback(&call)) return own_error.code;
  return keep(call.value, call.value_size, call.value_deleter_callback);
}

int store_try_get(const char *key) {
  PJRT_KeyValueTryGetCallback_Args call = {
      .key = key, .key_size = strlen(key),
      .callback_error = &error_maker, .user_arg = created.kv_try_get_user_arg};
  if (created.kv_try_get_callback(&call)) return own_error.code;
  return keep(call.value, call.value_size, call.value_deleter_callback);
}

int store_put(const char *key, const char *value, size_t size) {
  PJRT_KeyValuePutCallback_Args call = {
      .key = key, .key_size = strlen(key), .value = value, .value_size = size,
      .callback_error = &error_maker, .user_arg = created.kv_put_user_arg};
  return created.kv_put_callback(&call) ? own_error.code : 0;
}

// Clients

// As XLA does with its topology, each node sets a key and waits for all the others'.
static int exchange(long node, long count) {
  char key[32], value[32];
  snprintf(key, sizeof key, "topology/%ld", node);
  if (store_put(key, value, snprintf(value, sizeof value, "from %ld", node))) return 1;
  for (long other = 0; other < count; other++) {
    snprintf(key, sizeof key, "topology/%ld", other);
    if (store_get(key, 60000)) return 1;
    RECORD("%s=%.*s\n", key, (int)store_value_size, store_value);
  }
  return 0;
}

static PJRT_Error *client_create(PJRT_Client_Create_Args *args) {
  static const char no_gpu[] = "No visible GPU devices.";
  if (!dlopen("libcuda.so.1", RTLD_NOW) || DRIVER(cuInit, unsigned)(0))
    return make_error(PJRT_Error_Code_FAILED_PRECONDITION, no_gpu, sizeof no_gpu);

  long node = 0, count = 1;
  for (const PJRT_NamedValue *o = args->create_options; o < args->create_options + args->num_options; o++) {
    RECORD("%.*s=", (int)o->name_size, o->name);
    if (o->type == PJRT_NamedValue_kString) RECORD("string %.*s", (int)o->value_size, o->string_value);
    if (o->type == PJRT_NamedValue_kInt64) RECORD("int %ld", o->int64_value);
    if (o->type == PJRT_NamedValue_kFloat) RECORD("float %g", o->float_value);
    if (o->type == PJRT_NamedValue_kBool) RECORD("bool %d", o->bool_value);
    for (size_t i = 0; o->type == PJRT_NamedValue_kInt64List && i < o->value_size; i++)
      RECORD("%s %ld", i ? "" : "list", o->int64_array_value[i]);
    RECORD("\n");
    if (!strncmp(o->name, "node_id", o->name_size)) node = o->int64_value;
    if (!strncmp(o->name, "num_nodes", o->name_size)) count = o->int64_value;
  }
  created = *args;
  if (count > 1 && exchange(node, count)) return (PJRT_Error *)&own_error;

  PJRT_NamedValue two = {.struct_size = sizeof two, .name = "cpu_device_count", .name_size = 16,
                         .type = PJRT_NamedValue_kInt64, .int64_value = 2, .value_size = 1};
  PJRT_Client_Create_Args inner = {.struct_size = sizeof inner, .create_options = &two, .num_options = 1};
  PJRT_Error *error = cpu->PJRT_Client_Create(&inner);
  args->client = inner.client;
  return error;
}

static PJRT_Error *platform_name(PJRT_Client_PlatformName_Args *args) {
  args->platform_name_size = strlen(args->platform_name = "cuda");
  return NULL;
}

static PJRT_Error *attributes(PJRT_Plugin_Attributes_Args *args) {
  static PJRT_NamedValue version = {.struct_size = sizeof version, .name = "cuda_version", .name_size = 12,
                                    .type = PJRT_NamedValue_kInt64, .int64_value = 13000, .value_size = 1};
  args->attributes = &version, args->num_attributes = 1;
  return NULL;
}

// Handlers

#define STREAM ((void *)8)
enum { MOST = 8 };
static XLA_FFI_Handler *handlers[MOST * MOST];

static XLA_FFI_Error *stream_get(XLA_FFI_Stream_Get_Args *args) { return args->stream = STREAM, NULL; }

static XLA_FFI_Error *call_handler(XLA_FFI_Handler *handler, XLA_FFI_CallFrame *frame) {
  if (frame->extension_start) return handler(frame);
  XLA_FFI_Api api = {.XLA_FFI_Error_Create = frame->api->XLA_FFI_Error_Create, .XLA_FFI_Stream_Get = stream_get};
  XLA_FFI_Buffer operands[MOST];
  void *list[MOST];
  XLA_FFI_CallFrame early = *frame;
  early.api = &api, early.args.args = list;
  for (int i = 0; i < frame->args.size; i++) {
    const XLA_FFI_Buffer *ready = frame->args.args[i];
    static const size_t sizes[] = {[XLA_FFI_DataType_PRED] = 1, [XLA_FFI_DataType_S32] = 4,
                                   [XLA_FFI_DataType_F32] = 4,  [XLA_FFI_DataType_F64] = 8,
                                   [XLA_FFI_DataType_C64] = 8,  [XLA_FFI_DataType_C128] = 16};
    size_t size = sizes[ready->dtype];
    for (int axis = 0; axis < ready->rank; axis++) size *= ready->dims[axis];
    operands[i] = *ready, list[i] = &operands[i];
    operands[i].data = memset(malloc(size), 0xEE, size);
    DRIVER(cuMemcpyAsync, void *, void *, size_t, void *)(operands[i].data, ready->data, size, STREAM);
  }
  XLA_FFI_Error *error = handler(&early);
  DRIVER(cuStreamSynchronize, void *)(STREAM);
  for (int i = 0; i < frame->args.size; i++) free(operands[i].data);
  return error;
}

// An entry point for each handler, named by its number in octal.
#define ROW(f, n) f(n##0) f(n##1) f(n##2) f(n##3) f(n##4) f(n##5) f(n##6) f(n##7)
#define EACH(f) ROW(f, 00) ROW(f, 01) ROW(f, 02) ROW(f, 03) ROW(f, 04) ROW(f, 05) ROW(f, 06) ROW(f, 07)
#define NAME(n) entry##n,
#define ENTRY(n) \
  static XLA_FFI_Error *entry##n(XLA_FFI_CallFrame *frame) { return call_handler(handlers[n], frame); }
EACH(ENTRY)

// No wheel ships the headers of these two extensions.
typedef struct {
  size_t struct_size;
  const char *name;
  size_t name_size;
  int api_version;
  void *instantiate, *prepare, *initialize, *execute;
} GpuArgs;
typedef struct {
  size_t struct_size;
  const char *name;
  size_t name_size;
  XLA_FFI_Handler *handler;
  const char *platform;
  size_t platform_size;
  int traits;
} FfiArgs;
typedef struct { PJRT_Extension_Base base; void *others[2]; PJRT_Error *(*add)(FfiArgs *); } FfiExtension;

static PJRT_Error *register_custom_call(GpuArgs *args) {
  static XLA_FFI_Handler *const entries[] = {EACH(NAME)};
  static int count;
  if (args->api_version == 0) return RECORD("%.*s=untyped %p\n", (int)args->name_size, args->name, args->execute), NULL;
  if (count == MOST * MOST) abort();
  const PJRT_Extension_Base *ffi = cpu->extension_start;
  while (ffi->type != PJRT_Extension_Type_FFI) ffi = ffi->next;
  handlers[count] = args->execute;
  FfiArgs inner = {sizeof inner, args->name, args->name_size, entries[count++], "Host", 4, 0};
  return ((const FfiExtension *)ffi)->add(&inner);
}

const PJRT_Api *GetPjrtApi(void) {
  static struct { PJRT_Extension_Base base; PJRT_Error *(*add)(GpuArgs *); } extension = {
      {sizeof extension, PJRT_Extension_Type_Gpu_Custom_Call, NULL}, register_custom_call};
  static PJRT_Api api;
  cpu = ((const PJRT_Api *(*)(void))dlsym(dlopen(WRAPPED, RTLD_NOW), "GetPjrtApi"))();
  api = *cpu;
  api.extension_start = &extension.base;
  api.PJRT_Error_Destroy = error_destroy;
  api.PJRT_Error_Message = error_message;
  api.PJRT_Error_GetCode = error_code;
  api.PJRT_Plugin_Attributes = attributes;
  api.PJRT_Client_Create = client_create;
  api.PJRT_Client_PlatformName = platform_name;
  return &api;
}
