// A PJRT plugin that misbehaves as the words in FAKE_PLUGIN say. With FAKE_PLUGIN_WRAPS set, it
// serves that plugin's table; without, it has just enough of one to be loaded. Each copy of the
// file is a plugin of its own.
//
//   FAULT@STAGE    FAULT: abort segv exit throw hang deadlock spam signals, or one of those that
//                  depend on the process: python fork-deadlock fork-hang host-hang host-abort
//                  worker-abort
//                  STAGE: constructor get initialize client compile
//   null-table  size=BYTES  major=N  minor=N  null=OFFSET  no-extensions  longer  extra-output
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pjrt_c_api.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

void throw_runtime_error(const char *) __asm__("_ZSt21__throw_runtime_errorPKc");

static void *wrapped;
static PJRT_Api real;
static struct {
  PJRT_Api api;
  void (*later[64])(void);
} table;

// What follows the next word that starts with `prefix`, from `words` on.
static const char *find(const char *words, const char *prefix) {
  const char *all = getenv("FAKE_PLUGIN");
  for (const char *at = words; at && (at = strstr(at, prefix)); at++)
    if (at == all || at[-1] == ' ') return at + strlen(prefix);
  return NULL;
}

static const char *word(const char *prefix) { return find(getenv("FAKE_PLUGIN"), prefix); }

static bool wants(const char *fault, const char *stage) {
  char text[64];
  snprintf(text, sizeof text, "%s@%s", fault, stage);
  if (!word(text)) return false;
  fprintf(stderr, "the fake does %s\n", text);
  return true;
}

static void deadlock(void) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&lock);
  pthread_mutex_lock(&lock);
}

static void hang(void) {
  for (;;) sleep(1);
}

static bool in_fresh_process(void) {
  char name[17] = {0};
  FILE *file = fopen("/proc/self/comm", "r");
  if (file && fgets(name, sizeof name, file)) fclose(file);
  return strncmp(name, "reactant-worker", 15) == 0;
}

static bool in_host(void) { return getpid() == atoi(getenv("FAKE_PLUGIN_HOST")); }

// As AWS Trainium's plugin: if the process has a Python, it must have the plugin's module.
static void check_python(void) {
  int (*is_initialized)(void) = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
  if (!is_initialized || !is_initialized()) return;
  int (*acquire)(void) = dlsym(RTLD_DEFAULT, "PyGILState_Ensure");
  void (*release)(int) = dlsym(RTLD_DEFAULT, "PyGILState_Release");
  void *(*import)(const char *) = dlsym(RTLD_DEFAULT, "PyImport_ImportModule");
  int state = acquire();
  if (!import("fake_vendor_module")) {
    fprintf(stderr, "Check failed: hook == nullptr !(py_module != __null)\n");
    abort();
  }
  release(state);
}

static void ignore(int signal) { (void)signal; }

static void misbehave(const char *stage) {
  if (wants("abort", stage)) abort();
  if (wants("segv", stage)) *(volatile int *)getenv("no such variable") = 0;
  if (wants("exit", stage)) fflush(NULL), exit(0);
  if (wants("throw", stage)) throw_runtime_error("thrown by the fake");
  if (wants("hang", stage)) hang();
  if (wants("deadlock", stage)) deadlock();
  while (wants("spam", stage)) fprintf(stderr, "%8000s\n", "more");
  if (wants("signals", stage))
    for (int number = 1; number < 32; number++) signal(number, ignore);
  if (wants("python", stage)) check_python();
  if (wants("fork-deadlock", stage) && !in_host() && !in_fresh_process()) deadlock();
  if (wants("fork-hang", stage) && !in_host() && !in_fresh_process()) hang();
  if (wants("host-hang", stage) && !in_fresh_process()) hang();
  if (wants("host-abort", stage) && !in_fresh_process()) abort();
  if (wants("worker-abort", stage) && in_fresh_process()) abort();
}

__attribute__((constructor)) static void construct(void) {
  misbehave("constructor");
  if (getenv("FAKE_PLUGIN_WRAPS")) wrapped = dlopen(getenv("FAKE_PLUGIN_WRAPS"), RTLD_NOW);
}

static PJRT_Error *initialize(PJRT_Plugin_Initialize_Args *args) {
  misbehave("initialize");
  return real.PJRT_Plugin_Initialize ? real.PJRT_Plugin_Initialize(args) : NULL;
}

static PJRT_Error *create_client(PJRT_Client_Create_Args *args) {
  misbehave("client");
  return real.PJRT_Client_Create ? real.PJRT_Client_Create(args) : NULL;
}

static PJRT_Error *compile(PJRT_Client_Compile_Args *args) {
  misbehave("compile");
  return real.PJRT_Client_Compile(args);
}

static PJRT_Error *count_one_more(PJRT_Executable_NumOutputs_Args *args) {
  PJRT_Error *error = real.PJRT_Executable_NumOutputs(args);
  args->num_outputs++;
  return error;
}

static void destroy_error(PJRT_Error_Destroy_Args *args) { (void)args; }
static void read_error(PJRT_Error_Message_Args *args) { (void)args; }

const PJRT_Api *GetPjrtApi(void) {
  misbehave("get");
  if (word("null-table")) return NULL;
  PJRT_Api *api = &table.api;
  const char *value;
  if (wrapped) {
    const PJRT_Api *(*get)(void) = dlsym(wrapped, "GetPjrtApi");
    *api = real = *get();
    api->PJRT_Client_Compile = compile;
  } else {
    api->pjrt_api_version.minor_version = PJRT_API_MINOR;
    api->PJRT_Error_Destroy = destroy_error;
    api->PJRT_Error_Message = read_error;
  }
  api->struct_size = sizeof *api;
  api->PJRT_Plugin_Initialize = initialize;
  api->PJRT_Client_Create = create_client;

  if (word("extra-output")) api->PJRT_Executable_NumOutputs = count_one_more;
  if (word("no-extensions")) api->extension_start = NULL;
  if ((value = word("major="))) api->pjrt_api_version.major_version = atoi(value);
  if ((value = word("minor="))) api->pjrt_api_version.minor_version = atoi(value);
  for (value = word("null="); value; value = find(value, "null="))
    memset((char *)api + atoi(value), 0, sizeof(void *));
  if (word("longer")) api->struct_size = sizeof table;
  if ((value = word("size="))) api->struct_size = atoi(value);
  // A call of a slot that is newer than the library, or past the stated size, is a fault.
  size_t known = api->struct_size < sizeof *api ? api->struct_size : sizeof *api;
  for (size_t at = (known + 7) / 8; at < sizeof table / 8; at++)
    ((void (**)(void))&table)[at] = abort;
  return api;
}
