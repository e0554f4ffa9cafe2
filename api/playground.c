/* Serves the files of api/playground, which are compiled in. */
#include <string.h>

#include "api/embed.h"
#include "api/route.h"
#include "engine/base/sizes.h"

/* Only these files may run or style the page, and it may talk only to this server. */
#define SECURITY_POLICY                                                                            \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "                    \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "            \
    "require-trusted-types-for 'script'"
_Static_assert(sizeof SECURITY_POLICY <= sizeof((ReplyHeader){0}).value, "the policy would be cut");

#define HTML "text/html; charset=utf-8"
#define CSS "text/css; charset=utf-8"
#define JAVASCRIPT "text/javascript; charset=utf-8"

EMBED_TEXT(index_html, "api/playground/index.html");
EMBED_TEXT(icon_svg, "api/playground/icon.svg");
EMBED_TEXT(page_css, "api/playground/page.css");
EMBED_TEXT(results_css, "api/playground/results.css");
EMBED_TEXT(dom_js, "api/playground/dom.js");
EMBED_TEXT(example_js, "api/playground/example.js");
EMBED_TEXT(generation_js, "api/playground/generation.js");
EMBED_TEXT(main_js, "api/playground/main.js");
EMBED_TEXT(player_js, "api/playground/player.js");
EMBED_TEXT(recording_js, "api/playground/recording.js");
EMBED_TEXT(server_js, "api/playground/server.js");
EMBED_TEXT(tensors_js, "api/playground/tensors.js");
EMBED_TEXT(tree_js, "api/playground/tree.js");

static const struct {
    const char *name;
    const char *type;
    const char *text;
} files[] = {
    {"icon.svg", "image/svg+xml", icon_svg},    {"page.css", CSS, page_css},
    {"results.css", CSS, results_css},          {"dom.js", JAVASCRIPT, dom_js},
    {"example.js", JAVASCRIPT, example_js},     {"generation.js", JAVASCRIPT, generation_js},
    {"main.js", JAVASCRIPT, main_js},           {"player.js", JAVASCRIPT, player_js},
    {"recording.js", JAVASCRIPT, recording_js}, {"server.js", JAVASCRIPT, server_js},
    {"tensors.js", JAVASCRIPT, tensors_js},     {"tree.js", JAVASCRIPT, tree_js},
};

static bool send_text(Reply *reply, const char *type, const char *text)
{
    reply_set_header(reply, "Content-Type", type);
    reply_set_header(reply, "Content-Security-Policy", SECURITY_POLICY);
    reply_set_header(reply, "X-Content-Type-Options", "nosniff");
    reply_set_header(reply, "Cache-Control", "no-cache");
    buffer_append_text(&reply->body, text);
    return true;
}

static bool answer_page(Exchange *exchange, Error *err)
{
    (void)err;
    return send_text(&exchange->reply, HTML, index_html);
}

static bool answer_file(Exchange *exchange, Error *err)
{
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (strcmp(exchange->file, files[i].name) == 0)
            return send_text(&exchange->reply, files[i].type, files[i].text);
    }
    return error_set(err, ERR_NOT_FOUND, "the playground has no such file; its page is at /");
}

const Handler handler_playground = {.start = answer_page};
const Handler handler_playground_file = {.start = answer_file};
