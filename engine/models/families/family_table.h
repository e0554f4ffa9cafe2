#pragma once

#include "engine/models/families/family.h"

/* Finds the family that config.json names, and reads its architecture. */
const Family *family_read(const cJSON *config, Architecture *out, Error *err);

/* The family of a config.json, or NULL. */
const Family *family_named(const cJSON *config, Error *err);
