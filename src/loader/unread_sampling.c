/* The generation settings that are refused or named. A key that the table of options reads is skipped here. */
#include "loader/unread_sampling.h"

#include "base/mem.h"

#define SAMPLING "general.sampling."

/* ---- generation_config.json ---- */

#define NO_NUMBER 1, 0

/* A number from `least` to `most` leaves the setting off, and so do null, false and an empty list. */
static const struct {
    const char *name;
    double least, most;
    const char *flag; /* for advice that transformers does not apply either */
} members[] = {
    {"presence_penalty", 0, 0, "--presence-penalty"},
    {"frequency_penalty", 0, 0, "--frequency-penalty"},
    {"begin_suppress_tokens", NO_NUMBER, NULL},
    {"bad_words_ids", NO_NUMBER, NULL},
    {"force_words_ids", NO_NUMBER, NULL},
    {"sequence_bias", NO_NUMBER, NULL},
    {"forced_bos_token_id", NO_NUMBER, NULL},
    {"exponential_decay_length_penalty", NO_NUMBER, NULL},
    {"watermarking_config", NO_NUMBER, NULL},
    {"no_repeat_ngram_size", 0, 0, NULL},
    {"encoder_no_repeat_ngram_size", 0, 0, NULL},
    {"encoder_repetition_penalty", 1, 1, NULL},
    {"min_new_tokens", 0, 0, NULL},
    {"min_length", 0, 1, NULL}, /* it counts the prompt */
    {"num_beams", 0, 1, NULL},
    {"epsilon_cutoff", 0, 0, NULL},
    {"eta_cutoff", 0, 0, NULL},
    {"penalty_alpha", 0, 0, NULL},
    {"guidance_scale", 1, 1, NULL},
    {"mirostat", 0, 0, NULL},
    {"xtc_probability", 0, 0, NULL},
};

static pl_status refuse_member(const info_reader *r, const char *name) {
    return error_set(r->error, PL_ERR_UNSUPPORTED,
                     "the setting %s is not supported; to run without it, remove it from this file in a local copy of "
                     "the model",
                     name);
}

static bool is_off(const json_t *value, double least, double most) {
    if (json_is_number(value)) return json_number_value(value) >= least && json_number_value(value) <= most;
    if (json_is_array(value)) return !json_array_size(value);
    if (json_is_object(value)) return !json_object_size(value);
    return !value || json_is_false(value);
}

/* A stop string that is one control token is an end token by another name. */
static pl_status read_stop_strings(const info_reader *r, const json_t *stops) {
    size_t count = json_is_array(stops) ? json_array_size(stops) : stops != NULL;
    for (size_t i = 0; i < count; i++) {
        pl_string text = json_read_string(json_is_array(stops) ? json_array_get(stops, i) : stops);
        pl_token token = text.length ? tokenizer_find(r->tokenizer, text.data, text.length) : TOKEN_NONE;
        if (token == TOKEN_NONE || !tokenizer_is_control(r->tokenizer, token)) return refuse_member(r, "stop_strings");
        TRY(info_add_end_token(r, token));
    }
    return PL_OK;
}

pl_status check_unread_generation_members(const info_reader *r, const json_t *json) {
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        if (request_options_have_model_key(members[i].name)) continue;
        if (is_off(json_read_member(json, members[i].name), members[i].least, members[i].most)) continue;
        if (!members[i].flag) return refuse_member(r, members[i].name);
        notice_send(r->notices, "the %s in generation_config.json is not applied; set it with %s or in a request",
                    members[i].name, members[i].flag);
    }
    return read_stop_strings(r, json_read_member(json, "stop_strings"));
}

/* ---- GGUF ---- */

static bool is_unread_and_on(const gguf_file *gguf, const char *key, double off) {
    const gguf_value *value = request_options_have_model_key(key) ? NULL : gguf_find(gguf, key);
    return value && (value->is_array || value->type == GGUF_STRING || gguf_float_at(value, 0) != off);
}

/* `convert` copies these keys, and a file that it has written must always open. So none of them refuses a model. */
void note_unread_sampling_keys(const info_reader *r, const gguf_file *gguf) {
    static const char *const samplers[] = {SAMPLING "mirostat", SAMPLING "xtc_probability"};
    for (size_t i = 0; i < COUNT_OF(samplers); i++)
        if (is_unread_and_on(gguf, samplers[i], 0))
            notice_send(r->notices, "%s is not applied: there is no such sampler", samplers[i]);
    float *penalty = &r->info->sampling.repeat_penalty;
    if (*penalty != PL_MODEL_DEFAULT && *penalty != 1 && is_unread_and_on(gguf, SAMPLING "penalty_last_n", -1)) {
        if (is_unread_and_on(gguf, SAMPLING "penalty_last_n", 0))
            notice_send(r->notices, SAMPLING "penalty_last_n is not applied, so the repetition penalty looks at the "
                                             "whole context; set it with --repeat-last-n or in a request");
        else
            *penalty = 1; /* it looks at no tokens */
    }
    if (gguf_find(gguf, SAMPLING "sequence"))
        notice_send(r->notices, SAMPLING "sequence is not applied: the order of the samplers is fixed");
}
