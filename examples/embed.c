// Makes the calls that Enzyme's tools emit for a CUDA program: it doubles the middle of an array.
#include <reactant_extra.h>
#include <stdio.h>

static const char kernel[] = "func.func private @twice(%x: tensor<2xf32>) -> tensor<2xf32> {"
                             "  %y = stablehlo.add %x, %x : tensor<2xf32>"
                             "  return %y : tensor<2xf32>"
                             "}";

static LinkableRuntime *runtime;
__attribute__((constructor)) static void start(void) { reactantXLAInit(&runtime, "xla-cpu"); }
__attribute__((destructor)) static void stop(void) { reactantXLADeInit(&runtime); }

int main(void) {
  float host[] = {1, 2, 3, 4};
  const uint64_t shape[] = {4};
  float *device = reactantXLAMalloc(&runtime, REACTANT_F32, 1, shape);
  reactantXLAMemcpy(&runtime, device, host, sizeof host, 1);
  void *arguments[] = {device + 1};
  reactantXLAExec(&runtime, kernel, 1, arguments);
  reactantXLAMemcpy(&runtime, host, device, sizeof host, 2);
  reactantXLAFree(&runtime, device);
  printf("%g %g %g %g\n", host[0], host[1], host[2], host[3]);
  return 0;
}
