/* The thread that loads a server's models at start-up, and then loads and unloads them on order. */
#pragma once

#include <stdbool.h>

#include "api/exchange.h"
#include "config/model_list.h"

typedef struct {
    Api *api;
    const Arguments *arguments; /* its words are sources */
    /* Both run on the loader's thread, during start-up. */
    void (*on_first_model)(void *context, const ServedModel *served);
    void (*on_failure)(void *context, const Error *err); /* of a model that the server must have */
    void *context;
} LoaderOptions;

typedef struct Loader Loader;

/* Lists the models in the registry, as loading. */
Loader *loader_create(const LoaderOptions *options, Error *err);

bool loader_start(Loader *loader, Error *err);

/* Ends the thread, once the server is stopping. Gives false, without waiting, while it is in the
 * middle of a load: nothing that it uses may then be freed. */
bool loader_stop(Loader *loader);

/* Accepts NULL. */
void loader_free(Loader *loader);
