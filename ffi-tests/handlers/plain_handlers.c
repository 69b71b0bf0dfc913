// Handlers that are plain C functions.
#include <reactant_extra.h>
#include <stdio.h>
#include <string.h>

// Adds the float at `user_data` to each element.
bool shift(const ReactantCall *call, void *user_data) {
  const ReactantArray *x = &call->inputs[0];
  if (x->element_type != REACTANT_F32 || x->rank != 1) {
    snprintf(call->error, call->error_size, "expected a vector, got rank %zu", x->rank);
    return false;
  }
  for (int64_t i = 0; i < x->dims[0]; i++)
    ((float *)call->outputs[0].data)[i] = ((float *)x->data)[i] + *(float *)user_data;
  return true;
}

static void describe_arrays(FILE *text, const char *role, const ReactantArray *list, size_t count) {
  for (const ReactantArray *array = list; array < list + count; array++) {
    fprintf(text, "%s %d", role, array->element_type);
    for (size_t axis = 0; axis < array->rank; axis++) fprintf(text, " %ld", (long)array->dims[axis]);
    fputc('\n', text);
  }
}

// Writes all that it sees into the 1,000 bytes at `user_data`.
bool describe(const ReactantCall *call, void *user_data) {
  FILE *text = fmemopen(user_data, 1000, "w");
  describe_arrays(text, "input", call->inputs, call->num_inputs);
  describe_arrays(text, "output", call->outputs, call->num_outputs);
  for (size_t index = 0; index < call->num_attributes; index++) {
    ReactantAttribute attribute = call->attributes[index];
    fprintf(text, "%s %d %zu:", attribute.name, attribute.element_type, attribute.count);
    if (attribute.element_type == 0) fprintf(text, " %s", (const char *)attribute.data);
    for (size_t i = 0; i < attribute.count; i++) {
      if (attribute.element_type == REACTANT_PRED) fprintf(text, " %d", ((bool *)attribute.data)[i]);
      if (attribute.element_type == REACTANT_S32) fprintf(text, " %d", ((int *)attribute.data)[i]);
      if (attribute.element_type == REACTANT_F64) fprintf(text, " %g", ((double *)attribute.data)[i]);
    }
    fputc('\n', text);
  }
  fclose(text);
  return call->struct_size == sizeof *call && call->stream == NULL;
}

// Fails with a message that fills all its room, and has no NUL.
bool fail_at_length(const ReactantCall *call, void *user_data) {
  (void)user_data;
  memset(call->error, 'x', call->error_size);
  return false;
}
