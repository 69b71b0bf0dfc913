// Profiles a compile, and prints what XLA made of the program.
#include <reactant_extra.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char program[] = "func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {"
                              "  %square = stablehlo.multiply %x, %x : tensor<3xf32>"
                              "  return %square : tensor<3xf32>"
                              "}";

static void fail(const char *message) {
  fprintf(stderr, "error: %s\n", message);
  exit(1);
}

int main(void) {
  ReactantThrowError = fail;
  PjRtClient *client = MakeCPUClient(1, 0);

  ProfilerSession *profile = CreateProfilerSession(1, 2, NULL, NULL, 0);
  int64_t activity = ProfilerActivityStart("set up#attempt=1#", 1);
  PjRtLoadedExecutable *square = ReactantCompile(client, program, strlen(program), NULL, 0);
  ProfilerActivityEnd(activity);
  ProfilerSessionCollectData(profile, "profiles");
  ProfilerSessionDelete(profile);

  HeldHloModule *module;
  int32_t count;
  PjRtLoadedExecutableGetHloModules(square, &module, &count);
  JLHloCostAnalysisProperties cost;
  pjrt_hlo_module_cost_analysis_properties(client, module, &cost);
  ReactantMemoryUsage memory = ReactantExecutableGetMemoryUsage(square);
  char *text = HloModuleToString(module, 0);
  printf("%g FLOPs, %lld bytes of results\n%s", cost.flops, (long long)memory.results, text);
  free(text);
  FreeHloModule(module);

  ExecutableFree(square);
  FreeClient(client);
  return 0;
}
