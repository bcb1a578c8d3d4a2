/* Reads, writes and checks an option's value, as its row in a table describes it. */
#include "options/option.h"

#include <float.h>
#include <string.h>

double option_get(const option_spec *option, const void *options) {
    const void *field = (const char *)options + option->offset;
    switch (option->type) {
    case OPTION_BOOL:
        return *(const bool *)field;
    case OPTION_FLOAT:
        return *(const float *)field;
    case OPTION_DOUBLE:
        return *(const double *)field;
    case OPTION_INT32:
        return *(const int32_t *)field;
    case OPTION_UINT32:
        return *(const uint32_t *)field;
    case OPTION_UINT64:
        return (double)*(const uint64_t *)field;
    default:
        return 0;
    }
}

void option_set(const option_spec *option, void *options, double value) {
    void *field = (char *)options + option->offset;
    if (option->type == OPTION_BOOL) *(bool *)field = value != 0;
    if (option->type == OPTION_FLOAT) *(float *)field = (float)value;
    if (option->type == OPTION_DOUBLE) *(double *)field = value;
    if (option->type == OPTION_INT32) *(int32_t *)field = (int32_t)value;
    if (option->type == OPTION_UINT32) *(uint32_t *)field = (uint32_t)value;
    if (option->type == OPTION_UINT64) *(uint64_t *)field = (uint64_t)value;
}

double option_max(const option_spec *option) {
    if (option->max != 0) return option->max;
    if (option->type == OPTION_INT32) return INT32_MAX;
    if (option->type == OPTION_UINT32) return UINT32_MAX;
    return option->type == OPTION_UINT64 ? (double)UINT64_MAX : FLT_MAX;
}

pl_status option_check(const option_spec *option, double value, pl_error *error) {
    double max = option_max(option);
    if (value >= option->min && value <= max) return PL_OK;
    int digits = option_is_real(option) ? FLT_DIG + 1 : DBL_DIG;
    return error_set(error, PL_ERR_INVALID, "%s must be from %.*g to %.*g, not %.*g", option->name, digits, option->min,
                     digits, max, digits, value);
}

pl_status option_check_choice(const option_spec *option, const char *text, pl_error *error) {
    for (const char *word = option->choices; *word; word += strspn(word, "|")) {
        size_t length = strcspn(word, "|");
        if (length == strlen(text) && memcmp(word, text, length) == 0) return PL_OK;
        word += length;
    }
    return error_set(error, PL_ERR_INVALID, "%s must be one of %s, not %.40s", option->name, option->choices, text);
}

bool option_takes_minus_one(const option_spec *option) {
    return option->is_limit || option->minus_one_is_off;
}

double option_from_written(const option_spec *option, double written) {
    if (written != -1 || !option_takes_minus_one(option)) return written;
    return option->is_limit ? PL_NO_LIMIT : option->off;
}

double option_to_written(const option_spec *option, double value) {
    return option->is_limit && value == PL_NO_LIMIT ? -1 : value;
}

const char *option_json_name(const option_spec *option, size_t index) {
    if (!index) return option->name;
    return index <= OPTION_MAX_ALIASES ? option->aliases[index - 1].name : NULL;
}

const char *option_name_in(const option_spec *option, option_api api) {
    for (size_t i = 0; i < OPTION_MAX_ALIASES && option->aliases[i].name; i++)
        if (option->aliases[i].api == api) return option->aliases[i].name;
    return option->name;
}
