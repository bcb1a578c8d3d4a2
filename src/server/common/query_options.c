/* Reads the fields of a request's body that the table in options/request.def lists. Numbers and switches are read from
 * their rows alone. Lists, the seed and the limits on a reply's length have rules of their own, which are here too. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "base/random.h"
#include "options/request.h"
#include "server/common/query.h"

/* ---- Numbers and switches ---- */

/* The field's value, or `absent` if it is missing or wrong. */
static double read_value(const fields *f, const option_spec *option, const char *name, double absent) {
    if (!json_read_member(f->object, name)) return absent;
    if (option->type == OPTION_BOOL) return fields_bool(f, name, absent != 0);
    double min = option_takes_minus_one(option) ? -1 : option->small_is_default ? 0 : option->min;
    double max = option->large_is_off ? FLT_MAX : option_max(option);
    double written = option_is_real(option)
                         ? fields_number(f, name, min, max, 0)
                         : (double)fields_integer(f, name, (int64_t)min, (int64_t)MIN(max, 0x1p53), 0);
    if (f->refusal->status || (option->small_is_default && written < option->min)) return absent;
    return option->large_is_off && written > option->max ? option->off : option_from_written(option, written);
}

/* An option may come under several of its names, if they agree. */
static void read_plain_option(pl_request_options *options, const fields *f, const option_spec *option) {
    const char *first = NULL, *name;
    for (size_t i = 0; (name = option_json_name(option, i)); i++) {
        if (!json_read_member(f->object, name)) continue;
        double before = option_get(option, options);
        option_set(option, options, read_value(f, option, name, before));
        if (first && option_get(option, options) != before) refuse_field(f->refusal, name, "contradicts '%s'", first);
        if (!first) first = name;
    }
}

static void read_seed(query *q, const fields *f, const service *s) {
    int64_t seed =
        fields_integer(f, "seed", INT64_MIN, INT64_MAX, s->config->fixed_seed ? (int64_t)q->options.seed : -1);
    q->options.seed = seed == -1 ? random_bits() >> SEED_SPARE_BITS : (uint64_t)seed;
}

/* ---- Where the reply ends ---- */

/* Among OpenAI's and llama-server's names the last one wins, as it does there. The others can only lower the limit. */
static void read_max_tokens(query *q, const fields *f, const service *s) {
    (void)s;
    const option_spec *option = REQUEST_OPTION(max_tokens);
    const char *name;
    bool given = false;
    for (size_t i = 0; (name = option_json_name(option, i)); i++) {
        if (!json_read_member(f->object, name)) continue;
        bool overrides = !given || option->aliases[i - 1].api == API_OPENAI || option->aliases[i - 1].api == API_LLAMA;
        uint64_t asked = (uint64_t)fields_integer(f, name, -1, INT64_MAX, -1);
        q->options.max_tokens = (uint32_t)MIN(asked, overrides ? PL_NO_LIMIT : q->options.max_tokens);
        given = true;
    }
}

/* Of several names the largest counts. The table has max_tokens first, so that has been read. */
static void read_min_tokens(query *q, const fields *f, const service *s) {
    (void)s;
    const char *name;
    for (size_t i = 0; (name = option_json_name(REQUEST_OPTION(min_tokens), i)); i++) {
        uint32_t asked = (uint32_t)fields_integer(f, name, 0, q->options.max_tokens, 0);
        q->options.min_tokens = MAX(q->options.min_tokens, asked);
    }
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
static size_t add_strings(query *q, const fields *f, const option_spec *option, const char *name, json_t *value,
                          pl_string **list, size_t kept) {
    size_t most = (size_t)option->max, most_bytes = option->max_item_bytes;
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
static void read_stops(query *q, const fields *f, const service *s) {
    (void)s;
    const option_spec *option = REQUEST_OPTION(stop);
    const char *name;
    for (size_t i = 0, count = 0; (name = option_json_name(option, i)); i++) {
        json_t *stop = fields_get(f, name, FIELD_STRING | FIELD_ARRAY);
        if (!stop) continue;
        q->options.stop_count = count = add_strings(q, f, option, name, stop, &q->stops, count);
        q->options.stop = q->stops;
    }
}

/* ---- Penalties and biases ---- */

/* Clients that do not use DRY send this field in all sorts of forms, so it is read only while DRY is on. */
static void read_breakers(query *q, const fields *f, const service *s) {
    (void)s;
    const option_spec *option = REQUEST_OPTION(dry_sequence_breakers);
    json_t *breakers = q->options.dry_multiplier != 0 ? fields_get(f, option->name, FIELD_ARRAY) : NULL;
    if (!breakers) return;
    q->options.dry_sequence_breaker_count = add_strings(q, f, option, option->name, breakers, &q->breakers, 0);
    q->options.dry_sequence_breakers = q->breakers;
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

/* ---- The order of the samplers ---- */

/* Lists the names of the samplers that are on, in the order in which they run, and returns how many there are. */
static size_t list_samplers_in_use(pl_request_options options, const pl_engine_info *info, const char **names) {
    request_defaults_apply(&options, info);
    size_t count = 0;
    FOR_EACH_REQUEST_OPTION(option) {
        if (!option->sampler || option_get(option, &options) == option->off) continue;
        if (!count || strcmp(names[count - 1], option->sampler) != 0) names[count++] = option->sampler;
    }
    return count;
}

/* llama-server's clients send the order with every request. It is honoured if it has the samplers that are on in our
 * order. Where it puts the others makes no difference. */
static void check_sampler_order(const query *q, const fields *f, const service *s) {
    const json_t *order = fields_get(f, "samplers", FIELD_ARRAY);
    if (!json_array_size(order)) return;
    const char *ours[REQUEST_OPTION_COUNT];
    size_t count = list_samplers_in_use(q->options, s->info, ours), next = 0;
    bool in_order = true;
    for (size_t i = 0; i < json_array_size(order); i++)
        for (size_t k = 0; k < count; k++)
            if (json_read_equals(json_array_get(order, i), ours[k])) in_order &= k == next++;
    if (in_order && next == count) return;
    buf names = {0};
    for (size_t k = 0; k < count; k++) buf_printf(&names, "%s%s", k ? ", " : "", ours[k]);
    refuse_field(f->refusal, "samplers", "must list the samplers that are on, in this order: %s", buf_text(&names));
    buf_free(&names);
}

void query_read_options(query *q, const fields *f, const service *s) {
    static void (*const own_readers[REQUEST_OPTION_COUNT])(query *, const fields *, const service *) = {
        [REQUEST_OPTION_max_tokens] = read_max_tokens,
        [REQUEST_OPTION_min_tokens] = read_min_tokens,
        [REQUEST_OPTION_stop] = read_stops,
        [REQUEST_OPTION_stop_token_ids] = read_stop_tokens,
        [REQUEST_OPTION_seed] = read_seed,
        [REQUEST_OPTION_logit_bias] = read_logit_bias,
        [REQUEST_OPTION_dry_sequence_breakers] = read_breakers,
    };
    for (size_t i = 0; i < REQUEST_OPTION_COUNT; i++) {
        if (own_readers[i])
            own_readers[i](q, f, s);
        else if (request_option_table[i].on_every_route)
            read_plain_option(&q->options, f, &request_option_table[i]);
    }
    check_sampler_order(q, f, s);
}
