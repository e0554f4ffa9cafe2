/* The OpenAPI document says what the tables of routes and of parameters say. */
#include <stdio.h>

#include "api/routes.h"
#include "config/version.h"
#include "engine/search/options.h"
#include "tests/support/client.h"
#include "tests/support/testing.h"

static int fetch_document(void **state)
{
    TestServer *server = server_start(ARGS(TINY_T5));
    *state = cJSON_Duplicate(http_get(server, "/openapi.json")->json, true);
    server_stop(server);
    return *state ? 0 : -1;
}

static int free_document(void **state)
{
    cJSON_Delete(*state);
    return 0;
}

static const cJSON *follow(const cJSON *item, const char *const *keys)
{
    for (; *keys; keys++) {
        item = json_get(item, *keys);
        require(item, "api/openapi.json lacks '%s'", *keys);
    }
    return item;
}

static void assert_describes(const cJSON *paths, const char *path, const Route *route)
{
    const char *method = strcmp(route->method, "GET") == 0 ? "get" : "post";
    assert_int_equal(strcasecmp(method, route->method), 0);
    const cJSON *operation = follow(paths, ARGS(path, method));
    require(!json_get(operation, "security") == !(route->flags & ROUTE_PUBLIC),
            "the document is wrong about whether %s needs a key", path);
}

static void has_every_route_and_no_other(void **state)
{
    const cJSON *paths = follow(*state, ARGS("paths"));
    int count = 0;
    for (const Route *route = api_routes; route->method; route++, count++) {
        assert_describes(paths, route_name(route).text, route);
        if (strncmp(route->path, MODEL_PATH, strlen(MODEL_PATH)) != 0)
            continue;
        char versioned[100];
        snprintf(versioned, sizeof versioned, "/v2/models/{model}/versions/{version}%s",
                 route->path + strlen(MODEL_PATH));
        assert_describes(paths, versioned, route);
        count++;
    }
    for (const cJSON *path = paths->child; path; path = path->next)
        count -= cJSON_GetArraySize(path);
    assert_int_equal(count, 0);
}

static void has_every_generation_parameter_and_no_other(void **state)
{
    const cJSON *properties =
        follow(*state, ARGS("components", "schemas", "GenerationParameters", "properties"));
    size_t count = 0;
    for (; options_name(count); count++)
        follow(properties, ARGS(options_name(count)));
    assert_int_equal(cJSON_GetArraySize(properties), count);
}

static void has_the_version(void **state)
{
    assert_string_equal(follow(*state, ARGS("info", "version"))->valuestring, BEAMD_VERSION);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(has_every_route_and_no_other),
        cmocka_unit_test(has_every_generation_parameter_and_no_other),
        cmocka_unit_test(has_the_version),
    };
    return cmocka_run_group_tests(tests, fetch_document, free_document);
}
