// Presses Ctrl-C at its own process, once the main thread waits inside the library.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

static atomic_int pressing;

// The library blocks SIGUSR2 while it sleeps there, and nothing else in Julia does.
static int main_thread_waits(void) {
  char line[256];
  unsigned long long blocked = 0;
  FILE *status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status)) sscanf(line, "SigBlk: %llx", &blocked);
  fclose(status);
  return blocked >> (SIGUSR2 - 1) & 1;
}

static void *press(void *times) {
  for (int seen = 0; seen < 20; usleep(5000)) seen += main_thread_waits();
  // Later presses would reach the test's own Julia code, where they can break anything.
  for (intptr_t left = (intptr_t)times; left > 0 && (left == (intptr_t)times || main_thread_waits()); left--) {
    kill(getpid(), SIGINT);
    usleep(100);
  }
  pressing = 0;
  return NULL;
}

void press_once_asleep(int times) {
  pthread_t thread;
  pressing = 1;
  pthread_create(&thread, NULL, press, (void *)(intptr_t)times);
  pthread_detach(thread);
}

void finish(void) {
  while (pressing) usleep(1000);
  usleep(100000);
}
