/* The heads of a request and of its reply. */
#pragma once

#include <stddef.h>

/* Header values last until the reply is sent. */
typedef struct {
    const char *method;
    const char *path;                                       /* unescaped, without the query */
    const char *(*header)(void *context, const char *name); /* NULL for one that is absent */
    void *context;
} RequestHead;

enum {
    MAX_ENVELOPE_HEADERS = 8
};

/* The headers that go with whichever reply a request comes to get. It borrows their text. */
typedef struct {
    struct {
        const char *name;
        const char *value;
    } headers[MAX_ENVELOPE_HEADERS];
    size_t count;
} Envelope;

static inline const char *head_get(const RequestHead *head, const char *name)
{
    return head->header(head->context, name);
}

/* Skips a value that is NULL or empty. */
static inline void envelope_add(Envelope *envelope, const char *name, const char *value)
{
    if (!value || !*value || envelope->count == MAX_ENVELOPE_HEADERS)
        return;
    envelope->headers[envelope->count].name = name;
    envelope->headers[envelope->count++].value = value;
}
