#include "jinja/jinja.h"

#include "jinja/interpreter.h"

enum { STEPS_PER_INPUT_BYTE = 32, BYTES_PER_INPUT_VALUE = 8 };

static const jinja_limits default_limits = {
    .steps = 100000000, .depth = 1024, .output_bytes = (size_t)256 << 20, .memory_bytes = (size_t)1 << 30};

/* Parsing goes three levels deep for each bracket, and its frames are larger. */
static const jinja_limits compile_limits = {
    .steps = 100000000, .depth = 384, .output_bytes = (size_t)16 << 20, .memory_bytes = (size_t)128 << 20};

struct jinja_template {
    vm heap;
    span source; /* only while compiling */
    const node *statements;
};

static void compile(vm *m, void *context) {
    jinja_template *template = context;
    template->statements = syntax_parse(m, template->source);
}

pl_status jinja_compile(const char *source, size_t length, jinja_template **out, pl_error *error) {
    *out = NULL;
    jinja_template *template = mem_zalloc(1, sizeof *template);
    if (!template) return error_no_memory(error);
    template->heap = (vm){.limits = compile_limits, .compiling = true, .line = 1};
    template->source = (span){.data = length ? source : "", .length = length};
    pl_status status = vm_run(&template->heap, compile, template, error);
    if (status == PL_OK)
        *out = template;
    else
        jinja_destroy(template);
    return status;
}

void jinja_destroy(jinja_template *template) {
    if (!template) return;
    vm_free(&template->heap);
    mem_free(template);
}

typedef struct {
    const jinja_template *template;
    const jinja_input *input;
    jinja_output *output;
    str *recent[64]; /* while importing: short strings, so that every message need not have its own "role" */
} rendering;

static void allow_for_input(vm *m, const rendering *r, size_t bytes) {
    if (!r->input->limits.steps) m->limits.steps += (uint64_t)bytes * STEPS_PER_INPUT_BYTE;
}

static value import_text(vm *m, rendering *r, span text) {
    allow_for_input(m, r, text.length);
    if (!text.length || text.length > 32) return str_view(m, NULL, text);
    str **recent = &r->recent[(text.length * 7 + (unsigned char)text.data[0]) % COUNT_OF(r->recent)];
    if (!*recent || (*recent)->text.user != text.user || !span_equal((*recent)->text, text))
        *recent = str_view(m, NULL, text).string;
    return str_value(*recent);
}

static bool is_trusted(const rendering *r, const json_t *string) {
    for (size_t i = 0; i < json_array_size(r->input->trusted); i++)
        if (json_array_get(r->input->trusted, i) == string) return true;
    return false;
}

static value import(vm *m, rendering *r, const json_t *json);

static dict *import_object(vm *m, rendering *r, const json_t *json) {
    dict *members = dict_create(m);
    json_t *walked = (json_t *)json; /* jansson's iterators only read, but are not const */
    for (void *at = json_object_iter(walked); at; at = json_object_iter_next(walked, at)) {
        value key = import_text(m, r, (span){json_object_iter_key(at), json_object_iter_key_len(at), NULL, true});
        dict_set(m, members, key, import(m, r, json_object_iter_value(at)));
    }
    return members;
}

static list *import_array(vm *m, rendering *r, const json_t *json) {
    list *items = list_create(m);
    for (size_t i = 0; i < json_array_size(json); i++) list_push(m, items, import(m, r, json_array_get(json, i)));
    return items;
}

static value import_joined(vm *m, const rendering *r, const json_t *pieces) {
    str *joined = str_create(m);
    for (size_t i = 1; i < json_array_size(pieces); i++) {
        const json_t *piece = json_array_get(pieces, i);
        pl_string text = json_read_string(json_is_array(piece) ? json_array_get(piece, 0) : piece);
        allow_for_input(m, r, text.length);
        str_append(m, joined, (span){text.data, text.length, NULL, !json_is_array(piece)});
    }
    return str_value(joined);
}

/* Strings are borrowed, not copied. */
static value import(vm *m, rendering *r, const json_t *json) {
    allow_for_input(m, r, BYTES_PER_INPUT_VALUE);
    if (json_is_string(json))
        return import_text(m, r, (span){json_string_value(json), json_string_length(json), NULL, !is_trusted(r, json)});
    if (json_is_integer(json)) return value_int(json_integer_value(json));
    if (json_is_real(json)) return value_float(json_real_value(json));
    if (json_is_long(json)) {
        pl_string text = json_long_text(json);
        allow_for_input(m, r, text.length);
        return value_long(m, (span){.data = text.data, .length = text.length}, json_number_value(json));
    }
    if (json_is_boolean(json)) return value_bool(json_is_true(json));
    if (json_is_null(json)) return VALUE_NONE;
    if (r->input->join_mark && json_array_get(json, 0) == r->input->join_mark) return import_joined(m, r, json);
    vm_enter(m);
    value v = json_is_object(json) ? value_of(KIND_DICT, import_object(m, r, json))
                                   : value_of(KIND_LIST, import_array(m, r, json));
    vm_leave(m);
    return v;
}

/* The first position from `at` whose origin is `user`, or the length. */
static size_t find_origin(span text, size_t at, bool user) {
    const bool *found = at < text.length ? memchr(text.origins + at, user, text.length - at) : NULL;
    return found ? (size_t)(found - text.origins) : text.length;
}

static void export(vm *m, span text, jinja_output *out) {
    size_t count = 0;
    for (size_t at = 0; (at = find_origin(text, at, true)) < text.length; count++) at = find_origin(text, at, false);
    if (count > (m->limits.memory_bytes - m->bytes) / sizeof(text_range))
        vm_fail(m, "the template passed the memory limit of %zu bytes", m->limits.memory_bytes);
    *out = (jinja_output){mem_strndup(text.data, text.length), text.length, mem_alloc(count + 1, sizeof(text_range)),
                          count};
    if (!out->text || !out->user_ranges) vm_abort(m, PL_ERR_MEMORY, "out of memory");
    for (size_t i = 0, at = 0; i < count; i++) {
        size_t start = find_origin(text, at, true);
        at = find_origin(text, start, false);
        out->user_ranges[i] = (text_range){start, at};
    }
}

static void render(vm *m, void *context) {
    rendering *r = context;
    dict *scope = import_object(m, r, r->input->variables);
    m->today = vm_keep(m, dict_get_named(m, scope, "today"));
    m->collect_at = m->bytes + (m->limits.memory_bytes - m->bytes) / 4096;
    str *text = str_create(m);
    interpret_block(m, r->template->statements, scope, text);
    export(m, text->text, r->output);
}

pl_status jinja_render(const jinja_template *template, const jinja_input *input, jinja_output *out, pl_error *error) {
    vm m = {.limits = input->limits, .now = input->now, .line = 1};
    if (!m.limits.steps) m.limits.steps = default_limits.steps;
    if (!m.limits.depth) m.limits.depth = default_limits.depth;
    if (!m.limits.output_bytes) m.limits.output_bytes = default_limits.output_bytes;
    if (!m.limits.memory_bytes) m.limits.memory_bytes = default_limits.memory_bytes;
    *out = (jinja_output){0};
    pl_status status = vm_run(&m, render, &(rendering){.template = template, .input = input, .output = out}, error);
    vm_free(&m);
    if (status != PL_OK) jinja_output_free(out);
    return status;
}

void jinja_output_free(jinja_output *output) {
    mem_free(output->text);
    mem_free(output->user_ranges);
    *output = (jinja_output){0};
}
