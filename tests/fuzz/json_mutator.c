/* Changes one value of a JSON input. Most changes to its bytes would only exercise the JSON parser. */
#include <string.h>

#include "base/mix.h"
#include "support.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

static const char edge_values[] =
    "[null, true, false, 0, 1, -1, 2, 3, 31, 32, 33, 64, 255, 256, 1000, 65535, 65536, 2147483647, 2147483648,"
    "-2147483648, 4294967295, 4294967296, 9223372036854775807, -9223372036854775808, 0.5, -0.5, 1e-40, 1e39, 1e308,"
    "-1e308, \"\", \"\\u0000\", \" \", \"\\ud83d\\ude00\", \"#\", [], {}, [[]], [{}], [null], [\"\"], [0]]";

/* A member of an object, or an item of an array. */
typedef struct {
    json_t *parent, *value;
    const char *key;
    size_t index;
} place;

static size_t child_count(const json_t *value) {
    return json_object_size(value) + json_array_size(value);
}

/* Walks down from the root, so that a long table does not draw every change. */
static place pick(json_t *root, uint64_t *random) {
    place at = {.value = root};
    do {
        at = (place){.parent = at.value, .index = fuzz_random_below(random, child_count(at.value))};
        void *member = json_object_iter(at.parent);
        for (size_t i = 0; member && i < at.index; i++) member = json_object_iter_next(at.parent, member);
        at.key = json_object_iter_key(member);
        at.value = member ? json_object_iter_value(member) : json_array_get(at.parent, at.index);
    } while (child_count(at.value) && fuzz_random_below(random, 6));
    return at;
}

static json_t *vary(const json_t *value, uint64_t *random) {
    if (json_is_integer(value)) {
        uint64_t n = (uint64_t)json_integer_value(value), near[] = {n + 1, n - 1, n * 2, n / 2, -n};
        return json_integer((json_int_t)near[fuzz_random_below(random, COUNT_OF(near))]);
    }
    if (!json_is_string(value)) return json_boolean(!json_is_true(value));
    uint8_t text[2048];
    size_t length = MIN(json_string_length(value), sizeof text / 2);
    memcpy(text, json_string_value(value), length);
    length = LLVMFuzzerMutate(text, length, 2 * length + 16 < sizeof text ? 2 * length + 16 : sizeof text);
    return json_stringn((const char *)text, length);
}

/* Takes over `value`; NULL removes what is there. */
static void put(place at, json_t *value) {
    if (at.key)
        value ? json_object_set_new(at.parent, at.key, value) : json_object_del(at.parent, at.key);
    else
        value ? json_array_set_new(at.parent, at.index, value) : json_array_remove(at.parent, at.index);
}

static void mutate(json_t *root, uint64_t *random) {
    static json_t *edges, *earlier; /* `earlier` is another input, to take parts from */
    if (!edges) edges = fuzz_parse(edge_values, strlen(edge_values));
    if (!earlier || !fuzz_random_below(random, 16)) {
        json_decref(earlier);
        earlier = json_deep_copy(root);
    }
    place at = pick(root, random), donor = pick(earlier, random);
    switch (fuzz_random_below(random, 8)) {
    case 0:
        put(at, NULL);
        break;
    case 1:
    case 2:
        put(at, json_deep_copy(json_array_get(edges, fuzz_random_below(random, json_array_size(edges)))));
        break;
    case 3:
        put(at, json_deep_copy(donor.value));
        break;
    case 4:
    case 5:
        if (at.key && donor.key)
            json_object_set_new(at.parent, donor.key, json_deep_copy(donor.value));
        else
            json_array_insert_new(at.parent, at.index, json_deep_copy(donor.value));
        break;
    default:
        put(at, vary(at.value, random));
    }
}

size_t fuzz_mutate_json(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    uint64_t random = mix_bits(seed);
    json_t *root = fuzz_random_below(&random, 5) ? fuzz_parse(data, size) : NULL;
    buf text = {0};
    if (child_count(root)) {
        mutate(root, &random);
        json_write_value(&text, root);
    }
    json_decref(root);
    bool fits = text.length && text.length <= max_size;
    if (fits) memcpy(data, text.data, text.length);
    size = fits ? text.length : LLVMFuzzerMutate(data, size, max_size);
    buf_free(&text);
    return size;
}
