/* Reads the schema, grammar or regular expression that a reply must follow, which is called its rule here. It takes the
 * fields of OpenAI, Anthropic, llama-server, vLLM, SGLang and Ollama. */
#include <stdio.h>

#include "base/mem.h"
#include "server/common/query.h"

typedef enum { RULE_SCHEMA, RULE_GRAMMAR, RULE_REGEX } rule_kind;

static const char ANY_OBJECT[] = "{\"type\":\"object\"}";

typedef struct {
    query *query;
    bool demands_object; /* the rule so far is a schema of that type */
} rule_reader;

/* Clients that serve several servers give one rule in several spellings, so the same rule again is no conflict. */
static void set_rule(query *q, const fields *f, const char *name, rule_kind kind, pl_string text) {
    pl_request_options *o = &q->options;
    pl_string *slot = kind == RULE_SCHEMA ? &o->json_schema : kind == RULE_GRAMMAR ? &o->grammar : &o->regex;
    fields member = fields_member(f, name);
    if (!*q->rule_field) {
        snprintf(q->rule_field, sizeof q->rule_field, "%s", member.path);
        buf_append(&q->rule, text.data, text.length);
        refuse_unless_allocated(f->refusal, !q->rule.failed);
        o->grammar = (pl_string){0}; /* the server's own is only a default */
        *slot = buf_string(&q->rule);
    } else if (!text_equals(*slot, text)) {
        refuse_field(f->refusal, member.path, "cannot be given together with '%s': give one schema or grammar",
                     q->rule_field);
    }
}

static void set_written_rule(query *q, const fields *f, const char *name, rule_kind kind, buf *text) {
    if (refuse_unless_allocated(f->refusal, !text->failed)) set_rule(q, f, name, kind, buf_string(text));
    buf_free(text);
}

static void set_any_object(rule_reader *r, const fields *f, const char *name) {
    if (!r->demands_object) set_rule(r->query, f, name, RULE_SCHEMA, text_from(ANY_OBJECT));
}

/* ---- A reader for each kind of field. An empty text or list is how clients say "none". ---- */

static void read_schema(rule_reader *r, const fields *f, const char *name) {
    const json_t *schema = fields_get(f, name, FIELD_OBJECT | FIELD_BOOL);
    if (!schema) return;
    buf text = {0};
    json_write_value(&text, schema);
    set_written_rule(r->query, f, name, RULE_SCHEMA, &text);
    r->demands_object = json_read_equals(json_object_get(schema, "type"), "object");
}

static void read_schema_or_its_text(rule_reader *r, const fields *f, const char *name) {
    const json_t *given = fields_get(f, name, FIELD_OBJECT | FIELD_BOOL | FIELD_STRING);
    if (!json_is_string(given)) read_schema(r, f, name);
    if (json_string_length(given)) set_rule(r->query, f, name, RULE_SCHEMA, fields_text(given));
}

static void read_json_object(rule_reader *r, const fields *f, const char *name) {
    if (fields_bool(f, name, false)) set_any_object(r, f, name);
}

/* Ollama's: "json", or a schema. */
static void read_ollama_format(rule_reader *r, const fields *f, const char *name) {
    const json_t *format = fields_get(f, name, FIELD_OBJECT | FIELD_STRING);
    if (json_is_object(format))
        read_schema(r, f, name);
    else if (json_string_length(format) && fields_word(f, name, "json", NULL))
        set_any_object(r, f, name);
}

/* {"type", "schema"}. A chat completion has the schema one level further in. */
static void read_format(rule_reader *r, const fields *f, const char *name) {
    fields format = fields_object(f, name), inner = fields_object(&format, "json_schema");
    if (json_object_size(format.object)) fields_need(&format, "type", FIELD_STRING);
    const char *type = fields_word(&format, "type", "text json_object json_schema", "text");
    if (strcmp(type, "text") == 0) return;
    const fields *holder = json_object_size(inner.object) ? &inner : &format;
    if (holder == &format && strcmp(type, "json_object") == 0 && !json_read_member(format.object, "schema")) {
        set_any_object(r, f, name);
        return;
    }
    if (fields_need(holder, "schema", FIELD_OBJECT | FIELD_BOOL)) read_schema(r, holder, "schema");
}

static void read_grammar(rule_reader *r, const fields *f, const char *name) {
    pl_string text = fields_text(fields_get(f, name, FIELD_STRING));
    if (text.length) set_rule(r->query, f, name, RULE_GRAMMAR, text);
}

static void read_regex(rule_reader *r, const fields *f, const char *name) {
    pl_string text = fields_text(fields_get(f, name, FIELD_STRING));
    if (text.length) set_rule(r->query, f, name, RULE_REGEX, text);
}

static void write_gbnf_string(buf *out, pl_string text) {
    buf_putc(out, '"');
    for (size_t i = 0; i < text.length; i++) {
        unsigned char c = (unsigned char)text.data[i];
        if (c < ' ' || c == '"' || c == '\\')
            buf_printf(out, "\\x%02x", c);
        else
            buf_putc(out, (char)c);
    }
    buf_putc(out, '"');
}

static void read_choices(rule_reader *r, const fields *f, const char *name) {
    const json_t *choices = fields_get(f, name, FIELD_ARRAY);
    buf grammar = {0};
    for (size_t i = 0; i < json_array_size(choices); i++) {
        if (!json_is_string(json_array_get(choices, i))) fields_refuse(f, name, "must hold strings");
        buf_puts(&grammar, i ? " | " : "root ::= ");
        write_gbnf_string(&grammar, fields_text(json_array_get(choices, i)));
    }
    if (json_array_size(choices)) set_written_rule(r->query, f, name, RULE_GRAMMAR, &grammar);
}

void query_read_rule(query *q, const fields *f) {
    static const struct {
        const char *holder, *name;
        void (*read)(rule_reader *r, const fields *f, const char *name);
    } spellings[] = {
        {NULL, "guided_json", read_schema_or_its_text},
        {"structured_outputs", "json", read_schema_or_its_text},
        {"structured_outputs", "json_object", read_json_object},
        {NULL, "response_format", read_format},
        {"text", "format", read_format},
        {"output_config", "format", read_format},
        {NULL, "output_format", read_format},
        {NULL, "format", read_ollama_format},
        {NULL, "json_schema", read_schema},
        {NULL, "grammar", read_grammar},
        {NULL, "guided_grammar", read_grammar},
        {"structured_outputs", "grammar", read_grammar},
        {NULL, "ebnf", read_grammar},
        {NULL, "guided_regex", read_regex},
        {"structured_outputs", "regex", read_regex},
        {NULL, "regex", read_regex},
        {NULL, "guided_choice", read_choices},
        {"structured_outputs", "choice", read_choices},
    };
    rule_reader reader = {.query = q};
    for (size_t i = 0; i < COUNT_OF(spellings) && !f->refusal->status; i++) {
        fields holder = spellings[i].holder ? fields_object(f, spellings[i].holder) : *f;
        spellings[i].read(&reader, &holder, spellings[i].name);
    }
    if (q->options.grammar.length && fields_bool(f, "grammar_lazy", false))
        refuse_unsupported(f->refusal, "grammar_lazy");
}

void query_name_rule(const query *q, refusal *r) {
    const char *own_name = q->options.json_schema.data ? "json_schema" : q->options.regex.data ? "regex" : "grammar";
    if (!*q->rule_field || *r->param || !text_starts_with(text_from(r->why.message), text_from(own_name))) return;
    snprintf(r->param, sizeof r->param, "%s", q->rule_field);
    if (strcmp(q->rule_field, own_name) != 0) error_prefix(&r->why, "'%s'", q->rule_field);
}
