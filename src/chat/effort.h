/* Translates the reasoning effort. Clients and templates know different levels, so a request gets the nearest level
 * that its template knows. */
#pragma once

#include "chat/sample.h"

effort_dialect effort_survey(survey *s, mend_set mends);

/* Translates the variable "reasoning_effort". A word that is no level of effort stays as it is. */
pl_status effort_translate(const effort_dialect *effort, json_t *values, pl_error *error);
