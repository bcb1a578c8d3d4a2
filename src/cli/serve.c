/* `paceline serve`: turns its flags into the server's settings, and runs the server. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/mem.h"
#include "cli/commands.h"
#include "cli/model_open.h"
#include "cli/model_resolve.h"
#include "cli/model_word.h"
#include "cli/recipe_flags.h"
#include "cli/sampling_flags.h"
#include "cli/text_input.h"
#include "server/server.h"

typedef struct {
    model_flags model;
    recipe_flags recipes;
    sampling_flags sampling;
    server_config server;
    buf api_keys, origins, hosts; /* comma-separated */
} serve_settings;

#define FIELD(name) offsetof(serve_settings, name)

/* An empty list would switch its check off, which is never what an unset shell variable meant. */
static pl_status add_to_list(const flag *f, const char *text, void *field, pl_error *error) {
    (void)f;
    buf *list = field;
    size_t before = list->length;
    for (const char *at = text; *(at += strspn(at, ", \t\n")); at += strcspn(at, ", \t\n"))
        buf_printf(list, "%.*s,", (int)strcspn(at, ", \t\n"), at);
    if (list->failed) return error_no_memory(error);
    return list->length > before ? PL_OK : error_set(error, PL_ERR_INVALID, "it is empty");
}

/* Appends the keys of a file or a comma-separated list, and changes `text`. A message gives the place of a bad key,
 * never its text. Words are not taken for keys: a title or a note would let anyone in who guessed it. */
static pl_status add_keys(char *text, bool is_file, buf *list, pl_error *error) {
    size_t before = list->length, place = 1;
    for (char *key; (key = strsep(&text, is_file ? "\n" : ",\n")); place++) {
        key += strspn(key, " \t\r");
        size_t length = strcspn(key, is_file ? "#" : "");
        while (length && strchr(" \t\r", key[length - 1])) length--;
        if (length && key[length] == '#' && strcspn(key + length + 1, " \t\r") > length)
            return error_set(
                error, PL_ERR_INVALID,
                "line %zu looks like a key that holds #, which starts a comment: replace the key, or put a "
                "space before the comment",
                place);
        if (length && (key[length - 1] == ':' || strspn(key, "-=*_") >= length))
            return error_set(error, PL_ERR_INVALID, "%s %zu looks like a heading, not a key", is_file ? "line" : "item",
                             place);
        for (size_t i = 0; i < length; i++)
            if ((unsigned char)key[i] <= ' ' || (unsigned char)key[i] > '~' || key[i] == ',')
                return error_set(error, PL_ERR_INVALID,
                                 "%s %zu is not one key: a key is ASCII with no space or comma; %s",
                                 is_file ? "line" : "item", place,
                                 is_file ? "give one a line, and start a comment with #" : "separate keys with commas");
        if (length) buf_printf(list, "%.*s,", (int)length, key);
    }
    if (list->failed) return error_no_memory(error);
    return list->length > before ? PL_OK : error_set(error, PL_ERR_INVALID, "it is empty: it holds no key");
}

static pl_status add_key_list(const flag *f, const char *text, void *field, pl_error *error) {
    (void)f;
    char *copy = mem_strdup(text);
    pl_status status = copy ? add_keys(copy, false, field, error) : error_no_memory(error);
    mem_free(copy);
    return status;
}

static pl_status add_key_file(const flag *f, const char *path, void *field, pl_error *error) {
    (void)f;
    buf text = {0};
    pl_status status = text_input_read(path, &text, error);
    if (status == PL_OK) status = add_keys(text.data, true, field, error);
    buf_free(&text);
    return status;
}

static const flag server_table[] = {
    {"--host", "HOST", flag_text, FIELD(server.host), .help = "The address to listen on. Default 127.0.0.1"},
    {"--port", "N", flag_u32, FIELD(server.port), .max = 65535, .help = "Default 8080; 0 takes a free one and logs it"},
    {"-a --alias", "NAME", flag_text, FIELD(server.model_name), .help = "The model's name in replies"},
    {"--api-key", "KEY", add_key_list, FIELD(api_keys),
     .help = "Require one of these keys, separated by commas. Default: PACELINE_API_KEY, or LLAMA_API_KEY"},
    {"--api-key-file", "FILE", add_key_file, FIELD(api_keys),
     .help = "The same, with one key a line; # starts a comment"},
    {"--allow-origin", "ORIGIN", add_to_list, FIELD(origins),
     .help = "Let pages from this origin call, such as http://localhost:3000; * is any"},
    {"--allow-host", "NAME", add_to_list, FIELD(hosts), .help = "Accept this name in the Host header; * is any"},
    {"--threads-http", "N", flag_u32, FIELD(server.workers), .min = 1, .max = 256,
     .help = "Threads that parse and tokenize requests. Default 4"},
    {"--sse-keep-alive", "SECONDS", flag_double, FIELD(server.keep_alive_s), .min = 0.01, .max = 86400,
     .help = "How often a silent stream gets a comment. Default 5"},
    {"--drain-timeout", "SECONDS", flag_double, FIELD(server.drain_s), .max = 86400,
     .help = "How long replies may run on after SIGTERM. Default 8"},
    {"--ssl-key-file --ssl-cert-file --api-prefix --path", .set = flag_refused},
    {0},
};

static const flag limit_table[] = {
    {"--max-body-mb", "N", flag_u32, FIELD(server.max_body_mb), .min = 1, .max = 2047,
     .help = "The largest request body in MiB. Default 32"},
    {"--request-memory-mb", "N", flag_u32, FIELD(server.request_memory_mb), .min = 1, .max = 1 << 20,
     .help = "What requests and their unsent replies may hold together, in MiB; one gets half. Default 512"},
    {"--max-json-depth", "N", flag_u32, FIELD(server.max_json_depth), .min = 1, .max = 1024,
     .help = "The deepest nesting in a body. Default 128"},
    {"--max-json-values", "N", flag_u32, FIELD(server.max_json_values), .min = 1,
     .help = "The most values in a body. Default: the context plus 250000"},
    {"--max-connections", "N", flag_u32, FIELD(server.max_connections), .min = 1, .max = 1000000,
     .help = "Default 1024"},
    {"-to --timeout", "SECONDS", flag_u32, FIELD(server.timeout_s), .min = 1, .max = INT32_MAX,
     .help = "Close a connection that is idle, or whose client reads nothing, for this long. Default 120"},
    {0},
};

static pl_status read_key_from_environment(serve_settings *settings, pl_error *error) {
    const char *name = getenv("PACELINE_API_KEY") ? "PACELINE_API_KEY" : "LLAMA_API_KEY", *keys = getenv(name);
    if (!keys || settings->api_keys.length) return PL_OK;
    pl_status status = add_key_list(NULL, keys, &settings->api_keys, error);
    if (status != PL_OK) error_prefix(error, "%s", name);
    return status;
}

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
    return model_open_engine(&model, settings->server.model_path, engine, error);
}

static pl_status serve(serve_settings *settings, const local_model *model, pl_error *error) {
    TRY(read_key_from_environment(settings, error));
    server_config *config = &settings->server;
    config->model_path = model->path;
    if (!config->model_name) config->model_name = model->name;
    config->api_keys = settings->api_keys.data;
    config->allowed_origins = settings->origins.data;
    config->allowed_hosts = settings->hosts.data;
    config->sampling = settings->sampling.request;
    config->fixed_seed = settings->sampling.fixed_seed;
    config->template_kwargs = settings->sampling.template_kwargs;
    settings->model.engine.max_json_depth = config->max_json_depth;
    config->log = cli_notices;
    return server_run(config, load_engine, settings, error);
}

int command_serve(int argc, char **argv) {
    serve_settings settings = {.sampling = SAMPLING_FLAGS_INIT, .server = server_config_defaults()};
    const flag_group groups[] = {
        model_flag_group(&settings.model),       {"Server", server_table, &settings},
        {"Limits", limit_table, &settings},      engine_limit_flag_group(&settings.model),
        engine_flag_group(&settings.model),      recipe_flag_group(&settings.recipes),
        sampling_flag_group(&settings.sampling), {0},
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
    buf_free(&settings.api_keys);
    buf_free(&settings.origins);
    buf_free(&settings.hosts);
    return exit_code;
}
