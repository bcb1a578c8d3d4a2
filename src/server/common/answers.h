/* The routes that generate nothing. Each appends its JSON, or records a refusal. Any thread may call them. */
#pragma once

#include "server/common/fields.h"
#include "server/common/service.h"

void answer_tokenize(const fields *f, const service *s, buf *out);
void answer_detokenize(const fields *f, const service *s, buf *out);
void answer_apply_template(const fields *f, const service *s, buf *out);
void answer_count_tokens(const fields *f, const service *s, buf *out);

void answer_model(const service *s, buf *out);
void answer_models(const service *s, buf *out);
void answer_props(const service *s, buf *out);
