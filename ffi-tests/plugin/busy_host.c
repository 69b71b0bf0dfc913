// Loads 500 plugins while other threads keep taking the locks that a fork would inherit.
#include "check.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>

static atomic_bool done;

static void *allocate(void *unused) {
  for (size_t size = 1; !done; size = size * 7 % 100003) {
    void *volatile block = malloc(size);
    free(block);
    if (size % 64 == 0) usleep(20);
  }
  return unused;
}

static void *open_libraries(void *path) {
  for (; !done; usleep(100)) dlclose(dlopen(path, RTLD_NOW));
  return NULL;
}

static void *nothing(void *unused) { return unused; }

static void *start_threads(void *unused) {
  for (pthread_t thread; !done; usleep(100)) {
    pthread_create(&thread, NULL, nothing, NULL);
    pthread_join(thread, NULL);
  }
  return unused;
}

static void at_fork(void) { CHECK(!"no atfork handler runs"); }
static void at_exit(void) { puts("exit handler"); }

int main(int count, char **arguments) {
  CHECK(count == 4);
  char path[4096];
  if (!strcmp(arguments[3], "ignored")) signal(SIGCHLD, SIG_IGN);
  pthread_atfork(at_fork, at_fork, at_fork);
  atexit(at_exit);

  // A plugin that flushes and exits must not write the host's buffers a second time.
  snprintf(path, sizeof path, "%s/buffered", arguments[1]);
  fputs("once", fopen(path, "w"));
  puts("started");
  setenv("FAKE_PLUGIN", "exit@get", 1);
  CHECK(!LoadPjrtPlugin("fake", arguments[2], NULL) && failed_with("exit(0)"));
  setenv("FAKE_PLUGIN", "", 1);

  int descriptors = count_entries("/proc/self/fd"), loaded = 0;
  void *(*chores[])(void *) = {allocate, allocate, open_libraries, start_threads};
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, chores[i], arguments[2]);
  for (; loaded < 500; loaded++) {
    snprintf(path, sizeof path, "%s/%d.so", arguments[1], loaded);
    CHECK(LoadPjrtPlugin("fake", path, NULL) && InitializePjrtPlugin("fake", NULL) == 0);
  }
  done = true;
  for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
  CHECK(count_entries("/proc/self/fd") == descriptors);
  CHECK(waitpid(-1, NULL, WNOHANG | __WALL) == -1 && errno == ECHILD);
  printf("loaded %d\n", loaded);
  return 0;
}
