// The part of MLIR's C API that gradient.c calls. The provider's wheel has no headers.
#include <reactant_extra.h>

typedef struct { void *ptr; } MlirRegion;
typedef struct { void *ptr; } MlirPassManager;
typedef struct { const void *ptr; } MlirIdentifier;
typedef struct { int8_t value; } MlirLogicalResult;
typedef struct { MlirIdentifier name; MlirAttribute attribute; } MlirNamedAttribute;
typedef void (*MlirStringCallback)(MlirStringRef, void *);

typedef struct {
  MlirStringRef name;
  MlirLocation location;
  struct { intptr_t count; void *items; } results, operands, regions, successors, attributes;
  bool enableResultTypeInference;
} MlirOperationState;

typedef struct {
  int64_t max_constant_threshold, while_unroll_threshold;
  uint32_t reshape_propagate, transpose_propagate;
  bool flags[22];
  int64_t loop_unswitch_threshold;
  bool enable_pad_optimization_passes;
  const char **excluded_passes;
  size_t num_excluded_passes;
} EnzymeXLATransformPassesOptions;

void enzymexlaFreeTransformPassesList(char *);
void enzymexlaGetTransformPassesList(const EnzymeXLATransformPassesOptions *, char **, char **);
MlirAttribute mlirArrayAttrGet(MlirContext, intptr_t, const MlirAttribute *);
MlirAttribute mlirAttributeParseGet(MlirContext, MlirStringRef);
void mlirBlockAppendOwnedOperation(MlirBlock, MlirOperation);
MlirBlock mlirBlockCreate(intptr_t, const MlirType *, const MlirLocation *);
MlirValue mlirBlockGetArgument(MlirBlock, intptr_t);
MlirContext mlirContextCreateWithRegistry(MlirDialectRegistry, bool);
void mlirContextDestroy(MlirContext);
MlirDialectRegistry mlirDialectRegistryCreate(void);
void mlirDialectRegistryDestroy(MlirDialectRegistry);
MlirType mlirFunctionTypeGet(MlirContext, intptr_t, const MlirType *, intptr_t, const MlirType *);
MlirIdentifier mlirIdentifierGet(MlirContext, MlirStringRef);
MlirLocation mlirLocationUnknownGet(MlirContext);
MlirModule mlirModuleCreateEmpty(MlirLocation);
void mlirModuleDestroy(MlirModule);
MlirBlock mlirModuleGetBody(MlirModule);
MlirOperation mlirModuleGetOperation(MlirModule);
MlirLogicalResult mlirOpPassManagerAddPipeline(MlirOpPassManager, MlirStringRef, MlirStringCallback,
                                               void *);
MlirOperation mlirOperationCreate(MlirOperationState *);
MlirValue mlirOperationGetResult(MlirOperation, intptr_t);
void mlirOperationStateAddAttributes(MlirOperationState *, intptr_t, const MlirNamedAttribute *);
void mlirOperationStateAddOperands(MlirOperationState *, intptr_t, const MlirValue *);
void mlirOperationStateAddOwnedRegions(MlirOperationState *, intptr_t, const MlirRegion *);
void mlirOperationStateAddResults(MlirOperationState *, intptr_t, const MlirType *);
void mlirOperationStateEnableResultTypeInference(MlirOperationState *);
MlirOperationState mlirOperationStateGet(MlirStringRef, MlirLocation);
MlirPassManager mlirPassManagerCreate(MlirContext);
void mlirPassManagerDestroy(MlirPassManager);
MlirOpPassManager mlirPassManagerGetAsOpPassManager(MlirPassManager);
MlirLogicalResult mlirPassManagerRunOnOp(MlirPassManager, MlirOperation);
void mlirRegionAppendOwnedBlock(MlirRegion, MlirBlock);
MlirRegion mlirRegionCreate(void);
MlirAttribute mlirTypeAttrGet(MlirType);
MlirType mlirTypeParseGet(MlirContext, MlirStringRef);
