#include "server/common/query.h"

#include "base/mem.h"

pl_string query_keep_text(query *q, json_t *string, refusal *r) {
    if (!q->kept) q->kept = json_array();
    return refuse_unless_allocated(r, json_array_append(q->kept, string) == 0) ? fields_text(string) : (pl_string){0};
}

/* ---- Predictions ---- */

static void read_prediction(query *q, const fields *f) {
    fields prediction = fields_object(f, "prediction"), part;
    if (!prediction.object) return;
    fields_word(&prediction, "type", "content", NULL);
    pl_string text = fields_text(fields_need(&prediction, "content", FIELD_STRING | FIELD_ARRAY));
    buf_append(&q->prediction, text.data, text.length);
    for (size_t i = 0; fields_item(&prediction, "content", i, &part); i++) {
        text = fields_text(fields_need(&part, "text", FIELD_STRING));
        buf_append(&q->prediction, text.data, text.length);
    }
    refuse_unless_allocated(f->refusal, !q->prediction.failed);
    if (q->prediction.length) q->options.prediction = (pl_string){q->prediction.data, q->prediction.length};
}

/* ---- What every dialect has ---- */

void query_read_common(query *q, const fields *f, const service *s) {
    q->options = s->config->sampling;
    query_read_rule(q, f);
    read_prediction(q, f);
    query_read_options(q, f, s);
    json_t *salt = fields_get(f, "cache_salt", FIELD_STRING);
    if (salt) q->options.cache_salt = query_keep_text(q, salt, f->refusal);

    fields_get(f, "model", FIELD_STRING);
    q->n = (uint32_t)fields_integer(f, "n", 1, INT32_MAX, fields_integer(f, "n_cmpl", 1, INT32_MAX, 1));
    q->stream = fields_bool(f, "stream", false);
    fields stream_options = fields_object(f, "stream_options");
    q->include_usage = fields_bool(&stream_options, "include_usage", false);
}

void query_free(query *q) {
    for (size_t i = 0; i < q->prompt_count; i++) query_prompt_free(&q->prompts[i]);
    mem_free(q->prompts);
    mem_free(q->stops);
    mem_free(q->stop_tokens);
    mem_free(q->breakers);
    mem_free(q->biases);
    buf_free(&q->rule);
    buf_free(&q->prediction);
    json_decref(q->notes);
    json_decref(q->kept);
    *q = (query){0};
}
