#include "chat/effort.h"

#include <string.h>

#include "base/mem.h"

static const char *const levels[] = {"minimal", "low", "medium", "high", "xhigh", "max"};
enum { LEVEL_COUNT = COUNT_OF(levels), MEDIUM = 2 };

#define NO_LEVEL "UNHEARD"

/* NULL if the template refuses the level. */
static char *render_with(survey *s, const char *variable, const char *level, mend_set mends) {
    s->kwargs = json_pack("{sssb}", variable, level, "enable_thinking", true);
    s->failed |= !s->kwargs;
    char *prompt = sample_render(s, "U", mends);
    json_decref(s->kwargs);
    s->kwargs = NULL;
    return prompt;
}

/* Finds the levels that the template names and accepts. What it does for an unknown word counts as medium, unless it
 * does the same for one of those levels. So a template that names only "max" has an ordinary level too. */
static unsigned find_levels(survey *s, const char *variable, mend_set mends) {
    char *unnamed = template_quotes(s, levels[MEDIUM]) ? NULL : render_with(s, variable, levels[MEDIUM], mends);
    unsigned known = 0, medium = unnamed ? 1u << MEDIUM : 0;
    for (unsigned level = 0; level < LEVEL_COUNT; level++) {
        char *prompt = template_quotes(s, levels[level]) ? render_with(s, variable, levels[level], mends) : NULL;
        if (prompt) known |= 1u << level;
        if (prompt && unnamed && strcmp(prompt, unnamed) == 0) medium = 0;
        mem_free(prompt);
    }
    mem_free(unnamed);
    return known ? known | medium : 0;
}

effort_dialect effort_survey(survey *s, mend_set mends) {
    static const char *const variables[] = {"reasoning_effort", "thinking_effort", "reasoning_strength"};
    effort_dialect found = {0};
    for (size_t i = COUNT_OF(variables); i--;)
        if (template_mentions(s, variables[i])) found.variable = variables[i];
    if (!found.variable) return found;
    char *prompt = render_with(s, found.variable, NO_LEVEL, mends);
    const char *const *listed = s->dialect->format->efforts;
    if (!prompt || !strstr(prompt, NO_LEVEL)) found.known = find_levels(s, found.variable, mends);
    for (size_t i = 0; i < COUNT_OF(s->dialect->format->efforts) && listed[i]; i++)
        for (unsigned level = 0; level < LEVEL_COUNT; level++)
            if (strcmp(listed[i], levels[level]) == 0) found.known |= 1u << level;
    mem_free(prompt);
    return found;
}

/* Of two that are equally near, the higher. */
static const char *nearest(unsigned known, unsigned wanted) {
    for (unsigned distance = 0;; distance++) {
        if (wanted + distance < LEVEL_COUNT && known >> (wanted + distance) & 1) return levels[wanted + distance];
        if (distance <= wanted && known >> (wanted - distance) & 1) return levels[wanted - distance];
    }
}

pl_status effort_translate(const effort_dialect *effort, json_t *values, pl_error *error) {
    json_t *given = json_object_get(values, "reasoning_effort");
    if (!given || !effort->variable) return PL_OK;
    json_t *own = json_object_get(values, effort->variable);
    if (own && own != given) return PL_OK; /* the request has used the template's own name too */
    unsigned level = 0;
    while (level < LEVEL_COUNT && !json_read_equals(given, levels[level])) level++;
    json_t *value =
        level < LEVEL_COUNT && effort->known ? json_string(nearest(effort->known, level)) : json_incref(given);
    return json_object_set_new(values, effort->variable, value) == 0 ? PL_OK : error_no_memory(error);
}
