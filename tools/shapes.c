#include "shapes.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <utf8proc.h>
#include <xxhash.h>

#include "base/half.h"
#include "base/mem.h"
#include "base/mix.h"
#include "layers/experts.h"
#include "loader/names.h"
#include "models/families.h"
#include "quant/codes.h"

/* ---- Shapes, as config.json would give them, and mixes of types ---- */

#define CONFIG(type, layers, width, ffn, heads, kv_heads, head_dim, vocab, rope_base, more)                            \
    "{\"model_type\":\"" #type "\",\"num_hidden_layers\":" #layers ",\"hidden_size\":" #width                          \
    ",\"intermediate_size\":" #ffn ",\"num_attention_heads\":" #heads ",\"num_key_value_heads\":" #kv_heads            \
    ",\"head_dim\":" #head_dim ",\"vocab_size\":" #vocab ",\"rope_theta\":" #rope_base                                 \
    ",\"max_position_embeddings\":32768,\"tie_word_embeddings\":true" more "}"

#define EXPERTS(count, used, width)                                                                                    \
    ",\"num_experts\":" #count ",\"num_experts_per_tok\":" #used ",\"moe_intermediate_size\":" #width                  \
    ",\"shared_expert_intermediate_size\":" #width ",\"norm_topk_prob\":true"

#define DELTA(key_heads, value_heads, head_dim)                                                                        \
    ",\"linear_num_key_heads\":" #key_heads ",\"linear_num_value_heads\":" #value_heads                                \
    ",\"linear_key_head_dim\":" #head_dim ",\"linear_value_head_dim\":" #head_dim ",\"linear_conv_kernel_dim\":4"

/* E2B's blocks, with the same share of them borrowing a cache. */
#define GEMMA4_E2B_TYPES(s, f) ",\"layer_types\":[" s s s s f s s s s f s "\"full_attention\"]"
#define GEMMA4_E2B_SHORT                                                                                               \
    GEMMA4_E2B_TYPES("\"sliding_attention\",", "\"full_attention\",")                                                  \
    ",\"num_kv_shared_layers\":7,\"use_double_wide_mlp\":true,\"final_logit_softcapping\":30"
#define GEMMA4_26B                                                                                                     \
    ",\"sliding_window\":1024,\"attention_k_eq_v\":true,\"num_global_key_value_heads\":2,\"enable_moe_block\":true,"   \
    "\"top_k_experts\":8,\"hidden_size_per_layer_input\":0,\"final_logit_softcapping\":30" EXPERTS(128, 8, 704)

#define LAGUNA_XS                                                                                                      \
    ",\"layer_types\":[\"full_attention\",\"sliding_attention\",\"sliding_attention\"]"                                \
    ",\"num_attention_heads_per_layer\":[48,64,64],\"moe_routed_scaling_factor\":2.5"                                  \
    ",\"rope_parameters\":{\"full_attention\":{\"partial_rotary_factor\":0.5}}"

#define CONVOLUTIONS(...) ",\"block_auto_adjust_ff_dim\":false,\"full_attn_idxs\":[" #__VA_ARGS__ "]"

/* Granite 4's hybrids repeat these ten blocks. */
#define MAMBA "\"mamba\""
#define GRANITE_BLOCKS                                                                                                 \
    MAMBA "," MAMBA "," MAMBA "," MAMBA "," MAMBA ",\"attention\"," MAMBA "," MAMBA "," MAMBA "," MAMBA
#define GRANITE(heads, ffn)                                                                                            \
    ",\"mamba_n_heads\":" #heads ",\"mamba_d_state\":128,\"num_local_experts\":0,\"shared_intermediate_size\":" #ffn   \
    ",\"attention_multiplier\":0.015625,\"residual_multiplier\":0.22,\"embedding_multiplier\":12,\"logits_scaling\":8" \
    ",\"layer_types\":[" GRANITE_BLOCKS "," GRANITE_BLOCKS "," GRANITE_BLOCKS "," GRANITE_BLOCKS "]"

/* The published sizes, but for the n-grams' table, which has a thousandth of its rows. */
#define QWEN4_EXP                                                                                                      \
    DELTA(16, 48, 128)                                                                                                 \
    ",\"partial_rotary_factor\":0.25,\"output_gate_type\":\"sigmoid\",\"indexer_n_heads\":4,\"indexer_head_dim\":128," \
    "\"indexer_budget\":2048,\"indexer_compress_ratio\":4,\"ple_layer_ids\":[2],\"ngram_vocab_size_base\":20000,"      \
    "\"eos_token_id\":0"

#define GPT_OSS(count, used, window)                                                                                   \
    ",\"num_local_experts\":" #count ",\"num_experts_per_tok\":" #used ",\"sliding_window\":" #window                  \
    ",\"tie_word_embeddings\":false,\"rope_scaling\":{\"rope_type\":\"yarn\",\"original_max_position_embeddings\":"    \
    "4096}"

#define LATENT(query_rank, latent_dim, plain_dim, rope_dim, value_dim)                                                 \
    ",\"q_lora_rank\":" #query_rank ",\"kv_lora_rank\":" #latent_dim ",\"qk_nope_head_dim\":" #plain_dim               \
    ",\"qk_rope_head_dim\":" #rope_dim ",\"v_head_dim\":" #value_dim ",\"tie_word_embeddings\":false"

static const struct {
    const char *name, *config;
} shapes[] = {
    {"smollm2-135m", CONFIG(llama, 30, 576, 1536, 9, 3, 64, 49152, 1e5, "")},
    {"qwen3-0.6b", CONFIG(qwen3, 28, 1024, 3072, 16, 8, 128, 151936, 1e6, "")},
    {"llama3.2-1b", CONFIG(llama, 16, 2048, 8192, 32, 8, 64, 128256, 5e5, "")},
    {"qwen3-4b", CONFIG(qwen3, 36, 2560, 9728, 32, 8, 128, 151936, 1e6, "")},
    {"gemma2-2b", CONFIG(gemma2, 26, 2304, 9216, 8, 4, 256, 256000, 1e4, "")},
    {"gemma4-e2b-short", CONFIG(gemma4_text, 12, 1536, 6144, 8, 1, 256, 262144, 1e6, GEMMA4_E2B_SHORT)},
    {"gemma4-26b-a4b", CONFIG(gemma4_text, 30, 2816, 2112, 16, 8, 256, 262144, 1e6, GEMMA4_26B)},
    {"gemma3-1b", CONFIG(gemma3_text, 26, 1152, 6912, 4, 1, 256, 262144, 1e6, ",\"sliding_window\":512")},
    {"qwen3-30b-a3b", CONFIG(qwen3_moe, 48, 2048, 6144, 32, 4, 128, 151936, 1e6, EXPERTS(128, 8, 768))},
    {"qwen3-next-80b-a3b",
     CONFIG(qwen3_next, 48, 2048, 5120, 16, 2, 256, 151936, 1e7, DELTA(16, 32, 128) EXPERTS(512, 10, 512))},
    {"qwen3-next-short",
     CONFIG(qwen3_next, 4, 2048, 5120, 16, 2, 256, 151936, 1e7, DELTA(16, 32, 128) EXPERTS(128, 10, 512))},
    {"qwen3.5-0.8b", CONFIG(qwen3_5_text, 24, 1024, 3584, 8, 2, 256, 248320, 1e7, DELTA(16, 16, 128))},
    {"qwen3.5-4b", CONFIG(qwen3_5_text, 32, 2560, 9216, 16, 4, 256, 248320, 1e7, DELTA(16, 32, 128))},
    {"qwen3.5-35b-a3b",
     CONFIG(qwen3_5_moe_text, 40, 2048, 512, 16, 2, 256, 248320, 1e7, DELTA(16, 32, 128) EXPERTS(256, 8, 512))},
    /* Phi-3-mini. With phi3 in the name, llama.cpp would look for tokens that the made-up vocabulary lacks. */
    {"phi-mini-16-layers", CONFIG(phi3, 16, 3072, 8192, 32, 32, 96, 32064, 1e4, "")},
    {"laguna-xs-3-layers", CONFIG(laguna, 3, 2048, 8192, 48, 8, 128, 100352, 5e5, EXPERTS(256, 8, 512) LAGUNA_XS)},

    {"lfm2-1.2b", CONFIG(lfm2, 16, 2048, 8192, 32, 8, 64, 65536, 1e6, CONVOLUTIONS(2, 5, 8, 10, 12, 14))},
    {"granite4-h-1b", CONFIG(granitemoehybrid, 40, 1536, 4096, 12, 4, 128, 100352, 1e4, GRANITE(48, 4096))},

    {"qwen4-exp-short", CONFIG(qwen4_exp_text, 4, 2560, 640, 24, 2, 256, 248320, 1e7, QWEN4_EXP EXPERTS(48, 10, 640))},
    {"gpt-oss-20b", CONFIG(gpt_oss, 24, 2880, 2880, 64, 8, 64, 201088, 1.5e5, GPT_OSS(32, 4, 128))},
    /* A twelfth of the blocks and of the vocabulary, so that the output head keeps its share of the work. */
    {"gpt-oss-20b-short", CONFIG(gpt_oss, 2, 2880, 2880, 64, 8, 64, 16768, 1.5e5, GPT_OSS(32, 4, 128))},
    {"glm-4.7-flash-short", CONFIG(glm4_moe_lite, 4, 2048, 10240, 20, 20, 64, 12928, 1e6,
                                   LATENT(768, 512, 192, 64, 256) EXPERTS(64, 4, 1536))},
    {"tiny-llama", CONFIG(llama, 2, 128, 160, 4, 2, 32, 1000, 1e4, "")},
    {"tiny-mistral", CONFIG(mistral, 2, 64, 96, 2, 1, 32, 1000, 1e4, ",\"sliding_window\":24")},
    {"tiny-qwen2", CONFIG(qwen2, 2, 96, 128, 3, 1, 32, 1000, 1e6, "")},
    {"tiny-qwen3", CONFIG(qwen3, 2, 256, 256, 2, 1, 128, 1000, 1e6, "")},
    {"tiny-gemma2", CONFIG(gemma2, 2, 64, 96, 2, 1, 32, 1000, 1e4, "")},
    {"tiny-gemma4", CONFIG(gemma4_text, 2, 64, 96, 2, 1, 32, 1000, 1e6, ",\"vocab_size_per_layer_input\":1000")},
    {"tiny-gemma3",
     CONFIG(gemma3_text, 2, 128, 160, 2, 1, 64, 1000, 1e6, ",\"sliding_window\":24,\"sliding_window_pattern\":2")},
    {"tiny-qwen3-moe", CONFIG(qwen3_moe, 2, 256, 256, 2, 1, 64, 1000, 1e6, EXPERTS(8, 2, 64))},
    {"tiny-qwen3.5", CONFIG(qwen3_5_text, 4, 64, 96, 2, 1, 64, 1000, 1e7, DELTA(2, 4, 32))},
    {"tiny-qwen3.5-moe", CONFIG(qwen3_5_moe_text, 4, 64, 64, 2, 1, 64, 1000, 1e7, DELTA(2, 4, 32) EXPERTS(8, 2, 32))},
    {"tiny-lfm2", CONFIG(lfm2, 3, 64, 96, 2, 1, 32, 1000, 1e6, CONVOLUTIONS(1))},
    {"tiny-granite4-h", CONFIG(granitemoehybrid, 6, 64, 96, 2, 1, 32, 1000, 1e4, GRANITE(2, 96))},
    {"tiny-gpt-oss", CONFIG(gpt_oss, 2, 64, 96, 2, 1, 32, 1000, 1.5e5, GPT_OSS(8, 2, 24))},
    {"tiny-glm",
     CONFIG(glm4_moe_lite, 2, 256, 256, 2, 2, 16, 1000, 1e6, LATENT(64, 256, 32, 16, 64) EXPERTS(8, 2, 64))},
    {"tiny-gpt2", "{\"model_type\":\"gpt2\",\"n_layer\":2,\"n_embd\":80,\"n_head\":2,\"vocab_size\":1001}"},
};

/* As llama-quantize chooses. `file_type` is GGUF's number for the mix. */
typedef struct {
    const char *name;
    uint32_t file_type;
    quant_type usual, head, sensitive;
} type_mix;

static const type_mix mixes[] = {
    {"f16", 1, QUANT_F16, QUANT_F16, QUANT_F16},         {"q8_0", 7, QUANT_Q8_0, QUANT_Q8_0, QUANT_Q8_0},
    {"q4_0", 2, QUANT_Q4_0, QUANT_Q6_K, QUANT_Q4_0},     {"q2_k", 10, QUANT_Q2_K, QUANT_Q6_K, QUANT_Q3_K},
    {"q3_k_s", 11, QUANT_Q3_K, QUANT_Q6_K, QUANT_Q3_K},  {"q4_k_m", 15, QUANT_Q4_K, QUANT_Q6_K, QUANT_Q6_K},
    {"mxfp4", 38, QUANT_MXFP4, QUANT_Q8_0, QUANT_MXFP4}, {"iq4_xs", 30, QUANT_IQ4_XS, QUANT_Q6_K, QUANT_IQ4_XS},
    {"iq3_s", 26, QUANT_IQ3_S, QUANT_Q6_K, QUANT_IQ3_S}, {"iq2_xs", 20, QUANT_IQ2_XS, QUANT_Q5_K, QUANT_IQ2_XS},
};

const char *shape_name(size_t index) {
    return index < COUNT_OF(shapes) ? shapes[index].name : NULL;
}

const char *shape_type_name(size_t index) {
    return index < COUNT_OF(mixes) ? mixes[index].name : NULL;
}

/* A row is pieces drawn from a small stock, since making each weight afresh would take minutes. */
enum { STOCK_PIECES = 4096, MOST_PIECE_BYTES = sizeof(block_q6_k), WRITE_BYTES = 1 << 20 };

typedef struct {
    json_t *config;
    model_description model;
    const type_mix *mix;
    uint32_t all_layers;
    bool routes_evenly;
    uint64_t seed, random;
    gguf_writer *writer;
    _Alignas(float) uint8_t stock[STOCK_PIECES * MOST_PIECE_BYTES], pending[WRITE_BYTES];
} shape_file;

static bool has_role(const tensor_spec *spec, const char *start) {
    return strncmp(spec->role, start, strlen(start)) == 0;
}

/* llama-quantize keeps MXFP4 for the experts, where there are any. */
static bool has_experts(const shape_file *f) {
    for (uint32_t i = 0; i < f->model.config.layer_count; i++)
        if (f->model.config.layers[i]->kind == &experts_kind) return true;
    return false;
}

static const quant_traits *type_of(const shape_file *f, const tensor_spec *spec, uint32_t block) {
    if (spec->use != TENSOR_MATRIX && spec->use != TENSOR_EMBEDDING && spec->use != TENSOR_OUTPUT)
        return quant_traits_of(QUANT_F32);
    uint32_t eighth = f->all_layers / 8;
    bool chosen_block = block < eighth || block >= 7 * f->all_layers / 8 || (block - eighth) % 3 == 2;
    bool sensitive = has_role(spec, "attn_v") || has_role(spec, "ffn_down") || has_role(spec, "attn_qkv");
    quant_type type = chosen_block && sensitive ? f->mix->sensitive : f->mix->usual;
    if (spec->use != TENSOR_MATRIX || (type == QUANT_MXFP4 && !spec->experts && has_experts(f))) type = f->mix->head;
    if (spec->inputs % quant_traits_of(type)->block_values) type = type == QUANT_Q4_K ? QUANT_Q5_0 : QUANT_Q8_0;
    return quant_traits_of(spec->inputs % BLOCK_VALUES ? QUANT_F16 : type);
}

/* ---- Weights ---- */

static uint64_t next_random(shape_file *f) {
    return mix_bits(f->random++);
}

static float next_signed(shape_file *f) {
    return (float)(next_random(f) >> 40) * 0x1p-23f - 1;
}

static bool has_minimum(const quant_traits *traits) {
    return traits->type == QUANT_Q2_K || traits->type == QUANT_Q4_K || traits->type == QUANT_Q5_K;
}

/* A minimum centres the codes. */
static void set_scale(const quant_traits *traits, uint8_t *block, float scale) {
    float middle = traits->type == QUANT_Q2_K ? 1.5f : traits->type == QUANT_Q4_K ? 7.5f : 15.5f;
    uint16_t halves[] = {half_from_float(scale), half_from_float(middle * scale)};
    memcpy(block + file_layout_of(traits->type).d, halves, has_minimum(traits) ? sizeof halves : sizeof *halves);
}

/* Any bytes are valid codes. A random sign cancels their lean to the negative. */
static void make_block(shape_file *f, const quant_traits *traits, float spread, uint8_t *block) {
    float values[SUPER_BLOCK_VALUES], squares = 0;
    for (uint32_t i = 0; i < traits->block_bytes; i++) block[i] = (uint8_t)next_random(f);
    if (traits->type == QUANT_MXFP4) { /* its codes spread by about 3 */
        ((block_mxfp4 *)block)->exponent = (uint8_t)(127 + ilogbf(spread / 2));
        return;
    }
    set_scale(traits, block, 1);
    traits->decode(block, values, traits->block_values);
    for (uint32_t i = 0; i < traits->block_values; i++) squares += values[i] * values[i];
    float scale = spread / sqrtf(squares / (float)traits->block_values);
    set_scale(traits, block, !has_minimum(traits) && next_random(f) % 2 ? -scale : scale);
}

static pl_status write_weights(shape_file *f, const quant_traits *traits, size_t count, float mean, float spread,
                               pl_error *error) {
    size_t piece_bytes = quant_row_bytes(traits, MAX(traits->block_values, BLOCK_VALUES));
    for (uint8_t *at = f->stock; at < f->stock + STOCK_PIECES * piece_bytes; at += traits->block_bytes) {
        if (traits->block_values > 1)
            make_block(f, traits, spread, at);
        else
            traits->encode(&(float){mean + sqrtf(3) * spread * next_signed(f)}, at, 1);
    }
    for (size_t left = quant_row_bytes(traits, count), used; left; left -= used) {
        for (used = 0; used < left && used + piece_bytes <= WRITE_BYTES; used += piece_bytes)
            memcpy(f->pending + used, f->stock + next_random(f) % STOCK_PIECES * piece_bytes, piece_bytes);
        used = MIN(used, left);
        TRY(gguf_writer_write(f->writer, f->pending, used, error));
    }
    return PL_OK;
}

/* Random layers add much the same to every token, so a deep model's routers keep choosing the same few experts. To
 * route evenly, the embedding is made this much larger, and drowns what the layers add. The output norm takes the
 * factor out again, with random signs so that a tied head does not just repeat its input. */
enum { EVEN_ROUTING_GAIN = 1000 };

/* Each product keeps the size of its input, and logits spread by about 2. A rate of decay is negative. */
static pl_status visit_tensor(shape_file *f, uint32_t block, const tensor_spec *specs, size_t index, bool is_bias,
                              bool declares, pl_error *error) {
    const tensor_spec *spec = &specs[index];
    fused_place place = fused_place_of(specs, index, true);
    const quant_traits *traits = is_bias ? quant_traits_of(QUANT_F32) : type_of(f, spec, block);
    if (declares) declare_in_gguf(f->writer, spec, block, is_bias, place, traits);
    if (declares || place.first) return PL_OK;
    const tensor_name name = tensor_name_of(GGUF_NAMES, block, spec->role, is_bias);
    f->random = XXH3_64bits_withSeed(name.text, strlen(name.text), f->seed);
    if (spec->inputs && !is_bias) {
        float spread = (spec->use == TENSOR_EMBEDDING ? 2.0f : 1.0f) / sqrtf((float)spec->inputs);
        if (f->routes_evenly && (spec->use == TENSOR_EMBEDDING || spec->use == TENSOR_OUTPUT))
            spread *= EVEN_ROUTING_GAIN;
        return write_weights(f, traits, (size_t)place.total * spec->inputs, 0, spread, error);
    }
    if (f->routes_evenly && has_role(spec, "output_norm"))
        return write_weights(f, traits, place.total, 0, 1.0f / EVEN_ROUTING_GAIN, error);
    bool multiplies = spec->use == TENSOR_NORM || strstr(spec->role, "scale");
    float mean = is_bias ? 0 : multiplies ? 1 : spec->folder_values == VALUES_MINUS_EXP ? -0.2f : 0;
    float spread = has_role(spec, "ffn_gate_inp") ? 1 / sqrtf((float)spec->outputs) : 0.1f;
    return write_weights(f, traits, place.total, mean, spread, error);
}

static pl_status visit_divisors(shape_file *f, bool declares, pl_error *error) {
    for (divisor_kind kind = 0; kind < DIVISOR_KINDS; kind++) {
        uint32_t count = f->model.rope_divisors[kind].count;
        if (!count) continue;
        if (declares)
            gguf_writer_declare(f->writer, divisors_name(kind), quant_traits_of(QUANT_F32), 0, count);
        else
            TRY(gguf_writer_write(f->writer, f->model.rope_divisors[kind].values, count * sizeof(float), error));
    }
    return PL_OK;
}

static pl_status visit_tensors(shape_file *f, bool declares, pl_error *error) {
    const model_config *config = &f->model.config;
    TRY(visit_divisors(f, declares, error));
    for (layer *const *l = config->layers; l < config->layers + config->layer_count; l++) {
        tensor_spec specs[LAYER_MAX_TENSORS];
        layer_list_tensors(*l, config, specs);
        for (size_t i = 0; i < LAYER_MAX_TENSORS; i++) {
            if (!specs[i].role || (specs[i].use == TENSOR_OUTPUT && f->model.tied) || specs[i].is_leftover) continue;
            TRY(visit_tensor(f, (*l)->block, specs, i, false, declares, error));
            if (specs[i].bias == BIAS_REQUIRED) TRY(visit_tensor(f, (*l)->block, specs, i, true, declares, error));
        }
    }
    return PL_OK;
}

/* ---- A made-up vocabulary: three control tokens, the bytes, pairs of letters, and words that no text reaches ---- */

enum { CONTROLS = 3, FIRST_PAIR = CONTROLS + 256, PAIRS = 27 * 26, TEXT_BYTES = 16, NORMAL = 1, CONTROL = 3 };

#define SPACE "\u0120"

/* Byte-level BPE spells the bytes that do not print as the characters from U+0100 on. */
static void spell_byte(uint32_t byte, char *text) {
    uint32_t code = byte <= 32 ? 256 + byte : byte >= 127 && byte <= 160 ? 162 + byte : byte == 173 ? 323 : byte;
    text[utf8proc_encode_char((int32_t)code, (uint8_t *)text)] = '\0';
}

static void spell_pair(uint32_t pair, const char *between, char *text) {
    char letter[] = {(char)('a' + pair / 26 - 1), '\0'};
    snprintf(text, TEXT_BYTES, "%s%s%c", pair < 26 ? SPACE : letter, between, 'a' + pair % 26);
}

static void spell(uint32_t id, uint32_t vocab_size, char *text) {
    static const char *const controls[CONTROLS] = {"<|endoftext|>", "<|im_start|>", "<|im_end|>"};
    if (id < CONTROLS)
        snprintf(text, TEXT_BYTES, "%s", controls[id]);
    else if (id < FIRST_PAIR)
        spell_byte(id - CONTROLS, text);
    else if (id < FIRST_PAIR + PAIRS)
        spell_pair(id - FIRST_PAIR, "", text);
    else if (id < vocab_size)
        snprintf(text, TEXT_BYTES, SPACE "w%ux", id);
    else /* the merges follow the tokens */
        spell_pair(id - vocab_size, " ", text);
}

static pl_status put_vocabulary(gguf_writer *writer, uint32_t size, pl_error *error) {
    char(*texts)[TEXT_BYTES] = mem_alloc(size + PAIRS, sizeof *texts);
    pl_string *strings = mem_alloc(size + PAIRS, sizeof *strings);
    int32_t *types = mem_alloc(size + PAIRS, sizeof *types);
    pl_status status = texts && strings && types ? PL_OK : error_no_memory(error);
    if (status == PL_OK) {
        for (uint32_t id = 0; id < size + PAIRS; id++) {
            spell(id, size, texts[id]);
            strings[id] = (pl_string){texts[id], strlen(texts[id])};
            types[id] = id < CONTROLS ? CONTROL : NORMAL;
        }
        gguf_put_strings(writer, "tokenizer.ggml.tokens", strings, size);
        gguf_put_strings(writer, "tokenizer.ggml.merges", strings + size, PAIRS);
        gguf_put_array(writer, "tokenizer.ggml.token_type", GGUF_I32, types, size);
    }
    mem_free(texts), mem_free(strings), mem_free(types);
    gguf_put_text(writer, "tokenizer.ggml.model", "gpt2");
    gguf_put_text(writer, "tokenizer.ggml.pre", "qwen2");
    gguf_put_u32(writer, "tokenizer.ggml.bos_token_id", 0);
    gguf_put_u32(writer, "tokenizer.ggml.eos_token_id", 2);
    gguf_put_bool(writer, "tokenizer.ggml.add_bos_token", false);
    gguf_put_text(writer, "tokenizer.chat_template",
                  "{% for m in messages %}<|im_start|>{{ m['role'] }}\n{{ m['content'] }}<|im_end|>\n"
                  "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}");
    return status;
}

/* ---- The file ---- */

static pl_status plan(shape_file *f, const shape_options *options, pl_error *error) {
    for (size_t i = 0; i < COUNT_OF(mixes); i++)
        if (strcasecmp(options->type, mixes[i].name) == 0) f->mix = &mixes[i];
    if (!f->mix) return error_set(error, PL_ERR_INVALID, "there is no type named %s", options->type);
    for (size_t i = 0; i < COUNT_OF(shapes) && !f->config; i++)
        if (strcmp(options->shape, shapes[i].name) == 0) f->config = json_loads(shapes[i].config, 0, NULL);
    if (!f->config) return error_set(error, PL_ERR_INVALID, "there is no shape named %s", options->shape);
    json_t *depth = json_object_get(f->config, json_object_get(f->config, "n_layer") ? "n_layer" : "num_hidden_layers");
    f->seed = options->seed, f->all_layers = (uint32_t)json_integer_value(depth);
    f->routes_evenly = options->routes_evenly;
    if (options->layers > f->all_layers)
        return error_set(error, PL_ERR_INVALID, "%s has only %u layers", options->shape, f->all_layers);
    if (options->layers) json_integer_set(depth, options->layers);
    return PL_OK;
}

static pl_status write_file(shape_file *f, const shape_options *options, const char *path, pl_error *error) {
    TRY(plan(f, options, error));
    TRY(gguf_writer_create(&f->writer, error));
    char name[64];
    snprintf(name, sizeof name, "%s shape, random weights", options->shape);
    TRY(describe_from_json(f->config, &(conversion){.writer = f->writer}, &f->model, error));
    gguf_put_text(f->writer, "general.name", name);
    gguf_put_u32(f->writer, "general.file_type", f->mix->file_type);
    gguf_put_u32(f->writer, "general.quantization_version", 2);
    TRY(put_vocabulary(f->writer, f->model.config.vocab_size, error));
    TRY(visit_tensors(f, true, error));
    TRY(gguf_writer_begin(f->writer, path, error));
    TRY(visit_tensors(f, false, error));
    return gguf_writer_finish(f->writer, error);
}

pl_status shape_write(const shape_options *options, const char *path, pl_error *error) {
    shape_file *f = mem_zalloc(1, sizeof *f);
    if (!f) return error_no_memory(error);
    pl_status status = write_file(f, options, path, error);
    gguf_writer_destroy(f->writer);
    model_config_free(&f->model.config);
    json_decref(f->config);
    mem_free(f);
    return status;
}
