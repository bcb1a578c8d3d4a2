/* Storing keys and values, attending to them, and moving pages. */
#include "cuda/sides.h"

/* Queries and attention weights are rounded to halves. In q8_0 a value near a tie may get the neighbouring code. */
static const float tolerances[] = {[KV_F16] = 5e-3f, [KV_Q8_0] = 3e-2f};

enum { SEQUENCES = 3, MAX_ROWS = 160, TOKENS = 211, LAYERS = 2, MAX_PAGES = 100 };

typedef struct {
    uint32_t heads, kv_heads, head_dim, rope_dim;
    bool normed;
    uint32_t window;
    kv_type type;
    uint32_t length; /* of the first sequence */
} attention_case;

typedef struct {
    backend *side;
    attention_case c;
    uint32_t width, lengths[SEQUENCES], page_count;
    const backend_matrix *tables[3];
    const backend_vector *frequencies;
    store_kv_op store;
    backend_buffer *mixed, *rotary_table;
    uint32_t pages[SEQUENCES][MAX_PAGES];
    float *results[SEQUENCES]; /* by position */
    bool sees_ahead;
} attention;

typedef struct {
    uint32_t sequence, position, rows;
} piece;

static state_pool_shape shape_of(const attention *a) {
    return (state_pool_shape){STATE_KV, LAYERS, a->page_count,
                              .kv = {a->c.type, a->c.heads, a->c.kv_heads, a->c.head_dim, false}};
}

static backend_state_pool *new_kv(const attention *a) {
    pl_error error;
    backend_state_pool *kv;
    state_pool_shape shape = shape_of(a);
    assert_ok(a->side->create_state_pool(a->side, &shape, &kv, &error), &error);
    return kv;
}

/* Scatters the pages. Another `shift` gives each one that held something else. */
static void deal_pages(attention *a, uint32_t shift) {
    for (uint32_t s = 0, dealt = 0; s < SEQUENCES; s++)
        for (uint32_t i = 0; i < ceil_div(a->lengths[s], PAGE_TOKENS); i++)
            a->pages[s][i] = (dealt++ * 211 + shift) % a->page_count;
}

static attention load_attention(backend *side, attention_case c) {
    attention a = {side, c, c.heads * c.head_dim, .lengths = {c.length, 70, 33}};
    a.store.layer = LAYERS - 1;
    backend_buffer **inputs[] = {&a.store.q, &a.store.k, &a.store.v};
    for (uint32_t i = 0; i < 3; i++) {
        uint32_t cols = i ? c.kv_heads * c.head_dim : a.width;
        a.tables[i] = load_table(side, TOKENS, cols, (value_range){i, 0, 2});
        *inputs[i] = new_buffer(side, MAX_ROWS, cols);
    }
    a.mixed = new_buffer(side, MAX_ROWS, a.width);
    if (c.rope_dim) {
        a.frequencies = load_random_vector(side, c.rope_dim / 2, (value_range){3, 0.5f, 0.5f});
        a.store.rotary_table = a.rotary_table = new_buffer(side, MAX_ROWS, c.rope_dim);
    }
    for (uint32_t i = 0; c.normed && i < 2; i++)
        *(i ? &a.store.q_norm : &a.store.k_norm) =
            (backend_norm){load_random_vector(side, c.head_dim, (value_range){4 + i, 1, 0.5f}), NULL, NORM_RMS, 1e-6f};
    for (uint32_t s = 0; s < SEQUENCES; s++) {
        a.page_count += 2 * (uint32_t)ceil_div(a.lengths[s], PAGE_TOKENS);
        a.results[s] = mem_zalloc((size_t)a.lengths[s] * a.width, sizeof(float));
    }
    a.store.pool = new_kv(&a);
    deal_pages(&a, 0);
    return a;
}

static void free_attention(attention *a) {
    for (uint32_t s = 0; s < SEQUENCES; s++) mem_free(a->results[s]);
}

/* Returns the rows' outputs, or NULL if it only stores. */
static float *run_pass(const attention *a, const piece *pieces, uint32_t count, bool attends) {
    pl_token tokens[MAX_ROWS];
    batch_span spans[SEQUENCES];
    batch rows = {tokens, 0, spans, .span_count = count};
    for (const piece *p = pieces; p < pieces + count; p++) {
        spans[p - pieces] = (batch_span){rows.row_count, p->rows, p->position, .pages = a->pages[p->sequence]};
        for (uint64_t i = 0; i < p->rows; i++)
            tokens[rows.row_count++] =
                (pl_token)test_random_below(&(uint64_t){(p->position + i) * SEQUENCES + p->sequence}, TOKENS);
    }
    if (a->rotary_table)
        submit(a->side, &rows, (backend_op){OP_ROTARY_TABLE, .rotary_table = {a->frequencies, 1, a->rotary_table}});
    backend_buffer *inputs[] = {a->store.q, a->store.k, a->store.v};
    for (uint32_t i = 0; i < 3; i++) embed(a->side, &rows, a->tables[i], inputs[i]);
    submit(a->side, &rows, (backend_op){OP_STORE_KV, .store_kv = a->store});
    float scale = attention_default_scale(a->c.head_dim) * (a->c.normed ? 0.75f : 1);
    if (attends)
        submit(a->side, &rows,
               (backend_op){OP_ATTEND, .attend = {a->store.q, a->store.pool, a->store.layer, scale, a->c.window,
                                                  a->sees_ahead, a->mixed}});
    finish(a->side);
    return attends ? fetch_rows(a->side, a->mixed, rows.row_count, a->width) : NULL;
}

static void describe(const attention *a, const char *how, piece p, uint32_t pieces) {
    const attention_case *c = &a->c;
    about("%u/%u heads of %u, %u rotated, %s norm, window %u, %s, %s: %u rows at %u of sequence %u, in a pass of %u "
          "spans",
          c->heads, c->kv_heads, c->head_dim, c->rope_dim, c->normed ? "a" : "no", c->window, kv_type_name(c->type),
          how, p.rows, p.position, p.sequence, pieces);
}

static void fill_results(attention *a) {
    for (uint32_t s = 0; s < SEQUENCES; s++) {
        for (piece p = {s, 0, 0}; p.position < a->lengths[s]; p.position += p.rows) {
            p.rows = MIN(MAX_ROWS, a->lengths[s] - p.position);
            describe(a, "prompt", p, 1);
            float *out = run_pass(a, &p, 1, true);
            memcpy(a->results[s] + (size_t)p.position * a->width, out, (size_t)p.rows * a->width * sizeof *out);
            mem_free(out);
        }
    }
}

static bool expect_same_results(const attention *a, const char *how, const piece *pieces, uint32_t count) {
    describe(a, how, pieces[0], count);
    float *out = run_pass(a, pieces, count, true), *rows = out;
    bool same = true;
    for (const piece *p = pieces; p < pieces + count; rows += (size_t)p++->rows * a->width) {
        describe(a, how, *p, count);
        const float *wanted = a->results[p->sequence] + (size_t)p->position * a->width;
        same &= expect_rows("against the prompt's rows", rows, wanted, p->rows, a->width, 0);
    }
    mem_free(out);
    return same;
}

/* Each row is computed again over state that is already there. */
static void check_few_rows(const attention *a) {
    static const uint32_t positions[] = {0, 1, 31, 32, 254, 255, 256, 257, 511, 512, 2047, 2600};
    static const uint32_t counts[] = {2, 3, 5, 8, 9, 16, 17};
    for (uint32_t i = 0; i < COUNT_OF(positions) && positions[i] < a->c.length; i++) {
        uint32_t at = positions[i], rows = MIN(counts[i % COUNT_OF(counts)], a->c.length - at);
        expect_same_results(a, "alone", &(piece){0, at, 1}, 1);
        expect_same_results(a, "drafted", &(piece){0, at, rows}, 1);
    }
    for (uint32_t back = 3; back; back--)
        expect_same_results(a, "decoding", (piece[]){{1, 70 - back, 1}, {0, a->c.length - back, 1}, {2, back, 1}}, 3);
}

/* The sequences advance together by ragged steps, over stale pages. Some steps only store. */
static void check_ragged_batches(attention *a) {
    static const uint32_t steps[] = {0, 1, 1, 1, 2, 3, 4, 5, 8, 9, 16, 17, 45};
    uint64_t random = a->width;
    uint32_t done[SEQUENCES] = {0};
    deal_pages(a, 5);
    for (bool same = true; same && done[0] < a->c.length;) {
        piece pieces[SEQUENCES];
        uint32_t count = 0, first = test_random_below(&random, SEQUENCES);
        for (uint32_t i = 0; i < SEQUENCES; i++) {
            uint32_t s = (first + i) % SEQUENCES, step = steps[test_random_below(&random, COUNT_OF(steps))];
            uint32_t rows = MIN(step, a->lengths[s] - done[s]);
            if (rows) pieces[count++] = (piece){s, done[s], rows};
            done[s] += rows;
        }
        if (count && test_random_below(&random, 4) == 0)
            run_pass(a, pieces, count, false);
        else if (count)
            same = expect_same_results(a, "ragged", pieces, count);
    }
}

static void check_blocks(attention a, attention reference) {
    static const piece blocks[] = {{0, 0, 4}, {0, 25, 16}, {0, 253, 5}, {0, 250, 16}, {0, 200, 64}};
    a.sees_ahead = reference.sees_ahead = true;
    for (const piece *p = blocks; p < blocks + COUNT_OF(blocks) && p->position + p->rows <= a.c.length; p++) {
        describe(&a, "seeing ahead", *p, 1);
        float *wanted = run_pass(&reference, p, 1, true), *got = run_pass(&a, p, 1, true);
        expect_rows("against the CPU", got, wanted, p->rows, a.width, tolerances[a.c.type]);
        mem_free(wanted), mem_free(got);
    }
}

static void check(attention_case c) {
    attention reference = load_attention(cpu, c), a = load_attention(gpu, c);
    fill_results(&reference);
    fill_results(&a);
    check_blocks(a, reference);
    bool close = true;
    for (uint32_t s = 0; s < SEQUENCES; s++) {
        describe(&a, "prompt", (piece){s, 0, a.lengths[s]}, 1);
        close &= expect_rows("against the CPU", a.results[s], reference.results[s], a.lengths[s], a.width,
                             tolerances[c.type]);
    }
    if (close) check_few_rows(&a), check_ragged_batches(&a);
    free_attention(&reference), free_attention(&a);
}

static void head_sizes(void **state) {
    (void)state;
    check((attention_case){2, 2, 64, .length = 40});
    check((attention_case){3, 1, 80, 32, .length = 40});
    check((attention_case){2, 1, 80, 80, true, .type = KV_Q8_0, .length = 40});
    check((attention_case){4, 2, 96, 96, .type = KV_Q8_0, .length = 40});
    check((attention_case){4, 1, 128, 128, true, .length = 40});
    check((attention_case){2, 1, 256, 256, true, .length = 40});
    check((attention_case){1, 1, 256, 64, .type = KV_Q8_0, .length = 40});
    check((attention_case){18, 1, 10, 10, true, .length = 40});
    assert_expectations();
}

static void several_segments(void **state) {
    (void)state;
    check((attention_case){4, 2, 64, 64, true, .length = 560});
    check((attention_case){3, 1, 160, 160, .type = KV_Q8_0, .length = 290});
    assert_expectations();
}

static void windows(void **state) {
    (void)state;
    check((attention_case){2, 1, 32, 32, .window = 1, .length = 40});
    check((attention_case){2, 1, 64, 64, .window = 20, .type = KV_Q8_0, .length = 300});
    check((attention_case){1, 1, 32, 32, .window = 270, .length = 600});
    assert_expectations();
}

static void published_sizes(void **state) {
    (void)state;
    if (!large_sizes) skip();
    check((attention_case){32, 8, 128, 128, true, .length = 3000});
    check((attention_case){32, 8, 128, 128, true, .type = KV_Q8_0, .length = 3000});
    check((attention_case){28, 4, 128, 128, .window = 1000, .length = 3000});
    check((attention_case){8, 4, 256, 256, true, .length = 3000});
    assert_expectations();
}

static void check_pages(kv_type type) {
    attention a = load_attention(gpu, (attention_case){4, 2, 80, 80, .type = type, .length = 90});
    piece last = {0, 89, 1};
    fill_results(&a);
    state_pool_shape shape = shape_of(&a);
    size_t page_bytes = state_pool_page_bytes(&shape);
    uint8_t *saved[3], *copied = mem_alloc(1, page_bytes);
    for (uint32_t i = 0; i < COUNT_OF(saved); i++) {
        uint32_t to = a.pages[1][i];
        gpu->read_page(gpu, a.store.pool, a.pages[0][i], saved[i] = mem_alloc(1, page_bytes));
        gpu->copy_page(gpu, a.store.pool, a.pages[0][i], to);
        a.pages[0][i] = to;
    }
    expect_same_results(&a, "copied pages", &last, 1);
    gpu->read_page(gpu, a.store.pool, a.pages[0][0], copied);
    expect(memcmp(copied, saved[0], page_bytes) == 0, "a copy's bytes differ");

    a.store.pool = new_kv(&a);
    deal_pages(&a, 3);
    for (uint32_t i = 0; i < COUNT_OF(saved); i++) {
        gpu->write_page(gpu, a.store.pool, a.pages[0][i], saved[i]);
        mem_free(saved[i]);
    }
    expect_same_results(&a, "written pages", &last, 1);
    mem_free(copied);
    free_attention(&a);
}

static void pages_are_copied_read_and_written(void **state) {
    (void)state;
    check_pages(KV_F16);
    check_pages(KV_Q8_0);
    assert_expectations();
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        two_sided_test(head_sizes),      two_sided_test(several_segments),
        two_sided_test(windows),         two_sided_test(pages_are_copied_read_and_written),
        two_sided_test(published_sizes),
    };
    return run_tests_named(tests, argc, argv);
}
