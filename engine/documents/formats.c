#include "engine/documents/formats.h"

#include <stdio.h>
#include <strings.h>

#include "engine/base/sizes.h"

static const Format *const formats[] = {
    &format_text, &format_html, &format_markdown, &format_srt, &format_vtt, &format_po,
};

const Format *format_at(size_t index)
{
    return index < COUNT_OF(formats) ? formats[index] : NULL;
}

const Format *format_named(const char *name, Error *err)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (strcasecmp(name, formats[i]->name) == 0)
            return formats[i];
    }
    Buffer names = {0};
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        buffer_printf(&names, "%s%s", i > 0 ? ", " : "", formats[i]->name);
    error_format(err, ERR_INVALID, "there is no format '%.40s'; use one of: %s", name,
                 buffer_text(&names));
    buffer_free(&names);
    return NULL;
}

const Format *format_of_path(const char *path)
{
    const char *dot = strrchr(path, '.');
    char extension[32];
    if (!dot || snprintf(extension, sizeof extension, "%s ", dot) >= (int)sizeof extension)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (strcasestr(formats[i]->extensions, extension))
            return formats[i];
    }
    return NULL;
}
