#include "server/http/tls.h"

#include <gnutls/gnutls.h>
#include <string.h>

#include "engine/base/memory.h"

static char *read_pem(const char *path, Error *err)
{
    FileBytes file;
    if (!file_read(path, &file, err))
        return NULL;
    char *text = mem_copy(file.data, file.size, err);
    file_bytes_free(&file);
    if (!text || strstr(text, "-----BEGIN "))
        return text;
    error_format(err, ERR_INVALID, "'%s' is not a PEM file saved as ASCII or UTF-8", path);
    free(text);
    return NULL;
}

/* libmicrohttpd makes the same call, but does not say why it failed. */
static int try_pair(const Tls *tls)
{
    const gnutls_datum_t certificate = {(unsigned char *)tls->certificate,
                                        (unsigned)strlen(tls->certificate)};
    const gnutls_datum_t key = {(unsigned char *)tls->key, (unsigned)strlen(tls->key)};
    gnutls_certificate_credentials_t credentials;
    int status = gnutls_certificate_allocate_credentials(&credentials);
    if (status < 0)
        return status;
    status =
        gnutls_certificate_set_x509_key_mem(credentials, &certificate, &key, GNUTLS_X509_FMT_PEM);
    gnutls_certificate_free_credentials(credentials);
    return status;
}

bool tls_load(const Settings *settings, Tls *out, Error *err)
{
    *out = (Tls){0};
    if (!settings->tls_cert && !settings->tls_key)
        return true;
    if (!settings->tls_cert || !settings->tls_key)
        return error_set(err, ERR_INVALID, "TLS needs both --tls-cert and --tls-key");
    out->certificate = read_pem(settings->tls_cert, err);
    out->key = out->certificate ? read_pem(settings->tls_key, err) : NULL;
    if (!out->key)
        return false;
    const int status = try_pair(out);
    return status >= 0 ||
           error_set(err, ERR_INVALID,
                     "'%s' and '%s' are not a certificate and its unencrypted key: %s",
                     settings->tls_cert, settings->tls_key, gnutls_strerror(status));
}

void tls_free(Tls *tls)
{
    free(tls->certificate);
    free(tls->key);
    *tls = (Tls){0};
}
