#include "api/http/cors.h"

#include <string.h>
#include <strings.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"

/* What follows "SCHEME://", or "". */
static const char *authority_of(const char *origin)
{
    const char *separator = strstr(origin, "://");
    return separator ? separator + strlen("://") : "";
}

static void cut_suffix(char *text, const char *suffix)
{
    if (path_has_suffix(text, suffix))
        text[strlen(text) - strlen(suffix)] = '\0';
}

static bool allow(Cors *cors, char *origin, Error *err)
{
    if (strcmp(origin, "*") == 0) {
        cors->allows_all = true;
        return true;
    }
    cut_suffix(origin, "/");
    if (strncasecmp(origin, "http:", strlen("http:")) == 0)
        cut_suffix(origin, ":80");
    if (strncasecmp(origin, "https:", strlen("https:")) == 0)
        cut_suffix(origin, ":443");
    const char *authority = authority_of(origin);
    if (!*authority || strpbrk(authority, "/*?#@"))
        return error_set(err, ERR_INVALID,
                         "--allow-origin: '%s' is not an origin; write it as in "
                         "https://app.example.com or http://localhost:3000, or * for all",
                         origin);
    if (!ARRAY_RESERVE(cors->allowed, cors->capacity, cors->count + 1, err))
        return false;
    cors->allowed[cors->count++] = origin;
    return true;
}

bool cors_load(const Settings *settings, Cors *cors, Error *err)
{
    for (size_t i = 0; i < settings->allow_origin.count; i++) {
        const char *given = settings->allow_origin.items[i];
        char *rest = arena_copy(&cors->arena, given, strlen(given), err);
        if (!rest)
            return false;
        for (char *origin; (origin = strsep(&rest, ", "));) {
            if (*origin && !allow(cors, origin, err))
                return false;
        }
    }
    return true;
}

void cors_free(Cors *cors)
{
    free(cors->allowed);
    arena_free(&cors->arena);
    *cors = (Cors){0};
}

static bool is_allowed(const Cors *cors, const char *origin)
{
    for (size_t i = 0; i < cors->count; i++) {
        if (strcasecmp(origin, cors->allowed[i]) == 0)
            return true;
    }
    return cors->allows_all;
}

/* Whether a stranger could own the name, and so point it at any address. */
static bool is_public_name(const char *name)
{
    static const char *const private_suffixes[] = {".localhost", ".local", ".internal"};
    for (size_t i = 0; i < COUNT_OF(private_suffixes); i++) {
        if (path_has_suffix(name, private_suffixes[i]))
            return false;
    }
    const bool is_address = name[0] == '[' || !name[strspn(name, "0123456789.")];
    return !is_address && strchr(name, '.');
}

/* DNS rebinding: a site points its own name at 127.0.0.1, and its page then counts as ours. Its
 * requests name that site and our port, whereas those through a proxy name the proxy's port. */
static bool check_host(const Cors *cors, const RequestHead *head, Error *err)
{
    const char *host = cors->private_host ? request_header(head, "Host") : NULL;
    if (!host)
        return true;
    const size_t size = strcspn(host, ":");
    if ((host[size] ? strtoul(host + size + 1, NULL, 10) : 80) != cors->private_port)
        return true;
    char name[256];
    *(char *)mempcpy(name, host, size_min(size, sizeof name - 1)) = '\0';
    if (!is_public_name(name) || strcasecmp(name, cors->private_host) == 0)
        return true;
    char origin[300];
    snprintf(origin, sizeof origin, "http://%s", host);
    return is_allowed(cors, origin) ||
           error_set(err, ERR_FORBIDDEN,
                     "this server does not know the name '%s'; call it localhost, or start it with "
                     "--allow-origin %s",
                     name, origin);
}

static bool is_from_own_page(const RequestHead *head, const char *origin)
{
    /* Browsers say so themselves, but only to HTTPS and to localhost. */
    const char *site = request_header(head, "Sec-Fetch-Site");
    if (site)
        return strcmp(site, "same-origin") == 0;
    const char *const hosts[] = {request_header(head, "Host"),
                                 request_header(head, "X-Forwarded-Host")};
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        if (hosts[i] && *hosts[i] && strcasecmp(hosts[i], authority_of(origin)) == 0)
            return true;
    }
    /* A proxy may hide the name. Another site's page cannot add a header without a preflight, but
     * Android's WebView adds this one to every request, with its app's name. */
    const char *mark = request_header(head, "X-Requested-With");
    return mark && (strcasecmp(mark, "fetch") == 0 || strcasecmp(mark, "XMLHttpRequest") == 0);
}

bool cors_is_preflight(const RequestHead *head)
{
    return strcmp(head->method, "OPTIONS") == 0 && request_header(head, "Origin") &&
           request_header(head, "Access-Control-Request-Method");
}

static void share_reply(const RequestHead *head, const char *origin, Reply *reply)
{
    reply_set_header(reply, "Access-Control-Allow-Origin", origin);
    if (!cors_is_preflight(head)) {
        reply_set_header(reply, "Access-Control-Expose-Headers", "*");
        return;
    }
    reply_set_header(reply, "Access-Control-Allow-Methods", "GET, POST");
    reply_set_header(reply, "Access-Control-Allow-Headers",
                     request_header(head, "Access-Control-Request-Headers"));
    reply_set_header(reply, "Access-Control-Allow-Private-Network", "true");
    reply_set_header(reply, "Access-Control-Max-Age", "600");
}

bool cors_admit(const Cors *cors, const RequestHead *head, Reply *reply, Error *err)
{
    if (cors->count > 0 || cors->allows_all)
        reply_set_header(reply, "Vary", "Origin");
    const char *origin = request_header(head, "Origin");
    if (origin && is_allowed(cors, origin)) {
        share_reply(head, origin, reply);
        return true;
    }
    if (origin && (cors_is_preflight(head) || !is_from_own_page(head, origin)))
        return error_set(err, ERR_FORBIDDEN,
                         "pages from '%.300s' may not use this server; list their origin with "
                         "--allow-origin",
                         origin);
    return check_host(cors, head, err);
}
