// A callback for MLIR's printers. They call it for each word, which is too often for Python.
#include <stdio.h>

void append(const char *text, size_t length, FILE *file) { fwrite(text, 1, length, file); }
