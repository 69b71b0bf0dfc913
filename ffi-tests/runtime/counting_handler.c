// An XLA FFI handler that counts its calls, and a way to give it to a plugin behind the library's back.
#include <pjrt_c_api.h>
#include <string.h>

#include "xla/ffi/api/c_api.h"

_Atomic int calls;
// What each call fails with, unless it is 0.
int code;

// Its one result gets 7 as its first element.
XLA_FFI_Error *count(XLA_FFI_CallFrame *frame) {
  if (frame->extension_start && frame->extension_start->type == XLA_FFI_Extension_Metadata) {
    XLA_FFI_Metadata *metadata = ((XLA_FFI_Metadata_Extension *)frame->extension_start)->metadata;
    metadata->api_version = (XLA_FFI_Api_Version){XLA_FFI_Api_Version_STRUCT_SIZE, NULL, 0, 1};
    metadata->traits = 0;
    return NULL;
  }
  calls++;
  *(float *)((XLA_FFI_Buffer *)frame->rets.rets[0])->data = 7;
  XLA_FFI_Error_Create_Args args = {sizeof args, NULL, "the handler has no room", code};
  return code ? frame->api->XLA_FFI_Error_Create(&args) : NULL;
}

// As in pjrt_c_api_ffi_extension.h, which the plugin's wheel lacks.
typedef struct {
  size_t struct_size;
  const char *name;
  size_t name_size;
  void *handler;
  const char *platform;
  size_t platform_size;
  int traits;
} Registration;

typedef struct {
  PJRT_Extension_Base base;
  void *others[2];
  PJRT_Error *(*register_handler)(Registration *);
} FfiExtension;

bool register_directly(const PJRT_Api *api, const char *name) {
  PJRT_Extension_Base *extension = api->extension_start;
  while (extension->type != PJRT_Extension_Type_FFI) extension = extension->next;
  Registration args = {sizeof args, name, strlen(name), count, "Host", 4, 0};
  return !((FfiExtension *)extension)->register_handler(&args);
}
