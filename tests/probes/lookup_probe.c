/* The C half of tools/fit_lookup.py. Reads and writes JSON Lines.
 *
 * lookup_probe record MODEL        {"category", "messages"} to {"category", "prompt": IDS, "reply": [{"token", "top"}]}
 * lookup_probe evidence cold|warm  a recording to, by reply token from the second on, [[candidate, features...], ...]
 * lookup_probe chains cold|warm    likewise to [[proposal, confidence], ...]
 * lookup_probe wrong MODEL         adds "wrong": {"token", "top"} to the steps at which the ranker would have missed
 * lookup_probe hunches cold|warm   such a recording to [[right token, [[candidate, features...], ...]], ...]
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/mem.h"
#include "draft/lookup/hunch.h"
#include "draft/lookup/lookup.h"
#include "draft/lookup/ranker.h"

enum { BATCH = 16, REPLY_TOKENS = 128, MAX_TOKENS = 1 << 16, LEAD_IN = 8, DEPTH = 15 };

static pl_error error = {PL_ERR_MEMORY, "out of memory"};

static void require(bool condition) {
    if (condition) return;
    fprintf(stderr, "lookup_probe: %s\n", error.message);
    exit(1);
}

static json_t *read_line(void) {
    return json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL);
}

static void write_line(json_t *value) {
    json_dumpf(value, stdout, JSON_COMPACT | JSON_REAL_PRECISION(5));
    putchar('\n');
    json_decref(value);
}

static pl_request *start(pl_engine *engine, pl_request_options options, uint32_t tokens) {
    options.max_tokens = tokens;
    options.temperature = 0;
    options.logprobs = true;
    options.top_logprobs = PL_DRAFT_CANDIDATES;
    pl_request *request;
    require(pl_request_submit(engine, &options, &request, &error) == PL_OK);
    return request;
}

static pl_request *submit(pl_engine *engine, const json_t *question) {
    json_t *chat = json_pack("{sO}", "messages", json_object_get(question, "messages"));
    char *text = json_dumps(chat, 0);
    require(text);
    pl_request_options options = PL_REQUEST_OPTIONS_INIT;
    options.chat = (pl_string){text, strlen(text)};
    pl_request *request = start(engine, options, REPLY_TOKENS);
    free(text);
    json_decref(chat);
    return request;
}

static json_t *step_json(pl_token token, const pl_event *event) {
    json_t *top = json_array();
    for (size_t i = 0; i < event->top_count; i++)
        json_array_append_new(top, json_pack("[if]", event->top[i].token, event->top[i].logprob));
    return json_pack("{si so}", "token", token, "top", top);
}

static void write_transcript(pl_request *request, json_t *question) {
    json_t *prompt = json_array(), *reply = json_array();
    size_t count;
    const pl_token *tokens = pl_request_prompt(request, &count);
    for (size_t i = 0; i < count; i++) json_array_append_new(prompt, json_integer(tokens[i]));
    for (const pl_event *event; (event = pl_request_next(request, -1));)
        if (event->kind == PL_EVENT_TOKEN) json_array_append_new(reply, step_json(event->token, event));
    write_line(
        json_pack("{sO so so}", "category", json_object_get(question, "category"), "prompt", prompt, "reply", reply));
    json_decref(question);
    pl_request_release(request);
}

static pl_engine *open_engine(const char *model) {
    pl_engine_options options = PL_ENGINE_OPTIONS_INIT;
    options.model = model;
    pl_engine *engine;
    require(pl_engine_create(&options, &engine, &error) == PL_OK);
    return engine;
}

static void record(pl_engine *engine) {
    for (size_t count = BATCH; count == BATCH;) {
        json_t *questions[BATCH];
        pl_request *requests[BATCH];
        for (count = 0; count < BATCH && (questions[count] = read_line()); count++)
            requests[count] = submit(engine, questions[count]);
        for (size_t i = 0; i < count; i++) write_transcript(requests[i], questions[i]);
    }
}

typedef struct {
    pl_token tokens[MAX_TOKENS];
    pl_draft_verified verified[MAX_TOKENS]; /* after the token of the same index */
    pl_draft_verified wrong[MAX_TOKENS];    /* after another in its place; that token is -1 where there is none */
    uint32_t prompt_count, count;
    json_t *line;
} transcript;

static pl_draft_verified read_top(const json_t *step, pl_token previous, pl_token token) {
    const json_t *top = json_object_get(step, "top");
    pl_draft_verified verified = {previous, .token = token};
    for (size_t k = 0; k < PL_DRAFT_CANDIDATES; k++) {
        verified.ids[k] = k < json_array_size(top) ? json_integer_value(json_array_get(json_array_get(top, k), 0)) : -1;
        verified.logits[k] = json_number_value(json_array_get(json_array_get(top, k), 1));
    }
    return verified;
}

static bool read_transcript(transcript *t) {
    json_decref(t->line);
    json_t *line = t->line = read_line(), *prompt = json_object_get(line, "prompt"),
           *reply = json_object_get(line, "reply");
    if (!line) return false;
    t->prompt_count = (uint32_t)json_array_size(prompt);
    t->count = t->prompt_count + (uint32_t)json_array_size(reply);
    error = (pl_error){PL_ERR_INVALID, "a transcript is too short or too long"};
    require(t->prompt_count >= LEAD_IN && t->count <= MAX_TOKENS);
    for (uint32_t i = 0; i < t->prompt_count; i++) t->tokens[i] = json_integer_value(json_array_get(prompt, i));
    for (uint32_t i = t->prompt_count; i < t->count; i++) {
        json_t *step = json_array_get(reply, i - t->prompt_count), *wrong = json_object_get(step, "wrong");
        t->tokens[i] = json_integer_value(json_object_get(step, "token"));
        t->verified[i - 1] = read_top(step, t->tokens[i - 2], t->tokens[i - 1]);
        t->wrong[i] =
            read_top(wrong, t->tokens[i - 1], wrong ? json_integer_value(json_object_get(wrong, "token")) : -1);
    }
    return true;
}

static json_t *candidates_json(const evidence *found, int features) {
    json_t *candidates = json_array();
    for (uint32_t c = 0; c < found->count; c++) {
        json_t *row = json_pack("[i]", found->candidates[c].token);
        for (int f = 0; f < features; f++) json_array_append_new(row, json_real(found->candidates[c].features[f]));
        json_array_append_new(candidates, row);
    }
    return candidates;
}

/* Is called where token `i` is pending, and adds to the reply's line of output. */
typedef void (*visitor)(const transcript *t, uint32_t i, evidence_sources sources, json_t *out);

static void add_evidence(const transcript *t, uint32_t i, evidence_sources sources, json_t *out) {
    (void)t, (void)i;
    evidence found;
    evidence_gather(&sources, 0, &found);
    json_array_append_new(out, candidates_json(&found, FEATURE_COUNT));
}

static pl_engine *recorder;

/* Where the ranker has no guess, the proposal is the token that came second before. */
static void add_wrong(const transcript *t, uint32_t i, evidence_sources sources, json_t *out) {
    (void)out;
    static pl_token tokens[MAX_TOKENS];
    evidence found;
    float chances[EVIDENCE_MAX_CANDIDATES];
    evidence_gather(&sources, 0, &found);
    memcpy(tokens, t->tokens, (i + 1) * sizeof *tokens);
    tokens[i + 1] = found.count ? found.candidates[ranker_weigh(&found, chances)].token : t->verified[i - 1].ids[1];
    if (tokens[i + 1] == t->tokens[i + 1]) return;
    pl_request_options options = PL_REQUEST_OPTIONS_INIT;
    options.tokens = tokens;
    options.token_count = i + 2;
    pl_request *request = start(recorder, options, 1);
    json_t *step = json_array_get(json_object_get(t->line, "reply"), i + 1 - t->prompt_count);
    for (const pl_event *event; (event = pl_request_next(request, -1));)
        if (event->kind == PL_EVENT_TOKEN) json_object_set_new(step, "wrong", step_json(tokens[i + 1], event));
    pl_request_release(request);
}

/* The token that the sampler would choose, or -1 for one that was not recorded. Those stand in as several that are a
 * little less likely than the last that was. */
static pl_token sample_recorded(const pl_draft_verified *v, const evidence_sources *sources) {
    double heat = sources->temperature, unlisted = 1, each = v->logits[PL_DRAFT_CANDIDATES - 1] - 1;
    if (heat == 0) return v->ids[0];
    for (size_t k = 0; k < PL_DRAFT_CANDIDATES; k++) unlisted -= expf(v->logits[k]);
    double best = log(MAX(unlisted, 1e-9)) - each + each / heat + pl_draft_noise(sources->seed, 1, 0);
    pl_token token = -1;
    for (size_t k = 0; k < PL_DRAFT_CANDIDATES; k++) {
        double score = v->logits[k] / heat + pl_draft_noise(sources->seed, 0, v->ids[k]);
        if (score <= best) continue;
        best = score;
        token = v->ids[k];
    }
    return token;
}

/* Each position is shown greedy and sampled. Some are shown as if no proposal had been verified. */
static void add_hunches(const transcript *t, uint32_t i, evidence_sources sources, json_t *out) {
    static uint64_t seed;
    for (int sampled = 0; sampled < 2; sampled++) {
        sources.seed = ++seed;
        sources.temperature = sampled ? 0.3f + 0.1f * (float)(seed % 9) : 0;
        evidence found, hunches;
        float chances[EVIDENCE_MAX_CANDIDATES];
        evidence_gather(&sources, 0, &found);
        if (chances[ranker_weigh(&found, chances)] >= HUNCH_BELOW) continue;
        last_pass last = {&t->verified[i - 1], t->wrong[i].token >= 0 && seed % 7 ? &t->wrong[i] : NULL};
        hunch_gather(&sources, 0, last, &found, chances, &hunches);
        json_array_append_new(out, json_pack("[io]", sample_recorded(&t->verified[i], &sources),
                                             candidates_json(&hunches, HUNCH_FEATURES)));
    }
}

static void replay(transcript *t, bool warm, visitor visit) {
    history text, replies;
    recycler recycled;
    require(history_alloc(&replies, MAX_TOKENS, true) && recycler_init(&recycled, MAX_TOKENS));
    for (uint64_t owner = 0; read_transcript(t); owner += !warm) {
        require(history_alloc(&text, t->count, false));
        evidence_sources sources = {&text, &replies, &recycled, owner, .prompt_count = t->prompt_count};
        json_t *out = visit == add_wrong ? json_incref(t->line) : json_array();
        for (uint32_t i = 0; i + 1 < t->count; i++) {
            history_push(&text, 0, t->tokens[i]);
            if (i < t->prompt_count) continue;
            visit(t, i, sources, out);
            recycler_learn(&recycled, owner, &t->verified[i]);
        }
        write_line(out);
        for (uint32_t i = t->prompt_count - LEAD_IN; i < t->count; i++) history_push(&replies, owner, t->tokens[i]);
        history_push(&replies, owner, HISTORY_BREAK);
        history_free(&text);
    }
    history_free(&replies);
    recycler_free(&recycled);
}

/* Drafts after token `i`, then keeps that token alone. */
static json_t *chain_json(const pl_drafter *drafter, void *group, const transcript *t, uint32_t i) {
    uint32_t depth = DEPTH, step = i + 1 - t->prompt_count, length = 0, one = 1;
    pl_token tokens[PL_DRAFT_MAX_DEPTH];
    float confidence[PL_DRAFT_MAX_DEPTH];
    uint8_t sources[PL_DRAFT_MAX_DEPTH];
    const pl_token *pending = &t->tokens[i];
    const pl_draft_verified *verified = (pl_draft_verified[]){t->verified[i], t->wrong[i + 1]};
    uint32_t rows = 1 + (t->wrong[i + 1].token >= 0);
    pl_draft_round round = {sizeof round, pending,           &depth, &step, 0.03f, &length, tokens,
                            confidence,   .sources = sources};
    pl_draft_update kept = {sizeof kept, &one, &pending, .verified_counts = &rows, .verified = &verified};
    require(drafter->draft(group, &round, &error) == PL_OK && drafter->commit(group, &kept, &error) == PL_OK);
    json_t *chain = json_array();
    for (uint32_t k = 0; k < length; k++) json_array_append_new(chain, json_pack("[if]", tokens[k], confidence[k]));
    return chain;
}

static void replay_chains(transcript *t, bool warm) {
    pl_drafter drafter;
    pl_draft_setup setup = {sizeof setup, .vocab_size = INT32_MAX, .max_rows = 1};
    void *group, *prepared;
    require(lookup_drafter_create(&drafter, &error) == PL_OK);
    require(drafter.open(drafter.self, &setup, &group, &error) == PL_OK);
    while (read_transcript(t)) {
        pl_draft_row row = {sizeof row,      t->tokens,  t->prompt_count + 1, t->prompt_count,
                            t->prompt_count, MAX_TOKENS, .cache_prompt = warm};
        require(drafter.prepare_append(group, &row, &prepared, &error) == PL_OK);
        drafter.append(group, prepared);
        json_t *positions = json_array();
        for (uint32_t i = t->prompt_count; i + 1 < t->count; i++)
            json_array_append_new(positions, chain_json(&drafter, group, t, i));
        write_line(positions);
        drafter.finish(group, 0, t->tokens, t->count);
        drafter.filter_rows(group, NULL, 0);
    }
    drafter.dispose(group);
    lookup_drafter_destroy(&drafter);
}

int main(int argc, char **argv) {
    static transcript current;
    if (argc != 3) return 2;
    bool warm = strcmp(argv[2], "warm") == 0;
    if (strcmp(argv[1], "record") == 0 || strcmp(argv[1], "wrong") == 0) recorder = open_engine(argv[2]);
    if (strcmp(argv[1], "record") == 0)
        record(recorder);
    else if (strcmp(argv[1], "wrong") == 0)
        replay(&current, false, add_wrong);
    else if (strcmp(argv[1], "evidence") == 0)
        replay(&current, warm, add_evidence);
    else if (strcmp(argv[1], "hunches") == 0)
        replay(&current, warm, add_hunches);
    else if (strcmp(argv[1], "chains") == 0)
        replay_chains(&current, warm);
    else
        return 2;
    pl_engine_destroy(recorder);
    return 0;
}
