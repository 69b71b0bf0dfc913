// Poses as a Julia that has seen Ctrl-C, and that counts its deferrals outside the thread's state.
// That state has the size that Julia's header gives, and a page that cannot be read follows it.
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "reactant_extra.h"

static char *state;
static int deferrals, probes;

int jl_signal_pending = 1;
void *jl_get_ptls_states(void) { return state; }
void *jl_get_pgcstack(void) { return &state; }
void jl_sigatomic_begin(void) { probes += deferrals++ > 0; }
void jl_sigatomic_end(void) { deferrals--; }
int8_t jl_gc_safe_enter(void) { return 0; }
void jl_gc_safe_leave(void) {}
int8_t jl_gc_unsafe_enter(void) { return 0; }
void jl_gc_unsafe_leave(void) {}
void jl_gc_collect(void) {}
int jl_process_events(void) { return 0; }
int16_t jl_threadid(void) { return 0; }

int main(void) {
  size_t page = getpagesize(), room = (STATE_BYTES / page + 1) * page;
  char *pages = mmap(NULL, room + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED || mprotect(pages, room, PROT_READ)) return 1;
  state = pages + room - STATE_BYTES;
  ReactantHermeticCudaGetVersion();
  printf("%d %d\n", ReactantLastErrorCode(), probes * (int)sizeof(int));
  return deferrals;
}
