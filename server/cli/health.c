#include <curl/curl.h>

#include "server/cli/commands.h"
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

bool command_health(const Settings *settings, Arguments *arguments, Error *err)
{
    if (!arguments_check_taken(arguments, err))
        return false;
    if (arguments->word_count > 0)
        return error_set(err, ERR_INVALID, "health takes only options, such as --port 8000");
    const char *host = local_host(settings->host);
    Url server = url_of(settings->tls_cert != NULL, host, settings->port);
    long status = 0;
    CURLcode code = ask(&server, &status);
    /* An image's health check does not see the server's flags, which may have turned TLS on. */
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
