// A stand-in for libcuda.so.1, whose device memory is the host's. A copy happens only when its stream
// or context is synchronized, so a caller that does not wait sees stale data.
//
// FAKE_CUDA_VERSION, FAKE_CUDA_GPUS and FAKE_CUDA_INIT set what the driver reports.

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { OK, INVALID_VALUE, NO_DEVICE = 100, NO_CONTEXT = 201, NOT_FOUND = 500, QUEUE = 64 };

static int setting(const char *name, int otherwise) {
  return getenv(name) ? atoi(getenv(name)) : otherwise;
}

static _Thread_local void *contexts[8];
static _Thread_local int depth;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct { void *to; const void *from; size_t size; void *stream; } queue[QUEUE];
static int queued;

// The contexts and modules that are held.
_Atomic int fake_references;

int cuInit(unsigned flags) {
  if (flags) return INVALID_VALUE;
  return setting("FAKE_CUDA_INIT", setting("FAKE_CUDA_GPUS", 2) ? OK : NO_DEVICE);
}

int cuDriverGetVersion(int *version) {
  *version = setting("FAKE_CUDA_VERSION", 13020);
  return OK;
}

int cuGetErrorString(int status, const char **text) {
  *text = "the fake's words";
  return status < 0 ? INVALID_VALUE : OK;
}

int cuDeviceGetCount(int *count) {
  *count = setting("FAKE_CUDA_GPUS", 2);
  return OK;
}

int cuDeviceGet(int *device, int ordinal) {
  *device = ordinal;
  return OK;
}

int cuDeviceGetAttribute(int *value, int which, int device) {
  *value = 1000 * device + which;
  return OK;
}

int cuDeviceTotalMem_v2(size_t *bytes, int device) {
  *bytes = (size_t)(device + 1) << 36;
  return OK;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
  fake_references++;
  *context = (void *)(intptr_t)(device + 1);
  return OK;
}

int cuDevicePrimaryCtxRelease_v2(int device) {
  fake_references--;
  return device < 0 ? INVALID_VALUE : OK;
}
int cuCtxGetCurrent(void **context) {
  *context = contexts[depth];
  return OK;
}

int cuCtxPushCurrent_v2(void *context) {
  contexts[++depth] = context;
  return OK;
}

int cuCtxPopCurrent_v2(void **context) {
  if (!depth) return NO_CONTEXT;
  *context = contexts[depth--];
  return OK;
}

int cuStreamCreate(void **stream, unsigned flags) {
  static _Atomic intptr_t next = 16;
  *stream = (void *)next++;
  return flags > 1 ? INVALID_VALUE : OK;
}

int cuStreamGetCtx(void *stream, void **context) {
  *context = (void *)1;
  return stream ? OK : INVALID_VALUE;
}

int cuMemcpyAsync(void *to, const void *from, size_t size, void *stream) {
  if (!stream && !depth) return NO_CONTEXT;
  pthread_mutex_lock(&lock);
  if (queued == QUEUE) abort();
  queue[queued++] = (__typeof__(queue[0])){to, from, size, stream};
  return pthread_mutex_unlock(&lock);
}

static int finish(void *stream, int every_stream) {
  pthread_mutex_lock(&lock);
  int left = 0;
  for (int i = 0; i < queued; i++) {
    if (every_stream || queue[i].stream == stream) memcpy(queue[i].to, queue[i].from, queue[i].size);
    else queue[left++] = queue[i];
  }
  queued = left;
  return pthread_mutex_unlock(&lock);
}

int cuStreamSynchronize(void *stream) { return finish(stream, 0); }
int cuCtxSynchronize(void) { return depth ? finish(NULL, 1) : NO_CONTEXT; }

// A module is its text, and has every kernel that the text names.
int cuModuleLoadData(const void **module, const void *image) {
  if (!depth) return NO_CONTEXT;
  fake_references++;
  *module = image;
  return OK;
}

int cuModuleUnload(void *module) {
  fake_references--;
  return module ? OK : INVALID_VALUE;
}

int cuModuleGetFunction(void **kernel, const char *module, const char *name) {
  return (*kernel = strstr(module, name)) ? OK : NOT_FOUND;
}

int cuFuncGetAttribute(int *value, int which, void *kernel) {
  *value = 100 + 4 * which;
  return kernel ? OK : INVALID_VALUE;
}

