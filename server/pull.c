#include "server/commands.h"
#include "server/hub.h"

bool command_pull(const Settings *settings, Arguments *arguments, Error *err)
{
    (void)settings;
    if (!arguments_check_taken(arguments, err))
        return false;
    if (arguments->word_count == 0)
        return error_set(err, ERR_INVALID, "name a model, as in: beamd pull google-t5/t5-small");
    for (size_t i = 0; i < arguments->word_count; i++) {
        const char *id = arguments->words[i];
        HubFiles files;
        if (!hub_is_id(id))
            return error_set(err, ERR_INVALID, "'%s' is not a hub id: ORG/NAME[@REVISION][:FILE]",
                             id);
        if (!hub_fetch(id, NULL, &files, err))
            return false;
        puts(files.path.text);
    }
    return true;
}
