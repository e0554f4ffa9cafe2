/* Follows a text byte by byte, for as long as it can still become JSON of a given shape. The only
 * white space is one optional space after a comma or a colon. */
#pragma once

#include "engine/text/grammar/json_schema.h"

enum {
    /* Ways of reading the text that do not fit are forgotten, which can only narrow what follows.
     */
    MOST_JSON_FRAMES = 512
};

/* One value that is open. It has no padding, so frames can be compared as bytes. */
typedef struct {
    const JsonShape *shape; /* NULL for the document */
    uint64_t value; /* a number's digits, the member in hand, or the bytes that may follow */
    uint32_t count; /* of characters, items, digits, or a member's bytes */
    uint8_t phase;
    uint8_t decimals;
    bool is_negative;
    bool may_space;
} JsonFrame;

typedef struct {
    JsonFrame frame;
    uint16_t depth;
    uint16_t below; /* an earlier node, unless its depth is 0 */
    bool is_top;
} JsonNode;

/* Each way of reading the text so far is a stack, which starts with the document's frame. Stacks
 * share the frames that they start with. */
typedef struct {
    const JsonShape *root;
    size_t work; /* grows with the time that reading takes, and is not copied */
    size_t count;
    JsonNode nodes[MOST_JSON_FRAMES];
} JsonPrefix;

void json_prefix_start(JsonPrefix *prefix, const JsonShape *root);
void json_prefix_copy(JsonPrefix *to, const JsonPrefix *from);

/* Gives whether the text can still fit. */
bool json_prefix_read(JsonPrefix *prefix, Span bytes);

bool json_prefix_is_whole(const JsonPrefix *prefix);
