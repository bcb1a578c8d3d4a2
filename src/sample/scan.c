/* The passes over a row of logits. The row is cut into blocks of 256 tokens, and a thread's task is a chunk of 16
 * blocks. The largest logit of each block is kept, so that later passes can skip the blocks that lie below a cutoff. */
#include "sample/scan.h"

#include <float.h>
#include <math.h>

#include "base/mem.h"
#include "kernels/noise.h"

enum { BLOCK = NOISE_BLOCK, CHUNK_BLOCKS = 16, CHUNK = CHUNK_BLOCKS * BLOCK };

/* Far more than the rounding of a score, so that rounding never rules a winner out. */
static const double SCORE_SLACK = 1e-6;

typedef struct {
    double score;
    rank rank;
} scored_token;

typedef struct {
    float max;
    block_noise noise;
    double most_noise;
} block_state;

typedef struct {
    float max;
    uint32_t listed; /* how many ranks it put at its own offset in `ranks` */
    double mass;
    scored_token best;
} chunk_state;

struct scan {
    const vocab_kernels *kernels;
    pool *threads;
    uint32_t vocab_size, block_count, chunk_count;
    block_state *blocks;
    chunk_state *chunks;
    rank *ranks;

    const float *logits;
    float max;

    /* The arguments of the pass under way. */
    rank cutoff;
    uint32_t wanted;
    double temperature;
    uint64_t noise_key;
    scored_token winner;
};

pl_status scan_create(const vocab_kernels *kernels, pool *threads, uint32_t vocab_size, scan **out, pl_error *error) {
    scan *s = mem_alloc(1, sizeof *s);
    if (!s) return error_no_memory(error);
    *s = (scan){.kernels = kernels, .threads = threads, .vocab_size = vocab_size};
    s->block_count = (uint32_t)ceil_div(vocab_size, BLOCK);
    s->chunk_count = (uint32_t)ceil_div(vocab_size, CHUNK);
    s->blocks = mem_alloc(s->block_count, sizeof *s->blocks);
    s->chunks = mem_alloc(s->chunk_count, sizeof *s->chunks);
    s->ranks = mem_alloc(vocab_size, sizeof *s->ranks);
    if (!s->blocks || !s->chunks || !s->ranks) {
        scan_destroy(s);
        return error_no_memory(error);
    }
    *out = s;
    return PL_OK;
}

void scan_destroy(scan *s) {
    if (!s) return;
    mem_free(s->blocks);
    mem_free(s->chunks);
    mem_free(s->ranks);
    mem_free(s);
}

static uint32_t block_size(const scan *s, uint32_t block) {
    return MIN(BLOCK, s->vocab_size - block * BLOCK);
}

static uint32_t end_block(const scan *s, uint32_t chunk) {
    return MIN((chunk + 1) * CHUNK_BLOCKS, s->block_count);
}

/* Lists a block's tokens at or above `cutoff`, in id order, and returns how many. */
static uint32_t list_block(const scan *s, uint32_t block, rank cutoff, rank *out) {
    float floor = rank_logit(cutoff);
    if (s->blocks[block].max < floor) return 0;
    uint32_t offsets[BLOCK], first = block * BLOCK, listed = 0;
    size_t count = s->kernels->select(s->logits + first, block_size(s, block), floor, offsets);
    for (size_t i = 0; i < count; i++) {
        out[listed] = rank_of(s->logits[first + offsets[i]], first + offsets[i]);
        listed += out[listed] >= cutoff;
    }
    return listed;
}

/* ---- The largest logit ---- */

static float max_or_nan(float a, float b) {
    return isnan(a) || a > b ? a : b;
}

static void find_maxima(void *context, uint32_t chunk, uint32_t thread) {
    (void)thread;
    scan *s = context;
    float max = -INFINITY;
    for (uint32_t block = chunk * CHUNK_BLOCKS; block < end_block(s, chunk); block++) {
        s->blocks[block].max = s->kernels->max(s->logits + block * BLOCK, block_size(s, block));
        max = max_or_nan(max, s->blocks[block].max);
    }
    s->chunks[chunk].max = max;
}

float scan_start(scan *s, const float *logits) {
    s->logits = logits;
    pool_for(s->threads, s->chunk_count, find_maxima, s);
    s->max = -INFINITY;
    for (uint32_t chunk = 0; chunk < s->chunk_count; chunk++) s->max = max_or_nan(s->max, s->chunks[chunk].max);
    return s->max;
}

rank scan_best(const scan *s) {
    uint32_t token = 0;
    while (s->chunks[token / CHUNK].max < s->max) token += CHUNK;
    while (s->blocks[token / BLOCK].max < s->max) token += BLOCK;
    while (s->logits[token] < s->max) token++;
    return rank_of(s->max, token);
}

/* ---- Top-k ---- */

static void swap_ranks(rank *a, rank *b) {
    rank first = *a;
    *a = *b;
    *b = first;
}

/* Quickselect over distinct ranks: brings the best `wanted` to the front, with the worst of those last. */
static void keep_best(rank *ranks, uint32_t count, uint32_t wanted) {
    for (uint32_t low = 0, high = count; high - low > 1;) {
        swap_ranks(&ranks[low + mix_bits((uint64_t)low << 32 | high) % (high - low)], &ranks[high - 1]);
        uint32_t place = low;
        for (uint32_t i = low; i < high - 1; i++) {
            swap_ranks(&ranks[i], &ranks[place]);
            place += ranks[place] > ranks[high - 1];
        }
        swap_ranks(&ranks[place], &ranks[high - 1]);
        if (place == wanted - 1) return;
        if (place < wanted)
            low = place + 1;
        else
            high = place;
    }
}

static void list_best(void *context, uint32_t chunk, uint32_t thread) {
    (void)thread;
    scan *s = context;
    rank *ranks = s->ranks + chunk * CHUNK;
    uint32_t listed = 0;
    for (uint32_t block = chunk * CHUNK_BLOCKS; block < end_block(s, chunk); block++)
        listed += list_block(s, block, s->cutoff, ranks + listed);
    if (listed > s->wanted) keep_best(ranks, listed, s->wanted);
    s->chunks[chunk].listed = MIN(listed, s->wanted);
}

/* A rank that at least `count` tokens reach, since that many blocks have a largest logit that does. */
static rank rank_reached_by(const scan *s, uint32_t count) {
    if (count > s->block_count) return rank_floor(-INFINITY);
    for (uint32_t block = 0; block < s->block_count; block++) s->ranks[block] = rank_of(s->blocks[block].max, block);
    keep_best(s->ranks, s->block_count, count);
    return rank_floor(rank_logit(s->ranks[count - 1]));
}

rank *scan_top(scan *s, uint32_t count) {
    s->cutoff = rank_reached_by(s, count);
    s->wanted = count;
    pool_for(s->threads, s->chunk_count, list_best, s);
    uint32_t listed = 0;
    for (uint32_t chunk = 0; chunk < s->chunk_count; chunk++) {
        memmove(s->ranks + listed, s->ranks + chunk * CHUNK, s->chunks[chunk].listed * sizeof(rank));
        listed += s->chunks[chunk].listed;
    }
    keep_best(s->ranks, listed, count);
    return s->ranks;
}

/* ---- Probability mass ---- */

static float block_mass(const scan *s, uint32_t block) {
    const float *logits = s->logits + block * BLOCK;
    uint32_t size = block_size(s, block);
    if (s->cutoff == rank_floor(-INFINITY)) return s->kernels->exp_sum(logits, size, s->max, 1, NULL);
    float floor = rank_logit(s->cutoff), kept[BLOCK];
    if (s->blocks[block].max < floor) return 0;
    uint32_t offsets[BLOCK];
    size_t selected = s->kernels->select(logits, size, floor, offsets), count = 0;
    for (size_t i = 0; i < selected; i++) {
        float logit = logits[offsets[i]];
        if (logit > floor || rank_of(logit, block * BLOCK + offsets[i]) >= s->cutoff) kept[count++] = logit;
    }
    return count ? s->kernels->exp_sum(kept, count, s->max, 1, NULL) : 0;
}

static void sum_mass(void *context, uint32_t chunk, uint32_t thread) {
    (void)thread;
    scan *s = context;
    double mass = 0;
    for (uint32_t block = chunk * CHUNK_BLOCKS; block < end_block(s, chunk); block++) mass += block_mass(s, block);
    s->chunks[chunk].mass = mass;
}

double scan_mass(scan *s, rank cutoff) {
    s->cutoff = cutoff;
    pool_for(s->threads, s->chunk_count, sum_mass, s);
    double mass = 0;
    for (uint32_t chunk = 0; chunk < s->chunk_count; chunk++) mass += s->chunks[chunk].mass;
    return mass;
}

/* ---- The draw ----
 *
 * This is the Gumbel-max trick: the token with the highest logit / temperature + noise is a sample from the softmax. */

static scored_token better(scored_token a, scored_token b) {
    return a.score > b.score || (a.score == b.score && a.rank > b.rank) ? a : b;
}

static scored_token score_token(const scan *s, rank token, double noise) {
    return (scored_token){((double)rank_logit(token) - s->max) / s->temperature + noise, token};
}

static bool block_is_cut(const scan *s, uint32_t block) {
    return s->blocks[block].max < rank_logit(s->cutoff);
}

/* Scores the token with the most noise in each block. Few other tokens can beat the best of these, so the second pass
 * computes the noise of few. */
static void score_luckiest(void *context, uint32_t chunk, uint32_t thread) {
    (void)thread;
    scan *s = context;
    scored_token best = s->winner;
    for (uint32_t block = chunk * CHUNK_BLOCKS; block < end_block(s, chunk); block++) {
        if (block_is_cut(s, block)) continue;
        block_state *state = &s->blocks[block];
        state->noise = noise_of_block(s->noise_key, block);
        uint32_t token = state->noise.luckiest;
        state->most_noise = noise_of_token(&state->noise, token);
        if (token >= s->vocab_size) continue;
        rank luckiest = rank_of(s->logits[token], token);
        if (luckiest >= s->cutoff) best = better(best, score_token(s, luckiest, state->most_noise));
    }
    s->chunks[chunk].best = best;
}

/* The least rank from which a token could reach `score` with this much noise. */
static rank rank_to_reach(const scan *s, double score, double noise) {
    double logit = s->max + s->temperature * (score - noise - SCORE_SLACK);
    return rank_floor(nextafterf((float)MIN(MAX(logit, -FLT_MAX), FLT_MAX), -FLT_MAX));
}

static void score_the_rest(void *context, uint32_t chunk, uint32_t thread) {
    (void)thread;
    scan *s = context;
    scored_token best = s->winner;
    for (uint32_t block = chunk * CHUNK_BLOCKS; block < end_block(s, chunk); block++) {
        if (block_is_cut(s, block)) continue;
        const block_state *state = &s->blocks[block];
        rank ranks[BLOCK], bar = rank_to_reach(s, best.score, state->most_noise);
        uint32_t count = list_block(s, block, MAX(bar, s->cutoff), ranks);
        for (uint32_t i = 0; i < count; i++)
            best = better(best, score_token(s, ranks[i], noise_of_token(&state->noise, rank_token(ranks[i]))));
    }
    s->chunks[chunk].best = best;
}

static void run_scoring_pass(scan *s, pool_task pass) {
    pool_for(s->threads, s->chunk_count, pass, s);
    for (uint32_t chunk = 0; chunk < s->chunk_count; chunk++) s->winner = better(s->winner, s->chunks[chunk].best);
}

rank scan_draw(scan *s, rank cutoff, float temperature, uint64_t noise_key) {
    s->cutoff = cutoff;
    s->temperature = temperature;
    s->noise_key = noise_key;
    rank best = scan_best(s);
    block_noise noise = noise_of_block(noise_key, rank_token(best) / BLOCK);
    s->winner = score_token(s, best, noise_of_token(&noise, rank_token(best)));
    run_scoring_pass(s, score_luckiest);
    run_scoring_pass(s, score_the_rest);
    return s->winner.rank;
}
