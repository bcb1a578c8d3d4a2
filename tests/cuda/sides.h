/* The two backends under comparison, and seeded inputs that are the same on both. */
#pragma once

#include <string.h>

#include "backend/backend.h"
#include "base/mem.h"
#include "base/pool.h"
#include "cuda/compare.h"
#include "cuda/emulator/counts.h"
#include "support/test.h"

extern pool *threads;
extern backend *cpu, *gpu;

extern const emulator_counts *emulated; /* NULL on a real GPU */
extern bool large_sizes;                /* on a real GPU, or with PACELINE_TEST_LARGE set */

/* Each test gets new backends. An argument to the program is a pattern for the tests to run. */
#define two_sided_test(name) cmocka_unit_test_setup_teardown(name, open_sides, close_sides)
#define run_tests_named(tests, argc, argv)                                                                             \
    (cmocka_set_test_filter((argc) > 1 ? (argv)[1] : "*"), cmocka_run_group_tests(tests, NULL, NULL))
int open_sides(void **state);
int close_sides(void **state);

/* The CPU gets the weights as floats, since it would round the inputs of a quantized product to 8 bits. */
const backend_matrix *load_weights(backend *side, quant_type type, uint32_t rows, uint32_t cols, uint64_t seed);

/* Values within `spread` of `mean`. */
typedef struct {
    uint64_t seed;
    float mean, spread;
} value_range;

/* Halves, so that OP_EMBED puts the same inputs in a buffer on both sides. */
const backend_matrix *load_table(backend *side, uint32_t rows, uint32_t cols, value_range range);
const backend_vector *load_random_vector(backend *side, uint32_t count, value_range range);
const backend_vector *load_floats(backend *side, const float *values, uint32_t count);
backend_buffer *new_buffer(backend *side, uint32_t rows, uint32_t cols);

/* A batch of one sequence, for operations that use no pages. Every row is a logit row. */
enum { PLAIN_MAX_ROWS = 512, PLAIN_MAX_POSITION = 1 << 17 };
typedef struct {
    batch rows;
    batch_span span;
    pl_token tokens[PLAIN_MAX_ROWS];
    uint32_t logit_rows[PLAIN_MAX_ROWS];
} plain_batch;

/* Its tokens count up from `first_token`. */
void plain_batch_fill(plain_batch *b, pl_token first_token, uint32_t rows, uint32_t position);

/* Gives the operation the batch, and all of its rows unless it has a count. */
void submit(backend *side, const batch *rows, backend_op op);
void embed(backend *side, const batch *rows, const backend_matrix *table, backend_buffer *out);
void finish(backend *side);

/* After `finish`. The caller frees them. */
float *fetch_rows(backend *side, backend_buffer *buffer, uint32_t rows, uint32_t cols);
