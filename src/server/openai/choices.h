/* What chat and text completions have in common: an object with a list of `choices`, sent whole or as a stream of
 * chunks that ends with [DONE]. `object` is the value of its "object" member. `content` holds the members of a choice
 * that are the route's own, and is taken over (see node.h). */
#pragma once

#include "server/common/reply.h"

/* Appends a chunk for a choice that is still running. */
void choices_write_chunk(const char *object, const reply *r, reply_choice *c, json_t *content, buf *out);

/* Appends a choice's last chunk. After the last choice it adds the usage and [DONE]. */
void choices_write_finish(const char *object, const reply *r, reply_choice *c, json_t *content, buf *out);

/* The reply that is not a stream. */
json_t *choices_whole(const char *object, const reply *r, json_t *(*content)(const reply *r, reply_choice *c));
