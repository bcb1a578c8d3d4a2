/* Continues one text with two models at once, on one set of threads.
 *
 *     cc two_models.c $(pkg-config --cflags --libs paceline) -o two_models
 *     ./two_models small.gguf large.gguf "Once upon a time"
 */
#include <paceline/paceline.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static pl_error error;

static void check(pl_status status) {
    if (status == PL_OK) return;
    fprintf(stderr, "%s\n", error.message);
    exit(1);
}

/* This needs no weights, so it is quick for a model of any size. */
static void count_tokens(const pl_model *model, const char *text) {
    pl_token *tokens;
    size_t count;
    check(pl_model_tokenize(model, text, strlen(text), 0, &tokens, &count, &error));
    fprintf(stderr, "%s reads the text as %zu tokens\n", pl_model_get_info(model)->name, count);
    pl_free(tokens);
}

static pl_engine *load(pl_runtime *runtime, const char *path, const char *text) {
    pl_model_options file = PL_MODEL_OPTIONS_INIT;
    file.path = path;
    pl_model *model;
    check(pl_model_open(&file, &model, &error));
    count_tokens(model, text);

    pl_engine_options options = PL_ENGINE_OPTIONS_INIT;
    options.runtime = runtime;
    options.opened_model = model;
    options.kv_tokens = 4096; /* by default each engine would count on half of the free memory */
    pl_engine *engine;
    check(pl_engine_create(&options, &engine, &error));
    pl_model_release(model); /* the engine keeps what it needs */
    return engine;
}

static void print_reply(pl_request *request) {
    for (const pl_event *event; (event = pl_request_next(request, -1));) {
        if (event->text.length) fwrite(event->text.data, 1, event->text.length, stdout);
        if (!event->error) continue;
        error = *event->error;
        check(error.status);
    }
    putchar('\n');
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fprintf(stderr, "usage: %s MODEL MODEL TEXT\n", argv[0]);
        return 2;
    }
    const char *text = argv[3];
    pl_runtime_options threads = PL_RUNTIME_OPTIONS_INIT;
    pl_runtime *runtime;
    check(pl_runtime_create(&threads, &runtime, &error));
    pl_engine *engines[2];
    for (int i = 0; i < 2; i++) engines[i] = load(runtime, argv[1 + i], text);
    pl_runtime_release(runtime);

    pl_request_options options = PL_REQUEST_OPTIONS_INIT;
    options.text = (pl_string){text, strlen(text)};
    options.max_tokens = 32;
    options.temperature = 0;
    pl_request *requests[2];
    for (int i = 0; i < 2; i++) check(pl_request_submit(engines[i], &options, &requests[i], &error));
    for (int i = 0; i < 2; i++) {
        print_reply(requests[i]);
        pl_request_release(requests[i]);
        pl_engine_destroy(engines[i]);
    }
    return 0;
}
