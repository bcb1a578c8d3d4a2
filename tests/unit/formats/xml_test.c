#include "base/mem.h"
#include "support/format_check.h"

static const format_test tests[] = {
    {"xml",
     {"<tool_call>", "</tool_call>"},
     {
         {"a\n\n<tool_call>\n<function=f>\n<parameter=n>\n1\n</parameter>\n</function>\n</"
          "tool_call>\n<tool_call>\n<function=fg>\n</function>\n</tool_call>",
          "|a|f {\"n\": 1}|fg {}"},
         {"<tool_call>\n<function=f>\n<parameter=s>\n\"é\"\n</param\n\n</parameter>\n<parameter=o>\n{'k': "
          "[None]}\n</parameter>\n<parameter=n>\n1\n</parameter>\n</function>\n</tool_call>",
          "||f {\"s\": \"\\\"é\\\"\\n</param\\n\", \"o\": {\"k\": [null]}, \"n\": 1}"},
         /* Either spelling of booleans and null. A string stays one. */
         {"<tool_call>\n<function=f>\n<parameter=n>\n1\n</parameter>\n<parameter=b>\nfalse\n</"
          "parameter>\n<parameter=m>\nnull\n</parameter>\n<parameter=s>\nNone\n</parameter>\n</function>\n</tool_call>",
          "||f {\"n\": 1, \"b\": false, \"m\": null, \"s\": \"None\"}"},
         {"<tool_call>\n<function=f>\n<parameter=n>\n1\n</parameter>\n<parameter=b>\nFalse\n</"
          "parameter>\n<parameter=m>\nNone\n</parameter>\n<parameter=s>\n12\n</parameter>\n</function>\n</tool_call>",
          "||f {\"n\": 1, \"b\": false, \"m\": null, \"s\": \"12\"}"},
         /* A missing opening tag, and a tag that names no tool. */
         {"<function=fg>\n</function>\n</tool_call>", "||fg {}"},
         {"Now:\n<function=f>\n<parameter=n>\n1\n</parameter>\n</function>\n<function=fg>\n</function>",
          "|Now:|f {\"n\": 1}|fg {}"},
         {"Write <function=h> or <function=f", "|Write <function=h> or <function=f"},
         {"<think>So\n<function=fg>\n</function>\n</tool_call>", "So||fg {}"},
         {"<think>As <function=f> says</think>a", "As <function=f> says|a"},
         /* Invalid calls. */
         {"<tool_call>\n<function=f>\n</function>\n</tool_call>", NULL},
         {"<function=f>\n<parameter=n>\nx\n</parameter>\n</function>", NULL},
         {"<tool_call>\n<function=f>\n<parameter=n>\n1\n</parameter>\n<parameter=n>\n1\n</parameter>\n</function>\n</"
          "tool_call>",
          NULL},
         {"<tool_call>\n<function=f>\n<parameter=n>\n1\n</parameter>\n<parameter=k>\n1\n</parameter>\n</function>\n</"
          "tool_call>",
          NULL},
         {"<tool_call>\n<function=fg>\n<parameter=n>\n1\n</parameter>\n</function>\n</tool_call>", NULL},
     }},
};

int main(void) {
    return format_check(tests, COUNT_OF(tests));
}
