/* A hub on loopback with one model, "org/model", once named "old". As on the real one, large files
 * are redirected to a store elsewhere, here a second port. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "tests/support/identity.h"

typedef struct {
    const char *name;
    const char *content; /* or NULL for that of the file in the mock's folder */
    bool large;
} MockFile;

typedef enum {
    TAGS_OF_HUB,
    TAGS_PLAIN_SHA1, /* the rest are a mirror's */
    TAGS_ALL_ALIKE,
    TAGS_OF_STORE, /* large files have only the store's */
} MockTags;

/* Change it only between fetches. */
typedef struct {
    const char *_Atomic commit;
    const MockFile *_Atomic files; /* ends with {0} */
    const char *_Atomic folder;
    const Identity *identity; /* if set at the start, it speaks HTTPS, and has no store */
    _Atomic MockTags tags;
    const char *_Atomic token; /* if set, the hub demands it */
    atomic_uint failure;       /* if set, the hub's status for every request */
    atomic_uint busy_period;   /* if set, it answers 429 to every request but each Nth */
    atomic_uint limited; /* it answers 429 to this many more requests, or downloads, with... */
    const char *_Atomic limit_name, *_Atomic limit_value; /* ...this header */
    atomic_bool limits_store;
    atomic_uint store_failure;
    atomic_size_t cut_after;   /* if set, the store hangs up after sending this many bytes */
    atomic_size_t stall_after; /* if set, it waits there until this is cleared */
    atomic_bool ignores_ranges;
    atomic_bool corrupts;

    atomic_size_t requests;
    atomic_size_t store_bytes;
    atomic_bool hub_saw_token;
    atomic_bool store_saw_token;

    struct MHD_Daemon *hub, *store;
    atomic_uint store_port;
} MockHub;

/* Also points HF_ENDPOINT at it. */
void mock_hub_start(MockHub *mock);

/* May be called twice. */
void mock_hub_stop(MockHub *mock);
