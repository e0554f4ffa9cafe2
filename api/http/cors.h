/* Which web pages may use the server. Programs send no Origin, and are not affected. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "api/http/reply.h"
#include "api/http/request_head.h"
#include "config/settings.h"

/* Starts as {0}, which allows only the server's own pages. */
typedef struct {
    const char **allowed; /* as browsers spell them */
    size_t count;
    size_t capacity;
    bool allows_all;
    Arena arena;

    /* Set for a server that only its loopback address protects. */
    const char *private_host;
    size_t private_port;
} Cors;

bool cors_load(const Settings *settings, Cors *cors, Error *err);
void cors_free(Cors *cors);

/* Gives the reply the headers that let an allowed page read it. Fails for a request that
 * another site's page made. */
bool cors_admit(const Cors *cors, const RequestHead *head, Reply *reply, Error *err);

/* Whether a browser is asking if it may send a request. An admitted one needs only a 204. */
bool cors_is_preflight(const RequestHead *head);
