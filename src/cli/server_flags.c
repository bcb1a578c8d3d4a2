/* Makes a flag for each option of the server, and reads the lists of keys, origins and hosts. */
#include "cli/server_flags.h"

#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "cli/option_flags.h"
#include "cli/text_input.h"

#define FIELD(name) offsetof(server_flags, name)

/* An empty list would switch its check off, which is never what an unset shell variable meant. */
static pl_status add_to_list(const flag *f, const char *text, void *field, pl_error *error) {
    (void)f;
    buf *list = field;
    size_t before = list->length;
    for (const char *at = text; *(at += strspn(at, ", \t\n")); at += strcspn(at, ", \t\n"))
        buf_printf(list, "%.*s,", (int)strcspn(at, ", \t\n"), at);
    if (list->failed) return error_no_memory(error);
    return list->length > before ? PL_OK : error_set(error, PL_ERR_INVALID, "it is empty");
}

/* Appends the keys of a file or a comma-separated list, and changes `text`. A message gives the place of a bad key,
 * never its text. Words are not taken for keys: a title or a note would let anyone in who guessed it. */
static pl_status add_keys(char *text, bool is_file, buf *list, pl_error *error) {
    size_t before = list->length, place = 1;
    for (char *key; (key = strsep(&text, is_file ? "\n" : ",\n")); place++) {
        key += strspn(key, " \t\r");
        size_t length = strcspn(key, is_file ? "#" : "");
        while (length && strchr(" \t\r", key[length - 1])) length--;
        if (length && key[length] == '#' && strcspn(key + length + 1, " \t\r") > length)
            return error_set(
                error, PL_ERR_INVALID,
                "line %zu looks like a key that holds #, which starts a comment: replace the key, or put a "
                "space before the comment",
                place);
        if (length && (key[length - 1] == ':' || strspn(key, "-=*_") >= length))
            return error_set(error, PL_ERR_INVALID, "%s %zu looks like a heading, not a key", is_file ? "line" : "item",
                             place);
        for (size_t i = 0; i < length; i++)
            if ((unsigned char)key[i] <= ' ' || (unsigned char)key[i] > '~' || key[i] == ',')
                return error_set(error, PL_ERR_INVALID,
                                 "%s %zu is not one key: a key is ASCII with no space or comma; %s",
                                 is_file ? "line" : "item", place,
                                 is_file ? "give one a line, and start a comment with #" : "separate keys with commas");
        if (length) buf_printf(list, "%.*s,", (int)length, key);
    }
    if (list->failed) return error_no_memory(error);
    return list->length > before ? PL_OK : error_set(error, PL_ERR_INVALID, "it is empty: it holds no key");
}

static pl_status add_key_list(const flag *f, const char *text, void *field, pl_error *error) {
    (void)f;
    char *copy = mem_strdup(text);
    pl_status status = copy ? add_keys(copy, false, field, error) : error_no_memory(error);
    mem_free(copy);
    return status;
}

static pl_status add_key_file(const flag *f, const char *path, void *field, pl_error *error) {
    (void)f;
    buf text = {0};
    pl_status status = text_input_read(path, &text, error);
    if (status == PL_OK) status = add_keys(text.data, true, field, error);
    buf_free(&text);
    return status;
}

static const flag other_flags[] = {
    {"--api-key", "KEY", add_key_list, FIELD(api_keys),
     .help = "Require one of these keys, separated by commas. Default: PACELINE_API_KEY, or LLAMA_API_KEY"},
    {"--api-key-file", "FILE", add_key_file, FIELD(api_keys),
     .help = "The same, with one key a line; # starts a comment"},
    {"--allow-origin", "ORIGIN", add_to_list, FIELD(origins),
     .help = "Let pages from this origin call, such as http://localhost:3000; * is any"},
    {"--allow-host", "NAME", add_to_list, FIELD(hosts), .help = "Accept this name in the Host header; * is any"},
    {"--ssl-key-file --ssl-cert-file --api-prefix --path", .set = flag_refused},
    {0},
};

static const option_flags from_table = {server_option_table, SERVER_OPTION_COUNT, FIELD(config), .special = NULL};

flag_group server_flag_group(server_flags *flags) {
    static flag table[SERVER_OPTION_COUNT + COUNT_OF(other_flags)];
    option_flags_list(&from_table, false, other_flags, table);
    return (flag_group){"Server", table, flags};
}

flag_group server_limit_flag_group(server_flags *flags) {
    static flag table[SERVER_OPTION_COUNT + 1];
    option_flags_list(&from_table, true, NULL, table);
    return (flag_group){"Limits", table, flags};
}

static pl_status read_keys_from_environment(buf *api_keys, pl_error *error) {
    const char *name = getenv("PACELINE_API_KEY") ? "PACELINE_API_KEY" : "LLAMA_API_KEY", *keys = getenv(name);
    pl_status status = keys ? add_key_list(NULL, keys, api_keys, error) : PL_OK;
    if (status != PL_OK) error_prefix(error, "%s", name);
    return status;
}

pl_status server_flags_finish(server_flags *flags, pl_error *error) {
    if (!flags->api_keys.length) TRY(read_keys_from_environment(&flags->api_keys, error));
    flags->config.api_keys = flags->api_keys.data;
    flags->config.allowed_origins = flags->origins.data;
    flags->config.allowed_hosts = flags->hosts.data;
    return PL_OK;
}

void server_flags_free(server_flags *flags) {
    buf_free(&flags->api_keys);
    buf_free(&flags->origins);
    buf_free(&flags->hosts);
}
