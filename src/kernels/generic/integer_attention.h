/* Attention in integers, over the cache of integer_kv.h.
 *
 * A segment is taken a span of 64 positions at a time. The queries are scored against the span's keys, the scores
 * become 8-bit weights relative to the largest, and the weighted sum of the span's values joins each query's running
 * softmax. A value's scale is folded into its weight, so that sum is one integer too.
 *
 * Most of a softmax usually lies in the sequence's first span and in the query's own. There the weights get 8 more
 * bits, in a second product. That halves the error of attention, at a cost that does not grow with the context. */
#pragma once

#include "kernels/generic/integer_codes.h"
#include "kernels/generic/rowwise.h"

enum {
    SPAN_VECTORS = SPAN_POSITIONS / LANES,
    SPAN_QUADS = SPAN_POSITIONS / 4,
    BLOCK_ROWS = LANES == 1 ? 1 : 6, /* queries whose sums are in registers together */
    BLOCK_WIDTH = 4,                 /* the most vectors of sums that one of them has */
};

/* How weights meet values: as bytes, as bytes less 128 where products are signed, or else as pairs of halves. */
#define BYTE_WEIGHTS (CODE_BITS == 8 && LANES > 1)

/* Stands for the score of a position that is not seen. It is finite, so that two of them differ by 0. */
#define UNSEEN (-1e30f)

/* Prefetches the next span's two tiles at an even pace. Unless `half` is 0, it takes their halves in turn. */
typedef struct {
    const uint8_t *tiles[2];
    size_t done, step, half; /* in 256ths of a byte */
} prefetcher;

INLINE void prefetch_step(prefetcher *p) {
    UNROLLED for (int i = 0; i < 2; i++) __builtin_prefetch(p->tiles[i] + (p->done >> 8));
    p->done += p->half + p->step;
    p->half = -p->half;
}

/* Keeps the memory busy through work that takes no steps of its own. */
enum { BURST_STEPS = 12 };

static void prefetch_burst(prefetcher *p) {
    for (int i = 0; i < BURST_STEPS; i++) prefetch_step(p);
}

typedef struct {
    const integer_segment *segment;
    const uint8_t *const *tiles;
    uint32_t start;      /* the span's first position */
    uint32_t first, end; /* the queries that see some of it */
    uint32_t fine_end;   /* those before this one get 16-bit weights */
    size_t query_bytes;
    prefetcher ahead;

    uint32_t (*keys)[SPAN_POSITIONS]; /* a chunk, unpacked: [pairs of dimensions] */
    uint8_t *latent_values;           /* laid out as those of two tiles */
    float (*scores)[SPAN_POSITIONS];
    uint32_t (*weights)[2 * SPAN_QUADS]; /* quads of bytes; or else the even positions as halves, and then the odd */
    uint32_t (*low_weights)[2 * SPAN_QUADS]; /* likewise, the low bytes of 16-bit weights */
    float *peaks, *sums;                     /* of each query's softmax so far */
    float *span_peaks, *span_sums;
    float *keeps, *takes; /* what multiplies the values so far, and the span's */
} span_work;

INLINE const integer_query *query_at(const span_work *w, size_t index) {
    return (const integer_query *)((const char *)w->segment->queries + index * w->query_bytes);
}

INLINE softmax_part *part_at(const integer_segment *segment, size_t index) {
    return (softmax_part *)((char *)segment->parts + index * segment->part_bytes);
}

/* `which` is 0 for the keys' scales, and 1 for the other part's. */
INLINE vf span_log2_bounds(const span_work *w, size_t which, size_t position) {
    const uint16_t *scales = (const uint16_t *)w->tiles[position / TILE_POSITIONS] + which * TILE_POSITIONS;
    return log2_of_bounds(vi_load_u16(scales + position % TILE_POSITIONS));
}

/* Only AVX-512 and NEON have the registers for a wide block of many rows. */
INLINE int block_width(int rows) {
    return LANES == 8 && rows > 3 ? BLOCK_WIDTH / 2 : LANES == 4 && rows > 4 ? BLOCK_WIDTH / 2 : BLOCK_WIDTH;
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define EACH_SUM(r, v) UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < width; v++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Calls block(..., query, rows) with constant heights that cover the span's queries. */
#define EACH_BLOCK(w, block, ...)                                                                                      \
    do {                                                                                                               \
        size_t query = (w)->first;                                                                                     \
        for (; (w)->end - query >= BLOCK_ROWS; query += BLOCK_ROWS) block(__VA_ARGS__, query, BLOCK_ROWS);             \
        if (BLOCK_ROWS > 4 && (w)->end - query >= 4) block(__VA_ARGS__, query, MIN(4, BLOCK_ROWS)), query += 4;        \
        if (BLOCK_ROWS > 2 && (w)->end - query >= 2) block(__VA_ARGS__, query, MIN(2, BLOCK_ROWS)), query += 2;        \
        if (BLOCK_ROWS > 1 && (w)->end - query >= 1) block(__VA_ARGS__, query, 1);                                     \
    } while (0)

/* ---- Scores ---- */

static void unpack_keys(span_work *w, size_t offset, size_t dim) {
    typedef uint16_t halves __attribute__((vector_size(4 * LANES)));
    prefetcher ahead = w->ahead;
    uint32_t(*pairs)[SPAN_POSITIONS] = w->keys;
    const uint8_t *const tiles[] = {w->tiles[0], w->tiles[1]};
    for (size_t done = 0; done < dim; done += 8, pairs += 4, offset += integer_key_bytes(8)) {
        UNROLLED for (size_t tile = 0; tile < 2; tile++) {
            UNROLLED for (int i = 0; i < 2; i++) prefetch_step(&ahead);
            UNROLLED for (size_t i = 0; i < TILE_POSITIONS; i += LANES) {
                vs rows[3], unpacked[4];
                UNROLLED for (size_t row = 0; row < 3; row++) {
                    rows[row] = (vs)vu_load(tiles[tile] + offset + (row * TILE_POSITIONS + i) * sizeof(uint32_t));
                    unpacked[row] = rows[row] >> 4;
                }
                unpacked[3] = (vs)((halves)rows[2] << 12) >> 4 | (rows[1] & 15) << 4 | (rows[0] & 15);
                UNROLLED for (size_t row = 0; row < 4; row++)
                    memcpy(&pairs[row][tile * TILE_POSITIONS + i], &unpacked[row], sizeof(vs));
            }
        }
    }
    w->ahead = ahead;
}

/* Some dimensions of one part of the keys. */
typedef struct {
    size_t part, first, dim; /* `first` counts from the start of a query's codes */
    const float *bounds;     /* of each position */
} key_chunk;

INLINE void score_block(span_work *w, const key_chunk *chunk, size_t query, const int rows) {
    const int width = block_width(rows);
    const size_t stride = w->query_bytes / sizeof(int16_t);
    prefetcher ahead = w->ahead;
    for (size_t position = 0; position < SPAN_POSITIONS; position += (size_t)width * LANES) {
        const int16_t *codes = query_at(w, query)->codes + chunk->first;
        const uint32_t *keys = w->keys[0] + position;
        vi sums[BLOCK_ROWS][BLOCK_WIDTH];
        EACH_SUM(r, v) sums[r][v] = (vi){0};
        for (const int16_t *end = codes + chunk->dim; codes < end; codes += 2, keys += SPAN_POSITIONS) {
            prefetch_step(&ahead);
            EACH_SUM(r, v) sums[r][v] = dot_pair(sums[r][v], (vs)vu_load(keys + v * LANES), codes + r * stride);
        }
        const bool adds = chunk->first;
        UNROLLED for (int r = 0; r < rows; r++) {
            vf scale = vf_splat(query_at(w, query + r)->scales[chunk->part]);
            float *scores = w->scores[query + r] + position;
            UNROLLED for (int v = 0; v < width; v++) {
                vf score = vf_from_int(sums[r][v]) * scale * vf_load(chunk->bounds + position + v * LANES);
                vf_store(scores + v * LANES, adds ? vf_load(scores + v * LANES) + score : score);
            }
        }
    }
    w->ahead = ahead;
}

static void score_chunk(span_work *w, const key_chunk *chunk) {
    EACH_BLOCK(w, score_block, w, chunk);
}

/* Rounds the unpacked chunk of a latent to bytes, and lays those out as values. */
static void take_latent_values(const span_work *w, const key_chunk *chunk) {
    typedef uint8_t square __attribute__((vector_size(16))); /* four dimensions of four positions */
    const size_t tile_bytes = (size_t)w->segment->shape.dim * TILE_POSITIONS;
    for (size_t done = 0; done < chunk->dim; done += 4) {
        square squares[SPAN_QUADS];
        UNROLLED for (size_t i = 0; i < SPAN_POSITIONS; i += LANES) {
            vu low = (vu)(((vs)vu_load(&w->keys[done / 2][i]) + 8) >> 4);
            vu high = (vu)(((vs)vu_load(&w->keys[done / 2 + 1][i]) + 8) >> 4);
            vu bytes = (low & 0x00FF00FFu) | (high << 8 & 0xFF00FF00u); /* dimensions 0, 2, 1 and 3 */
            memcpy((uint32_t *)squares + i, &bytes, sizeof bytes);
        }
        uint8_t *out = w->latent_values + value_offset(chunk->first + done);
        UNROLLED for (size_t quad = 0; quad < SPAN_QUADS; quad++) {
            square s = squares[quad];
            s = __builtin_shufflevector(s, s, 0, 4, 8, 12, 2, 6, 10, 14, 1, 5, 9, 13, 3, 7, 11, 15);
            memcpy(out + quad / 8 * tile_bytes + quad % 8 * sizeof(uint32_t[PANEL]), &s, sizeof s);
        }
    }
}

static void score_span(span_work *w) {
    const integer_kv_shape shape = w->segment->shape;
    key_chunk chunk = {0};
    size_t offset = TILE_SCALE_BYTES;
    for (; chunk.part < (shape.rope_dim ? 2 : 1); chunk.part++) {
        _Alignas(64) float bounds[SPAN_POSITIONS];
        for (size_t i = 0; i < SPAN_POSITIONS; i += LANES)
            vf_store(bounds + i, vf_exp2_times(span_log2_bounds(w, chunk.part, i), 1));
        chunk.bounds = bounds;
        for (size_t left = chunk.part ? shape.rope_dim : shape.dim; left; left -= chunk.dim) {
            chunk.dim = MIN(left, KEY_CHUNK);
            unpack_keys(w, offset, chunk.dim);
            score_chunk(w, &chunk);
            if (shape.rope_dim && !chunk.part) take_latent_values(w, &chunk);
            chunk.first += chunk.dim;
            offset += integer_key_bytes(chunk.dim);
        }
    }
    float cap = w->segment->cap / INTEGER_SCORE_UNIT;
    if (cap != 0) scaled_tanh(w->scores[w->first], (size_t)(w->end - w->first) * SPAN_POSITIONS, 1 / cap, cap);
}

/* ---- Weights ---- */

/* For each position: the logarithm of its value's bound, and what turns its weight back into a share of the softmax. */
typedef struct {
    vf logs[SPAN_VECTORS], shares[SPAN_VECTORS];
} value_scales;

/* The same tree as join_strands, with the result in every lane. */
INLINE vf sum_strands(vf strands[STRAND_VECTORS]) {
    UNROLLED for (int round = 1; round <= __builtin_ctz(STRAND_VECTORS); round++) {
        const int count = STRAND_VECTORS >> round;
        UNROLLED for (int i = 0; i < count; i++) strands[i] += strands[i + count];
    }
    UNROLLED for (int round = 1; round <= LANE_BITS; round++) strands[0] += vf_swap_lanes(strands[0], LANES >> round);
    return strands[0];
}

INLINE void split_weights(uint32_t weights[2 * SPAN_QUADS]) {
    UNROLLED for (size_t i = 0; i < SPAN_QUADS; i += LANES) {
        vu bytes = vu_load(weights + i), even = bytes & 0x00FF00FFu, odd = bytes >> 8 & 0x00FF00FFu;
        memcpy(weights + i, &even, sizeof even);
        memcpy(weights + SPAN_QUADS + i, &odd, sizeof odd);
    }
}

/* Positions that a query does not see may hold anything, NaN included, so all that comes of them is masked. */
INLINE vi seen_in_vector(const span_work *w, size_t query, int v, const bool masked) {
    if (!masked) return vi_splat(-1);
    const vi positions = lane_numbers() + (int32_t)(w->start + v * LANES);
    return (positions >= (int32_t)query_at(w, query)->first) & (positions < (int32_t)query_at(w, query)->end);
}

/* Adds the logarithms of the values' bounds to the scores, and finds the largest. */
INLINE void find_peak(const span_work *w, const value_scales *scales, size_t query, const bool masked) {
    float *scores = w->scores[query];
    vf peak = {0};
    UNROLLED for (int v = 0; v < SPAN_VECTORS; v++) {
        vf logs = vf_load(scores + v * LANES) + scales->logs[v];
        logs = vf_choose(seen_in_vector(w, query, v, masked), logs, vf_splat(UNSEEN));
        vf_store(scores + v * LANES, logs);
        peak = v ? vf_max(peak, logs) : logs;
    }
    UNROLLED for (int round = 0; round < LANE_BITS; round++) peak = vf_max(peak, vf_swap_lanes(peak, 1 << round));
    w->span_peaks[query] = peak[0];
}

INLINE void store_weights(uint32_t *weights, int v, vu low_bytes) {
    vi_store_i8((int8_t *)weights + v * LANES, (vi)((low_bytes ^ (SIGNED_CODES ? 128 : 0)) << 24) >> 24);
}

INLINE void weigh_query(const span_work *w, const value_scales *scales, size_t query, const bool masked,
                        const bool fine) {
    const vf peak = vf_splat(w->span_peaks[query]);
    vf strands[STRAND_VECTORS] = {0};
    UNROLLED for (int v = 0; v < SPAN_VECTORS; v++) {
        const vi seen = seen_in_vector(w, query, v, masked);
        vf weights = (vf)((vi)vf_exp2_times(vf_load(w->scores[query] + v * LANES) - peak, WEIGHT_MAX) & seen);
        vf *strand = &strands[v % STRAND_VECTORS];
        *strand = vf_fma(weights, (vf)((vi)scales->shares[v] & seen), *strand);
        vu rounded = (vu)(weights + (fine ? ROUNDER / 256 : ROUNDER));
        store_weights(w->weights[query], v, fine ? rounded >> 8 : rounded);
        if (fine) store_weights(w->low_weights[query], v, rounded);
    }
    w->span_sums[query] = sum_strands(strands)[0];
}

/* These are two loops because each is a long chain of latencies, which short turns overlap better. */
INLINE void weigh_queries(const span_work *w, const value_scales *scales, const bool masked) {
    for (size_t query = w->first; query < w->end; query++) find_peak(w, scales, query, masked);
    for (size_t query = w->first; masked && query < w->fine_end; query++) weigh_query(w, scales, query, true, true);
    for (size_t query = w->fine_end; query < w->end; query++) weigh_query(w, scales, query, masked, false);
}

static void weigh_span(const span_work *shared) {
    const span_work copy = *shared, *w = &copy; /* the stores of bytes could otherwise alias it */
    value_scales scales;
    for (size_t v = 0; v < SPAN_VECTORS; v++) {
        scales.logs[v] = span_log2_bounds(w, w->segment->shape.rope_dim ? 0 : 1, v * LANES);
        scales.shares[v] = (1.0f / WEIGHT_MAX) / vf_exp2_times(scales.logs[v], 1);
    }
    if (query_at(w, w->end - 1)->first <= w->start && w->fine_end == w->first)
        weigh_queries(w, &scales, false);
    else
        weigh_queries(w, &scales, true);
    if (BYTE_WEIGHTS) return;
    for (size_t query = w->first; query < w->end; query++) split_weights(w->weights[query]);
    for (size_t query = w->first; query < w->fine_end; query++) split_weights(w->low_weights[query]);
}

/* Brings each query's softmax so far and the span's to one peak. Those of other queries stay as they were. */
static void advance_softmaxes(const span_work *w) {
    for (size_t i = w->first / LANES * LANES; i < w->end; i += LANES) {
        vf before = vf_load(w->peaks + i), own = vf_load(w->span_peaks + i), peak = vf_max(before, own);
        vf keep = vf_exp2_times(before - peak, 1), take = vf_exp2_times(own - peak, 1);
        vf_store(w->sums + i, vf_fma(vf_load(w->span_sums + i), take, vf_load(w->sums + i) * keep));
        vf_store(w->peaks + i, peak);
        vf_store(w->keeps + i, keep);
        vf_store(w->takes + i, take);
        vf_store(w->span_peaks + i, vf_splat(UNSEEN));
        vf_store(w->span_sums + i, (vf){0});
    }
}

/* ---- Weighted sums ---- */

/* total + each lane's four values times their weights. Without products of bytes, that takes two `turn`s. */
INLINE vi dot_weights(vi total, vu values, const uint32_t *weights, int turn) {
#if !BYTE_WEIGHTS
    return dot_pair(total, (vs)(turn ? values : values << 8) >> 8, (const int16_t *)(weights + turn * SPAN_QUADS));
#elif SIGNED_CODES
    return (void)turn, dot_quad(total, values, (const int8_t *)weights, 0);
#else
    return (void)turn, add_byte_products(total, (vu)vi_splat(word_at(weights)), (vi)values);
#endif
}

/* Some dimensions of the span's values, from both of its tiles. */
typedef struct {
    const uint8_t *tiles[2]; /* at the start of the values */
    size_t first, dim;
} value_strip;

INLINE void mix_columns(span_work *w, const value_strip *strip, size_t dim, size_t query, const int rows,
                        const int width) {
    static const uint32_t ones[4] = {0x01010101};
    const uint32_t *weights = w->weights[query];
    prefetcher ahead = w->ahead;
    vi sums[BLOCK_ROWS][BLOCK_WIDTH], plain[BLOCK_WIDTH] = {0};
    EACH_SUM(r, v) sums[r][v] = (vi){0};
    for (size_t tile = 0; tile < 2; tile++) {
        const uint8_t *at = strip->tiles[tile] + value_offset(dim);
#pragma GCC unroll 1
        for (size_t quad = 0; quad < TILE_POSITIONS / 4; quad++, at += sizeof(uint32_t[PANEL]), weights++) {
            vu values[BLOCK_WIDTH];
            prefetch_step(&ahead);
            UNROLLED for (int turn = 0; turn < (BYTE_WEIGHTS ? 1 : 2); turn++) {
                if (turn) __asm__("" : "+r"(at)); /* loading the values again is faster than spilling them */
                UNROLLED for (int v = 0; v < width; v++) values[v] = vu_load(at + value_offset((size_t)v * LANES));
                EACH_SUM(r, v) sums[r][v] = dot_weights(sums[r][v], values[v], weights + r * 2 * SPAN_QUADS, turn);
            }
            /* This gives back the 128 that signed weights lack. */
            UNROLLED for (int v = 0; SIGNED_CODES && v < width; v++) plain[v] =
                dot_weights(plain[v], values[v], ones, 0);
        }
    }
    w->ahead = ahead;
    UNROLLED for (int r = 0; r < rows; r++) {
        float *out = part_at(w->segment, query + r)->values + dim;
        vf keep = vf_splat(w->keeps[query + r]), take = vf_splat(w->takes[query + r]);
        UNROLLED for (int v = 0; v < width; v++) vf_store(
            out + v * LANES, vf_fma(vf_from_int(sums[r][v] + plain[v] * 128), take, vf_load(out + v * LANES) * keep));
    }
}

INLINE void mix_block(span_work *w, const value_strip *strip, size_t query, const int rows) {
    const int width = block_width(rows);
    if (width * LANES > PANEL && strip->dim == PANEL) {
        mix_columns(w, strip, strip->first, query, rows, MIN(width, PANEL / LANES));
        return;
    }
    for (size_t dim = strip->first; dim < strip->first + strip->dim; dim += (size_t)width * LANES)
        mix_columns(w, strip, dim, query, rows, width);
}

static void mix_span(span_work *w) {
    const integer_kv_shape shape = w->segment->shape;
    value_strip strip = {0};
    for (size_t i = 0; i < 2; i++)
        strip.tiles[i] = shape.rope_dim ? w->latent_values + i * shape.dim * TILE_POSITIONS
                                        : w->tiles[i] + integer_second_part_at(shape);
    for (; strip.first < shape.dim; strip.first += strip.dim) {
        strip.dim = MIN(shape.dim - strip.first, (size_t)2 * PANEL);
        EACH_BLOCK(w, mix_block, w, &strip);
    }
}

static void mix_low_weights(span_work w) {
    w.end = w.fine_end;
    w.weights = w.low_weights;
    w.ahead.step = 0;
    for (size_t query = w.first; query < w.end; query++) {
        w.keeps[query] = 1;
        w.takes[query] /= 256;
    }
    mix_span(&w);
}

/* ---- A segment ---- */

INLINE void count_columns(size_t *columns, size_t query, const int rows) {
    (void)query;
    *columns += SPAN_VECTORS / block_width(rows);
}

/* Unpacking takes a step for every two dimensions, as does each pass of a block over the keys. A pass over the values
 * takes one for each quad. */
static prefetcher plan_prefetch(const span_work *w) {
    const integer_kv_shape shape = w->segment->shape;
    size_t columns = 0, bytes = integer_tile_bytes(shape) << 8, half = w->segment->streams ? bytes / 2 : 0;
    EACH_BLOCK(w, count_columns, &columns);
    size_t steps = ((size_t)shape.dim + shape.rope_dim) / 2 * (1 + columns) + shape.dim / 4 * columns + 2 * BURST_STEPS;
    return (prefetcher){{w->tiles[2], w->tiles[3]}, 0, (bytes - half) / steps, half};
}

static span_work lay_out_scratch(const integer_segment *segment) {
    const size_t count = round_up(segment->count, 16);
    span_work w = {segment, .query_bytes = integer_query_bytes(segment->shape), .keys = segment->scratch};
    w.latent_values = (uint8_t *)(w.keys + KEY_CHUNK / 2);
    w.scores = (void *)(w.latent_values + (size_t)segment->shape.dim * SPAN_POSITIONS);
    w.weights = (void *)(w.scores + count);
    w.low_weights = w.weights + count;
    float *numbers = (float *)(w.low_weights + count);
    float **const arrays[] = {&w.peaks, &w.span_peaks, &w.sums, &w.span_sums, &w.keeps, &w.takes};
    for (size_t i = 0; i < COUNT_OF(arrays); i++) *arrays[i] = numbers + i * count;
    for (size_t i = 0; i < 2 * count; i += LANES) {
        vf_store(w.peaks + i, vf_splat(UNSEEN));
        vf_store(w.sums + i, (vf){0});
    }
    return w;
}

static void attend_integers(const integer_segment *segment) {
    span_work w = lay_out_scratch(segment);
    for (size_t query = 0; query < segment->count; query++)
        memset(part_at(segment, query)->values, 0, segment->shape.dim * sizeof(float));
    for (size_t span = 0; span < segment->spans; span++) {
        w.tiles = segment->tiles + 2 * span;
        w.start = segment->start + (uint32_t)span * SPAN_POSITIONS;
        w.first = 0;
        w.end = segment->count;
        while (w.first < w.end && query_at(&w, w.first)->end <= w.start) w.first++;
        while (w.first < w.end && query_at(&w, w.end - 1)->first >= w.start + SPAN_POSITIONS) w.end--;
        w.fine_end = w.start ? w.first : w.end;
        while (w.fine_end < w.end && query_at(&w, w.fine_end)->end <= w.start + SPAN_POSITIONS) w.fine_end++;
        w.ahead = plan_prefetch(&w);
        score_span(&w);
        prefetch_burst(&w.ahead);
        weigh_span(&w);
        prefetch_burst(&w.ahead);
        advance_softmaxes(&w);
        mix_span(&w);
        if (w.fine_end > w.first) mix_low_weights(w);
    }
    for (size_t query = 0; query < segment->count; query++) {
        part_at(segment, query)->peak = w.peaks[query];
        part_at(segment, query)->sum = w.sums[query];
    }
}
