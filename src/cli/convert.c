/* `paceline convert`: writes a model as a GGUF file. */
#include <signal.h>
#include <stdio.h>

#include "base/mem.h"
#include "cli/commands.h"
#include "cli/model_flags.h"
#include "cli/model_resolve.h"
#include "loader/export.h"

typedef struct {
    model_flags model;
    bool omits_head;
    const char *output, *quant, *lora;
} convert_settings;

static const flag convert_flags[] = {
    {"-o --output --outfile", "FILE", flag_text, offsetof(convert_settings, output), .help = "The GGUF file to write"},
    {"--quant --outtype", "f32|f16|bf16|q8_0|q4_0", flag_choice, offsetof(convert_settings, quant),
     .help = "The type of the weights. Default: q8_0 for a folder, and unchanged for a GGUF file"},
    {"--no-mtp", NULL, flag_on, offsetof(convert_settings, omits_head), .help = "Leave out the model's own MTP head"},
    {"--lora", "FILE", flag_text_once, offsetof(convert_settings, lora),
     .help = "A LoRA adapter to merge into the weights. Without --quant, the matrices of a GGUF file that it changes "
             "become f16"},
    {0},
};

static volatile sig_atomic_t interrupted;

static void on_signal(int number) {
    (void)number;
    interrupted = 1;
}

/* A signal cancels the conversion rather than killing the process, so that the partial file is removed. */
static void end_gently_on_signals(void) {
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (signal(endings[i], on_signal) == SIG_IGN) signal(endings[i], SIG_IGN);
}

static bool show_progress(void *user, double share) {
    (void)user;
    cli_progress("Converting", share, NULL);
    return !interrupted;
}

static pl_status convert(const convert_settings *settings, const char *path, pl_error *error) {
    const source_options options = {settings->quant, .requantize = settings->quant != NULL, .notices = cli_notices,
                                    .lora = settings->lora, .merges_lora = true};
    model_source *source;
    TRY(source_open(path, &options, &source, error));
    end_gently_on_signals();
    pl_status status = source_export(source, settings->output,
                                     &(export_options){settings->omits_head, .progress = show_progress}, error);
    cli_progress_end();
    if (status == PL_OK) puts(settings->output);
    source_close(source);
    return status;
}

int command_convert(int argc, char **argv) {
    convert_settings settings = {0};
    const flag_syntax syntax = {
        .usage = "convert -m MODEL -o OUT.gguf [--quant Q] [--lora FILE]",
        .about = "Writes a model as one GGUF file, which llama.cpp also loads, with its tokenizer, chat template, end "
                 "tokens and sampling defaults. The file appears whole or not at all.",
        .groups = (const flag_group[]){model_flag_group(&settings.model), {"Output", convert_flags, &settings}, {0}},
    };
    int exit_code;
    if (!cli_parse(&syntax, argc, argv, &exit_code)) return exit_code;
    if (!settings.output || !*settings.output) return cli_usage_error(&syntax, "name the file to write with -o");

    local_model model;
    pl_error error;
    pl_status status = model_resolve(&settings.model, &model, &error);
    if (status == PL_OK) status = convert(&settings, model.path, &error);
    local_model_free(&model);
    return cli_exit_code(status, &error);
}
