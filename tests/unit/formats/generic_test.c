#include "base/mem.h"
#include "support/format_check.h"

static const format_test tests[] = {
    {"generic",
     {NULL},
     {
         {"<tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": 1}}\n</tool_call>\n<tool_call>\n{\"name\": \"fg\", "
          "\"arguments\": {}}\n</tool_call>",
          "||f {\"n\": 1}|fg {}"},
         {"<tool_call>[{\"name\": \"f\", \"arguments\": {\"n\": 1}}, {\"name\": \"fg\", \"arguments\": "
          "{}}]</tool_call>",
          "||f {\"n\": 1}|fg {}"},
         {"<tool_call>{\"name\": \"f\", \"arguments\": {\"n\": 1}}", "||f {\"n\": 1}"},
         {"a < b", "|a < b"},
         {"<tool_call>[{\"name\": \"f\", \"arguments\": {\"n\": 1}}, {\"name\": \"f\", \"arguments\": {\"n\": "
          "10}}]</tool_call>",
          NULL},
     }},
};

int main(void) {
    return format_check(tests, COUNT_OF(tests));
}
