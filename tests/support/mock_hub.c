#include "tests/support/mock_hub.h"

#include <arpa/inet.h>
#include <gnutls/crypto.h>
#include <microhttpd.h>
#include <stdio.h>
#include <unistd.h>

#include "engine/base/buffer.h"
#include "tests/support/program.h"
#include "tests/support/testing.h"

#define STORE_TAG "0123456789abcdef0123456789abcdef"

typedef struct MHD_Connection Connection;
typedef struct MHD_Response Response;

static Response *text_response(const char *text)
{
    return MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY);
}

static enum MHD_Result reply(Connection *connection, unsigned status, Response *response)
{
    const enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static const char *request_header(Connection *connection, const char *name)
{
    const char *value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
    return value ? value : "";
}

static const MockFile *find_file(const MockHub *mock, const char *name)
{
    for (const MockFile *file = mock->files; file->name; file++) {
        if (strcmp(file->name, name) == 0)
            return file;
    }
    return NULL;
}

static Buffer content_of(const MockHub *mock, const MockFile *file)
{
    if (!file->content)
        return read_whole_file(path_join(mock->folder, file->name).text);
    Buffer content = {0};
    buffer_append_text(&content, file->content);
    return content;
}

static void add_tag(const MockHub *mock, Response *response, bool large, const Buffer *content)
{
    const char *header = large ? "X-Linked-Etag" : "ETag";
    if (mock->tags == TAGS_ALL_ALIKE)
        MHD_add_response_header(response, header, "W/\"../65f1-2a\"");
    if (mock->tags == TAGS_ALL_ALIKE || (mock->tags == TAGS_OF_STORE && large))
        return;
    const bool is_sha256 = large && mock->tags != TAGS_PLAIN_SHA1;
    Buffer hashed = {0}, tag = {0};
    if (!large && mock->tags != TAGS_PLAIN_SHA1)
        buffer_printf(&hashed, "blob %zu%c", content->size, '\0');
    buffer_append(&hashed, buffer_text(content), content->size);
    unsigned char digest[32];
    gnutls_hash_fast(is_sha256 ? GNUTLS_DIG_SHA256 : GNUTLS_DIG_SHA1, hashed.data, hashed.size,
                     digest);
    buffer_append_text(&tag, "\"");
    for (size_t i = 0; i < (is_sha256 ? 32 : 20); i++)
        buffer_printf(&tag, "%02x", digest[i]);
    buffer_append_text(&tag, "\"");
    MHD_add_response_header(response, header, tag.data);
    buffer_free(&hashed);
    buffer_free(&tag);
}

static enum MHD_Result limit(MockHub *mock, Connection *connection)
{
    mock->limited--;
    Response *response = text_response("");
    MHD_add_response_header(response, mock->limit_name, mock->limit_value);
    return reply(connection, MHD_HTTP_TOO_MANY_REQUESTS, response);
}

static enum MHD_Result describe(const MockHub *mock, Connection *connection)
{
    Buffer json = {0};
    buffer_printf(&json, "{\"sha\": \"%s\", \"siblings\": [", mock->commit);
    for (const MockFile *file = mock->files; file->name; file++)
        buffer_printf(&json, "{\"rfilename\": \"%s\"}%s", file->name, file[1].name ? "," : "]}");
    Response *response = text_response(json.data);
    buffer_free(&json);
    return reply(connection, MHD_HTTP_OK, response);
}

static enum MHD_Result resolve(const MockHub *mock, Connection *connection, const MockFile *file)
{
    Buffer content = content_of(mock, file);
    Response *response = MHD_create_response_from_buffer(
        file->large ? 0 : content.size, (void *)buffer_text(&content), MHD_RESPMEM_MUST_COPY);
    add_tag(mock, response, file->large, &content);
    char text[256];
    snprintf(text, sizeof text, "%zu", content.size);
    buffer_free(&content);
    if (!file->large)
        return reply(connection, MHD_HTTP_OK, response);
    MHD_add_response_header(response, "X-Linked-Size", text);
    snprintf(text, sizeof text, "http://127.0.0.1:%u/%s", mock->store_port, file->name);
    MHD_add_response_header(response, "Location", text);
    return reply(connection, MHD_HTTP_FOUND, response);
}

/* What follows the prefix, or NULL. */
static const char *after(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static enum MHD_Result answer_as_hub(MockHub *mock, Connection *connection, const char *url)
{
    const char *token = after(request_header(connection, "Authorization"), "Bearer ");
    if (token)
        mock->hub_saw_token = true;
    if (mock->limited && !mock->limits_store)
        return limit(mock, connection);
    if (mock->token && (!token || strcmp(token, mock->token) != 0))
        return reply(connection, MHD_HTTP_UNAUTHORIZED, text_response(""));
    if (mock->failure)
        return reply(connection, mock->failure, text_response(""));
    if (mock->busy_period && mock->requests % mock->busy_period != 0)
        return reply(connection, MHD_HTTP_TOO_MANY_REQUESTS, text_response(""));
    const char *old_name = strstr(url, "/old/");
    if (old_name) {
        char target[256];
        snprintf(target, sizeof target, "%.*s/org/model/%s", (int)(old_name - url), url,
                 after(old_name, "/old/"));
        Response *response = text_response("");
        MHD_add_response_header(response, "Location", target);
        return reply(connection, MHD_HTTP_TEMPORARY_REDIRECT, response);
    }

    const char *revision = after(url, "/api/models/org/model/revision/");
    if (revision && (!strcmp(revision, "main") || !strcmp(revision, "refs/pr/1") ||
                     !strcmp(revision, mock->commit)))
        return describe(mock, connection);
    const char *name = after(after(after(url, "/org/model/resolve/"), mock->commit), "/");
    const MockFile *file = name ? find_file(mock, name) : NULL;
    return file ? resolve(mock, connection, file)
                : reply(connection, MHD_HTTP_NOT_FOUND, text_response(""));
}

typedef struct {
    MockHub *mock;
    Buffer content;
    size_t start;
} Body;

static void free_body(void *body)
{
    buffer_free(&((Body *)body)->content);
    free(body);
}

static ssize_t read_body(void *context, uint64_t at, char *out, size_t room)
{
    const Body *body = context;
    MockHub *mock = body->mock;
    if (mock->cut_after && at >= mock->cut_after)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    while (mock->stall_after && at >= mock->stall_after)
        usleep(1000);
    size_t size = size_min(room, body->content.size - body->start - at);
    if (mock->stall_after)
        size = 1;
    if (mock->cut_after)
        size = size_min(size, mock->cut_after - at);
    memcpy(out, body->content.data + body->start + at, size);
    if (mock->corrupts)
        out[0] = '?';
    mock->store_bytes += size;
    return (ssize_t)size;
}

static enum MHD_Result answer_as_store(MockHub *mock, Connection *connection, const char *url)
{
    if (*request_header(connection, "Authorization"))
        mock->store_saw_token = true;
    if (mock->limited)
        return limit(mock, connection);
    const MockFile *file = find_file(mock, url + 1);
    if (mock->store_failure || !file)
        return reply(connection, file ? mock->store_failure : MHD_HTTP_NOT_FOUND,
                     text_response(""));

    const char *range = after(request_header(connection, "Range"), "bytes=");
    const size_t start = range && !mock->ignores_ranges ? strtoul(range, NULL, 10) : 0;
    Body *body = malloc(sizeof *body);
    if (!body)
        return MHD_NO;
    *body = (Body){mock, content_of(mock, file), start};
    const size_t size = body->content.size;
    Response *response =
        MHD_create_response_from_callback(size - start, 64, read_body, body, free_body);
    /* The real store's tag looks like a SHA-256, but is another hash. */
    MHD_add_response_header(response, "ETag", "\"" STORE_TAG STORE_TAG "\"");
    if (start == 0)
        return reply(connection, MHD_HTTP_OK, response);
    char text[64];
    snprintf(text, sizeof text, "bytes %zu-%zu/%zu", start, size - 1, size);
    MHD_add_response_header(response, "Content-Range", text);
    return reply(connection, MHD_HTTP_PARTIAL_CONTENT, response);
}

static unsigned port_of(struct MHD_Daemon *daemon)
{
    return MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_BIND_PORT)->port;
}

// NOLINTBEGIN(readability-non-const-parameter): the signature is libmicrohttpd's
static enum MHD_Result answer(void *context, Connection *connection, const char *url,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, void **state)
// NOLINTEND(readability-non-const-parameter)
{
    (void)method, (void)version, (void)upload, (void)upload_size, (void)state;
    MockHub *mock = context;
    mock->requests++;
    struct MHD_Daemon *daemon =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_DAEMON)->daemon;
    const bool is_store = port_of(daemon) == mock->store_port;
    return (is_store ? answer_as_store : answer_as_hub)(mock, connection, url);
}

static struct MHD_Daemon *listen_on_loopback(MockHub *mock)
{
    struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    const unsigned flags = MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_ITC;
    struct MHD_Daemon *daemon;
    if (mock->identity) {
        Buffer certificate = read_whole_file(mock->identity->certificate.text);
        Buffer key = read_whole_file(mock->identity->key.text);
        daemon =
            MHD_start_daemon(flags | MHD_USE_TLS, 0, NULL, NULL, answer, mock, MHD_OPTION_SOCK_ADDR,
                             &address, MHD_OPTION_HTTPS_MEM_CERT, certificate.data,
                             MHD_OPTION_HTTPS_MEM_KEY, key.data, MHD_OPTION_END);
        buffer_free(&certificate);
        buffer_free(&key);
    } else {
        daemon = MHD_start_daemon(flags, 0, NULL, NULL, answer, mock, MHD_OPTION_SOCK_ADDR,
                                  &address, MHD_OPTION_END);
    }
    require(daemon, "the mock hub cannot listen");
    return daemon;
}

void mock_hub_start(MockHub *mock)
{
    mock->store = listen_on_loopback(mock);
    mock->store_port = port_of(mock->store);
    mock->hub = listen_on_loopback(mock);
    char endpoint[64];
    snprintf(endpoint, sizeof endpoint, "%s://127.0.0.1:%u/", mock->identity ? "https" : "http",
             port_of(mock->hub));
    setenv("HF_ENDPOINT", endpoint, 1);
    setenv("no_proxy", "127.0.0.1", 1);
}

void mock_hub_stop(MockHub *mock)
{
    mock->stall_after = 0;
    MHD_stop_daemon(mock->hub);
    MHD_stop_daemon(mock->store);
    mock->hub = mock->store = NULL;
}
