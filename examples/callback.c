// Calls a C function from inside a program, and catches an error that the program throws.
#include <math.h>
#include <reactant_extra.h>
#include <stdio.h>
#include <string.h>

static const char program[] =
    "func.func @main(%x: tensor<f32>) -> tensor<f32> {"
    "  %zero = stablehlo.constant dense<0.0> : tensor<f32>"
    "  %bad = stablehlo.compare LT, %x, %zero : (tensor<f32>, tensor<f32>) -> tensor<i1>"
    "  stablehlo.custom_call @xla_throw_error(%bad) {api_version = 4 : i32, has_side_effect = true,"
    "    backend_config = {message = \"x is negative\"}} : (tensor<i1>) -> ()"
    "  %y = stablehlo.custom_call @scaled_root(%x) {api_version = 4 : i32}"
    "    : (tensor<f32>) -> tensor<f32>"
    "  return %y : tensor<f32>"
    "}";

static bool scaled_root(const ReactantCall *call, void *scale) {
  const float *x = call->inputs[0].data;
  float *y = call->outputs[0].data;
  *y = *(float *)scale * sqrtf(*x);
  return true;
}

static bool failed(void) {
  if (ReactantLastError()) printf("error: %s\n", ReactantLastError());
  return ReactantLastError() != NULL;
}

static void run(PjRtClient *client, PjRtLoadedExecutable *executable, float x) {
  PjRtDevice *device = ClientGetDevice(client, 0);
  PjRtBuffer *argument = ArrayFromHostBuffer(client, &x, REACTANT_F32, 0, NULL, device);
  PjRtBuffer *result = NULL;
  float y;
  // A program's error comes from the call that runs it, or else from reading its result.
  XLAExecuteSharded(executable, 1, &argument, device, NULL, 1, &result, NULL, NULL);
  if (!ReactantLastError()) BufferToHost(result, &y);
  if (!failed()) printf("%g\n", y);
  PjRtBufferFree(result);
  PjRtBufferFree(argument);
}

int main(void) {
  static float scale = 10;
  ReactantRegisterHandler("scaled_root", "cpu", scaled_root, &scale);
  PjRtClient *client = MakeCPUClient(1, 0);
  if (failed()) return 1;
  PjRtLoadedExecutable *executable = ReactantCompile(client, program, strlen(program), NULL, 0);
  if (failed()) return 1;

  run(client, executable, 4);
  run(client, executable, -1);
  run(client, executable, 9);

  ExecutableFree(executable);
  FreeClient(client);
  return 0;
}
