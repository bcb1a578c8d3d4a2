/* The first of the two sampling kernels, which spreads over the whole device. It applies bias and penalties to a copy
 * of the logits, and summarises each block of them, so that choose.cu has to look into only a few blocks. */
#include "backend/cuda/kernels/ranks.cuh"

/* Applies bias and penalties, with the same bits as sample/sampler.c. */
DEVICE void edit_chunk(const pick_args &a, const device_pick &pick, const float *raw, uint32_t first, uint32_t count,
                       float *logits) {
    uint32_t *emitted = shared_at<uint32_t>(PICK_CHUNK * 4);
    uint8_t *recent = shared_at<uint8_t>(PICK_CHUNK * 8);
    const sample_params p = pick.params;
    for (uint32_t i = threadIdx.x; i < count; i += PICK_THREADS) logits[i] = raw[i], emitted[i] = 0, recent[i] = 0;
    __syncthreads();
    for (size_t i = 0; i < p.bias_count; i++) {
        uint32_t place = (uint32_t)p.bias[i].token - first;
        if (place < count && place % PICK_THREADS == threadIdx.x) logits[place] += p.bias[i].bias;
    }
    for (uint32_t i = threadIdx.x; i < pick.history_count + pick.tail_count; i += PICK_THREADS) {
        pl_token token = i < pick.history_count ? pick.history[i] : pick.tail[i - pick.history_count];
        uint32_t place = (uint32_t)(token < 0 ? a.slots[-1 - token] : token) - first;
        if (place < count && i >= pick.first_recent) recent[place] = 1;
        if (place < count && i >= pick.first_emitted) add_atomically(&emitted[place], 1);
    }
    __syncthreads();
    for (uint32_t i = threadIdx.x; i < count; i += PICK_THREADS) {
        float logit = logits[i];
        if (recent[i]) logit = logit > 0 ? logit / p.repeat_penalty : logit * p.repeat_penalty;
        if (emitted[i]) logit -= (float)emitted[i] * p.frequency_penalty + p.presence_penalty;
        logits[i] = a.edited[raw - a.logits.values + i] = logit;
    }
    __syncthreads();
}

DEVICE rank best_of(const float *logits, uint32_t first, uint32_t count) {
    rank best = 0;
    UNROLL_FULLY
    for (uint32_t i = 0; i < PICK_BLOCK; i += WARP) {
        uint32_t place = i + my_lane();
        float logit = logits[least(place, count - 1)];
        best = higher(best, logit != logit ? NAN_RANK : rank_of(logit, first + least(place, count - 1)));
    }
    return lanes_highest(best);
}

KERNEL(PICK_THREADS, 2) summarise(IN_PLACE kernel_args args) {
    const pick_args &a = args.pick;
    let_next_kernel_start();
    const device_pick &pick = a.picks[blockIdx.y];
    bool wanted = pick.wanted, edited = pick.edited;
    await_earlier_kernels();
    if (!wanted) return;
    uint32_t first = blockIdx.x * PICK_CHUNK, count = least(PICK_CHUNK, a.logits.cols - first);
    const float *raw = row_of(a.logits, blockIdx.y) + first;
    if (edited) edit_chunk(a, pick, raw, first, count, shared_at<float>(0));

    uint32_t offset = my_warp() * PICK_BLOCK;
    if (offset >= count) return;
    uint32_t size = least(PICK_BLOCK, count - offset);
    rank best_raw = best_of(raw + offset, first + offset, size);
    rank best = edited ? best_of(shared_at<float>(0) + offset, first + offset, size) : best_raw;
    float mass = 0, peak = fmaxf(rank_logit(best_raw), -3e38f);
    for (uint32_t i = my_lane(); i < size; i += WARP) mass += fast_exp(raw[offset + i] - peak);
    mass = lanes_sum(mass);
    if (!my_lane())
        a.summaries[blockIdx.y * a.logits.chunks + (first + offset) / PICK_BLOCK] = {best, best_raw, mass, 0};
}

const void *summarise_kernel(void) {
    return (const void *)summarise;
}
