// Compiles a program, runs it on two arrays and prints the result.
#include <reactant_extra.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char program[] =
    "func.func @main(%x: tensor<3xf32>, %y: tensor<3xf32>) -> tensor<3xf32> {"
    "  %sum = stablehlo.add %x, %y : tensor<3xf32>"
    "  return %sum : tensor<3xf32>"
    "}";

static void fail(const char *message) {
  fprintf(stderr, "error: %s\n", message);
  exit(1);
}

int main(void) {
  ReactantThrowError = fail; // Or check ReactantLastError() after each call.

  PjRtClient *client = MakeCPUClient(1, 0);
  PjRtDevice *device = ClientGetDevice(client, 0);
  PjRtLoadedExecutable *add = ReactantCompile(client, program, strlen(program), NULL, 0);

  const float x[] = {1, 2, 3}, y[] = {10, 20, 30};
  const int64_t shape[] = {3};
  PjRtBuffer *arguments[] = {ArrayFromHostBuffer(client, x, REACTANT_F32, 1, shape, device),
                             ArrayFromHostBuffer(client, y, REACTANT_F32, 1, shape, device)};
  PjRtBuffer *result;
  XLAExecuteSharded(add, 2, arguments, device, NULL, 1, &result, NULL, NULL);

  float sum[3];
  BufferToHost(result, sum);
  printf("%g %g %g\n", sum[0], sum[1], sum[2]);

  PjRtBufferFree(result);
  PjRtBufferFree(arguments[0]);
  PjRtBufferFree(arguments[1]);
  ExecutableFree(add);
  FreeClient(client);
  return 0;
}
