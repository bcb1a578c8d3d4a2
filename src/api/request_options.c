/* Checks a request's options, and turns them into what the engine takes. */
#include "api/request_options.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/utf8.h"
#include "options/request.h"

/* Far past any use, and small enough that no logit overflows. */
static const float LARGEST_BIAS = 1e6f;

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
        if (!(entry.bias <= LARGEST_BIAS))
            return error_set(error, PL_ERR_INVALID, "logit_bias must be at most %g, not %g", LARGEST_BIAS, entry.bias);
    }
    return PL_OK;
}

static pl_status check_list(const option_spec *option, const void *items, size_t count, pl_error *error) {
    TRY(check_array(option->name, items, count, error));
    if ((double)count <= option->max) return PL_OK;
    return error_set(error, PL_ERR_INVALID, "%s has %zu items; the limit is %.0f", option->name, count, option->max);
}

static pl_status check_strings(const option_spec *option, const pl_string *strings, size_t count, pl_error *error) {
    const char *name = option->name;
    size_t most_bytes = option->max_item_bytes;
    TRY(check_list(option, strings, count, error));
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
    TRY(check_strings(REQUEST_OPTION(stop), o->stop, o->stop_count, error));
    TRY(check_list(REQUEST_OPTION(stop_token_ids), o->stop_token_ids, o->stop_token_id_count, error));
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

static pl_status check_options(const pl_request_options *o, uint32_t vocab_size, pl_error *error) {
    TRY(check_prompt_fields(o, error));
    TRY(request_options_check_ranges(o, error));
    TRY(check_content_rule(o, error));
    TRY(check_array("prediction", o->prediction.data, o->prediction.length, error));
    TRY(check_ending(o, vocab_size, error));
    TRY(check_bias(o, vocab_size, error));
    TRY(check_strings(REQUEST_OPTION(dry_sequence_breakers), o->dry_sequence_breakers, o->dry_sequence_breaker_count,
                      error));
    if (o->top_logprobs && !o->logprobs && !o->prompt_logprobs && !o->prompt_logits)
        return error_set(error, PL_ERR_INVALID, "top_logprobs needs logprobs");
    return check_array("cache_salt", o->cache_salt.data, o->cache_salt.length, error);
}

static dry_settings dry_settings_of(const pl_request_options *o) {
    static const pl_string usual_breakers[] = {{"\n", 1}, {":", 1}, {"\"", 1}, {"*", 1}};
    return (dry_settings){
        .multiplier = o->dry_multiplier,
        .base = o->dry_base,
        .allowed_length = o->dry_allowed_length,
        .last_n = o->dry_penalty_last_n,
        .breakers = o->dry_sequence_breakers ? o->dry_sequence_breakers : usual_breakers,
        .breaker_count = o->dry_sequence_breakers ? o->dry_sequence_breaker_count : COUNT_OF(usual_breakers),
    };
}

pl_status request_options_resolve(const pl_request_options *options, const pl_engine_info *info, request_spec *spec,
                                  pl_error *error) {
    pl_request_options with_defaults = *options;
    request_defaults_apply(&with_defaults, info);
    const pl_request_options *o = &with_defaults;
    int64_t now_us = clock_now_us();
    if (o->t_entry_us < 0 || o->t_entry_us > now_us)
        return error_set(error, PL_ERR_INVALID,
                         "t_entry_us must be a past reading of CLOCK_MONOTONIC, in microseconds");
    TRY(check_options(o, info->vocab_size, error));
    *spec = (request_spec){
        .sampling = sample_params_of(o),
        .dry = dry_settings_of(o),
        .ignore_eos = o->ignore_eos,
        .stops = o->stop,
        .stop_count = (uint32_t)o->stop_count,
        .stop_tokens = o->stop_token_ids,
        .stop_token_count = (uint32_t)o->stop_token_id_count,
        .min_tokens = o->min_tokens,
        .logprobs = o->logprobs,
        .prompt_logprobs = o->prompt_logprobs,
        .prompt_logits = o->prompt_logits,
        .top_logprobs = MIN(o->top_logprobs, info->vocab_size),
        .cache_prompt = o->cache_prompt,
        .cache_salt = o->cache_salt,
        .t_entry_us = o->t_entry_us ? o->t_entry_us : now_us,
    };
    return PL_OK;
}
