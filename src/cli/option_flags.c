/* Makes flags from the tables of options in src/options. */
#include "cli/option_flags.h"

#include <string.h>

static const char *value_name(const option_spec *option) {
    if (option->value_name) return option->value_name;
    if (option->choices) return option->choices;
    if (option->type == OPTION_BOOL) return NULL;
    if (option_is_real(option)) return "X";
    return option_is_number(option) ? "N" : "TEXT";
}

static flag option_flag(const option_spec *option, size_t base, const flag *special) {
    flag made = {
        .names = option->flags,
        .value = value_name(option),
        .set = flag_option,
        .offset = base + option->offset,
        .help = option->flag_help ? option->flag_help : option->help,
        .min = option->min,
        .max = option->max,
        .option = option,
    };
    for (; special && special->option; special++) {
        if (special->option != option) continue;
        made.set = special->set;
        made.offset = special->offset;
        if (special->max != 0) made.max = special->max;
    }
    return made;
}

void option_flags_list(const option_flags *from, bool under_limits, const flag *others, flag *out) {
    for (const option_spec *option = from->options; option < from->options + from->count; option++)
        if (option->flags && option->under_limits == under_limits)
            *out++ = option_flag(option, from->base, from->special);
    while (others && others->names) *out++ = *others++;
    *out = (flag){0};
}

pl_status flag_option(const flag *f, const char *text, void *field, pl_error *error) {
    static const flag_setter by_type[] = {
        [OPTION_FLOAT] = flag_float,  [OPTION_DOUBLE] = flag_double, [OPTION_INT32] = flag_i32,
        [OPTION_UINT32] = flag_u32,   [OPTION_UINT64] = flag_u64,    [OPTION_TEXT] = flag_text,
        [OPTION_LIST] = flag_refused,
    };
    const option_spec *option = f->option;
    if (option->type == OPTION_BOOL)
        return (strncmp(f->names, "--no-", strlen("--no-")) == 0 ? flag_off : flag_on)(f, text, field, error);
    if (option->choices) return flag_choice(f, text, field, error);

    /* As in llama.cpp, -1 is a default, off or no limit. Its -2 is "until the context is full", which is no limit. */
    bool is_minus_one = strcmp(text, "-1") == 0 || (option->is_limit && strcmp(text, "-2") == 0);
    void *options = (char *)field - option->offset;
    if (option->has_automatic && (is_minus_one || strcmp(text, "auto") == 0))
        option_set(option, options, 0);
    else if (is_minus_one && option_takes_minus_one(option))
        option_set(option, options, option_from_written(option, -1));
    else
        return by_type[option->type](f, text, field, error);
    return PL_OK;
}
