/* Tells a model's name from the first word of a prompt. */
#include "cli/model_word.h"

#include <fnmatch.h>
#include <regex.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/mem.h"
#include "format/gguf.h"

bool model_word_parse(const flag_syntax *syntax, int argc, char **argv, model_flags *flags, int *exit_code) {
    flag_list names = {0};
    flag_syntax with_names = *syntax;
    with_names.operands = &names;
    bool goes_on = cli_parse(&with_names, argc, argv, exit_code);
    if (goes_on && names.count + (flags->name != NULL) > 1) {
        *exit_code = cli_usage_error(syntax, "unexpected argument '%s': name one model at a time",
                                     names.items[flags->name ? 0 : 1]);
        goes_on = false;
    }
    if (goes_on && names.count) flags->name = names.items[0];
    flag_list_free(&names);
    return goes_on;
}

bool model_word_names_weights(const char *word) {
    return hub_name_is_gguf(word) || fnmatch("*.safetensors", word, 0) == 0;
}

static bool is_local_model(const char *path) {
    char config[PATH_MAX], magic[sizeof GGUF_MAGIC] = "";
    if (file_is_folder(path)) return file_join(path, "config.json", config, NULL) == PL_OK && file_exists(config);
    file f;
    if (file_open(path, &f, NULL) != PL_OK) return false;
    bool is_gguf = file_read_at(&f, 0, magic, sizeof magic - 1, NULL) == PL_OK && strcmp(magic, GGUF_MAGIC) == 0;
    file_close(&f);
    return is_gguf || model_word_names_weights(path);
}

static bool is_cached_model(const char *word) {
    hub *h;
    hub_name name;
    if (hub_create(&(hub_options){.offline = true}, &h, NULL) != PL_OK) return false;
    pl_status status = hub_complete_name(h, word, &name, NULL);
    hub_destroy(h);
    return status != PL_ERR_IO;
}

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define NAME "[-_.:@a-z0-9]*"
#define SPACES " \t\r\n"
#define FAMILY "(tinyllama|codellama|qwen|qwq|gemma|(mi|dev|code|magi|mini)stral|mixtral|smollm|deepseek|olmo|nemotron)"
#define FAMILY_OR_WORD "(" FAMILY "|llama|phi|gpt|granite|glm)"
#define FAMILY_IF_NUMBERED "(kimi|minimax|minicpm|falcon|hermes|hunyuan|ernie|exaone|internlm|starcoder|lfm|grok)"

/* The shapes of names that people try, whether or not there is such a model. */
static const char *const model_shapes[] = {
    "^(\\.{0,2}|~)/[^/]",                                     /* ./x, /models/x */
    "^[a-z0-9][-_.a-z0-9]*(/" NAME ")+$",                     /* owner/repo, models/a/b */
    "^[a-z]" NAME "[-_:][0-9.x]*[0-9][bm]([-_:@]" NAME ")?$", /* Name-7B-Chat, name:8b */
    "^[a-z]" NAME ":latest$",                                 /* as in Ollama */
    "^" FAMILY_OR_WORD "([0-9]|[-:0-9]" NAME "[a-z0-9])$",    /* llama3.2, gpt-oss */
    "^" FAMILY "$",
    "^" FAMILY_IF_NUMBERED NAME "[0-9]" NAME "$",        /* MiniMax-M2 */
    "^[a-z]" NAME "-(instruct|gguf)([-:@]" NAME ")?$",   /* Name-Instruct */
    "^[a-z]" NAME "[0-9]" NAME "-(chat|base|thinking)$", /* Name-V2-Chat */
    "^[a-z][-+.a-z0-9]*://.",                            /* an address at any host */
};

static bool has_model_shape(const char *word) {
    if (!strpbrk(word, LETTERS)) return false;
    bool matches = false;
    for (size_t i = 0; !matches && i < COUNT_OF(model_shapes); i++) {
        regex_t shape;
        if (regcomp(&shape, model_shapes[i], REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0) continue;
        matches = regexec(&shape, word, 0, NULL, 0) == 0;
        regfree(&shape);
    }
    return matches;
}

bool model_word_starts_in_folder(const char *word) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s", (int)strcspn(word, "/"), word);
    return strchr(word, '/') && file_is_folder(folder);
}

/* A path may hold spaces, but so may a question about a file. */
static bool is_path_with_spaces(const char *text) {
    const char *space = strpbrk(text, SPACES), *slash = strchr(text, '/');
    if (slash && space < slash && model_word_starts_in_folder(text)) return true;
    if (!model_word_names_weights(text)) return false;
    if (strchr("./~", text[0]) || (slash && slash < space)) return true;
    /* Two words before the slash are a folder's name, unless the second is one by itself: "Describe models/x.gguf". */
    return slash && space + 1 + strcspn(space + 1, SPACES) > slash && !model_word_starts_in_folder(space + 1);
}

bool model_word_is_model(const char *text) {
    if (is_local_model(text)) return true;
    /* A name that was pasted with a space or a line end around it is still no prompt. */
    char word[PATH_MAX];
    text += strspn(text, SPACES);
    size_t length = strlen(text);
    while (length && strchr(SPACES, text[length - 1])) length--;
    if (!length || length >= sizeof word) return false;
    snprintf(word, sizeof word, "%.*s", (int)length, text);
    if (is_local_model(word)) return true;
    if (strpbrk(word, SPACES)) return is_path_with_spaces(word);
    return model_word_names_weights(word) || hub_name_has_host(word) || has_model_shape(word) || is_cached_model(word);
}
