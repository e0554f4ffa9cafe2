#include "api/http/api_keys.h"

#include <ctype.h>
#include <gnutls/crypto.h>
#include <gnutls/gnutls.h>
#include <string.h>
#include <strings.h>

#include "engine/base/memory.h"
#include "engine/base/utf8.h"
#include "engine/tensor/dtype.h"

static Bytes trimmed(const char *text, size_t size)
{
    while (size > 0 && isspace((unsigned char)text[size - 1]))
        size--;
    while (size > 0 && isspace((unsigned char)*text))
        text++, size--;
    return (Bytes){text, size};
}

static bool digest_of(Bytes key, KeyDigest *out)
{
    return gnutls_hash_fast(GNUTLS_DIG_SHA256, key.data, key.size, out->bytes) == 0;
}

static bool add_key(ApiKeys *keys, Bytes key, Error *err)
{
    return ARRAY_RESERVE(keys->digests, keys->capacity, keys->count + 1, err) &&
           (digest_of(key, &keys->digests[keys->count++]) ||
            error_set(err, ERR_SYSTEM, "GnuTLS cannot compute SHA-256"));
}

/* Keys are ASCII, so dropping its zero bytes makes a file in UTF-16 read like any other. */
static char *read_text(const char *path, Error *err)
{
    FileBytes file;
    if (!file_read(path, &file, err))
        return NULL;
    const bool is_utf16 = file.size >= 2 && (memcmp(file.data, "\xFF\xFE", 2) == 0 ||
                                             memcmp(file.data, "\xFE\xFF", 2) == 0);
    char *text = mem_alloc(file.size + 1, 1, err);
    size_t size = 0;
    for (size_t i = is_utf16 ? 2 : utf8_bom_size(file.data, file.size); text && i < file.size;
         i++) {
        if (file.data[i])
            text[size++] = file.data[i];
    }
    file_bytes_free(&file);
    return text;
}

static bool is_one_word(Bytes key)
{
    for (size_t i = 0; i < key.size; i++) {
        if (!isgraph((unsigned char)key.data[i]))
            return false;
    }
    return true;
}

static bool add_lines(ApiKeys *keys, const char *text, Error *err)
{
    const size_t before = keys->count;
    for (size_t line = 1; *text; line++) {
        const size_t size = strcspn(text, "\r\n");
        const Bytes key = trimmed(text, size);
        text += size;
        text += strncmp(text, "\r\n", 2) == 0 ? 2 : *text != '\0';
        if (key.size == 0 || key.data[0] == '#')
            continue;
        if (!is_one_word(key))
            return error_set(err, ERR_INVALID,
                             "line %zu has a space or a character that is not ASCII; put each key "
                             "on a line of its own",
                             line);
        if (!add_key(keys, key, err))
            return false;
    }
    return keys->count > before || error_set(err, ERR_INVALID, "the file holds no key");
}

bool api_keys_load(const Settings *settings, ApiKeys *keys, Error *err)
{
    for (size_t i = 0; i < settings->api_key.count; i++) {
        const char *key = settings->api_key.items[i];
        if (!add_key(keys, trimmed(key, strlen(key)), err))
            return false;
    }
    if (!settings->api_key_file)
        return true;
    char *text = read_text(settings->api_key_file, err);
    const bool ok = text && add_lines(keys, text, err);
    free(text);
    return ok || error_prefix(err, "--api-key-file");
}

void api_keys_free(ApiKeys *keys)
{
    free(keys->digests);
    *keys = (ApiKeys){0};
}

bool api_keys_hold(const ApiKeys *keys, const char *text)
{
    KeyDigest given;
    if (!text || !digest_of(trimmed(text, strlen(text)), &given))
        return false;
    bool is_known = false;
    for (size_t i = 0; i < keys->count; i++)
        is_known |= gnutls_memcmp(&given, &keys->digests[i], sizeof given) == 0;
    return is_known;
}

bool api_keys_identify(const char *credentials, uint64_t *out, Error *err)
{
    KeyDigest digest = {0};
    if (credentials && !digest_of(trimmed(credentials, strlen(credentials)), &digest))
        return error_set(err, ERR_NO_MEMORY, "out of memory");
    memcpy(out, digest.bytes, sizeof *out);
    return true;
}

bool api_keys_accept(const ApiKeys *keys, const char *scheme, const char *credentials)
{
    if (keys->count == 0)
        return true;
    const size_t size = strlen(scheme);
    return credentials && strncasecmp(credentials, scheme, size) == 0 && credentials[size] == ' ' &&
           api_keys_hold(keys, credentials + size);
}
