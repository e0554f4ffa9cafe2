#include "server/hub/client.h"

#include <ctype.h>
#include <errno.h>
#include <gnutls/crypto.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/base/clock.h"
#include "engine/base/sizes.h"
#include "engine/base/utf8.h"
#include "server/hub/cache.h"
#include "server/hub/progress.h"

enum {
    CONNECT_SECONDS = 15,
    STALL_SECONDS = 60,
    TRIES = 6, /* in a row that bring nothing */
    CANCEL_POLL_MICROSECONDS = 50000,
    LARGEST_RECORD = 64 * MEBIBYTE,
    CHUNK = 64 * 1024,
};

static const double FIRST_PAUSE_SECONDS = 0.25;

static void append_trimmed(Buffer *out, const char *text, size_t size, const char *trimmed)
{
    size_t start = utf8_bom_size(text, size);
    while (start < size && strchr(trimmed, text[start]))
        start++;
    while (size > start && strchr(trimmed, text[size - 1]))
        size--;
    buffer_append(out, text + start, size - start);
}

static bool withholds_token(void)
{
    return hub_is_true(hub_variable("HF_HUB_DISABLE_IMPLICIT_TOKEN"));
}

static void read_token(Buffer *token)
{
    const char *value = hub_variable_or("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    FileBytes file = {0};
    Error unreported;
    if (value)
        append_trimmed(token, value, strlen(value), " \t\r\n");
    else if (file_read(hub_token_path().text, &file, &unreported))
        append_trimmed(token, file.data, file.size, " \t\r\n");
    file_bytes_free(&file);
}

bool hub_client_open(HubClient *client, const char *repository, HubPatience patience,
                     const atomic_bool *cancel, Error *err)
{
    *client = (HubClient){
        .curl = curl_easy_init(), .repository = repository, .patience = patience, .cancel = cancel};
    const char *endpoint = hub_variable("HF_ENDPOINT");
    if (!endpoint)
        endpoint = "https://huggingface.co";
    append_trimmed(&client->endpoint, endpoint, strlen(endpoint), " /");
    if (!withholds_token())
        read_token(&client->token);
    if (strpbrk(buffer_text(&client->token), "\r\n"))
        return error_set(err, ERR_INVALID, "the hub's token must be one line");
    return (client->curl || error_set(err, ERR_SYSTEM, "libcurl cannot start")) &&
           buffer_check(&client->endpoint, err) && buffer_check(&client->token, err);
}

void hub_client_close(HubClient *client)
{
    curl_easy_cleanup(client->curl);
    buffer_free(&client->endpoint);
    buffer_free(&client->token);
    *client = (HubClient){0};
}

static int is_cancelled(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    (void)a, (void)b, (void)c, (void)d;
    const HubClient *client = context;
    return client->cancel && *client->cancel;
}

/* libcurl takes one folder, where OpenSSL takes a list. */
static void trust_certificates(CURL *curl)
{
    const char *file = hub_variable("SSL_CERT_FILE"), *folders = hub_variable("SSL_CERT_DIR");
    if (file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, file);
    if (folders) {
        Path first;
        snprintf(first.text, sizeof first.text, "%.*s", (int)strcspn(folders, ":"), folders);
        curl_easy_setopt(curl, CURLOPT_CAPATH, first.text);
    }
}

/* Starts a request afresh. libcurl gives the token to the first host, port and scheme only. */
static bool prepare(HubClient *client, const char *prefix, const char *middle, const char *name,
                    Error *err)
{
    CURL *curl = client->curl;
    Buffer url = {0};
    buffer_printf(&url, "%s/%s%s/%s/", buffer_text(&client->endpoint), prefix, client->repository,
                  middle);
    /* A file's slashes stay; a revision's are escaped. */
    for (const char *at = name; *at; at++) {
        const bool plain = isalnum((unsigned char)*at) || strchr(*prefix ? "-._" : "-._/", *at);
        buffer_printf(&url, plain ? "%c" : "%%%02X", (unsigned char)*at);
    }
    const bool secure = strncmp(buffer_text(&url), "https:", 6) == 0;
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, buffer_text(&url));
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, secure ? "https" : "http,https");
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "beamd");
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, client->reason);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L); /* a timeout does not wait for DNS */
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_cancelled);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, client);
    trust_certificates(curl);
    if (client->token.size > 0) {
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, client->token.data);
    }
    const bool ok = buffer_check(&url, err);
    buffer_free(&url);
    return ok;
}

static bool prepare_file(HubClient *client, const RemoteFile *file, Error *err)
{
    return prepare(client, "", "resolve", path_join(file->commit, file->name).text, err);
}

static long status_of(const HubClient *client)
{
    long status = 0;
    curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

/* Turns a failed request into an error. ERR_UNAVAILABLE means that another try may work. */
static bool check(HubClient *client, CURLcode code, Error *err)
{
    /* FAILONERROR may let a 401 through. */
    const long status = status_of(client);
    if (code == CURLE_OK && status < 400)
        return true;
    if (!hub_check_cancel(client->cancel, err))
        return false;
    if (status < 400)
        return error_set(err, ERR_UNAVAILABLE, "cannot reach the hub: %s",
                         *client->reason ? client->reason : curl_easy_strerror(code));
    if (status == 401 || status == 403)
        return error_set(err, ERR_NOT_FOUND,
                         "the hub refused access (HTTP %ld); check the name, and for a private or "
                         "gated model %s",
                         status,
                         withholds_token() ? "unset HF_HUB_DISABLE_IMPLICIT_TOKEN"
                                           : "set HF_TOKEN to a token that may read it");
    if (status == 404)
        return error_set(err, ERR_NOT_FOUND, "the hub has no such model or revision (HTTP 404)");
    return error_set(err, ERR_UNAVAILABLE, "the hub answered HTTP %ld; try again later", status);
}

/* A header of the last response, or NULL. It lasts until the next call. */
static const char *last_header(CURL *curl, const char *name)
{
    struct curl_header *found;
    return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value
                                                                                  : NULL;
}

/* The seconds that the last response told us to wait, or 0. RateLimit is as in "api";r=0;t=55: no
 * requests remain until 55 seconds, rounded down, have passed. */
static double requested_pause(const HubClient *client)
{
    const char *limit = status_of(client) == 429 ? last_header(client->curl, "RateLimit") : NULL;
    const char *remaining = limit ? strstr(limit, "r=0") : NULL;
    const char *reset = remaining ? strstr(remaining, "t=") : NULL;
    if (reset)
        return (double)strtol(reset + 2, NULL, 10) + 1;
    curl_off_t seconds = 0;
    curl_easy_getinfo(client->curl, CURLINFO_RETRY_AFTER, &seconds);
    return (double)seconds;
}

/* Follows a failure, which is in `err`, after `tries` in a row that brought nothing. The pause
 * doubles with each. Gives false if there is to be no other try. */
static bool pause_for_retry(const HubClient *client, int tries, Error *err)
{
    const double requested = requested_pause(client);
    const double seconds = requested > 0 ? requested : FIRST_PAUSE_SECONDS * ((1 << tries) >> 1);
    if (err->code != ERR_UNAVAILABLE || tries == TRIES)
        return false;
    if (seconds > client->patience.pause_seconds)
        return requested > 0 &&
               error_set(err, ERR_UNAVAILABLE, "the hub answered HTTP %ld; try again in %.0f s",
                         status_of(client), requested);
    if (requested > 0)
        fprintf(stderr, "Waiting %.0f s, as the hub asks (HTTP %ld)\n", seconds, status_of(client));
    for (const double end = clock_seconds() + seconds; clock_seconds() < end;) {
        if (!hub_check_cancel(client->cancel, err))
            return false;
        usleep(CANCEL_POLL_MICROSECONDS);
    }
    return true;
}

/* Asks again while the hub says that it is busy. */
static bool ask(HubClient *client, Error *err)
{
    for (int tries = 1; !check(client, curl_easy_perform(client->curl), err); tries++) {
        const long status = status_of(client);
        const bool is_busy = status == 408 || status == 429 || status >= 500;
        if (!is_busy || !pause_for_retry(client, tries, err))
            return false;
    }
    return true;
}

static size_t keep_record(char *data, size_t size, size_t count, void *context)
{
    Buffer *record = context;
    buffer_append(record, data, size * count);
    return record->failed || record->size > LARGEST_RECORD ? 0 : size * count;
}

cJSON *hub_client_describe(HubClient *client, const char *revision, Error *err)
{
    if (!prepare(client, "api/models/", "revision", revision, err))
        return NULL;
    Buffer record = {0};
    curl_easy_setopt(client->curl, CURLOPT_TIMEOUT, client->patience.answer_seconds);
    curl_easy_setopt(client->curl, CURLOPT_WRITEFUNCTION, keep_record);
    curl_easy_setopt(client->curl, CURLOPT_WRITEDATA, &record);
    cJSON *json = NULL;
    if (ask(client, err)) {
        json = json_parse(buffer_text(&record), record.size, err);
        if (!json)
            error_format(err, ERR_UNAVAILABLE, "the hub's answer is not JSON; check HF_ENDPOINT");
    }
    buffer_free(&record);
    return json;
}

/* The value in the first response that has it, of those that the redirects led through, or else
 * NULL. It lasts until the next call. */
static const char *linked_header(CURL *curl, const char *name)
{
    struct curl_header *found;
    CURLHcode code = CURLHE_MISSING;
    for (int request = 0; code == CURLHE_MISSING; request++)
        code = curl_easy_header(curl, name, 0, CURLH_HEADER, request, &found);
    return code == CURLHE_OK ? found->value : NULL;
}

/* A large file is described by the redirect to its store. */
static const char *metadata(const HubClient *client, const char *linked_name, const char *name)
{
    const char *value = linked_header(client->curl, linked_name);
    return value || status_of(client) != 200 ? value : last_header(client->curl, name);
}

static void write_hex(const unsigned char *digest, size_t size, char *out)
{
    for (size_t i = 0; i < size; i++)
        sprintf(out + 2 * i, "%02x", digest[i]);
}

/* A store's own tag may look like a SHA-256, and be another hash. */
static bool is_hash(const HubClient *client, const char *tag)
{
    long redirects = 0;
    curl_easy_getinfo(client->curl, CURLINFO_REDIRECT_COUNT, &redirects);
    return hub_is_hex(tag, 40) ||
           (hub_is_hex(tag, 64) && (!redirects || linked_header(client->curl, "X-Linked-Etag")));
}

static bool read_metadata(const HubClient *client, RemoteFile *file)
{
    const char *size = metadata(client, "X-Linked-Size", "Content-Length");
    file->size = size ? strtoll(size, NULL, 10) : -1;
    const char *header = metadata(client, "X-Linked-Etag", "ETag");
    if (!header || file->size < 0)
        return false;
    header += strspn(header, "W/\"");
    Path tag;
    snprintf(tag.text, sizeof tag.text, "%.*s", (int)strcspn(header, "\""), header);
    file->is_checkable = is_hash(client, tag.text);
    if (file->is_checkable) {
        memcpy(file->hash, tag.text, strlen(tag.text) + 1);
        return true;
    }
    /* A mirror's own tag need not be fit for a file name, or differ between two files. */
    const Path identity = path_join(path_join(file->commit, file->name).text, tag.text);
    unsigned char digest[32];
    if (gnutls_hash_fast(GNUTLS_DIG_SHA256, identity.text, strlen(identity.text), digest) < 0)
        return false;
    write_hex(digest, sizeof digest, file->hash);
    return true;
}

/* The first answer is usually enough, but a renamed model's comes after a redirect. */
bool hub_client_stat(HubClient *client, RemoteFile *file, Error *err)
{
    if (!prepare_file(client, file, err))
        return false;
    curl_easy_setopt(client->curl, CURLOPT_NOBODY, 1L);
    for (long follow = 0; follow <= 1; follow++) {
        curl_easy_setopt(client->curl, CURLOPT_FOLLOWLOCATION, follow);
        const bool answered = ask(client, err);
        if (read_metadata(client, file))
            return true;
        if (!answered)
            return false;
    }
    return error_set(err, ERR_UNAVAILABLE, "the hub gave no ETag and size to check it by");
}

typedef struct {
    const RemoteFile *file;
    int descriptor;
    int64_t size;
    int write_error;
    Progress progress;
} Download;

static size_t write_part(char *data, size_t size, size_t count, void *context)
{
    Download *download = context;
    const size_t bytes = size * count;
    if (download->size + (int64_t)bytes > download->file->size)
        return 0;
    for (size_t done = 0; done < bytes;) {
        const ssize_t written = write(download->descriptor, data + done, bytes - done);
        if (written < 0) {
            download->write_error = errno;
            return 0;
        }
        done += (size_t)written;
        download->size += written;
    }
    progress_update(&download->progress, download->size);
    return bytes;
}

static bool disk_failed(int code, Error *err)
{
    return error_set(err, ERR_SYSTEM,
                     "cannot write to the cache: %s; HF_HOME can name another folder",
                     strerror(code));
}

static bool start_again(Download *download, Error *err)
{
    download->size = 0;
    return ftruncate(download->descriptor, 0) == 0 || disk_failed(errno, err);
}

static bool request_rest(HubClient *client, Download *download, Error *err)
{
    if (!prepare_file(client, download->file, err))
        return false;
    curl_easy_setopt(client->curl, CURLOPT_RESUME_FROM_LARGE, (curl_off_t)download->size);
    curl_easy_setopt(client->curl, CURLOPT_BUFFERSIZE, (long)CURL_MAX_READ_SIZE);
    curl_easy_setopt(client->curl, CURLOPT_WRITEFUNCTION, write_part);
    curl_easy_setopt(client->curl, CURLOPT_WRITEDATA, download);
    const CURLcode code = curl_easy_perform(client->curl);
    if (download->write_error)
        return disk_failed(download->write_error, err);
    if (code == CURLE_RANGE_ERROR)
        return start_again(download, err) && request_rest(client, download, err);
    return check(client, code, err) &&
           (download->size == download->file->size ||
            error_set(err, ERR_UNAVAILABLE, "the download ended early; try again"));
}

static bool transfer(HubClient *client, Download *download, Error *err)
{
    if (download->size >= download->file->size)
        return true;
    download->progress =
        progress_start(stderr, download->file->name, download->size, download->file->size);
    int64_t furthest = download->size;
    bool ok;
    for (int tries = 1; !(ok = request_rest(client, download, err)); tries++) {
        if (download->size > furthest) {
            furthest = download->size;
            tries = 0;
        }
        if (!pause_for_retry(client, tries, err))
            break;
    }
    progress_end(&download->progress);
    return ok;
}

/* Git hashes a heading before the contents. */
static bool check_hash(HubClient *client, const Download *download, bool as_git, Error *err)
{
    const char *expected = download->file->hash;
    gnutls_hash_hd_t hash;
    if (gnutls_hash_init(&hash, strlen(expected) == 40 ? GNUTLS_DIG_SHA1 : GNUTLS_DIG_SHA256) < 0)
        return error_set(err, ERR_SYSTEM, "GnuTLS cannot compute the file's hash");
    char chunk[CHUNK];
    if (as_git)
        gnutls_hash(hash, chunk, (size_t)sprintf(chunk, "blob %" PRId64, download->size) + 1);
    off_t at = 0;
    for (ssize_t got; hub_check_cancel(client->cancel, err) &&
                      (got = pread(download->descriptor, chunk, sizeof chunk, at)) > 0;
         at += got)
        gnutls_hash(hash, chunk, (size_t)got);

    unsigned char digest[32];
    gnutls_hash_deinit(hash, digest);
    write_hex(digest, strlen(expected) / 2, chunk);
    return hub_check_cancel(client->cancel, err) &&
           (strcmp(chunk, expected) == 0 ||
            error_set(err, ERR_BAD_MODEL, "what arrived does not have the hub's hash; try again"));
}

static bool check_contents(HubClient *client, const Download *download, Error *err)
{
    const RemoteFile *file = download->file;
    if (download->size != file->size)
        return error_set(err, ERR_BAD_MODEL,
                         "what arrived does not have the hub's size; try again");
    return !file->is_checkable ||
           (strlen(file->hash) == 40 && check_hash(client, download, true, err)) ||
           check_hash(client, download, false, err);
}

bool hub_client_download(HubClient *client, const RemoteFile *file, int descriptor, Error *err)
{
    Download download = {file, descriptor, .size = lseek(descriptor, 0, SEEK_END)};
    const bool resumed = download.size > 0;
    if (transfer(client, &download, err) && check_contents(client, &download, err))
        return fdatasync(descriptor) == 0 || disk_failed(errno, err);
    /* After a wrong hash, the fault may be in what an earlier run left. */
    return err->code == ERR_BAD_MODEL && start_again(&download, err) && resumed &&
           hub_client_download(client, file, descriptor, err);
}
