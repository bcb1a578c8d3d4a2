/* tokenizer_probe MODEL             answers a JSON array of requests on stdin with one line of JSON each
 * tokenizer_probe MODEL GGUF SIZE   writes a vocabulary-only GGUF, padded to SIZE tokens
 *
 * A request is {"text", "flags", "user": [[start, end]], "max_tokens"} to encode, or {"ids", "flags"} to decode. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "base/mem.h"
#include "format/gguf.h"
#include "tokenizer/tokenizer.h"

static size_t number_in(const json_t *request, const char *key) {
    return (size_t)json_integer_value(json_object_get(request, key));
}

static void encode(const tokenizer *t, const json_t *request, buf *out) {
    const json_t *text = json_object_get(request, "text"), *user = json_object_get(request, "user");
    text_range ranges[16];
    encode_options options = {.flags = (unsigned)number_in(request, "flags"),
                              .user_ranges = ranges,
                              .user_range_count = MIN(json_array_size(user), COUNT_OF(ranges)),
                              .max_tokens = number_in(request, "max_tokens")};
    for (size_t i = 0; i < options.user_range_count; i++) {
        ranges[i].start = (size_t)json_integer_value(json_array_get(json_array_get(user, i), 0));
        ranges[i].end = (size_t)json_integer_value(json_array_get(json_array_get(user, i), 1));
    }
    pl_token *tokens;
    size_t count;
    pl_status status =
        tokenizer_encode(t, json_string_value(text), json_string_length(text), &options, &tokens, &count, NULL);
    if (status != PL_OK) {
        buf_printf(out, "{\"status\": %d, \"at_least\": %zu}", status, count);
        return;
    }
    buf_putc(out, '[');
    for (size_t i = 0; i < count; i++) buf_printf(out, "%s%d", i ? "," : "", tokens[i]);
    buf_putc(out, ']');
    mem_free(tokens);
}

static void decode(const tokenizer *t, const json_t *request, buf *out) {
    const json_t *ids = json_object_get(request, "ids");
    token_decoder decoder = token_decoder_start(t, (unsigned)number_in(request, "flags"));
    buf text = {0};
    for (size_t i = 0; i < json_array_size(ids); i++)
        token_decoder_push(&decoder, (pl_token)json_integer_value(json_array_get(ids, i)), &text);
    token_decoder_finish(&decoder, &text);
    json_write_string(out, buf_text(&text), text.length);
    buf_free(&text);
}

static pl_status answer(const tokenizer *t, pl_error *error) {
    buf text = {0};
    json_t *requests = NULL;
    pl_status status = file_read_fd(STDIN_FILENO, "stdin", (size_t)1 << 30, &text, error);
    if (status == PL_OK) status = json_read_text(text.data, text.length, JSON_DEFAULT_MAX_DEPTH, &requests, error);
    for (size_t i = 0; i < json_array_size(requests); i++) {
        const json_t *request = json_array_get(requests, i);
        buf_truncate(&text, 0);
        (json_object_get(request, "ids") ? decode : encode)(t, request, &text);
        puts(buf_text(&text));
    }
    json_decref(requests);
    buf_free(&text);
    return status;
}

static pl_status write_gguf(const tokenizer *t, const char *path, uint32_t size, pl_error *error) {
    gguf_writer *writer;
    TRY(gguf_writer_create(&writer, error));
    gguf_put_text(writer, "general.architecture", "llama");
    pl_status status = tokenizer_write_gguf(t, size, writer, error);
    if (status == PL_OK) status = gguf_writer_begin(writer, path, error);
    if (status == PL_OK) status = gguf_writer_finish(writer, error);
    gguf_writer_destroy(writer);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 2 && argc != 4) return 2;
    pl_error error;
    tokenizer *t;
    pl_status status = tokenizer_open(argv[1], &t, &error);
    if (status == PL_OK)
        status = argc == 2 ? answer(t, &error) : write_gguf(t, argv[2], (uint32_t)strtoul(argv[3], NULL, 10), &error);
    tokenizer_destroy(t);
    if (status != PL_OK) fprintf(stderr, "%s\n", error.message);
    return status != PL_OK;
}
