#include "server/common/query.h"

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
    if (json_read_member(f->object, "repetition_penalty") && o->repeat_penalty != (float)repetition_penalty)
        refuse_field(f->refusal, "repetition_penalty", "contradicts 'repeat_penalty'");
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

/* ---- Where the reply ends ---- */

/* Among OpenAI's and llama-server's names the last one wins, as it does there. The others can only lower the limit. */
static uint32_t read_max_tokens(const fields *f, const server_config *config) {
    static const char *const names[] = {"max_tokens",        "max_completion_tokens", "n_predict",
                                        "max_output_tokens", "max_new_tokens",        "num_predict"};
    enum { OVERRIDING = 3 };
    uint32_t limit = config->sampling.max_tokens;
    bool given = false;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!json_read_member(f->object, names[i])) continue;
        uint64_t asked = (uint64_t)fields_integer(f, names[i], -1, INT64_MAX, -1);
        limit = (uint32_t)MIN(asked, given && i >= OVERRIDING ? limit : PL_NO_LIMIT);
        given = true;
    }
    return limit;
}

static uint32_t read_min_tokens(const fields *f, uint32_t max_tokens) {
    int64_t least = fields_integer(f, "min_tokens", 0, max_tokens, 0);
    int64_t least_new = fields_integer(f, "min_new_tokens", 0, max_tokens, 0);
    return (uint32_t)MAX(least, least_new);
}

static void read_stop_tokens(query *q, const fields *f, const service *s) {
    const json_t *ids = fields_get(f, "stop_token_ids", FIELD_ARRAY);
    size_t count = json_array_size(ids);
    if (count > REQUEST_MAX_STOPS)
        refuse_field(f->refusal, "stop_token_ids", "holds more than the limit of %d ids", REQUEST_MAX_STOPS);
    if (!count || f->refusal->status) return;
    q->options.stop_token_ids = q->stop_tokens = mem_alloc(count, sizeof *q->stop_tokens);
    if (!refuse_unless_allocated(f->refusal, q->stop_tokens)) return;
    for (size_t i = 0; i < count; i++) {
        int64_t id;
        if (fields_is_integer(json_array_get(ids, i), 0, (int64_t)s->info->vocab_size - 1, &id))
            q->stop_tokens[q->options.stop_token_id_count++] = (pl_token)id;
        else
            refuse_field(f->refusal, "stop_token_ids", "must hold token ids from 0 to %u", s->info->vocab_size - 1);
    }
}

/* Adds the strings of `value`, which is one or an array, to the `kept` of `*list`, and returns the new number. Empty
 * ones say nothing, and are left out. */
static size_t add_strings(query *q, const fields *f, const char *name, json_t *value, size_t most, size_t most_bytes,
                          pl_string **list, size_t kept) {
    size_t count = json_is_string(value) ? 1 : json_array_size(value);
    if (kept + count > most) refuse_field(f->refusal, name, "holds more than the limit of %zu strings", most);
    if (f->refusal->status) return kept;
    if (!*list) *list = mem_alloc(most, sizeof **list);
    if (!refuse_unless_allocated(f->refusal, *list)) return kept;
    for (size_t i = 0; i < count; i++) {
        json_t *item = json_is_string(value) ? value : json_array_get(value, i);
        if (!json_is_string(item) || json_string_length(item) > most_bytes)
            refuse_field(f->refusal, name, "must hold strings of at most %zu bytes", most_bytes);
        else if (json_string_length(item))
            (*list)[kept++] = query_keep_text(q, item, f->refusal);
    }
    return kept;
}

/* The request's own stop strings replace the server's. */
static void read_stops(query *q, const fields *f) {
    static const char *const names[] = {"stop", "stop_sequences"};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        json_t *stop = fields_get(f, names[i], FIELD_STRING | FIELD_ARRAY);
        if (!stop) continue;
        count = add_strings(q, f, names[i], stop, REQUEST_MAX_STOPS, REQUEST_MAX_STOP_BYTES, &q->stops, count);
        q->options.stop = q->stops;
        q->options.stop_count = count;
    }
}

/* ---- Penalties and biases ---- */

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
        add_strings(q, f, "dry_sequence_breakers", breakers, DRY_MAX_BREAKERS, DRY_MAX_BREAKER_BYTES, &q->breakers, 0);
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

/* ---- Predictions ---- */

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
    query_read_rule(q, f);
    read_prediction(q, f);
    read_sampling(&q->options, f, s->config);
    read_dry(q, f);
    check_sampler_order(f, q->options.dry_multiplier != 0);
    read_stops(q, f);
    read_stop_tokens(q, f, s);
    read_logit_bias(q, f, s);
    q->options.max_tokens = read_max_tokens(f, s->config);
    q->options.min_tokens = read_min_tokens(f, q->options.max_tokens);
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
    mem_free(q->stop_tokens);
    mem_free(q->breakers);
    mem_free(q->biases);
    buf_free(&q->rule);
    buf_free(&q->prediction);
    buf_free(&q->settings);
    json_decref(q->tool_origins);
    json_decref(q->kept);
    *q = (query){0};
}
