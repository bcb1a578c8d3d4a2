/* The public functions that belong to no object. */
#include "base/mem.h"
#include "paceline/paceline.h"

const char *pl_version(void) {
    return PACELINE_VERSION;
}

void pl_free(void *memory) {
    mem_free(memory);
}
