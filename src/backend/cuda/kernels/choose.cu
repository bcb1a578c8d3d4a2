/* The second of the two sampling kernels (summarise.cu is the first). For each row, one thread block chooses the token
 * exactly as sample/sampler.c would, and another finds the likeliest candidates. Every thread of a block calls each
 * function here, and all get the same answer. */
#include "backend/cuda/kernels/ranks.cuh"

enum { WARPS = PICK_THREADS / WARP, DIGITS = 256, STRANDS = 16 };

struct contender {
    double score;
    rank token;
};

struct workspace {
    contender by_warp[WARPS];
    uint32_t counts[DIGITS], digit, above, within;
    rank listed[PL_DRAFT_CANDIDATES];
    float terms[WARPS][PICK_BLOCK];
};
static_assert(sizeof(workspace) <= CHOOSE_SHARED_BYTES, "the launch gives this much");

struct row_view {
    const float *logits;
    block_summary *summaries;
    uint32_t size, blocks;
    bool raw;
};

DEVICE workspace &shared() {
    return *shared_at<workspace>(0);
}

DEVICE rank best_in(const row_view &row, uint32_t block) {
    return row.raw ? row.summaries[block].best_raw : row.summaries[block].best;
}

DEVICE contender better(contender a, contender b) {
    return a.score > b.score || (a.score == b.score && a.token > b.token) ? a : b;
}

template <typename F> DEVICE contender across_block(contender own, F join) {
    auto across = [&](int lanes) {
        UNROLL_FULLY
        for (int mask = lanes / 2; mask; mask /= 2)
            own = join(own, contender{from_lane_xor(own.score, mask), from_lane_xor(own.token, mask)});
    };
    across(WARP);
    __syncthreads();
    if (!my_lane()) shared().by_warp[threadIdx.x / WARP] = own;
    __syncthreads();
    own = shared().by_warp[my_lane() % WARPS];
    across(WARPS);
    return own;
}

DEVICE contender best_of_block(contender own) {
    return across_block(own, [](contender a, contender b) { return better(a, b); });
}

DEVICE rank best_of_row(const row_view &row) {
    rank best = 0;
    for (uint32_t block = threadIdx.x; block < row.blocks; block += PICK_THREADS)
        best = higher(best, best_in(row, block));
    return best_of_block({0, best}).token;
}

/* A warp calls use(block, bar, ranks) for each block that reaches bar_of(block). Past the row's end, ranks are 0. */
template <typename B, typename F> DEVICE void for_blocks_reaching(const row_view &row, B bar_of, F use) {
    uint32_t lane = my_lane();
    NOT_UNROLLED
    for (uint32_t first = my_warp(); first < row.blocks; first += PICK_THREADS) {
        uint32_t own = first + lane * WARPS;
        rank bar = own < row.blocks ? bar_of(own) : 0;
        NOT_UNROLLED
        for (uint32_t hits = lanes_where(own < row.blocks && best_in(row, own) >= bar); hits; hits &= hits - 1) {
            uint32_t block = first + lowest_bit(hits) * WARPS;
            rank ranks[PICK_BLOCK / WARP];
            UNROLL_FULLY
            for (uint32_t i = 0; i < PICK_BLOCK / WARP; i++) {
                uint32_t token = block * PICK_BLOCK + i * WARP + lane;
                ranks[i] = token < row.size ? rank_of(row.logits[token], token) : 0;
            }
            use(block, from_lane(bar, lowest_bit(hits)), ranks);
        }
    }
}

template <typename F> DEVICE void for_tokens_reaching(const row_view &row, rank bar, F use) {
    for_blocks_reaching(
        row, [&](uint32_t) { return bar; },
        [&](uint32_t, rank, const rank *ranks) {
            UNROLL_FULLY
            for (int i = 0; i < PICK_BLOCK / WARP; i++)
                if (ranks[i] >= bar) use(ranks[i]);
        });
}

/* ---- The best few ---- */

/* The first warp finds the digit that holds the `wanted`th rank from the top. */
DEVICE void find_digit(uint32_t wanted) {
    constexpr uint32_t EACH = DIGITS / WARP;
    workspace &w = shared();
    uint32_t lane = my_lane(), own = 0;
    UNROLL_FULLY
    for (uint32_t i = 0; i < EACH; i++) own += w.counts[lane * EACH + i];
    uint32_t above = 0;
    UNROLL_FULLY
    for (int mask = 1; mask < WARP; mask *= 2) {
        uint32_t other = from_lane_xor(own, mask);
        above += lane & mask ? 0 : other;
        own += other;
    }
    UNROLL_FULLY
    for (uint32_t i = 1; i <= EACH; i++) {
        uint32_t digit = (lane + 1) * EACH - i, count = w.counts[digit];
        if (above < wanted && above + count >= wanted) w.digit = digit, w.above = above, w.within = count;
        above += count;
    }
}

/* Finds a cutoff that exactly `wanted` ranks reach, among those that each(use) lists. It is a radix select, a byte at a
 * time. */
template <typename E> DEVICE rank select_cutoff(uint32_t wanted, E each) {
    workspace &w = shared();
    rank prefix = 0;
    NOT_UNROLLED
    for (int shift = 56;; shift -= 8) {
        if (threadIdx.x < DIGITS) w.counts[threadIdx.x] = 0;
        __syncthreads();
        each(prefix, [&](rank r) {
            if ((r ^ prefix) >> shift < DIGITS) add_atomically(&w.counts[r >> shift & (DIGITS - 1)], 1);
        });
        __syncthreads();
        if (threadIdx.x < WARP) find_digit(wanted);
        __syncthreads();
        prefix |= (rank)w.digit << shift;
        wanted -= w.above;
        if (w.within == wanted || !shift) return prefix;
    }
}

DEVICE rank cutoff_of_top(const row_view &row, uint32_t count) {
    rank floor = rank_floor(-INFINITY);
    if (count >= row.size) return floor;
    if (count <= row.blocks) /* that many blocks have a token that reaches this */
        floor = higher(floor, select_cutoff(count, [&](rank, auto use) {
                           for (uint32_t block = threadIdx.x; block < row.blocks; block += PICK_THREADS)
                               use(best_in(row, block));
                       }));
    return higher(floor, select_cutoff(count, [&](rank prefix, auto use) {
                      for_tokens_reaching(row, higher(floor, prefix), use);
                  }));
}

DEVICE void list_candidates(const row_view &row, pick_result &result) {
    workspace &w = shared();
    if (!isfinite(rank_logit(best_of_row(row)))) return;
    rank cutoff = cutoff_of_top(row, PL_DRAFT_CANDIDATES);
    if (!threadIdx.x) w.counts[0] = 0;
    __syncthreads();
    for_tokens_reaching(row, cutoff, [&](rank r) { w.listed[add_atomically(&w.counts[0], 1)] = r; });
    __syncthreads();
    if (threadIdx.x >= PL_DRAFT_CANDIDATES) return;
    bool found = threadIdx.x < w.counts[0];
    uint32_t place = found ? 0 : threadIdx.x;
    for (uint32_t i = 0; found && i < w.counts[0]; i++) place += w.listed[i] > w.listed[threadIdx.x];
    result.ids[place] = found ? (pl_token)rank_token(w.listed[threadIdx.x]) : -1;
    result.logits[place] = found ? rank_logit(w.listed[threadIdx.x]) : -INFINITY;
}

/* ---- Probability mass, with the host's exponential and its order of sums ---- */

DEVICE float exp_negative(float x) {
    float shifted = fmaf(x, 1.44269504f, 0x1.8p23f), twos = shifted - 0x1.8p23f;
    float r = fmaf(twos, -0x1.7f7d1cp-20f, fmaf(twos, -0x1.62e4p-1f, x));
    float sum = fmaf(fmaf(fmaf(0.00138145581f, r, 0.00836873621f), r, 0.0416683899f), r, 0.166665205f);
    sum = fmaf(fmaf(fmaf(sum, r, 0.499999934f), r, 1), r, 1);
    return x < -83 ? 0 : sum * float_from_bits((float_bits(shifted) + 127) << 23);
}

DEVICE double mass_from(const row_view &row, float max, rank cutoff) {
    uint32_t lane = my_lane();
    float *terms = shared().terms[my_warp()];
    for_blocks_reaching(
        row, [&](uint32_t block) { return row.summaries[block].mass = 0, cutoff; },
        [&](uint32_t block, rank, const rank *ranks) {
            uint32_t count = 0;
            __syncwarp();
            UNROLL_FULLY
            for (int i = 0; i < PICK_BLOCK / WARP; i++) {
                uint32_t kept = lanes_where(ranks[i] >= cutoff);
                if (ranks[i] >= cutoff)
                    terms[count + count_bits(kept & ((1u << lane) - 1))] = exp_negative(rank_logit(ranks[i]) - max);
                count += count_bits(kept);
            }
            __syncwarp();
            float sum = 0;
            for (uint32_t i = lane % STRANDS; i < count; i += STRANDS) sum += terms[i];
            sum = lanes_sum(sum, STRANDS);
            if (!lane) row.summaries[block].mass = sum;
        });
    __syncthreads();
    double total = 0;
    NOT_UNROLLED
    for (uint32_t first = 0; first < row.blocks; first += WARP * PICK_CHUNK_BLOCKS) {
        double chunk = 0;
        UNROLL_FULLY
        for (uint32_t i = 0; i < PICK_CHUNK_BLOCKS; i++) {
            uint32_t block = first + lane * PICK_CHUNK_BLOCKS + i;
            chunk += block < row.blocks ? row.summaries[block].mass : 0;
        }
        for (int i = 0; i < WARP; i++) total += from_lane(chunk, i);
    }
    __syncthreads();
    return total;
}

/* ---- Gumbel-max. As in sample/scan.c, each block's luckiest token sets a bar that few others can reach ---- */

DEVICE rank draw_from(const row_view &row, const device_pick &pick, rank best, rank cutoff) {
    double max = rank_logit(best), temperature = pick.params.temperature;
    auto contend = [&](rank token, const block_noise &noise) {
        return contender{((double)rank_logit(token) - max) / temperature + noise_of_token(&noise, rank_token(token)),
                         token};
    };
    contender leader = {-INFINITY, 0};
    NOT_UNROLLED
    for (uint32_t block = threadIdx.x; block < row.blocks; block += PICK_THREADS) {
        rank tried[2] = {best_in(row, block), 0};
        if (tried[0] < cutoff) continue;
        block_noise noise = noise_of_block(pick.noise_key, block);
        if (noise.luckiest < row.size) tried[1] = rank_of(row.logits[noise.luckiest], noise.luckiest);
        UNROLL_FULLY
        for (int i = 0; i < 2; i++)
            if (tried[i] >= cutoff) leader = better(leader, contend(tried[i], noise));
    }
    leader = best_of_block(leader);

    double to_beat = leader.score - 1e-6;
    auto bar_of = [&](uint32_t block) {
        if (best_in(row, block) < cutoff) return cutoff;
        block_noise noise = noise_of_block(pick.noise_key, block);
        double logit = max + temperature * (to_beat - noise_of_token(&noise, noise.luckiest));
        return higher(cutoff, rank_floor((float)fmin(logit - fabs(logit) * 1e-6 - 1e-30, max)));
    };
    for_blocks_reaching(row, bar_of, [&](uint32_t block, rank bar, const rank *ranks) {
        block_noise noise = noise_of_block(pick.noise_key, block);
        NOT_UNROLLED
        for (;;) {
            rank next = UINT64_MAX;
            UNROLL_FULLY
            for (int i = 0; i < PICK_BLOCK / WARP; i++)
                if (ranks[i] >= bar && ranks[i] < next) next = ranks[i];
            if (next == UINT64_MAX) return;
            leader = better(leader, contend(next, noise));
            bar = next + 1;
        }
    });
    return best_of_block(leader).token;
}

DEVICE rank draw(const row_view &row, const device_pick &pick, rank best) {
    const sample_params &p = pick.params;
    float max = rank_logit(best);
    rank top_k = cutoff_of_top(row, p.top_k ? p.top_k : row.size);
    rank cutoff = higher(top_k, rank_floor(max + (float)exact_log(p.min_p)));
    NOT_UNROLLED
    for (double nucleus = 0;;) {
        rank winner = draw_from(row, pick, best, cutoff);
        if (p.top_p >= 1 || winner == best) return winner;
        if (nucleus == 0) nucleus = p.top_p * mass_from(row, max, top_k);
        cutoff = winner + 1;
        if (mass_from(row, max, cutoff) < nucleus) return winner;
    }
}

DEVICE float logprob_of(const row_view &raw, uint32_t token) {
    float max = rank_logit(best_of_row(raw)), mass = 0;
    for (uint32_t block = threadIdx.x; block < raw.blocks; block += PICK_THREADS)
        mass += raw.summaries[block].mass_raw * fast_exp(rank_logit(best_in(raw, block)) - max);
    contender total = across_block({mass, 0}, [](contender a, contender b) { return contender{a.score + b.score, 0}; });
    return raw.logits[token] - max - logf((float)total.score);
}

KERNEL(PICK_THREADS, 1) choose(IN_PLACE kernel_args args) {
    const pick_args &a = args.pick;
    let_next_kernel_start();
    const device_pick pick = a.picks[blockIdx.x];
    await_earlier_kernels();
    if (!pick.wanted) return;
    pick_result &result = a.results[blockIdx.x];
    row_view raw = {row_of(a.logits, blockIdx.x), a.summaries + blockIdx.x * a.logits.chunks, a.logits.cols,
                    a.logits.chunks, true};
    if (blockIdx.y) {
        if (pick.wants_candidates) list_candidates(raw, result);
        return;
    }
    row_view row = raw;
    row.raw = false;
    if (pick.edited) row.logits = a.edited + (raw.logits - a.logits.values);
    rank best = best_of_row(row);
    float max = rank_logit(best);
    bool greedy = pick.params.temperature == 0 || pick.params.top_k == 1 || pick.params.top_p == 0;
    uint32_t token = !isfinite(max) ? 0 : rank_token(greedy ? best : draw(row, pick, best));
    float logprob = logprob_of(raw, token);
    if (threadIdx.x) return;
    result.max = max, result.token = (pl_token)token, result.logprob = logprob;
    if (pick.slot != PICK_NO_SLOT) a.slots[pick.slot] = (pl_token)token;
}

const void *choose_kernel(void) {
    return (const void *)choose;
}
