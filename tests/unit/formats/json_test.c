#include "base/mem.h"
#include "support/format_check.h"

static const format_test tests[] = {
    {"json",
     {"<tool_call>", "</tool_call>", "<think>", "</think>"},
     {
         {"<think>Maybe <tool_call>\n{\"name\": \"fg\", \"arguments\": {}}\n</tool_call>\n</think>\n\n",
          "Maybe <tool_call>\n{\"name\": \"fg\", \"arguments\": {}}\n</tool_call>|"},
         {"<think>\nUse <tool_call>.\n</think>\n\nSo:\n<tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": "
          "1}}\n</tool_call>\n<tool_call>\n{\"name\": \"fg\", \"arguments\": {}}\n</tool_call>\n",
          "Use <tool_call>.|So:|f {\"n\": 1}|fg {}"},
         {"<tool_call>{\n  \"name\":\"f\",\n  \"arguments\":{\"s\":\"</tool_\\\"}\",\"b\":true,\"n\":1}\n}</tool_call>",
          "||f {\"s\":\"</tool_\\\"}\",\"b\":true,\"n\":1}"},
         /* A missing opening tag, and JSON that only looks like a call. */
         {"{\"name\": \"f\", \"arguments\": {\"n\": 1}}\n</tool_call>", "||f {\"n\": 1}"},
         {"{\"name\": \"Oslo\", \"arguments\": 3}", "|{\"name\": \"Oslo\", \"arguments\": 3}"},
         {"As {\"name\": \"f\", \"arguments\": {\"n\": 1}}", "|As {\"name\": \"f\", \"arguments\": {\"n\": 1}}"},
         /* A call ends reasoning that was never closed, but only as the last thing in the reply. */
         {"<think>Try <tool_call>\n?\n</tool_call> or <tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": "
          "1}}\n</tool_call>, no:\n<tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": "
          "1}}\n</tool_call>\n<tool_call>\n{\"name\": \"fg\", \"arguments\": {}}\n</tool_call>",
          "Try <tool_call>\n?\n</tool_call> or <tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": "
          "1}}\n</tool_call>, no:||f {\"n\": 1}|fg {}"},
         {"<think><tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": 10}}\n</tool_call><tool_call>\n{\"name\": "
          "\"fg\", \"arguments\": {}}\n</tool_call>",
          "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": 10}}\n</tool_call>||fg {}"},
         {"<think>Maybe <tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": 1}}\n</tool_call></think>No.",
          "Maybe <tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": 1}}\n</tool_call>|No."},
         {"<think>Maybe <tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": 10}}\n</tool_call>", NULL},
         /* Invalid calls. */
         {"<tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": 10}}\n</tool_call>", NULL},
         {"{\"name\": \"f\", \"arguments\": {\"n\": 10}}", NULL},
         {"<tool_call>\n{\"name\": \"h\", \"arguments\": {}}\n</tool_call>", NULL},
         {"<tool_call>\n{\"name\": \"f\", \"arguments\": {}}\n</tool_call>", NULL},
         {"<tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": 1}}\n</tool_call> and", NULL},
         {"<tool_call>", NULL},
     }},
};

int main(void) {
    return format_check(tests, COUNT_OF(tests));
}
