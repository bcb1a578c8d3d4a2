/* Checked members of a model's JSON files. Each leaves *out as it is when the member is absent or null. */
#pragma once

#include "base/json.h"

/* From 1 to `max`. */
pl_status member_count(const json_t *object, const char *key, uint32_t max, uint32_t *out, pl_error *error);
pl_status member_float(const json_t *object, const char *key, float *out, pl_error *error);
pl_status member_positive(const json_t *object, const char *key, float *out, pl_error *error);
pl_status member_bool(const json_t *object, const char *key, bool *out, pl_error *error);
pl_status member_text(const json_t *object, const char *key, const char **out, pl_error *error);
