// Loads the library at argv[1] with dlopen, between two marks on stdout, then runs a program
// through dlsym alone.
#include <assert.h>
#include <dlfcn.h>
#include <reactant_extra.h>
#include <stdio.h>
#include <string.h>

#define CALL(name) ((__typeof__(name) *)dlsym(library, #name))

static const char program[] = "func.func @main(%x: tensor<f32>) -> tensor<f32> {"
                              "  %y = stablehlo.multiply %x, %x : tensor<f32>"
                              "  return %y : tensor<f32>"
                              "}";

int main(int argc, char **argv) {
  assert(argc == 2);
  setbuf(stdout, NULL);
  fputs("loading\n", stdout);
  void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  assert(library && CALL(ReactantVersion)());
  fputs("loaded\n", stdout);

  PjRtClient *client = CALL(MakeCPUClient)(1, 0);
  PjRtDevice *device = CALL(ClientGetDevice)(client, 0);
  PjRtLoadedExecutable *square = CALL(ReactantCompile)(client, program, strlen(program), NULL, 0);
  float value = 7;
  PjRtBuffer *x = CALL(ArrayFromHostBuffer)(client, &value, REACTANT_F32, 0, NULL, device), *y;
  CALL(XLAExecuteSharded)(square, 1, &x, device, NULL, 1, &y, NULL, NULL);
  CALL(BufferToHost)(y, &value);
  assert(!CALL(ReactantLastError)());
  printf("%g\n", value);
  return dlclose(library);
}
