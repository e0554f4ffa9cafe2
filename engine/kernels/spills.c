#include "engine/kernels/spills.h"

#include <stdlib.h>

enum {
    LARGEST_PAIR = INT16_MAX / UINT8_MAX
};

static bool could_saturate(const int8_t *pair)
{
    return abs(pair[0] + pair[1]) > LARGEST_PAIR;
}

static bool needs_spill(const int8_t *line, size_t bytes)
{
    bool any = false;
    for (size_t at = 0; at < bytes; at += 2)
        any |= could_saturate(line + at);
    return any;
}

static void spill_line(int8_t *spare, int8_t *line, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += 2) {
        spare[at] = 0;
        spare[at + 1] = could_saturate(line + at) ? line[at + 1] : 0;
        line[at + 1] = (int8_t)(line[at + 1] - spare[at + 1]);
    }
}

static bool spill_panel(Spills *out, int8_t *panel, size_t lines, size_t bytes, Arena *arena,
                        Error *err)
{
    for (size_t i = 0; i < lines; i++)
        out->count += needs_spill(panel + i * bytes, bytes);
    if (out->count == 0)
        return true;
    out->words = arena_alloc(arena, out->count, sizeof *out->words, err);
    out->lines = arena_alloc_aligned(arena, out->count * bytes, err);
    if (!out->words || !out->lines)
        return false;
    for (size_t i = 0, moved = 0; i < lines; i++) {
        if (needs_spill(panel + i * bytes, bytes)) {
            spill_line(out->lines + moved * bytes, panel + i * bytes, bytes);
            out->words[moved++] = (uint32_t)i;
        }
    }
    return true;
}

bool packed_spill(Packed *matrix, Arena *arena, Error *err)
{
    Spills *spills = arena_alloc(arena, packed_panels(matrix), sizeof *spills, err);
    bool ok = spills != NULL;
    for (size_t panel = 0; ok && panel < packed_panels(matrix); panel++)
        ok = spill_panel(&spills[panel], packed_panel(matrix, panel), packed_row_words(matrix),
                         matrix->width * sizeof(uint32_t), arena, err);
    matrix->spills = spills;
    return ok;
}
