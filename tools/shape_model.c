/* Writes a GGUF with the shape of a published model and seeded random weights.
 *
 * Prefill and plain decode speed depend on shapes, not on values, so such a file measures kernels at sizes whose real
 * weights are not at hand. Its text is noise: never use it to measure draft acceptance or quality. */
#include <stdio.h>
#include <stdlib.h>

#include "shapes.h"

static int usage(void) {
    fputs("usage: shape_model SHAPE TYPE FILE [SEED]\nshapes:", stderr);
    for (size_t i = 0; shape_name(i); i++) fprintf(stderr, " %s", shape_name(i));
    fputs("\ntypes:", stderr);
    for (size_t i = 0; shape_type_name(i); i++) fprintf(stderr, " %s", shape_type_name(i));
    fputs("\n", stderr);
    return 2;
}

int main(int argc, char **argv) {
    if (argc != 4 && argc != 5) return usage();
    char *end = NULL;
    unsigned long seed = argc == 5 ? strtoul(argv[4], &end, 10) : 1;
    if (end && (end == argv[4] || *end || seed > UINT32_MAX)) return usage();
    pl_error error;
    if (shape_write(&(shape_options){argv[1], argv[2], .seed = (uint32_t)seed}, argv[3], &error) == PL_OK) return 0;
    fprintf(stderr, "shape_model: %s\n", error.message);
    return error.status == PL_ERR_INVALID ? usage() : 1;
}
