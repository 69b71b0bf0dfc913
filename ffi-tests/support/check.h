// What the C tests of safety share.
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dirent.h>
#include <pthread.h>
#include <reactant_extra.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition)                                                                 \
  do {                                                                                   \
    if (!(condition)) {                                                                  \
      const char *last = ReactantLastError();                                            \
      fprintf(stderr, "%s:%d: %s (%s)\n", __FILE__, __LINE__, #condition, last ? last : "no error"); \
      _exit(1);                                                                          \
    }                                                                                    \
  } while (0)

static inline bool failed_with(const char *text) {
  return ReactantLastError() && strstr(ReactantLastError(), text);
}

static inline int count_entries(const char *folder) {
  int count = -2;
  DIR *entries = opendir(folder);
  while (readdir(entries)) count++;
  closedir(entries);
  return count;
}

static inline long resident_kib(void) {
  long pages = 0;
  FILE *file = fopen("/proc/self/statm", "r");
  CHECK(fscanf(file, "%*d %ld", &pages) == 1);
  fclose(file);
  return pages * (sysconf(_SC_PAGESIZE) / 1024);
}

static inline PjRtLoadedExecutable *compile(PjRtClient *client, const char *program) {
  return ReactantCompile(client, program, strlen(program), NULL, 0);
}

static inline PjRtBuffer *scalar(PjRtClient *client, int64_t value) {
  return ArrayFromHostBuffer(client, &value, REACTANT_S64, 0, NULL, ClientGetDevice(client, 0));
}

static inline int64_t value_of(PjRtBuffer *buffer) {
  int64_t value = -1;
  BufferToHost(buffer, &value);
  return value;
}

// Runs a program of one parameter and one result. `future` may be NULL.
static inline PjRtBuffer *run(PjRtLoadedExecutable *program, PjRtBuffer *argument, uint8_t donate,
                              FutureType **future) {
  PjRtBuffer *result = NULL;
  uint8_t has_future;
  XLAExecute(program, 1, &argument, &donate, 1, &result, future ? &has_future : NULL, future);
  return result;
}

#define DOUBLING                                                                          \
  "func.func @main(%x: tensor<i64> {tf.aliasing_output = 0 : i32}) -> tensor<i64> {"      \
  "  %0 = stablehlo.add %x, %x : tensor<i64>"                                             \
  "  return %0 : tensor<i64> }"

// Counts up to its argument, on one of XLA's threads.
#define COUNTING                                                                          \
  "func.func @main(%n: tensor<i64>) -> tensor<i64> {"                                     \
  "  %zero = stablehlo.constant dense<0> : tensor<i64>"                                   \
  "  %one = stablehlo.constant dense<1> : tensor<i64>"                                    \
  "  %0 = stablehlo.while(%i = %zero) : tensor<i64> cond {"                               \
  "    %1 = stablehlo.compare LT, %i, %n : (tensor<i64>, tensor<i64>) -> tensor<i1>"      \
  "    stablehlo.return %1 : tensor<i1>"                                                  \
  "  } do {"                                                                              \
  "    %1 = stablehlo.add %i, %one : tensor<i64>"                                         \
  "    stablehlo.return %1 : tensor<i64> }"                                               \
  "  return %0 : tensor<i64> }"
