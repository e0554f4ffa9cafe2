#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "engine/base/error.h"

typedef struct {
    char text[300];
} Url;

/* Gives a listening socket, or -1. *port becomes the one that was bound. */
int listener_open(const char *host, size_t *port, Error *err);

/* Whether only this machine can reach the socket. */
bool listener_is_loopback(int listener);

/* "http://HOST:PORT", or "https". */
Url url_of(bool is_tls, const char *host, size_t port);

/* An address at which this machine reaches a server that listens on `host`. */
const char *local_host(const char *host);
