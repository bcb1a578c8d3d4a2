/* The files of data/, which the build turns into strings. */
#pragma once

extern const char bench_passage_txt[];  /* the text for prompt speed */
extern const char bench_edit_txt[];     /* the file that the edit workload rewrites */
extern const char bench_order_json[];   /* the schema of the json workload */
extern const char bench_recipes_json[]; /* the built-in recipes */
