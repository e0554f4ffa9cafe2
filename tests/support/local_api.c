#include "tests/support/local_api.h"

#include "api/routes.h"
#include "server/models/from_settings.h"
#include "tests/support/testing.h"

static bool load_models(LocalApi *local, const Arguments *arguments, Error *err)
{
    for (size_t i = 0; i < arguments->word_count; i++) {
        if (!model_list_add_source(&local->models, arguments->words[i], err))
            return false;
    }
    if (!model_list_add_configured(&local->models, &local->settings, err))
        return false;
    for (size_t i = 0; i < local->models.count; i++) {
        const ModelSettings *model = &local->models.models[i];
        ServedModel served = served_model_of(model);
        if (!registry_add(local->api.registry, &served, err) ||
            !load_served_model(&local->settings, model, NULL, &served, err))
            return false;
        registry_publish(local->api.registry, &served);
    }
    return true;
}

bool local_api_start(LocalApi *local, const char *const *arguments, Error *err)
{
    *local = (LocalApi){.api = {.settings = &local->settings,
                                .routes = api_routes,
                                .registry = registry_create(err)}};
    int count = 0;
    while (arguments[count])
        count++;
    Arguments parsed = {0};
    if (local->api.registry &&
        arguments_parse(count, (char *const *)arguments, (const char *[]){NULL}, &parsed, err) &&
        settings_load(&parsed, &local->settings, err) && arguments_check_taken(&parsed, err) &&
        load_models(local, &parsed, err))
        local->api.scheduler = scheduler_from_settings(&local->settings, err);
    arguments_free(&parsed);
    local->api.is_ready = true;
    return local->api.scheduler != NULL;
}

void local_api_stop(LocalApi *local)
{
    scheduler_stop(local->api.scheduler);
    assert_int_equal(local->api.in_flight.used, 0);
    registry_free(local->api.registry);
    model_list_free(&local->models);
    settings_free(&local->settings);
}

static const char *find_header(void *context, const char *name)
{
    for (const char *const *at = context; at && *at; at += 2) {
        if (strcmp(*at, name) == 0)
            return at[1];
    }
    return NULL;
}

void local_open(LocalApi *local, Exchange *exchange, const char *path, const char *const *headers,
                const char *json)
{
    const RequestHead head = {json ? "POST" : "GET", path, find_header, (void *)headers, NULL};
    exchange_open(exchange, &local->api, &head);
    for (; json && *json; json++)
        exchange_receive(exchange, *json == '\'' ? "\"" : json, 1);
}

void local_advance(Exchange *exchange, Stage stage)
{
    while (exchange->stage < stage) {
        Error outcome;
        if (exchange->stage == STAGE_RECEIVE) {
            exchange_end_body(exchange);
        } else if (exchange->stage == STAGE_SUBMIT) {
            exchange_submit(exchange, NULL, NULL);
        } else if (exchange->stage == STAGE_RUN) {
            job_wait(exchange->job, &outcome);
            exchange_collect(exchange);
        } else {
            exchange_compute(exchange);
        }
    }
}

void local_expect(Exchange *exchange, unsigned status, const char *part)
{
    local_advance(exchange, STAGE_ANSWERED);
    assert_contains(buffer_text(&exchange->reply.body), part);
    assert_int_equal(exchange->reply.status, status);
    exchange_close(exchange);
}
