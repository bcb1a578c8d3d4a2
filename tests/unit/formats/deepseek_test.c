#include "base/mem.h"
#include "support/format_check.h"

static const format_test tests[] = {
    {"deepseek-v3",
     {"<｜tool▁calls▁begin｜>", "<｜tool▁call▁begin｜>", "<｜tool▁sep｜>", "<｜tool▁call▁end｜>",
      "<｜tool▁calls▁end｜>"},
     {
         {"<think>Hm.</think><｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>f\n```json\n{\"n\": "
          "1}\n```<｜tool▁call▁end｜>\n<｜tool▁call▁begin｜>function<｜tool▁sep｜>fg\n```json\n{}\n```<"
          "｜tool▁call▁end｜><｜tool▁calls▁end｜>",
          "Hm.||f {\"n\": 1}|fg {}"},
         {"<｜tool▁calls▁begin｜><｜tool▁calls▁end｜>", NULL},
     }},
    {"deepseek-v3.1",
     {"<｜tool▁calls▁begin｜>", "<｜tool▁call▁begin｜>", "<｜tool▁sep｜>", "<｜tool▁call▁end｜>",
      "<｜tool▁calls▁end｜>"},
     {
         {"a<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f<｜tool▁sep｜>{\"n\": "
          "1}<｜tool▁call▁end｜><｜tool▁call▁begin｜>fg<｜tool▁sep｜>{}<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
          "|a|f {\"n\": 1}|fg {}"},
         {"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f<｜tool▁sep｜>{}<｜tool▁call▁end｜><｜tool▁calls▁end｜>", NULL},
     }},
    {"deepseek-dsml",
     {"｜DSML｜"},
     {
         {"a\n\n<｜DSML｜function_calls>\n<｜DSML｜invoke name=\"f\">\n<｜DSML｜parameter name=\"n\" "
          "string=\"false\">1</｜DSML｜parameter>\n</｜DSML｜invoke>\n</｜DSML｜function_calls>",
          "|a|f {\"n\": 1}"},
         /* The attribute decides where the schema allows both. */
         {"<｜DSML｜tool_calls>\n<｜DSML｜invoke name=\"f\">\n<｜DSML｜parameter name=\"m\" "
          "string=\"true\">null</｜DSML｜parameter>\n<｜DSML｜parameter name=\"n\" "
          "string=\"false\">1</｜DSML｜parameter>\n</｜DSML｜invoke>\n</｜DSML｜tool_calls>",
          "||f {\"m\": \"null\", \"n\": 1}"},
         {"<｜DSML｜ calls>\n<｜DSML｜ invoke name=\"f\">\n<｜DSML｜ parameter name=\"m\" "
          "string=\"false\">null</｜DSML｜ parameter>\n<｜DSML｜ parameter name=\"n\" string=\"false\">1</｜DSML｜ "
          "parameter>\n</｜DSML｜ invoke>\n</｜DSML｜ calls>",
          "||f {\"m\": null, \"n\": 1}"},
         {"<｜DSML｜tool_calls>\n<｜DSML｜invoke name=\"f\">\n</｜DSML｜invoke>\n</｜DSML｜tool_calls>", NULL},
     }},
};

int main(void) {
    return format_check(tests, COUNT_OF(tests));
}
