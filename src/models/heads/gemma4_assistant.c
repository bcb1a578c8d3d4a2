/* Gemma 4's assistant is a few narrow blocks of Gemma 4 that have no keys and values of their own. Each attends to the
 * target's cache for the last block of its type. */
#include <string.h>

#include "base/mem.h"
#include "layers/assistant.h"
#include "layers/layer_scale.h"
#include "models/gemma.h"
#include "models/gemma4.h"
#include "models/heads/parts.h"

/* The target's last layer of attention that keeps a cache and has a window, or has none. NULL if there is none. */
static const attention_layer *find_lender(const model_config *target, bool slides) {
    for (uint32_t i = target->layer_count; i--;) {
        const attention_layer *a = (const attention_layer *)target->layers[i];
        if (target->layers[i]->kind == &attention_kind && a->source != STORES_NOTHING && (a->window != 0) == slides)
            return a;
    }
    return NULL;
}

/* A draft's queries are at the pending token, which the cache does not hold yet. So their rows stand at the position
 * before it, rotate one ahead, and have a window that is one shorter. */
static void add_attention(const head_reader *h, uint32_t block, attention_layer attention) {
    config_reader *r = h->r;
    const attention_layer *lender = find_lender(h->target, attention.window != 0);
    if (!lender) {
        config_fail(r, PL_ERR_INVALID, "the model has no layer of %s attention", attention.window ? "sliding" : "full");
        return;
    }
    expect_same(r, "head size", attention.head_dim, lender->head_dim);
    expect_same(r, "number of key-value heads", attention.kv_heads, lender->kv_heads);
    expect_same(r, "sliding window", attention.window, lender->window);
    if (attention.window > 1) attention.window--;
    attention.source = STORES_NOTHING;
    attention.lender_block = lender->base.block;
    attention.lender_is_target = true;
    add_layer(r, block, &attention.base);
}

static void describe(const head_reader *h) {
    config_reader *r = h->r;
    model_config *body = &r->model->config;
    if (strcmp(h->target->architecture, "gemma4") != 0)
        config_fail(r, PL_ERR_INVALID, "it was made for a gemma4 model, but this one is %s", h->target->architecture);
    read_head(h, 131072);
    uint32_t target_width = config_size(r, SETTING("backbone_hidden_size", "embedding_length_out"), MAX_WIDTH, 1536);
    expect_same(r, "hidden size", target_width, h->target->width);
    expect_switch(r, "tie_word_embeddings", true);
    config_expect(r, "embedding_length_per_layer_input", 0);
    add_tap(h, h->target->blocks - 1);
    attention_plan attention = gemma4_read_attention(r);
    for (uint32_t i = 0; i < body->rope_count; i++) body->ropes[i].lead = 1;
    mlp_layer mlp = read_gemma_mlp(r);

    add_layer(r, NO_BLOCK, &(assistant_layer){{.kind = &assistant_input_kind}, target_width}.base);
    for (uint32_t block = 0; block < body->blocks; block++) {
        add_attention(h, block, attention.of_type[attention.slides.has[block]]);
        add_layer(r, block, &mlp.base);
        add_layer(r, block, &(layer){.kind = &layer_scale_kind});
    }
    add_layer(r, NO_BLOCK, &OUTPUT_LAYER.base);
    add_layer(r, NO_BLOCK, &(assistant_layer){{.kind = &assistant_feedback_kind}, target_width}.base);
}

/* Its own table of tokens serves only as the output head. */
static const tensor_rename renames[] = {
    GEMMA_FFN_NORM_RENAME,
    {"output.weight", "token_embd.weight", "embed_tokens.weight"},
    {0},
};

const head_family gemma4_assistant_head = {
    {.model_type = "gemma4_assistant",
     .gguf_name = "gemma4-assistant",
     .folder = &head_folder,
     .renames = renames,
     .gguf_has_divisors = true},
    describe,
};
