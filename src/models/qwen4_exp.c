/* The text model of qwen4_exp (Qwen3.8-Flash-Next). It is Qwen3.5's hybrid with experts, with three additions: several
 * gated residual streams in place of the norms, embeddings of n-grams, and an indexer that makes attention sparse. */
#include <inttypes.h>
#include <string.h>

#include "config/members.h"
#include "config/ngrams.h"
#include "layers/indexer.h"
#include "layers/streams.h"
#include "models/qwen3_5.h"

enum { MAX_STREAMS = 64 };

/* GGUF has no key for this, and always means the sigmoid. */
static bool read_sigmoid_gate(config_reader *r) {
    const char *type = r->gguf ? "sigmoid" : "silu";
    if (config_has(r, SETTING("output_gate_type", NULL)))
        CONFIG_TRY(r, member_text(r->json, "output_gate_type", &type, r->error));
    if (strcmp(type, "sigmoid") == 0) return true;
    if (strcmp(type, "silu") != 0) config_fail(r, PL_ERR_UNSUPPORTED, "output_gate_type: %.32s is not supported", type);
    r->model->gguf_lacks = "output_gate_type";
    return false;
}

static streams_layer read_streams(config_reader *r) {
    streams_layer streams = {.base.kind = &stream_start_kind};
    streams.count = config_size(r, SETTING("hc_count", "hyper_connection.count"), MAX_STREAMS, 4);
    streams.rank = config_size(r, SETTING("hc_lowrank", "hyper_connection.low_rank"), MAX_WIDTH, 320);
    if (streams.count < 2) config_fail(r, PL_ERR_FORMAT, "there must be at least 2 residual streams (hc_count)");
    return streams;
}

/* GGUF lists the size of a group for each block, with 0 for those that have no indexer. llama.cpp's converter writes 0
 * for them all if transformers has renamed their layer type, and the size is then lost. */
static uint32_t read_group_size(config_reader *r, const block_set *recurrent) {
    const setting name = {"indexer_compress_ratio", "attention.compress_ratios", .skips_blocks = true};
    uint32_t blocks = r->model->config.blocks;
    block_set indexed = blocks_but_every(0);
    config_blocks(r, SETTING(NULL, name.gguf), &indexed);
    for (uint32_t block = 0; block < blocks; block++)
        if (!recurrent->has[block] && !indexed.has[block])
            config_fail(r, PL_ERR_UNSUPPORTED,
                        "%s leaves the attention of layer %" PRIu32
                        " without its indexer; use the model's folder, or a file from paceline convert",
                        name.gguf, block);

    uint32_t size = config_size(r, name, MAX_CONTEXT, 0);
    int32_t sizes[MAX_BLOCKS + 1];
    for (uint32_t block = 0; block < blocks; block++) sizes[block] = recurrent->has[block] ? 0 : (int32_t)size;
    sizes[blocks] = (int32_t)size;
    config_put_array(r, name.gguf, GGUF_I32, sizes, blocks + r->keeps_head);
    return size;
}

static indexer_layer read_indexer(config_reader *r, const qwen_hybrid *hybrid) {
    indexer_config sizes;
    sizes.heads = config_size(r, SETTING("indexer_n_heads", "attention.indexer.head_count"), MAX_HEADS, 0);
    sizes.head_dim = config_size(r, SETTING("indexer_head_dim", "attention.indexer.key_length"), OP_MAX_HEAD_DIM, 0);
    sizes.group_size = read_group_size(r, &hybrid->recurrent);
    uint32_t budget = config_size(r, SETTING("indexer_budget", "attention.indexer.top_k"), MAX_WIDTH, 0);
    sizes.chosen = budget / sizes.group_size;
    if (budget % sizes.group_size)
        config_fail(r, PL_ERR_FORMAT, "an indexer_budget of %" PRIu32 " is not whole groups of %" PRIu32, budget,
                    sizes.group_size);
    if (config_count(r, SETTING("indexer_kv_heads", NULL), MAX_HEADS, 1) != 1)
        config_fail(r, PL_ERR_UNSUPPORTED, "indexer_kv_heads other than 1 is not supported");
    return (indexer_layer){.base.kind = &indexer_kind, .sizes = sizes, .rope = hybrid->attention.rope};
}

static void add_mixer(config_reader *r, uint32_t block, streams_layer streams, streams_reader reader) {
    streams.base.kind = &stream_mixer_kind;
    streams.reader = reader;
    add_layer(r, block, &streams.base);
}

static const tensor_rename mtp_renames[] = {
    {"output_hc_norm.weight", .in_gguf = "nextn.hc_head_norm.weight"},
    {"output_hc_down.weight", .in_gguf = "nextn.hc_head_down.weight"},
    {"output_hc_up.weight", .in_gguf = "nextn.hc_head_up.weight"},
    {0},
};
static const mtp_layout mtp = {"mtp.", .renames = mtp_renames};

static void describe(config_reader *r) {
    r->model->mtp = &mtp;
    r->full_attention_alias = "indexed_attention";
    qwen_hybrid hybrid = read_qwen_hybrid(r, 2, 1);
    write_rope_sections(r, hybrid.attention.rope);
    hybrid.attention.is_sparse = true;
    hybrid.delta_net.gates_by_sigmoid = read_sigmoid_gate(r);
    experts_layer experts = read_qwen_hybrid_experts(r, false);
    output_layer output = OUTPUT_LAYER;
    const branch_settings branch = {.reads_streams = true};
    hybrid.attention.base.branch = hybrid.delta_net.base.branch = experts.base.branch = output.base.branch = branch;
    streams_layer streams = read_streams(r);
    indexer_layer indexer = read_indexer(r, &hybrid);
    ngram_settings ngrams = read_ngrams(r, streams.count);

    add_layer(r, NO_BLOCK, &EMBEDDING_LAYER.base);
    add_layer(r, NO_BLOCK, &streams.base);
    for (uint32_t block = 0; block < r->model->config.blocks; block++) {
        add_ngram_layers(r, &ngrams, block);
        if (!hybrid.recurrent.has[block]) r->model->mtp_layers[0] = r->model->config.layer_count;
        add_mixer(r, block, streams, STREAMS_FOR_MIXER);
        if (!hybrid.recurrent.has[block]) add_layer(r, block, &indexer.base);
        add_layer(r, block, hybrid.recurrent.has[block] ? &hybrid.delta_net.base : &hybrid.attention.base);
        add_mixer(r, block, streams, STREAMS_FOR_FEED_FORWARD);
        add_layer(r, block, &experts.base);
    }
    add_mixer(r, NO_BLOCK, streams, STREAMS_FOR_OUTPUT);
    add_layer(r, NO_BLOCK, &output.base);
}

const model_family qwen4_exp_family = {
    .model_type = "qwen4_exp_text",
    .multimodal_type = "qwen4_exp",
    .gguf_name = "qwen4exp",
    .describe = describe,
};

/* Some copies of the model have this name, which transformers does not know. */
const model_family qwen3_8_flash_next_family = {
    .model_type = "qwen3_8_flash_next_text",
    .multimodal_type = "qwen3_8_flash_next",
    .gguf_name = "qwen4exp",
    .describe = describe,
};
