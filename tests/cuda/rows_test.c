/* The operations that make or move rows. */
#include "cuda/sides.h"

/* A weight is rounded to a half, and so are the step and the base that it is made of. */
#define WEIGHT_TOLERANCE 3e-3f

typedef float *(*scenario)(backend *side, const batch *rows, uint32_t cols, uint32_t variant);

static void compare(scenario run, const batch *rows, uint32_t out_rows, uint32_t cols, uint32_t variant,
                    float tolerance) {
    float *wanted = run(cpu, rows, cols, variant), *got = run(gpu, rows, cols, variant);
    expect_rows("against the CPU", got, wanted, out_rows, cols, tolerance);
    mem_free(wanted), mem_free(got);
}

static float *embedded(backend *side, const batch *rows, uint32_t cols, uint32_t type) {
    backend_buffer *out = new_buffer(side, rows->row_count, cols);
    backend_op op = {OP_EMBED, .embed = {load_weights(side, type, 43, cols, 1), .out = out}};
    if (rows->spans->position) op.embed.positions = load_weights(side, QUANT_F32, 100, cols, 2);
    if (rows->spans->position) op.embed.gain = 1.5f;
    submit(side, rows, op);
    finish(side);
    return fetch_rows(side, out, rows->row_count, cols);
}

static void every_type_is_embedded(void **state) {
    (void)state;
    for (uint32_t type = 0; type < QUANT_TYPE_END; type++) {
        const quant_traits *traits = quant_traits_of(type);
        for (uint32_t position = 0; traits && position <= 50; position += 50) {
            uint32_t cols = (uint32_t)round_up(position ? 70 : 550, traits->block_values);
            plain_batch b;
            plain_batch_fill(&b, 3, 40, position);
            about("embed %s, %u wide, %s positions and a gain", traits->name, cols, position ? "with" : "without");
            compare(embedded, &b.rows, 40, cols, type, WEIGHT_TOLERANCE);
        }
    }
    assert_expectations();
}

static float *rotary_table(backend *side, const batch *rows, uint32_t cols, uint32_t gain_percent) {
    backend_buffer *out = new_buffer(side, rows->row_count, cols);
    const backend_vector *frequencies = load_random_vector(side, cols / 2, (value_range){1, 0.5f, 0.5f});
    submit(side, rows, (backend_op){OP_ROTARY_TABLE, .rotary_table = {frequencies, (float)gain_percent / 100, out}});
    finish(side);
    return fetch_rows(side, out, rows->row_count, cols);
}

static void rotary_tables_have_the_bits_of_the_cpu(void **state) {
    (void)state;
    static const uint32_t widths[] = {2, 20, 128, OP_MAX_HEAD_DIM};
    for (uint32_t i = 0; i < COUNT_OF(widths); i++) {
        plain_batch b;
        plain_batch_fill(&b, 0, 9, i * 43000);
        about("rotary, %u wide, from position %u", widths[i], b.span.position);
        compare(rotary_table, &b.rows, 9, widths[i], 100 + i * 7, 0);
    }
    assert_expectations();
}

/* Three taps side by side, then some of those rows. */
static float *tapped_and_gathered(backend *side, const batch *rows, uint32_t cols, uint32_t taps) {
    backend_buffer *in = new_buffer(side, rows->row_count, cols / taps), *all = new_buffer(side, rows->row_count, cols);
    backend_buffer *kept = new_buffer(side, rows->logit_row_count, cols);
    const backend_matrix *tables[3];
    for (uint32_t i = 0; i < taps; i++) tables[i] = load_table(side, 30, cols / taps, (value_range){i, 3, 2});
    for (uint32_t i = taps; i--;) {
        embed(side, rows, tables[i], in);
        submit(side, rows, (backend_op){OP_COPY_COLUMNS, .copy_columns = {in, all, i * (cols / taps)}});
    }
    submit(side, rows, (backend_op){OP_GATHER, .rows = rows->logit_row_count, .gather = {all, kept}});
    finish(side);
    return fetch_rows(side, kept, rows->logit_row_count, cols);
}

static void taps_and_gathers_copy_rows(void **state) {
    (void)state;
    static const uint32_t widths[] = {50, 256, 300}, chosen[] = {0, 3, 4, 17, 19};
    for (uint32_t i = 0; i < COUNT_OF(widths); i++) {
        plain_batch b;
        plain_batch_fill(&b, 5, 20, 0);
        b.rows.logit_rows = chosen + i, b.rows.logit_row_count = COUNT_OF(chosen) - i;
        about("tap and gather, %u wide", widths[i]);
        compare(tapped_and_gathered, &b.rows, b.rows.logit_row_count, 3 * widths[i], 3, 0);
    }
    assert_expectations();
}

static float *normed_and_added(backend *side, const batch *rows, uint32_t cols, uint32_t spread) {
    backend_buffer *in = new_buffer(side, rows->row_count, cols), *out = new_buffer(side, rows->row_count, cols);
    backend_norm norm = {load_random_vector(side, cols, (value_range){1, 1, 0.5f}), NULL, NORM_RMS, 1e-2f};
    embed(side, rows, load_table(side, 30, cols, (value_range){2, 0, (float)spread / 10}), in);
    embed(side, rows, load_table(side, 30, cols, (value_range){3, 1, 2}), out);
    submit(side, rows, (backend_op){OP_NORM, .norm = {in, norm, out, .adds = true}});
    finish(side);
    return fetch_rows(side, out, rows->row_count, cols);
}

static void a_normalised_branch_is_added(void **state) {
    (void)state;
    static const uint32_t widths[] = {50, 256, 1152, 5376}, spreads[] = {1, 10, 500000, 10};
    for (uint32_t i = 0; i < COUNT_OF(widths); i++) {
        plain_batch b;
        plain_batch_fill(&b, 5, 3, 0);
        about("norm and add, %u wide", widths[i]);
        compare(normed_and_added, &b.rows, 3, widths[i], spreads[i], 1e-5f);
    }
    assert_expectations();
}

/* Written rows, normalised, then convolved into a buffer and added to it. */
static float *convolved(backend *side, const batch *rows, uint32_t cols, uint32_t group) {
    enum { TAPS = 3, STRIDE = 700, ROWS = 9 };
    static float values[ROWS * STRIDE];
    for (uint64_t i = 0; i < COUNT_OF(values); i++) values[i] = test_random_float(&(uint64_t){i});
    uint32_t weight_cols = 2 * TAPS * cols / group;
    backend_buffer *in = new_buffer(side, ROWS, cols), *normed = new_buffer(side, ROWS, cols);
    backend_buffer *weights = new_buffer(side, ROWS, weight_cols), *out = new_buffer(side, ROWS, cols);
    backend_norm norm = {load_random_vector(side, cols, (value_range){1, 1, 0.5f}), NULL, NORM_RMS, 1e-2f};
    convolve_op how = {normed,         load_random_vector(side, 2 * TAPS * cols, (value_range){2, 0, 1}),
                       weights,        TAPS,
                       .group = group, .out = out};
    const backend_matrix *table = load_table(side, 30, weight_cols, (value_range){3, 0, 1});
    side->write(side, in, 4, ROWS - 4, values, STRIDE);
    side->write(side, in, 0, 4, values + 5 * STRIDE, STRIDE);
    embed(side, rows, table, weights);
    submit(side, rows, (backend_op){OP_NORM, .norm = {in, norm, .out = normed}});
    for (; how.side < 2; how.side++, how.adds = true) submit(side, rows, (backend_op){OP_CONVOLVE, .convolve = how});
    finish(side);
    return fetch_rows(side, out, ROWS, cols);
}

static void a_convolution_stays_within_its_span(void **state) {
    (void)state;
    static const uint32_t widths[] = {48, 640};
    for (uint32_t i = 0; i < COUNT_OF(widths); i++) {
        plain_batch b;
        plain_batch_fill(&b, 5, 9, 0);
        batch_span spans[] = {{0, 4, .position = 7}, {4, 5, .position = 40}};
        b.rows.spans = spans, b.rows.span_count = COUNT_OF(spans);
        about("convolution, %u wide", widths[i]);
        compare(convolved, &b.rows, 9, widths[i], 8 << i, 1e-5f);
    }
    assert_expectations();
}

static void a_read_starts_at_its_first_row(void **state) {
    (void)state;
    plain_batch b;
    plain_batch_fill(&b, 0, 6, 0);
    backend_buffer *out = new_buffer(gpu, 6, 300);
    embed(gpu, &b.rows, load_table(gpu, 6, 300, (value_range){1, 0, 1}), out);
    finish(gpu);
    float *all = fetch_rows(gpu, out, 6, 300);
    size_t stride;
    const float *some = gpu->read(gpu, out, 3, 2, &stride);
    about("read");
    expect_rows("row 4", some + stride, all + 4 * 300, 1, 300, 0);
    mem_free(all);
    assert_expectations();
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        two_sided_test(every_type_is_embedded),
        two_sided_test(rotary_tables_have_the_bits_of_the_cpu),
        two_sided_test(taps_and_gathers_copy_rows),
        two_sided_test(a_normalised_branch_is_added),
        two_sided_test(a_convolution_stays_within_its_span),
        two_sided_test(a_read_starts_at_its_first_row),
    };
    return run_tests_named(tests, argc, argv);
}
