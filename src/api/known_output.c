/* Compiles a request's schema, grammar or tools, and tokenizes its prediction. */
#include "api/known_output.h"

#include "base/mem.h"
#include "chat/constraint.h"

/* People pass a schema in the wrapper that OpenAI's API wants around it, or in a tool's definition. Read as a schema,
 * such a wrapper has no keyword that is a rule, and would allow any value. */
static const json_t *unwrap_schema(const json_t *given) {
    static const char *const holders[] = {"json_schema", "schema", "parameters", "input_schema"};
    static const char *const rules[] = {"properties", "items", "enum", "const", "$ref", "allOf", "anyOf", "oneOf"};
    const json_t *type = json_read_member(given, "type");
    if (type && !json_read_equals(type, "json_schema")) return given;
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (json_object_get(given, rules[i])) return given;
    for (size_t i = 0; i < COUNT_OF(holders); i++) {
        const json_t *inner = json_read_member(given, holders[i]);
        if (inner) return unwrap_schema(inner);
    }
    return given;
}

/* A prompt that is not a chat has a shape with no reasoning and no tools. */
static pl_status make_grammar(const pl_engine *engine, const pl_request_options *options, const prompt *p,
                              grammar **out, pl_error *error) {
    pl_string text = options->json_schema;
    json_t *schema = NULL;
    pl_status status =
        text.data ? json_read_exact(text.data, text.length, engine->model->max_json_depth, &schema, error) : PL_OK;
    if (status != PL_OK) {
        error_prefix(error, "json_schema");
        return status;
    }
    content_rule content = {unwrap_schema(schema), options->grammar, options->regex};
    status = chat_constraint_compile(&p->form.shape, &content, options->reasoning_budget, engine->vocab, out, error);
    json_decref(schema);
    if (status != PL_OK || !p->form.shape.content_is_fixed || !p->begun.length) return status;
    return grammar_continue(*out, buf_string(&p->begun), error);
}

static pl_status encode_prediction(const pl_engine *engine, pl_string text, known_output *out, pl_error *error) {
    encode_options how = {.max_tokens = engine->info.context_size};
    pl_status status = tokenizer_encode(engine->model->tokenizer, text.data, text.length, &how, &out->prediction,
                                        &out->prediction_count, error);
    if (status != PL_OK) error_prefix(error, "prediction");
    return status;
}

pl_status known_output_make(const pl_engine *engine, const pl_request_options *options, const prompt *p,
                            grammar *inherited, known_output *out, pl_error *error) {
    *out = (known_output){.grammar = grammar_retain(inherited)};
    if (!options->sibling && !options->peer) TRY(make_grammar(engine, options, p, &out->grammar, error));
    return options->prediction.length ? encode_prediction(engine, options->prediction, out, error) : PL_OK;
}

void known_output_free(known_output *known) {
    grammar_release(known->grammar);
    mem_free(known->prediction);
}
