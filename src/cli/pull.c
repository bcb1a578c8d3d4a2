#include <stdio.h>

#include "cli/commands.h"
#include "cli/model_flags.h"

static int pull(const model_flags *flags) {
    local_model model;
    pl_error error;
    pl_status status = model_resolve(flags, &model, &error);
    if (status == PL_OK) puts(model.path);
    local_model_free(&model);
    return cli_exit_code(status, &error);
}

int command_pull(int argc, char **argv) {
    model_flags flags = {.refresh = true};
    flag_list names = {0};
    const flag_syntax syntax = {
        .usage = "pull [MODEL]",
        .about =
            "Downloads the latest revision of owner/repo[:QUANT] into the Hugging Face cache, and prints its path. "
            "Resumes an interrupted download, and replaces cached files that fail their checksum. With no MODEL, "
            "takes the default one.",
        .groups = (const flag_group[]){model_flag_group(&flags), {0}},
        .operands = &names,
    };
    int exit_code;
    if (cli_parse(&syntax, argc, argv, &exit_code)) {
        bool several = names.count + (flags.name != NULL) > 1;
        if (names.count) flags.name = names.items[0];
        exit_code = several ? cli_usage_error(&syntax, "name one model at a time") : pull(&flags);
    }
    flag_list_free(&names);
    return exit_code;
}
