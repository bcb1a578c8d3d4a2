#include "api/request_options.h"

#include <math.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/utf8.h"

/* Far past any use, and small enough that no logit overflows. */
static const float LARGE = 1e6f;

static pl_status check_range(const char *name, float value, float least, float most, pl_error *error) {
    if (value >= least && value <= most) return PL_OK;
    return error_set(error, PL_ERR_INVALID, "%s must be from %g to %g, not %g", name, least, most, value);
}

static pl_status check_array(const char *name, const void *items, size_t count, pl_error *error) {
    return items || !count ? PL_OK : error_set(error, PL_ERR_INVALID, "%s is NULL, but its length is %zu", name, count);
}

static pl_status check_prompt_fields(const pl_request_options *o, pl_error *error) {
    TRY(check_array("chat", o->chat.data, o->chat.length, error));
    TRY(check_array("text", o->text.data, o->text.length, error));
    TRY(check_array("tokens", o->tokens, o->token_count, error));
    if (!!o->chat.data + !!o->text.data + !!o->tokens + !!o->sibling == 1) return PL_OK;
    return error_set(error, PL_ERR_INVALID, "set exactly one of chat, text, tokens and sibling");
}

static pl_status check_token(const char *name, pl_token token, uint32_t vocab_size, pl_error *error) {
    if ((uint32_t)token < vocab_size) return PL_OK;
    return error_set(error, PL_ERR_INVALID, "%s holds token %d, but the model's ids run from 0 to %u", name, token,
                     vocab_size - 1);
}

static pl_status check_bias(const pl_request_options *o, uint32_t vocab_size, pl_error *error) {
    TRY(check_array("logit_bias", o->logit_bias, o->logit_bias_count, error));
    if (o->logit_bias_count > vocab_size)
        return error_set(error, PL_ERR_INVALID, "logit_bias has %zu entries, but the model has %u tokens",
                         o->logit_bias_count, vocab_size);
    for (size_t i = 0; i < o->logit_bias_count; i++) {
        pl_logit_bias entry = o->logit_bias[i];
        TRY(check_token("logit_bias", entry.token, vocab_size, error));
        TRY(check_range("logit_bias", entry.bias, -INFINITY, LARGE, error));
    }
    return PL_OK;
}

static pl_status check_strings(const char *name, const pl_string *strings, size_t count, size_t most, size_t most_bytes,
                               pl_error *error) {
    TRY(check_array(name, strings, count, error));
    if (count > most)
        return error_set(error, PL_ERR_INVALID, "%s has %zu strings; the limit is %zu", name, count, most);
    for (size_t i = 0; i < count; i++) {
        pl_string text = strings[i];
        if (!text.data || !text.length || text.length > most_bytes)
            return error_set(error, PL_ERR_INVALID, "%s[%zu] must have 1 to %zu bytes", name, i, most_bytes);
        if (!utf8_is_valid(text.data, text.length))
            return error_set(error, PL_ERR_INVALID, "%s[%zu] is not UTF-8", name, i);
    }
    return PL_OK;
}

static pl_status check_ending(const pl_request_options *o, uint32_t vocab_size, pl_error *error) {
    TRY(check_strings("stop", o->stop, o->stop_count, REQUEST_MAX_STOPS, REQUEST_MAX_STOP_BYTES, error));
    TRY(check_array("stop_token_ids", o->stop_token_ids, o->stop_token_id_count, error));
    if (o->stop_token_id_count > REQUEST_MAX_STOPS)
        return error_set(error, PL_ERR_INVALID, "stop_token_ids has %zu ids; the limit is %d", o->stop_token_id_count,
                         REQUEST_MAX_STOPS);
    for (size_t i = 0; i < o->stop_token_id_count; i++)
        TRY(check_token("stop_token_ids", o->stop_token_ids[i], vocab_size, error));
    if (o->min_tokens <= o->max_tokens) return PL_OK;
    return error_set(error, PL_ERR_INVALID, "min_tokens is %u, but max_tokens is only %u", o->min_tokens,
                     o->max_tokens);
}

static pl_status check_content_rule(const pl_request_options *o, pl_error *error) {
    TRY(check_array("json_schema", o->json_schema.data, o->json_schema.length, error));
    TRY(check_array("grammar", o->grammar.data, o->grammar.length, error));
    TRY(check_array("regex", o->regex.data, o->regex.length, error));
    if (o->grammar.length && o->json_schema.data)
        return error_set(error, PL_ERR_INVALID, "grammar cannot be given together with json_schema");
    if (o->regex.length && (o->grammar.length || o->json_schema.data))
        return error_set(error, PL_ERR_INVALID, "regex cannot be given together with grammar or json_schema");
    return PL_OK;
}

static pl_status check_top_logprobs(const pl_request_options *o, pl_error *error) {
    if (o->top_logprobs > REQUEST_MAX_TOP_LOGPROBS)
        return error_set(error, PL_ERR_INVALID, "top_logprobs must be at most %d, not %u", REQUEST_MAX_TOP_LOGPROBS,
                         o->top_logprobs);
    if (o->top_logprobs && !o->logprobs && !o->prompt_logprobs)
        return error_set(error, PL_ERR_INVALID, "top_logprobs needs logprobs");
    return PL_OK;
}

static pl_status resolve(const char *name, float given, float model, float least, float most, float *out,
                         pl_error *error) {
    *out = given == PL_MODEL_DEFAULT ? model : given;
    return check_range(name, *out, least, most, error);
}

static pl_status resolve_sampling(const pl_request_options *o, const pl_engine_info *info, sample_params *p,
                                  pl_error *error) {
    if (o->top_k < PL_MODEL_DEFAULT)
        return error_set(error, PL_ERR_INVALID, "top_k must be 0 or more, not %d", o->top_k);
    *p = (sample_params){
        .seed = o->seed,
        .top_k = (uint32_t)(o->top_k == PL_MODEL_DEFAULT ? info->top_k : o->top_k),
        .repeat_last_n = o->repeat_last_n,
        .presence_penalty = o->presence_penalty,
        .frequency_penalty = o->frequency_penalty,
        .bias = o->logit_bias,
        .bias_count = o->logit_bias_count,
    };
    TRY(resolve("temperature", o->temperature, info->temperature, 0, LARGE, &p->temperature, error));
    TRY(resolve("top_p", o->top_p, info->top_p, 0, 1, &p->top_p, error));
    TRY(resolve("min_p", o->min_p, info->min_p, 0, 1, &p->min_p, error));
    TRY(resolve("repeat_penalty", o->repeat_penalty, info->repeat_penalty, 1 / LARGE, LARGE, &p->repeat_penalty,
                error));
    TRY(check_range("presence_penalty", o->presence_penalty, -LARGE, LARGE, error));
    TRY(check_range("frequency_penalty", o->frequency_penalty, -LARGE, LARGE, error));
    return check_bias(o, info->vocab_size, error);
}

static pl_status resolve_dry(const pl_request_options *o, dry_settings *dry, pl_error *error) {
    static const pl_string usual_breakers[] = {{"\n", 1}, {":", 1}, {"\"", 1}, {"*", 1}};
    *dry = (dry_settings){
        .multiplier = o->dry_multiplier,
        .base = o->dry_base,
        .allowed_length = o->dry_allowed_length,
        .last_n = o->dry_penalty_last_n,
        .breakers = o->dry_sequence_breakers ? o->dry_sequence_breakers : usual_breakers,
        .breaker_count = o->dry_sequence_breakers ? o->dry_sequence_breaker_count : COUNT_OF(usual_breakers),
    };
    TRY(check_range("dry_multiplier", dry->multiplier, 0, LARGE, error));
    if (dry_is_on(dry)) TRY(check_range("dry_base", dry->base, 1, LARGE, error));
    return check_strings("dry_sequence_breakers", o->dry_sequence_breakers, o->dry_sequence_breaker_count,
                         DRY_MAX_BREAKERS, DRY_MAX_BREAKER_BYTES, error);
}

pl_status request_options_resolve(const pl_request_options *o, const pl_engine_info *info, request_spec *spec,
                                  pl_error *error) {
    int64_t now_us = clock_now_us();
    if (o->t_entry_us < 0 || o->t_entry_us > now_us)
        return error_set(error, PL_ERR_INVALID,
                         "t_entry_us must be a past reading of CLOCK_MONOTONIC, in microseconds");
    TRY(check_prompt_fields(o, error));
    TRY(check_content_rule(o, error));
    TRY(check_array("prediction", o->prediction.data, o->prediction.length, error));
    TRY(check_ending(o, info->vocab_size, error));
    TRY(check_top_logprobs(o, error));
    TRY(check_array("cache_salt", o->cache_salt.data, o->cache_salt.length, error));
    *spec = (request_spec){
        .ignore_eos = o->ignore_eos,
        .stops = o->stop,
        .stop_count = (uint32_t)o->stop_count,
        .stop_tokens = o->stop_token_ids,
        .stop_token_count = (uint32_t)o->stop_token_id_count,
        .min_tokens = o->min_tokens,
        .logprobs = o->logprobs,
        .prompt_logprobs = o->prompt_logprobs,
        .top_logprobs = MIN(o->top_logprobs, info->vocab_size),
        .cache_prompt = o->cache_prompt,
        .cache_salt = o->cache_salt,
        .t_entry_us = o->t_entry_us ? o->t_entry_us : now_us,
    };
    TRY(resolve_dry(o, &spec->dry, error));
    return resolve_sampling(o, info, &spec->sampling, error);
}
