#include "engine/search/constraints.h"

static bool read_stops(Constraints *constraints, const TextList *stops, Error *err)
{
    TrieEntry *entries = arena_alloc(&constraints->arena, stops->count, sizeof *entries, err);
    if (!entries)
        return false;
    const cJSON *item = stops->first;
    for (size_t i = 0; i < stops->count; i++, item = item->next)
        entries[i].key = span_of(item->valuestring);
    constraints->stops = finder_build(entries, stops->count, &constraints->arena, err);
    return constraints->stops != NULL;
}

bool constraints_read(Constraints *constraints, const GenerationOptions *options,
                      const Tokenizer *tokenizer, Error *err)
{
    if (options->stop.count == 0)
        return true;
    if (!tokenizer)
        return error_set(err, ERR_INVALID, "'stop' needs a tokenizer, and this model has none");
    if (options->split)
        return error_set(err, ERR_INVALID, "'stop' cannot go with 'split'");
    constraints->tokenizer = tokenizer;
    return read_stops(constraints, &options->stop, err);
}

void constraints_free(Constraints *constraints)
{
    arena_free(&constraints->arena);
}
