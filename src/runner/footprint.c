#include "runner/footprint.h"

#include "backend/cpu/cpu.h"
#include "layers/experts.h"
#include "layers/load.h"

/* The layers are loaded into a backend that only adds up the buffers that they ask for. It tells the two kinds of
 * buffer apart by their rows. */
enum { ROWS = 1, LOGIT_ROWS = 2 };

typedef struct {
    backend base;
    model_footprint *sizes;
} counting_backend;

static pl_status count_buffer(backend *self, uint32_t rows, uint32_t cols, backend_buffer **out, pl_error *error) {
    (void)error;
    model_footprint *sizes = ((counting_backend *)self)->sizes;
    *(rows == ROWS ? &sizes->row_bytes : &sizes->logit_row_bytes) += cols * sizeof(float);
    *out = (backend_buffer *)self; /* any handle will do for the layers to share it */
    return PL_OK;
}

static pl_status skip_vector(backend *self, const weight_tensor *tensor, const backend_vector **out, pl_error *error) {
    (void)self, (void)tensor, (void)out, (void)error;
    return PL_OK;
}

static void count_experts(const expert_stacks *stacks, model_footprint *sizes) {
    sizes->expert_bytes += expert_held_bytes(stacks) * stacks->count;
    sizes->largest_expert_bytes = MAX(sizes->largest_expert_bytes, expert_bytes(stacks));
    for (stack_kind kind = 0; kind < STACK_KINDS; kind++)
        if (stacks->tensors[kind] && !stacks->tensors[kind]->advise) sizes->experts_are_stored = false;
}

pl_status model_measure(const model_config *config, const layer_tensors *tensors, model_footprint *out,
                        pl_error *error) {
    static const layer_tensors none;
    /* The runner's own buffers: the residual stream, and for the rows with logits its copy and the logits. */
    *out =
        (model_footprint){config->width * sizeof(float), ((uint64_t)config->width + config->vocab_size) * sizeof(float),
                          .experts_are_stored = true};
    counting_backend counter = {{.load_vector = skip_vector, .create_buffer = count_buffer}, out};
    layer_loader loader = {&counter.base, config, ROWS, LOGIT_ROWS, .error = error};
    for (uint32_t i = 0; i < config->layer_count; i++) {
        const layer *l = config->layers[i];
        void *weights = mem_zalloc(1, l->kind->weights_size);
        if (!weights) return error_no_memory(error);
        l->kind->load(l, &none, &loader, weights);
        mem_free(weights);
        layer_state state = layer_state_of(l, KV_F16);
        state.shape.layers = 1;
        if (state.keeps == KEEPS_RECURRENT) out->log_bytes += cpu_replay_log_bytes(&state.shape);
        const expert_stacks stacks = experts_routed_stacks(l, &tensors[i]);
        count_experts(&stacks, out);
    }
    return PL_OK;
}
