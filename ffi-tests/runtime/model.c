// Runs a program: model PROGRAM ARGUMENTS RESULT. The last two are files of raw elements.
#include <reactant_extra.h>
#include <stdio.h>
#include <stdlib.h>

static void require(bool condition, const char *message) {
  if (!condition) {
    fprintf(stderr, "error: %s\n", message);
    exit(1);
  }
}

static void fail(const char *message) { require(false, message); }

static size_t size_of(ReactantShape shape) {
  require(shape.element_type == REACTANT_F32 || shape.element_type == REACTANT_S32, "not 32 bits");
  size_t size = 4;
  for (size_t axis = 0; axis < shape.rank; axis++) size *= shape.dims[axis];
  return size;
}

static char *read_bytes(FILE *file, size_t size) {
  char *bytes = malloc(size);
  require(bytes && fread(bytes, 1, size, file) == size, "a file is too short");
  return bytes;
}

int main(int argc, char **argv) {
  require(argc == 4, "three paths are needed");
  FILE *program = fopen(argv[1], "rb"), *inputs = fopen(argv[2], "rb");
  FILE *output = fopen(argv[3], "wb");
  require(program && inputs && output, "cannot open a file");
  ReactantThrowError = fail;

  PjRtClient *client = MakeCPUClient(1, 0);
  PjRtDevice *device = ClientGetDevice(client, 0);
  fseek(program, 0, SEEK_END);
  size_t code_size = ftell(program);
  rewind(program);
  char *code = read_bytes(program, code_size);
  PjRtLoadedExecutable *network = ReactantCompile(client, code, code_size, NULL, 0);
  free(code);

  size_t count = ReactantExecutableNumParameters(network);
  PjRtBuffer *arguments[count], *result;
  for (size_t index = 0; index < count; index++) {
    ReactantShape shape = ReactantExecutableGetParameterShape(network, index);
    char *data = read_bytes(inputs, size_of(shape));
    arguments[index] =
        ArrayFromHostBuffer(client, data, shape.element_type, shape.rank, shape.dims, device);
    free(data);
  }
  XLAExecuteSharded(network, count, arguments, device, NULL, 1, &result, NULL, NULL);

  size_t size = size_of(ReactantExecutableGetResultShape(network, 0));
  char values[size];
  BufferToHost(result, values);
  require(fwrite(values, 1, size, output) == size && fclose(output) == 0, "cannot write");

  PjRtBufferFree(result);
  for (size_t index = 0; index < count; index++) PjRtBufferFree(arguments[index]);
  ExecutableFree(network);
  FreeClient(client);
  return 0;
}
