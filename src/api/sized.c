/* Copies public structs between the library and a caller that may know them with fewer or more fields. */
#include "api/sized.h"

#include <string.h>

#include "base/mem.h"

/* No struct is this large, so a larger size means that the caller never set it. */
enum { LARGEST_STRUCT = 4096 };

/* The struct's `size` field, or 0 if that cannot be the size of a struct. */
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
