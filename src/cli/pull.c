/* `paceline pull`: downloads a model and prints its path. */
#include <stdio.h>

#include "cli/commands.h"
#include "cli/model_resolve.h"
#include "cli/model_word.h"

static int pull(const model_flags *flags) {
    local_model model;
    pl_error error;
    pl_status status = model_resolve(flags, &model, &error);
    if (status == PL_OK) puts(model.path);
    local_model_free(&model);
    return cli_exit_code(status, &error);
}

int command_pull(int argc, char **argv) {
    model_flags flags = {.refresh = true, .purpose = HUB_FOR_KEEPING};
    const flag_syntax syntax = {
        .usage = "pull [MODEL]",
        .about = "Downloads the latest revision of owner/repo[@REVISION][:QUANT] into the Hugging Face cache, and "
                 "prints its path. A model that cannot be run is refused before its weights are downloaded. "
                 "Resumes an interrupted download, and replaces cached files that fail their checksum. With no MODEL, "
                 "takes the default one.",
        .groups = (const flag_group[]){model_flag_group(&flags), {0}},
    };
    int exit_code;
    return model_word_parse(&syntax, argc, argv, &flags, &exit_code) ? pull(&flags) : exit_code;
}
