/* An EAGLE-3 head is one of Llama's blocks. Its attention reads the next token's embedding beside a mix of three of the
 * target's hidden states. It usually has its own output head, for only the commoner tokens. */
#include "layers/eagle_input.h"
#include "models/heads/parts.h"

#define TAPS "eagle_aux_hidden_state_layer_ids"
#define IN_BOTH(name) SETTING(name, name)

/* SGLang's trainers list the blocks whose outputs are read, under eagle_config. vLLM's list those whose inputs are. */
static void read_taps(const head_reader *h) {
    const json_t *config = h->r->json, *nested = json_object_get(config, "eagle_config");
    if (h->r->gguf) {
        read_gguf_taps(h);
    } else if (json_read_member(config, TAPS)) {
        read_json_taps(h, config, TAPS, json_read_member(nested, TAPS) ? 0 : 1);
    } else {
        int64_t blocks = h->target->blocks;
        add_tap(h, 1);
        add_tap(h, blocks / 2 - 1);
        add_tap(h, blocks - 4);
    }
}

static void refuse_variants(config_reader *r) {
    expect_one_of(r, "speculators_model_type", (const char *[]){"eagle3", NULL});
    expect_one_of(r, "model_type", (const char *[]){"llama", NULL});
    expect_switch(r, "use_aux_hidden_state", true);
    expect_switch(r, "use_input_layernorm_in_first_layer", true);
    expect_switch(r, "use_last_layernorm", true);
    expect_switch(r, "use_mtp_layernorm", false);
    expect_switch(r, "fc_norm", false);
    expect_switch(r, "norm_output", false);
    expect_switch(r, "parallel_drafting", false);
    config_layer_types(r, "full_attention", &(block_set){0});
}

static void describe(const head_reader *h) {
    config_reader *r = h->r;
    read_head(h, 2048);
    refuse_variants(r);
    if (r->model->config.blocks != 1)
        config_fail(r, PL_ERR_UNSUPPORTED, "a head of more than one layer is not supported");
    uint32_t target_width = config_count(r, IN_BOTH("target_hidden_size"), MAX_WIDTH, r->model->config.width);
    expect_same(r, "hidden size", target_width, h->target->width);
    read_taps(h);

    const eagle_fusion_layer fusion = {
        {.kind = &eagle_fusion_kind}, head_context_width(h->head), config_bool(r, IN_BOTH("norm_before_fc"), false)};
    const eagle_pairing_layer pairing = {{.kind = &eagle_pairing_kind},
                                         config_bool(r, IN_BOTH("norm_before_residual"), false)};
    attention_layer attention = read_attention(r, (attention_defaults){0});
    attention.base.branch.reads_pair = true;
    attention.rope = read_rope(r, attention.head_dim, (rope_defaults){0});
    attention.qkv_bias = attention.output_bias = read_bias(r, "attention_bias");
    mlp_layer mlp = read_mlp(r, (mlp_defaults){.activation = FFN_SILU_GATED});
    mlp.bias = read_bias(r, "mlp_bias");
    embedding_layer embedding = read_head_embedding(h);
    output_layer output = read_head_output(h);

    add_layer(r, NO_BLOCK, &embedding.base);
    add_layer(r, NO_BLOCK, &fusion.base);
    add_layer(r, 0, &pairing.base);
    add_layer(r, 0, &attention.base);
    add_layer(r, 0, &mlp.base);
    add_layer(r, NO_BLOCK, &output.base);
}

const head_family eagle3_head = {
    {.model_type = "eagle3",
     .gguf_name = "eagle3",
     .folder = &head_folder,
     .gguf_interleaves = true,
     .gguf_has_divisors = true},
    describe,
};
