#include "server/query.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "api/request_options.h"
#include "base/mem.h"
#include "base/random.h"

pl_string query_keep_text(query *q, json_t *string, refusal *r) {
    if (!q->kept) q->kept = json_array();
    return refuse_unless_allocated(r, json_array_append(q->kept, string) == 0) ? fields_text(string) : (pl_string){0};
}

/* ---- Sampling ---- */

/* llama-server's samplers and options that have no counterpart here, with the range in which they do nothing. */
static void refuse_foreign_samplers(const fields *f) {
    static const struct {
        const char *name;
        double off_from, off_to;
    } numbers[] = {
        {"mirostat", 0, 0},
        {"typical_p", 1, DBL_MAX},
        {"tfs_z", 1, DBL_MAX},
        {"dynatemp_range", -DBL_MAX, 0},
        {"xtc_probability", -DBL_MAX, 0},
        {"top_n_sigma", -DBL_MAX, 0},
        {"adaptive_target", -DBL_MAX, -DBL_MIN},
        {"min_keep", 0, 1},
        {"min_tokens", 0, 0},
        {"n_indent", 0, 0},
        {"t_max_predict_ms", -DBL_MAX, 0},
    };
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        double value = fields_number(f, numbers[i].name, -DBL_MAX, DBL_MAX, numbers[i].off_from);
        if (value < numbers[i].off_from || value > numbers[i].off_to) refuse_unsupported(f->refusal, numbers[i].name);
    }
    static const char *const lists[] = {"lora", "image_data", "multimodal_data"};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const json_t *value = fields_get(f, lists[i], FIELD_STRING | FIELD_ARRAY);
        if (json_string_length(value) || json_array_size(value)) refuse_unsupported(f->refusal, lists[i]);
    }
    if (fields_bool(f, "post_sampling_probs", false))
        refuse_field(f->refusal, "post_sampling_probs", "is not supported; logprobs are those of the raw logits");
}

/* llama-server's clients send the order with every request. The samplers not named here are off, or refused above. */
static void check_sampler_order(const fields *f, bool with_dry) {
    static const char *const ours[] = {"penalties", "dry", "top_k", "top_p", "min_p", "temperature"};
    enum { DRY = 1 };
    const json_t *order = fields_get(f, "samplers", FIELD_ARRAY);
    size_t next = 0;
    bool in_order = true;
    for (size_t i = 0; i < json_array_size(order); i++)
        for (size_t k = 0; k < COUNT_OF(ours); k++) {
            if (!json_read_equals(json_array_get(order, i), ours[k]) || (k == DRY && !with_dry)) continue;
            in_order &= k == next++;
            next += next == DRY && !with_dry;
        }
    if (json_array_size(order) && !(in_order && next == COUNT_OF(ours)))
        refuse_field(f->refusal, "samplers",
                     "must list penalties, %stop_k, top_p, min_p and temperature, in that order",
                     with_dry ? "dry, " : "");
}

static void read_sampling(pl_request_options *o, const fields *f, const server_config *config) {
    o->temperature = (float)fields_number(f, "temperature", 0, 1000, o->temperature);
    o->top_p = (float)fields_number(f, "top_p", 0, 1, o->top_p);
    o->min_p = (float)fields_number(f, "min_p", 0, 1, o->min_p);
    o->presence_penalty = (float)fields_number(f, "presence_penalty", -2, 2, o->presence_penalty);
    o->frequency_penalty = (float)fields_number(f, "frequency_penalty", -2, 2, o->frequency_penalty);
    double repetition_penalty = fields_number(f, "repetition_penalty", 0.001, 1000, o->repeat_penalty);
    o->repeat_penalty = (float)fields_number(f, "repeat_penalty", 0.001, 1000, repetition_penalty);
    o->repeat_last_n = (uint32_t)fields_integer(f, "repeat_last_n", -1, INT32_MAX, o->repeat_last_n);
    o->ignore_eos = fields_bool(f, "ignore_eos", o->ignore_eos);
    /* To other servers -1 is "off"; to the library it is the model's default. */
    if (json_read_member(f->object, "top_k")) {
        int64_t top_k = fields_integer(f, "top_k", -1, INT32_MAX, 0);
        o->top_k = (int32_t)MAX(top_k, 0);
    }
    int64_t seed = fields_integer(f, "seed", INT64_MIN, INT64_MAX, config->fixed_seed ? (int64_t)o->seed : -1);
    o->seed = seed == -1 ? random_bits() >> SEED_SPARE_BITS : (uint64_t)seed;
}

static uint32_t read_max_tokens(const fields *f, const server_config *config) {
    static const char *const names[] = {"max_tokens", "max_completion_tokens", "n_predict"}; /* the last one wins */
    int64_t limit = config->sampling.max_tokens;
    for (size_t i = 0; i < COUNT_OF(names); i++) limit = fields_integer(f, names[i], -1, INT64_MAX, limit);
    return limit < 0 ? PL_NO_LIMIT : (uint32_t)MIN(limit, PL_NO_LIMIT);
}

/* Replaces `*list` by the strings of `value`, which is one or an array, and returns their number. Empty ones say
 * nothing, and are left out. */
static size_t read_strings(query *q, const fields *f, const char *name, json_t *value, size_t most, size_t most_bytes,
                           pl_string **list) {
    size_t count = json_is_string(value) ? 1 : json_array_size(value), kept = 0;
    if (count > most) refuse_field(f->refusal, name, "holds more than the limit of %zu strings", most);
    if (f->refusal->status) return 0;
    mem_free(*list);
    *list = mem_alloc(count, sizeof **list);
    if (!refuse_unless_allocated(f->refusal, *list)) return 0;
    for (size_t i = 0; i < count; i++) {
        json_t *item = json_is_string(value) ? value : json_array_get(value, i);
        if (!json_is_string(item) || json_string_length(item) > most_bytes)
            refuse_field(f->refusal, name, "must hold strings of at most %zu bytes", most_bytes);
        else if (json_string_length(item))
            (*list)[kept++] = query_keep_text(q, item, f->refusal);
    }
    return kept;
}

void query_read_stops(query *q, const fields *f, const char *name) {
    json_t *stop = fields_get(f, name, FIELD_STRING | FIELD_ARRAY);
    if (!stop) return;
    q->options.stop_count = read_strings(q, f, name, stop, REQUEST_MAX_STOPS, REQUEST_MAX_STOP_BYTES, &q->stops);
    q->options.stop = q->stops;
}

static void read_dry(query *q, const fields *f) {
    pl_request_options *o = &q->options;
    o->dry_multiplier = (float)fields_number(f, "dry_multiplier", 0, 1000, o->dry_multiplier);
    /* To llama-server a base below 1 stands for the default, and its clients send 0 when they do not use DRY. */
    double base = fields_number(f, "dry_base", 0, 1000, 0);
    if (base >= 1) o->dry_base = (float)base;
    o->dry_allowed_length = (uint32_t)fields_integer(f, "dry_allowed_length", 0, INT32_MAX, o->dry_allowed_length);
    o->dry_penalty_last_n = (uint32_t)fields_integer(f, "dry_penalty_last_n", -1, INT32_MAX, o->dry_penalty_last_n);
    json_t *breakers = o->dry_multiplier != 0 ? fields_get(f, "dry_sequence_breakers", FIELD_ARRAY) : NULL;
    if (!breakers) return;
    o->dry_sequence_breaker_count =
        read_strings(q, f, "dry_sequence_breakers", breakers, DRY_MAX_BREAKERS, DRY_MAX_BREAKER_BYTES, &q->breakers);
    o->dry_sequence_breakers = q->breakers;
}

static void add_bias(query *q, int64_t token, const json_t *bias, const service *s, refusal *r) {
    if (token < 0 || token >= s->info->vocab_size)
        refuse_field(r, "logit_bias", "must name tokens by id, from 0 to %u", s->info->vocab_size - 1);
    else if (!json_is_false(bias) && !(json_is_number(bias) && fabs(json_number_value(bias)) <= FLT_MAX))
        refuse_field(r, "logit_bias", "must give each token a number, or false to ban it");
    else
        q->biases[q->options.logit_bias_count++] =
            (pl_logit_bias){(pl_token)token, json_is_false(bias) ? -INFINITY : (float)json_number_value(bias)};
}

/* OpenAI's {"id": bias}, or llama-server's [[id, bias]]. */
static void read_logit_bias(query *q, const fields *f, const service *s) {
    json_t *biases = fields_get(f, "logit_bias", FIELD_OBJECT | FIELD_ARRAY), *item;
    size_t count = json_object_size(biases) + json_array_size(biases), index;
    if (!biases) return;
    q->options.logit_bias_count = 0;
    q->options.logit_bias = q->biases = mem_alloc(count, sizeof *q->biases);
    if (!refuse_unless_allocated(f->refusal, q->biases)) return;
    const char *key;
    json_object_foreach(biases, key, item) {
        char *end;
        int64_t token = strtoll(key, &end, 10);
        add_bias(q, end > key && !*end ? token : -1, item, s, f->refusal);
    }
    json_array_foreach(biases, index, item) {
        int64_t token;
        bool paired = json_array_size(item) == 2 && fields_is_integer(json_array_get(item, 0), 0, INT32_MAX, &token);
        add_bias(q, paired ? token : -1, json_array_get(item, 1), s, f->refusal);
    }
}

/* ---- Grammars, schemas and predictions ---- */

/* NULL stands for any object. */
static void set_schema(query *q, const fields *f, const char *name, const json_t *schema) {
    if (q->schema.length) fields_refuse(f, name, "is a second schema; give only one");
    if (schema)
        json_write_value(&q->schema, schema);
    else
        buf_puts(&q->schema, "{\"type\":\"object\"}");
    refuse_unless_allocated(f->refusal, !q->schema.failed);
    q->options.json_schema = (pl_string){q->schema.data, q->schema.length};
    if (q->has_grammar) refuse_field(f->refusal, "grammar", "cannot be given together with a JSON schema");
    q->options.grammar = (pl_string){0}; /* the server's own is only a default */
}

void query_read_format(query *q, const fields *format) {
    if (json_object_size(format->object)) fields_need(format, "type", FIELD_STRING);
    const char *type = fields_word(format, "type", "text json_object json_schema", "text");
    if (strcmp(type, "text") == 0) return;
    fields inner = fields_object(format, "json_schema"); /* where a chat completion has it */
    const fields *holder = inner.object ? &inner : format;
    bool optional = strcmp(type, "json_object") == 0;
    set_schema(q, holder, "schema", (optional ? fields_get : fields_need)(holder, "schema", FIELD_OBJECT | FIELD_BOOL));
}

/* llama-server's clients send an empty grammar for none. */
static void read_grammar(query *q, const fields *f) {
    json_t *grammar_text = fields_get(f, "grammar", FIELD_STRING);
    q->has_grammar = json_string_length(grammar_text) > 0;
    if (q->has_grammar) q->options.grammar = query_keep_text(q, grammar_text, f->refusal);
    if (q->options.grammar.length && fields_bool(f, "grammar_lazy", false))
        refuse_unsupported(f->refusal, "grammar_lazy");
}

static void read_schema(query *q, const fields *f) {
    fields format = fields_object(f, "response_format");
    query_read_format(q, &format);
    const json_t *schema = fields_get(f, "json_schema", FIELD_OBJECT | FIELD_BOOL);
    if (schema) set_schema(q, f, "json_schema", schema);
}

static void read_prediction(query *q, const fields *f) {
    fields prediction = fields_object(f, "prediction"), part;
    if (!prediction.object) return;
    fields_word(&prediction, "type", "content", NULL);
    pl_string text = fields_text(fields_need(&prediction, "content", FIELD_STRING | FIELD_ARRAY));
    buf_append(&q->prediction, text.data, text.length);
    for (size_t i = 0; fields_item(&prediction, "content", i, &part); i++) {
        text = fields_text(fields_need(&part, "text", FIELD_STRING));
        buf_append(&q->prediction, text.data, text.length);
    }
    refuse_unless_allocated(f->refusal, !q->prediction.failed);
    if (q->prediction.length) q->options.prediction = (pl_string){q->prediction.data, q->prediction.length};
}

/* ---- What every dialect has ---- */

void query_read_common(query *q, const fields *f, const service *s) {
    q->options = s->config->sampling;
    refuse_foreign_samplers(f);
    read_grammar(q, f);
    read_schema(q, f);
    read_prediction(q, f);
    read_sampling(&q->options, f, s->config);
    read_dry(q, f);
    check_sampler_order(f, q->options.dry_multiplier != 0);
    query_read_stops(q, f, "stop");
    read_logit_bias(q, f, s);
    q->options.max_tokens = read_max_tokens(f, s->config);
    q->options.cache_prompt = fields_bool(f, "cache_prompt", q->options.cache_prompt);
    json_t *salt = fields_get(f, "cache_salt", FIELD_STRING);
    if (salt) q->options.cache_salt = query_keep_text(q, salt, f->refusal);

    fields_get(f, "model", FIELD_STRING);
    q->n = (uint32_t)fields_integer(f, "n", 1, INT32_MAX, fields_integer(f, "n_cmpl", 1, INT32_MAX, 1));
    q->stream = fields_bool(f, "stream", false);
    fields stream_options = fields_object(f, "stream_options");
    q->include_usage = fields_bool(&stream_options, "include_usage", false);
}

void query_free(query *q) {
    for (size_t i = 0; i < q->prompt_count; i++) query_prompt_free(&q->prompts[i]);
    mem_free(q->prompts);
    mem_free(q->stops);
    mem_free(q->breakers);
    mem_free(q->biases);
    buf_free(&q->schema);
    buf_free(&q->prediction);
    buf_free(&q->settings);
    json_decref(q->tool_origins);
    json_decref(q->kept);
    *q = (query){0};
}
