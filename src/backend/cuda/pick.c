/* Queues OP_PICK: copies each row's sampling settings and history to the device, and launches the sampling kernels. */
#include "backend/cuda/state.h"
#include "kernels/noise.h"

static bool shares_history(const pick *a, const pick *b) {
    return a->params == b->params && a->history.tokens == b->history.tokens && a->history.count == b->history.count &&
           a->history.prompt_count == b->history.prompt_count;
}

/* Only the end of the history, which the penalties look at, is sent. `like` is another pick of the same request, or
 * NULL. */
static device_pick describe(cuda_backend *gpu, const pick *wanted, const device_pick *like) {
    const sample_params *p = wanted->params;
    const sample_history *history = &wanted->history;
    uint32_t count = history->count + wanted->tail_count;
    uint32_t recent = p->repeat_penalty != 1 ? p->repeat_last_n : 0;
    bool counts_output = p->presence_penalty != 0 || p->frequency_penalty != 0;
    uint32_t first = history->count - MIN(history->count, recent);
    if (counts_output) first = MIN(first, history->prompt_count);
    device_pick out = {
        .params = *p,
        .noise_key = noise_key(p->seed, count - history->prompt_count),
        .history_count = history->count - first,
        .tail_count = recent || counts_output ? wanted->tail_count : 0,
        .first_recent = count - MIN(count, recent) - first,
        .first_emitted = (counts_output ? history->prompt_count : count) - first,
        .slot = wanted->slot,
        .wanted = true,
        .edited = p->bias_count || recent || counts_output,
        .wants_candidates = wanted->wants_candidates,
    };
    out.params.bias = like ? like->params.bias : cuda_describe_copy(gpu, p->bias, p->bias_count, sizeof *p->bias);
    if (out.history_count)
        out.history = like ? like->history
                           : cuda_describe_copy(gpu, history->tokens + first, out.history_count, sizeof(pl_token));
    out.tail = cuda_describe_copy(gpu, wanted->tail, out.tail_count, sizeof(pl_token));
    return out;
}

static bool names_a_slot(const pick *wanted) {
    for (uint32_t i = 0; i < wanted->tail_count; i++)
        if (wanted->tail[i] < 0) return true;
    return wanted->slot != PICK_NO_SLOT;
}

void cuda_pick(cuda_backend *gpu, const backend_op *op) {
    const pick *wanted = op->batch->picks;
    size_t chunks = op->pick.logits->device.chunks, most = op->pick.logits->rows;
    pick_args a = {
        .logits = op->pick.logits->device,
        .edited = cuda_reserve(gpu, &gpu->edited, ON_DEVICE, op->rows * chunks * CHUNK * sizeof(float)),
        .summaries = cuda_reserve(gpu, &gpu->summaries, ON_DEVICE, most * chunks * sizeof(block_summary)),
        .slots = gpu->slots,
        .results = cuda_reserve(gpu, &gpu->results.arriving, PINNED, most * sizeof(pick_result)),
    };
    device_pick *picks = cuda_describe(gpu, op->rows, sizeof *picks, (const void **)&a.picks);
    if (!picks) return;
    for (uint32_t i = 0; i < op->rows; i++) {
        bool alike = i && shares_history(&wanted[i], &wanted[i - 1]);
        picks[i] = wanted[i].params ? describe(gpu, &wanted[i], alike ? &picks[i - 1] : NULL) : (device_pick){0};
        if (wanted[i].params && names_a_slot(&wanted[i])) cuda_expect_slots(gpu);
    }
    gpu->results.due_bytes = op->rows * sizeof(pick_result);

    launch halves[] = {
        cuda_launch_of(summarise_kernel(), ceil_div(chunks, PICK_CHUNK_BLOCKS), op->rows, PICK_THREADS,
                       SUMMARISE_SHARED_BYTES),
        cuda_launch_of(choose_kernel(), op->rows, 2, PICK_THREADS, CHOOSE_SHARED_BYTES),
    };
    for (size_t i = 0; i < COUNT_OF(halves); i++) {
        halves[i].args.pick = a;
        cuda_queue(gpu, &halves[i]);
    }
}
