// Runs a program in three ways: on one device, on eight with XLAExecute, and on eight with IFRT.
//
// usage: steps WHOLE.mlir SHARDED.mlir INPUTS OUTPUTS STEPS CARRIED
//
// All arrays are of f32, with at most two dimensions. After each step, the first CARRIED results
// take the place of the first arguments, which are donated. OUTPUTS gets each way's last results.

#include <reactant_extra.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEVICES = 8, MOST = 8 };

// num_replicas: 1, num_partitions: 8, use_spmd_partitioning and use_shardy_partitioner
static const char OPTIONS[] = "\x1a\x09\x20\x01\x28\x08\x30\x01\x98\x01\x01";

typedef struct {
  ReactantShape shape;
  HeldIfrtSharding *sharding;
  float *data;
} Whole;

static PjRtClient *client;
static PjRtDevice *devices[DEVICES];
static Whole arguments[MOST], results[MOST];
static int num_arguments, num_results, steps, carried;
static uint8_t donated[MOST];

static void fail(const char *message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static FILE *open_file(const char *path, const char *mode) {
  FILE *file = fopen(path, mode);
  if (!file) fail(path);
  return file;
}

static PjRtLoadedExecutable *compile(const char *path, const char *options, size_t size) {
  static char code[1 << 16];
  FILE *file = open_file(path, "rb");
  size_t length = fread(code, 1, sizeof code, file);
  fclose(file);
  return ReactantCompile(client, code, length, options, size);
}

static Whole describe(ReactantShape shape, OpSharding *proto) {
  HloSharding *hlo = hlo_sharding_from_op_sharding(proto);
  IfrtMemoryKind *kind = ifrt_memory_kind_with_optional_memory_space();
  Whole whole = {shape, ifrt_sharding_from_xla_hlo_sharding(client, devices, DEVICES, kind, hlo),
                 malloc(shape.bytes)};
  free_hlo_sharding(hlo);
  free_op_sharding(proto);
  return whole;
}

// Copies a device's part out of a whole array or into it, and gives the part's dimensions.
static void copy_part(Whole *whole, int device, float *part, bool into_whole, int64_t *dims) {
  int rank = whole->shape.rank;
  int64_t origins[DEVICES * 2], sizes[DEVICES * 2];
  ifrt_sharding_to_index_domains(whole->sharding, whole->shape.dims, rank, origins, sizes);
  int64_t *origin = origins + device * rank, *size = sizes + device * rank;
  memcpy(dims, size, rank * sizeof *dims);
  int64_t rows = rank ? size[0] : 1, top = rank ? origin[0] : 0;
  int64_t columns = rank == 2 ? size[1] : 1, left = rank == 2 ? origin[1] : 0;
  for (int64_t row = 0; row < rows; row++) {
    float *there = whole->data + (top + row) * (rank == 2 ? whole->shape.dims[1] : 1) + left;
    float *here = part + row * columns;
    memcpy(into_whole ? there : here, into_whole ? here : there, columns * sizeof(float));
  }
}

static void on_one_device(PjRtLoadedExecutable *program) {
  PjRtBuffer *in[MOST], *out[MOST];
  for (int i = 0; i < num_arguments; i++) {
    ReactantShape shape = arguments[i].shape;
    in[i] = ArrayFromHostBuffer(client, arguments[i].data, REACTANT_F32, shape.rank, shape.dims,
                                devices[0]);
  }
  for (int step = 0; step < steps; step++) {
    if (step) memcpy(in, out, carried * sizeof *in);
    XLAExecuteSharded(program, num_arguments, in, devices[0], donated, num_results, out, NULL, NULL);
  }
  for (int i = 0; i < num_results; i++) BufferToHost(out[i], results[i].data);
}

static void with_buffers(PjRtLoadedExecutable *program) {
  static float part[1 << 16];
  PjRtBuffer *in[DEVICES * MOST], *out[DEVICES * MOST];
  int64_t dims[2];
  for (int device = 0; device < DEVICES; device++) {
    for (int i = 0; i < num_arguments; i++) {
      copy_part(&arguments[i], device, part, false, dims);
      in[device * num_arguments + i] = ArrayFromHostBuffer(
          client, part, REACTANT_F32, arguments[i].shape.rank, dims, devices[device]);
    }
  }
  for (int step = 0; step < steps; step++) {
    for (int device = 0; step && device < DEVICES; device++)
      memcpy(in + device * num_arguments, out + device * num_results, carried * sizeof *in);
    XLAExecute(program, DEVICES * num_arguments, in, donated, num_results, out, NULL, NULL);
  }
  for (int device = 0; device < DEVICES; device++) {
    for (int i = 0; i < num_results; i++) {
      BufferToHost(out[device * num_results + i], part);
      copy_part(&results[i], device, part, true, dims);
    }
  }
}

static void with_arrays(PjRtLoadedExecutable *program) {
  HeldIfrtArray *in[MOST], *out[MOST];
  for (int i = 0; i < num_arguments; i++) {
    ReactantShape shape = arguments[i].shape;
    in[i] = ifrt_client_make_array_from_host_buffer(client, arguments[i].data, REACTANT_F32,
                                                    shape.rank, shape.dims, arguments[i].sharding, 0);
  }
  for (int step = 0; step < steps; step++) {
    if (step) memcpy(in, out, carried * sizeof *in);
    ifrt_loaded_executable_execute(program, num_arguments, in, donated, num_results, out, NULL, NULL);
  }
  for (int i = 0; i < num_results; i++) ifrt_array_copy_to_host_buffer(out[i], results[i].data);
}

static void save(FILE *file) {
  for (int i = 0; i < num_results; i++) {
    fwrite(results[i].data, 1, results[i].shape.bytes, file);
    memset(results[i].data, 0xff, results[i].shape.bytes);
  }
}

int main(int count, char **words) {
  if (count != 7) fail("usage: steps WHOLE.mlir SHARDED.mlir INPUTS OUTPUTS STEPS CARRIED");
  ReactantThrowError = fail;
  steps = atoi(words[5]), carried = atoi(words[6]);
  memset(donated, 1, carried);
  client = MakeCPUClient(1, 0);
  if (ClientNumDevices(client) != DEVICES) fail("XLA_FLAGS must ask for 8 devices");
  ClientGetDevices(client, devices);

  PjRtLoadedExecutable *whole = compile(words[1], NULL, 0);
  PjRtLoadedExecutable *sharded = compile(words[2], OPTIONS, sizeof OPTIONS - 1);
  num_arguments = ReactantExecutableNumParameters(whole);
  num_results = ReactantExecutableNumResults(whole);
  OpSharding *protos[MOST];
  FILE *inputs = open_file(words[3], "rb"), *outputs = open_file(words[4], "wb");
  PjRtLoadedExecutableGetParameterShardings(sharded, protos, num_arguments);
  for (int i = 0; i < num_arguments; i++) {
    arguments[i] = describe(ReactantExecutableGetParameterShape(whole, i), protos[i]);
    if (!fread(arguments[i].data, arguments[i].shape.bytes, 1, inputs)) fail("too few inputs");
    char *text = ifrt_sharding_to_string(arguments[i].sharding);
    puts(text);
    free(text);
  }
  PjRtLoadedExecutableGetOuputShardings(sharded, protos, num_results);
  for (int i = 0; i < num_results; i++)
    results[i] = describe(ReactantExecutableGetResultShape(whole, i), protos[i]);

  on_one_device(whole), save(outputs);
  with_buffers(sharded), save(outputs);
  with_arrays(sharded), save(outputs);
  return fclose(outputs);
}
