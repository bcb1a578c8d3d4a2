/* `paceline pull`: downloads a model and its drafter, and prints the model's path. */
#include <stdio.h>

#include "cli/commands.h"
#include "cli/default_drafter.h"
#include "cli/model_word.h"
#include "cli/recipe_flags.h"

static int pull(model_flags *flags, recipe_flags *recipes) {
    local_model model;
    pl_error error;
    pl_status status = model_resolve(flags, &model, &error);
    if (status == PL_OK) status = recipe_flags_apply(recipes, 0, NULL, model.path, flags, &error);
    if (status == PL_OK) {
        default_drafter_pull(flags, model.path);
        puts(model.path);
    }
    words_clear(&recipes->applied);
    local_model_free(&model);
    return cli_exit_code(status, &error);
}

int command_pull(int argc, char **argv) {
    model_flags flags = {.refresh = true, .purpose = HUB_FOR_KEEPING};
    recipe_flags recipes = {0};
    const flag_syntax syntax = {
        .usage = "pull [MODEL]",
        .about = "Downloads the latest revision of owner/repo[@REVISION][:QUANT] into the Hugging Face cache, and "
                 "prints its path. A model that cannot be run is refused before its weights are downloaded. "
                 "Resumes an interrupted download, and replaces cached files that fail their checksum. With no MODEL, "
                 "takes the default one. Also fetches a draft head that is published with the model, or else the draft "
                 "model that a recipe names.",
        .groups = (const flag_group[]){model_flag_group(&flags), recipe_flag_group(&recipes), {0}},
    };
    int exit_code;
    return model_word_parse(&syntax, argc, argv, &flags, &exit_code) ? pull(&flags, &recipes) : exit_code;
}
