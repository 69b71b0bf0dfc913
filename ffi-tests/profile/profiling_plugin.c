// The CPU plugin with a profiler extension, as a GPU's plugin has. It reports its calls on stdout.
// Its profile is the file $PLUGIN_XSPACE, and its `start` fails if that is not set.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pjrt_c_api.h"

typedef struct {
  size_t size;
  const char *options;
  size_t options_size;
  void *profiler;
} CreateArgs;

typedef struct {
  size_t size;
  void *profiler;
  char *buffer;
  size_t buffer_size;
} ProfilerArgs;

typedef struct {
  size_t size;
  void *private;
  const char *error, *message;
  size_t message_size;
} ErrorArgs;

static char data[1 << 16];

static void *report(const char *call, ProfilerArgs *args) {
  printf("%s%s\n", call, args->profiler == data ? "" : " of a wrong profiler");
  fflush(stdout);
  return NULL;
}

static void *create(CreateArgs *args) {
  for (size_t i = 0; i < args->options_size; i++) printf("%02x", (unsigned char)args->options[i]);
  puts("");
  args->profiler = data;
  return NULL;
}

static void *start(ProfilerArgs *args) {
  report("start", args);
  return getenv("PLUGIN_XSPACE") ? NULL : "no permission to trace";
}

static void *stop(ProfilerArgs *args) { return report("stop", args); }
static void *destroy(ProfilerArgs *args) { return report("destroy", args); }

static void *collect(ProfilerArgs *args) {
  FILE *file = fopen(getenv("PLUGIN_XSPACE"), "rb");
  args->buffer = data;
  // XLA's plugins count one byte too many.
  args->buffer_size = fread(data, 1, sizeof data - 1, file) + 1;
  fclose(file);
  return report("collect", args);
}

static void error_message(ErrorArgs *args) {
  args->message = args->error;
  args->message_size = strlen(args->error);
}

static void error_destroy(ErrorArgs *args) { (void)args; }

static struct {
  size_t size;
  void *private, *functions[8];
} table = {sizeof table, NULL, {error_destroy, error_message, NULL, create, destroy, start, stop, collect}};

static struct {
  PJRT_Extension_Base base;
  void *table;
  int64_t context;
} extension = {{sizeof extension, PJRT_Extension_Type_Profiler, NULL}, &table, 0};

const PJRT_Api *GetPjrtApi(void) {
  static PJRT_Api api;
  const PJRT_Api *(*real)(void) = dlsym(dlopen(REAL_PLUGIN, RTLD_NOW), "GetPjrtApi");
  api = *real();
  extension.base.next = api.extension_start;
  api.extension_start = &extension.base;
  return &api;
}
