/* The server's certificate and private key. */
#pragma once

#include <stdbool.h>

#include "config/settings.h"

/* TLS 1.2 and 1.3. libmicrohttpd's default also takes 1.0 and 1.1. */
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-RSA"

/* PEM text. Both are NULL without --tls-cert. */
typedef struct {
    char *certificate;
    char *key;
} Tls;

/* Reads both files and checks that they belong together. Free `out` even after a failure. */
bool tls_load(const Settings *settings, Tls *out, Error *err);
void tls_free(Tls *tls);
