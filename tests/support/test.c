#include "support/test.h"

#include <string.h>

void test_check_ok(pl_status got, const pl_error *error, const char *file, int line) {
    if (got == PL_OK) return;
    print_error("status %d: %s\n", got, error->message);
    _fail(file, line);
}

void test_check_fails(pl_status got, const pl_error *error, pl_status wanted, const char *words, const char *file,
                      int line) {
    if (got == wanted && strstr(error->message, words)) return;
    print_error("wanted status %d with \"%s\", got %d: %s\n", wanted, words, got, got == PL_OK ? "" : error->message);
    _fail(file, line);
}

uint64_t test_random(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    uint64_t mixed = (*state ^ *state >> 32) * 0xD6E8FEB86659FD93u;
    return mixed ^ mixed >> 32;
}

uint32_t test_random_below(uint64_t *state, uint32_t bound) {
    return (uint32_t)(test_random(state) % bound);
}

float test_random_float(uint64_t *state) {
    return (float)(test_random(state) >> 40) * 0x1p-23f - 1;
}
