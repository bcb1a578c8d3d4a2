#include "support.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/mix.h"

void fuzz_fail(const char *condition, const char *file, int line) {
    fprintf(stderr, "%s:%d: %s does not hold\n", file, line, condition);
    abort();
}

bool fuzz_succeeded(pl_status status, const pl_error *error) {
    REQUIRE(status == PL_OK || (error->status == status && error->message[0]));
    return status == PL_OK;
}

json_t *fuzz_parse(const void *data, size_t size) {
    json_t *value;
    pl_error error = {0};
    return fuzz_succeeded(json_read_text(data, size, JSON_DEFAULT_MAX_DEPTH, &value, &error), &error) ? value : NULL;
}

bool fuzz_is_json(const buf *text) {
    json_error_t why;
    json_t *value = json_loadb(text->data, text->length, JSON_DECODE_ANY | JSON_ALLOW_NUL, &why);
    json_decref(value);
    enum json_error_code code = json_error_code(&why);
    return value || code == json_error_numeric_overflow || code == json_error_null_byte_in_key;
}

/* A new file each time, since a file system may flush one that is truncated and written again. */
void fuzz_write_file(const char *name, const void *data, size_t size, size_t zeros) {
    unlink(name);
    int fd = open(name, O_WRONLY | O_CREAT, 0600);
    REQUIRE(fd >= 0 && write(fd, data, size) == (ssize_t)size && ftruncate(fd, (off_t)(size + zeros)) == 0);
    close(fd);
}

void fuzz_write_member(const json_t *files, const char *name) {
    const json_t *member = json_object_get(files, name);
    if (!member) {
        unlink(name);
        return;
    }
    buf text = {0};
    json_write_value(&text, member);
    fuzz_write_file(name, text.data, text.length, 0);
    buf_free(&text);
}

static void generate(pl_engine *engine, const pl_request_options *options) {
    pl_request *request;
    pl_error error = {0};
    if (!fuzz_succeeded(pl_request_submit(engine, options, &request, &error), &error)) return;
    while (pl_request_next(request, -1)) {
    }
    pl_request_release(request);
}

void fuzz_run_model(const char *path) {
    pl_engine_options options = PL_ENGINE_OPTIONS_INIT;
    options.model = path;
    options.threads = options.max_running = 1;
    options.kv_tokens = 64;
    options.ubatch_size = 8;
    options.draft = "off";
    options.cpu_isa = "scalar";
    options.max_template_steps = options.max_template_bytes = 100000;
    pl_engine *engine;
    pl_error error = {0};
    if (!fuzz_succeeded(pl_engine_create(&options, &engine, &error), &error)) return;
    pl_request_options request = PL_REQUEST_OPTIONS_INIT;
    request.max_tokens = 2;
    request.text = (pl_string){"the \xC3\xA9", 6};
    generate(engine, &request);
    pl_engine_destroy(engine);
}

size_t fuzz_random_below(uint64_t *state, size_t bound) {
    return mix_bits(++*state) % bound;
}
