/* Reads a JSON array of jobs from stdin and prints one JSON result a line: {"text", "user"} or {"error"}.
 * A job has "template", "now", and either "variables" or else "chat" with "bos", "eos" and perhaps the model's
 * "parameters". A chat's result also has the "form" of the template's tool calls. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "chat/prompt.h"

static pl_string string_in(const json_t *job, const char *key) {
    const json_t *string = json_object_get(job, key);
    return (pl_string){json_string_value(string), json_string_length(string)};
}

static void write_text(buf *line, const char *text, size_t length, const text_range *ranges, size_t count) {
    buf_puts(line, "\"text\":");
    json_write_string(line, text, length);
    buf_puts(line, ",\"user\":[");
    for (size_t i = 0; i < count; i++) buf_printf(line, "%s[%zu,%zu]", i ? "," : "", ranges[i].start, ranges[i].end);
    buf_puts(line, "]");
}

static pl_status render_variables(const json_t *job, time_t now, buf *line, pl_error *error) {
    pl_string source = string_in(job, "template");
    jinja_template *template;
    TRY(jinja_compile(source.data, source.length, &template, error));
    jinja_input input = {.variables = json_object_get(job, "variables"), .now = now};
    jinja_output out;
    pl_status status = jinja_render(template, &input, &out, error);
    if (status == PL_OK) write_text(line, out.text, out.length, out.user_ranges, out.user_range_count);
    jinja_output_free(&out);
    jinja_destroy(template);
    return status;
}

static pl_status render_chat(const json_t *job, time_t now, buf *line, pl_error *error) {
    chat_template_options options = {
        .source = string_in(job, "template"), .bos = string_in(job, "bos"), .eos = string_in(job, "eos")};
    options.model_parameters = (uint64_t)json_integer_value(json_object_get(job, "parameters"));
    chat_template *template;
    TRY(chat_template_create(&options, &template, error));
    chat_prompt out;
    pl_status status = chat_prompt_render(template, json_object_get(job, "chat"), now, &out, error);
    if (status == PL_OK) write_text(line, out.text, out.length, out.user_ranges, out.user_range_count);
    if (status == PL_OK) buf_printf(line, ",\"form\":\"%s\"", out.shape.format->name);
    chat_prompt_free(&out);
    chat_template_destroy(template);
    return status;
}

static void run_job(const json_t *job) {
    buf line = {0};
    pl_error error;
    time_t now = (time_t)json_integer_value(json_object_get(job, "now"));
    if ((json_object_get(job, "chat") ? render_chat : render_variables)(job, now, &line, &error) != PL_OK) {
        buf_puts(&line, "\"error\":");
        json_write_string(&line, error.message, strlen(error.message));
    }
    printf("{%s}\n", buf_text(&line));
    buf_free(&line);
}

int main(void) {
    buf input = {0};
    json_t *jobs = NULL;
    pl_error error;
    pl_status status = file_read_fd(STDIN_FILENO, "stdin", (size_t)1 << 30, &input, &error);
    if (status == PL_OK) status = json_read_exact(input.data, input.length, JSON_DEFAULT_MAX_DEPTH, &jobs, &error);
    buf_free(&input);
    if (status != PL_OK) fprintf(stderr, "%s\n", error.message);
    for (size_t i = 0; i < json_array_size(jobs); i++) run_job(json_array_get(jobs, i));
    json_decref(jobs);
    return status != PL_OK;
}
