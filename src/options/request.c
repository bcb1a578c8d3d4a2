/* Builds the table of a request's options from request.def, and answers questions about the whole table. */
#include "options/request.h"

#include <string.h>

/* Far past any use, and small enough that no logit overflows. */
#define LARGE 1e6f
#define OFF_AT(value) .has_off = true, .off = (value)

const option_spec request_option_table[REQUEST_OPTION_COUNT] = {
#define OPTION(name, ...) {OPTION_FIELD(pl_request_options, name), .of_request = true, __VA_ARGS__},
#define MODEL_OPTION(type, name, ...) OPTION(name, .from_model = true, __VA_ARGS__)
#include "options/request.def"
};

static bool is_named(const char *name, const char *wanted) {
    return name && strcmp(name, wanted) == 0;
}

bool request_options_have_field(const char *name) {
    FOR_EACH_REQUEST_OPTION(option) {
        for (size_t i = 0; option->on_every_route && option_json_name(option, i); i++)
            if (is_named(option_json_name(option, i), name)) return true;
    }
    return false;
}

bool request_options_have_model_key(const char *key) {
    FOR_EACH_REQUEST_OPTION(option) {
        if (is_named(option->generation_key, key) || is_named(option->gguf_key, key)) return true;
    }
    return false;
}

static bool is_left_to_the_model(const option_spec *option, const pl_request_options *options) {
    return option->from_model && option_get(option, options) == PL_MODEL_DEFAULT;
}

/* A model that names any setting was tuned with the others off. One that names none gets llama.cpp's defaults. */
void request_defaults_choose(const pl_request_options *suggested, pl_engine_info *info) {
    bool names_any = false;
    FOR_EACH_REQUEST_OPTION(option) {
        names_any |= option->from_model && !is_left_to_the_model(option, suggested);
    }
    pl_request_options chosen = *suggested;
    FOR_EACH_REQUEST_OPTION(option) {
        if (is_left_to_the_model(option, suggested))
            option_set(option, &chosen, names_any ? option->off : option->fallback);
    }
#define MODEL_OPTION(type, name, ...) info->name = chosen.name;
#include "options/request.def"
}

void request_defaults_apply(pl_request_options *options, const pl_engine_info *info) {
#define MODEL_OPTION(type, name, ...)                                                                                  \
    if (options->name == PL_MODEL_DEFAULT) options->name = info->name;
#include "options/request.def"
}

void request_options_make_greedy(pl_request_options *options) {
    options->temperature = 0;
    FOR_EACH_REQUEST_OPTION(option) {
        if (option->may_drop_likeliest && !is_left_to_the_model(option, options))
            option_set(option, options, option->off);
    }
}

pl_status request_options_check_ranges(const pl_request_options *options, pl_error *error) {
    FOR_EACH_REQUEST_OPTION(option) {
        if (option_is_number(option)) TRY(option_check(option, option_get(option, options), error));
    }
    return PL_OK;
}
