#include "runner/state_sizes.h"

#include "base/mem.h"

state_sizes model_state_sizes(const model_config *config, kv_type kv) {
    state_sizes sizes = {0};
    for (uint32_t i = 0; i < config->layer_count; i++) {
        layer_state state = layer_state_of(config->layers[i], kv);
        if (state.keeps == KEEPS_NOTHING) continue;
        state.shape.layers = 1;
        size_t *total = state.keeps == KEEPS_PAGES    ? &sizes.page_bytes
                        : state.keeps == KEEPS_WINDOW ? &sizes.block_bytes[GROUP_WINDOWED]
                                                      : &sizes.block_bytes[GROUP_RECURRENT];
        *total += state_pool_page_bytes(&state.shape);
        sizes.window = MAX(sizes.window, state.window);
    }
    if (sizes.page_bytes) return sizes;
    return (state_sizes){sizes.block_bytes[GROUP_WINDOWED],
                         .block_bytes[GROUP_RECURRENT] = sizes.block_bytes[GROUP_RECURRENT]};
}

uint64_t model_kv_bytes_per_token(const model_config *config, kv_type kv) {
    state_sizes sizes = model_state_sizes(config, kv);
    return (sizes.page_bytes + sizes.block_bytes[GROUP_WINDOWED]) / PAGE_TOKENS;
}
