#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "engine/base/error.h"

typedef int32_t Token;

enum {
    NO_TOKEN = -1
};

/* Starts as {0}. */
typedef struct {
    Token *ids;
    size_t count;
    size_t capacity;
} TokenList;

/* The bytes of a text that a token stands for. They are whole characters. */
typedef struct {
    uint32_t start, end;
} TextRange;

/* Starts as {0}. Release `items` with mem_free. */
typedef struct {
    TextRange *items;
    size_t count;
    size_t capacity;
} RangeList;

bool token_list_append(TokenList *list, const Token *ids, size_t count, Error *err);
bool token_list_has(const TokenList *list, Token id);
void token_list_free(TokenList *list);
