/* Decides which of a model's files are needed. The same walk runs over the hub's listing, fetching
 * what is missing, and over the cache alone, to see whether that is enough. */
#include "server/hub.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "engine/base/sizes.h"
#include "engine/base/string_map.h"
#include "engine/base/watched_file.h"
#include "engine/models/family.h"
#include "engine/models/pipeline/pipeline.h"
#include "server/hub_cache.h"
#include "server/hub_client.h"

enum {
    LONGEST_NAME = 96,
    WARM_TIMEOUT_MS = 2000,    /* when the cache can stand in for the hub */
    UNSURE_TIMEOUT_MS = 10000, /* when it seems to, but another program filled it */
    COLD_TIMEOUT_MS = 60000,
};

typedef struct {
    char repository[2 * LONGEST_NAME + 2];
    char revision[NAME_MAX + 1];
    char file[1024]; /* empty for a checkpoint or a pipeline */
} HubId;

typedef struct {
    const HubId *id;
    HubCache cache;
    char commit[COMMIT_SIZE + 1];
    HubClient *client;     /* NULL when only the cache is used */
    const cJSON *siblings; /* the hub's listing */
    StringMap listed;
    bool guessed; /* the cache did not know whether some file exists */
    Error *err;
} Walk;

static bool is_name(const char *name, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        const bool is_mark = name[i] == '-' || name[i] == '.';
        if (is_mark ? i == 0 || i + 1 == size || name[i + 1] == name[i]
                    : !isalnum((unsigned char)name[i]) && name[i] != '_')
            return false;
    }
    return size > 0 && size <= LONGEST_NAME;
}

/* Moves the text before any of `stops` from *rest to `out`. */
static bool take_part(const char **rest, const char *stops, char *out, size_t capacity)
{
    const size_t size = strcspn(*rest, stops);
    snprintf(out, capacity, "%.*s", (int)size_min(size, capacity), *rest);
    *rest += size;
    return size < capacity && hub_is_safe_path(out);
}

static bool parse_id(const char *source, HubId *id)
{
    *id = (HubId){.revision = "main"};
    if (!take_part(&source, "@:", id->repository, sizeof id->repository))
        return false;
    if (*source == '@' && (source++, !take_part(&source, ":", id->revision, sizeof id->revision)))
        return false;
    if (*source == ':' && (source++, !take_part(&source, "", id->file, sizeof id->file)))
        return false;
    const size_t owner = strcspn(id->repository, "/");
    const char *slash = id->repository + owner;
    return is_name(id->repository, owner) && (!*slash || is_name(slash + 1, strlen(slash + 1)));
}

bool hub_is_id(const char *source)
{
    HubId id;
    return parse_id(source, &id);
}

static Path path_of(const Walk *walk, const char *name)
{
    return path_join(hub_cache_snapshot(&walk->cache, walk->commit).text, name);
}

static bool is_listed(const Walk *walk, const char *name)
{
    return string_map_get(&walk->listed, name, strlen(name)) >= 0;
}

/* Whether the model has a file that it need not have. */
static bool has(Walk *walk, const char *name)
{
    if (is_listed(walk, name) || path_is_file(path_of(walk, name).text))
        return true;
    if (walk->client)
        hub_cache_mark_absent(&walk->cache, walk->commit, name);
    else
        walk->guessed |= !hub_cache_is_absent(&walk->cache, walk->commit, name);
    return false;
}

static bool download_blob(Walk *walk, const RemoteFile *file)
{
    const Path blob = hub_cache_blob(&walk->cache, file->hash);
    if (path_is_file(blob.text))
        return true;
    char name[sizeof file->hash + 16];
    snprintf(name, sizeof name, "%s.incomplete", file->hash);
    const Path partial = hub_cache_blob(&walk->cache, name);
    const int descriptor = hub_cache_open(partial.text, walk->err);
    if (descriptor < 0)
        return false;
    const bool ok =
        hub_client_download(walk->client, file, descriptor, walk->err) &&
        (rename(partial.text, blob.text) == 0 || hub_cache_failed(blob.text, walk->err));
    close(descriptor);
    /* What filled the disk would keep every other model out. */
    if (!ok && walk->err->code == ERR_SYSTEM)
        unlink(partial.text);
    return ok;
}

static bool download(Walk *walk, const char *name)
{
    RemoteFile file = {.commit = walk->commit, .name = name};
    if (!hub_client_stat(walk->client, &file, walk->err))
        return false;
    const int lock = hub_cache_lock(&walk->cache, file.hash, walk->client->cancel, walk->err);
    if (lock < 0)
        return false;
    const bool ok = download_blob(walk, &file) &&
                    hub_cache_link(&walk->cache, walk->commit, name, file.hash, walk->err);
    close(lock);
    return ok;
}

/* Adds the model's ONNX files to the error, as other things to try. Gives false. */
static bool suggest_onnx(const Walk *walk)
{
    Buffer message = {0};
    buffer_append_text(&message, walk->err->message);
    const char *lead = "; its ONNX files are";
    const cJSON *sibling;
    cJSON_ArrayForEach (sibling, walk->siblings) {
        const char *name = cJSON_GetStringValue(json_get(sibling, "rfilename"));
        const char *dot = name ? strrchr(name, '.') : NULL;
        if (dot && strcmp(dot, ".onnx") == 0) {
            buffer_printf(&message, "%s %s:%s", lead, walk->id->repository, name);
            lead = ",";
        }
    }
    if (!message.failed)
        error_format(walk->err, walk->err->code, "%s", message.data);
    buffer_free(&message);
    return false;
}

static bool lacks(const Walk *walk, const char *what)
{
    error_format(walk->err, ERR_NOT_FOUND, "%s %s", walk->client ? "it has no" : "the cache lacks",
                 what);
    return suggest_onnx(walk);
}

static bool need(Walk *walk, const char *name)
{
    if (!hub_is_safe_path(name))
        return error_set(walk->err, ERR_BAD_MODEL, "it names a file outside itself: '%s'", name);
    if (path_is_file(path_of(walk, name).text))
        return true;
    if (!is_listed(walk, name))
        return lacks(walk, name);
    return download(walk, name) || error_prefix(walk->err, "%s", name);
}

/* Those that the model has, of a list that ends with NULL. */
static bool want(Walk *walk, const char *const *names)
{
    for (; *names; names++) {
        if (has(walk, *names) && !need(walk, *names))
            return false;
    }
    return true;
}

static cJSON *need_json(Walk *walk, const char *name)
{
    return need(walk, name) ? json_read_file(path_of(walk, name).text, walk->err) : NULL;
}

static bool need_shards(Walk *walk, const char *index_name)
{
    cJSON *index = need_json(walk, index_name);
    const cJSON *map = json_get(index, "weight_map");
    bool ok = index != NULL;
    for (const cJSON *entry = map ? map->child : NULL; ok && entry; entry = entry->next)
        ok = !cJSON_IsString(entry) || need(walk, entry->valuestring);
    cJSON_Delete(index);
    return ok;
}

static const char *choose_weights(Walk *walk)
{
    static const char *const names[] = {"model.safetensors", "model.safetensors.index.json",
                                        "pytorch_model.bin", "pytorch_model.bin.index.json"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (has(walk, names[i]))
            return names[i];
    }
    lacks(walk, "model.safetensors or pytorch_model.bin");
    return NULL;
}

static bool want_tokenizer(Walk *walk, const cJSON *config)
{
    static const char *const settings[] = {"tokenizer_config.json", "special_tokens_map.json",
                                           "added_tokens.json", "tokenizer.json", NULL};
    static const char *const vocabularies[] = {
        "spiece.model", "sentencepiece.bpe.model", "tokenizer.model", "source.spm", "target.spm",
        "vocab.json",   "target_vocab.json",       "merges.txt",      NULL};
    const char *type = cJSON_GetStringValue(json_get(config, "model_type"));
    const bool runs_sentencepiece =
        type && (strcmp(type, "marian") == 0 || strcmp(type, "m2m_100") == 0);
    return want(walk, settings) &&
           ((has(walk, "tokenizer.json") && !runs_sentencepiece) || want(walk, vocabularies));
}

/* Spares downloading the weights of a model that would then be refused. Other faults in the
 * configuration are the loader's to report. */
static bool is_supported(const Walk *walk, const cJSON *config)
{
    Architecture architecture = {0};
    return !walk->client || family_read(config, &architecture, walk->err) ||
           walk->err->code != ERR_UNSUPPORTED || suggest_onnx(walk);
}

/* The weights come last, so a snapshot that has them is whole. */
static bool need_checkpoint(Walk *walk)
{
    static const char *const generation[] = {"generation_config.json", NULL};
    cJSON *config = need_json(walk, "config.json");
    const char *weights = config ? choose_weights(walk) : NULL;
    const bool ok = weights && is_supported(walk, config) && want(walk, generation) &&
                    want_tokenizer(walk, config) &&
                    (strstr(weights, ".index.") ? need_shards : need)(walk, weights);
    cJSON_Delete(config);
    return ok;
}

/* An ONNX tensor names its external file in an entry whose key is "location". Those bytes are
 * distinctive enough to find without parsing the model. */
static bool need_external_data(Walk *walk, const char *model_name, const MappedFile *model)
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
        if (!need(walk, name.text))
            return false;
    }
    return true;
}

static bool need_network(Walk *walk, const char *name)
{
    WatchedFile *model =
        need(walk, name) ? watched_file_open(path_of(walk, name).text, walk->err) : NULL;
    const bool ok = model && need_external_data(walk, name, &model->contents);
    watched_file_close(model);
    return ok;
}

/* Faults in the document are the loader's to report. */
static bool need_named(Walk *walk, const cJSON *object, const char *key,
                       bool (*get)(Walk *, const char *))
{
    const char *name = cJSON_GetStringValue(json_get(object, key));
    return !name || get(walk, strncmp(name, "./", 2) == 0 ? name + 2 : name);
}

static bool need_pipeline(Walk *walk)
{
    cJSON *document = need_json(walk, PIPELINE_FILE);
    bool ok = document && need_named(walk, document, "tokenizer", need) &&
              need_named(walk, document, "output_tokenizer", need);
    const cJSON *steps = json_get(document, "steps"), *step;
    cJSON_ArrayForEach (step, steps)
        ok = ok && need_named(walk, step, "run", need_network) &&
             need_named(walk, step, "unroll", need_network);
    cJSON_Delete(document);
    return ok;
}

static bool need_all(Walk *walk, HubFiles *out)
{
    const bool picked = walk->id->file[0] != '\0';
    if (picked ? !need_network(walk, walk->id->file)
               : !(has(walk, PIPELINE_FILE) ? need_pipeline : need_checkpoint)(walk))
        return false;
    out->path =
        picked ? path_of(walk, walk->id->file) : hub_cache_snapshot(&walk->cache, walk->commit);
    memcpy(out->commit, walk->commit, sizeof out->commit);
    return true;
}

static bool read_listing(Walk *walk, const cJSON *record)
{
    const char *commit = cJSON_GetStringValue(json_get(record, "sha"));
    if (!commit || !hub_is_hex(commit, COMMIT_SIZE))
        return error_set(walk->err, ERR_UNAVAILABLE, "the hub's answer names no commit");
    if (hub_is_hex(walk->id->revision, COMMIT_SIZE) && strcmp(commit, walk->id->revision) != 0)
        return error_set(walk->err, ERR_NOT_FOUND, "the hub offers commit %s instead", commit);
    memcpy(walk->commit, commit, sizeof walk->commit);
    walk->siblings = json_get(record, "siblings");
    const cJSON *sibling;
    cJSON_ArrayForEach (sibling, walk->siblings) {
        const char *name = cJSON_GetStringValue(json_get(sibling, "rfilename"));
        if (name && !string_map_put(&walk->listed, name, strlen(name), 0, walk->err))
            return false;
    }
    return true;
}

static bool fetch_from_hub(Walk *walk, const atomic_bool *cancel, long timeout_ms, HubFiles *out)
{
    const HubId *id = walk->id;
    HubClient client;
    walk->client = &client;
    cJSON *record = hub_client_open(&client, id->repository, cancel, walk->err)
                        ? hub_client_describe(&client, id->revision, timeout_ms, walk->err)
                        : NULL;
    const bool ok = record && read_listing(walk, record) && need_all(walk, out);
    /* Only now, so that a broken update leaves the revision at a whole snapshot. */
    if (ok && strcmp(id->revision, walk->commit) != 0)
        hub_cache_write_ref(&walk->cache, id->revision, walk->commit);
    string_map_free(&walk->listed);
    cJSON_Delete(record);
    hub_client_close(&client);
    walk->client = NULL;
    return ok;
}

static bool is_offline(void)
{
    static const char *const truths[] = {"1", "true", "yes", "on"};
    const char *value = hub_variable_or("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE");
    for (size_t i = 0; value && i < COUNT_OF(truths); i++) {
        if (strcasecmp(value, truths[i]) == 0)
            return true;
    }
    return false;
}

bool hub_fetch(const char *source, const atomic_bool *cancel, HubFiles *out, Error *err)
{
    HubId id;
    if (!parse_id(source, &id))
        return error_set(err, ERR_INVALID, "'%s' is not a hub id such as google-t5/t5-small",
                         source);

    Walk cached = {&id, hub_cache_of(id.repository), .err = err};
    const bool pinned = hub_is_hex(id.revision, COMMIT_SIZE);
    if (pinned)
        memcpy(cached.commit, id.revision, sizeof cached.commit);
    const bool warm = (pinned || hub_cache_read_ref(&cached.cache, id.revision, cached.commit) ||
                       lacks(&cached, "this model")) &&
                      need_all(&cached, out);
    if (is_offline())
        return warm || error_prefix(err, "%s: HF_HUB_OFFLINE is set", source);
    if (warm && pinned && !cached.guessed)
        return true;

    Walk online = {&id, cached.cache, .err = err};
    const long timeout_ms = !warm            ? COLD_TIMEOUT_MS
                            : cached.guessed ? UNSURE_TIMEOUT_MS
                                             : WARM_TIMEOUT_MS;
    if (fetch_from_hub(&online, cancel, timeout_ms, out))
        return true;
    const bool known_partial = strcmp(online.commit, cached.commit) == 0;
    if (!warm || known_partial || err->code == ERR_CANCELLED)
        return error_prefix(err, "%s", source);
    fprintf(stderr, "Using the cached copy of %s: %s\n", source, err->message);
    return true;
}
