#include "engine/text/tokenizer/charsmap.h"

#include <gnutls/gnutls.h>

#include "engine/base/sizes.h"
#include "engine/base/utf8.h"

/* Real rules take a few characters. The limit keeps a trie with a cycle from costing more. */
enum {
    LONGEST_RULE = 64
};

static bool damaged(Error *err)
{
    return error_set(err, ERR_BAD_MODEL, "the precompiled normalisation rules are damaged");
}

/* The layout is the trie's size in bytes, the trie, and the replacements. */
bool charsmap_read(Charsmap *map, const void *data, size_t size, Arena *arena, Error *err)
{
    *map = (Charsmap){0};
    uint32_t trie_size;
    if (size == 0)
        return true;
    if (size < sizeof trie_size)
        return damaged(err);
    memcpy(&trie_size, data, sizeof trie_size);
    size -= sizeof trie_size;
    if (trie_size > size || trie_size % sizeof *map->units != 0)
        return damaged(err);

    const void *copy = arena_copy(arena, (const char *)data + sizeof trie_size, size, err);
    if (!copy)
        return false;
    const Span replacements = span_from((Span){copy, size}, trie_size);
    if (utf8_valid_prefix(replacements.data, replacements.size) < replacements.size)
        return damaged(err);
    *map = (Charsmap){copy, trie_size / sizeof *map->units, replacements};
    return true;
}

bool charsmap_read_base64(Charsmap *map, const char *text, Arena *arena, Error *err)
{
    const gnutls_datum_t encoded = {(unsigned char *)text, (unsigned)strlen(text)};
    gnutls_datum_t decoded = {0};
    if (encoded.size > 0 && gnutls_base64_decode2(&encoded, &decoded) < 0)
        return damaged(err);
    const bool ok = charsmap_read(map, decoded.data, decoded.size, arena, err);
    gnutls_free(decoded.data);
    return ok;
}

static uint32_t unit_at(const Charsmap *map, size_t index)
{
    return index < map->unit_count ? map->units[index] : UINT32_MAX;
}

static size_t unit_offset(uint32_t unit)
{
    return (size_t)(unit >> 10) << (unit & 0x200 ? 8 : 0);
}

static bool is_char_boundary(Span text, size_t at)
{
    return at == text.size || (at < text.size && (text.data[at] & 0xC0) != 0x80);
}

size_t charsmap_match(const Charsmap *map, Span text, MatchRule rule, Span *replacement)
{
    size_t matched = 0;
    size_t index = unit_offset(unit_at(map, 0));
    for (size_t at = 0; at < size_min(text.size, LONGEST_RULE) && text.data[at]; at++) {
        const unsigned char byte = (unsigned char)text.data[at];
        const uint32_t unit = unit_at(map, index ^ byte);
        if ((unit & 0x800000FF) != byte)
            break;
        index ^= byte ^ unit_offset(unit);
        const bool ends_rule = unit & 0x100;
        if (!ends_rule)
            continue;
        const size_t start = unit_at(map, index) & 0x7FFFFFFF;
        if (!is_char_boundary(map->replacements, start) || !is_char_boundary(text, at + 1))
            break;
        *replacement = span_of(map->replacements.data + start);
        matched = at + 1;
        if (rule == MATCH_SHORTEST)
            break;
    }
    return matched;
}
