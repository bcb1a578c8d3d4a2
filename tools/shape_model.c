/* Writes a GGUF with the shape of a published model and seeded random weights.
 *
 * Prefill and plain decode speed depend on shapes, not on values, so such a file measures kernels at sizes whose real
 * weights are not at hand. Its text is noise: never use it to measure draft acceptance or quality. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shapes.h"

static int usage(void) {
    fputs("usage: shape_model [--even-routing] SHAPE TYPE FILE [SEED [LAYERS]]\nshapes:", stderr);
    for (size_t i = 0; shape_name(i); i++) fprintf(stderr, " %s", shape_name(i));
    fputs("\ntypes:", stderr);
    for (size_t i = 0; shape_type_name(i); i++) fprintf(stderr, " %s", shape_type_name(i));
    fputs("\n", stderr);
    return 2;
}

static bool read_number(const char *text, uint32_t *out) {
    char *end;
    unsigned long value = strtoul(text, &end, 10);
    *out = (uint32_t)value;
    return end != text && !*end && value <= UINT32_MAX;
}

int main(int argc, char **argv) {
    bool routes_evenly = argc > 1 && strcmp(argv[1], "--even-routing") == 0;
    argc -= routes_evenly, argv += routes_evenly;
    if (argc < 4 || argc > 6) return usage();
    shape_options options = {argv[1], argv[2], .seed = 1, .routes_evenly = routes_evenly};
    if (argc > 4 && !read_number(argv[4], &options.seed)) return usage();
    if (argc > 5 && !read_number(argv[5], &options.layers)) return usage();
    pl_error error;
    if (shape_write(&options, argv[3], &error) == PL_OK) return 0;
    fprintf(stderr, "shape_model: %s\n", error.message);
    return error.status == PL_ERR_INVALID ? usage() : 1;
}
