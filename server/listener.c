#include "server/listener.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static int listen_at(const struct addrinfo *address, size_t *port)
{
    const int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    const int on = 1;
    struct sockaddr_storage bound;
    socklen_t size = sizeof bound;
    char service[NI_MAXSERV];
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(fd, address->ai_addr, address->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, (struct sockaddr *)&bound, &size) != 0 ||
        getnameinfo((struct sockaddr *)&bound, size, NULL, 0, service, sizeof service,
                    NI_NUMERICSERV) != 0) {
        const int cause = errno;
        close(fd);
        errno = cause;
        return -1;
    }
    *port = strtoul(service, NULL, 10);
    return fd;
}

int listener_open(const char *host, size_t *port, Error *err)
{
    char service[NI_MAXSERV];
    snprintf(service, sizeof service, "%zu", *port);
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *addresses = NULL;
    const int status = getaddrinfo(host, service, &hints, &addresses);
    if (status != 0) {
        error_format(err, ERR_SYSTEM, "cannot listen on host '%s': %s", host, gai_strerror(status));
        return -1;
    }
    int fd = -1;
    for (const struct addrinfo *address = addresses; address; address = address->ai_next) {
        fd = listen_at(address, port);
        if (fd >= 0 || errno == EADDRINUSE)
            break;
    }
    if (fd < 0)
        error_format(err, ERR_SYSTEM,
                     "cannot listen on port %zu of %s: %s; choose another --host or --port", *port,
                     host, strerror(errno));
    freeaddrinfo(addresses);
    return fd;
}

bool listener_is_loopback(int listener)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } bound = {0};
    socklen_t size = sizeof bound;
    if (getsockname(listener, &bound.any, &size) != 0)
        return false;
    if (bound.any.sa_family == AF_INET)
        return ntohl(bound.v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&bound.v6.sin6_addr);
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
