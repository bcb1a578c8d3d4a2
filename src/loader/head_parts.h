/* What the rest of src/loader may know of an opened draft head. */
#pragma once

#include "loader/binding.h"

struct head_source;

const model_binding *head_source_binding(const struct head_source *source);
