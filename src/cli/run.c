/* `paceline run`: puts a prompt together from words, a file and standard input, and answers it or starts a chat. */
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "cli/chat_loop.h"
#include "cli/commands.h"
#include "cli/model_open.h"
#include "cli/model_resolve.h"
#include "cli/model_word.h"
#include "cli/recipe_flags.h"
#include "cli/text_input.h"

enum { QUIET_STDIN_MS = 2000 };

typedef struct {
    int argc;
    char **argv;
    model_flags model;
    recipe_flags recipes;
    sampling_flags sampling;
    flag_list words;
    size_t first_operand; /* in `words`, after those that -p gave */
    bool model_from_word;
    const char *file, *system, *system_file, *schema, *schema_file;
    bool raw, json, stats;
} run_flags;

#define FIELD(name) offsetof(run_flags, name)

static pl_status add_prompt(const flag *f, const char *text, void *field, pl_error *error) {
    run_flags *flags = field;
    if (flags->first_operand == flags->words.count) flags->first_operand++;
    return flag_append(f, text, &flags->words, error);
}

static const flag table[] = {
    {"-p --prompt", "TEXT", add_prompt, 0, .help = "The same as PROMPT, and never taken for a model"},
    {"-f --file", "FILE", flag_text, FIELD(file), .help = "Read this in place of standard input"},
    {"-sys --system --system-prompt", "TEXT", flag_text, FIELD(system), .help = "The system message"},
    {"-sysf --system-prompt-file", "FILE", flag_text, FIELD(system_file), .help = "The same, from a file"},
    {"--schema -jf --json-schema-file", "FILE", flag_text, FIELD(schema_file),
     .help = "The answer is JSON that satisfies this JSON Schema"},
    {"-j --json-schema", "JSON", flag_text, FIELD(schema), .help = "The same, with the schema as text"},
    {"--raw -no-cnv", NULL, flag_on, FIELD(raw), .help = "Continue the text, with no chat template"},
    {"--json", NULL, flag_on, FIELD(json), .help = "Print {text, tokens, logprobs, stats} when the reply is done"},
    {"--stats", NULL, flag_on, FIELD(stats), .help = "Show where the time went, on stderr"},
    {"-st --single-turn --no-display-prompt --simple-io", .set = flag_ignored},
    {0},
};

/* The newline that ends a file's last line is not part of its text. */
static pl_status read_text(const char *path, buf *out, pl_error *error) {
    TRY(text_input_read(path, out, error));
    if (out->length && out->data[out->length - 1] == '\n') buf_truncate(out, out->length - 1);
    return PL_OK;
}

/* The words on the command line, then a blank line, then the file or piped text. */
static pl_status read_prompt(const run_flags *flags, buf *prompt, pl_error *error) {
    for (size_t i = 0; i < flags->words.count; i++) buf_printf(prompt, "%s%s", i ? " " : "", flags->words.items[i]);
    TRY(text_input_check("the prompt", buf_text(prompt), prompt->length, error));
    bool piped = !flags->file && !isatty(STDIN_FILENO) && fcntl(STDIN_FILENO, F_GETFD) != -1;
    if (piped && poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, QUIET_STDIN_MS) == 0)
        cli_notice("waiting for standard input to end; add </dev/null if there is none");
    buf text = {0};
    pl_status status = flags->file || piped ? read_text(piped ? "-" : flags->file, &text, error) : PL_OK;
    if (prompt->length && text.length) buf_puts(prompt, "\n\n");
    buf_append(prompt, buf_text(&text), text.length);
    buf_free(&text);
    return status == PL_OK && prompt->failed ? error_no_memory(error) : status;
}

static pl_status read_system_message(const run_flags *flags, buf *system, pl_error *error) {
    if (flags->system_file) return read_text(flags->system_file, system, error);
    if (flags->system) buf_puts(system, flags->system);
    if (system->failed) return error_no_memory(error);
    return text_input_check("the system message", buf_text(system), system->length, error);
}

/* Checked here, so that a typing mistake shows before the model loads, and with the file's name. */
static pl_status read_schema(const run_flags *flags, buf *schema, pl_error *error) {
    if (!flags->schema_file && !flags->schema) return PL_OK;
    if (flags->schema_file) TRY(text_input_read(flags->schema_file, schema, error));
    if (flags->schema) buf_puts(schema, flags->schema);
    if (schema->failed) return error_no_memory(error);
    json_t *parsed = NULL;
    pl_status status = json_read_exact(buf_text(schema), schema->length, JSON_DEFAULT_MAX_DEPTH, &parsed, error);
    if (status != PL_OK) error_prefix(error, "%s", flags->schema_file ? flags->schema_file : "--json-schema");
    json_decref(parsed);
    return status;
}

static pl_status answer_once(conversation *c, const buf *prompt, pl_error *error) {
    TRY(conversation_ask(c, prompt->data, prompt->length, error));
    if (c->context_full)
        cli_notice("the context of %u tokens is full, so the reply ends here",
                   pl_engine_get_info(c->engine)->context_size);
    return PL_OK;
}

/* An empty prompt starts a chat. */
static pl_status converse(conversation *c, const char *name, const buf *prompt, pl_error *error) {
    if (!c->raw && !pl_engine_get_info(c->engine)->chat_template) {
        if (c->system)
            return error_set(error, PL_ERR_INVALID,
                             "%s has no chat template, so it cannot take a system message; put that in the prompt",
                             name);
        cli_notice("%s has no chat template, so it continues the text rather than answering it", name);
        c->raw = true;
    }
    return prompt->length ? answer_once(c, prompt, error) : chat_loop_run(c, name, error);
}

/* Without -m, the first operand is the model if it looks like one. */
static void take_model_from_words(run_flags *flags) {
    flag_list *given = &flags->words;
    size_t first = flags->first_operand;
    if (flags->model.name || first >= given->count || !model_word_is_model(given->items[first])) return;
    flags->model.name = given->items[first];
    flags->model_from_word = true;
    memmove(given->items + first, given->items + first + 1, (--given->count - first) * sizeof *given->items);
}

static pl_status find_model(const run_flags *flags, local_model *model, pl_error *error) {
    pl_status status = model_resolve(&flags->model, model, error);
    if (status == PL_ERR_IO && flags->model_from_word)
        error_write(error, status, "%s; if the word starts a prompt, give that with -p", error->message);
    return status;
}

static pl_status load_and_converse(run_flags *flags, const buf *prompt, pl_error *error) {
    buf system = {0}, schema = {0};
    local_model model = {0};
    conversation c = {.sampling = &flags->sampling,
                      .raw = flags->raw,
                      .json = flags->json,
                      .stats = flags->stats || (flags->model.engine.op_timing && !flags->json)};
    pl_status status = read_system_message(flags, &system, error);
    if (status == PL_OK) status = read_schema(flags, &schema, error);
    c.system = system.data;
    c.schema = (pl_string){schema.data, schema.length};
    if (status == PL_OK) status = find_model(flags, &model, error);
    if (status == PL_OK)
        status = recipe_flags_apply(&flags->recipes, flags->argc, flags->argv, model.path, &flags->model, error);
    if (status == PL_OK) status = model_open_engine(&flags->model, model.path, &c.engine, error);
    if (status == PL_OK) status = converse(&c, model.name, prompt, error);
    conversation_clear(&c);
    pl_engine_destroy(c.engine);
    local_model_free(&model);
    buf_free(&system);
    buf_free(&schema);
    return status;
}

static int run(const flag_syntax *syntax, run_flags *flags) {
    take_model_from_words(flags);
    if (flags->raw && (flags->system || flags->system_file))
        return cli_usage_error(syntax, "--raw skips the chat template, so it cannot take a system message");
    if (flags->system && flags->system_file) return cli_usage_error(syntax, "give --system or its file, not both");
    if (flags->schema && flags->schema_file) return cli_usage_error(syntax, "give --schema or --json-schema, not both");
    if ((flags->schema || flags->schema_file) && flags->sampling.request.grammar.length)
        return cli_usage_error(syntax, "give a schema or a grammar, not both");
    bool chats = !flags->words.count && !flags->file && isatty(STDIN_FILENO);
    buf prompt = {0};
    pl_error error;
    pl_status status = read_prompt(flags, &prompt, &error);
    bool empty = status == PL_OK && !chats && !prompt.length;
    if (status == PL_OK && !empty) status = load_and_converse(flags, &prompt, &error);
    buf_free(&prompt);
    if (empty && flags->model_from_word)
        return cli_usage_error(
            syntax, "%s names the model, so the prompt is empty: give one, pipe one in, or chat on a terminal",
            flags->model.name);
    if (empty) return cli_usage_error(syntax, "the prompt is empty: give one, pipe one in, or chat on a terminal");
    return cli_exit_code(status, &error);
}

int command_run(int argc, char **argv) {
    run_flags flags = {argc, argv, .sampling = SAMPLING_FLAGS_INIT};
    const flag_group groups[] = {model_flag_group(&flags.model),       {"Prompt and output", table, &flags},
                                 sampling_flag_group(&flags.sampling), engine_flag_group(&flags.model),
                                 recipe_flag_group(&flags.recipes),    {0}};
    const flag_syntax syntax = {
        .usage = "run [[-m] MODEL] [FLAGS] [PROMPT]",
        .about =
            "Answers PROMPT, followed by any text that is piped in. On a terminal with no prompt, chats. The answer "
            "goes to stdout and a thinking model's reasoning to stderr. Without -m, a first word that looks like a "
            "model's file, folder or name is the model. With neither, takes a small default model.",
        .groups = groups,
        .operands = &flags.words,
    };
    int exit_code;
    if (cli_parse(&syntax, argc, argv, &exit_code)) exit_code = run(&syntax, &flags);
    words_clear(&flags.recipes.applied);
    flag_list_free(&flags.words);
    sampling_flags_free(&flags.sampling);
    return exit_code;
}
