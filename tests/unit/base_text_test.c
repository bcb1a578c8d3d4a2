/* base/json and base/utf8. */
#include "support/test.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utf8proc.h>

#include "base/half.h"
#include "base/json.h"
#include "base/mem.h"
#include "base/utf8.h"

static json_t *parse(const char *text) {
    json_t *value;
    pl_error error;
    assert_ok(json_read_text(text, strlen(text), JSON_DEFAULT_MAX_DEPTH, &value, &error), &error);
    return value;
}

static void lone_surrogates_are_mended(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"\"a\\ud83db\"", "a" UTF8_REPLACEMENT "b"},
        {"\"\\ude00\\ud83d\"", UTF8_REPLACEMENT UTF8_REPLACEMENT},
        {"\"\\ud83d\\ude00\"", "\xF0\x9F\x98\x80"},
        {"\"\\uD83D\\uD83D\\uDE00\"", UTF8_REPLACEMENT "\xF0\x9F\x98\x80"},
        {"\"\\ud83d\\u0041\"", UTF8_REPLACEMENT "A"},
        {"\"\\\\ud83d\"", "\\ud83d"},
        {"\xEF\xBB\xBF\"99999999999999999999 \\\" NaN\"", "99999999999999999999 \" NaN"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *value = parse(cases[i][0]);
        assert_string_equal(json_string_value(value), cases[i][1]);
        json_decref(value);
    }
}

static void integers_past_int64_become_reals(void **state) {
    (void)state;
    json_t *list = parse("[9223372036854775807, -9223372036854775808, 9223372036854775808, -9223372036854775809,"
                         " 1000000000000000019884624838656, 100000000000000000000e1, 0.100000000000000000000]");
    assert_true(json_integer_value(json_array_get(list, 0)) == INT64_MAX);
    assert_true(json_integer_value(json_array_get(list, 1)) == INT64_MIN);
    const double reals[] = {0x1p63, -0x1p63, 1e30, 1e21, 0.1};
    for (size_t i = 0; i < COUNT_OF(reals); i++) assert_true(json_real_value(json_array_get(list, 2 + i)) == reals[i]);
    json_decref(list);
}

static void exact_reading_keeps_every_digit(void **state) {
    (void)state;
    const char *text = "{\"a\":[123456789012345678901,-9223372036854775809,9223372036854775807,3.14159265358979323846,"
                       "9007199254740993.0,0.00000000000000000000123456789012345678E+5,0.5],"
                       "\"b\":[\"\\u00006\",\"\\u0000\",\"\\u0000\\u0000\",\"123456789012345678901\"]}";
    json_t *value;
    pl_error error;
    assert_ok(json_read_exact(text, strlen(text), 2, &value, &error), &error);
    const json_t *first = json_array_get(json_object_get(value, "a"), 0);
    assert_true(json_is_number(first) && !json_is_string(first) && !json_string_value(first));
    assert_true(json_number_value(first) == 123456789012345678901.0);
    json_t *copy = json_deep_copy(value);
    buf out = {0};
    json_write_value(&out, copy);
    assert_string_equal(out.data, text);
    json_decref(copy);
    json_decref(value);

    text = "{\"a\":[0.10000000000000001,0.100000000000000000000,0.30000000000000004,10000000000000000000000]}";
    assert_ok(json_read_exact(text, strlen(text), 2, &value, &error), &error);
    buf_truncate(&out, 0);
    json_write_spaced(&out, value);
    assert_string_equal(out.data, "{\"a\": [0.1, 0.1, 0.30000000000000004, 10000000000000000000000]}");
    json_decref(value);
    buf_free(&out);
}

static void errors_give_the_place_and_none_of_the_text(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{\"a\": hunter}", "column 12: invalid token"},
        {"{\"a\" \"hunter\"}", "column 13: ':' expected"},
        {"[\"hunter\\q\"]", "column 10: invalid escape"},
        {"[\"hunter\n\"]", "column 8: unexpected newline"},
        {"[\"hunter\xff\"]", "column 8: the text is not UTF-8"},
        {"[\"hunter", "column 8: premature end of input"},
        {"[123456789012345678901 true]", "column 27: ']' expected"},
        {"[123456789012345678901.]", "column 23: ']' expected"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *value;
        pl_error error;
        assert_int_equal(json_read_exact(cases[i][0], strlen(cases[i][0]), 9, &value, &error), PL_ERR_INVALID);
        assert_string_equal(error.message + strlen("invalid JSON at line 1, "), cases[i][1]);
    }
}

static void depth_is_limited_and_errors_have_a_place(void **state) {
    (void)state;
    json_t *value;
    pl_error error;
    const char *nested = "[{\"[[[[\": [1]}, [[2]]]", *broken = "{\n\"a\": NaN}";
    assert_ok(json_read_text(nested, strlen(nested), 3, &value, &error), &error);
    json_decref(value);
    assert_fails(json_read_text(nested, strlen(nested), 2, &value, &error), &error, PL_ERR_INVALID, "limit of 2");
    assert_fails(json_read_text(broken, strlen(broken), 9, &value, &error), &error, PL_ERR_INVALID, "line 2");
}

/* Each prefix sits in a block of its own size, so that a sanitizer sees any read past the end. */
static void every_cut_is_refused(void **state) {
    (void)state;
    const char *whole = "{\"a\": \"\\ud83d\\ude00\\ud83d\\\\\", \"b\": [-99999999999999999999, -1.5e+3]}";
    for (size_t length = 1; length < strlen(whole); length++) {
        char *cut = mem_alloc(length, 1);
        memcpy(cut, whole, length); /* NOLINT(bugprone-not-null-terminated-result) */
        json_t *value;
        assert_int_equal(json_read_text(cut, length, 9, &value, NULL), PL_ERR_INVALID);
        mem_free(cut);
    }
}

static void files_may_hold_python_floats(void **state) {
    (void)state;
    const char text[] = "[NaN, -Infinity, Infinity, \"NaN\", -1]";
    int fd = memfd_create("json", 0);
    assert_int_equal(write(fd, text, sizeof text - 1), sizeof text - 1);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    json_t *got, *wanted = parse("[null, null, null, \"NaN\", -1]");
    pl_error error;
    assert_ok(json_read_file(path, &got, &error), &error);
    assert_true(json_equal(got, wanted));
    json_decref(got);
    json_decref(wanted);
    close(fd);
}

static void what_is_written_reads_back(void **state) {
    (void)state;
    char ascii[128];
    for (size_t i = 0; i < sizeof ascii; i++) ascii[i] = (char)i;
    buf out = {0};
    json_write_string(&out, ascii, sizeof ascii);
    json_t *value = parse(out.data);
    assert_int_equal(json_string_length(value), sizeof ascii);
    assert_memory_equal(json_string_value(value), ascii, sizeof ascii);
    json_decref(value);

    uint64_t seed = 1;
    for (int i = 0; i < 20000; i++) {
        float number = float_from_bits((uint32_t)test_random(&seed));
        buf_truncate(&out, 0);
        json_write_float(&out, number);
        assert_true(isfinite(number) ? strtof(out.data, NULL) == number : strcmp(out.data, "null") == 0);
    }
    buf_free(&out);
}

static void every_character_agrees_with_utf8proc(void **state) {
    (void)state;
    for (uint32_t code = 0; code <= 0x10FFFF; code = code == 0xD7FF ? 0xE000 : code + 1) {
        char text[4];
        uint32_t decoded;
        int width = (int)utf8proc_encode_char((int32_t)code, (uint8_t *)text);
        bool same = utf8_decode(text, (size_t)width, &decoded) == width && decoded == code;
        for (int cut = 1; cut < width; cut++) same = same && utf8_decode(text, (size_t)cut, &decoded) == 0;
        if (!same) fail_msg("U+%04X", code);
    }
}

static void validity_agrees_with_utf8proc(void **state) {
    (void)state;
    static const uint8_t edges[] = {0x00, 0x7F, 0x80, 0xBF, 0xC0};
    for (unsigned start = 0; start < 65536; start++)
        for (size_t tail = 0; tail < COUNT_OF(edges) * COUNT_OF(edges); tail++) {
            const uint8_t bytes[4] = {start >> 8, start & 255, edges[tail / 5], edges[tail % 5]};
            uint32_t ours;
            int32_t theirs;
            int width = utf8_decode((const char *)bytes, 4, &ours), wanted = (int)utf8proc_iterate(bytes, 4, &theirs);
            if (wanted < 0 ? width >= 0 : width != wanted) fail_msg("%04X %02X %02X", start, bytes[2], bytes[3]);
        }
}

/* The example of the Unicode Standard, "U+FFFD Substitution of Maximal Subparts". */
static void bad_bytes_are_replaced_as_unicode_advises(void **state) {
    (void)state;
    const char bad[] = "\x61\xF1\x80\x80\xE1\x80\xC2\x62\x80\x63\x80\xBF\x64";
    buf out = {0};
    buf_append_utf8_lossy(&out, bad, sizeof bad - 1);
    assert_string_equal(out.data, "a\uFFFD\uFFFD\uFFFDb\uFFFDc\uFFFD\uFFFDd");
    assert_int_equal(utf8_valid_prefix(bad, sizeof bad - 1), 1);
    buf_free(&out);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lone_surrogates_are_mended),
        cmocka_unit_test(integers_past_int64_become_reals),
        cmocka_unit_test(exact_reading_keeps_every_digit),
        cmocka_unit_test(errors_give_the_place_and_none_of_the_text),
        cmocka_unit_test(depth_is_limited_and_errors_have_a_place),
        cmocka_unit_test(every_cut_is_refused),
        cmocka_unit_test(files_may_hold_python_floats),
        cmocka_unit_test(what_is_written_reads_back),
        cmocka_unit_test(every_character_agrees_with_utf8proc),
        cmocka_unit_test(validity_agrees_with_utf8proc),
        cmocka_unit_test(bad_bytes_are_replaced_as_unicode_advises),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
