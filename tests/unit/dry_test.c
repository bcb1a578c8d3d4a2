#include <math.h>

#include "base/mem.h"
#include "base/text.h"
#include "sample/dry.h"
#include "support/test.h"
#include "support/tiny_folder.h"

enum { LONGEST = 60 };

static tokenizer *words;

typedef struct {
    dry_penalty *dry;
    float penalties[TINY_VOCAB];
} penalty_row;

static void note(void *user, pl_token next, uint32_t length) {
    penalty_row *row = user;
    row->penalties[next] = fmaxf(row->penalties[next], dry_penalty_of(row->dry, next, length));
}

static penalty_row penalties_of(const dry_settings *settings, const pl_token *tokens, uint32_t count) {
    penalty_row row = {.dry = dry_create(settings, words, count)};
    assert_non_null(row.dry);
    dry_find_repeats(row.dry, &(sample_history){tokens, count / 2, count}, note, &row);
    dry_destroy(row.dry);
    return row;
}

/* ---- The reference: spell everything out, and try every place ---- */

/* The number of tokens after the breaker that starts last, or all of them. */
static uint32_t since_breaker(const dry_settings *s, const pl_token *tokens, uint32_t count) {
    char text[LONGEST * 16];
    uint32_t owner[sizeof text] = {0}, length = 0, since = count;
    for (uint32_t i = 0; i < count; i++)
        for (const char *byte = tokenizer_token_bytes(words, tokens[i]).data; *byte; byte++) {
            owner[length] = i;
            text[length++] = *byte;
        }
    for (uint32_t at = 0, latest = 0; at < length; at++)
        for (const pl_string *breaker = s->breakers; breaker < s->breakers + s->breaker_count; breaker++) {
            if (!text_starts_with((pl_string){text + at, length - at}, *breaker)) continue;
            uint32_t after = count - 1 - owner[at + breaker->length - 1];
            since = owner[at] > latest ? after : MIN(since, after);
            latest = owner[at];
        }
    return since;
}

static double reference(const dry_settings *s, const pl_token *tokens, uint32_t count, pl_token next) {
    uint32_t skipped = count - MIN(count, s->last_n);
    tokens += skipped;
    count -= skipped;
    uint32_t since = since_breaker(s, tokens, count);
    double penalty = 0;
    for (uint32_t at = 1; at < count && since_breaker(s, &next, 1); at++) {
        uint32_t length = 0;
        while (length < MIN(at, since) && tokens[at - 1 - length] == tokens[count - 1 - length]) length++;
        if (tokens[at] == next && length >= s->allowed_length)
            penalty = fmax(penalty, s->multiplier * pow(s->base, length - s->allowed_length));
    }
    return penalty;
}

static void penalties_equal_the_reference(void **state) {
    (void)state;
    static const pl_token alphabet[] = {'a', 'b', TINY_ON_FRI, ':', TINY_SATURDAY, TINY_TURN};
    static const char *const texts[] = {":", "a:", "a:b", "Fri", "i Sat", "bbb", "<|turn|>", "daya", "ib"};
    uint64_t seed = 1;
    uint32_t penalized = 0;
    for (int round = 0; round < 4000; round++) {
        pl_string breakers[3];
        for (size_t i = 0; i < COUNT_OF(breakers); i++)
            breakers[i] = text_from(texts[test_random_below(&seed, COUNT_OF(texts))]);
        dry_settings s = {0.8f, 1.75f, .breakers = breakers};
        s.allowed_length = test_random_below(&seed, 4);
        s.last_n = 1 + test_random_below(&seed, LONGEST);
        s.breaker_count = test_random_below(&seed, 4);
        pl_token tokens[LONGEST] = {0};
        uint32_t count = 1 + test_random_below(&seed, LONGEST), period = 1 + test_random_below(&seed, 9);
        for (uint32_t i = 0; i < count; i++) {
            bool repeats = i >= period && test_random_below(&seed, 8);
            tokens[i] = repeats ? tokens[i - period] : alphabet[test_random_below(&seed, 2 + round % 5)];
        }
        penalty_row row = penalties_of(&s, tokens, count);
        for (size_t i = 0; i < COUNT_OF(alphabet); i++) {
            double wanted = reference(&s, tokens, count, alphabet[i]);
            assert_true(fabs(row.penalties[alphabet[i]] - wanted) <= wanted * 1e-6);
            penalized += wanted > 0;
        }
    }
    assert_true(penalized > 2000);
}

static void a_very_long_repeat_has_a_finite_penalty(void **state) {
    (void)state;
    static const pl_token zeros[100000];
    penalty_row row = penalties_of(&(dry_settings){1e6f, 1e6f, 2, .last_n = PL_NO_LIMIT}, zeros, COUNT_OF(zeros));
    assert_true(isfinite(row.penalties[0]) && row.penalties[0] > 1e20f);
}

int main(void) {
    tiny_folder folder = tiny_folder_create();
    pl_status status = tokenizer_open(folder.path, &words, NULL);
    tiny_folder_remove(&folder);
    if (status != PL_OK) return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(penalties_equal_the_reference),
        cmocka_unit_test(a_very_long_repeat_has_a_finite_penalty),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    tokenizer_destroy(words);
    return failed;
}
