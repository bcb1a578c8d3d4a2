/* Makes a sampler's parameters from a request's options, field by field as the table lists them. */
#include "options/sample_params.h"

#include "options/request.h"

sample_params sample_params_of(const pl_request_options *options) {
    sample_params params = {.bias = options->logit_bias, .bias_count = options->logit_bias_count};
#define SAMPLER_OPTION(type, name, ...) params.name = (type)options->name;
#include "options/request.def"
    return params;
}

sample_params sample_params_off(void) {
    pl_request_options options = PL_REQUEST_OPTIONS_INIT;
    FOR_EACH_REQUEST_OPTION(option) {
        if (option->has_off) option_set(option, &options, option->off);
    }
    return sample_params_of(&options);
}

/* An option with no value that is off only tunes another, as repeat_last_n does. */
static bool needs_host(const option_spec *option, double value) {
    return !option->on_device && option->has_off && value != option->off;
}

bool sample_params_suit_device(const sample_params *params) {
#define SAMPLER_OPTION(type, name, ...)                                                                                \
    if (needs_host(REQUEST_OPTION(name), (double)params->name)) return false;
#include "options/request.def"
    return true;
}
