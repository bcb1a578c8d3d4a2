#include "bench/recipes.h"

#include <string.h>
#include <strings.h>

#include "base/json_node.h"
#include "base/mem.h"

const char *const recipe_fact_names[FACT_COUNT] = {"architecture", "weight_type", "isa", "device", "drafter", "shape"};

static pl_status check_keys(json_t *object, const char *const *known, size_t count, pl_error *error) {
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        size_t i = 0;
        while (i < count && strcmp(known[i], json_object_iter_key(at)) != 0) i++;
        if (i < count) continue;
        buf list = {0};
        for (i = 0; i < count; i++) buf_printf(&list, "%s%s", i ? ", " : "", known[i]);
        error_write(error, PL_ERR_INVALID, "unknown key \"%s\"; the keys are %s", json_object_iter_key(at),
                    buf_text(&list));
        buf_free(&list);
        return PL_ERR_INVALID;
    }
    return PL_OK;
}

/* A string with more than blanks in it, and no NUL. */
static bool is_text(const json_t *value) {
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) && text[strspn(text, " \t\r\n")];
}

static pl_status check_list(const json_t *list, const char *key, const char *example, pl_error *error) {
    bool good = json_array_size(list) > 0;
    for (size_t i = 0; i < json_array_size(list); i++) good &= is_text(json_array_get(list, i));
    return good ? PL_OK
                : error_set(error, PL_ERR_INVALID, "\"%s\" must be a list of one or more strings%s", key, example);
}

static pl_status check_match(json_t *match, pl_error *error) {
    if (!json_is_object(match))
        return error_set(error, PL_ERR_INVALID, "\"match\" must be an object; {} matches everything");
    TRY(check_keys(match, recipe_fact_names, FACT_COUNT, error));
    for (int fact = 0; fact < FACT_COUNT; fact++) {
        const json_t *list = json_read_member(match, recipe_fact_names[fact]);
        if (list) TRY(check_list(list, recipe_fact_names[fact], "", error));
    }
    return PL_OK;
}

static pl_status check_recipe(json_t *recipe, pl_error *error) {
    static const char *const keys[] = {"id", "match", "args", "why", "measured"};
    if (!json_is_object(recipe)) return error_set(error, PL_ERR_INVALID, "it must be an object");
    TRY(check_keys(recipe, keys, COUNT_OF(keys), error));
    if (!is_text(json_object_get(recipe, "id"))) return error_set(error, PL_ERR_INVALID, "\"id\" must be a name");
    if (!is_text(json_object_get(recipe, "measured")))
        return error_set(error, PL_ERR_INVALID,
                         "\"measured\" must give the measurement behind it, as text; 'paceline bench --emit-recipe' "
                         "writes one");
    if (!is_text(json_object_get(recipe, "why")))
        return error_set(error, PL_ERR_INVALID, "\"why\" must give the reason for it, as text");
    TRY(check_list(json_object_get(recipe, "args"), "args", ", such as [\"-ub\", \"256\"]", error));
    return check_match(json_object_get(recipe, "match"), error);
}

/* The array's size when there is none. */
static size_t index_of_id(const json_t *recipes, const json_t *recipe) {
    size_t i = 0;
    const json_t *id = json_object_get(recipe, "id");
    while (i < json_array_size(recipes) && !json_equal(json_object_get(json_array_get(recipes, i), "id"), id)) i++;
    return i;
}

static pl_status check_file(json_t *root, pl_error *error) {
    static const char *const keys[] = {"version", "recipes"};
    const json_t *version = json_object_get(root, "version"), *recipes = json_object_get(root, "recipes");
    if (json_is_number(version) && json_number_value(version) != RECIPES_VERSION)
        return error_set(error, PL_ERR_UNSUPPORTED, "it has version %g, and this release reads version %d",
                         json_number_value(version), RECIPES_VERSION);
    TRY(check_keys(root, keys, COUNT_OF(keys), error));
    if (!json_is_number(version) || !json_is_array(recipes))
        return error_set(error, PL_ERR_INVALID, "expected {\"version\": %d, \"recipes\": [...]}", RECIPES_VERSION);
    for (size_t i = 0; i < json_array_size(recipes); i++) {
        json_t *recipe = json_array_get(recipes, i);
        pl_status status = check_recipe(recipe, error);
        if (status == PL_OK && index_of_id(recipes, recipe) < i)
            status = error_set(error, PL_ERR_INVALID, "an earlier recipe has the same id");
        if (status == PL_OK) continue;
        const char *id = recipe_text(recipe, "id");
        error_prefix(error, "recipe %zu (%.80s)", i + 1, id ? id : "no id");
        return status;
    }
    return PL_OK;
}

pl_status recipes_parse(const char *text, size_t length, json_t **recipes, pl_error *error) {
    json_t *root;
    *recipes = NULL;
    TRY(json_read_text(text, length, JSON_DEFAULT_MAX_DEPTH, &root, error));
    pl_status status = check_file(root, error);
    if (status == PL_OK) *recipes = json_incref(json_object_get(root, "recipes"));
    json_decref(root);
    return status;
}

recipe_fact recipe_mismatch(const json_t *recipe, const recipe_facts *facts) {
    for (int fact = 0; fact < FACT_COUNT; fact++) {
        const json_t *list = json_read_member(json_object_get(recipe, "match"), recipe_fact_names[fact]);
        bool found = !list;
        for (size_t i = 0; i < json_array_size(list); i++)
            found |= strcasecmp(json_string_value(json_array_get(list, i)), facts->values[fact]) == 0;
        if (!found) return (recipe_fact)fact;
    }
    return FACT_COUNT;
}

const char *recipe_text(const json_t *recipe, const char *key) {
    return json_string_value(json_object_get(recipe, key));
}

void recipe_args(const json_t *recipe, words *out) {
    const json_t *args = json_object_get(recipe, "args");
    for (size_t i = 0; i < json_array_size(args); i++) words_add(out, json_string_value(json_array_get(args, i)));
}

bool recipe_only_names_drafter(const words *args) {
    return args->count == 2 && (strcmp(args->items[0], "-md") == 0 || strcmp(args->items[0], "--model-draft") == 0);
}

bool recipes_put(json_t *recipes, json_t *recipe) {
    json_array_remove(recipes, index_of_id(recipes, recipe));
    return json_array_append_new(recipes, recipe) == 0;
}

void recipes_write(json_t *recipes, buf *out) {
    node_write_indented(out, json_pack("{si sO}", "version", RECIPES_VERSION, "recipes", recipes));
}
