#include <string.h>

#include "api/handle.h"
#include "base/mem.h"

/* A larger size was never set. */
enum { LARGEST_STRUCT = 4096 };

const char *pl_version(void) {
    return PACELINE_VERSION;
}

void pl_free(void *memory) {
    mem_free(memory);
}

/* 0 if it cannot be a struct's size. */
static size_t size_of(const void *theirs) {
    size_t size = 0;
    if (theirs) memcpy(&size, theirs, sizeof size);
    return size <= LARGEST_STRUCT && size % sizeof(size_t) == 0 ? size : 0;
}

pl_status sized_read(const void *theirs, void *ours, size_t our_size, const char *init_name, pl_error *error) {
    size_t size = size_of(theirs);
    if (!size) return error_set(error, PL_ERR_INVALID, "the options' size is not set: start from %s", init_name);
    for (size_t at = our_size; at < size; at++)
        if (((const char *)theirs)[at])
            return error_set(error, PL_ERR_UNSUPPORTED, "the options use a field that is newer than libpaceline %s",
                             PACELINE_VERSION);
    memcpy(ours, theirs, MIN(size, our_size));
    return PL_OK;
}

void sized_write(void *theirs, const void *ours, size_t our_size) {
    size_t size = size_of(theirs);
    if (!size) return;
    memset(theirs, 0, size);
    memcpy(theirs, ours, MIN(size, our_size));
    memcpy(theirs, &size, sizeof size);
}
