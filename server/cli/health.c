#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

#include "engine/base/memory.h"
#include "server/cli/commands.h"
#include "server/cli/input_file.h"
#include "server/http/listener.h"

enum {
    TIMEOUT_SECONDS = 5
};

/* The certificate names the service and not this address, and nothing secret is sent, so it is not
 * checked. */
static CURLcode ask(const Url *server, long *status)
{
    const Path url = path_join(server->text, "v2/health/ready");
    CURL *curl = curl_easy_init();
    if (!curl)
        return CURLE_FAILED_INIT;
    curl_easy_setopt(curl, CURLOPT_URL, url.text);
    curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)TIMEOUT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, 0L);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L);
    const CURLcode code = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, status);
    curl_easy_cleanup(curl);
    return code;
}

static bool check_server(const Settings *settings, Error *err)
{
    const char *host = local_host(settings->host);
    Url server = url_of(settings->tls_cert != NULL, host, settings->port);
    long status = 0;
    CURLcode code = ask(&server, &status);
    /* The server may have TLS from a flag that this command was not given. */
    if (!settings->tls_cert && code != CURLE_OK && code != CURLE_COULDNT_CONNECT &&
        code != CURLE_OPERATION_TIMEDOUT) {
        server = url_of(true, host, settings->port);
        code = ask(&server, &status);
    }
    if (code != CURLE_OK)
        return error_set(err, ERR_UNAVAILABLE, "no answer from %s: %s", server.text,
                         curl_easy_strerror(code));
    return status == 200 ||
           error_set(err, ERR_UNAVAILABLE, "%s is not ready (status %ld)", server.text, status);
}

/* What follows the program's name in a command line, which may start with an init that runs it. */
static bool parse_command_line(const Buffer *line, Arguments *out, Error *err)
{
    char **words = mem_alloc(line->size, sizeof *words, err);
    int count = 0;
    bool follows_name = false;
    for (size_t at = 0; words && at < line->size; at += strlen(line->data + at) + 1) {
        if (follows_name)
            words[count++] = line->data + at;
        follows_name |= strcmp(path_basename(line->data + at), "beamd") == 0;
    }
    const bool ok = words && arguments_parse(count, words, (const char *[]){NULL}, out, err);
    mem_free(words);
    return ok;
}

/* A container's health check shares the server's variables, but must look up its flags. */
static bool check_server_like(const char *process, Error *err)
{
    const Path folder = path_join("/proc", process);
    Buffer line = {0};
    Arguments arguments = {0};
    Settings settings = {0};
    const bool ok = input_read(path_join(folder.text, "cmdline").text, SIZE_MAX, &line, err) &&
                    parse_command_line(&line, &arguments, err) &&
                    settings_load(&arguments, &settings, err) && check_server(&settings, err);
    settings_free(&settings);
    arguments_free(&arguments);
    buffer_free(&line);
    return ok;
}

bool command_health(const Settings *settings, Arguments *arguments, Error *err)
{
    const char *process;
    if (!arguments_take_value(arguments, "flags_of", &process, err) ||
        !arguments_check_taken(arguments, err))
        return false;
    if (arguments->word_count > 0)
        return error_set(err, ERR_INVALID, "health takes only options, such as --port 8000");
    return process ? check_server_like(process, err) : check_server(settings, err);
}
