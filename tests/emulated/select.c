/* Replaces src/kernels/select.c: the emulated tables run anywhere. */
#include "base/mem.h"
#include "kernels/kernels.h"

extern const kernels kernels_scalar, kernels_avxvnni, kernels_avx512, kernels_amx;

const kernels *kernels_available(size_t index) {
    static const kernels *const tables[] = {&kernels_scalar, &kernels_avxvnni, &kernels_avx512, &kernels_amx};
    return index < COUNT_OF(tables) ? tables[index] : NULL;
}

pl_status kernels_select(const char *name, const kernels **out, pl_error *error) {
    (void)name, (void)error;
    *out = &kernels_scalar;
    return PL_OK;
}
