/* What all exchanges share. */
#pragma once

#include "api/http/api_keys.h"
#include "api/http/cors.h"
#include "api/http/request_stats.h"
#include "api/http/route.h"
#include "config/settings.h"
#include "engine/runtime/orders.h"
#include "engine/runtime/registry.h"
#include "engine/runtime/scheduler.h"

typedef struct {
    const Settings *settings;
    const Route *routes;
    ApiKeys keys;
    Cors cors;
    Registry *registry;
    Scheduler *scheduler;
    Orders *orders; /* may be NULL without --model-control */
    HttpStats http_stats;
    atomic_bool is_ready; /* start-up is over, and did not fail altogether */
    Quota in_flight;
    Quota keyless;        /* the part of that in bodies whose key is yet to be found */
    atomic_bool stopping; /* not ready, though requests that still come are served */
} Api;
