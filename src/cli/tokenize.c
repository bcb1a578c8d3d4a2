/* `paceline tokenize`: prints the ids of standard input. It reads a model's tokenizer and none of its weights. */
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/commands.h"
#include "cli/model_flags.h"
#include "cli/model_resolve.h"

#define MAX_INPUT_BYTES ((size_t)1 << 30)

typedef struct {
    model_flags model;
    bool add_special, parse_special;
} settings;

static const flag text_flags[] = {
    {"--add-special", NULL, flag_on, offsetof(settings, add_special),
     .help = "Add what the model puts around a text, such as BOS"},
    {"--no-parse-special", NULL, flag_off, offsetof(settings, parse_special),
     .help = "Treat control tokens in the text as plain text"},
    {0},
};

static pl_status print_ids(const pl_model *model, const settings *s, const buf *text, pl_error *error) {
    unsigned flags =
        (s->add_special ? PL_TOKENIZE_ADD_SPECIAL : 0) | (s->parse_special ? PL_TOKENIZE_PARSE_SPECIAL : 0);
    pl_token *tokens;
    size_t count;
    TRY(pl_model_tokenize(model, text->data, text->length, flags, &tokens, &count, error));
    putchar('[');
    for (size_t i = 0; i < count; i++) printf("%s%d", i ? ", " : "", tokens[i]);
    puts("]");
    pl_free(tokens);
    return PL_OK;
}

static pl_status tokenize(const settings *s, pl_error *error) {
    local_model found = {0};
    pl_model *model = NULL;
    buf text = {0};
    pl_status status = model_resolve(&s->model, &found, error);
    pl_model_options options = {.size = sizeof options, .path = found.path, .vocab_only = true};
    if (status == PL_OK) status = pl_model_open(&options, &model, error);
    /* The bytes as they are: a carriage return or a byte-order mark has tokens too. */
    if (status == PL_OK) status = file_read_fd(STDIN_FILENO, "standard input", MAX_INPUT_BYTES, &text, error);
    if (status == PL_OK) status = print_ids(model, s, &text, error);
    buf_free(&text);
    pl_model_release(model);
    local_model_free(&found);
    return status;
}

int command_tokenize(int argc, char **argv) {
    settings s = {.model.purpose = HUB_FOR_TOKENIZER, .parse_special = true};
    const flag_group groups[] = {model_flag_group(&s.model), {"Text", text_flags, &s}, {0}};
    const flag_syntax syntax = {.usage = "tokenize -m MODEL < TEXT",
                                .about = "Prints the token ids of standard input as a JSON array, adding no BOS.\n"
                                         "MODEL may be a GGUF file that holds only a vocabulary.",
                                .groups = groups};
    int exit_code;
    if (!cli_parse(&syntax, argc, argv, &exit_code)) return exit_code;
    pl_error error;
    return cli_exit_code(tokenize(&s, &error), &error);
}
