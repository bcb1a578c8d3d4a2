/* The flags that shape a reply: one for each request option that has a flag, and those that only the command has. */
#include "cli/sampling_flags.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "base/random.h"
#include "base/text.h"
#include "cli/option_flags.h"
#include "cli/text_input.h"

#define FIELD(name) offsetof(sampling_flags, request.name)
#define KWARGS offsetof(sampling_flags, template_kwargs)

/* The setters from here to set_grammar_file get the whole sampling_flags as their `field`. */

static pl_status set_seed(const flag *f, const char *text, void *field, pl_error *error) {
    sampling_flags *flags = field;
    flags->fixed_seed = strcmp(text, "-1") != 0;
    return flags->fixed_seed ? flag_u64(f, text, &flags->request.seed, error) : PL_OK;
}

static pl_status add_stop(const flag *f, const char *text, void *field, pl_error *error) {
    (void)f;
    sampling_flags *flags = field;
    if (!*text) return error_set(error, PL_ERR_INVALID, "a stop string cannot be empty");
    if (!mem_reserve(&flags->stops, &flags->stop_capacity, flags->request.stop_count + 1, sizeof *flags->stops))
        return error_no_memory(error);
    flags->stops[flags->request.stop_count++] = text_from(text);
    flags->request.stop = flags->stops;
    return PL_OK;
}

/* As in llama.cpp, a breaker may be written with escapes such as \n, and "none" empties the list. */
static pl_status add_breaker(const flag *f, const char *text, void *field, pl_error *error) {
    (void)f;
    static const char letters[] = "nrt'\"\\", meanings[] = "\n\r\t'\"\\";
    sampling_flags *flags = field;
    size_t *count = &flags->request.dry_sequence_breaker_count, length = 0;
    flags->request.dry_sequence_breakers = flags->breakers;
    if (strcmp(text, "none") == 0) {
        *count = 0;
        return PL_OK;
    }
    if (*count == DRY_MAX_BREAKERS)
        return error_set(error, PL_ERR_INVALID, "the limit is %d breakers", DRY_MAX_BREAKERS);
    char *bytes = flags->breaker_bytes[*count];
    while (*text && length < DRY_MAX_BREAKER_BYTES) {
        const char *letter = text[0] == '\\' && text[1] ? strchr(letters, text[1]) : NULL;
        bytes[length++] = *(letter ? &meanings[letter - letters] : text);
        text += letter ? 2 : 1;
    }
    if (*text || !length)
        return error_set(error, PL_ERR_INVALID, "a breaker must have 1 to %d bytes", DRY_MAX_BREAKER_BYTES);
    flags->breakers[(*count)++] = (pl_string){bytes, length};
    return text_input_check("the breaker", bytes, length, error);
}

static pl_status add_bias(const flag *f, const char *text, void *field, pl_error *error) {
    (void)f;
    sampling_flags *flags = field;
    char *sign, *end;
    long token = strtol(text, &sign, 10);
    float bias = strtof(sign, &end);
    if (sign == text || token < 0 || token > INT32_MAX || (*sign != '+' && *sign != '-') || end == sign || *end ||
        !(bias < INFINITY))
        return error_set(error, PL_ERR_INVALID, "'%s' is not a token id and a bias, such as 42+1.5 or 42-inf", text);
    if (!mem_reserve(&flags->biases, &flags->bias_capacity, flags->request.logit_bias_count + 1, sizeof *flags->biases))
        return error_no_memory(error);
    flags->biases[flags->request.logit_bias_count++] = (pl_logit_bias){(pl_token)token, bias};
    flags->request.logit_bias = flags->biases;
    return PL_OK;
}

static pl_status set_grammar(const flag *f, const char *text, void *field, pl_error *error) {
    (void)f;
    (void)error;
    sampling_flags *flags = field;
    flags->request.grammar = text_from(text);
    return PL_OK;
}

static pl_status set_grammar_file(const flag *f, const char *path, void *field, pl_error *error) {
    (void)f;
    sampling_flags *flags = field;
    buf_truncate(&flags->grammar, 0);
    TRY(text_input_read(path, &flags->grammar, error));
    flags->request.grammar = (pl_string){flags->grammar.data, flags->grammar.length};
    return flags->grammar.length ? PL_OK : error_set(error, PL_ERR_INVALID, "%s is empty", path);
}

static pl_status add_kwargs(const flag *f, const char *text, void *field, pl_error *error) {
    (void)f;
    json_t **kwargs = field, *added;
    TRY(json_read_exact(text, strlen(text), JSON_DEFAULT_MAX_DEPTH, &added, error));
    if (!*kwargs) *kwargs = json_object();
    bool merged = json_object_update(*kwargs, added) == 0;
    json_decref(added);
    return merged ? PL_OK : error_set(error, PL_ERR_INVALID, "'%s' is not a JSON object", text);
}

static pl_status set_no_think(const flag *f, const char *text, void *field, pl_error *error) {
    (void)text;
    return add_kwargs(f, "{\"enable_thinking\": false}", field, error);
}

/* For a flag whose every allowed value describes what Paceline does anyway. */
static pl_status check_choice(const flag *f, const char *text, void *field, pl_error *error) {
    (void)field;
    return flag_choice(f, text, &(const char *){NULL}, error);
}

static pl_status set_reasoning(const flag *f, const char *text, void *field, pl_error *error) {
    TRY(check_choice(f, text, NULL, error));
    if (strcmp(text, "on") == 0) return add_kwargs(f, "{\"enable_thinking\": true}", field, error);
    return strcmp(text, "off") == 0 ? set_no_think(f, NULL, field, error) : PL_OK;
}

/* Its `field` is the whole sampling_flags, since a budget of 0 sets a template variable. */
static pl_status set_budget(const flag *f, const char *text, void *field, pl_error *error) {
    sampling_flags *flags = field;
    if (strcmp(text, "0") == 0) return set_no_think(f, NULL, &flags->template_kwargs, error);
    return flag_option(f, text, &flags->request.reasoning_budget, error);
}

/* The options whose flags need more than their row says. */
static const flag special[] = {
    {.option = REQUEST_OPTION(seed), .set = set_seed},
    {.option = REQUEST_OPTION(stop), .set = add_stop},
    {.option = REQUEST_OPTION(logit_bias), .set = add_bias},
    {.option = REQUEST_OPTION(dry_sequence_breakers), .set = add_breaker},
    {.option = REQUEST_OPTION(reasoning_budget), .set = set_budget},
    {0},
};

/* These come after the options' flags, so if both have a name, the option's flag gets it. */
static const flag other_flags[] = {
    {"--grammar-file", "FILE", set_grammar_file, .help = "The answer matches this GBNF grammar"},
    {"--grammar", "GBNF", set_grammar, .help = "The same, with the grammar as text"},
    {"--cache-prompt", NULL, flag_on, FIELD(cache_prompt), .help = NULL},
    {"--no-think", NULL, set_no_think, KWARGS,
     .help = "Ask a thinking model to answer at once: sets enable_thinking to false"},
    {"--chat-template-kwargs", "JSON", add_kwargs, KWARGS, .help = "Variables for the chat template"},
    {"-rea --reasoning", "on|off|auto", set_reasoning, KWARGS, .help = NULL},
    {"--reasoning-format", "auto|deepseek", check_choice, .help = NULL},
    {"--top-nsigma --top-n-sigma --xtc-probability --xtc-threshold "
     "--dynatemp-range --samplers --sampling-seq",
     .set = flag_refused},
    {0},
};

flag_group sampling_flag_group(sampling_flags *flags) {
    static flag table[REQUEST_OPTION_COUNT + COUNT_OF(other_flags)];
    const option_flags from_table = {request_option_table, REQUEST_OPTION_COUNT, offsetof(sampling_flags, request),
                                     special};
    option_flags_list(&from_table, false, other_flags, table);
    return (flag_group){"Sampling", table, flags};
}

pl_request_options sampling_request(const sampling_flags *flags) {
    pl_request_options request = flags->request;
    if (!flags->fixed_seed) request.seed = random_bits();
    return request;
}

void sampling_flags_free(sampling_flags *flags) {
    json_decref(flags->template_kwargs);
    mem_free(flags->stops);
    mem_free(flags->biases);
    buf_free(&flags->grammar);
}
