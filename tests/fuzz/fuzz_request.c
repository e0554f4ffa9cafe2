/* Takes a request through an exchange, to checkpoints, ONNX models and a pipeline. An input is
 * "METHOD PATH", lines of "Header: value", a blank line and the body. */
#include <strings.h>

#include "api/http/exchange.h"
#include "api/routes.h"
#include "engine/base/memory.h"
#include "server/models/from_settings.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/mutate.h"

static Api api;

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    return mutate_json(data, size, capacity, seed);
}

static void start_api(void)
{
    static char *const flags[] = {"--config=tests/fuzz/served.json"};
    static Settings settings;
    static ModelList models;
    Arguments arguments;
    Error err;
    unsetenv("PATH"); /* so that no ffmpeg is found */
    api.settings = &settings;
    api.routes = api_routes;
    promise(arguments_parse(COUNT_OF(flags), flags, (const char *[]){NULL}, &arguments, &err) &&
                settings_load(&arguments, &settings, &err) &&
                cors_load(&settings, &api.cors, &err) &&
                model_list_add_configured(&models, &settings, &err) &&
                (api.registry = registry_create(&err)) &&
                (api.scheduler = scheduler_from_settings(&settings, &err)),
            err.message);
    arguments_free(&arguments);
    api.cors.private_host = settings.host;
    api.cors.private_port = settings.port;
    api.is_ready = true;
    for (size_t i = 0; i < models.count; i++) {
        ServedModel served = served_model_of(&models.models[i]);
        promise(registry_add(api.registry, &served, &err) &&
                    load_served_model(&settings, &models.models[i], NULL, &served, &err),
                err.message);
        registry_publish(api.registry, &served);
    }
}

typedef struct {
    const char *lines[16];
    size_t count;
} Headers;

static const char *find_header(void *context, const char *name)
{
    const Headers *headers = context;
    const size_t size = strlen(name);
    for (size_t i = 0; i < headers->count; i++) {
        const char *line = headers->lines[i];
        if (strncasecmp(line, name, size) == 0 && strncmp(line + size, ": ", 2) == 0)
            return line + size + 2;
    }
    return NULL;
}

static void check_json(const char *text, size_t size)
{
    Error err;
    cJSON *json = json_parse(text, size, &err);
    /* A reply may quote a NUL that came in a tensor, which our own reader refuses. */
    promise(json || memmem(text, size, "\\u0000", 6), "a reply is strict JSON");
    cJSON_Delete(json);
}

static void check_reply(const Reply *reply)
{
    promise(reply->status != 500, buffer_text(&reply->body));
    const char *type = "";
    for (size_t i = 0; i < reply->header_count; i++) {
        const ReplyHeader *header = &reply->headers[i];
        promise(!strpbrk(header->value, "\r\n"), "a header is one line");
        if (strcmp(header->name, "Content-Encoding") == 0)
            return;
        if (strcmp(header->name, "Content-Type") == 0)
            type = header->value;
    }
    const char *text = buffer_text(&reply->body);
    if (strcmp(type, "application/json") == 0 && reply->body.size > 0)
        check_json(text, reply->body.size);
    for (const char *end; strstr(type, "event-stream") && *text; text = end + 2) {
        end = strstr(text, "\n\n");
        promise(end && strncmp(text, "data: ", 6) == 0, "a stream is whole events");
        if (strncmp(text, "data: [DONE]", 12) != 0)
            check_json(text + 6, (size_t)(end - text) - 6);
    }
}

/* Stops early, as a client that leaves would, when the job is a long one. */
static void answer(Exchange *exchange)
{
    while (exchange_computes(exchange))
        exchange_compute(exchange);
    if (exchange->stage == STAGE_SUBMIT)
        exchange_submit(exchange, NULL, NULL);
    while (exchange->stage == STAGE_RUN && wait_briefly(exchange->job))
        exchange_collect(exchange);
    while (exchange_computes(exchange))
        exchange_compute(exchange);
    if (exchange->stage == STAGE_ANSWERED)
        check_reply(&exchange->reply);
}

/* Gives the reply's status. */
static unsigned send_request(const void *data, size_t size)
{
    const char *gap = memmem(data, size, "\n\n", 2);
    if (!gap)
        return 0;
    const size_t head_size = (size_t)(gap - (const char *)data);
    Error err;
    char *text = mem_copy(data, head_size, &err), *rest = text;
    Headers headers = {0};
    RequestHead head = {.method = strsep(&rest, " "), .header = find_header, .context = &headers};
    head.path = rest ? strsep(&rest, "\n") : "/";
    while (rest && headers.count < COUNT_OF(headers.lines))
        headers.lines[headers.count++] = strsep(&rest, "\r\n");

    Exchange exchange;
    exchange_open(&exchange, &api, &head);
    exchange_receive(&exchange, gap + 2, size - head_size - 2);
    exchange_end_body(&exchange);
    answer(&exchange);
    const unsigned status = exchange.reply.status;
    exchange_close(&exchange);
    free(text);
    wait_until_idle(api.scheduler);
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char good[] = "POST /v2/models/t5/generate\n\n{\"text_input\": \"a\"}";
    if (!api.settings) {
        start_api();
        promise(send_request(good, strlen(good)) == 200, "requests get as far as a model");
    }
    limit_time();
    send_request(data, size);
    return 0;
}
