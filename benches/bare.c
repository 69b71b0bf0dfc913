// Times the tiny program on a plugin with nothing in between: bare PLUGIN FOLDER
#include <dlfcn.h>
#include <pjrt_c_api.h>

#include "timing.h"

static const PJRT_Api *api;
static PJRT_LoadedExecutable *executable;
static PJRT_Buffer *arguments[2];

#define CALL(name, ...)                                                              \
  ({                                                                                 \
    name##_Args args = {.struct_size = name##_Args_STRUCT_SIZE, __VA_ARGS__};        \
    if (api->name(&args)) fail(#name);                                               \
    args;                                                                            \
  })

static void step(void *unused) {
  (void)unused;
  PJRT_ExecuteOptions options = {.struct_size = PJRT_ExecuteOptions_STRUCT_SIZE};
  PJRT_Buffer *result, **results = &result, *const *inputs = arguments;
  PJRT_Event *event;
  CALL(PJRT_LoadedExecutable_Execute, .executable = executable, .options = &options,
       .argument_lists = &inputs, .num_devices = 1, .num_args = 2, .output_lists = &results,
       .device_complete_events = &event);
  CALL(PJRT_Event_Await, .event = event);
  CALL(PJRT_Event_Destroy, .event = event);
  CALL(PJRT_Buffer_Destroy, .buffer = result);
}

int main(int argc, char **argv) {
  void *plugin = argc == 3 ? dlopen(argv[1], RTLD_NOW) : NULL;
  if (!plugin) fail("usage: bare PLUGIN FOLDER");
  api = ((const PJRT_Api *(*)(void))dlsym(plugin, "GetPjrtApi"))();
  CALL(PJRT_Plugin_Initialize);
  PJRT_Client *client = CALL(PJRT_Client_Create).client;
  PJRT_Device *device = CALL(PJRT_Client_Devices, .client = client).devices[0];

  PJRT_Program program = {.struct_size = PJRT_Program_STRUCT_SIZE, .format = "mlir", .format_size = 4};
  program.code = read_file(argv[2], "program.mlir", &program.code_size);
  const char options[] = {0x1a, 4, 0x20, 1, 0x28, 1}; // One replica and one partition.
  executable = CALL(PJRT_Client_Compile, .client = client, .program = &program,
                    .compile_options = options, .compile_options_size = sizeof options)
                   .executable;
  const float data[4] = {0};
  const int64_t size = 4;
  for (int i = 0; i < 2; i++)
    arguments[i] = CALL(PJRT_Client_BufferFromHostBuffer, .client = client, .data = data,
                        .type = PJRT_Buffer_Type_F32, .dims = &size, .num_dims = 1, .device = device)
                       .buffer;
  printf("{\"seconds\": %g}\n", measure(step, NULL));
  return 0;
}
