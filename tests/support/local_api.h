/* The api in this process, with no sockets, so that a test decides when each stage happens. */
#pragma once

#include "api/http/exchange.h"
#include "config/model_list.h"

typedef struct {
    Api api;
    Settings settings;
    ModelList models;
} LocalApi;

/* Loads models and takes flags as `beamd serve` does. Stop it even after a failure. */
bool local_api_start(LocalApi *local, const char *const *arguments, Error *err);
void local_api_stop(LocalApi *local);

/* Gives an exchange a POST, or a GET when `json` is NULL. In `json`, each ' stands for ".
 * `headers` is NULL, or names and values in turn. Nothing is allocated but by the exchange. */
void local_open(LocalApi *local, Exchange *exchange, const char *path, const char *const *headers,
                const char *json);

/* Takes the exchange up to this stage, or to its answer. */
void local_advance(Exchange *exchange, Stage stage);

/* Takes the exchange to its answer, checks that and closes it. */
void local_expect(Exchange *exchange, unsigned status, const char *part);
