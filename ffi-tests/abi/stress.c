// Eight threads make mixed calls, valid and not, on shared handles, and make and free clients.
// Prints the process's memory, threads and descriptors at rest after each of five rounds.
#include "check.h"

#include <malloc.h>
#include <stdatomic.h>

enum { THREADS = 8, ROUNDS = 5, SHARED = 16 };
static long calls_each, clients_each;
static PjRtClient *client;
static PjRtLoadedExecutable *doubling, *counting;
static _Atomic(PjRtBuffer *) shared[SHARED];
static atomic_long calls, clients;

// Another thread may free or donate a shared buffer at any time.
static bool lost_race(void) { return failed_with("freed") || failed_with("donated") || failed_with("NULL"); }

static int use_new_client(void) {
  PjRtClient *own = MakeCPUClient(1, 0);
  PjRtLoadedExecutable *program = compile(own, DOUBLING);
  PjRtBuffer *argument = scalar(own, 4);
  FreeClient(own);
  PjRtBuffer *result = run(program, argument, 1, NULL);
  ExecutableFree(program);
  CHECK(value_of(result) == 8);
  PjRtBufferFree(argument), PjRtBufferFree(result);
  clients++;
  return 10;
}

// Shared buffers only ever hold 0, whatever is done to them. Returns the number of calls.
static int step(unsigned *seed) {
  _Atomic(PjRtBuffer *) *place = &shared[rand_r(seed) % SHARED];
  PjRtBuffer *argument, *result;
  FutureType *future;
  int64_t value = rand_r(seed) % 100;
  switch (rand_r(seed) % 8) {
  case 0: PjRtBufferFree(atomic_exchange(place, scalar(client, 0))); return 3;
  case 1: CHECK(value_of(*place) == 0 || lost_race()); return 1;
  case 2:
    CopyToBuffer(client, *place, &(int64_t){0}, 0, 8, NULL);
    CHECK(!ReactantLastError() || lost_race());
    return 1;
  case 3:
    result = run(value < 10 ? counting : doubling, *place, value % 2, NULL);
    CHECK(result || lost_race());
    PjRtBufferFree(atomic_exchange(place, result));
    return 2;
  case 4:
    result = CopyBufferToDevice(*place, ClientGetDevice(client, 0));
    CHECK(result ? value_of(result) == 0 : lost_race());
    PjRtBufferFree(result);
    return 3;
  case 5:
    CHECK(!run((void *)*place, NULL, 0, NULL) && ReactantLastErrorCode() == 3);
    return 1;
  default:
    result = run(value < 10 ? counting : doubling, argument = scalar(client, value), 1, &future);
    PjRtBufferFree(argument);
    if (value % 2) FutureAwait(future);
    FreeFuture(future);
    CHECK(value_of(result) == (value < 10 ? value : 2 * value));
    PjRtBufferFree(result);
    return 7;
  }
}

static void *work(void *number) {
  unsigned seed = (uintptr_t)number;
  long made = 0;
  for (long part = 1; part <= clients_each; part++)
    for (made += use_new_client(); made < calls_each * part / clients_each;) made += step(&seed);
  calls += made;
  return NULL;
}

int main(int count, char **arguments) {
  CHECK(count == 3);
  calls_each = atol(arguments[1]) / THREADS / ROUNDS;
  clients_each = atol(arguments[2]) / THREADS / ROUNDS;
  client = MakeCPUClient(1, 0);
  int descriptors = count_entries("/proc/self/fd"), threads_at_start = count_entries("/proc/self/task");
  doubling = compile(client, DOUBLING), counting = compile(client, COUNTING);
  for (uintptr_t round = 0; round < ROUNDS; round++) {
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, (void *)(round * THREADS + i));
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    // Our housekeeping threads and the compile worker end by themselves.
    for (int tries = 0; tries < 500 && count_entries("/proc/self/task") > threads_at_start; tries++) usleep(20000);
    malloc_trim(0);
    printf("%ld %ld %ld %zu %d %d\n", (long)calls, (long)clients, resident_kib(), mallinfo2().uordblks / 1024,
           count_entries("/proc/self/task") - threads_at_start, count_entries("/proc/self/fd") - descriptors);
  }
  for (int i = 0; i < SHARED; i++) PjRtBufferFree(shared[i]);
  ExecutableFree(doubling), ExecutableFree(counting), FreeClient(client);
  return 0;
}
