/* A backend that behaves like a device: work happens only at `wait`, its buffer handles cannot be dereferenced, and
 * reading before waiting fails the test. It owns `inner`. */
#pragma once

#include "backend/backend.h"

backend *deferred_backend_wrap(backend *inner);
