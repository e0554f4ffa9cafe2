#include "server/http/listener.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static bool listen_at(const struct addrinfo *address, Listener *out)
{
    const int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    const int on = 1;
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } bound = {0};
    socklen_t size = sizeof bound;
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(fd, address->ai_addr, address->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, &bound.any, &size) != 0) {
        const int cause = errno;
        close(fd);
        errno = cause;
        return false;
    }
    const bool is_v4 = bound.any.sa_family == AF_INET;
    out->socket = fd;
    out->port = ntohs(is_v4 ? bound.v4.sin_port : bound.v6.sin6_port);
    out->is_loopback = is_v4 ? ntohl(bound.v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
                             : IN6_IS_ADDR_LOOPBACK(&bound.v6.sin6_addr);
    return true;
}

bool listener_open(const char *host, size_t port, Listener *out, Error *err)
{
    char service[NI_MAXSERV];
    snprintf(service, sizeof service, "%zu", port);
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *addresses = NULL;
    const int status = getaddrinfo(host, service, &hints, &addresses);
    if (status != 0)
        return error_set(err, ERR_SYSTEM, "cannot listen on host '%s': %s", host,
                         gai_strerror(status));
    bool ok = false;
    for (const struct addrinfo *address = addresses; address; address = address->ai_next) {
        ok = listen_at(address, out);
        if (ok || errno == EADDRINUSE)
            break;
    }
    if (!ok)
        error_format(err, ERR_SYSTEM,
                     "cannot listen on port %zu of %s: %s; choose another --host or --port", port,
                     host, strerror(errno));
    freeaddrinfo(addresses);
    return ok;
}

Url url_of(bool is_tls, const char *host, size_t port)
{
    Url url;
    snprintf(url.text, sizeof url.text, strchr(host, ':') ? "%s://[%s]:%zu" : "%s://%s:%zu",
             is_tls ? "https" : "http", host, port);
    return url;
}

const char *local_host(const char *host)
{
    if (strcmp(host, "0.0.0.0") == 0)
        return "127.0.0.1";
    return strcmp(host, "::") == 0 ? "::1" : host;
}
