/* Serves the files of api/playground, which are compiled in. */
#include <string.h>

#include "api/http/exchange.h"
#include "api/incbin.h"
#include "engine/base/sizes.h"

/* Only these files may run or style the page, and it may talk only to this server. */
#define SECURITY_POLICY                                                                            \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "                    \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "            \
    "media-src blob:; require-trusted-types-for 'script'"

#define HTML "text/html; charset=utf-8"
#define CSS "text/css; charset=utf-8"
#define JAVASCRIPT "text/javascript; charset=utf-8"

INCBIN_TEXT(index_html, "api/playground/index.html");

#define FILES(X)                                                                                   \
    X(icon_svg, "icon.svg", "image/svg+xml")                                                       \
    X(page_css, "page.css", CSS)                                                                   \
    X(results_css, "results.css", CSS)                                                             \
    X(chat_css, "chat.css", CSS)                                                                   \
    X(chat_js, "chat.js", JAVASCRIPT)                                                              \
    X(encoder_css, "encoder.css", CSS)                                                             \
    X(encoder_js, "encoder.js", JAVASCRIPT)                                                        \
    X(dom_js, "dom.js", JAVASCRIPT)                                                                \
    X(example_js, "example.js", JAVASCRIPT)                                                        \
    X(generation_js, "generation.js", JAVASCRIPT)                                                  \
    X(main_js, "main.js", JAVASCRIPT)                                                              \
    X(player_js, "player.js", JAVASCRIPT)                                                          \
    X(recording_js, "recording.js", JAVASCRIPT)                                                    \
    X(server_js, "server.js", JAVASCRIPT)                                                          \
    X(speech_css, "speech.css", CSS)                                                               \
    X(speech_js, "speech.js", JAVASCRIPT)                                                          \
    X(tensors_js, "tensors.js", JAVASCRIPT)                                                        \
    X(translation_js, "translation.js", JAVASCRIPT)                                                \
    X(tree_js, "tree.js", JAVASCRIPT)
#define INCLUDE(symbol, name, type) INCBIN_TEXT(symbol, "api/playground/" name);
#define ROW(symbol, name, type) {name, type, symbol},

FILES(INCLUDE)

static const struct {
    const char *name;
    const char *type;
    const char *text;
} files[] = {FILES(ROW)};

static void send_text(Reply *reply, const char *type, const char *text)
{
    reply_set_header(reply, "Content-Type", type);
    reply_set_header(reply, "Content-Security-Policy", SECURITY_POLICY);
    reply_set_header(reply, "X-Content-Type-Options", "nosniff");
    reply_set_header(reply, "Cache-Control", "no-cache");
    buffer_append_text(&reply->body, text);
}

static void answer_page(Exchange *exchange)
{
    send_text(&exchange->reply, HTML, index_html);
}

static bool answer_file(Exchange *exchange, Error *err)
{
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (strcmp(exchange->file, files[i].name) == 0) {
            send_text(&exchange->reply, files[i].type, files[i].text);
            return true;
        }
    }
    return error_set(err, ERR_NOT_FOUND, "the playground has no such file; its page is at /");
}

const Handler handler_playground = {.answer = answer_page};
const Handler handler_playground_file = {.start = answer_file};
