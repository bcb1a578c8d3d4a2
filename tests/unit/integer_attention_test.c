/* Attention over a k12v8 cache: against plain arithmetic in doubles, and the same on every instruction set. */
#include <math.h>
#include <string.h>

#include "kernels/kernels.h"
#include "support/test.h"

enum { MAX_DIM = 352, QUERIES = 13, TILES = SEGMENT / TILE_POSITIONS, START = 3 * SEGMENT };

static const integer_kv_shape shapes[] = {{32, 0}, {64, 0}, {96, 0}, {128, 0}, {160, 0}, {32, 32}, {288, 64}};
#define EACH_SHAPE(s) for (const integer_kv_shape *s = shapes; (s) < shapes + COUNT_OF(shapes); (s)++) /* NOLINT */

/* Query i sees the positions from first + i * slide to end + i - 1 of the segment. */
typedef struct {
    integer_kv_shape shape;
    uint32_t first, slide, end;
    float scale, cap;
    float cached[SEGMENT][MAX_DIM], queries[QUERIES][MAX_DIM];
} problem;

typedef struct {
    _Alignas(64) uint8_t tiles[TILES][MAX_DIM * 48 + TILE_SCALE_BYTES];
    float out[QUERIES][MAX_DIM], log_sums[QUERIES];
} answer;

static problem p;
static answer got, again;

static size_t key_dim(void) {
    return p.shape.dim + p.shape.rope_dim;
}

static void pose(integer_kv_shape shape, uint32_t first, uint32_t slide, uint32_t end) {
    uint64_t seed = shape.dim + end;
    p = (problem){shape, first, slide, end, .scale = 6 / sqrtf((float)(shape.dim + shape.rope_dim))};
    for (size_t i = 0; i < MAX_DIM; i++) {
        for (size_t at = 0; at < SEGMENT; at++) p.cached[at][i] = test_random_float(&seed) * (1 + (float)(at % 3) / 2);
        for (size_t q = 0; q < QUERIES; q++) p.queries[q][i] = test_random_float(&seed);
    }
}

/* `at_once` queries share each call. Slots that none of them sees hold `filler`. */
static void solve(const kernels *k, uint32_t at_once, uint8_t filler, answer *a) {
    _Alignas(64) static char queries[QUERIES * 1024], parts[QUERIES * 2048], scratch[64 << 10];
    const size_t query_bytes = integer_query_bytes(p.shape), part_bytes = 2048;
    float floats[MAX_DIM];
    assert_true(integer_scratch_bytes(p.shape, QUERIES) <= sizeof scratch);
    memset(a, 0, sizeof *a);
    memset(a->tiles, filler, sizeof a->tiles);
    memset(scratch, filler, sizeof scratch);
    for (uint32_t at = p.first; at < p.end + QUERIES - 1; at++)
        k->integer_kv.store(p.shape, memcpy(floats, p.cached[at], sizeof floats), at % TILE_POSITIONS,
                            a->tiles[at / TILE_POSITIONS]);
    for (uint32_t q = 0; q < QUERIES; q++) {
        integer_query *query = (integer_query *)(queries + q * query_bytes);
        k->integer_kv.prepare_query(p.shape, memcpy(floats, p.queries[q], sizeof floats), p.scale, query);
        query->first = START + p.first + q * p.slide;
        query->end = START + p.end + q;
    }
    for (uint32_t q = 0; q < QUERIES; q += at_once) {
        uint32_t count = MIN(at_once, QUERIES - q), first = (p.first + q * p.slide) / SPAN_POSITIONS;
        uint32_t spans = (uint32_t)ceil_div(p.end + q + count - 1, SPAN_POSITIONS) - first;
        integer_segment segment = {p.shape,
                                   START + first * SPAN_POSITIONS,
                                   spans,
                                   .queries = queries + q * query_bytes,
                                   count,
                                   p.cap,
                                   parts + q * part_bytes,
                                   part_bytes,
                                   scratch};
        for (size_t i = 0; i < COUNT_OF(segment.tiles); i++) segment.tiles[i] = a->tiles[(2 * first + i) % TILES];
        k->integer_kv.attend(&segment);
    }
    for (size_t q = 0; q < QUERIES; q++) {
        softmax_part *part = (softmax_part *)(parts + q * part_bytes);
        k->integer_kv.restore(p.shape, part->values, 1 / part->sum);
        memcpy(a->out[q], part->values, p.shape.dim * sizeof(float));
        a->log_sums[q] = logf(part->sum) + part->peak * INTEGER_SCORE_UNIT;
    }
}

/* Returns the logarithm of the softmax's sum. */
static double attend_in_doubles(uint32_t q, double out[MAX_DIM]) {
    double sum = 0;
    memset(out, 0, MAX_DIM * sizeof *out);
    for (uint32_t at = p.first + q * p.slide; at < p.end + q; at++) {
        double score = 0;
        for (size_t i = 0; i < key_dim(); i++) score += (double)p.queries[q][i] * p.cached[at][i] * p.scale;
        double weight = exp(p.cap != 0 ? p.cap * tanh(score / p.cap) : score);
        sum += weight;
        for (size_t i = 0; i < p.shape.dim; i++)
            out[i] += weight * p.cached[at][p.shape.rope_dim ? i : p.shape.dim + i];
    }
    for (size_t i = 0; i < p.shape.dim; i++) out[i] /= sum;
    return log(sum);
}

static void assert_close(double output_error, double log_sum_error) {
    solve(kernels_available(0), QUERIES, 0, &got);
    for (uint32_t q = 0; q < QUERIES; q++) {
        double wanted[MAX_DIM], error = 0, size = 0, log_sum = attend_in_doubles(q, wanted);
        for (size_t i = 0; i < p.shape.dim; i++) {
            error += pow(got.out[q][i] - wanted[i], 2);
            size += pow(wanted[i], 2);
        }
        if (!(sqrt(error / size) <= output_error && fabs(got.log_sums[q] - log_sum) <= log_sum_error))
            fail_msg("dim %u, query %u: errors of %g and %g", p.shape.dim, q, sqrt(error / size),
                     got.log_sums[q] - log_sum);
    }
}

/* Whatever the unseen slots hold, and however the queries are grouped. */
static void assert_same_everywhere(void) {
    solve(kernels_available(0), QUERIES, 0, &got);
    for (size_t i = 0; kernels_available(i); i++) {
        solve(kernels_available(i), QUERIES, 0, &again);
        assert_memory_equal(&got, &again, sizeof got);
        for (uint32_t at_once = 1; i && at_once <= 5; at_once += 4) {
            solve(kernels_available(i), at_once, 0xFF, &again);
            assert_memory_equal(got.out, again.out, sizeof got.out);
            assert_memory_equal(got.log_sums, again.log_sums, sizeof got.log_sums);
        }
    }
}

static void causal_and_windowed_queries_are_right_and_exact(void **state) {
    (void)state;
    static const uint32_t ranges[][3] = {{0, 0, 1}, {0, 0, SEGMENT - QUERIES + 1}, {58, 1, 123}};
    EACH_SHAPE(shape) {
        for (size_t i = 0; i < COUNT_OF(ranges); i++) {
            pose(*shape, ranges[i][0], ranges[i][1], ranges[i][2]);
            p.cap = i == 2 ? 3 : 0;
            assert_close(0.02, 0.005);
            assert_same_everywhere();
        }
    }
}

/* One position has 95% of the softmax, and each of the others would round to nothing in 8 bits. */
static void small_weights_count_in_the_querys_own_span(void **state) {
    (void)state;
    pose((integer_kv_shape){32, 0}, 0, 0, 50);
    p.scale = 1;
    memset(p.cached, 0, sizeof p.cached);
    memset(p.queries, 0, sizeof p.queries);
    p.cached[0][0] = 7;
    for (size_t q = 0; q < QUERIES; q++) p.queries[q][0] = 1;
    for (size_t at = 0; at < SEGMENT; at++) p.cached[at][at ? 33 : 32] = 1;
    assert_close(0.008, 0.01);
}

/* At 8 bits, or without the transform, the other channels would be lost. */
static void a_few_huge_channels_leave_the_scores_right(void **state) {
    (void)state;
    pose((integer_kv_shape){128, 0}, 0, 0, 200);
    for (size_t i = 5; i < 128; i += 64) {
        for (size_t at = 0; at < SEGMENT; at++) p.cached[at][i] *= 100;
        for (size_t q = 0; q < QUERIES; q++) p.queries[q][i] /= 100;
    }
    assert_close(0.035, 0.03);
}

/* One channel becomes the largest code in every dimension, so each sum is as large as it can be. */
static void the_largest_codes_do_not_overflow(void **state) {
    (void)state;
    EACH_SHAPE(shape) {
        pose(*shape, 0, 0, 200);
        p.scale = 1;
        for (size_t i = 0; i < MAX_DIM; i++) {
            float value = i % 32 == 0 && i % (shape->dim & -shape->dim) == 0 ? 1.4453f : 0;
            for (size_t at = 0; at < SEGMENT; at++) p.cached[at][i] = -value;
            for (size_t q = 0; q < QUERIES; q++) p.queries[q][i] = value;
        }
        assert_close(0.005, 0.01);
        assert_same_everywhere();
    }
}

/* f16 would clamp these keys, and flush these values. A value of zeros must still take its share of the softmax. */
static void sizes_beyond_f16_and_zeros_are_held(void **state) {
    (void)state;
    pose((integer_kv_shape){64, 0}, 0, 0, 100);
    p.scale /= 1e7f;
    for (size_t at = 0; at < SEGMENT; at++)
        for (size_t i = 0; i < 128; i++) p.cached[at][i] *= at % 5 == 0 && i >= 64 ? 0 : i < 64 ? 1e7f : 1e-8f;
    assert_close(0.02, 0.005);
    assert_same_everywhere();
}

static void what_is_not_finite_reaches_only_those_who_see_it(void **state) {
    (void)state;
    for (size_t i = 0; kernels_available(i); i++) {
        for (size_t place = 0; place < 4; place++) {
            pose((integer_kv_shape){64, 0}, 0, 0, 70);
            p.cached[75][place / 2 * 64 + 3] = place % 2 ? NAN : INFINITY;
            p.queries[1][7] = place % 2 ? NAN : INFINITY;
            solve(kernels_available(i), QUERIES, 0, &got);
            for (size_t q = 0; q < QUERIES; q++) assert_int_equal(!isfinite(got.out[q][0]), q == 1 || 70 + q > 75);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(causal_and_windowed_queries_are_right_and_exact),
        cmocka_unit_test(small_weights_count_in_the_querys_own_span),
        cmocka_unit_test(a_few_huge_channels_leave_the_scores_right),
        cmocka_unit_test(the_largest_codes_do_not_overflow),
        cmocka_unit_test(sizes_beyond_f16_and_zeros_are_held),
        cmocka_unit_test(what_is_not_finite_reaches_only_those_who_see_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
