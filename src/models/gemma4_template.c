#include "models/gemma4_template.h"

/* Writes a JSON value in Gemma's syntax. Keys are bare, except inside a tool's schema. */
#define VALUES                                                                                                         \
    "{% macro quoted(text) %}<|\"|>{{ text }}<|\"|>{% endmacro %}"                                                     \
    "{% macro literal(value, quotes_keys=false) %}"                                                                    \
    "{% if value is string %}{{ quoted(value) }}"                                                                      \
    "{% elif value is boolean %}{{ value | tojson }}"                                                                  \
    "{% elif value is mapping %}{{ '{' }}{% for key, member in value | dictsort %}"                                    \
    "{{ ',' if not loop.first }}{{ quoted(key) if quotes_keys else key }}:{{ literal(member, quotes_keys) }}"          \
    "{% endfor %}}"                                                                                                    \
    "{% elif value is sequence %}[{% for item in value %}"                                                             \
    "{{ ',' if not loop.first }}{{ literal(item, quotes_keys) }}"                                                      \
    "{% endfor %}]"                                                                                                    \
    "{% else %}{{ value }}{% endif %}"                                                                                 \
    "{% endmacro %}"

/* Declares a tool. Of each parameter's schema the model is shown only the keywords that it was trained on. */
#define SCHEMAS                                                                                                        \
    "{% macro kind(type) %}{{ literal(type | upper if type is string else type | map('upper') | list) }}{% endmacro "  \
    "%}"                                                                                                               \
    "{% macro items(schema) %}{% for key, value in schema | dictsort if value is not none %}"                          \
    "{{ ',' if not loop.first }}{{ key }}:"                                                                            \
    "{{ fields(value) if key == 'properties' else kind(value) if key == 'type' else literal(value, true) }}"           \
    "{% endfor %}{% endmacro %}"                                                                                       \
    "{% macro fields(properties) %}{{ '{' }}{% for name, p in properties | dictsort %}"                                \
    "{{ ',' if not loop.first }}{{ name }}:{{ '{' }}"                                                                  \
    "{% if p.description %}description:{{ quoted(p.description) }},{% endif %}"                                        \
    "{% if p.type == 'string' and p.enum %}enum:{{ literal(p.enum, true) }},{% endif %}"                               \
    "{% if p.type == 'array' and p.get('items') is mapping and p.get('items') %}"                                      \
    "items:{{ '{' + items(p.get('items')) }}},{% endif %}"                                                             \
    "{% if p.nullable %}nullable:true,{% endif %}"                                                                     \
    "{% if p.type == 'object' %}properties:{{ fields(p.properties or {}) }},"                                          \
    "{% if p.required %}required:{{ literal(p.required) }},{% endif %}{% endif %}"                                     \
    "type:{{ quoted(p.type | upper) }}}"                                                                               \
    "{% endfor %}}{% endmacro %}"                                                                                      \
    "{% macro declaration(f) %}<|tool>declaration:{{ f.name }}{description:{{ quoted(f.description) }}"                \
    "{% if f.parameters %},parameters:{{ '{' }}"                                                                       \
    "{% if f.parameters.properties %}properties:{{ fields(f.parameters.properties) }},{% endif %}"                     \
    "{% if f.parameters.required %}required:{{ literal(f.parameters.required) }},{% endif %}"                          \
    "type:{{ quoted((f.parameters.type or 'object') | upper) }}}"                                                      \
    "{% endif %}}<tool|>{% endmacro %}"

#define SYSTEM_TURN                                                                                                    \
    "{{ bos_token }}"                                                                                                  \
    "{% set has_system = messages[0].role in ['system', 'developer'] %}"                                               \
    "{% if has_system or tools or enable_thinking %}"                                                                  \
    "{{ '<|turn>system\\n' }}{{ '<|think|>\\n' if enable_thinking }}{{ messages[0].content | trim if has_system }}"    \
    "{% for tool in tools or [] %}{{ declaration(tool.function) }}{% endfor %}{{ '<turn|>\\n' }}"                      \
    "{% endif %}"

/* The results of calls stand inside the model's turn, which stays open until a message of the model has text. */
#define TURNS                                                                                                          \
    "{% set chat = messages[1 if has_system else 0:] %}"                                                               \
    "{% set at = namespace(last_user=-1, role='', calls=[], text='') %}"                                               \
    "{% for m in chat %}{% if m.role == 'user' %}{% set at.last_user = loop.index0 %}{% endif %}{% endfor %}"          \
    "{% for m in chat %}"                                                                                              \
    "{% if m.role == 'tool' %}"                                                                                        \
    "<|tool_response>response:"                                                                                        \
    "{% for call in at.calls if call.id == m.tool_call_id %}{{ call.function.name if loop.first }}"                    \
    "{% else %}{{ m.name or 'unknown' }}{% endfor %}"                                                                  \
    "{{ literal({'value': m.content}) }}<tool_response|>"                                                              \
    "{% else %}"                                                                                                       \
    "{% if m.role != 'assistant' or at.role != 'assistant' %}"                                                         \
    "{{ '<|turn>' + ('model' if m.role == 'assistant' else m.role) + '\\n' }}{% endif %}"                              \
    "{% if m.reasoning_content and m.tool_calls and loop.index0 > at.last_user %}"                                     \
    "{{ '<|channel>thought\\n' + m.reasoning_content + '\\n<channel|>' }}{% endif %}"                                  \
    "{% for call in m.tool_calls or [] %}"                                                                             \
    "<|tool_call>call:{{ call.function.name }}{{ literal(call.function.arguments) }}<tool_call|>{% endfor %}"          \
    "{% set at.role = m.role %}{% set at.calls = m.tool_calls or [] %}{% set at.text = m.content or '' %}"             \
    "{% endif %}"                                                                                                      \
    "{% if loop.last or loop.nextitem.role != 'tool' %}"                                                               \
    "{{ at.text | trim }}"                                                                                             \
    "{% if at.calls and m.role != 'tool' %}<|tool_response>{% elif at.text or not at.calls %}{{ '<turn|>\\n' }}{% "    \
    "endif %}"                                                                                                         \
    "{% endif %}"                                                                                                      \
    "{% endfor %}"

#define TEMPLATE(opening)                                                                                              \
    VALUES SCHEMAS SYSTEM_TURN TURNS "{% if add_generation_prompt and not at.calls %}{{ '<|turn>model\\n' }}" opening  \
                                     "{% endif %}"

const char gemma4_template[] = TEMPLATE("");
const char gemma4_template_with_empty_thought[] =
    TEMPLATE("{{ '<|channel>thought\\n<channel|>' if not enable_thinking }}");
