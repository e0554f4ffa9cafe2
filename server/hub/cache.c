#include "server/hub/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/base/buffer.h"
#include "engine/base/sizes.h"

enum {
    LOCK_POLL_MICROSECONDS = 100000
};

const char *hub_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

const char *hub_variable_or(const char *name, const char *older_name)
{
    return hub_variable(hub_variable(name) ? name : older_name);
}

bool hub_is_true(const char *value)
{
    static const char *const truths[] = {"1", "true", "yes", "on"};
    for (size_t i = 0; value && i < COUNT_OF(truths); i++) {
        if (strcasecmp(value, truths[i]) == 0)
            return true;
    }
    return false;
}

static Path expand_user(const char *path)
{
    const char *home = hub_variable("HOME");
    if (strncmp(path, "~/", 2) == 0)
        return path_join(home ? home : ".", path + 2);
    Path same;
    snprintf(same.text, sizeof same.text, "%s", path);
    return same;
}

static Path hub_home(void)
{
    const char *home = hub_variable("HF_HOME"), *caches = hub_variable("XDG_CACHE_HOME");
    return home ? expand_user(home)
                : path_join(expand_user(caches ? caches : "~/.cache").text, "huggingface");
}

Path hub_token_path(void)
{
    const char *path = hub_variable("HF_TOKEN_PATH");
    return path ? expand_user(path) : path_join(hub_home().text, "token");
}

bool hub_is_safe_path(const char *name)
{
    for (const char *part = name;; part++) {
        const size_t size = strcspn(part, "/");
        if (size <= 2 && strspn(part, ".") == size)
            return false;
        part += size;
        if (!*part)
            return true;
    }
}

bool hub_is_hex(const char *text, size_t digits)
{
    return strlen(text) == digits && strspn(text, "0123456789abcdef") == digits;
}

HubCache hub_cache_of(const char *repository)
{
    const char *set = hub_variable_or("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE");
    const Path root = set ? expand_user(set) : path_join(hub_home().text, "hub");

    const int owner = (int)strcspn(repository, "/");
    char name[NAME_MAX + 1];
    snprintf(name, sizeof name, "models--%.*s%s%s", owner, repository,
             repository[owner] ? "--" : "", repository[owner] ? repository + owner + 1 : "");
    return (HubCache){path_join(root.text, name),
                      path_join(path_join(root.text, ".locks").text, name)};
}

static Path entry(const HubCache *cache, const char *section, const char *name)
{
    return path_join(path_join(cache->folder.text, section).text, name);
}

Path hub_cache_snapshot(const HubCache *cache, const char *commit)
{
    return entry(cache, "snapshots", commit);
}

Path hub_cache_blob(const HubCache *cache, const char *hash)
{
    return entry(cache, "blobs", hash);
}

bool hub_cache_failed(const char *path, Error *err)
{
    return error_set(err, ERR_SYSTEM, "cannot write '%s': %s; HF_HOME can name another folder",
                     path, strerror(errno));
}

bool hub_check_cancel(const atomic_bool *cancel, Error *err)
{
    return !cancel || !*cancel || error_set(err, ERR_CANCELLED, "the download was cancelled");
}

static bool make_parents(const char *path, Error *err)
{
    char folder[PATH_MAX];
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash + 1 - path), path);
        if (mkdir(folder, 0777) != 0 && errno != EEXIST)
            return hub_cache_failed(folder, err);
    }
    return true;
}

int hub_cache_open(const char *path, Error *err)
{
    if (!make_parents(path, err))
        return -1;
    const int descriptor = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (descriptor < 0)
        hub_cache_failed(path, err);
    return descriptor;
}

bool hub_cache_read_ref(const HubCache *cache, const char *revision, char commit[COMMIT_SIZE + 1])
{
    FileBytes file = {0};
    Error unreported;
    commit[0] = '\0';
    if (file_read(entry(cache, "refs", revision).text, &file, &unreported) &&
        file.size >= COMMIT_SIZE) {
        memcpy(commit, file.data, COMMIT_SIZE);
        commit[COMMIT_SIZE] = '\0';
    }
    file_bytes_free(&file);
    return hub_is_hex(commit, COMMIT_SIZE);
}

bool hub_cache_write_ref(const HubCache *cache, const char *revision, const char *commit,
                         Error *err)
{
    char known[COMMIT_SIZE + 1], name[32];
    if (hub_cache_read_ref(cache, revision, known) && strcmp(known, commit) == 0)
        return true;
    const Path path = entry(cache, "refs", revision);
    /* Containers that share a cache may have the same process id. */
    unsigned long long unique;
    if (getentropy(&unique, sizeof unique) != 0)
        return hub_cache_failed(path.text, err);
    snprintf(name, sizeof name, ".ref-%llx", unique);
    const Path partial = path_join(cache->folder.text, name);
    const int descriptor = make_parents(path.text, err) ? hub_cache_open(partial.text, err) : -1;
    if (descriptor < 0)
        return false;
    const bool ok = (dprintf(descriptor, "%s", commit) == COMMIT_SIZE &&
                     fdatasync(descriptor) == 0 && rename(partial.text, path.text) == 0) ||
                    hub_cache_failed(path.text, err);
    close(descriptor);
    if (!ok)
        unlink(partial.text);
    return ok;
}

cJSON *hub_cache_read_tree(const HubCache *cache, const char *commit)
{
    char name[COMMIT_SIZE + sizeof ".json"];
    snprintf(name, sizeof name, "%s.json", commit);
    cJSON *tree = json_read_file(entry(cache, "trees", name).text, &(Error){0});
    if (cJSON_GetNumberValue(json_get(tree, "format_version")) == 1 &&
        cJSON_IsObject(json_get(tree, "files")))
        return tree;
    cJSON_Delete(tree);
    return NULL;
}

static Path absence_mark(const HubCache *cache, const char *commit, const char *name)
{
    return path_join(entry(cache, ".no_exist", commit).text, name);
}

bool hub_cache_mark_absent(const HubCache *cache, const char *commit, const char *name, Error *err)
{
    const int descriptor = hub_cache_open(absence_mark(cache, commit, name).text, err);
    if (descriptor >= 0)
        close(descriptor);
    /* A complete cache may be read-only. */
    return descriptor >= 0 || errno == EROFS || errno == EACCES;
}

bool hub_cache_marks_absences(const HubCache *cache, const char *commit)
{
    return path_is_folder(entry(cache, ".no_exist", commit).text);
}

bool hub_cache_is_absent(const HubCache *cache, const char *commit, const char *name)
{
    return path_is_file(absence_mark(cache, commit, name).text);
}

int hub_cache_lock(const HubCache *cache, const char *hash, const atomic_bool *cancel, Error *err)
{
    char name[NAME_MAX + 1];
    snprintf(name, sizeof name, "%s.lock", hash);
    const int descriptor = hub_cache_open(path_join(cache->locks.text, name).text, err);
    /* Where the file system has no locks, the hash check still catches a clash. */
    for (bool told = false;
         descriptor >= 0 && flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
         told = true) {
        if (!told)
            fputs("Waiting for another program that is downloading the same file\n", stderr);
        if (!hub_check_cancel(cancel, err)) {
            close(descriptor);
            return -1;
        }
        usleep(LOCK_POLL_MICROSECONDS);
    }
    return descriptor;
}

bool hub_cache_link(const HubCache *cache, const char *commit, const char *name, const char *hash,
                    Error *err)
{
    const Path link = path_join(hub_cache_snapshot(cache, commit).text, name);
    Buffer target = {0};
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/'))
        buffer_append_text(&target, "../");
    buffer_printf(&target, "../../blobs/%s", hash);

    bool ok = buffer_check(&target, err) && make_parents(link.text, err);
    if (ok && !path_is_file(link.text)) {
        unlink(link.text); /* one that leads nowhere */
        ok = symlink(target.data, link.text) == 0 || hub_cache_failed(link.text, err);
    }
    buffer_free(&target);
    return ok;
}
