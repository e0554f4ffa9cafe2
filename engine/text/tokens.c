#include "engine/text/tokens.h"

#include <string.h>

#include "engine/base/memory.h"

bool token_list_append(TokenList *list, const Token *ids, size_t count, Error *err)
{
    if (count == 0)
        return true;
    if (!ARRAY_RESERVE(list->ids, list->capacity, list->count + count, err))
        return false;
    memcpy(list->ids + list->count, ids, count * sizeof *ids);
    list->count += count;
    return true;
}

bool token_list_has(const TokenList *list, Token id)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->ids[i] == id)
            return true;
    }
    return false;
}

void token_list_free(TokenList *list)
{
    mem_free(list->ids);
    *list = (TokenList){0};
}
