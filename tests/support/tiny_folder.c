#include "support/tiny_folder.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "base/mem.h"
#include "support/test.h"

enum { WIDTH = 32 };

typedef enum { MODEL, HEAD, HEAD_WITH_SELECTOR } folder_kind;

static FILE *open_in(const tiny_folder *folder, const char *name) {
    char path[sizeof folder->path + 64];
    snprintf(path, sizeof path, "%s/%s", folder->path, name);
    FILE *out = fopen(path, "wb");
    assert_non_null(out);
    return out;
}

void tiny_folder_write(const tiny_folder *folder, const char *name, const char *text) {
    FILE *out = open_in(folder, name);
    fputs(text, out);
    fclose(out);
}

void tiny_folder_write_tokenizer(const tiny_folder *folder, const char *const *added, size_t count, size_t controls) {
    FILE *out = open_in(folder, "tokenizer.json");
    fputs("{\"pre_tokenizer\": {\"type\": \"ByteLevel\", \"add_prefix_space\": false, \"use_regex\": true},"
          "\"decoder\": {\"type\": \"ByteLevel\"}, \"added_tokens\": [",
          out);
    for (size_t i = 0; i < count; i++) {
        buf content = {0};
        json_write_string(&content, added[i], strlen(added[i]));
        fprintf(out, "%s{\"id\": %zu, \"content\": %s, \"special\": %s, \"normalized\": false}", i ? "," : "", 256 + i,
                buf_text(&content), i < controls ? "true" : "false");
        buf_free(&content);
    }
    fputs("], \"model\": {\"type\": \"BPE\", \"merges\": [], \"vocab\": {", out);
    for (unsigned byte = 0, stand_in = 256; byte < 256; byte++) {
        bool printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
        fprintf(out, "%s\"\\u%04x\": %u", byte ? "," : "", printable ? byte : stand_in++, byte);
    }
    fputs("}}}", out);
    fclose(out);
}

/* No rows means a vector. */
static void describe_tensor(buf *header, folder_kind kind, const char *name, unsigned rows, size_t *value_count) {
    size_t start = *value_count * sizeof(float);
    *value_count += (size_t)MAX(rows, 1) * WIDTH;
    buf_printf(header, "%s\"%s%s%s\": {\"dtype\": \"F32\", \"shape\": [", start ? "," : "{",
               kind == MODEL ? "model." : "", name, strstr(name, "codebook") ? "" : ".weight");
    if (rows) buf_printf(header, "%u, ", rows);
    buf_printf(header, "%d], \"data_offsets\": [%zu, %zu]}", WIDTH, start, *value_count * sizeof(float));
}

static void describe_head(buf *header, folder_kind kind, size_t *value_count) {
    static const char *const vectors[] = {"hidden_norm", "layers.0.self_attn.q_norm", "layers.0.self_attn.k_norm"};
    for (size_t i = 0; i < COUNT_OF(vectors); i++) describe_tensor(header, kind, vectors[i], 0, value_count);
    describe_tensor(header, kind, "fc", WIDTH, value_count);
    if (kind != HEAD_WITH_SELECTOR) return;
    describe_tensor(header, kind, "candidate_selector.hidden_projection", WIDTH, value_count);
    describe_tensor(header, kind, "candidate_selector.predecessor_codebook", TINY_VOCAB, value_count);
    describe_tensor(header, kind, "candidate_selector.successor_codebook", TINY_VOCAB, value_count);
}

static void write_weights(const tiny_folder *folder, folder_kind kind) {
    static const char *const vectors[] = {"norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"};
    static const char *const matrices[] = {"layers.0.self_attn.q_proj", "layers.0.self_attn.k_proj",
                                           "layers.0.self_attn.v_proj", "layers.0.self_attn.o_proj",
                                           "layers.0.mlp.gate_proj",    "layers.0.mlp.up_proj",
                                           "layers.0.mlp.down_proj"};
    buf header = {0};
    size_t value_count = 0;
    if (kind == MODEL)
        describe_tensor(&header, kind, "embed_tokens", TINY_VOCAB, &value_count);
    else
        describe_head(&header, kind, &value_count);
    for (size_t i = 0; i < COUNT_OF(vectors); i++) describe_tensor(&header, kind, vectors[i], 0, &value_count);
    for (size_t i = 0; i < COUNT_OF(matrices); i++) describe_tensor(&header, kind, matrices[i], WIDTH, &value_count);
    buf_putc(&header, '}');
    FILE *out = open_in(folder, "model.safetensors");
    fwrite(&(uint64_t){header.length}, sizeof(uint64_t), 1, out);
    fputs(buf_text(&header), out);
    for (uint64_t random = 1; value_count; value_count--)
        fwrite(&(float){test_random_float(&random)}, sizeof(float), 1, out);
    fclose(out);
    buf_free(&header);
}

static void write_config(const tiny_folder *folder) {
    FILE *out = open_in(folder, "config.json");
    fprintf(out,
            "{\"model_type\": \"llama\", \"architectures\": [\"LlamaForCausalLM\"], \"num_hidden_layers\": 1,"
            "\"hidden_size\": %d, \"intermediate_size\": %d, \"num_attention_heads\": 1, \"tie_word_embeddings\": true,"
            "\"vocab_size\": %d, \"max_position_embeddings\": %d, \"eos_token_id\": %d}",
            WIDTH, WIDTH, TINY_VOCAB, TINY_CONTEXT, TINY_END);
    fclose(out);
}

tiny_folder tiny_folder_create(void) {
    tiny_folder folder = {P_tmpdir "/paceline-test-XXXXXX"};
    assert_non_null(mkdtemp(folder.path));
    static const char *const added[] = {"<|end|>", "<|turn|>", "<think>", "</think>", "on Fri", " Saturday"};
    tiny_folder_write_tokenizer(&folder, added, COUNT_OF(added), TINY_END_THINK - TINY_END);
    write_config(&folder);
    write_weights(&folder, MODEL);
    return folder;
}

tiny_folder tiny_folder_create_dflash(bool has_selector) {
    tiny_folder folder = {P_tmpdir "/paceline-test-XXXXXX"};
    assert_non_null(mkdtemp(folder.path));
    FILE *out = open_in(&folder, "config.json");
    fprintf(out,
            "{\"model_type\": \"qwen3\", \"num_hidden_layers\": 1, \"hidden_size\": %d, \"intermediate_size\": %d,"
            "\"num_attention_heads\": 1, \"head_dim\": %d, \"vocab_size\": %d, \"num_target_layers\": 1,"
            "\"dflash_config\": {\"block_size\": 6, \"mask_token_id\": 0%s}}",
            WIDTH, WIDTH, WIDTH, TINY_VOCAB, has_selector ? ", \"selector_rank\": 32, \"selector_top_k\": 64" : "");
    fclose(out);
    write_weights(&folder, has_selector ? HEAD_WITH_SELECTOR : HEAD);
    return folder;
}

void tiny_folder_remove(const tiny_folder *folder) {
    DIR *entries = opendir(folder->path);
    if (!entries) return;
    for (struct dirent *entry; (entry = readdir(entries));) unlinkat(dirfd(entries), entry->d_name, 0);
    closedir(entries);
    rmdir(folder->path);
}
