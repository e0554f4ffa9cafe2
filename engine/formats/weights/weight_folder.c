#include "engine/formats/weights/weight_folder.h"

#include <string.h>

#include "engine/base/json.h"
#include "engine/base/sizes.h"
#include "engine/formats/weights/pytorch.h"
#include "engine/formats/weights/safetensors.h"

typedef struct {
    const char *file;
    const char *shard_index;
    bool (*read)(const FileBytes *file, WeightFiles *weights, Error *err);
} WeightFormat;

/* In order of preference. */
static const WeightFormat formats[] = {
    {"model.safetensors", "model.safetensors.index.json", safetensors_read},
    {"pytorch_model.bin", "pytorch_model.bin.index.json", pytorch_read},
};

static bool read_file(WeightFiles *weights, const WeightFormat *format, const char *folder,
                      const char *name, Error *err)
{
    const FileBytes *file = mapped_file_open(&weights->files, path_join(folder, name).text, err);
    if (!file)
        return false;
    return (file_refuse_lfs_pointer(file, err) && format->read(file, weights, err)) ||
           error_prefix(err, "%s", name);
}

static bool read_listed(WeightFiles *weights, const WeightFormat *format, const char *folder,
                        const cJSON *map, Error *err)
{
    if (!cJSON_IsObject(map))
        return error_set(err, ERR_BAD_MODEL, "%s has no 'weight_map'", format->shard_index);
    const cJSON *entry;
    cJSON_ArrayForEach (entry, map) {
        const char *shard = cJSON_GetStringValue(entry);
        if (!shard || strchr(shard, '/'))
            return error_set(err, ERR_BAD_MODEL, "%s must give a plain file name for '%s'",
                             format->shard_index, entry->string);
        if (weight_files_find(weights, entry->string))
            continue;
        if (!read_file(weights, format, folder, shard, err))
            return false;
        if (!weight_files_find(weights, entry->string))
            return error_set(err, ERR_BAD_MODEL, "%s lacks '%s', which %s places there", shard,
                             entry->string, format->shard_index);
    }
    return true;
}

static bool read_shards(WeightFiles *weights, const WeightFormat *format, const char *folder,
                        Error *err)
{
    cJSON *index = json_read_python_file(path_join(folder, format->shard_index).text, err);
    const bool ok =
        index && read_listed(weights, format, folder, json_get(index, "weight_map"), err);
    cJSON_Delete(index);
    return ok;
}

static bool read_folder(WeightFiles *weights, const char *folder, const char *name, Error *err)
{
    const WeightFormat named = {name, name, safetensors_read};
    if (*name)
        return path_has_suffix(name, ".json") ? read_shards(weights, &named, folder, err)
                                              : read_file(weights, &named, folder, name, err);
    for (const WeightFormat *format = formats; format < formats + COUNT_OF(formats); format++) {
        if (path_is_file(path_join(folder, format->file).text))
            return read_file(weights, format, folder, format->file, err);
        if (path_is_file(path_join(folder, format->shard_index).text))
            return read_shards(weights, format, folder, err);
    }
    return error_set(err, ERR_BAD_MODEL, "the folder has no weights, such as %s", formats[0].file);
}

bool weight_files_open(const char *folder, const char *name, WeightFiles *out, Error *err)
{
    *out = (WeightFiles){0};
    const bool ok = read_folder(out, folder, name, err);
    if (mapped_files_check(out->files, err) && ok)
        return true;
    weight_files_close(out);
    return false;
}
