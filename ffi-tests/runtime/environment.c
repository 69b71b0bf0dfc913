// One thread changes and watches the environment while another makes the first client.
#include "check.h"

static _Atomic bool done;

static void *watch(void *unused) {
  char **before = environ, value[32];
  for (long round = 0; !done; round++) {
    // glibc keeps each value that it has seen.
    snprintf(value, sizeof value, "%ld", round % 1000);
    setenv("MINE", value, 1);
    usleep(20);
    CHECK(environ == before && !strcmp(getenv("MINE"), value));
    CHECK(!getenv("TF_CPP_MIN_LOG_LEVEL") && !strstr(getenv("XLA_FLAGS"), "timeout"));
  }
  return unused;
}

int main(void) {
  pthread_t watcher;
  setenv("MINE", "", 1);
  setenv("XLA_FLAGS", "--xla_force_host_platform_device_count=2", 1);
  CHECK(pthread_create(&watcher, NULL, watch, NULL) == 0);
  PjRtClient *client = MakeCPUClient(1, 0);
  CHECK(client && value_of(run(compile(client, DOUBLING), scalar(client, 4), 0, NULL)) == 8);
  done = true;
  return pthread_join(watcher, NULL);
}
