#include "config/settings.h"

#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "config/machine.h"
#include "engine/base/sizes.h"
#include "engine/base/utf8.h"

enum {
    FILE_VERSION = 1,
    DAY = 24 * 60 * 60,
    PROGRAM_BYTES = 32 * MEBIBYTE, /* code, libraries and stacks */
    LEAST_SPARE_BYTES = 32 * MEBIBYTE,
    USUAL_BODY_BYTES = 64 * MEBIBYTE,
    USUAL_UPLOAD_BYTES = 512 * MEBIBYTE,
};

typedef enum {
    SETTING_TEXT,
    SETTING_PATH,
    SETTING_LIST,   /* of texts: a repeated flag, the lines of a variable, or a list in the file */
    SETTING_CHOICE, /* one of the words of its placeholder */
    SETTING_SWITCH, /* a choice of off or on, kept as a bool */
    SETTING_COUNT,
    SETTING_SIZE, /* a count of bytes, which may have a unit */
} SettingKind;

/* The key "max_queue" also gives the flag --max-queue and the variable BEAMD_MAX_QUEUE. */
typedef struct {
    const char *key;
    size_t offset;
    SettingKind kind;
    const char *placeholder;
    const char *fallback; /* NULL for none, or for one that depends on the machine */
    size_t least;
    size_t most;
    const char *help;
} Setting;

#define FIELD(name) #name, offsetof(Settings, name)
#define ANY_SIZE ((size_t)1 << 50)

/* It is read first, and the file cannot name another. */
static const Setting file_setting = {
    FIELD(config), SETTING_PATH, "FILE", NULL, 0, 0, "a JSON file of settings and models"};

static const Setting table[] = {
    {FIELD(host), SETTING_TEXT, "ADDRESS", "127.0.0.1", 0, 0,
     "where to listen; 0.0.0.0 or :: for every address"},
    {FIELD(port), SETTING_COUNT, "N", "8000", 0, 65535, "the port; 0 picks a free one"},
    {FIELD(api_key), SETTING_LIST, "KEY", NULL, 0, 0,
     "require this bearer token of all but probes; repeatable"},
    {FIELD(api_key_file), SETTING_PATH, "FILE", NULL, 0, 0, "more keys, one on each line"},
    {FIELD(tls_cert), SETTING_PATH, "FILE", NULL, 0, 0, "serve HTTPS with this PEM certificate"},
    {FIELD(tls_key), SETTING_PATH, "FILE", NULL, 0, 0, "the certificate's private key"},
    {FIELD(allow_origin), SETTING_LIST, "ORIGIN", NULL, 0, 0,
     "let this site's pages call the server; repeatable"},
    {FIELD(model_repository), SETTING_PATH, "DIR", NULL, 0, 0,
     "serve each DIR/NAME/VERSION/model.onnx"},
    {FIELD(model_control), SETTING_SWITCH, "off|on", "off", 0, 0,
     "let requests load and unload the listed models"},
    {FIELD(log_format), SETTING_CHOICE, "text|json", "text", 0, 0, "of stderr"},
    {FIELD(log_requests), SETTING_CHOICE, "faults|errors|all", "faults", 0, 0, "which get a line"},
    {FIELD(precision), SETTING_TEXT, "NAME", "fp32", 0, 0, "of checkpoints: fp32 or int8"},
    {FIELD(isa), SETTING_TEXT, "NAME", "auto", 0, 0,
     "avx512vnni, avx512, avxvnni, avx2, neoni8mm, neondot, neon or portable"},
    {FIELD(threads), SETTING_COUNT, "N", NULL, 1, 1024,
     "threads that compute (default: the usable CPUs)"},
    {FIELD(lane_threads), SETTING_COUNT, "N", "8", 1, 1024, "the most threads on one batch"},
    {FIELD(max_queue), SETTING_COUNT, "N", "1024", 0, 1000000,
     "requests that may wait; one more gets 429"},
    {FIELD(max_batch_rows), SETTING_COUNT, "N", "128", 1, 65536,
     "hypotheses that a lane decodes at once"},
    {FIELD(max_beams), SETTING_COUNT, "N", "256", 1, 256, "beams or samples in one search"},
    {FIELD(max_input_tokens), SETTING_COUNT, "N", NULL, 1, INT32_MAX,
     "in one input or sentence (default: the model's limit)"},
    {FIELD(max_output_tokens), SETTING_COUNT, "N", NULL, 1, INT32_MAX,
     "in one sequence (default: the model's limit)"},
    {FIELD(max_audio_seconds), SETTING_COUNT, "N", "21600", 1, INT32_MAX, "of one recording"},
    {FIELD(max_loop_turns), SETTING_COUNT, "N", "1000000", 1, ANY_SIZE,
     "of an ONNX Loop or Scan, with those inside it"},
    {FIELD(memory_budget), SETTING_SIZE, "SIZE", NULL, 1, ANY_SIZE,
     "to compute in (default: half of what the models leave)"},
    {FIELD(max_bytes_in_flight), SETTING_SIZE, "SIZE", NULL, 1, ANY_SIZE,
     "of bodies and answers (default: a quarter of what the models leave)"},
    {FIELD(max_body_size), SETTING_SIZE, "SIZE", NULL, 1, ANY_SIZE,
     "of a request, also decompressed (default: 64MiB; for audio, 512MiB)"},
    {FIELD(max_json_depth), SETTING_COUNT, "N", "64", 1, CJSON_NESTING_LIMIT,
     "of a request's lists and objects"},
    {FIELD(max_unsent_output), SETTING_SIZE, "SIZE", "16MiB", 1, ANY_SIZE,
     "of a stream, waiting for a slow reader"},
    {FIELD(max_connections), SETTING_COUNT, "N", "4096", 1, 1000000,
     "open at once; one more gets 429"},
    {FIELD(idle_timeout), SETTING_COUNT, "SECONDS", "75", 1, DAY,
     "before an idle connection is closed"},
    {FIELD(receive_timeout), SETTING_COUNT, "SECONDS", "60", 1, DAY,
     "for a client to send a whole request"},
    {FIELD(run_timeout), SETTING_COUNT, "SECONDS", "3600", 1, DAY, "for a request to wait and run"},
    {FIELD(send_timeout), SETTING_COUNT, "SECONDS", "300", 1, DAY,
     "for a client to read a finished answer"},
    {FIELD(drain_delay), SETTING_COUNT, "SECONDS", NULL, 0, DAY,
     "to go on serving after SIGTERM (default: 5; on loopback, 0)"},
    {FIELD(drain_timeout), SETTING_COUNT, "SECONDS", "25", 0, DAY,
     "for requests to finish after SIGTERM"},
};

typedef struct {
    char text[64];
} Spelling;

static Spelling flag_of(const Setting *setting)
{
    Spelling flag;
    snprintf(flag.text, sizeof flag.text, "--%s", setting->key);
    for (char *at = strchr(flag.text, '_'); at; at = strchr(at, '_'))
        *at = '-';
    return flag;
}

static Spelling variable_of(const Setting *setting)
{
    Spelling variable;
    snprintf(variable.text, sizeof variable.text, "BEAMD_%s", setting->key);
    for (char *at = variable.text; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    return variable;
}

static bool is_number(const Setting *setting)
{
    return setting->kind == SETTING_COUNT || setting->kind == SETTING_SIZE;
}

static void *field_of(Settings *settings, const Setting *setting)
{
    return (char *)settings + setting->offset;
}

/* The bytes in a unit such as "M", "MB", "Mi" or "MiB", which all mean 2^20; 0 for no unit. */
static double unit_bytes(const char *unit)
{
    static const char prefixes[] = "kmgt";
    const char *prefix = *unit ? strchr(prefixes, tolower((unsigned char)*unit)) : NULL;
    if (prefix)
        unit += tolower((unsigned char)unit[1]) == 'i' ? 2 : 1;
    if (*unit && strcasecmp(unit, "b") != 0)
        return 0;
    return prefix ? (double)(UINT64_C(1) << 10 * (prefix - prefixes + 1)) : 1;
}

static bool parse_number(const Setting *setting, const char *text, size_t *out, Error *err)
{
    const bool is_size = setting->kind == SETTING_SIZE;
    char *rest = NULL;
    double value = strtod(text, &rest);
    bool valid = rest > text &&
                 strspn(text, is_size ? "0123456789." : "0123456789") == (size_t)(rest - text);
    if (is_size)
        value *= unit_bytes(rest + strspn(rest, " "));
    else
        valid = valid && *rest == '\0';
    if (valid && value >= (double)setting->least && value <= (double)setting->most) {
        *out = (size_t)value;
        return true;
    }
    if (is_size)
        return error_set(err, ERR_INVALID,
                         "expected a size such as 65536, 512MiB or 4GiB, not '%s'", text);
    return error_set(err, ERR_INVALID, "expected an integer from %zu to %zu, not '%s'",
                     setting->least, setting->most, text);
}

/* Gives the word the placeholder's letter case. */
static bool parse_choice(const Setting *setting, char *text, Error *err)
{
    size_t size;
    for (const char *word = setting->placeholder; *word; word += size + (word[size] == '|')) {
        size = strcspn(word, "|");
        if (size == strlen(text) && strncasecmp(word, text, size) == 0) {
            memcpy(text, word, size);
            return true;
        }
    }
    return error_set(err, ERR_INVALID, "expected %s, not '%s'", setting->placeholder, text);
}

static bool add_to_list(Settings *settings, SettingList *list, char *lines, Error *err)
{
    for (char *line; (line = strsep(&lines, "\r\n"));) {
        if (!line[strspn(line, " \t")])
            continue;
        const char **items = arena_alloc(&settings->arena, list->count + 1, sizeof *items, err);
        if (!items)
            return false;
        for (size_t i = 0; i < list->count; i++)
            items[i] = list->items[i];
        items[list->count] = line;
        *list = (SettingList){items, list->count + 1};
    }
    return true;
}

char *trim_spaces(char *text)
{
    size_t size = strlen(text);
    while (size > 0 && isspace((unsigned char)text[size - 1]))
        text[--size] = '\0';
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

static bool set_from_text(Settings *settings, const Setting *setting, const char *text, Error *err)
{
    char *value = arena_copy(&settings->arena, text, strlen(text), err);
    if (!value)
        return false;
    value = trim_spaces(value);
    if (!*value)
        return error_set(err, ERR_INVALID, "expected a value (%s)", setting->placeholder);
    if (is_number(setting))
        return parse_number(setting, value, field_of(settings, setting), err);
    if (setting->kind == SETTING_LIST)
        return add_to_list(settings, field_of(settings, setting), value, err);
    if ((setting->kind == SETTING_CHOICE || setting->kind == SETTING_SWITCH) &&
        !parse_choice(setting, value, err))
        return false;
    if (setting->kind == SETTING_SWITCH)
        *(bool *)field_of(settings, setting) = strcmp(value, "on") == 0;
    else
        *(const char **)field_of(settings, setting) = value;
    return true;
}

static bool set_from_file(Settings *settings, const Setting *setting, const cJSON *item, Error *err)
{
    if (is_number(setting) && !cJSON_IsString(item))
        return json_read_size(item, setting->least, setting->most, field_of(settings, setting),
                              err);
    if (setting->kind == SETTING_LIST && cJSON_IsArray(item)) {
        for (const cJSON *element = item->child; element; element = element->next) {
            if (!set_from_text(settings, setting,
                               cJSON_IsString(element) ? element->valuestring : "", err))
                return error_prefix(err, "'%s' must be a list of strings", setting->key);
        }
        return true;
    }
    if (setting->kind == SETTING_SWITCH && cJSON_IsBool(item))
        return set_from_text(settings, setting, cJSON_IsTrue(item) ? "on" : "off", err) ||
               error_prefix(err, "'%s'", setting->key);
    const char *text = "";
    if (!json_read_string(item, &text, err))
        return false;
    const Path path = settings_file_path(settings, text);
    const bool is_path = setting->kind == SETTING_PATH && *text;
    return set_from_text(settings, setting, is_path ? path.text : text, err) ||
           error_prefix(err, "'%s'", setting->key);
}

static const char *variable_value(const char *name)
{
    /* Kubernetes sets BEAMD_PORT to "tcp://..." in the pods beside a service named beamd. */
    const char *value = getenv(name);
    return value && *value && strncmp(value, "tcp://", 6) != 0 ? value : NULL;
}

static bool load_setting(Settings *settings, const Setting *setting, Arguments *arguments,
                         Error *err)
{
    if (setting->fallback && !set_from_text(settings, setting, setting->fallback, err))
        return false;
    const cJSON *item = json_get(settings->file, setting->key);
    if (item && !set_from_file(settings, setting, item, err))
        return error_prefix(err, "%s", settings->config);

    const Option *option = arguments_take(arguments, setting->key);
    const Spelling variable = variable_of(setting);
    const char *value = option ? NULL : variable_value(variable.text);
    /* A list is not added to by the source that beats it, but replaced. */
    if ((option || value) && setting->kind == SETTING_LIST)
        *(SettingList *)field_of(settings, setting) = (SettingList){0};
    if (value && !set_from_text(settings, setting, value, err))
        return error_prefix(err, "%s", variable.text);
    for (; option; option = arguments_take(arguments, setting->key)) {
        if (!set_from_text(settings, setting, option->value ? option->value : "", err))
            return error_prefix(err, "%s", flag_of(setting).text);
    }
    return true;
}

static bool check_file(const cJSON *file, Error *err)
{
    const cJSON *version = json_get(file, "version");
    if (version && cJSON_GetNumberValue(version) != FILE_VERSION)
        return error_set(err, ERR_UNSUPPORTED, "this beamd reads only files whose 'version' is %d",
                         FILE_VERSION);
    const char *keys[COUNT_OF(table) + 3] = {"version", "models"};
    for (size_t i = 0; i < COUNT_OF(table); i++)
        keys[i + 2] = table[i].key;
    return json_check_unique_keys(file, err) && json_check_keys(file, keys, err);
}

bool settings_load(Arguments *arguments, Settings *out, Error *err)
{
    *out = (Settings){
        .threads = machine_cpus(), .drain_delay = SIZE_MAX, .usable_memory = machine_memory()};
    if (!load_setting(out, &file_setting, arguments, err))
        return false;
    if (out->config) {
        out->file = json_read_file(out->config, err);
        if (!out->file)
            return false;
        if (!check_file(out->file, err))
            return error_prefix(err, "%s", out->config);
    }
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        if (!load_setting(out, &table[i], arguments, err))
            return false;
    }
    out->max_upload_size = out->max_body_size > 0 ? out->max_body_size : USUAL_UPLOAD_BYTES;
    out->max_body_size = out->max_body_size > 0 ? out->max_body_size : USUAL_BODY_BYTES;
    return settings_check_precision(out->precision, err);
}

void settings_free(Settings *settings)
{
    cJSON_Delete(settings->file);
    arena_free(&settings->arena);
    *settings = (Settings){0};
}

static size_t spare_memory(const Settings *settings, size_t model_bytes)
{
    const size_t taken = model_bytes + PROGRAM_BYTES;
    return size_max(settings->usable_memory, taken + LEAST_SPARE_BYTES) - taken;
}

size_t settings_memory_budget(const Settings *settings, size_t model_bytes)
{
    const size_t set = settings->memory_budget;
    return set > 0 ? set : spare_memory(settings, model_bytes) / 2;
}

size_t settings_bytes_in_flight(const Settings *settings, size_t model_bytes)
{
    const size_t set = settings->max_bytes_in_flight;
    return set > 0 ? set : spare_memory(settings, model_bytes) / 4;
}

Path settings_file_path(const Settings *settings, const char *path)
{
    const int folder_size =
        path[0] == '/' ? 0 : (int)(path_basename(settings->config) - settings->config);
    Path joined;
    snprintf(joined.text, sizeof joined.text, "%.*s%s", folder_size, settings->config, path);
    return joined;
}

char *read_text_file(const char *path, Arena *arena, Error *err)
{
    FileBytes file;
    if (!file_read(path, &file, err))
        return NULL;
    const size_t bom = utf8_bom_size(file.data, file.size);
    const size_t size = file.size - bom;
    char *text = arena_copy(arena, file.data + bom, size, err);
    file_bytes_free(&file);
    if (!text || utf8_valid_prefix(text, strlen(text)) == size)
        return text;
    error_format(err, ERR_INVALID, "'%s' is not UTF-8 text; save it as UTF-8", path);
    return NULL;
}

bool settings_check_precision(const char *precision, Error *err)
{
    return strcasecmp(precision, "fp32") == 0 || strcasecmp(precision, "int8") == 0 ||
           error_set(err, ERR_UNSUPPORTED, "precision '%s' is not supported; choose fp32 or int8",
                     precision);
}

static void print_setting(FILE *out, const Setting *setting)
{
    const Spelling flag = flag_of(setting);
    fprintf(out, "  %s %-*s %s", flag.text, 25 - (int)strlen(flag.text), setting->placeholder,
            setting->help);
    if (setting->fallback)
        fprintf(out, " (default: %s)", setting->fallback);
    fputc('\n', out);
}

void settings_print_help(FILE *out)
{
    print_setting(out, &file_setting);
    for (size_t i = 0; i < COUNT_OF(table); i++)
        print_setting(out, &table[i]);
}
