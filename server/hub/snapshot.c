#include "server/hub/snapshot.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "engine/base/mapped_file.h"
#include "engine/base/sizes.h"
#include "engine/models/families/family_table.h"
#include "engine/models/model.h"
#include "engine/models/pipeline/pipeline.h"

static Path path_of(const Snapshot *snapshot, const char *name)
{
    return path_join(hub_cache_snapshot(&snapshot->cache, snapshot->commit).text, name);
}

static bool is_listed(const Snapshot *snapshot, const char *name)
{
    return string_map_get(&snapshot->listed, name, strlen(name)) >= 0;
}

static bool is_cached(const Snapshot *snapshot, const char *name)
{
    return path_is_file(path_of(snapshot, name).text);
}

/* Whether the model has a file that it need not have. */
static bool has(Snapshot *snapshot, const char *name)
{
    if (is_listed(snapshot, name) || is_cached(snapshot, name))
        return true;
    if (snapshot->client)
        hub_cache_mark_absent(&snapshot->cache, snapshot->commit, name, &(Error){0});
    else if (!snapshot->listing)
        snapshot->guessed |= !hub_cache_is_absent(&snapshot->cache, snapshot->commit, name);
    return false;
}

static bool download_blob(Snapshot *snapshot, const RemoteFile *file)
{
    const Path blob = hub_cache_blob(&snapshot->cache, file->hash);
    if (path_is_file(blob.text))
        return true;
    char name[sizeof file->hash + 16];
    snprintf(name, sizeof name, "%s.incomplete", file->hash);
    const Path partial = hub_cache_blob(&snapshot->cache, name);
    const int descriptor = hub_cache_open(partial.text, snapshot->err);
    if (descriptor < 0)
        return false;
    const bool ok =
        hub_client_download(snapshot->client, file, descriptor, snapshot->err) &&
        (rename(partial.text, blob.text) == 0 || hub_cache_failed(blob.text, snapshot->err));
    close(descriptor);
    /* What filled the disk would keep every other model out. */
    if (!ok && snapshot->err->code == ERR_SYSTEM)
        unlink(partial.text);
    return ok;
}

/* Brings a file's contents into the cache, where they do not yet count as part of the snapshot. */
static bool download(Snapshot *snapshot, RemoteFile *file)
{
    const int lock =
        hub_client_stat(snapshot->client, file, snapshot->err)
            ? hub_cache_lock(&snapshot->cache, file->hash, snapshot->client->cancel, snapshot->err)
            : -1;
    const bool ok = lock >= 0 && download_blob(snapshot, file);
    if (lock >= 0)
        close(lock);
    return ok || error_prefix(snapshot->err, "%s", file->name);
}

static bool add_to_snapshot(const Snapshot *snapshot, const RemoteFile *file)
{
    return hub_cache_link(&snapshot->cache, snapshot->commit, file->name, file->hash,
                          snapshot->err);
}

/* Adds the model's ONNX files to the error, as other things to try. Gives false. */
static bool suggest_onnx(const Snapshot *snapshot)
{
    Buffer message = {0};
    buffer_append_text(&message, snapshot->err->message);
    const char *lead = "; its ONNX files are";
    const cJSON *sibling;
    cJSON_ArrayForEach (sibling, snapshot->siblings) {
        const char *name = cJSON_GetStringValue(json_get(sibling, "rfilename"));
        const char *dot = name ? strrchr(name, '.') : NULL;
        if (dot && strcmp(dot, ".onnx") == 0) {
            buffer_printf(&message, "%s %s:%s", lead, snapshot->repository, name);
            lead = ",";
        }
    }
    if (!message.failed)
        error_format(snapshot->err, snapshot->err->code, "%s", message.data);
    buffer_free(&message);
    return false;
}

static bool lacks(const Snapshot *snapshot, const char *what)
{
    error_format(
        snapshot->err, ERR_NOT_FOUND,
        snapshot->client ? "it has no %s" : "the cache lacks %s, so its copy is incomplete", what);
    return suggest_onnx(snapshot);
}

static bool check_obtainable(const Snapshot *snapshot, const char *name)
{
    if (!hub_is_safe_path(name))
        return error_set(snapshot->err, ERR_BAD_MODEL, "it names a file outside itself: '%s'",
                         name);
    return is_cached(snapshot, name) || (snapshot->client && is_listed(snapshot, name)) ||
           lacks(snapshot, name);
}

static bool need(Snapshot *snapshot, const char *name)
{
    RemoteFile file = {.commit = snapshot->commit, .name = name};
    return check_obtainable(snapshot, name) &&
           (is_cached(snapshot, name) ||
            (download(snapshot, &file) && add_to_snapshot(snapshot, &file)));
}

/* For a file without which the model still loads, but gives other answers. transformers asks for
 * each such file, so where absences were recorded and this one was not, nobody has looked. */
static bool want_settings(Snapshot *snapshot, const char *name)
{
    if (has(snapshot, name))
        return need(snapshot, name);
    if (snapshot->client)
        return hub_cache_mark_absent(&snapshot->cache, snapshot->commit, name, snapshot->err);
    if (snapshot->listing || hub_cache_is_absent(&snapshot->cache, snapshot->commit, name))
        return true;
    if (!snapshot->doubted)
        snapshot->doubted = name;
    return !hub_cache_marks_absences(&snapshot->cache, snapshot->commit) || lacks(snapshot, name);
}

/* Those that the model has, of a list that ends with NULL. */
static bool want(Snapshot *snapshot, const char *const *names)
{
    for (; *names; names++) {
        if (has(snapshot, *names) && !need(snapshot, *names))
            return false;
    }
    return true;
}

static cJSON *need_json(Snapshot *snapshot, const char *name)
{
    return need(snapshot, name) ? json_read_python_file(path_of(snapshot, name).text, snapshot->err)
                                : NULL;
}

/* The loader prefers an index to weights of an older format, so it joins the snapshot last. */
static bool need_shards(Snapshot *snapshot, const char *index_name)
{
    RemoteFile file = {.commit = snapshot->commit, .name = index_name};
    const bool is_new = !is_cached(snapshot, index_name);
    if (!check_obtainable(snapshot, index_name) || (is_new && !download(snapshot, &file)))
        return false;
    const Path path =
        is_new ? hub_cache_blob(&snapshot->cache, file.hash) : path_of(snapshot, index_name);
    cJSON *index = json_read_python_file(path.text, snapshot->err);
    const cJSON *map = json_get(index, "weight_map"), *entry;
    bool ok = index || error_prefix(snapshot->err, "%s", index_name);
    cJSON_ArrayForEach (entry, map)
        ok = ok && (!cJSON_IsString(entry) || check_obtainable(snapshot, entry->valuestring));
    cJSON_ArrayForEach (entry, map)
        ok = ok && (!cJSON_IsString(entry) || need(snapshot, entry->valuestring));
    cJSON_Delete(index);
    return ok && (!is_new || add_to_snapshot(snapshot, &file));
}

/* Without the hub, any format that the cache has will do. */
static const char *choose_weights(Snapshot *snapshot, const cJSON *config)
{
    static const char *const names[] = {"model.safetensors", "model.safetensors.index.json",
                                        "pytorch_model.bin", "pytorch_model.bin.index.json"};
    const char *named = cJSON_GetStringValue(json_get(config, "transformers_weights"));
    if (named)
        return named;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (has(snapshot, names[i]) && (snapshot->client || is_cached(snapshot, names[i])))
            return names[i];
    }
    lacks(snapshot, "model.safetensors or pytorch_model.bin");
    return NULL;
}

static bool want_tokenizer(Snapshot *snapshot, const cJSON *config)
{
    static const char *const settings[] = {"special_tokens_map.json", "added_tokens.json",
                                           "tokenizer.json", "chat_template.jinja", NULL};
    static const char *const vocabularies[] = {
        "spiece.model", "sentencepiece.bpe.model", "tokenizer.model", "source.spm", "target.spm",
        "vocab.json",   "target_vocab.json",       "merges.txt",      "vocab.txt",  NULL};
    const char *type = cJSON_GetStringValue(json_get(config, "model_type"));
    const bool runs_sentencepiece =
        type && (strcmp(type, "marian") == 0 || strcmp(type, "m2m_100") == 0);
    return want_settings(snapshot, "tokenizer_config.json") && want(snapshot, settings) &&
           ((has(snapshot, "tokenizer.json") && !runs_sentencepiece) ||
            want(snapshot, vocabularies));
}

/* A sentence-transformers module keeps its settings, and any weights, in a folder of its own. */
static bool want_module(Snapshot *snapshot, const char *folder)
{
    if (!folder || !*folder)
        return true;
    const Path settings = path_join(folder, "config.json");
    if (!hub_is_safe_path(settings.text))
        return check_obtainable(snapshot, settings.text);
    const Path newer = path_join(folder, "model.safetensors");
    const Path older = path_join(folder, "pytorch_model.bin");
    const char *weights = has(snapshot, newer.text) ? newer.text : older.text;
    return want(snapshot, (const char *const[]){settings.text, weights, NULL});
}

/* Without modules.json an encoder would still embed, but in another way. */
static bool want_sentence_modules(Snapshot *snapshot, const cJSON *config)
{
    static const char *const settings[] = {"sentence_bert_config.json",
                                           "config_sentence_transformers.json", NULL};
    const cJSON *architectures = json_get(config, "architectures");
    const char *architecture = cJSON_GetStringValue(cJSON_GetArrayItem(architectures, 0));
    const bool embeds = !architecture || !strstr(architecture, "Classification");
    if (embeds && !want_settings(snapshot, "modules.json"))
        return false;
    if (!has(snapshot, "modules.json"))
        return true;
    FileBytes file;
    if (!need(snapshot, "modules.json") || !want(snapshot, settings) ||
        !file_read(path_of(snapshot, "modules.json").text, &file, snapshot->err))
        return false;
    cJSON *modules = json_parse(file.data, file.size, snapshot->err);
    file_bytes_free(&file);
    if (!modules)
        return error_prefix(snapshot->err, "modules.json");
    bool ok = true;
    for (const cJSON *module = modules->child; ok && module; module = module->next)
        ok = want_module(snapshot, cJSON_GetStringValue(json_get(module, "path")));
    cJSON_Delete(modules);
    return ok;
}

/* Those that say how to search, or how to pool. */
static bool want_task_settings(Snapshot *snapshot, const cJSON *config)
{
    const Family *family = family_named(config, &(Error){0});
    return family && !family->decoder ? want_sentence_modules(snapshot, config)
                                      : want_settings(snapshot, "generation_config.json");
}

static bool check_family(const Snapshot *snapshot, const cJSON *config)
{
    Architecture architecture = {0};
    return !snapshot->checks_early || family_read(config, &architecture, snapshot->err) ||
           suggest_onnx(snapshot);
}

static bool check_small_files(const Snapshot *snapshot)
{
    const Path folder = hub_cache_snapshot(&snapshot->cache, snapshot->commit);
    return !snapshot->checks_early || model_check(folder.text, snapshot->err);
}

/* The weights come last, which spares downloading those of a model that would then be refused. */
static bool need_checkpoint(Snapshot *snapshot)
{
    cJSON *config = need_json(snapshot, "config.json");
    const char *weights = config ? choose_weights(snapshot, config) : NULL;
    const bool ok =
        weights && check_family(snapshot, config) && want_task_settings(snapshot, config) &&
        want_tokenizer(snapshot, config) && check_small_files(snapshot) &&
        (path_has_suffix(weights, ".index.json") ? need_shards : need)(snapshot, weights);
    cJSON_Delete(config);
    return ok;
}

/* An ONNX tensor names its external file in an entry whose key is "location". Those bytes are
 * distinctive enough to find without parsing the model. */
static bool need_external_data(Snapshot *snapshot, const char *model_name, const FileBytes *model)
{
    static const char key[] = "\x0A\x08location\x12";
    const int folder_size = (int)(path_basename(model_name) - model_name);
    const char *at = model->data, *end = model->data + model->size;
    while ((at = memmem(at, (size_t)(end - at), key, strlen(key)))) {
        at += strlen(key);
        if (end - at < 2)
            break;
        int size = (unsigned char)*at++;
        if (size >= 0x80)
            size = (size & 0x7F) | (unsigned char)*at++ << 7;
        if (size > end - at)
            break;
        const int dot = size > 2 && memcmp(at, "./", 2) == 0 ? 2 : 0;
        Path name;
        snprintf(name.text, sizeof name.text, "%.*s%.*s", folder_size, model_name, size - dot,
                 at + dot);
        if (!need(snapshot, name.text))
            return false;
    }
    return true;
}

static bool need_network(Snapshot *snapshot, const char *name)
{
    MappedFile *files = NULL;
    const FileBytes *model =
        need(snapshot, name) ? mapped_file_open(&files, path_of(snapshot, name).text, snapshot->err)
                             : NULL;
    const bool ok = model && need_external_data(snapshot, name, model);
    mapped_files_close(files);
    return ok;
}

static bool need_tokenizer_file(Snapshot *snapshot, const char *name)
{
    if (!need(snapshot, name))
        return false;
    if (!snapshot->checks_early)
        return true;
    Tokenizer *tokenizer = tokenizer_open_file(path_of(snapshot, name).text, snapshot->err);
    const bool ok = tokenizer || error_prefix(snapshot->err, "%s", name);
    tokenizer_close(tokenizer);
    return ok;
}

/* Faults in the document are the loader's to report. */
static bool need_named(Snapshot *snapshot, const cJSON *object, const char *key,
                       bool (*get)(Snapshot *, const char *))
{
    const char *name = cJSON_GetStringValue(json_get(object, key));
    return !name || get(snapshot, strncmp(name, "./", 2) == 0 ? name + 2 : name);
}

static bool need_pipeline(Snapshot *snapshot)
{
    cJSON *document = need_json(snapshot, PIPELINE_FILE);
    bool ok = document && need_named(snapshot, document, "tokenizer", need_tokenizer_file) &&
              need_named(snapshot, document, "output_tokenizer", need_tokenizer_file);
    const cJSON *steps = json_get(document, "steps"), *step;
    cJSON_ArrayForEach (step, steps)
        ok = ok && need_named(snapshot, step, "run", need_network) &&
             need_named(snapshot, step, "unroll", need_network);
    cJSON_Delete(document);
    return ok;
}

bool snapshot_complete(Snapshot *snapshot, Path *out)
{
    const bool picked = snapshot->file[0] != '\0';
    if (picked ? !need_network(snapshot, snapshot->file)
               : !(has(snapshot, PIPELINE_FILE) ? need_pipeline : need_checkpoint)(snapshot))
        return false;
    *out = picked ? path_of(snapshot, snapshot->file)
                  : hub_cache_snapshot(&snapshot->cache, snapshot->commit);
    return true;
}

static bool list(Snapshot *snapshot, const char *name)
{
    return !name || string_map_put(&snapshot->listed, name, strlen(name), 0, snapshot->err);
}

bool snapshot_list_remote(Snapshot *snapshot, cJSON *record)
{
    snapshot->listing = record;
    snapshot->siblings = json_get(record, "siblings");
    const cJSON *sibling;
    cJSON_ArrayForEach (sibling, snapshot->siblings) {
        if (!list(snapshot, cJSON_GetStringValue(json_get(sibling, "rfilename"))))
            return false;
    }
    return true;
}

bool snapshot_list_cached(Snapshot *snapshot)
{
    snapshot->listing = hub_cache_read_tree(&snapshot->cache, snapshot->commit);
    const cJSON *files = json_get(snapshot->listing, "files"), *file;
    cJSON_ArrayForEach (file, files) {
        if (!list(snapshot, file->string))
            return false;
    }
    return true;
}

void snapshot_free(Snapshot *snapshot)
{
    string_map_free(&snapshot->listed);
    cJSON_Delete(snapshot->listing);
}
