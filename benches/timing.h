// What the C benchmarks share. Each prints one JSON object.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static inline double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static inline int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// The median time of one call, over batches of at least 10 ms. peer.py measures in the same way.
static inline double measure(void (*work)(void *), void *state) {
  enum { BATCHES = 9 };
  double times[BATCHES];
  for (int batch = -2; batch < BATCHES; batch++) {
    double start = now(), elapsed = 0;
    long calls = 0;
    for (long step = 1; elapsed < 0.01; calls += step, step *= 2, elapsed = now() - start)
      for (long i = 0; i < step; i++) work(state);
    if (batch >= 0) times[batch] = elapsed / (double)calls;
  }
  qsort(times, BATCHES, sizeof *times, ascending);
  return times[BATCHES / 2];
}

static inline void fail(const char *message) {
  fprintf(stderr, "error: %s\n", message);
  exit(1);
}

static inline char *read_file(const char *folder, const char *name, size_t *size) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "rb");
  if (!file) fail(path);
  fseek(file, 0, SEEK_END);
  *size = (size_t)ftell(file);
  rewind(file);
  char *data = calloc(*size + 1, 1);
  if (fread(data, 1, *size, file) != *size) fail(path);
  fclose(file);
  return data;
}
