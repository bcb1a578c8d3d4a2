#include "cli/sampling_flags.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "base/random.h"
#include "base/text.h"
#include "cli/text_input.h"

#define FIELD(name) offsetof(sampling_flags, request.name)
#define KWARGS offsetof(sampling_flags, template_kwargs)

static pl_status set_limit(const flag *f, const char *text, void *field, pl_error *error) {
    if (strcmp(text, "-1") != 0 && strcmp(text, "-2") != 0) return flag_u32(f, text, field, error);
    *(uint32_t *)field = PL_NO_LIMIT;
    return PL_OK;
}

/* The next six get the whole struct as their field. */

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

/* Its field is the whole struct. */
static pl_status set_budget(const flag *f, const char *text, void *field, pl_error *error) {
    sampling_flags *flags = field;
    if (strcmp(text, "0") == 0) return set_no_think(f, NULL, &flags->template_kwargs, error);
    return set_limit(f, text, &flags->request.reasoning_budget, error);
}

static const flag table[] = {
    {"-n --predict --n-predict", "N", set_limit, FIELD(max_tokens),
     .help = "The most tokens in a reply. Default -1: until the model stops or the context is full"},
    {"-s --seed", "N", set_seed, .help = "The same seed gives the same reply. Default -1: random"},
    {"--temp --temperature", "X", flag_float, FIELD(temperature), .help = "0 always takes the likeliest token"},
    {"--top-k", "N", flag_i32, FIELD(top_k), .help = "Keep the N likeliest tokens; 0 is off"},
    {"--top-p", "X", flag_float, FIELD(top_p), .max = 1, .help = "Keep this much of the probability; 1 is off"},
    {"--min-p", "X", flag_float, FIELD(min_p), .max = 1,
     .help = "Drop tokens below this share of the likeliest one's probability; 0 is off"},
    {"--repeat-penalty", "X", flag_float, FIELD(repeat_penalty), .min = 0.01,
     .help = "Scale down tokens seen before; 1 is off"},
    {"--repeat-last-n", "N", set_limit, FIELD(repeat_last_n), .help = "How far back that looks. Default -1: all"},
    {"--presence-penalty", "X", flag_float, FIELD(presence_penalty), .min = -2, .max = 2,
     .help = "Taken once from the logit of each token generated before"},
    {"--frequency-penalty", "X", flag_float, FIELD(frequency_penalty), .min = -2, .max = 2,
     .help = "Taken from it for each time it was generated"},
    {"--dry-multiplier", "X", flag_float, FIELD(dry_multiplier), .max = 1000,
     .help = "DRY: taken from the logit of a token that lengthens a repeat, such as 0.8. Default 0: off"},
    {"--dry-base", "X", flag_float, FIELD(dry_base), .min = 1, .max = 1000,
     .help = "That grows by this factor with each further token of the repeat. Default 1.75"},
    {"--dry-allowed-length", "N", flag_u32, FIELD(dry_allowed_length), .help = "A repeat this long is free. Default 2"},
    {"--dry-penalty-last-n", "N", set_limit, FIELD(dry_penalty_last_n),
     .help = "How far back DRY looks; -1 is all. Default 64"},
    {"--dry-sequence-breaker", "TEXT", add_breaker,
     .help = "No repeat reaches across this text. May be repeated, or be none. Default: \\n : \" *"},
    {"-l --logit-bias", "ID(+|-)BIAS", add_bias, .help = "Such as 42+1.5, or 42-inf to ban a token. May be repeated"},
    {"-r --stop --reverse-prompt", "TEXT", add_stop, .help = "End the reply before this text. May be repeated"},
    {"--grammar-file", "FILE", set_grammar_file, .help = "The answer matches this GBNF grammar"},
    {"--grammar", "GBNF", set_grammar, .help = "The same, with the grammar as text"},
    {"--ignore-eos", NULL, flag_on, FIELD(ignore_eos), .help = "Ban the end tokens"},
    {"--no-cache-prompt", NULL, flag_off, FIELD(cache_prompt),
     .help = "Neither read nor feed the prefix cache, unless a request asks to"},
    {"--cache-prompt", NULL, flag_on, FIELD(cache_prompt), .help = NULL},
    {"--no-think", NULL, set_no_think, KWARGS, .help = "Ask a thinking model to answer at once"},
    {"--chat-template-kwargs", "JSON", add_kwargs, KWARGS, .help = "Variables for the chat template"},
    {"-rea --reasoning", "on|off|auto", set_reasoning, KWARGS, .help = NULL},
    {"--reasoning-budget", "N", set_budget,
     .help = "Close the reasoning after N tokens; 0 is --no-think. Default -1: never"},
    {"--reasoning-format", "auto|deepseek", check_choice, .help = NULL},
    {"--typical --typical-p --top-nsigma --top-n-sigma --xtc-probability --xtc-threshold "
     "--dynatemp-range --samplers --sampling-seq",
     .set = flag_refused},
    {0},
};

flag_group sampling_flag_group(sampling_flags *flags) {
    return (flag_group){"Sampling (defaults come from the model's generation config)", table, flags};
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
