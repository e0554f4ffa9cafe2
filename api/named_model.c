#include "api/named_model.h"

#include "api/http/limits.h"

bool find_named_model(Exchange *exchange, const cJSON *root, Error *err)
{
    const char *name = NULL;
    if (!json_read_string(json_get(root, "model"), &name, err))
        return false;
    if (!name)
        return error_set(err, ERR_INVALID, "'model' is missing; GET /v1/models lists the models");
    return registry_acquire(exchange->api->registry, name, LATEST_VERSION, &exchange->served,
                            err) &&
           limits_admit(exchange->api, exchange->served.model, err);
}
