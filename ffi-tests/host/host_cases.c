// What any host may do to the library. The argument names a case.
#include "check.h"

#include <setjmp.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/wait.h>

static PjRtClient *client;
static PjRtLoadedExecutable *doubling;

static void check_usable(void) {
  PjRtBuffer *argument = scalar(client, 21), *result = run(doubling, argument, 0, NULL);
  CHECK(value_of(result) == 42 && !ReactantLastError());
  PjRtBufferFree(argument);
  PjRtBufferFree(result);
}

static void bad_handles(void) {
  PjRtBuffer *freed = scalar(client, 1), *donated = scalar(client, 2);
  PjRtBufferFree(freed);
  PjRtBuffer *result = run(doubling, donated, 1, NULL);
  struct {
    void *handle;
    const char *message;
  } cases[] = {{freed, "freed"}, {donated, "donated"}, {NULL, "NULL"},
               {doubling, "got one to"}, {&client, "no handle"}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    CHECK(value_of(cases[i].handle) == -1 && failed_with(cases[i].message));
    CHECK(!run(doubling, cases[i].handle, 0, NULL) && failed_with(cases[i].message));
    PjRtBufferFree(cases[i].handle);
    CHECK(failed_with(cases[i].message));
  }
  CHECK(value_of(result) == 4);
  PjRtBufferFree(result);
}

static void impossible_sizes(void) {
  PjRtDevice *device = ClientGetDevice(client, 0);
  const uint64_t overflow[] = {1ull << 40, 1ull << 40}, huge[] = {1ull << 50};
  CHECK(!UninitPJRTBuffer(client, device, REACTANT_F32, 2, overflow) && failed_with("overflows"));
  CHECK(!UninitPJRTBuffer(client, device, REACTANT_F32, 1, huge) && ReactantLastErrorCode() == 8);
  PjRtLoadedExecutable *program = compile(
      client, "func.func @main(%x: tensor<i64>) -> tensor<140737488355328xi64> {"
              "%0 = stablehlo.broadcast_in_dim %x, dims = [] : (tensor<i64>) -> tensor<140737488355328xi64>"
              " return %0 : tensor<140737488355328xi64> }");
  CHECK(program);
  PjRtBuffer *argument = scalar(client, 1), *result = run(program, argument, 0, NULL);
  if (result) UnsafeBufferPointer(result);
  CHECK(failed_with("Out of memory"));
  PjRtBufferFree(argument);
  PjRtBufferFree(result);
  ExecutableFree(program);
}

// A program that stays in its handler, on one of XLA's threads, until `released`.
static atomic_bool entered, released;
static void (*in_handler)(void);

static bool hold(const ReactantCall *call, void *unused) {
  (void)unused;
  entered = true;
  while (!released) usleep(1000);
  if (in_handler) in_handler();
  *(int64_t *)call->outputs[0].data = *(int64_t *)call->inputs[0].data;
  return true;
}

static PjRtLoadedExecutable *holding(PjRtClient *client) {
  ReactantRegisterHandler("hold", "cpu", hold, NULL);
  return compile(client,
                 "func.func @main(%x: tensor<i64>) -> tensor<i64> {"
                 " %0 = stablehlo.broadcast_in_dim %x, dims = [] : (tensor<i64>) -> tensor<9999xi64>"
                 " %1 = stablehlo.iota dim = 0 : tensor<9999xi64>"
                 " %2 = stablehlo.add %0, %1 : tensor<9999xi64>"
                 " %3 = stablehlo.custom_call @hold(%x, %2) {api_version = 4 : i32, backend_config = {}}"
                 " : (tensor<i64>, tensor<9999xi64>) -> tensor<i64> return %3 : tensor<i64> }");
}

static void *release_soon(void *unused) {
  usleep(200000);
  released = true;
  return unused;
}

static void waits(void) {
  PjRtLoadedExecutable *program = holding(client);
  FutureType *future;
  PjRtBuffer *argument = scalar(client, 5), *result = run(program, argument, 0, &future);
  CHECK(!ReactantFutureAwaitFor(future, 0.05) && !ReactantLastError() && !FutureIsReady(future));

  pthread_t thread;
  pthread_create(&thread, NULL, release_soon, NULL);
  CopyToBuffer(client, argument, &(int64_t){6}, 0, 8, NULL);
  CHECK(released && ReactantFutureAwaitFor(future, 1e300));
  CHECK(value_of(result) == 5 && value_of(argument) == 6);
  pthread_join(thread, NULL);
  FreeFuture(future);
  PjRtBufferFree(argument);
  PjRtBufferFree(result);
  ExecutableFree(program);
}

static PjRtBuffer *own_argument, *own_result;
static FutureType *own_future;
static PjRtLoadedExecutable *own_program;

static void call_back_in(void) {
  PjRtBuffer *buffer = scalar(client, 3);
  CHECK(value_of(buffer) == 3 && value_of(own_argument) == 5);
  CHECK(!run(doubling, buffer, 0, NULL) && failed_with("inside a callback"));
  CHECK(!compile(client, DOUBLING) && failed_with("inside a callback"));
  CHECK(!MakeCPUClient(1, 0) && failed_with("inside a callback"));
  CHECK(value_of(own_result) == -1 && failed_with("inside a callback"));
  CopyToBuffer(client, own_argument, &(int64_t){6}, 0, 8, NULL);
  CHECK(failed_with("inside a callback"));
  FutureAwait(own_future);
  CHECK(failed_with("inside a callback"));
  PjRtBufferFree(buffer);
  PjRtBufferFree(own_argument);
  ExecutableFree(own_program);
}

static void callbacks(void) {
  in_handler = call_back_in;
  own_program = holding(client);
  own_result = run(own_program, own_argument = scalar(client, 5), 0, &own_future);
  released = true;
  CHECK(value_of(own_result) == 5);
  FreeFuture(own_future);
  PjRtBufferFree(own_result);
}

static void *handles[5];
static void *free_one(void *which) {
  void *handle = handles[(intptr_t)which];
  FreeClient(handle), ExecutableFree(handle), PjRtBufferFree(handle), FreeFuture(handle);
  return NULL;
}

// Every order, each handle on a thread of its own, while the program is still running.
static void free_orders(void) {
  for (int order = 0; order < (getenv("UNDER_VALGRIND") ? 3 : 120); order++) {
    released = false;
    handles[1] = holding(handles[0] = MakeCPUClient(1, 0));
    handles[3] = run(handles[1], handles[2] = scalar(handles[0], 5), 1, (FutureType **)&handles[4]);
    CHECK(handles[3]);
    intptr_t left[] = {0, 1, 2, 3, 4};
    for (int count = 5, code = order; count > 0; code /= count--) {
      pthread_t thread;
      pthread_create(&thread, NULL, free_one, (void *)left[code % count]);
      pthread_join(thread, NULL);
      left[code % count] = left[count - 1];
    }
    released = true;
    while (!entered) usleep(1000);
    entered = false;
    usleep(3000);
  }
  released = true;
}

static void forks(void) {
  PjRtBuffer *buffer = scalar(client, 1);
  if (fork() == 0) {
    CHECK(!run(doubling, buffer, 0, NULL) && failed_with("forked"));
    CHECK(!MakeCPUClient(1, 0) && failed_with("forked"));
    PjRtBufferFree(buffer), ExecutableFree(doubling), FreeClient(client);
    exit(7);
  }
  int status = 0;
  while (wait(&status) > 0 && WEXITSTATUS(status) == 0) continue;
  CHECK(WEXITSTATUS(status) == 7);
  PjRtBufferFree(buffer);
}

static jmp_buf landing;
static void jump(const char *message) { longjmp(landing, strstr(message, "freed") ? 1 : 2); }

static void hook_longjmps(void) {
  static volatile int jumps;
  PjRtBuffer *freed = scalar(client, 1);
  PjRtBufferFree(freed);
  ReactantThrowError = jump;
  switch (setjmp(landing)) {
  case 2: CHECK(!"the message names the cause"); break;
  case 1: jumps++;
  }
  if (jumps < 10000) run(doubling, freed, 0, NULL);
  CHECK(jumps == 10000);
  ReactantThrowError = NULL;
}

static PjRtBuffer *garbage[64];
static int collections[2];

static void collect(bool full, void *counts) {
  ((int *)counts)[full]++;
  for (int i = 0; i < 64; i++) PjRtBufferFree(garbage[i]);
}

static void collector(void) {
  ReactantCollectorSet(collect, collections);
  PjRtDevice *device = ClientGetDevice(client, 0);
  JLAllocatorStats stats;
  for (int i = 0; i < 64; i++)
    CHECK(garbage[i] = UninitPJRTBuffer(client, device, REACTANT_U8, 1, &(uint64_t){64 << 20}));
  PjRtDeviceGetAllocatorStats(device, &stats);
  CHECK(collections[0] > 0 && collections[1] == 0 && stats.peak_bytes_in_use < 512 << 20);
  CHECK(!UninitPJRTBuffer(client, device, REACTANT_U8, 1, &(uint64_t){1ull << 50}));
  CHECK(collections[1] == 1);
}

static void free_at_exit(void) {
  for (intptr_t which = 0; which < 5; which++) free_one((void *)which);
  // Whatever is still in flight meets the plugin's destructors.
  usleep(50000);
}

static void exit_in_callback(void) {
  handles[1] = holding(handles[0] = client);
  handles[3] = run(handles[1], handles[2] = scalar(client, 5), 1, (FutureType **)&handles[4]);
  while (!entered) usleep(1000);
  exit(0);
}

static void exit_in_loop(void) {
  handles[1] = compile(handles[0] = client, COUNTING);
  for (int i = 0; i < 10; i++)
    handles[3] = run(handles[1], handles[2] = scalar(client, INT64_MAX), 1, (FutureType **)&handles[4]);
  exit(0);
}

static void *compile_for_ever(void *unused) {
  for (char program[200];; entered = true) {
    snprintf(program, sizeof program,
             "func.func @main(%%x: tensor<%1$dxf32>) -> tensor<%1$dxf32> { %%0 = stablehlo.sine %%x"
             " : tensor<%1$dxf32> return %%0 : tensor<%1$dxf32> }", rand() % 3 + 1);
    ExecutableFree(compile(client, program));
  }
  return unused;
}

static void exit_in_compile(void) {
  pthread_t thread;
  for (int i = 0; i < 2; i++) pthread_create(&thread, NULL, compile_for_ever, NULL);
  while (!entered) usleep(1000);
  exit(0);
}

#define CASE(name) {#name, name}

int main(int count, char **arguments) {
  struct {
    const char *name;
    void (*run)(void);
  } cases[] = {CASE(bad_handles), CASE(impossible_sizes), CASE(waits), CASE(callbacks),
               CASE(free_orders), CASE(forks), CASE(hook_longjmps), CASE(collector),
               CASE(exit_in_callback), CASE(exit_in_loop), CASE(exit_in_compile)};
  // Added before the plugin's own exit handlers, and so run after them.
  atexit(free_at_exit);
  CHECK(client = MakeCPUClient(1, 0));
  CHECK(doubling = compile(client, DOUBLING));
  for (int argument = 1; argument < count; argument++) {
    size_t index = 0;
    while (strcmp(cases[index].name, arguments[argument])) CHECK(++index < sizeof cases / sizeof *cases);
    entered = false;
    released = false;
    in_handler = NULL;
    cases[index].run();
    check_usable();
  }
  FreeClient(client);
  ExecutableFree(doubling);
  return 0;
}
