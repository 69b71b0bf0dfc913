// Times one kind of work through the C ABI: ours PLATFORM WORK ARGUMENT...
#include <pthread.h>
#include <reactant_extra.h>

#include "timing.h"

enum { MOST = 512 };

static const char *platform;
static _Thread_local PjRtClient *client;
static _Thread_local PjRtDevice *device;

typedef struct {
  PjRtLoadedExecutable *executable;
  int num_arguments, num_results, carried;
  PjRtBuffer *arguments[MOST];
  uint8_t donated[MOST];
  const char *save_in;
} Job;

static void make_client(void) {
  const char *error = NULL;
  client = strcmp(platform, "cuda")
               ? MakeCPUClient(1, 0)
               : MakeGPUClient(0, 1, NULL, 0, 0.3, true, "gpu", &error, NULL);
  if (!client) fail(error);
  device = ClientGetAddressableDevice(client, 0);
}

static void compile(Job *job, const char *code) {
  job->executable = ReactantCompile(client, code, strlen(code), NULL, 0);
  job->num_arguments = (int)ReactantExecutableNumParameters(job->executable);
  job->num_results = (int)ReactantExecutableNumResults(job->executable);
}

static void compile_file(Job *job, const char *folder) {
  size_t size;
  compile(job, read_file(folder, "program.mlir", &size));
}

static void upload_inputs(Job *job, const char *folder) {
  for (int i = 0; i < job->num_arguments; i++) {
    char name[32];
    size_t size;
    snprintf(name, sizeof name, "input%d", i);
    char *data = read_file(folder, name, &size);
    ReactantShape shape = ReactantExecutableGetParameterShape(job->executable, (size_t)i);
    job->arguments[i] = ArrayFromHostBuffer(client, data, (uint64_t)shape.element_type, shape.rank,
                                            shape.dims, device);
    job->donated[i] = i < job->carried;
    free(data);
  }
}

static void save(const Job *job, int index, PjRtBuffer *result) {
  char path[4096];
  snprintf(path, sizeof path, "%s/ours%d", job->save_in, index);
  size_t size = ReactantExecutableGetResultShape(job->executable, (size_t)index).bytes;
  void *data = malloc(size);
  BufferToHost(result, data);
  FILE *file = fopen(path, "wb");
  if (!file || fwrite(data, 1, size, file) != size || fclose(file)) fail(path);
  free(data);
}

static void step(void *state) {
  Job *job = state;
  PjRtBuffer *results[MOST];
  FutureType *futures[MOST];
  uint8_t has_futures;
  XLAExecuteSharded(job->executable, job->num_arguments, job->arguments, device, job->donated,
                    job->num_results, results, &has_futures, futures);
  for (int i = 0; i < job->num_results; i++) {
    FutureAwait(futures[i]);
    FreeFuture(futures[i]);
    if (job->save_in) save(job, i, results[i]);
    PjRtBufferFree(i < job->carried ? job->arguments[i] : results[i]);
    if (i < job->carried) job->arguments[i] = results[i];
  }
}

static double status_bytes(const char *label) {
  static char text[8192];
  FILE *file = fopen("/proc/self/status", "r");
  text[fread(text, 1, sizeof text - 1, file)] = 0;
  fclose(file);
  return 1024 * atof(strstr(text, label) + strlen(label));
}

static void run(const char *folder, int carried) {
  Job job = {.carried = carried, .save_in = folder};
  compile_file(&job, folder);
  double before = status_bytes("VmRSS:");
  upload_inputs(&job, folder);
  step(&job);
  job.save_in = NULL;
  FILE *peak = fopen("/proc/self/clear_refs", "w");
  if (!peak || fputs("5", peak) < 0 || fclose(peak)) fail("cannot reset the peak of memory");
  double seconds = measure(step, &job);
  printf("{\"seconds\": %g, \"bytes\": %g}\n", seconds, status_bytes("VmHWM:") - before);
}

typedef struct {
  const char *folder;
  Job job;
  pthread_barrier_t *start;
  double seconds;
} Worker;

static void *work_on_thread(void *state) {
  Worker *worker = state;
  if (worker->job.executable) {
    client = PjRtLoadedExecutableGetClient(worker->job.executable);
    device = ClientGetAddressableDevice(client, 0);
  } else {
    make_client();
    compile_file(&worker->job, worker->folder);
  }
  upload_inputs(&worker->job, worker->folder);
  pthread_barrier_wait(worker->start);
  worker->seconds = measure(step, &worker->job);
  return NULL;
}

// The time per run. Each thread has its own arguments, and unless `shared` its own client.
static double threads(const char *folder, int count, bool shared) {
  static Worker workers[2];
  pthread_t ids[2];
  pthread_barrier_t start;
  pthread_barrier_init(&start, NULL, (unsigned)count);
  Job job = {0};
  if (shared) compile_file(&job, folder);
  for (int i = 0; i < count; i++) {
    workers[i] = (Worker){folder, job, &start, 0};
    pthread_create(&ids[i], NULL, work_on_thread, &workers[i]);
  }
  double rate = 0;
  for (int i = 0; i < count; i++) {
    pthread_join(ids[i], NULL);
    rate += 1 / workers[i].seconds;
  }
  return 1 / rate;
}

static bool add_one(void **inputs, void **outputs, int32_t backend) {
  for (int i = 0; backend == 1 && i < 4; i++)
    ((float *)outputs[0])[i] = ((float *)inputs[0])[i] + 1;
  return true;
}

static double callback(const char *folder) {
  char code[512];
  snprintf(code, sizeof code,
           "func.func @main(%%x: tensor<4xf32>) -> tensor<4xf32> {"
           "  %%y = stablehlo.custom_call @reactant_julia_callback(%%x) {api_version = 4 : i32,"
           "    backend_config = {callback_ptr = %zu : i64}} : (tensor<4xf32>) -> tensor<4xf32>"
           "  return %%y : tensor<4xf32> }",
           (size_t)add_one);
  Job job = {0};
  compile(&job, code);
  upload_inputs(&job, folder);
  return measure(step, &job);
}

typedef struct {
  int64_t size;
  char *from, *to;
  PjRtBuffer *buffer;
} Transfer;

static PjRtBuffer *put(const Transfer *transfer) {
  int64_t count = transfer->size / 4;
  return ArrayFromHostBuffer(client, transfer->from, REACTANT_F32, 1, &count, device);
}
static void upload(void *transfer) { PjRtBufferFree(put(transfer)); }
static void download(void *t) { BufferToHost(((Transfer *)t)->buffer, ((Transfer *)t)->to); }
static void copy(void *t) { PjRtBufferFree(CopyBufferToDevice(((Transfer *)t)->buffer, device)); }
static void plain_copy(void *state) {
  Transfer *transfer = state;
  memcpy(transfer->to, transfer->from, (size_t)transfer->size);
}

static double transfer(void (*work)(void *), const char *bytes) {
  Transfer state = {.size = atol(bytes)};
  state.from = memset(malloc((size_t)state.size), 1, (size_t)state.size);
  state.to = malloc((size_t)state.size);
  state.buffer = put(&state);
  return measure(work, &state);
}

static double time_compile(const char *folder) {
  Job job = {0};
  double start = now();
  compile_file(&job, folder);
  return now() - start;
}

static double first_result(const char *folder) {
  Job job = {0};
  compile_file(&job, folder);
  upload_inputs(&job, folder);
  step(&job);
  return 0;
}

int main(int argc, char **argv) {
  if (argc < 4) fail("usage: ours PLATFORM WORK ARGUMENT...");
  ReactantThrowError = fail;
  platform = argv[1];
  make_client();
  const char *work = argv[2], *argument = argv[3];
  int number = argc > 4 ? atoi(argv[4]) : 0;
  double seconds = 0;
  if (!strcmp(work, "run")) return run(argument, number), 0;
  else if (!strcmp(work, "threads")) seconds = threads(argument, number, true);
  else if (!strcmp(work, "clients")) seconds = threads(argument, number, false);
  else if (!strcmp(work, "callback")) seconds = callback(argument);
  else if (!strcmp(work, "compile")) seconds = time_compile(argument);
  else if (!strcmp(work, "start")) seconds = first_result(argument);
  else if (!strcmp(work, "upload")) seconds = transfer(upload, argument);
  else if (!strcmp(work, "download")) seconds = transfer(download, argument);
  else if (!strcmp(work, "copy")) seconds = transfer(copy, argument);
  else if (!strcmp(work, "memcpy")) seconds = transfer(plain_copy, argument);
  else fail(work);
  printf("{\"seconds\": %g}\n", seconds);
  return 0;
}
