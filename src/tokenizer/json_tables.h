/* Reads the two large members of tokenizer.json, model.vocab and model.merges, straight into a vocab. As a jansson tree
 * they would take many times the time and the memory. */
#pragma once

#include "tokenizer/vocab.h"

/* Parts of the file's text; `data` is NULL for one that is absent. */
typedef struct {
    pl_string vocab, merges;
} json_tables;

/* Finds the tables, and appends to `rest` the text with null in their place. Text that is not JSON is left for the
 * parser of `rest` to explain. */
void json_tables_extract(pl_string text, json_tables *tables, buf *rest);

pl_status json_tables_read_vocab(const json_tables *tables, vocab *v, pl_error *error);

/* Takes both forms: "left right", and ["left", "right"]. */
pl_status json_tables_read_merges(const json_tables *tables, vocab *v, pl_error *error);
