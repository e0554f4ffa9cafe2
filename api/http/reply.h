/* A reply: its status and headers, and a body that is whole or a stream of server-sent events. */
#pragma once

#include "engine/base/buffer.h"

#define EVENT_START "data: "
#define EVENT_END "\n\n"

enum {
    MAX_REPLY_HEADERS = 12
};

typedef struct {
    const char *name;
    const char *value;
} ReplyHeader;

typedef struct {
    unsigned status;
    ReplyHeader headers[MAX_REPLY_HEADERS];
    size_t header_count;
    size_t lasting_count; /* the first headers, which go with whichever reply it comes to be */
    Buffer body;
    bool is_stream; /* the head may be sent now, and the body still grows */
    size_t sent;    /* of a stream's body */
} Reply;

/* Replaces any header of that name, and borrows the text. Skips a value that is NULL or empty. */
void reply_set_header(Reply *reply, const char *name, const char *value);

/* Makes it an empty reply of JSON. */
void reply_reset(Reply *reply, unsigned status);

void reply_set_stream_headers(Reply *reply);
size_t reply_unsent_bytes(const Reply *reply);

/* Takes up to `room` bytes of what a stream has ready, and gives their number. */
size_t reply_read_stream(Reply *reply, char *out, size_t room);
