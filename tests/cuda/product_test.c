/* Matrix products: close to the CPU's, and the same bits for a row in any batch. */
#include "cuda/sides.h"

/* Weights and inputs are each rounded to 11 bits, and the errors add up at random. */
#define TOLERANCE 4e-3f

typedef enum { PLAIN, RMS, LAYER } normalising;
typedef enum { PROJECT, ADD, FFN } product_kind;

/* FFN has a gate if it has two outputs, and is followed by the product that adds it back to its input. */
typedef struct {
    product_kind kind;
    uint32_t cols, outputs[OP_MAX_LINEARS];
    quant_type types[OP_MAX_LINEARS];
    normalising norm;
    bool biased;
    float spread; /* of the inputs; 0 is 2 */
} product_case;

typedef struct {
    backend *side;
    const backend_matrix *inputs, *addends;
    backend_buffer *in, *results[OP_MAX_LINEARS];
    uint32_t widths[OP_MAX_LINEARS]; /* of the results; 0 past the last */
    backend_op op, down;
} product;

static backend_linear load_linear(backend *side, const product_case *c, uint32_t i, uint32_t rows, uint32_t cols) {
    return (backend_linear){load_weights(side, c->types[i], rows, cols, 10 + i),
                            c->biased ? load_random_vector(side, rows, (value_range){20 + i, 0, 0.5f}) : NULL};
}

static product load_product(backend *side, const product_case *c, uint32_t rows) {
    float spread = c->spread ? c->spread : 2;
    product p = {side, load_table(side, rows, c->cols, (value_range){1, spread / 4, spread}),
                 .in = new_buffer(side, rows, c->cols)};
    project_op op = {p.in, .adds = c->kind == ADD};
    if (c->norm != PLAIN)
        op.norm = (backend_norm){load_random_vector(side, c->cols, (value_range){2, 1, 0.5f}), NULL, NORM_RMS, 1e-5f};
    if (c->norm == LAYER)
        op.norm.kind = NORM_LAYER, op.norm.bias = load_random_vector(side, c->cols, (value_range){3, 0, 0.5f});
    for (uint32_t i = 0; i < OP_MAX_LINEARS && c->outputs[i]; i++) {
        op.linears[op.count++] = load_linear(side, c, i, c->outputs[i], c->cols);
        if (i && c->kind == FFN) continue;
        op.outs[i] = p.results[i] = new_buffer(side, rows, p.widths[i] = c->outputs[i]);
    }
    if (c->kind == ADD) p.addends = load_table(side, rows, c->outputs[0], (value_range){4, 0, 1});
    p.op = (backend_op){OP_PROJECT, .project = op};
    if (c->kind != FFN) return p;
    ffn_kind activation = c->outputs[1] ? FFN_SILU_GATED : FFN_GELU;
    p.op = (backend_op){OP_FFN_UP,
                        .ffn_up = {op.in, op.norm, activation, op.linears[0], op.linears[1], .out = op.outs[0]}};
    p.down = (backend_op){OP_PROJECT, .project = {p.results[0], .count = 1,
                                                  .linears = {load_linear(side, c, 2, c->cols, c->outputs[0])},
                                                  .outs = {p.in}, .adds = true}};
    p.results[1] = p.in, p.widths[1] = c->cols;
    return p;
}

static void run_rows(const product *p, uint32_t first, uint32_t rows, float *results[OP_MAX_LINEARS]) {
    plain_batch b;
    plain_batch_fill(&b, (pl_token)first, rows, 0);
    embed(p->side, &b.rows, p->inputs, p->in);
    if (p->addends) embed(p->side, &b.rows, p->addends, p->results[0]);
    submit(p->side, &b.rows, p->op);
    if (p->down.project.in) submit(p->side, &b.rows, p->down);
    finish(p->side);
    for (uint32_t i = 0; i < OP_MAX_LINEARS; i++)
        results[i] = p->widths[i] ? fetch_rows(p->side, p->results[i], rows, p->widths[i]) : NULL;
}

static void describe(const product_case *c, uint32_t rows, uint32_t result) {
    static const char *const kinds[] = {[PROJECT] = "project", [ADD] = "add", [FFN] = "ffn"};
    static const char *const norms[] = {"no", "rms", "layer"};
    about("%s %u to %u/%u/%u, %s/%s/%s, %s norm, %s bias, %u rows, result %u", kinds[c->kind], c->cols, c->outputs[0],
          c->outputs[1], c->outputs[2], quant_traits_of(c->types[0])->name, quant_traits_of(c->types[1])->name,
          quant_traits_of(c->types[2])->name, norms[c->norm], c->biased ? "a" : "no", rows, result);
}

/* `counts` ends in 0, and its first is the largest. Each batch starts at another row. */
static void check(product_case c, const uint32_t *counts) {
    uint32_t most = counts[0];
    float *wanted[OP_MAX_LINEARS], *whole[OP_MAX_LINEARS], *got[OP_MAX_LINEARS];
    describe(&c, most, 0);
    product reference = load_product(cpu, &c, most), p = load_product(gpu, &c, most);
    run_rows(&reference, 0, most, wanted);
    for (uint32_t n = 0; counts[n]; n++) {
        uint32_t rows = counts[n], first = n * 7 % (most - rows + 1);
        describe(&c, rows, 0);
        run_rows(&p, first, rows, got);
        for (uint32_t i = 0; i < OP_MAX_LINEARS; i++) {
            size_t cols = p.widths[i];
            if (!n) whole[i] = got[i];
            describe(&c, rows, i);
            float tolerance = c.kind == FFN ? 3 * TOLERANCE : TOLERANCE;
            if (cols && expect_rows("against the CPU", got[i], wanted[i] + first * cols, rows, cols, tolerance) && n)
                expect_rows("against the largest batch", got[i], whole[i] + first * cols, rows, cols, 0);
            if (n) mem_free(got[i]);
        }
    }
    for (uint32_t i = 0; i < OP_MAX_LINEARS; i++) mem_free(wanted[i]), mem_free(whole[i]);
}

/* A count that comes again is replayed as a graph, on other rows. */
static const uint32_t every_count[] = {75, 1, 1, 1, 2, 3, 5, 8, 9, 9, 9, 16, 17, 33, 64, 1, 0};
static const uint32_t some_counts[] = {70, 1, 5, 16, 17, 0};

static void every_weight_type(void **state) {
    (void)state;
    for (uint32_t type = 0; type < QUANT_TYPE_END; type++) {
        const quant_traits *traits = quant_traits_of(type);
        if (!traits) continue;
        uint32_t cols = (uint32_t)round_up(598, traits->block_values);
        check((product_case){PROJECT, cols, {77}, .types = {type}}, every_count);
    }
    assert_expectations();
}

static void projections(void **state) {
    (void)state;
    check((product_case){PROJECT, 512, {160, 40, 40}, {QUANT_Q4_K, QUANT_Q5_K, QUANT_Q6_K}, .norm = RMS}, every_count);
    check((product_case){PROJECT, 100, {36, 36, 36}, {QUANT_F16, QUANT_F32, QUANT_BF16}, LAYER, .biased = true},
          every_count);
    check((product_case){PROJECT, 288, {8, 263}, {QUANT_Q8_0, QUANT_Q4_0}, RMS, .biased = true}, some_counts);
    check((product_case){PROJECT, 32, {1}, {QUANT_Q4_0}, .biased = true}, (const uint32_t[]){1, 0});
    assert_expectations();
}

static void additions(void **state) {
    (void)state;
    check((product_case){ADD, 768, {100}, .types = {QUANT_Q6_K}}, every_count);
    check((product_case){ADD, 96, {300}, {QUANT_Q5_1}, .biased = true}, some_counts);
    assert_expectations();
}

static void feed_forward_blocks(void **state) {
    (void)state;
    check((product_case){FFN, 256, {288, 288}, {QUANT_Q4_K, QUANT_Q4_K, QUANT_Q4_0}, .norm = RMS}, every_count);
    check((product_case){FFN, 96, {160, 160}, {QUANT_Q8_0, QUANT_Q5_0, QUANT_IQ4_NL}, RMS, .biased = true},
          some_counts);
    check((product_case){FFN, 72, {300}, {QUANT_F16, QUANT_F16, QUANT_F16}, LAYER, .biased = true}, every_count);
    assert_expectations();
}

/* More chunks than a block has warps or ring slots, more outputs than its sums can hold, and sizes at a half's edges.
 */
static void extreme_shapes_and_sizes(void **state) {
    (void)state;
    static const uint32_t counts[] = {20, 1, 8, 16, 0};
    check((product_case){PROJECT, 14336, {24}, {QUANT_Q4_K}, .norm = RMS}, counts);
    check((product_case){ADD, 28672, {16}, .types = {QUANT_F16}}, counts);
    check((product_case){PROJECT, 64, {9001}, {QUANT_Q8_0}, .norm = LAYER}, counts);
    check((product_case){PROJECT, 256, {40}, {QUANT_Q6_K}, .spread = 50000}, counts);
    check((product_case){PROJECT, 256, {40}, {QUANT_Q4_0}, RMS, .spread = 0.002f}, counts);
    assert_expectations();
}

static void published_sizes(void **state) {
    (void)state;
    if (!large_sizes) skip();
    static const uint32_t counts[] = {512, 1, 1, 1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 33, 48, 64, 65, 130, 0};
    check((product_case){PROJECT, 2560, {4096, 1024, 1024}, {QUANT_Q4_K, QUANT_Q4_K, QUANT_Q6_K}, .norm = RMS}, counts);
    check((product_case){ADD, 4096, {2560}, .types = {QUANT_Q4_K}}, counts);
    check((product_case){FFN, 2560, {9728, 9728}, {QUANT_Q4_K, QUANT_Q4_K, QUANT_Q6_K}, .norm = RMS}, counts);
    check((product_case){FFN, 2560, {9728, 9728}, {QUANT_F16, QUANT_Q8_0, QUANT_Q4_0}, .norm = RMS}, counts);
    check((product_case){PROJECT, 2560, {151936}, {QUANT_Q6_K}, .norm = RMS}, (const uint32_t[]){20, 1, 8, 16, 0});
    assert_expectations();
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        two_sided_test(every_weight_type),
        two_sided_test(projections),
        two_sided_test(additions),
        two_sided_test(feed_forward_blocks),
        two_sided_test(extreme_shapes_and_sizes),
        two_sided_test(published_sizes),
    };
    return run_tests_named(tests, argc, argv);
}
