#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/route.h"
#include "engine/base/sizes.h"

extern const Handler handler_live, handler_ready, handler_server, handler_metrics, handler_index,
    handler_model, handler_model_ready, handler_model_config, handler_generate, handler_infer,
    handler_load, handler_unload, handler_openapi;
extern const Handler handler_openai_models, handler_openai_model, handler_openai_completions;
extern const Handler handler_playground, handler_playground_file;

static const Route routes[] = {
    {"POST", MODEL_PATH "/infer", ROUTE_COMPRESSES, &handler_infer},
    {"POST", MODEL_PATH "/infer_stream", ROUTE_STREAMS, &handler_infer},
    {"POST", MODEL_PATH "/generate", 0, &handler_generate},
    {"POST", MODEL_PATH "/generate_stream", ROUTE_STREAMS, &handler_generate},
    {"GET", MODEL_PATH, 0, &handler_model},
    {"GET", MODEL_PATH "/ready", ROUTE_ANY_STATE, &handler_model_ready},
    {"GET", MODEL_PATH "/config", 0, &handler_model_config},
    {"GET", "/v2/health/live", ROUTE_PROBE, &handler_live},
    {"GET", "/v2/health/ready", ROUTE_PROBE, &handler_ready},
    {"GET", "/health", ROUTE_PROBE, &handler_ready},
    {"GET", "/v2", 0, &handler_server},
    {"POST", "/v2/repository/index", 0, &handler_index},
    {"POST", "/v2/repository/models/" MODEL_PATH "/load", ROUTE_ORDERS, &handler_load},
    {"POST", "/v2/repository/models/" MODEL_PATH "/unload", ROUTE_ORDERS, &handler_unload},
    {"GET", "/metrics", 0, &handler_metrics},
    {"GET", "/openapi.json", 0, &handler_openapi},
    {"GET", "/v1/models", 0, &handler_openai_models},
    {"GET", "/v1/models/" MODEL_PATH, 0, &handler_openai_model},
    {"POST", "/v1/completions", 0, &handler_openai_completions},
    {"GET", "/", ROUTE_PROBE, &handler_playground},
    {"GET", "/playground/" FILE_PATH, ROUTE_PROBE, &handler_playground_file},
};

_Static_assert(COUNT_OF(routes) <= MOST_ROUTES, "the metrics have a row for each route");

static const char *after_prefix(const char *text, const char *prefix)
{
    const size_t size = strlen(prefix);
    return strncmp(text, prefix, size) == 0 ? text + size : NULL;
}

/* Takes "/v2/models/NAME[/versions/N]" off the path; NULL when it does not start so. */
static const char *take_model(const char *path, RouteMatch *match)
{
    const char *name = after_prefix(path, "/v2/models/");
    const size_t size = name ? strcspn(name, "/") : 0;
    if (size == 0 || size >= sizeof match->model)
        return NULL;
    memcpy(match->model, name, size);
    match->model[size] = '\0';
    const char *version = after_prefix(name + size, "/versions/");
    const size_t digits = version ? strspn(version, "0123456789") : 0;
    if (digits == 0)
        return name + size;
    match->version = strtoll(version, NULL, 10);
    return version + digits;
}

static bool is_path(const char *path, const char *pattern)
{
    const char *rest = after_prefix(path, pattern);
    return rest && (*rest == '\0' || strcmp(rest, "/") == 0);
}

/* A placeholder takes all that lies between the pattern's two ends. A hub id there is not found as
 * a model, which tells more than not being found as a route. */
static bool take_path(const char *path, const char *pattern, RouteMatch *match)
{
    const char *placeholder = strchr(pattern, '{');
    if (!placeholder)
        return is_path(path, pattern);
    const size_t start = (size_t)(placeholder - pattern);
    const char *ending = strchr(placeholder, '}') + 1;
    const size_t end = strlen(path) - size_min(strlen(ending), strlen(path));
    if (end < start || strncmp(path, pattern, start) != 0 || !path[start] ||
        strcmp(path + end, ending) != 0)
        return false;
    if (strcmp(placeholder, FILE_PATH) == 0)
        match->file = path + start;
    else
        snprintf(match->model, sizeof match->model, "%.*s", (int)(end - start), path + start);
    return true;
}

static bool is_route(const Route *route, const char *path, const char *action, RouteMatch *match)
{
    const char *model_action = after_prefix(route->path, MODEL_PATH);
    if (model_action)
        return action && is_path(action, model_action);
    return take_path(path, route->path, match);
}

bool route_find(const char *method, const char *path, RouteMatch *out, Error *err)
{
    *out = (RouteMatch){.version = LATEST_VERSION};
    const char *action = take_model(path, out);
    for (const Route *route = routes; route < routes + COUNT_OF(routes); route++) {
        if (!is_route(route, path, action, out))
            continue;
        out->route = route;
        if (strcmp(route->method, method) == 0)
            break;
    }
    return out->route ||
           error_set(err, ERR_NOT_FOUND,
                     "there is no route %.300s; models answer at /v2/models/NAME/generate, "
                     "/v2/models/NAME/infer and /v1/completions, and POST /v2/repository/index "
                     "lists them",
                     path);
}

const Route *route_at(size_t index)
{
    return index < COUNT_OF(routes) ? &routes[index] : NULL;
}

size_t route_index(const Route *route)
{
    return route ? (size_t)(route - routes) : MOST_ROUTES;
}

RouteName route_name(const Route *route)
{
    const char *path = route ? route->path : "other";
    RouteName name;
    snprintf(name.text, sizeof name.text, "%s%s",
             after_prefix(path, MODEL_PATH) ? "/v2/models/" : "", path);
    return name;
}
