/* Gemma 2. Every other block attends to a sliding window. Each layer normalises its output as well as its input, and
 * both attention's scores and the logits have a soft cap. */
#include "models/gemma.h"

enum { BLOCKS_27B = 46 };

/* The earliest GGUF files state neither the window nor the caps, and llama.cpp assumes the published ones. */
static void describe(config_reader *r) {
    read_model(r, (model_defaults){.context = 8192,
                                   .vocab_size = 256000,
                                   .norm = {.epsilon = 1e-6f, .folder_omits_one = true},
                                   .tied = true});
    attention_layer attention = read_attention(r, (attention_defaults){.heads = 8, .kv_heads = 4, .head_dim = 256});
    attention.qkv_bias = attention.output_bias = read_bias(r, "attention_bias");
    attention.base.branch.norms_output = true;
    attention.scale = read_gemma_scale(r, &attention, BLOCKS_27B);
    attention.cap = read_gemma_cap(r, "attn_logit_softcapping", 50);
    attention.rope = read_rope(r, attention.head_dim, (rope_defaults){0});
    block_windows windows = read_windows(r, (window_rule){.size = 4096, .period = 2, .gguf_may_omit_size = true});
    mlp_layer mlp = read_gemma_mlp(r);
    output_layer output = OUTPUT_LAYER;
    output.cap = read_gemma_cap(r, "final_logit_softcapping", 30);
    if (attention.cap == 0 || output.cap == 0) r->model->llama_cpp_ignores = "lack of a soft cap";
    r->model->fallback_template = gemma_template;

    add_gemma_embedding(r);
    add_attention_blocks(r, attention, &windows, &mlp.base);
    add_layer(r, NO_BLOCK, &output.base);
}

static const tensor_rename renames[] = {GEMMA_FFN_NORM_RENAME, {0}};

const model_family gemma2_family = {
    .model_type = "gemma2",
    .gguf_name = "gemma2",
    .describe = describe,
    .renames = renames,
};
