#include "server/http/head_checks.h"

#include <gnutls/gnutls.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum {
    FIELD_BYTES = 64,       /* libmicrohttpd's record of a header, a cookie or an argument */
    REPLY_HEAD_BYTES = 768, /* without its lasting headers */
};

static bool check_room(struct MHD_Connection *handle, size_t bytes, size_t fields, unsigned status)
{
    if (bytes + fields * FIELD_BYTES + REPLY_HEAD_BYTES <= CONNECTION_BYTES)
        return true;
    char reply[256];
    snprintf(reply, sizeof reply,
             "HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Type: application/json\r\n\r\n"
             "{\"error\":\"the request's line and headers are too large\"}\n",
             status, MHD_get_reason_phrase_for(status));
    const int socket =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    const union MHD_ConnectionInfo *tls =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_GNUTLS_SESSION);
    if (tls) {
        gnutls_record_send(tls->tls_session, reply, strlen(reply));
        gnutls_bye(tls->tls_session, GNUTLS_SHUT_WR);
    } else {
        send(socket, reply, strlen(reply), MSG_NOSIGNAL);
    }
    shutdown(socket, SHUT_RDWR);
    return false;
}

bool head_check_target(struct MHD_Connection *handle, const char *target)
{
    size_t arguments = 0;
    for (const char *at = strchr(target, '?'); at; at = strchr(at + 1, '&'))
        arguments++;
    return check_room(handle, strlen(target), arguments, MHD_HTTP_URI_TOO_LONG);
}

bool head_check_headers(struct MHD_Connection *handle, const Reply *reply)
{
    size_t bytes =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)->header_size;
    /* libmicrohttpd keeps a second copy of these. */
    const char *cookies = MHD_lookup_connection_value(handle, MHD_HEADER_KIND, "Cookie");
    bytes += cookies ? strlen(cookies) : 0;
    for (size_t i = 0; i < reply->lasting_count; i++)
        bytes += strlen(reply->headers[i].name) + strlen(reply->headers[i].value);
    const int fields = MHD_get_connection_values(
        handle, MHD_HEADER_KIND | MHD_COOKIE_KIND | MHD_GET_ARGUMENT_KIND, NULL, NULL);
    return check_room(handle, bytes, (size_t)fields, MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE);
}

/* Counts the headers that say where the body ends, and stops at one that is unclear. */
static enum MHD_Result count_framing(void *context, enum MHD_ValueKind kind, const char *name,
                                     const char *value)
{
    (void)kind;
    size_t *count = context;
    const bool is_coding = strcasecmp(name, "Transfer-Encoding") == 0;
    if (strpbrk(name, " \t") || (is_coding && strcasecmp(value, "chunked") != 0))
        *count = SIZE_MAX;
    else
        *count += is_coding || strcasecmp(name, "Content-Length") == 0;
    return *count <= 1 ? MHD_YES : MHD_NO;
}

bool head_check_framing(struct MHD_Connection *handle, Error *err)
{
    size_t count = 0;
    MHD_get_connection_values(handle, MHD_HEADER_KIND, count_framing, &count);
    return count <= 1 || error_set(err, ERR_INVALID,
                                   "send one Content-Length or 'Transfer-Encoding: chunked', and "
                                   "no header with a space in its name");
}
