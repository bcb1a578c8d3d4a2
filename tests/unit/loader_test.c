/* Row ranges, threads, and damaged headers, on small models that the test writes. Best run under the sanitizers. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/pool.h"
#include "base/utf8.h"
#include "format/gguf.h"
#include "layers/output.h"
#include "loader/export.h"
#include "loader/source_parts.h"
#include "support/test.h"

typedef struct {
    const char *name;
    uint32_t rows, cols; /* no rows for a vector */
} tensor_plan;

typedef struct {
    const char *config;
    tensor_plan tensors[20];
} model_plan;

static const model_plan llama = {
    "{\"model_type\": \"llama\", \"hidden_size\": 32, \"intermediate_size\": 32, \"num_hidden_layers\": 1, "
    "\"num_attention_heads\": 4, \"num_key_value_heads\": 2, \"vocab_size\": 256, \"tie_word_embeddings\": true, "
    "\"attention_bias\": true, \"eos_token_id\": [1, 2], \"rope_theta\": 500, "
    "\"rope_scaling\": {\"rope_type\": \"yarn\", \"factor\": 4, \"beta_fast\": 16}}",
    {{"embed_tokens.weight", 256, 32},
     {"norm.weight", 0, 32},
     {"layers.0.input_layernorm.weight", 0, 32},
     {"layers.0.post_attention_layernorm.weight", 0, 32},
     {"layers.0.self_attn.q_proj.weight", 32, 32},
     {"layers.0.self_attn.k_proj.weight", 16, 32},
     {"layers.0.self_attn.v_proj.weight", 16, 32},
     {"layers.0.self_attn.o_proj.weight", 32, 32},
     {"layers.0.self_attn.q_proj.bias", 0, 32},
     {"layers.0.self_attn.k_proj.bias", 0, 16},
     {"layers.0.self_attn.v_proj.bias", 0, 16},
     {"layers.0.self_attn.o_proj.bias", 0, 32},
     {"layers.0.mlp.gate_proj.weight", 32, 32},
     {"layers.0.mlp.up_proj.weight", 32, 32},
     {"layers.0.mlp.down_proj.weight", 32, 32}},
};

static const model_plan gpt2 = {
    "{\"model_type\": \"gpt2\", \"n_embd\": 32, \"n_layer\": 1, \"n_head\": 2, \"n_positions\": 8, \"vocab_size\": "
    "256}",
    {{"wte.weight", 256, 32},
     {"wpe.weight", 8, 32},
     {"ln_f.weight", 0, 32},
     {"ln_f.bias", 0, 32},
     {"h.0.ln_1.weight", 0, 32},
     {"h.0.ln_1.bias", 0, 32},
     {"h.0.ln_2.weight", 0, 32},
     {"h.0.ln_2.bias", 0, 32},
     {"h.0.attn.c_attn.weight", 32, 96},
     {"h.0.attn.c_attn.bias", 0, 96},
     {"h.0.attn.c_proj.weight", 32, 32},
     {"h.0.attn.c_proj.bias", 0, 32},
     {"h.0.mlp.c_fc.weight", 32, 128},
     {"h.0.mlp.c_fc.bias", 0, 128},
     {"h.0.mlp.c_proj.weight", 128, 32},
     {"h.0.mlp.c_proj.bias", 0, 32}},
};

static const model_plan *const plans[] = {&llama, &gpt2};

static char folder[] = "/tmp/paceline-loader-XXXXXX";
static char gguf[PATH_MAX], safetensors[PATH_MAX], config[PATH_MAX], tokenizer_json[PATH_MAX];
static pl_error error;

static int make_folder(void **state) {
    (void)state;
    return !mkdtemp(folder) || file_join(folder, "model.gguf", gguf, NULL) ||
           file_join(folder, "model.safetensors", safetensors, NULL) ||
           file_join(folder, "config.json", config, NULL) || file_join(folder, "tokenizer.json", tokenizer_json, NULL);
}

static int remove_folder(void **state) {
    (void)state;
    const char *const files[] = {gguf, safetensors, config, tokenizer_json};
    for (size_t i = 0; i < COUNT_OF(files); i++) unlink(files[i]);
    return rmdir(folder);
}

/* Empties `content`. */
static void write_file(const char *path, buf *content) {
    FILE *stream = fopen(path, "wb");
    assert_non_null(stream);
    assert_int_equal(fwrite(content->data, 1, content->length, stream), content->length);
    assert_int_equal(fclose(stream), 0);
    buf_free(content);
}

static void write_tokenizer(void) {
    buf text = {0};
    buf_puts(&text, "{\"pre_tokenizer\": {\"type\": \"ByteLevel\"}, \"decoder\": {\"type\": \"ByteLevel\"}, "
                    "\"model\": {\"type\": \"BPE\", \"merges\": [], \"vocab\": {");
    for (unsigned byte = 0, spare = 256; byte < 256; byte++) {
        bool printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
        buf_printf(&text, "\"\\u%04x\": %u%s", printable ? byte : spare++, byte, byte < 255 ? ", " : "}}}");
    }
    write_file(tokenizer_json, &text);
}

static void write_weights(const model_plan *plan) {
    buf header = {0}, data = {0}, whole = {0};
    uint64_t seed = 1;
    for (const tensor_plan *t = plan->tensors; t->name; t++) {
        size_t start = data.length;
        for (uint32_t i = 0; i < MAX(t->rows, 1) * t->cols; i++)
            buf_append(&data, &(float){test_random_float(&seed)}, sizeof(float));
        buf_printf(&header, "%c\"%s\":{\"dtype\":\"F32\",\"shape\":[", start ? ',' : '{', t->name);
        if (t->rows) buf_printf(&header, "%u,", t->rows);
        buf_printf(&header, "%u],\"data_offsets\":[%zu,%zu]}", t->cols, start, data.length);
    }
    buf_putc(&header, '}');
    buf_append(&whole, &(uint64_t){header.length}, sizeof(uint64_t));
    buf_append(&whole, header.data, header.length);
    buf_append(&whole, data.data, data.length);
    write_file(safetensors, &whole);
    buf_free(&header);
    buf_free(&data);
}

static model_source *open_source(const char *path, const char *quant) {
    model_source *source;
    assert_ok(source_open(path, &(source_options){.quant = quant}, &source, &error), &error);
    return source;
}

/* The folder, and the GGUF made from it. */
static void write_model(const model_plan *plan, const char *quant) {
    buf text = {0};
    buf_puts(&text, plan->config);
    write_file(config, &text);
    write_tokenizer();
    write_weights(plan);
    model_source *source = open_source(folder, quant);
    assert_ok(source_export(source, gguf, NULL, &error), &error);
    source_close(source);
}

static size_t bytes_of(const weight_tensor *tensor, uint32_t rows) {
    return rows * quant_row_bytes(tensor->traits, tensor->cols);
}

typedef struct {
    const weight_tensor *tensor;
    uint32_t step;
    char *out;
} read_job;

static void read_step(void *context, uint32_t task, uint32_t thread) {
    (void)thread;
    const read_job *job = context;
    uint32_t first = task * job->step, count = MIN(job->step, job->tensor->rows - first);
    job->tensor->read(job->tensor, first, count, job->out + bytes_of(job->tensor, first), NULL);
}

static void assert_steps_give(pool *threads, const weight_tensor *tensor, const void *wanted) {
    size_t bytes = bytes_of(tensor, tensor->rows);
    for (uint32_t step = 1; step < 20; step += 2) {
        read_job job = {tensor, step, mem_zalloc(bytes, 1)};
        pool_for(threads, (uint32_t)ceil_div(tensor->rows, step), read_step, &job);
        assert_memory_equal(job.out, wanted, bytes);
        mem_free(job.out);
    }
}

static void assert_same_config(const model_config *a, const model_config *b) {
    const model_summary summaries[] = {model_config_summary(a), model_config_summary(b)};
    assert_memory_equal(&summaries[0], &summaries[1], sizeof *summaries);
    assert_memory_equal(a->ropes, b->ropes, sizeof a->ropes);
    assert_int_equal(a->trained_context, b->trained_context);
    assert_int_equal(a->layer_count, b->layer_count);
    for (uint32_t i = 0; i < a->layer_count; i++) {
        assert_ptr_equal(a->layers[i]->kind, b->layers[i]->kind);
        assert_true(a->layers[i]->norm.epsilon == b->layers[i]->norm.epsilon);
    }
}

static void any_row_range_of_a_folder_or_its_gguf_gives_the_same_bytes(void **state) {
    (void)state;
    pool *threads;
    assert_ok(pool_create(3, &threads, &error), &error);
    for (size_t i = 0; i < 2 * COUNT_OF(plans); i++) {
        const char *quant = i % 2 ? "q4_0" : "f32";
        write_model(plans[i / 2], quant);
        model_source *a = open_source(folder, quant), *b = open_source(gguf, NULL);
        assert_same_config(source_config(a), source_config(b));
        assert_int_equal(a->binding.view_count, b->binding.view_count);
        for (size_t v = 0; v < a->binding.view_count; v++) {
            const weight_tensor *tensor = &a->binding.views[v].tensor;
            void *whole = mem_alloc(bytes_of(tensor, tensor->rows), 1);
            assert_fails(tensor->read(tensor, 1, tensor->rows, whole, &error), &error, PL_ERR_INVALID, "no such rows");
            assert_ok(tensor->read(tensor, 0, tensor->rows, whole, &error), &error);
            assert_steps_give(threads, tensor, whole);
            assert_steps_give(threads, &b->binding.views[v].tensor, whole);
            mem_free(whole);
        }
        source_close(a);
        source_close(b);
    }
    pool_destroy(threads);
}

static pl_status open_and_read(const char *path) {
    model_source *source;
    TRY(source_open(path, NULL, &source, &error));
    pl_status status = PL_OK;
    for (size_t v = 0; status == PL_OK && v < source->binding.view_count; v++) {
        const weight_tensor *tensor = &source->binding.views[v].tensor;
        void *rows = mem_alloc(bytes_of(tensor, tensor->rows), 1);
        status = tensor->read(tensor, 0, tensor->rows, rows, &error);
        mem_free(rows);
    }
    source_close(source);
    return status;
}

static void damage(char *bytes, size_t length, uint64_t *seed) {
    static const uint64_t edges[] = {0,          1,          9,          255,       INT32_MAX,
                                     UINT32_MAX, 1ull << 32, 1ull << 61, INT64_MAX, UINT64_MAX};
    size_t at = test_random_below(seed, (uint32_t)length), width = 4u << test_random_below(seed, 2);
    uint32_t kind = test_random_below(seed, 3);
    if (kind == 0) bytes[at] = (char)(bytes[at] ^ 1 << test_random_below(seed, 8));
    if (kind == 1) bytes[at] = (char)('0' + test_random_below(seed, 10));
    if (kind == 2) memcpy(bytes + at, &edges[test_random_below(seed, COUNT_OF(edges))], MIN(width, length - at));
}

/* Damages the first `length` bytes of `path` in many ways, and opens `model` after each. */
static void assert_survives_damage(const char *model, const char *path, size_t length, int rounds) {
    int fd = open(path, O_RDWR | O_CLOEXEC), refused = 0;
    char *original = mem_alloc(length, 1), *changed = mem_alloc(length, 1);
    assert_int_equal(pread(fd, original, length, 0), length);
    uint64_t seed = length;
    for (int round = 0; round < rounds; round++) {
        memcpy(changed, original, length);
        for (int i = 0; i <= round % 2; i++) damage(changed, length, &seed);
        assert_int_equal(pwrite(fd, changed, length, 0), length);
        pl_status status = open_and_read(model);
        if (status == PL_OK) continue;
        refused++;
        assert_int_not_equal(status, PL_ERR_MEMORY);
        assert_int_equal(error.status, status);
        assert_true(utf8_is_valid(error.message, strlen(error.message)) && !strchr(error.message, '\n'));
        if (!strstr(error.message, folder)) fail_msg("no file is named in: %s", error.message);
    }
    assert_in_range(refused, rounds / 2, rounds);
    assert_int_equal(pwrite(fd, original, length, 0), length);
    assert_ok(open_and_read(model), &error);
    close(fd);
    mem_free(original);
    mem_free(changed);
}

static size_t header_length(const char *model) {
    model_source *source = open_source(model, NULL);
    size_t length = source->binding.views[0].stored->offset;
    source_close(source);
    return length;
}

static void damaged_headers_are_refused_or_harmless(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(plans); i++) {
        write_model(plans[i], NULL);
        assert_survives_damage(gguf, gguf, header_length(gguf), 4000);
        assert_survives_damage(folder, safetensors, header_length(folder), 1000);
        assert_survives_damage(folder, config, strlen(plans[i]->config), 1000);
    }
}

static void a_gguf_cut_anywhere_is_refused_at_open(void **state) {
    (void)state;
    write_model(&llama, "f32");
    model_source *source = open_source(gguf, NULL);
    size_t size = source->binding.views[0].stored->file->size;
    source_close(source);
    for (size_t length = size - 1; length > 100; length -= 37) {
        assert_int_equal(truncate(gguf, (off_t)length), 0);
        assert_fails(source_open(gguf, NULL, &source, &error), &error, PL_ERR_FORMAT, "cut short");
    }
}

static const weight_tensor *output_norm_of(const model_source *source) {
    return source_tensors(source)[source_config(source)->layer_count - 1].at[OUTPUT_NORM].weight;
}

static void a_file_that_shrinks_while_open_is_an_error(void **state) {
    (void)state;
    write_model(&llama, NULL);
    model_source *source = open_source(gguf, NULL);
    assert_int_equal(truncate(gguf, 100), 0);
    const weight_tensor *norm = output_norm_of(source);
    float values[32];
    assert_fails(norm->read(norm, 0, 1, values, &error), &error, PL_ERR_FORMAT, "cut short");
    source_close(source);
}

/* The disk cache hashes the files and the model loads them in separate reads, which must see one version. */
static void a_file_that_is_written_to_while_open_is_an_error(void **state) {
    (void)state;
    for (int restores_time = 0; restores_time < 2; restores_time++) {
        write_model(&llama, NULL);
        model_source *source = open_source(gguf, NULL);
        const file *f = source->binding.views[0].stored->file;
        int fd = open(gguf, O_WRONLY);
        for (struct stat now = f->opened; memcmp(&now.st_ctim, &f->opened.st_ctim, sizeof now.st_ctim) == 0;) {
            assert_int_equal(pwrite(fd, "x", 1, (off_t)f->size - 1), 1); /* until the file system's clock has moved */
            assert_int_equal(fstat(fd, &now), 0);
        }
        if (restores_time) assert_int_equal(futimens(fd, (struct timespec[]){f->opened.st_atim, f->opened.st_mtim}), 0);
        close(fd);
        const weight_tensor *norm = output_norm_of(source);
        float values[32];
        assert_fails(norm->read(norm, 0, 1, values, &error), &error, PL_ERR_IO, "changed while it was being read");
        source_close(source);
    }
}

static void an_unfinished_gguf_never_appears(void **state) {
    (void)state;
    const float values[3] = {0};
    gguf_writer *writer;
    unlink(gguf);
    assert_ok(gguf_writer_create(&writer, &error), &error);
    gguf_writer_declare(writer, "vector", quant_traits_of(QUANT_F32), 0, 3);
    assert_ok(gguf_writer_begin(writer, gguf, &error), &error);
    assert_ok(gguf_writer_write(writer, values, 8, &error), &error);
    assert_fails(gguf_writer_finish(writer, &error), &error, PL_ERR_INVALID, "less");
    assert_fails(gguf_writer_write(writer, values, 8, &error), &error, PL_ERR_INVALID, "more");
    gguf_writer_destroy(writer);
    assert_false(file_exists(gguf));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_row_range_of_a_folder_or_its_gguf_gives_the_same_bytes),
        cmocka_unit_test(damaged_headers_are_refused_or_harmless),
        cmocka_unit_test(a_gguf_cut_anywhere_is_refused_at_open),
        cmocka_unit_test(a_file_that_shrinks_while_open_is_an_error),
        cmocka_unit_test(a_file_that_is_written_to_while_open_is_an_error),
        cmocka_unit_test(an_unfinished_gguf_never_appears),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
