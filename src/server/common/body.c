#include "server/common/body.h"

#include "base/mem.h"
#include "base/os.h"
#include "base/text.h"

enum {
    COPY_STEP = 4 << 20,
    COUNTED_PROMPT_BYTES = 1 << 20, /* up to here the engine counts the tokens, and gives the exact number */
};

typedef struct {
    size_t values;
    long depth;
    size_t prompt_bytes; /* at least this many in the messages, or in the longest prompt */
} body_size;

/* Moves `*at` from the opening quote to the closing one. Returns the fewest bytes that the string can stand for. */
static size_t skip_string(const char *text, size_t length, size_t *at) {
    size_t bytes = 0, i = *at + 1;
    for (; i < length && text[i] != '"'; i++, bytes++)
        if (text[i] == '\\') i += i + 1 < length && text[i + 1] == 'u' ? 5 : 1;
    *at = MIN(i, length);
    return bytes;
}

/* Stops at the first limit that is passed. What is not JSON is left for the parser to find. */
static body_size measure(const char *text, size_t length, const service *s) {
    body_size size = {0};
    pl_string string = {0}, key = {0}, top_key = {0};
    char before = 0; /* the last bracket, comma or colon */
    for (size_t at = 0; at < length && size.values <= s->max_json_values && size.depth <= s->config->max_json_depth;
         at++) {
        char c = text[at];
        if (c == '"') {
            size_t start = at + 1, bytes = skip_string(text, length, &at);
            string = (pl_string){text + start, at - start};
            if (text_is(top_key, "prompt") && (size.depth > 1 || before == ':'))
                size.prompt_bytes = MAX(size.prompt_bytes, bytes);
            if (text_is(top_key, "messages") && before == ':' && (text_is(key, "content") || text_is(key, "text")))
                size.prompt_bytes += bytes;
        } else if (c == ':') {
            key = string;
            if (size.depth == 1) top_key = key;
            before = c;
        } else if (c == '[' || c == '{' || c == ',') {
            size.values++;
            size.depth += c != ',';
            before = c;
        } else if (c == ']' || c == '}') {
            size.depth--;
        }
    }
    return size;
}

static void check_limits(body_size size, const service *s, bool generates, refusal *r) {
    if (size.depth > s->config->max_json_depth)
        refuse(r, 400, NULL, "the JSON is nested deeper than the limit of %u (--max-json-depth)",
               s->config->max_json_depth);
    if (size.values > s->max_json_values)
        refuse(r, 400, NULL, "the JSON holds more than the limit of %zu values (--max-json-values)",
               s->max_json_values);
    size_t fewest_tokens = size.prompt_bytes / s->info->longest_token;
    if (generates && size.prompt_bytes > COUNTED_PROMPT_BYTES && fewest_tokens > s->info->context_size)
        refuse(r, 400, "context_length_exceeded",
               "the prompt has at least %zu tokens, but the context holds %u (--ctx-size)", fewest_tokens,
               s->info->context_size);
}

/* The body arrived in small blocks. They go back to the system as they are copied, or it would be resident twice. */
static char *flatten(struct evbuffer *body, size_t length) {
    char *text = mem_alloc(length, 1);
    for (size_t at = 0; text && at < length; at += COPY_STEP) {
        evbuffer_remove(body, text + at, MIN(length - at, COPY_STEP));
        if (length > COPY_STEP) os_heap_trim();
    }
    return text;
}

json_t *body_parse(struct evbuffer *body, const service *s, bool generates, refusal *r) {
    size_t length = evbuffer_get_length(body);
    char *text = flatten(body, length);
    if (!refuse_unless_allocated(r, text)) return NULL;
    check_limits(measure(text, length, s), s, generates, r);
    json_t *root = NULL;
    pl_error error;
    if (!r->status &&
        !refuse_unless_ok(r, json_read_exact(text, length, s->config->max_json_depth, &root, &error), &error))
        r->loggable = SIZE_MAX; /* it gives the position, and quotes nothing */
    mem_free(text);
    if (json_is_object(root)) return root;
    json_decref(root);
    refuse(r, 400, NULL, "the request body must be a JSON object");
    return NULL;
}
