#include "cuda/sides.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "backend/cpu/cpu.h"
#include "backend/cuda/module.h"
#include "backend/cuda_loader.h"
#include "base/half.h"
#include "quant/codebooks.h"
#include "support/random_weights.h"

pool *threads;
backend *cpu, *gpu;
const emulator_counts *emulated;
bool large_sizes;

static const emulator_counts *find_emulator(void) {
    Dl_info info;
    assert_true(dladdr(*(void **)&gpu->submit, &info));
    return dlsym(dlopen(info.dli_fname, RTLD_NOW | RTLD_NOLOAD), "cuda_emulator_counts");
}

int open_sides(void **state) {
    (void)state;
    pl_error error;
    const kernels *table;
    setvbuf(stdout, NULL, _IOLBF, 0);
    assert_ok(pool_create((uint32_t)MIN(sysconf(_SC_NPROCESSORS_ONLN), 8), &threads, &error), &error);
    assert_ok(kernels_select(NULL, &table, &error), &error);
    assert_ok(cpu_backend_create(table, threads, &cpu, &error), &error);
    assert_ok(cuda_backend_open(threads, &gpu, &error), &error);
    emulated = find_emulator();
    large_sizes = !emulated || getenv("PACELINE_TEST_LARGE");
    return 0;
}

int close_sides(void **state) {
    (void)state;
    gpu->destroy(gpu);
    cpu->destroy(cpu);
    pool_destroy(threads);
    if (emulated) assert_int_equal(emulated->live_objects, 0);
    return 0;
}

typedef struct {
    const quant_traits *stored;
    uint64_t seed;
} weight_source;

/* The GPU holds the codebook types as Q8_0, so that is what it is compared with. */
static void round_as_q8_0(float *values, size_t count) {
    const quant_traits *q8_0 = quant_traits_of(QUANT_Q8_0);
    block_q8_0 block;
    for (; count; count -= BLOCK_VALUES, values += BLOCK_VALUES) {
        q8_0->encode(values, &block, BLOCK_VALUES);
        q8_0->decode(&block, values, BLOCK_VALUES);
    }
}

static pl_status read_weights(const weight_tensor *self, uint32_t first, uint32_t count, void *out, pl_error *error) {
    const weight_source *source = self->context;
    size_t row_bytes = quant_row_bytes(source->stored, self->cols);
    bool decodes = self->traits != source->stored;
    uint8_t *scratch = mem_alloc(1, row_bytes);
    if (!scratch) return error_no_memory(error);
    for (size_t i = 0; i < count; i++) {
        uint8_t *row = decodes ? scratch : (uint8_t *)out + i * row_bytes;
        random_weights_row(source->stored->type, self->cols, source->seed << 32 | (first + i), row);
        if (decodes) source->stored->decode(row, (float *)out + i * self->cols, self->cols);
        if (decodes && codebook_shape_of(source->stored->type).levels)
            round_as_q8_0((float *)out + i * self->cols, self->cols);
    }
    mem_free(scratch);
    return PL_OK;
}

static const backend_matrix *load_matrix(backend *side, weight_tensor tensor) {
    pl_error error;
    const backend_matrix *matrix;
    assert_ok(side->load_matrix(side, &tensor, &matrix, &error), &error);
    return matrix;
}

const backend_matrix *load_weights(backend *side, quant_type type, uint32_t rows, uint32_t cols, uint64_t seed) {
    weight_source source = {quant_traits_of(type), seed};
    const quant_traits *traits = quant_traits_of(side == cpu ? QUANT_F32 : type);
    return load_matrix(side, (weight_tensor){traits, rows, cols, read_weights, .context = &source});
}

static pl_status read_table(const weight_tensor *self, uint32_t first, uint32_t count, void *out, pl_error *error) {
    (void)error;
    const value_range *range = self->context;
    uint16_t *halves = out;
    for (uint32_t row = first; row < first + count; row++) {
        uint64_t state = range->seed << 32 | row;
        for (uint32_t col = 0; col < self->cols; col++)
            *halves++ = half_from_float(range->mean + range->spread * test_random_float(&state));
    }
    return PL_OK;
}

const backend_matrix *load_table(backend *side, uint32_t rows, uint32_t cols, value_range range) {
    return load_matrix(side, (weight_tensor){quant_traits_of(QUANT_F16), rows, cols, read_table, .context = &range});
}

static pl_status read_values(const weight_tensor *self, uint32_t first, uint32_t count, void *out, pl_error *error) {
    (void)first, (void)count, (void)error;
    memcpy(out, self->context, self->cols * sizeof(float));
    return PL_OK;
}

const backend_vector *load_floats(backend *side, const float *values, uint32_t count) {
    pl_error error;
    const backend_vector *vector;
    weight_tensor tensor = {quant_traits_of(QUANT_F32), 1, count, read_values, .context = values};
    assert_ok(side->load_vector(side, &tensor, &vector, &error), &error);
    return vector;
}

const backend_vector *load_random_vector(backend *side, uint32_t count, value_range range) {
    float *values = mem_alloc(count, sizeof *values);
    for (uint32_t i = 0; i < count; i++) values[i] = range.mean + range.spread * test_random_float(&range.seed);
    const backend_vector *vector = load_floats(side, values, count);
    mem_free(values);
    return vector;
}

backend_buffer *new_buffer(backend *side, uint32_t rows, uint32_t cols) {
    pl_error error;
    backend_buffer *buffer;
    assert_ok(side->create_buffer(side, rows, cols, &buffer, &error), &error);
    return buffer;
}

void plain_batch_fill(plain_batch *b, pl_token first_token, uint32_t rows, uint32_t position) {
    static uint32_t unused_pages[PLAIN_MAX_POSITION / PAGE_TOKENS];
    assert_true(rows <= PLAIN_MAX_ROWS && position + rows <= PLAIN_MAX_POSITION);
    for (uint32_t i = 0; i < rows; i++) b->tokens[i] = first_token + (pl_token)i, b->logit_rows[i] = i;
    b->span = (batch_span){0, rows, position, .pages = unused_pages};
    b->rows = (batch){b->tokens, rows, &b->span, 1, b->logit_rows, .logit_row_count = rows};
}

void submit(backend *side, const batch *rows, backend_op op) {
    op.batch = rows;
    if (!op.rows) op.rows = rows->row_count;
    side->submit(side, &op);
}

void embed(backend *side, const batch *rows, const backend_matrix *table, backend_buffer *out) {
    submit(side, rows, (backend_op){OP_EMBED, .embed = {table, .out = out}});
}

void finish(backend *side) {
    pl_error error = {0};
    pl_status status = side->wait(side, &error);
    expect(status == PL_OK, "wait failed: %s", error.message);
}

float *fetch_rows(backend *side, backend_buffer *buffer, uint32_t rows, uint32_t cols) {
    size_t stride;
    const float *values = side->read(side, buffer, 0, rows, &stride);
    float *copy = mem_zalloc((size_t)rows * cols, sizeof *copy);
    if (!expect(values, "read failed")) return copy;
    for (size_t row = 0; row < rows; row++) memcpy(copy + row * cols, values + row * stride, cols * sizeof *copy);
    return copy;
}
