/* cmocka, with the headers that it needs first, and helpers for every unit test. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "paceline/paceline.h"

/* Fails with the message unless the call gives PL_OK. */
#define assert_ok(call, error) test_check_ok(call, error, __FILE__, __LINE__)

/* Fails unless the call gives `status` with a message that holds `words`. */
#define assert_fails(call, error, status, words) test_check_fails(call, error, status, words, __FILE__, __LINE__)

void test_check_ok(pl_status got, const pl_error *error, const char *file, int line);
void test_check_fails(pl_status got, const pl_error *error, pl_status wanted, const char *words, const char *file,
                      int line);

/* Seeded randomness: `state` starts as the seed. */
uint64_t test_random(uint64_t *state);
uint32_t test_random_below(uint64_t *state, uint32_t bound);
float test_random_float(uint64_t *state); /* from -1 to 1 */
