/* A request's line and headers. */
#pragma once

#include <stddef.h>

/* Header values last until the reply is sent. */
typedef struct {
    const char *method;
    const char *path;                                       /* unescaped, without the query */
    const char *(*header)(void *context, const char *name); /* NULL for one that is absent */
    void *context;
    const char *(*argument)(void *context, const char *name); /* of the query; may be NULL */
} RequestHead;

static inline const char *request_header(const RequestHead *head, const char *name)
{
    return head->header(head->context, name);
}

static inline const char *request_argument(const RequestHead *head, const char *name)
{
    return head->argument ? head->argument(head->context, name) : NULL;
}
