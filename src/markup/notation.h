/* The pieces of a marker that are not plain text. Their names are short, so only files that define markers include
 * this. */
#pragma once

/* Each of these matches any whitespace, or none. They differ in what is written: nothing, a space, a newline. Plain
 * whitespace must not follow one, since it takes all that there is. */
#define GAP "\001"
#define SPACE "\002"
#define LINE "\003"

/* As LINE, where the reply may also end. The grammar allows less of it: see grammar_margin. */
#define MARGIN "\010"

/* A call's id or number, which the model makes up: 1 to MARKER_MAX_ID letters, digits, '_', '.' or '-'. */
#define ID "\004"

/* The first of the two is the one that is written. A control token's text must lie within one run of plain text. */
#define EITHER(first, second) "\005" first "\006" second "\007"
#define MAYBE(marker) EITHER("", marker)
