#include "cli/model_flags.h"

#include "cli/text_input.h"

static void on_notice(void *user, const char *message) {
    (void)user;
    cli_notice("%s", message);
}

static bool on_progress(void *user, double share) {
    const pl_engine_options *callers = user;
    cli_progress("loading the model", share, NULL);
    return !callers->on_progress || callers->on_progress(callers->user, share);
}

pl_status model_open_engine(const model_flags *flags, const char *path, pl_engine **engine, pl_error *error) {
    pl_engine_options callers = flags->engine, options = flags->engine;
    options.size = sizeof options;
    options.model = path;
    options.on_notice = on_notice;
    options.on_progress = on_progress;
    options.user = &callers;

    *engine = NULL;
    buf template = {0};
    pl_status status = PL_OK;
    if (flags->chat_template_file) {
        status = text_input_read(flags->chat_template_file, &template, error);
        options.chat_template = buf_text(&template);
    }
    if (status == PL_OK) status = pl_engine_create(&options, engine, error);
    cli_progress_end();
    buf_free(&template);
    return status;
}
