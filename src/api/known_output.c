#include "api/known_output.h"

#include "base/mem.h"
#include "chat/constraint.h"

/* A prompt that is not a chat has a shape with no reasoning and no tools. */
static pl_status make_grammar(const pl_engine *engine, const pl_request_options *options, const prompt *p,
                              grammar **out, pl_error *error) {
    pl_string text = options->json_schema;
    json_t *schema = NULL;
    pl_status status =
        text.data ? json_read_exact(text.data, text.length, engine->max_json_depth, &schema, error) : PL_OK;
    if (status != PL_OK) {
        error_prefix(error, "json_schema");
        return status;
    }
    content_rule content = {schema, options->grammar};
    status = chat_constraint_compile(&p->form.shape, &content, options->reasoning_budget, engine->vocab, out, error);
    json_decref(schema);
    if (status != PL_OK || !p->form.shape.content_is_fixed || !p->begun.length) return status;
    return grammar_continue(*out, buf_string(&p->begun), error);
}

static pl_status encode_prediction(const pl_engine *engine, pl_string text, known_output *out, pl_error *error) {
    encode_options how = {.max_tokens = engine->info.context_size};
    pl_status status = tokenizer_encode(engine->tokenizer, text.data, text.length, &how, &out->prediction,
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
