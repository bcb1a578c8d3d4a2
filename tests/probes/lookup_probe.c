/* The C half of tools/fit_lookup.py. Reads and writes JSON Lines.
 *
 * lookup_probe record MODEL        {"category", "messages"} to {"category", "prompt": IDS, "reply": [{"token", "top"}]}
 * lookup_probe evidence cold|warm  a recording to, by reply token from the second on, [[candidate, features...], ...]
 * lookup_probe chains cold|warm    likewise to [[proposal, confidence], ...]
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/mem.h"
#include "draft/lookup/evidence.h"
#include "draft/lookup/lookup.h"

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

static pl_request *submit(pl_engine *engine, const json_t *question) {
    json_t *chat = json_pack("{sO}", "messages", json_object_get(question, "messages"));
    char *text = json_dumps(chat, 0);
    require(text);
    pl_request_options options = PL_REQUEST_OPTIONS_INIT;
    options.chat = (pl_string){text, strlen(text)};
    options.max_tokens = REPLY_TOKENS;
    options.temperature = 0;
    options.logprobs = true;
    options.top_logprobs = PL_DRAFT_CANDIDATES;
    pl_request *request;
    require(pl_request_submit(engine, &options, &request, &error) == PL_OK);
    free(text);
    json_decref(chat);
    return request;
}

static void write_transcript(pl_request *request, json_t *question) {
    json_t *prompt = json_array(), *reply = json_array();
    size_t count;
    const pl_token *tokens = pl_request_prompt(request, &count);
    for (size_t i = 0; i < count; i++) json_array_append_new(prompt, json_integer(tokens[i]));
    for (const pl_event *event; (event = pl_request_next(request, -1));) {
        if (event->kind != PL_EVENT_TOKEN) continue;
        json_t *top = json_array();
        for (size_t i = 0; i < event->top_count; i++)
            json_array_append_new(top, json_pack("[if]", event->top[i].token, event->top[i].logprob));
        json_array_append_new(reply, json_pack("{si so}", "token", event->token, "top", top));
    }
    write_line(
        json_pack("{sO so so}", "category", json_object_get(question, "category"), "prompt", prompt, "reply", reply));
    json_decref(question);
    pl_request_release(request);
}

static void record(const char *model) {
    pl_engine_options options = PL_ENGINE_OPTIONS_INIT;
    options.model = model;
    pl_engine *engine;
    require(pl_engine_create(&options, &engine, &error) == PL_OK);
    for (size_t count = BATCH; count == BATCH;) {
        json_t *questions[BATCH];
        pl_request *requests[BATCH];
        for (count = 0; count < BATCH && (questions[count] = read_line()); count++)
            requests[count] = submit(engine, questions[count]);
        for (size_t i = 0; i < count; i++) write_transcript(requests[i], questions[i]);
    }
    pl_engine_destroy(engine);
}

typedef struct {
    pl_token tokens[MAX_TOKENS];
    pl_draft_verified verified[MAX_TOKENS]; /* after the token of the same index */
    uint32_t prompt_count, count;
} transcript;

static bool read_transcript(transcript *t) {
    json_t *line = read_line(), *prompt = json_object_get(line, "prompt"), *reply = json_object_get(line, "reply");
    if (!line) return false;
    t->prompt_count = (uint32_t)json_array_size(prompt);
    t->count = t->prompt_count + (uint32_t)json_array_size(reply);
    error = (pl_error){PL_ERR_INVALID, "a transcript is too short or too long"};
    require(t->prompt_count >= LEAD_IN && t->count <= MAX_TOKENS);
    for (uint32_t i = 0; i < t->prompt_count; i++) t->tokens[i] = json_integer_value(json_array_get(prompt, i));
    for (uint32_t i = t->prompt_count; i < t->count; i++) {
        json_t *step = json_array_get(reply, i - t->prompt_count), *top = json_object_get(step, "top");
        t->tokens[i] = json_integer_value(json_object_get(step, "token"));
        pl_draft_verified *verified = &t->verified[i - 1];
        *verified = (pl_draft_verified){.previous = t->tokens[i - 2], .token = t->tokens[i - 1]};
        for (size_t k = 0; k < PL_DRAFT_CANDIDATES; k++) {
            verified->ids[k] =
                k < json_array_size(top) ? json_integer_value(json_array_get(json_array_get(top, k), 0)) : -1;
            verified->logits[k] = json_number_value(json_array_get(json_array_get(top, k), 1));
        }
    }
    json_decref(line);
    return true;
}

static json_t *evidence_json(const evidence_sources *sources) {
    evidence found;
    evidence_gather(sources, 0, &found);
    json_t *candidates = json_array();
    for (uint32_t c = 0; c < found.count; c++) {
        json_t *row = json_pack("[i]", found.candidates[c].token);
        for (int f = 0; f < FEATURE_COUNT; f++) json_array_append_new(row, json_real(found.candidates[c].features[f]));
        json_array_append_new(candidates, row);
    }
    return candidates;
}

static void replay_evidence(transcript *t, bool warm) {
    history text, replies;
    recycler recycled;
    require(history_alloc(&replies, MAX_TOKENS, true) && recycler_init(&recycled, MAX_TOKENS));
    for (uint64_t owner = 0; read_transcript(t); owner += !warm) {
        require(history_alloc(&text, t->count, false));
        evidence_sources sources = {&text, &replies, &recycled, owner, .prompt_count = t->prompt_count};
        json_t *positions = json_array();
        for (uint32_t i = 0; i + 1 < t->count; i++) {
            history_push(&text, 0, t->tokens[i]);
            if (i < t->prompt_count) continue;
            json_array_append_new(positions, evidence_json(&sources));
            recycler_learn(&recycled, owner, &t->verified[i]);
        }
        write_line(positions);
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
    const pl_draft_verified *verified = &t->verified[i];
    pl_draft_round round = {sizeof round, pending,           &depth, &step, 0.03f, &length, tokens,
                            confidence,   .sources = sources};
    pl_draft_update kept = {sizeof kept, &one, &pending, .verified_counts = &one, .verified = &verified};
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
    if (strcmp(argv[1], "record") == 0)
        record(argv[2]);
    else if (strcmp(argv[1], "evidence") == 0)
        replay_evidence(&current, warm);
    else if (strcmp(argv[1], "chains") == 0)
        replay_chains(&current, warm);
    else
        return 2;
    return 0;
}
