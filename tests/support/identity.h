/* A TLS certificate and its key, each in a scratch folder of its own. */
#pragma once

#include "engine/base/file.h"

typedef struct {
    Path certificate;
    Path key;
} Identity;

/* Self-signed, for 127.0.0.1. */
Identity make_identity(void);
