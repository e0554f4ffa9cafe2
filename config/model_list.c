#include "config/model_list.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "config/triton_config.h"
#include "engine/base/memory.h"
#include "engine/base/utf8.h"

enum {
    MAX_NAME_SIZE = 255
};

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static char *copy_text(ModelList *list, const char *text, Error *err)
{
    return arena_copy(&list->arena, text, strlen(text), err);
}

/* The last part of a path, or of a hub id without its revision, less ".onnx". */
static const char *default_name(ModelList *list, const char *source, Error *err)
{
    Path path;
    snprintf(path.text, sizeof path.text, "%s", source);
    char *start = path.text;
    if (!exists(source)) {
        char *file = strchr(start, ':');
        start = file ? file + 1 : start;
        start[strcspn(start, "@")] = '\0';
    }
    for (size_t size = strlen(start); size > 1 && start[size - 1] == '/'; size--)
        start[size - 1] = '\0';
    const char *name = path_basename(start);
    Path resolved;
    if ((strcmp(name, ".") == 0 || strcmp(name, "..") == 0) && realpath(source, resolved.text))
        name = path_basename(resolved.text);
    const size_t size = strlen(name) - (path_has_suffix(name, ".onnx") ? strlen(".onnx") : 0);
    return arena_copy(&list->arena, name, size, err);
}

static bool is_valid_name(const char *name)
{
    const size_t size = strlen(name);
    for (size_t i = 0; i < size; i++) {
        if (name[i] == '/' || iscntrl((unsigned char)name[i]))
            return false;
    }
    return size > 0 && size <= MAX_NAME_SIZE && utf8_valid_prefix(name, size) == size;
}

/* Copies the name, which may be NULL for the default, and the source. */
static bool add_model(ModelList *list, ModelSettings model, Error *err)
{
    model.name =
        model.name ? copy_text(list, model.name, err) : default_name(list, model.source, err);
    model.source = copy_text(list, model.source, err);
    if (!model.name || !model.source)
        return false;
    model.is_local = exists(model.source);
    if (!is_valid_name(model.name))
        return error_set(err, ERR_INVALID,
                         "'%s' cannot name the model at '%s': a name is 1 to %d bytes of text, "
                         "without '/'",
                         model.name, model.source, MAX_NAME_SIZE);
    for (size_t i = 0; i < list->count; i++) {
        const ModelSettings *other = &list->models[i];
        const bool are_versions = model.in_repository && other->in_repository;
        if (!are_versions && strcmp(other->name, model.name) == 0)
            return error_set(err, ERR_INVALID,
                             "'%s' and '%s' are both named '%s'; name one otherwise, as in "
                             "NAME=SOURCE",
                             other->source, model.source, model.name);
    }
    if (!ARRAY_RESERVE(list->models, list->capacity, list->count + 1, err))
        return false;
    list->models[list->count++] = model;
    return true;
}

bool model_list_add_source(ModelList *list, const char *word, Error *err)
{
    const char *equals = exists(word) ? NULL : strchr(word, '=');
    ModelSettings model = {.version = 1, .source = equals ? equals + 1 : word};
    if (equals) {
        model.name = arena_copy(&list->arena, word, (size_t)(equals - word), err);
        if (!model.name)
            return false;
    }
    return add_model(list, model, err);
}

typedef bool FolderVisitor(ModelList *list, const char *parent, const char *name, Error *err);

/* Visits the folders in `parent` that are not hidden, in order. */
static bool visit_folders(ModelList *list, const char *parent, FolderVisitor *visit, Error *err)
{
    struct dirent **entries = NULL;
    const int count = scandir(parent, &entries, NULL, versionsort);
    if (count < 0)
        return error_set(err, error_code_of(errno), "cannot list '%s': %s", parent,
                         strerror(errno));
    bool ok = true;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (ok && name[0] != '.' && path_is_folder(path_join(parent, name).text))
            ok = visit(list, parent, name, err);
        free(entries[i]);
    }
    free(entries);
    return ok;
}

/* A version's folder holds a pipeline, a network or a checkpoint. A network with external data may
 * be a folder of its own. */
static const char *find_source(ModelList *list, const char *folder, const char *file_name,
                               Error *err)
{
    const Path network = path_join(folder, file_name);
    if (exists(path_join(folder, "pipeline.json").text) ||
        (!exists(network.text) && exists(path_join(folder, "config.json").text)))
        return copy_text(list, folder, err);
    const Path inner = path_join(network.text, "model.onnx");
    return copy_text(list, exists(inner.text) ? inner.text : network.text, err);
}

/* Its source is its folder, until add_versions has read the model's configuration. */
static bool add_version(ModelList *list, const char *parent, const char *name, Error *err)
{
    const size_t digits = strspn(name, "0123456789");
    if (name[digits] || digits > 18 || (name[0] == '0' && digits > 1))
        return true;
    const Path folder = path_join(parent, name);
    const ModelSettings model = {.name = path_basename(parent),
                                 .version = strtoll(name, NULL, 10),
                                 .source = folder.text,
                                 .in_repository = true};
    return add_model(list, model, err);
}

/* From the lowest up. With none, version 1 is listed, to be unavailable for want of its file. */
static bool list_versions(ModelList *list, const char *folder, const TritonConfig *config,
                          Error *err)
{
    const size_t first = list->count;
    bool ok = config->version_count > 0 || access(folder, R_OK) != 0 ||
              visit_folders(list, folder, add_version, err);
    for (size_t i = 0; ok && i < config->version_count; i++) {
        char name[24];
        snprintf(name, sizeof name, "%lld", (long long)config->versions[i]);
        ok = add_version(list, folder, name, err);
    }
    if (config->latest_count > 0 && list->count - first > config->latest_count) {
        memmove(list->models + first, list->models + list->count - config->latest_count,
                config->latest_count * sizeof *list->models);
        list->count = first + config->latest_count;
    }
    return ok && (list->count > first || add_version(list, folder, "1", err));
}

/* A fault in one model's configuration leaves the others to serve. */
static bool add_versions(ModelList *list, const char *parent, const char *name, Error *err)
{
    const Path folder = path_join(parent, name);
    const size_t first = list->count;
    TritonConfig config;
    const char *refusal = NULL;
    if (!triton_config_read(folder.text, &list->arena, &config, err) &&
        (err->code == ERR_NO_MEMORY || !(refusal = copy_text(list, err->message, err))))
        return false;
    if (!list_versions(list, folder.text, &config, err))
        return false;
    for (ModelSettings *model = list->models + first; model < list->models + list->count; model++) {
        model->source = find_source(list, model->source, config.file_name, err);
        if (!model->source)
            return false;
        model->is_local = exists(model->source);
        model->refusal = refusal;
        model->max_batch_size = config.max_batch_size;
        model->labels = config.labels;
        model->reshapes = config.reshapes;
    }
    return true;
}

static bool read_labels(ModelList *list, const Settings *settings, const cJSON *item,
                        ModelSettings *model, Error *err)
{
    if (!item)
        return true;
    if (cJSON_IsString(item)) {
        const Path path = settings_file_path(settings, item->valuestring);
        model->labels = labels_read_file(path.text, &list->arena, err);
        return model->labels != NULL;
    }
    if (!cJSON_IsArray(item))
        return error_set(err, ERR_INVALID, "'labels' must be a list of strings or a file's path");
    ClassLabels *labels = arena_alloc(&list->arena, 1, sizeof *labels, err);
    const char **names =
        arena_alloc(&list->arena, (size_t)cJSON_GetArraySize(item), sizeof *names, err);
    if (!labels || !names)
        return false;
    labels->names = names;
    model->labels = labels;
    for (const cJSON *label = item->child; label; label = label->next) {
        if (!json_read_string(label, &names[labels->count++], err))
            return error_prefix(err, "'labels'");
    }
    return true;
}

/* Lays what the entry gives over the models of its name, and tells whether there is one. */
static bool apply_entry(ModelList *list, const ModelSettings *entry)
{
    bool found = false;
    for (size_t i = 0; entry->name && i < list->count; i++) {
        ModelSettings *model = &list->models[i];
        if (strcmp(model->name, entry->name) != 0)
            continue;
        found = true;
        if (entry->precision)
            model->precision = entry->precision;
        if (entry->parameters)
            model->parameters = entry->parameters;
        if (entry->languages)
            model->languages = entry->languages;
        if (entry->has_batch_size)
            model->max_batch_size = entry->max_batch_size;
        if (entry->labels)
            model->labels = entry->labels;
    }
    return found;
}

static bool configure_named(ModelList *list, const ModelSettings *entry, Error *err)
{
    if (apply_entry(list, entry))
        return true;
    if (!entry->name || !list->is_partial)
        return error_set(err, ERR_INVALID,
                         "it needs a 'source', or the 'name' of a model from the command line "
                         "or the repository");
    if (!ARRAY_RESERVE(list->unmatched, list->unmatched_capacity, list->unmatched_count + 1, err))
        return false;
    list->unmatched[list->unmatched_count++] = *entry;
    return true;
}

static bool add_entry(ModelList *list, const Settings *settings, const cJSON *entry, Error *err)
{
    static const char *const keys[] = {"name",           "source", "precision", "parameters",
                                       "max_batch_size", "labels", "languages", NULL};
    ModelSettings model = {.version = 1,
                           .has_batch_size = json_get(entry, "max_batch_size") != NULL,
                           .parameters = json_get(entry, "parameters"),
                           .languages = json_get(entry, "languages")};

    if (!json_check_keys(entry, keys, err) ||
        !json_read_string(json_get(entry, "name"), &model.name, err) ||
        !json_read_string(json_get(entry, "source"), &model.source, err) ||
        !json_read_string(json_get(entry, "precision"), &model.precision, err) ||
        (model.precision && !settings_check_precision(model.precision, err)) ||
        !json_read_size(json_get(entry, "max_batch_size"), 0, MAX_BATCH_SIZE, &model.max_batch_size,
                        err) ||
        !read_labels(list, settings, json_get(entry, "labels"), &model, err))
        return false;
    if (model.parameters && !cJSON_IsObject(model.parameters))
        return error_set(err, ERR_INVALID, "'parameters' must be an object, not %s",
                         json_type_name(model.parameters));
    if (model.languages && !cJSON_IsArray(model.languages))
        return error_set(err, ERR_INVALID,
                         "'languages' must be a list, as in "
                         "[{\"source\": \"en\", \"target\": \"de\"}]");
    if (!model.source)
        return configure_named(list, &model, err);
    /* What does not lie beside the file may be a hub id. */
    const Path local = settings_file_path(settings, model.source);
    if (exists(local.text))
        model.source = local.text;
    return add_model(list, model, err);
}

bool model_list_add_configured(ModelList *list, const Settings *settings, Error *err)
{
    if (settings->model_repository &&
        !visit_folders(list, settings->model_repository, add_versions, err))
        return error_prefix(err, "model repository");
    const cJSON *entries = json_get(settings->file, "models");
    if (entries && !cJSON_IsArray(entries))
        return error_set(err, ERR_INVALID, "%s: 'models' must be a list, not %s", settings->config,
                         json_type_name(entries));
    size_t index = 0;
    const cJSON *entry;
    cJSON_ArrayForEach (entry, entries) {
        if (!add_entry(list, settings, entry, err))
            return error_prefix(err, "%s: models[%zu]", settings->config, index);
        index++;
    }
    return true;
}

const ModelSettings *model_list_pick(ModelList *list, const Settings *settings, const char *word,
                                     Error *err)
{
    list->is_partial = true;
    if (!model_list_add_configured(list, settings, err))
        return NULL;
    for (size_t i = list->count; i > 0; i--) {
        if (strcmp(list->models[i - 1].name, word) == 0)
            return &list->models[i - 1];
    }
    list->count = 0;
    if (!model_list_add_source(list, word, err))
        return NULL;
    for (size_t i = 0; i < list->unmatched_count; i++)
        apply_entry(list, &list->unmatched[i]);
    return list->models;
}

void model_list_free(ModelList *list)
{
    free(list->models);
    free(list->unmatched);
    arena_free(&list->arena);
    *list = (ModelList){0};
}
