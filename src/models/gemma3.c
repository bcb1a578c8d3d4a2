/* Gemma 3. Five of every six blocks attend to a sliding window, with a rope of their own. Each layer normalises its
 * output as well as its input, and embeddings are scaled by the root of the width. */
#include <math.h>

#include "base/mem.h"
#include "models/gemma.h"

/* Neither llama.cpp nor Ollama stores all of Gemma's settings. Both tell the published models apart by their depth. */
enum { BLOCKS_1B = 26, BLOCKS_4B = 34, BLOCKS_12B = 48, BLOCKS_27B = 62 };

/* ---- What Ollama's files leave out or misstate, and Ollama makes up for when it runs them ---- */

static bool is_from_ollama(const gguf_file *gguf) {
    static const char *const own_keys[] = {"gemma3.rope.local.freq_base", "gemma3.rope.global.freq_base",
                                           "gemma3.mm.tokens_per_image", "gemma3.vision.block_count"};
    for (size_t i = 0; i < COUNT_OF(own_keys); i++)
        if (gguf_find(gguf, own_keys[i])) return true;
    return !gguf_find(gguf, "gemma3.attention.layer_norm_rms_epsilon");
}

static void make_up_for_ollama(config_reader *r, rope_defaults *rope) {
    uint32_t blocks = r->model->config.blocks;
    r->model->fallback_template = gemma_template;
    r->model->has_newly_read_setting = true;
    if (blocks == BLOCKS_4B || blocks == BLOCKS_12B || blocks == BLOCKS_27B) rope->gguf_factor = 8;

    /* The file of the 1B model states a cap on the logits that the model does not have. */
    if (blocks == BLOCKS_1B && config_float(r, SETTING(NULL, "final_logit_softcapping"), 0) != 30)
        config_expect(r, "final_logit_softcapping", 0);
}

/* ---- The model ---- */

static void describe(config_reader *r) {
    bool from_ollama = r->gguf && is_from_ollama(r->gguf);
    read_model(r, (model_defaults){.context = 131072,
                                   .vocab_size = 262208,
                                   .norm = {.epsilon = 1e-6f, .folder_omits_one = true},
                                   .tied = true,
                                   .gguf_may_omit_epsilon = from_ollama});
    attention_layer attention = read_attention(r, (attention_defaults){.heads = 8, .kv_heads = 4, .head_dim = 256});
    attention.qkv_bias = attention.output_bias = read_bias(r, "attention_bias");
    attention.norms_heads = attention.base.branch.norms_output = true;
    block_windows windows = read_windows(r, (window_rule){.size = 4096, .period = 6});

    /* The first version of the arithmetic applies Gemma's scale through the rotation, which multiplies both queries and
     * keys. Setting attention.scale instead would round differently, and would change the keys in saved caches. */
    float gain = sqrtf(read_gemma_scale(r, &attention, BLOCKS_27B) / gemma_scale_for(attention.head_dim));
    rope_defaults usual_rope = {.base = 1e6f, .gain = gain, .by_layer_type = true};
    if (from_ollama) make_up_for_ollama(r, &usual_rope);
    const rope_table *full_rope = read_rope(r, attention.head_dim, usual_rope);
    const rope_table *window_rope = read_window_rope(r, attention.head_dim, (rope_defaults){.gain = gain});

    mlp_layer mlp = read_gemma_mlp(r);

    add_gemma_embedding(r);
    for (uint32_t block = 0; block < r->model->config.blocks; block++) {
        attention.window = windows.of[block];
        attention.rope = attention.window ? window_rope : full_rope;
        add_layer(r, block, &attention.base);
        add_layer(r, block, &mlp.base);
    }
    add_layer(r, NO_BLOCK, &OUTPUT_LAYER.base);
}

static const tensor_rename renames[] = {GEMMA_FFN_NORM_RENAME, {0}};

const model_family gemma3_family = {
    .model_type = "gemma3_text",
    .multimodal_type = "gemma3",
    .gguf_name = "gemma3",
    .describe = describe,
    .renames = renames,
};
