/* Streams a model's continuation of a text.
 *
 *     cc complete.c $(pkg-config --cflags --libs paceline) -o complete
 *     ./complete model.gguf "Once upon a time"
 */
#include <paceline/paceline.h>
#include <stdio.h>
#include <string.h>

static int fail(const pl_error *error) {
    fprintf(stderr, "%s\n", error->message);
    return 1;
}

static int complete(pl_engine *engine, const char *text) {
    pl_request_options options = PL_REQUEST_OPTIONS_INIT;
    options.text = (pl_string){text, strlen(text)};
    options.max_tokens = 32;
    options.temperature = 0;

    pl_request *request;
    pl_error error;
    if (pl_request_submit(engine, &options, &request, &error) != PL_OK) return fail(&error);

    int exit_code = 0;
    for (const pl_event *event; (event = pl_request_next(request, -1));) {
        if (event->text.length) fwrite(event->text.data, 1, event->text.length, stdout);
        fflush(stdout);
        if (event->error) exit_code = fail(event->error);
        if (event->kind == PL_EVENT_DONE) fprintf(stderr, "\nfirst token after %.1f ms\n", event->stats->ttft_ms);
    }
    pl_request_release(request);
    return exit_code;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s MODEL TEXT\n", argv[0]);
        return 2;
    }
    pl_engine_options options = PL_ENGINE_OPTIONS_INIT;
    options.model = argv[1];

    pl_engine *engine;
    pl_error error;
    if (pl_engine_create(&options, &engine, &error) != PL_OK) return fail(&error);
    int exit_code = complete(engine, argv[2]);
    pl_engine_destroy(engine);
    return exit_code;
}
