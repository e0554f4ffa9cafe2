#include <curl/curl.h>

#include "server/commands.h"
#include "server/listener.h"

enum {
    TIMEOUT_SECONDS = 5
};

bool command_health(const Settings *settings, Arguments *arguments, Error *err)
{
    if (!arguments_check_taken(arguments, err))
        return false;
    if (arguments->word_count > 0)
        return error_set(err, ERR_INVALID, "health takes only options, such as --port 8000");
    const Url server = url_of(local_host(settings->host), settings->port);
    const Path url = path_join(server.text, "v2/health/ready");
    CURL *curl = curl_easy_init();
    if (!curl)
        return error_set(err, ERR_SYSTEM, "cannot start libcurl");
    curl_easy_setopt(curl, CURLOPT_URL, url.text);
    curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)TIMEOUT_SECONDS);
    const CURLcode code = curl_easy_perform(curl);
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(curl);
    if (code != CURLE_OK)
        return error_set(err, ERR_UNAVAILABLE, "no answer from %s: %s", server.text,
                         curl_easy_strerror(code));
    return status == 200 ||
           error_set(err, ERR_UNAVAILABLE, "%s is not ready (status %ld)", server.text, status);
}
