#include "config/members.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

pl_status member_count(const json_t *object, const char *key, uint32_t max, uint32_t *out, pl_error *error) {
    const json_t *member = json_read_member(object, key);
    if (!member) return PL_OK;
    double value = json_number_value(member);
    if (value < 1 || value > max || value != floor(value))
        return error_set(error, PL_ERR_FORMAT, "%s must be a whole number from 1 to %" PRIu32, key, max);
    *out = (uint32_t)value;
    return PL_OK;
}

pl_status member_float(const json_t *object, const char *key, float *out, pl_error *error) {
    const json_t *member = json_read_member(object, key);
    if (!member) return PL_OK;
    if (!json_is_number(member) || fabs(json_number_value(member)) > FLT_MAX)
        return error_set(error, PL_ERR_FORMAT, "%s must be a number", key);
    *out = (float)json_number_value(member);
    return PL_OK;
}

pl_status member_positive(const json_t *object, const char *key, float *out, pl_error *error) {
    TRY(member_float(object, key, out, error));
    if (json_read_member(object, key) && *out <= 0) return error_set(error, PL_ERR_FORMAT, "%s must be above 0", key);
    return PL_OK;
}

pl_status member_bool(const json_t *object, const char *key, bool *out, pl_error *error) {
    const json_t *member = json_read_member(object, key);
    if (!member) return PL_OK;
    if (!json_is_boolean(member)) return error_set(error, PL_ERR_FORMAT, "%s must be true or false", key);
    *out = json_is_true(member);
    return PL_OK;
}

pl_status member_text(const json_t *object, const char *key, const char **out, pl_error *error) {
    const json_t *member = json_read_member(object, key);
    if (!member) return PL_OK;
    if (!json_is_string(member)) return error_set(error, PL_ERR_FORMAT, "%s must be a string", key);
    *out = json_string_value(member);
    return PL_OK;
}
