#include "base/mem.h"
#include "support/format_check.h"

static const format_test tests[] = {
    {"minimax",
     {"<minimax:tool_call>", "</minimax:tool_call>"},
     {
         {"<minimax:tool_call><invoke name=\"f\"><parameter name=\"o\">{\"k\": "
          "\"1</parameter>\"}</parameter><parameter name=\"n\">1</parameter></invoke></minimax:tool_call>",
          "||f {\"o\": {\"k\": \"1</parameter>\"}, \"n\": 1}"},
         {"<think>\nHm.\n</think>\n\n<minimax:tool_call>\n<invoke name=\"f\">\n<parameter "
          "name=\"n\">1</parameter>\n</invoke>\n<invoke name=\"fg\">\n</invoke>\n</minimax:tool_call>",
          "Hm.||f {\"n\": 1}|fg {}"},
         {"<minimax:tool_call>\n<invoke name=\"f\">\n</invoke>\n</minimax:tool_call>", NULL},
     }},
    {"minimax-m1",
     {NULL},
     {
         {"<think>Hm.</think>\n<tool_calls>\n{\"name\": \"f\", \"arguments\": {\"n\": 1}}\n{\"name\": \"fg\", "
          "\"arguments\": {}}\n</tool_calls>",
          "Hm.||f {\"n\": 1}|fg {}"},
         {"<tool_calls>\n{\"name\": \"f\", \"arguments\": {\"n\": 10}}\n</tool_calls>", NULL},
     }},
};

int main(void) {
    return format_check(tests, COUNT_OF(tests));
}
