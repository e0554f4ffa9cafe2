#include "api/http/route.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/base/sizes.h"
#include "engine/runtime/registry.h"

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

static const Dialect *dialect_by_prefix(const Route *routes, const char *path)
{
    const Dialect *best = NULL;
    for (const Route *route = routes; route->method; route++) {
        const char *prefix = route->dialect->path_prefix;
        if (after_prefix(path, prefix) && (!best || strlen(prefix) > strlen(best->path_prefix)))
            best = route->dialect;
    }
    return best;
}

bool route_find(const Route *routes, const char *method, const char *path, RouteMatch *out,
                Error *err)
{
    *out = (RouteMatch){.version = LATEST_VERSION};
    const char *action = take_model(path, out);
    for (const Route *route = routes; route->method; route++) {
        if (!is_route(route, path, action, out))
            continue;
        out->route = route;
        if (strcmp(route->method, method) == 0)
            break;
    }
    out->dialect = out->route ? out->route->dialect : dialect_by_prefix(routes, path);
    return out->route ||
           error_set(err, ERR_NOT_FOUND,
                     "there is no route %.300s; models answer at /v2/models/NAME/generate, "
                     "/v2/models/NAME/infer and /v1/completions, and POST /v2/repository/index "
                     "lists them",
                     path);
}

RouteName route_name(const Route *route)
{
    const char *path = route ? route->path : "other";
    RouteName name;
    snprintf(name.text, sizeof name.text, "%s%s",
             after_prefix(path, MODEL_PATH) ? "/v2/models/" : "", path);
    return name;
}
