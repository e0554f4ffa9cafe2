#pragma once

#include "engine/text/grammar/json_schema.h"

/* Finds which of a schema's shapes are possible, and makes each union list just the possible shapes
 * that it leads to, through any others. Writing then meets no loop and no dead end. It also
 * sorts literals. */
bool json_unions_flatten(JsonShape *const *shapes, size_t count, Arena *arena, Error *err);
