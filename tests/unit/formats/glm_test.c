#include "base/mem.h"
#include "support/format_check.h"

static const format_test tests[] = {
    {"glm",
     {"<tool_call>", "</tool_call>", "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"},
     {
         {"\n<think>Hm.</think>\na\n<tool_call>f\n<arg_key>n</arg_key>\n<arg_value>1</arg_value>\n</"
          "tool_call>\n<tool_call>fg\n</tool_call>",
          "Hm.|a|f {\"n\": 1}|fg {}"},
         {"<tool_call>f<arg_key>s</arg_key><arg_value> "
          "a\n</arg_value><arg_key>n</arg_key><arg_value>1</arg_value><arg_key>m</arg_key><arg_value>null</arg_value></"
          "tool_call><tool_call>fg</tool_call>",
          "||f {\"s\": \" a\\n\", \"n\": 1, \"m\": null}|fg {}"},
         {"<tool_call>f</tool_call>", NULL},
     }},
    {"hunyuan",
     {"<tool_calls:opensource>", "<arg_key:opensource>"},
     {
         {"<think:opensource>Hm.</"
          "think:opensource><tool_calls:opensource>\n<tool_call:opensource>f<tool_sep:opensource>\n<arg_key:opensource>"
          "n</arg_key:opensource>\n<arg_value:opensource>1</arg_value:opensource>\n</tool_call:opensource>\n</"
          "tool_calls:opensource>",
          "Hm.||f {\"n\": 1}"},
         {"<tool_calls:opensource></tool_calls:opensource>", NULL},
     }},
    {"k2-horizon",
     {"<ifm|think>", "<ifm|think_fast>", "</ifm|think_fast>"},
     {
         {"<ifm|think_fast>Hm.</ifm|think_fast><ifm|tool_calls>\n<ifm|tool_call>f\n<ifm|arg_key>n</"
          "ifm|arg_key>\n<ifm|arg_value>1</ifm|arg_value>\n</ifm|tool_call>\n</ifm|tool_calls>",
          "Hm.||f {\"n\": 1}"},
         {"<ifm|tool_calls></ifm|tool_calls>", NULL},
     }},
};

int main(void) {
    return format_check(tests, COUNT_OF(tests));
}
