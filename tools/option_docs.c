/* Writes the docs' tables of options from the tables in src/options. `make docs` runs it, and so does a test.
 *
 *     option_docs [--check] FILE...
 *
 * In each Markdown file it replaces what lies between "<!-- make docs: NAME -->" and "<!-- end -->". With --check it
 * writes nothing, and fails if a file would change. */
#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "cli/cli.h"
#include "cli/model_flags.h"
#include "cli/sampling_flags.h"
#include "cli/server_flags.h"
#include "cli/text_input.h"
#include "format/whole_file.h"
#include "options/describe.h"
#include "options/request.h"

static const char OPENING[] = "<!-- make docs: ", OPENING_END[] = " -->\n", CLOSING[] = "<!-- end -->";

/* ---- Cells. A row is written as text with a tab before each cell, and write_markdown adds the bars. ---- */

static void write_range_and_default(const option_spec *option, buf *out) {
    buf_putc(out, '\t');
    option_write_range(option, out);
    buf_putc(out, '\t');
    option_write_default(option, out);
}

/* Ends the row. `help` may be NULL for the option's usual help. `no_limit` is how the reader writes PL_NO_LIMIT. */
static void write_meaning(const option_spec *option, const char *help, const char *no_limit, buf *out) {
    buf_printf(out, "\t%s", help ? help : option->help);
    option_write_special_values(option, no_limit, out);
    if (option->details) buf_printf(out, ". %s", option->details);
    buf_putc(out, '\n');
}

static void write_markdown(const char *rows, buf *out) {
    size_t columns = 0;
    for (const char *c = rows; *c; c++) {
        if (*c == '\t') {
            buf_puts(out, c == rows || c[-1] == '\n' ? "| " : c[-1] == '\t' ? "| " : " | ");
            columns++;
        } else if (*c == '\n') {
            buf_puts(out, " |\n");
            if (c != strchr(rows, '\n')) continue;
            for (size_t i = 0; i < columns; i++) buf_puts(out, "| --- ");
            buf_puts(out, "|\n");
        } else {
            buf_printf(out, "%s%c", *c == '|' ? "\\" : "", *c);
        }
    }
}

/* ---- Tables ---- */

static void write_flags(flag_group group, buf *out) {
    buf_puts(out, "\tFlag\tRange\tDefault\tMeaning\n");
    for (const flag *f = group.flags; f->names; f++) {
        if (!f->help) continue;
        buf_puts(out, "\t`");
        for (const char *c = f->names; *c; c++) buf_printf(out, "%s%.*s", *c == ' ' ? "`, `" : "", *c != ' ', c);
        buf_printf(out, "%s%s`", f->value ? " " : "", f->value ? f->value : "");
        if (!f->option || !f->value) {
            buf_puts(out, "\t\t");
        } else {
            option_spec as_flag = *f->option;
            as_flag.max = f->max;
            write_range_and_default(&as_flag, out);
        }
        if (f->option)
            write_meaning(f->option, f->help, "-1", out);
        else
            buf_printf(out, "\t%s\n", f->help);
    }
}

static void write_sampling_flags(buf *out) {
    write_flags(sampling_flag_group(NULL), out);
}

static void write_engine_flags(buf *out) {
    write_flags(engine_flag_group(NULL), out);
}

static void write_template_limit_flags(buf *out) {
    write_flags(engine_limit_flag_group(NULL), out);
}

static void write_server_flags(buf *out) {
    write_flags(server_flag_group(NULL), out);
}

static void write_server_limit_flags(buf *out) {
    write_flags(server_limit_flag_group(NULL), out);
}

static void write_body_fields(buf *out) {
    buf_puts(out, "\tField\tRange\tDefault\tMeaning\n");
    FOR_EACH_REQUEST_OPTION(option) {
        if (!option->on_every_route) continue;
        for (size_t i = 0; option_json_name(option, i); i++)
            buf_printf(out, "%s`%s`", i ? ", " : "\t", option_json_name(option, i));
        write_range_and_default(option, out);
        write_meaning(option, option->json_help, "-1", out);
    }
}

static void write_request_fields(buf *out) {
    buf_puts(out, "\tField\tRange\tDefault\tMeaning\n");
    FOR_EACH_REQUEST_OPTION(option) {
        option_spec in_library = *option;
        if (option == REQUEST_OPTION(seed)) in_library.default_text = NULL; /* only the command draws a random one */
        buf_printf(out, "\t`%s`", option->name);
        write_range_and_default(&in_library, out);
        write_meaning(option, NULL, "`PL_NO_LIMIT`", out);
    }
}

static void write_model_keys(buf *out) {
    buf_puts(out, "\tOption\tIn `generation_config.json`\tIn GGUF\tIf the model sets others\tIf it sets none\n");
    FOR_EACH_REQUEST_OPTION(option) {
        if (!option->from_model) continue;
        buf_printf(out, "\t`%s`\t`%s`\t`%s`\t", option->name, option->generation_key, option->gguf_key);
        option_write_value(option, option->off, out);
        buf_putc(out, '\t');
        option_write_value(option, option->fallback, out);
        buf_putc(out, '\n');
    }
}

static struct {
    const char *name;
    void (*write)(buf *out);
    bool is_used;
} tables[] = {
    {"sampling flags", .write = write_sampling_flags},
    {"engine flags", .write = write_engine_flags},
    {"server flags", .write = write_server_flags},
    {"template limit flags", .write = write_template_limit_flags},
    {"body fields", .write = write_body_fields},
    {"request fields", .write = write_request_fields},
    {"server limit flags", .write = write_server_limit_flags},
    {"model keys", .write = write_model_keys},
};

/* ---- Files ---- */

static pl_status write_table(const char *name, size_t length, buf *out, pl_error *error) {
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        if (strlen(tables[i].name) != length || memcmp(tables[i].name, name, length) != 0) continue;
        buf rows = {0};
        tables[i].write(&rows);
        tables[i].is_used = true;
        write_markdown(buf_text(&rows), out);
        out->failed |= rows.failed;
        buf_free(&rows);
        return PL_OK;
    }
    return error_set(error, PL_ERR_INVALID, "there is no table called '%.*s'", (int)length, name);
}

static pl_status replace_tables(const char *text, buf *out, pl_error *error) {
    for (const char *name; (name = strstr(text, OPENING));) {
        name += strlen(OPENING);
        const char *name_end = strstr(name, OPENING_END), *closing = strstr(name, CLOSING);
        const char *next = strstr(name, OPENING);
        if (!name_end || !closing || (next && next < closing))
            return error_set(error, PL_ERR_INVALID, "a table has no %s", CLOSING);
        buf_append(out, text, (size_t)(name_end - text) + strlen(OPENING_END));
        buf_putc(out, '\n');
        TRY(write_table(name, (size_t)(name_end - name), out, error));
        buf_putc(out, '\n');
        text = closing;
    }
    buf_puts(out, text);
    return out->failed ? error_no_memory(error) : PL_OK;
}

static pl_status update_file(const char *path, bool only_check, pl_error *error) {
    buf old = {0}, new = {0};
    pl_status status = text_input_read(path, &old, error);
    if (status == PL_OK) status = replace_tables(buf_text(&old), &new, error);
    if (status == PL_OK && strcmp(buf_text(&old), buf_text(&new)) != 0)
        status = only_check ? error_set(error, PL_ERR_INVALID, "a table of options is out of date; run `make docs`")
                            : whole_file_save(path, new.data, new.length, error);
    if (status != PL_OK) error_prefix(error, "%s", path);
    buf_free(&old);
    buf_free(&new);
    return status;
}

static pl_status update_files(char **paths, bool only_check, pl_error *error) {
    for (; *paths; paths++) TRY(update_file(*paths, only_check, error));
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        if (!tables[i].is_used) return error_set(error, PL_ERR_INVALID, "no file holds the table '%s'", tables[i].name);
    return PL_OK;
}

int main(int argc, char **argv) {
    bool only_check = argc > 1 && strcmp(argv[1], "--check") == 0;
    pl_error error;
    return cli_exit_code(update_files(argv + 1 + only_check, only_check, &error), &error);
}
