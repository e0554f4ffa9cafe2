/* Strict JSON on top of cJSON. Release trees with cJSON_Delete. */
#pragma once

#include <cjson/cJSON.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "engine/base/error.h"

/* Parses one document, after an optional byte order mark. Refuses, with the line and column, what
 * cJSON would misread: invalid UTF-8, bad escapes, NUL characters and trailing text. */
cJSON *json_parse(const char *text, size_t size, Error *err);

/* Parses a file that holds an object. Errors name the file. */
cJSON *json_read_file(const char *path, Error *err);

/* The same for a checkpoint's files, which Python writes and reads. The last of a repeated key
 * counts, Infinity and NaN become infinite numbers, and a string may hold \u0000. */
cJSON *json_read_python_file(const char *path, Error *err);

/* The noncharacter U+FDEF, which stands for \u0000 in such a file's strings. */
#define JSON_NUL "\xEF\xB7\xAF"

/* Turns each JSON_NUL into a NUL, in place, and gives the text's size. */
size_t json_restore_nuls(char *text);

/* An object's member by exact name; NULL when it is absent or null, or `object` is NULL. */
const cJSON *json_get(const cJSON *object, const char *key);

/* Whether the item, which may be NULL, is this string. */
bool json_is_text(const cJSON *item, const char *expected);

/* "a string", "a list" and so on, for messages. */
const char *json_type_name(const cJSON *item);

/* Whether the item is a whole number that a double holds exactly. */
bool json_is_integer(const cJSON *item);

/* These read `item` into *out, and leave *out as it is when `item` is NULL. An error names the
 * item's key and what was expected. */
bool json_read_bool(const cJSON *item, bool *out, Error *err);
bool json_read_number(const cJSON *item, double *out, Error *err);
bool json_read_integer(const cJSON *item, int64_t least, int64_t most, int64_t *out, Error *err);
bool json_read_size(const cJSON *item, size_t least, size_t most, size_t *out, Error *err);
bool json_read_string(const cJSON *item, const char **out, Error *err);

/* Refuses a tree in which some object has a key twice, as readers disagree on which one counts. */
bool json_check_unique_keys(const cJSON *item, Error *err);

/* Refuses anything but an object whose keys are all among `known`, which ends with NULL. */
bool json_check_keys(const cJSON *object, const char *const *known, Error *err);

/* Adds a member that borrows both its name and its value. Fails for lack of memory. */
bool json_add_reference(cJSON *object, const char *name, const cJSON *item);
