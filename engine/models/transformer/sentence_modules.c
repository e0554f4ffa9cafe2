#include "engine/models/transformer/sentence_modules.h"

#include <string.h>

#include "engine/base/file.h"
#include "engine/models/transformer/weight_reader.h"

typedef struct {
    Transformer *model; /* NULL when no module may follow the encoder */
    const Packer *packer;
    bool pools_prompt;
    Error *err;
} Modules;

static const struct {
    const char *name;
    const char *older_flag;
} pool_modes[] = {
    [POOLING_FIRST] = {"cls", "pooling_mode_cls_token"},
    [POOLING_MAX] = {"max", "pooling_mode_max_tokens"},
    [POOLING_MEAN] = {"mean", "pooling_mode_mean_tokens"},
    [POOLING_SUM_OVER_ROOT] = {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
    [POOLING_WEIGHTED_MEAN] = {"weightedmean", "pooling_mode_weightedmean_tokens"},
    [POOLING_LAST] = {"lasttoken", "pooling_mode_lasttoken"},
};

/* Whether a Python class's path is this name, somewhere in this package. */
static bool is_class(const char *path, const char *package, const char *name)
{
    const char *dot = strrchr(path, '.');
    return strncmp(path, package, strlen(package)) == 0 && dot && strcmp(dot + 1, name) == 0;
}

static bool add_pool_mode(PoolingParams *pooling, const cJSON *name, Error *err)
{
    for (PoolMode mode = 0; mode < POOLING_MODE_COUNT && pooling->count < POOLING_MODE_COUNT;
         mode++) {
        if (json_is_text(name, pool_modes[mode].name)) {
            pooling->modes[pooling->count++] = mode;
            return true;
        }
    }
    return config_refuse("pooling_mode", " with this value", err);
}

static void pool_by_mean_at_least(Transformer *model)
{
    PoolingParams *pooling = &model->encoder.readout.pooling;
    if (pooling->count == 0)
        pooling->modes[pooling->count++] = POOLING_MEAN;
    model->encoder.readout.width = pooling->count * model->architecture.hidden;
}

static bool read_pooling(Modules *modules, const char *folder, const cJSON *config)
{
    (void)folder;
    PoolingParams *pooling = &modules->model->encoder.readout.pooling;
    const cJSON *names = json_get(config, "pooling_mode"), *name;
    if (names && !cJSON_IsArray(names) && !add_pool_mode(pooling, names, modules->err))
        return false;
    cJSON_ArrayForEach (name, names) {
        if (!add_pool_mode(pooling, name, modules->err))
            return false;
    }
    for (PoolMode mode = 0; mode < POOLING_MODE_COUNT && !names; mode++) {
        if (cJSON_IsTrue(json_get(config, pool_modes[mode].older_flag)))
            pooling->modes[pooling->count++] = mode;
    }
    pool_by_mean_at_least(modules->model);
    return config_flag(config, "include_prompt", &modules->pools_prompt, modules->err);
}

static DenseLayer *add_layer(Modules *modules, const cJSON *config)
{
    static const char *const routes[] = {"module_input_name", "module_output_name"};
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        const cJSON *name = json_get(config, routes[i]);
        if (name && !json_is_text(name, "sentence_embedding")) {
            config_refuse(routes[i], " with any value but sentence_embedding", modules->err);
            return NULL;
        }
    }
    Readout *readout = &modules->model->encoder.readout;
    if (readout->layer_count < MOST_DENSE_LAYERS)
        return &readout->layers[readout->layer_count++];
    error_format(modules->err, ERR_UNSUPPORTED, "at most %d modules may follow the pooling",
                 MOST_DENSE_LAYERS);
    return NULL;
}

static bool read_activation(const cJSON *config, Activation *out, Error *err)
{
    static const struct {
        const char *name;
        Activation activation;
    } known[] = {
        {"Identity", ACTIVATION_NONE},   {"Tanh", ACTIVATION_TANH}, {"ReLU", ACTIVATION_RELU},
        {"Sigmoid", ACTIVATION_SIGMOID}, {"GELU", ACTIVATION_GELU}, {"SiLU", ACTIVATION_SILU},
    };
    const char *name = "torch.nn.Tanh";
    if (!json_read_string(json_get(config, "activation_function"), &name, err))
        return false;
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (is_class(name, "torch.", known[i].name)) {
            *out = known[i].activation;
            return true;
        }
    }
    return error_set(err, ERR_UNSUPPORTED, "the activation '%.100s' is not supported", name);
}

static bool read_dense(Modules *modules, const char *folder, const cJSON *config)
{
    Transformer *model = modules->model;
    Readout *readout = &model->encoder.readout;
    Error *err = modules->err;
    LinearPart part = {.module = "linear", .columns = readout->width};
    bool has_bias = true;
    Activation activation = ACTIVATION_NONE;
    WeightFiles files;
    DenseLayer *layer = add_layer(modules, config);
    if (!layer || !config_size(config, "out_features", &part.columns, err) ||
        !config_flag(config, "bias", &has_bias, err) ||
        !config_refuse_flag(config, "use_residual", err) ||
        !read_activation(config, &activation, err) || !weight_files_open(folder, "", &files, err))
        return false;

    WeightReader reader = {.files = &files,
                           .family = model->family,
                           .architecture = &model->architecture,
                           .packer = *modules->packer,
                           .err = err};
    reader.packer.arena = &model->weights;
    reader.packer.int8 = false;
    layer->linear = reader_linear(&reader, &part, 1, readout->width, has_bias);
    layer->linear.activation = activation;
    readout->width = part.columns;
    const bool ok = mapped_files_check(files.files, err) && !reader.failed;
    weight_files_close(&files);
    return ok;
}

static bool read_normalize(Modules *modules, const char *folder, const cJSON *config)
{
    (void)folder;
    DenseLayer *layer = add_layer(modules, config);
    if (layer)
        layer->to_unit_length = true;
    return layer;
}

typedef struct {
    const char *name;
    size_t first_place; /* in the list */
    size_t last_place;
    bool needs_config;
    bool (*read)(Modules *modules, const char *folder, const cJSON *config);
} ModuleKind;

static const ModuleKind module_kinds[] = {
    {"Transformer", 0, 0, false, NULL},
    {"Pooling", 1, 1, true, read_pooling},
    {"Dense", 2, SIZE_MAX, true, read_dense},
    {"Normalize", 2, SIZE_MAX, false, read_normalize},
};

static const ModuleKind *find_kind(const char *type, size_t place)
{
    for (size_t i = 0; i < COUNT_OF(module_kinds); i++) {
        const ModuleKind *kind = &module_kinds[i];
        if (is_class(type, "sentence_transformers.", kind->name) && place >= kind->first_place &&
            place <= kind->last_place)
            return kind;
    }
    return NULL;
}

static bool read_module(Modules *modules, const char *folder, const cJSON *entry, size_t place)
{
    Error *err = modules->err;
    const char *type = "";
    const char *path = "";
    if (!json_read_string(json_get(entry, "type"), &type, err) ||
        !json_read_string(json_get(entry, "path"), &path, err))
        return false;
    const ModuleKind *kind = find_kind(type, place);
    if (!kind || (place > 0 && !modules->model))
        return error_set(err, ERR_UNSUPPORTED,
                         "module %zu, '%.100s', is not supported; an embedding model may have a "
                         "Transformer, a Pooling, and then Dense and Normalize",
                         place, type);
    if (strchr(path, '/') || *path == '.' || (*path == '\0') != (place == 0))
        return error_set(err, ERR_UNSUPPORTED,
                         "the path '%.100s' is not supported; the Transformer lies beside "
                         "modules.json, and each other module in a folder there",
                         path);
    if (!kind->read)
        return true;

    const Path own_folder = path_join(folder, path);
    const Path file = path_join(own_folder.text, "config.json");
    const bool has_config = kind->needs_config || path_is_file(file.text);
    cJSON *config = has_config ? json_read_python_file(file.text, err) : NULL;
    const bool ok = (config || !has_config) && kind->read(modules, own_folder.text, config);
    cJSON_Delete(config);
    return ok || error_prefix(err, "%.100s", path);
}

/* Without the list, a folder that was copied in part would pool in another way than its own. */
static bool check_has_no_modules(const char *folder, Error *err)
{
    static const char *const signs[] = {"1_Pooling/config.json", "sentence_bert_config.json",
                                        "config_sentence_transformers.json"};
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        if (path_is_file(path_join(folder, signs[i]).text))
            return error_set(err, ERR_BAD_MODEL,
                             "the folder has %s but no modules.json; copy all of the model",
                             signs[i]);
    }
    return true;
}

static bool read_modules(Modules *modules, const char *folder)
{
    const Path path = path_join(folder, "modules.json");
    if (!path_is_file(path.text))
        return !modules->model || check_has_no_modules(folder, modules->err);
    FileBytes file;
    if (!file_read(path.text, &file, modules->err))
        return false;
    cJSON *list = json_parse(file.data, file.size, modules->err);
    file_bytes_free(&file);
    bool ok = list && (cJSON_IsArray(list) ||
                       error_set(modules->err, ERR_BAD_MODEL, "it must hold a list"));
    size_t place = 0;
    for (const cJSON *entry = ok ? list->child : NULL; ok && entry; entry = entry->next)
        ok = read_module(modules, folder, entry, place++);
    cJSON_Delete(list);
    if (ok && modules->model && place < 2)
        ok = error_set(modules->err, ERR_UNSUPPORTED, "it lists no Pooling");
    return ok || error_prefix(modules->err, "modules.json");
}

bool sentence_modules_load(Transformer *model, const char *folder, const Packer *packer,
                           bool *pools_prompt, Error *err)
{
    Modules modules = {.model = model, .packer = packer, .pools_prompt = true, .err = err};
    if (!read_modules(&modules, folder))
        return false;
    if (model->encoder.readout.width == 0)
        pool_by_mean_at_least(model);
    *pools_prompt = modules.pools_prompt;
    return true;
}

bool sentence_modules_refuse(const char *folder, Error *err)
{
    return read_modules(&(Modules){.err = err}, folder);
}
