#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "engine/base/error.h"

typedef struct {
    char text[300];
} Url;

typedef struct {
    int socket;
    size_t port;      /* the one that was bound */
    bool is_loopback; /* only this machine can reach it */
} Listener;

bool listener_open(const char *host, size_t port, Listener *out, Error *err);

/* "http://HOST:PORT", or "https". */
Url url_of(bool is_tls, const char *host, size_t port);

/* An address at which this machine reaches a server that listens on `host`. */
const char *local_host(const char *host);
