// Builds sum(x * sin(x)) call by call as Reactant.jl would, differentiates it with Enzyme,
// optimizes, compiles and runs it, and checks the gradient against sin(x) + x * cos(x).
#include <math.h>
#include <reactant_extra.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mlir_api.h"

enum { SIZE = 5, ACTIVE = 0, ACTIVE_NO_NEED = 4 };

static MlirContext context;
static MlirLocation here;
static MlirType vector, scalar;

static void fail(const char *message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static MlirStringRef ref(const char *text) { return (MlirStringRef){text, strlen(text)}; }

static void append(MlirStringRef piece, void *stream) {
  fwrite(piece.data, 1, piece.length, stream);
}

static MlirNamedAttribute named(const char *name, MlirAttribute value) {
  return (MlirNamedAttribute){mlirIdentifierGet(context, ref(name)), value};
}

static MlirNamedAttribute parsed(const char *name, const char *text) {
  return named(name, mlirAttributeParseGet(context, ref(text)));
}

static MlirNamedAttribute activity(const char *name, int kind) {
  MlirAttribute one = enzymeActivityAttrGet(context, kind);
  return named(name, mlirArrayAttrGet(context, 1, &one));
}

// An operation's parts. Each list ends at its first null entry.
typedef struct {
  MlirValue operands[3];
  MlirNamedAttribute attributes[4];
  MlirType result;
  bool infer;
  MlirBlock body;
} Parts;

static MlirOperation add(MlirBlock block, const char *name, Parts parts) {
  MlirOperationState state = mlirOperationStateGet(ref(name), here);
  for (MlirValue *operand = parts.operands; operand->ptr; operand++)
    mlirOperationStateAddOperands(&state, 1, operand);
  for (MlirNamedAttribute *attribute = parts.attributes; attribute->name.ptr; attribute++)
    mlirOperationStateAddAttributes(&state, 1, attribute);
  if (parts.result.ptr) mlirOperationStateAddResults(&state, 1, &parts.result);
  if (parts.infer) mlirOperationStateEnableResultTypeInference(&state);
  if (parts.body.ptr) {
    MlirRegion region = mlirRegionCreate();
    mlirRegionAppendOwnedBlock(region, parts.body);
    mlirOperationStateAddOwnedRegions(&state, 1, &region);
  }
  MlirOperation operation = mlirOperationCreate(&state);
  if (!operation.ptr) fail(name);
  mlirBlockAppendOwnedOperation(block, operation);
  return operation;
}

static MlirValue value(MlirBlock block, const char *name, Parts parts) {
  return mlirOperationGetResult(add(block, name, parts), 0);
}

static MlirValue constant(MlirBlock block, const char *text) {
  return value(block, "stablehlo.constant",
               (Parts){.attributes = {parsed("value", text)}, .result = scalar});
}

static MlirNamedAttribute signature(MlirType result) {
  MlirType type = mlirFunctionTypeGet(context, 1, &vector, 1, &result);
  return named("function_type", mlirTypeAttrGet(type));
}

static void add_loss(MlirBlock module) {
  MlirBlock adder = mlirBlockCreate(2, (MlirType[]){scalar, scalar}, (MlirLocation[]){here, here});
  MlirValue left = mlirBlockGetArgument(adder, 0), right = mlirBlockGetArgument(adder, 1);
  MlirValue both = value(adder, "stablehlo.add", (Parts){.operands = {left, right}, .infer = true});
  add(adder, "stablehlo.return", (Parts){.operands = {both}});

  MlirBlock body = mlirBlockCreate(1, &vector, &here);
  MlirValue x = mlirBlockGetArgument(body, 0);
  MlirValue sine = value(body, "stablehlo.sine", (Parts){.operands = {x}, .infer = true});
  MlirValue terms = value(body, "stablehlo.multiply", (Parts){.operands = {x, sine}, .infer = true});
  MlirValue sum = value(body, "stablehlo.reduce",
                        (Parts){.operands = {terms, constant(body, "dense<0.0> : tensor<f64>")},
                                .attributes = {parsed("dimensions", "array<i64: 0>")},
                                .result = scalar,
                                .body = adder});
  add(body, "func.return", (Parts){.operands = {sum}});
  add(module, "func.func",
      (Parts){.attributes = {parsed("sym_name", "\"loss\""), signature(scalar),
                             parsed("sym_visibility", "\"private\"")},
              .body = body});
}

static MlirOperation add_gradient(MlirBlock module) {
  MlirBlock body = mlirBlockCreate(1, &vector, &here);
  MlirValue seed = constant(body, "dense<1.0> : tensor<f64>");
  MlirValue gradient = value(body, "enzyme.autodiff",
                             (Parts){.operands = {mlirBlockGetArgument(body, 0), seed},
                                     .attributes = {parsed("fn", "@loss"),
                                                    activity("activity", ACTIVE),
                                                    activity("ret_activity", ACTIVE_NO_NEED)},
                                     .result = vector});
  add(body, "func.return", (Parts){.operands = {gradient}});
  return add(module, "func.func",
             (Parts){.attributes = {parsed("sym_name", "\"main\""), signature(vector)}, .body = body});
}

static void run_passes(MlirModule module) {
  EnzymeXLATransformPassesOptions options = {.max_constant_threshold = 1024};
  char *patterns, *lowering, *pipeline;
  enzymexlaGetTransformPassesList(&options, &patterns, &lowering);
  size_t size;
  FILE *stream = open_memstream(&pipeline, &size);
  fprintf(stream,
          "enzyme{postpasses=\"arith-raise{stablehlo=true},remove-unnecessary-enzyme-ops\"},"
          "inline,canonicalize,remove-unnecessary-enzyme-ops,arith-raise{stablehlo=true},"
          "enzyme-hlo-generate-td{patterns=%s},transform-interpreter,enzyme-hlo-remove-transform,"
          "mark-func-memory-effects,lower-jit{backend=cpu},symbol-dce",
          patterns);
  fclose(stream);

  MlirPassManager manager = mlirPassManagerCreate(context);
  MlirOpPassManager root = mlirPassManagerGetAsOpPassManager(manager);
  if (!mlirOpPassManagerAddPipeline(root, ref(pipeline), append, stderr).value) fail("no pipeline");
  if (!mlirPassManagerRunOnOp(manager, mlirModuleGetOperation(module)).value) fail("passes failed");
  mlirPassManagerDestroy(manager);
  enzymexlaFreeTransformPassesList(patterns);
  enzymexlaFreeTransformPassesList(lowering);
  free(pipeline);
}

static void check_gradient(MlirModule module) {
  PjRtClient *client = MakeCPUClient(1, 0);
  PjRtDevice *device = ClientGetDevice(client, 0);
  PjRtLoadedExecutable *executable = ClientCompileWithProto(client, module, NULL, 0);
  double x[SIZE] = {-2, -0.5, 0, 1, 3}, gradient[SIZE];
  PjRtBuffer *result;
  PjRtBuffer *argument = ArrayFromHostBuffer(client, x, REACTANT_F64, 1, (int64_t[]){SIZE}, device);
  XLAExecuteSharded(executable, 1, &argument, device, NULL, 1, &result, NULL, NULL);
  BufferToHost(result, gradient);
  for (int i = 0; i < SIZE; i++)
    if (!(fabs(gradient[i] - (sin(x[i]) + x[i] * cos(x[i]))) < 1e-12)) fail("wrong gradient");
  PjRtBufferFree(argument);
  PjRtBufferFree(result);
  ExecutableFree(executable);
  FreeClient(client);
}

int main(void) {
  ReactantThrowError = fail;
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  InitializeRegistry(registry);
  InitializePasses(registry);
  context = mlirContextCreateWithRegistry(registry, false);
  RegisterDialects(context);
  here = mlirLocationUnknownGet(context);
  vector = mlirTypeParseGet(context, ref("tensor<5xf64>"));
  scalar = mlirTypeParseGet(context, ref("tensor<f64>"));

  MlirModule module = mlirModuleCreateEmpty(here);
  add_loss(mlirModuleGetBody(module));
  MlirOperation function = add_gradient(mlirModuleGetBody(module));
  run_passes(module);
  check_gradient(module);
  // The handle is from before the passes, and must show what they made.
  dump_op(function);

  mlirModuleDestroy(module);
  mlirContextDestroy(context);
  mlirDialectRegistryDestroy(registry);
  return 0;
}
