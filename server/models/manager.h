/* The thread that loads a server's models at start-up, and then loads and unloads them on order. */
#pragma once

#include <stdbool.h>

#include "api/http/exchange.h"
#include "config/model_list.h"

typedef struct {
    Api *api;
    const Arguments *arguments; /* its words are sources */
    /* Both run on the manager's thread, during start-up. */
    void (*on_first_model)(void *context, const ServedModel *served);
    void (*on_failure)(void *context, const Error *err); /* of a model that the server must have */
    void *context;
} ManagerOptions;

typedef struct ModelManager ModelManager;

/* Lists the models in the registry, as loading. */
ModelManager *manager_create(const ManagerOptions *options, Error *err);

bool manager_start(ModelManager *manager, Error *err);

/* Ends a thread that has started, once the server is stopping. Gives false, without waiting, while
 * it is in the middle of a load: nothing that it uses may then be freed. */
bool manager_stop(ModelManager *manager);

/* Accepts NULL. */
void manager_free(ModelManager *manager);
