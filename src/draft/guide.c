/* Follows a request's grammar and prediction token by token, and makes chains of proposals that the grammar allows. */
#include "draft/guide.h"

#include <string.h>

#include "base/mem.h"
#include "draft/depth.h"

/* Guesses less likely than this are dropped. Depth control would drop them anyway, but a fixed depth verifies all that
 * it is given. */
static const float LEAST_SURVIVAL = 0.1f;

pl_status guide_init(guide *g, const guide_spec *spec, pl_error *error) {
    *g = (guide){.fills = spec->fill && (spec->grammar || spec->prediction_count)};
    g->waits = g->fills && spec->logprobs;
    if (spec->grammar) TRY(matcher_create(spec->grammar, &g->matcher, &g->at, error));
    if (!g->fills) return PL_OK;
    g->span_lens = mem_alloc(spec->max_tokens, sizeof *g->span_lens);
    g->echo = (echo){mem_alloc(spec->prediction_count, sizeof(pl_token)), .count = spec->prediction_count};
    if (!g->span_lens || !g->echo.tokens) return error_no_memory(error);
    if (g->echo.count) memcpy(g->echo.tokens, spec->prediction, g->echo.count * sizeof(pl_token));
    return PL_OK;
}

void guide_free(guide *g) {
    matcher_destroy(g->matcher);
    mem_free(g->echo.tokens);
    mem_free(g->span_lens);
}

pl_token guide_forced(const guide *g) {
    return g->matcher ? matcher_forced(g->matcher, &g->at) : TOKEN_NONE;
}

pl_token guide_fill(const guide *g) {
    return g->fills && !g->waits ? guide_forced(g) : TOKEN_NONE;
}

pl_status guide_mask(guide *g, const uint32_t **mask, pl_error *error) {
    *mask = NULL;
    return g->matcher ? matcher_mask(g->matcher, &g->at, mask, error) : PL_OK;
}

static void count_token(guide *g, pl_origin origin) {
    if (origin == PL_ORIGIN_FORCED || origin == PL_ORIGIN_PREDICTED) {
        if (origin != g->last_origin) g->span_lens[g->stats.events++] = 0;
        g->span_lens[g->stats.events - 1]++;
        ++*(origin == PL_ORIGIN_FORCED ? &g->stats.strict : &g->stats.echo);
    }
    g->last_origin = origin;
}

pl_status guide_take(guide *g, const pl_token *output, uint32_t length, pl_origin origin, pl_error *error) {
    if (g->fills) count_token(g, origin);
    if (g->echo.count) echo_follow(&g->echo, output, length);
    if (!g->matcher) return PL_OK;
    if (g->fills) outline_follow(&g->outline, g->matcher, &g->at, output[length - 1]);
    bool allowed = matcher_advance(g->matcher, &g->at, output[length - 1]);
    matcher_tidy(g->matcher, &g->at);
    TRY(matcher_check(g->matcher, error));
    return allowed ? PL_OK : error_set(error, PL_ERR_INVALID, "the grammar refused a token that it had allowed");
}

void guide_vet(guide *g, const pl_token *guesses, const float *chances, uint32_t count, uint32_t room,
               draft_chain *out) {
    matcher_cursor at = g->at;
    float survival = 1;
    bool forces = g->matcher && g->fills;
    *out = (draft_chain){0};
    for (uint32_t i = 0; i < room; i++) {
        pl_token token = forces ? matcher_forced(g->matcher, &at) : TOKEN_NONE;
        bool is_forced = token != TOKEN_NONE;
        if (is_forced && i < count && guesses[i] != token) count = i;
        if (!is_forced && i >= count) return;
        if (!is_forced) {
            token = guesses[i];
            survival *= chances[i];
        }
        if (g->matcher && (!matcher_advance(g->matcher, &at, token) || matcher_has_ended(&at))) return;
        out->forced |= (uint32_t)is_forced << i;
        out->tokens[i] = token;
        out->survival[i] = survival;
        /* The chain does not end just before a forced token: the last proposal's row would only compute a token that is
         * known already. */
        if (!forces || g->waits || matcher_forced(g->matcher, &at) == TOKEN_NONE) out->length = i + 1;
    }
}

static float vet_own(guide *g, const pl_token *guesses, const float *chances, uint32_t count, uint32_t room,
                     draft_chain *out) {
    guide_vet(g, guesses, chances, count, room, out);
    while (out->length && out->survival[out->length - 1] < LEAST_SURVIVAL) out->length--;
    return depth_expected_tokens(out->survival, out->length);
}

void guide_propose(guide *g, uint32_t room, draft_chain *out) {
    float chances[PL_DRAFT_MAX_DEPTH];
    *out = (draft_chain){0};
    if (!g->fills) return;
    float promise = vet_own(g, g->echo.tokens + g->echo.next, chances, echo_guess(&g->echo, room, chances), room, out);
    uint32_t count = g->matcher ? outline_guess(&g->outline, g->matcher, &g->at, chances) : 0;
    draft_chain outlined;
    if (!count || vet_own(g, g->outline.tokens, chances, count, room, &outlined) <= promise) return;
    *out = outlined;
    out->is_outline = true;
}

void guide_note_check(guide *g, uint32_t proposed) {
    g->stats.verify_events += proposed > 0;
    g->stats.verify_rejected += proposed;
}

void guide_finish(guide *g, pl_stats *stats) {
    pl_fill_stats *s = &g->stats;
    if (!g->fills) return;
    s->size = sizeof *s;
    s->injected = s->strict + s->echo;
    s->decode_steps = stats->generated_tokens - s->injected - stats->spec_accepted;
    s->span_lens = g->span_lens;
    s->verify_accepted = s->echo;
    s->verify_rejected -= s->echo;
    stats->fill = s;
}
