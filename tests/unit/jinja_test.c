/* What the comparison with jinja2 cannot show: origins, limits, messages, threads and damaged templates. */
#include <pthread.h>
#include <string.h>

#include "base/mem.h"
#include "base/utf8.h"
#include "jinja/jinja.h"
#include "support/marked.h"
#include "support/test.h"

static const char variables[] =
    "{\"u\": \" Ab,ç<d \", \"d\": {\"k\": [\"v\\n\", 1]}, \"f\": \"%s{}%%{{\", \"s\": \"ß\"}";

static json_t *parse(const char *text) {
    json_t *json;
    pl_error error;
    assert_ok(json_read_text(text, strlen(text), JSON_DEFAULT_MAX_DEPTH, &json, &error), &error);
    return json;
}

static pl_status render(const char *source, size_t length, jinja_limits limits, jinja_output *out, pl_error *error) {
    jinja_template *template;
    *out = (jinja_output){0};
    TRY(jinja_compile(source, length, &template, error));
    json_t *values = parse(variables);
    pl_status status = jinja_render(template, &(jinja_input){.variables = values, .limits = limits}, out, error);
    json_decref(values);
    jinja_destroy(template);
    return status;
}

static void check_within(jinja_limits limits, const char *source, const char *wanted) {
    jinja_output out;
    pl_error error;
    assert_ok(render(source, strlen(source), limits, &out, &error), &error);
    assert_marked(out.text, out.length, out.user_ranges, out.user_range_count, wanted);
    jinja_output_free(&out);
}

static void check_fails(jinja_limits limits, const char *source, pl_status status, const char *words) {
    jinja_output out;
    pl_error error;
    assert_fails(render(source, strlen(source), limits, &out, &error), &error, status, words);
    assert_null(out.text);
}

static void origins_follow_the_text(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", ""},
        {"a{{ u }}{{ s }}b", "a« Ab,ç<d ß»b"},
        {"{{ '<' + s + '>' ~ s ~ 1 }}", "<«ß»>«ß»1"},
        {"{{ ('xy' + u + 'z')[1:4] }} {{ ('x' + s)[::-1] }} {{ ('x' + s)[1] }}", "y« A» «ß»x «ß»"},
        {"{{ ('x' + u + 'y').split(',') | join('|') }}", "x« Ab»|«ç<d »y"},
        {"{{ (' x' + u).strip() }}{{ ('.' + u + '.') | trim('. ') }}", "x« Ab,ç<dAb,ç<d»"},
        {"{{ u.replace('b', '--') }} {{ 'a.b'.replace('.', s) }}", "« A»--«,ç<d » a«ß»b"},
        {"{{ ('x' + s + 'y') | upper }} {{ (s + 'X') | title }}", "X«SS»Y «SS»x"},
        {"{{ '[%3s]' % s }} {{ '[{:-<3}]'.format(s) }}", "[  «ß»] [«ß»--]"},
        {"{{ f % 'x' }} {{ f.format('y') }}", "x«{}%{{» «%s»y«%%{»"},
        {"{{ d | tojson }} {{ ('\n' + s) | tojson(ensure_ascii=true) }}",
         "{\"«k»\": [\"«v\\n»\", 1]} \"\\n«\\u00df»\""},
        {"{{ d }} {{ ('<' + u[5]) | e }}", "{'«k»': ['«v\\n»', 1]} &lt;«&lt;»"},
        {"{{ (d.k[0] + 'x') | indent(1) }} {{ (s + '.') * 2 }} {{ s.center(3, '.') }}", "«v»\n x «ß».«ß». .«ß»."},
        {"{% macro m(x) %}({{ x }}){% endmacro %}{% set t %}{{ m(s) }}!{% endset %}{{ t }}", "(«ß»)!"},
        {"{% for c in 'x' + s %}{{ c }}{% endfor %}{% for k in d %}{{ k }}{% endfor %}", "x«ßk»"},
        {"{{ strftime_now(s + '%%' + f[4:6]) }} {{ ('a' + s + 'b').partition(s) | join('.') }}", "«ß»%«%» a.«ß».b"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) check_within((jinja_limits){0}, cases[i][0], cases[i][1]);
}

static void errors_say_where_and_why(void **state) {
    (void)state;
    jinja_limits none = {0};
    check_fails(none, "\n{# \n #}{% if u %}{% endfor %}", PL_ERR_FORMAT, "line 3: expected 'endif', not 'endfor'");
    check_fails(none, "{% include 'x' %}", PL_ERR_FORMAT, "unsupported tag 'include'");
    check_fails(none, "\xFF", PL_ERR_FORMAT, "not UTF-8");
    check_fails(none, "\r\n{{ d.gone.x }}", PL_ERR_INVALID, "line 2: 'gone' is undefined");
    check_fails(none, "{{ u | urlize }}", PL_ERR_INVALID, "unsupported filter 'urlize'");
    check_fails(none, "{{ d.k.append(1) }}", PL_ERR_INVALID, "'append' would change");
    check_fails(none, "{{ 2 ** 63 }}", PL_ERR_INVALID, "64 bits");
    check_fails(none, "{{ raise_exception('no\n' + s) }}", PL_ERR_INVALID, "no ß");
    check_fails(none, "{{ raise_exception('') }}", PL_ERR_INVALID, "raise_exception was called with no message");
}

#define TIMES(count, body) "{% for i in range(" #count ") %}" body "{% endfor %}"
#define GROW(start, count, step) "{% set n = namespace(x=" start ") %}" TIMES(count, "{% set n.x = " step " %}")

static void steps_are_limited(void **state) {
    (void)state;
    static const char *const slow[] = {
        TIMES(1000, TIMES(1000, "")),
        "{% macro m(n) %}{{ n and m(n - 1) ~ m(n - 1) or '' }}{% endmacro %}{{ m(60) }}",
        GROW("[]", 60, "[n.x, n.x]") "{{ n.x }}",
        GROW("(1,)", 60, "(n.x, n.x)") "{{ {}.get(n.x) }}{{ dict(range(40) | batch(2)).get(n.x) }}",
        "{% set t = ('a' * 1000) * 1000 %}" TIMES(100, "{{ 'b' in t }}"),
    };
    for (size_t i = 0; i < COUNT_OF(slow); i++)
        check_fails((jinja_limits){.steps = 200000}, slow[i], PL_ERR_INVALID, "limit of 200000 steps");
}

static void depth_is_limited(void **state) {
    (void)state;
    static const char *const deep[] = {
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",   "{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}",
        GROW("[]", 5000, "[n.x]") "{{ n.x | tojson }}",      GROW("[]", 5000, "[n.x]") "{{ n.x == n.x[0] }}",
        "{% set n = namespace() %}{% set n.x = n %}{{ n }}",
    };
    for (size_t i = 0; i < COUNT_OF(deep); i++)
        check_fails((jinja_limits){0}, deep[i], PL_ERR_INVALID, "depth limit of 1024");
    check_fails((jinja_limits){.depth = 4}, "{{ [[[[1]]]] }}", PL_ERR_INVALID, "depth limit of 4");

    static const char *const nesting[] = {
        "(", "[", "-", "not ", "f(", "x[", "1 if 1 else ", "1 + ", "1 }}{% if 1 %}{{"};
    for (size_t i = 0; i < COUNT_OF(nesting); i++) {
        buf source = {0};
        buf_puts(&source, "{{ ");
        for (int level = 0; level < 20000; level++) buf_puts(&source, nesting[i]);
        buf_puts(&source, "1 }}");
        bool parses = strcmp(nesting[i], "1 + ") == 0;
        check_fails((jinja_limits){0}, buf_text(&source), parses ? PL_ERR_INVALID : PL_ERR_FORMAT, "depth limit");
        buf_free(&source);
    }
}

static void output_and_memory_are_limited(void **state) {
    (void)state;
    jinja_limits output = {.output_bytes = 4}, memory = {.memory_bytes = 100000};
    check_within(output, TIMES(4, "x"), "xxxx");
    check_fails(output, TIMES(5, "x"), PL_ERR_INVALID, "output limit of 4 bytes");
    check_fails((jinja_limits){0}, "{{ 'ab' * 2 ** 62 }}", PL_ERR_INVALID, "output limit of 268435456 bytes");
    check_fails((jinja_limits){0}, "{{ '%2000000000s' % 1 }}", PL_ERR_INVALID, "output limit");
    check_fails(memory, GROW("'x'", 60, "n.x + n.x"), PL_ERR_INVALID, "memory limit of 100000 bytes");
    check_fails(memory, "{{ [1] * 2 ** 62 }}", PL_ERR_INVALID, "memory limit");
    /* A megabyte passes through, but little of it is held at any time. */
    check_within(memory, GROW("''", 1000, "n.x + 'x'") "{{ n.x | length }}", "1000");
}

/* Uses most of the language, and makes enough garbage that the collector runs in the middle of expressions. */
static const char varied[] =
    "{#- note -#}{% set n = namespace(t=u * 2, seen=[]) %}\n"
    "{% macro m(a, b='é\\n') %}{% set n.t = a ~ 'x' * 900 %}{{ caller(b) if caller else varargs }}{% endmacro %}\n"
    "{% for k, v in d.items() | list * 9 if k != none recursive %}{{ n.t[:3] ~ m(k, 1, 2.5e3) ~ n.t[-1::-400] }}"
    "{% call(x) m(v | tojson(indent=2)) %}{{ '%-4s|%05d' % (x, loop.revindex // 2) }}{% endcall %}"
    "{% set n.seen = n.seen + [u.split(',', 1)[1].strip().title()] %}{% if loop.last %}{% break %}{% endif %}"
    "{% else %}{% raw %}{{{% endraw %}{% endfor %}{% filter upper | indent(2) %}{{ '{:>6.2f}{x!r}'.format(1, x=d) }}"
    "{% endfilter %}{{ n.seen | unique | map('replace', 'd', s) | sort | batch(2, 0) | list }}"
    "{{ {'a': 0x10, (1, 2): -3 ** 2 % 5}.values() | select('odd') | sum | round(1) }}{{ strftime_now('%-d') | int }}";

static void collecting_often_changes_nothing(void **state) {
    (void)state;
    jinja_output roomy, tight;
    pl_error error;
    assert_ok(render(varied, strlen(varied), (jinja_limits){0}, &roomy, &error), &error);
    assert_ok(render(varied, strlen(varied), (jinja_limits){.memory_bytes = 40000}, &tight, &error), &error);
    assert_string_equal(roomy.text, tight.text);
    jinja_output_free(&roomy);
    jinja_output_free(&tight);
}

/* Cuts a few bytes out, and puts in a piece from elsewhere, a hard number or any byte. */
static void mutate(buf *source, uint64_t *seed) {
    static const char *const numbers[] = {"9223372036854775807", "(-9223372036854775807-1)", "0", "-1", "1e999", "''"};
    size_t at = test_random_below(seed, (uint32_t)source->length), cut = test_random_below(seed, 3);
    size_t from = test_random_below(seed, sizeof varied - 12);
    uint32_t kind = test_random_below(seed, 4);
    if (kind == 0) {
        at += strcspn(source->data + at, "0123456789");
        cut = 1;
    }
    buf changed = {0};
    buf_append(&changed, source->data, at);
    if (kind == 0) buf_puts(&changed, numbers[test_random_below(seed, COUNT_OF(numbers))]);
    if (kind == 1) buf_append(&changed, varied + from, test_random_below(seed, 12));
    if (kind == 2) buf_putc(&changed, (char)test_random_below(seed, 128));
    if (at + cut < source->length) buf_append(&changed, source->data + at + cut, source->length - at - cut);
    buf_free(source);
    *source = changed;
}

static void damaged_templates_fail_cleanly(void **state) {
    (void)state;
    uint64_t seed = 1;
    unsigned outcomes[PL_ERR_CANCELLED + 1] = {0};
    for (int round = 0; round < 3000; round++) {
        buf source = {0};
        buf_puts(&source, varied);
        for (uint32_t left = 1 + test_random_below(&seed, 2); left; left--) mutate(&source, &seed);
        jinja_output out;
        pl_status status =
            render(source.data, source.length, (jinja_limits){.steps = 100000, .memory_bytes = 60000}, &out, NULL);
        outcomes[status]++;
        assert_true(utf8_is_valid(out.text, out.length));
        assert_true(!out.user_range_count || out.user_ranges[out.user_range_count - 1].end <= out.length);
        jinja_output_free(&out);
        buf_free(&source);
    }
    assert_true(outcomes[PL_OK] > 200 && outcomes[PL_ERR_FORMAT] > 200 && outcomes[PL_ERR_INVALID] > 200);
    assert_int_equal(outcomes[PL_OK] + outcomes[PL_ERR_FORMAT] + outcomes[PL_ERR_INVALID], 3000);
}

typedef struct {
    const jinja_template *template;
    jinja_input input;
    jinja_output first;
} shared_work;

/* Returns NULL if any result differs. */
static void *render_repeatedly(void *argument) {
    const shared_work *work = argument;
    bool same = true;
    for (int i = 0; same && i < 30; i++) {
        jinja_output out;
        same = jinja_render(work->template, &work->input, &out, NULL) == PL_OK && !strcmp(out.text, work->first.text);
        jinja_output_free(&out);
    }
    return same ? argument : NULL;
}

static void threads_share_a_template(void **state) {
    (void)state;
    jinja_template *template;
    pl_error error;
    assert_ok(jinja_compile(varied, strlen(varied), &template, &error), &error);
    json_t *values = parse(variables);
    shared_work work = {.template = template, .input = {.variables = values, .limits.memory_bytes = 40000}};
    assert_ok(jinja_render(template, &work.input, &work.first, &error), &error);
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, render_repeatedly, &work), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
    jinja_output_free(&work.first);
    json_decref(values);
    jinja_destroy(template);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(origins_follow_the_text),
        cmocka_unit_test(errors_say_where_and_why),
        cmocka_unit_test(steps_are_limited),
        cmocka_unit_test(depth_is_limited),
        cmocka_unit_test(output_and_memory_are_limited),
        cmocka_unit_test(collecting_often_changes_nothing),
        cmocka_unit_test(damaged_templates_fail_cleanly),
        cmocka_unit_test(threads_share_a_template),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
