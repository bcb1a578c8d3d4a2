/* Qwen3-Next computes what Qwen3.5 with experts does, but its files lay out the delta net's heads in another way. */
#include "models/qwen3_5.h"

static void describe(config_reader *r) {
    qwen_hybrid hybrid = read_qwen_hybrid(r, 2, 0.25f);
    use_qwen3_next_layout(r, &hybrid);
    experts_layer experts = read_qwen_hybrid_experts(r, false);
    if (r->json && read_dense_blocks(r, (dense_rule){0}, &(block_set){0}))
        config_fail(r, PL_ERR_UNSUPPORTED, "dense layers (decoder_sparse_step, mlp_only_layers) are not supported");
    add_qwen_hybrid_layers(r, &hybrid, &experts.base);
}

const model_family qwen3_next_family = {
    .model_type = "qwen3_next",
    .gguf_name = "qwen3next",
    .describe = describe,
    .renames = qwen_hybrid_renames,
};
