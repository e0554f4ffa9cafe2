/* The table of routes, and the OpenAPI document that describes it. */
#pragma once

#include "api/http/route.h"

extern const Route api_routes[];
