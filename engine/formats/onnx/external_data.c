#include "engine/formats/onnx/external_data.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* With its last slash, or "." for a bare name. */
static Path folder_of(const char *path)
{
    Path folder = {"."};
    if (path_basename(path) != path)
        snprintf(folder.text, sizeof folder.text, "%.*s", (int)(path_basename(path) - path), path);
    return folder;
}

static bool lies_in(const char *real_path, const char *folder)
{
    Path real;
    if (!realpath(folder, real.text))
        return false;
    const size_t size = strlen(real.text);
    return strncmp(real_path, real.text, size) == 0 && (size == 1 || real_path[size] == '/');
}

/* A model in the Hugging Face cache, CACHE/models--NAME/snapshots/COMMIT, is made of links into
 * CACHE/models--NAME/blobs, and through those into CACHE/blobs. */
static bool lies_in_hub_blobs(const char *real_path, const char *model_folder)
{
    Path folder;
    if (!realpath(model_folder, folder.text))
        return false;
    for (char *slash; (slash = strrchr(folder.text, '/'));) {
        const bool is_snapshots = strcmp(slash, "/snapshots") == 0;
        *slash = '\0';
        if (is_snapshots && strncmp(path_basename(folder.text), "models--", 8) == 0)
            return lies_in(real_path, path_join(folder.text, "blobs").text) ||
                   lies_in(real_path, path_join(folder.text, "../blobs").text);
    }
    return false;
}

bool onnx_locate_external(const char *model, const char *location, Path *out, Error *err)
{
    const Path folder = folder_of(model);
    const bool climbs = location[0] == '/' || strstr(path_join("", location).text, "/../");
    if (!climbs && !realpath(path_join(folder.text, location).text, out->text))
        return error_set(err, ERR_BAD_MODEL, "cannot open the external data '%s': %s", location,
                         strerror(errno));
    Path real_model;
    if (climbs || !realpath(model, real_model.text) ||
        !(lies_in(out->text, folder.text) || lies_in(out->text, folder_of(real_model.text).text) ||
          lies_in_hub_blobs(out->text, folder.text)))
        return error_set(err, ERR_BAD_MODEL, "the external data '%s' is outside the model's folder",
                         location);
    return true;
}
