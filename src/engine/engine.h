/* An engine's thread, and the functions by which other threads give it work. That thread alone touches the runner, the
 * scheduler, the cache and the sampler. It sleeps while there is nothing to do. */
#pragma once

#include "engine/config.h"
#include "engine/request_spec.h"

typedef struct engine_core engine_core;

pl_status engine_create(const engine_config *config, engine_core **out, pl_error *error);

/* Every request must have been released. */
void engine_destroy(engine_core *e);

/* PL_ERR_BUSY if a submit would be refused now. `joins_group` is for a request that has a sibling or a peer. */
pl_status engine_check_room(engine_core *e, bool joins_group, pl_error *error);

pl_status engine_submit(engine_core *e, const request_spec *spec, engine_request **out, pl_error *error);
void engine_cancel(engine_core *e, engine_request *r);

/* Cancels the request and leaves it to the engine thread to free. */
void engine_release(engine_core *e, engine_request *r);

pl_engine_load engine_get_load(engine_core *e);
int engine_event_fd(const engine_core *e);

/* As pl_request_next, with tool calls still in the text. */
const pl_event *request_next(engine_request *r, int timeout_ms);

/* Whether the reasoning was still open when the reply ended. Ask only once PL_EVENT_DONE has been read. */
bool request_ended_in_reasoning(const engine_request *r);

const pl_token *request_prompt(const engine_request *r, size_t *count);

/* As pl_request_memory, without the compiled grammar. */
size_t request_memory(const engine_request *r);
