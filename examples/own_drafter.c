/* A drafter of the program's own: it bets that each token is followed by whatever followed it last time.
 *
 *     cc own_drafter.c $(pkg-config --cflags --libs paceline) -o own_drafter
 *     ./own_drafter model.gguf "one two three one two three"
 */
#include <paceline/drafter.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ROWS = 16 };

typedef struct {
    pl_token last;        /* the newest processed token, or -1 */
    pl_token followers[]; /* by token; -1 if it has had none */
} row;

typedef struct {
    uint32_t vocab_size, count;
    row *rows[MAX_ROWS];
} group;

static void learn(row *r, const pl_token *tokens, uint32_t count) {
    for (uint32_t i = 0; i < count; r->last = tokens[i++])
        if (r->last >= 0) r->followers[r->last] = tokens[i];
}

static pl_status no_memory(pl_error *error) {
    snprintf(error->message, sizeof error->message, "out of memory");
    return error->status = PL_ERR_MEMORY;
}

static pl_status open_group(void *self, const pl_draft_setup *setup, void **out, pl_error *error) {
    (void)self;
    group *g = *out = calloc(1, sizeof *g);
    if (!g) return no_memory(error);
    g->vocab_size = setup->vocab_size;
    return PL_OK;
}

static uint32_t row_count(const void *self) {
    return ((const group *)self)->count;
}

static pl_status prepare_append(void *self, const pl_draft_row *joining, void **prepared, pl_error *error) {
    size_t bytes = sizeof(row) + ((group *)self)->vocab_size * sizeof(pl_token);
    row *r = *prepared = malloc(bytes);
    if (!r) return no_memory(error);
    memset(r, -1, bytes);
    learn(r, joining->tokens, joining->processed);
    return PL_OK;
}

static void append(void *self, void *prepared) {
    group *g = self;
    g->rows[g->count++] = prepared;
}

static void dispose_prepared(void *self, void *prepared) {
    (void)self;
    free(prepared);
}

static void filter_rows(void *self, const uint32_t *keep, uint32_t count) {
    group *g = self, old = *g;
    for (g->count = 0; g->count < count; g->count++) {
        g->rows[g->count] = old.rows[keep[g->count]];
        old.rows[keep[g->count]] = NULL;
    }
    for (uint32_t i = 0; i < old.count; i++) free(old.rows[i]);
}

static void dispose(void *self) {
    filter_rows(self, NULL, 0);
    free(self);
}

static pl_status draft(void *self, const pl_draft_round *round, pl_error *error) {
    (void)error;
    const group *g = self;
    for (size_t i = 0; i < g->count; i++) {
        pl_token token = round->pending[i];
        while (round->lengths[i] < round->depth[i] && (token = g->rows[i]->followers[token]) >= 0)
            round->tokens[i * PL_DRAFT_MAX_DEPTH + round->lengths[i]++] = token;
    }
    return PL_OK;
}

/* Drafting changes nothing here, so one function serves as both `commit` and `consume`. */
static pl_status take_tokens(void *self, const pl_draft_update *update, pl_error *error) {
    (void)error;
    const group *g = self;
    for (uint32_t i = 0; i < g->count; i++) learn(g->rows[i], update->tokens[i], update->lengths[i]);
    return PL_OK;
}

static const pl_drafter follower = {
    .size = sizeof(pl_drafter),
    .name = "follower",
    .open = open_group,
    .dispose = dispose,
    .row_count = row_count,
    .prepare_append = prepare_append,
    .append = append,
    .dispose_prepared = dispose_prepared,
    .filter_rows = filter_rows,
    .draft = draft,
    .commit = take_tokens,
    .consume = take_tokens,
};

/* Prints the reply, and what the drafter did for it. */
static pl_status report(pl_request *request, pl_error *error) {
    for (const pl_event *event; (event = pl_request_next(request, -1));) {
        printf("%.*s", (int)event->text.length, event->text.data);
        if (event->error) return (*error = *event->error).status;
        if (event->kind != PL_EVENT_DONE) continue;
        const pl_drafter_stats *ours = &event->stats->spec->by_drafter[0];
        fprintf(stderr, "\n%s: %u of %u proposals accepted\n", ours->name, ours->accepted, ours->drafted);
    }
    return PL_OK;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s MODEL TEXT\n", argv[0]);
        return 2;
    }
    pl_engine_options settings = PL_ENGINE_OPTIONS_INIT;
    settings.model = argv[1];
    settings.max_running = MAX_ROWS;
    settings.draft = "model"; /* ours alone; "auto" would combine it with lookup */
    settings.drafters = (const pl_drafter *[]){&follower};
    settings.drafter_count = 1;

    pl_request_options options = PL_REQUEST_OPTIONS_INIT;
    options.text = (pl_string){argv[2], strlen(argv[2])};
    options.max_tokens = 48;
    options.temperature = 0;

    pl_engine *engine = NULL;
    pl_request *request = NULL;
    pl_error error;
    pl_status status = pl_engine_create(&settings, &engine, &error);
    if (status == PL_OK) status = pl_request_submit(engine, &options, &request, &error);
    if (status == PL_OK) status = report(request, &error);
    if (status != PL_OK) fprintf(stderr, "%s\n", error.message);
    pl_request_release(request);
    pl_engine_destroy(engine);
    return status != PL_OK;
}
