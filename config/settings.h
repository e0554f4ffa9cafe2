/* The settings. Flags beat BEAMD_* variables, which beat the file of --config. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#include "config/arguments.h"
#include "engine/base/arena.h"
#include "engine/base/file.h"
#include "engine/base/json.h"

typedef struct {
    const char **items;
    size_t count;
} SettingList;

/* A text that is not set is NULL. Sizes are in bytes and timeouts in seconds. */
typedef struct {
    const char *config;
    const char *host;
    size_t port;
    SettingList api_key;
    const char *api_key_file;
    const char *tls_cert;
    const char *tls_key;
    SettingList allow_origin;
    const char *model_repository;
    bool model_control;
    const char *log_format;
    const char *log_requests;
    const char *precision;
    const char *isa;
    size_t threads;
    size_t lane_threads;
    size_t max_queue;
    size_t max_batch_rows;
    size_t max_beams;
    size_t max_input_tokens; /* these four are 0 when they are not set */
    size_t max_output_tokens;
    size_t memory_budget;
    size_t max_bytes_in_flight;
    size_t max_loop_turns;
    size_t max_audio_seconds;
    size_t max_body_size;
    size_t max_upload_size; /* of a body that holds a recording; the same, if that is set */
    size_t max_json_depth;
    size_t max_unsent_output;
    size_t max_connections;
    size_t idle_timeout;
    size_t receive_timeout;
    size_t run_timeout;
    size_t send_timeout;
    size_t drain_delay; /* SIZE_MAX when it is not set */
    size_t drain_timeout;

    size_t usable_memory;
    cJSON *file; /* NULL without --config */
    Arena arena;
} Settings;

/* Takes the options that are settings, and leaves the others. Free `out` even after a failure. */
bool settings_load(Arguments *arguments, Settings *out, Error *err);
void settings_free(Settings *settings);

/* As set, or else a share of the memory that is left beside `model_bytes` of loaded models. */
size_t settings_memory_budget(const Settings *settings, size_t model_bytes);
size_t settings_bytes_in_flight(const Settings *settings, size_t model_bytes);

/* A path in the configuration file starts from that file's folder. */
Path settings_file_path(const Settings *settings, const char *path);

bool settings_check_precision(const char *precision, Error *err);

/* A whole file of UTF-8, without its byte order mark. */
char *read_text_file(const char *path, Arena *arena, Error *err);

/* Cuts the white space off both ends, in place. */
char *trim_spaces(char *text);

/* Lists each flag with its meaning and default. */
void settings_print_help(FILE *out);
