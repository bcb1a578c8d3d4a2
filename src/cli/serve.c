/* `paceline serve`: turns its flags into the server's settings, and runs the server. */
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/model_open.h"
#include "cli/model_resolve.h"
#include "cli/model_word.h"
#include "cli/recipe_flags.h"
#include "cli/sampling_flags.h"
#include "cli/server_flags.h"

typedef struct {
    model_flags model;
    recipe_flags recipes;
    sampling_flags sampling;
    server_flags server;
} serve_settings;

/* A container set up for llama-server would otherwise serve the default model without a word. */
static void mention_unread_variables(void) {
    static const char prefix[] = "LLAMA_ARG_";
    buf names = {0};
    extern char **environ;
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, prefix, strlen(prefix)) == 0)
            buf_printf(&names, "%s%.*s", names.length ? ", " : "", (int)strcspn(*entry, "="), *entry);
    if (names.length) cli_notice("these variables are not read, so give them as flags: %s", names.data);
    buf_free(&names);
}

static pl_status load_engine(void *user, bool (*keep_going)(void *server, double share), void *server,
                             pl_engine **engine, pl_error *error) {
    const serve_settings *settings = user;
    model_flags model = settings->model;
    model.engine.on_progress = keep_going;
    model.engine.user = server;
    return model_open_engine(&model, settings->server.config.model_path, engine, error);
}

static pl_status serve(serve_settings *settings, const local_model *model, pl_error *error) {
    TRY(server_flags_finish(&settings->server, error));
    server_config *config = &settings->server.config;
    config->model_path = model->path;
    if (!config->model_name) config->model_name = model->name;
    config->sampling = settings->sampling.request;
    config->fixed_seed = settings->sampling.fixed_seed;
    config->template_kwargs = settings->sampling.template_kwargs;
    settings->model.engine.max_json_depth = config->max_json_depth;
    config->log = cli_notices;
    return server_run(config, load_engine, settings, error);
}

int command_serve(int argc, char **argv) {
    serve_settings settings = {.sampling = SAMPLING_FLAGS_INIT, .server.config = server_config_defaults()};
    const flag_group groups[] = {
        model_flag_group(&settings.model),         server_flag_group(&settings.server),
        server_limit_flag_group(&settings.server), engine_limit_flag_group(&settings.model),
        engine_flag_group(&settings.model),        recipe_flag_group(&settings.recipes),
        sampling_flag_group(&settings.sampling),   {0},
    };
    const flag_syntax syntax = {
        .usage = "serve [[-m] MODEL] [FLAGS]",
        .about =
            "Serves a model over HTTP, with the routes of OpenAI, Anthropic and llama-server, and a chat page at /.",
        .groups = groups,
    };
    int exit_code;
    if (model_word_parse(&syntax, argc, argv, &settings.model, &exit_code)) {
        mention_unread_variables();
        local_model model = {0};
        pl_error error;
        pl_status status = model_resolve(&settings.model, &model, &error);
        if (status == PL_OK)
            status = recipe_flags_apply(&settings.recipes, argc, argv, model.path, &settings.model, &error);
        if (status == PL_OK) status = serve(&settings, &model, &error);
        local_model_free(&model);
        exit_code = cli_exit_code(status, &error);
    }
    words_clear(&settings.recipes.applied);
    sampling_flags_free(&settings.sampling);
    server_flags_free(&settings.server);
    return exit_code;
}
