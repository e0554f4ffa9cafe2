#include <errno.h>
#include <string.h>

#include "server/cli/commands.h"
#include "server/hub/fetch.h"

bool command_pull(const Settings *settings, Arguments *arguments, Error *err)
{
    (void)settings;
    if (!arguments_check_taken(arguments, err))
        return false;
    if (arguments->word_count == 0)
        return error_set(err, ERR_INVALID, "name a model, as in: beamd pull google-t5/t5-small");
    for (size_t i = 0; i < arguments->word_count; i++) {
        HubFiles files;
        if (!hub_pull(arguments->words[i], &files, err))
            return false;
        if (puts(files.path.text) == EOF || fflush(stdout) == EOF)
            return error_set(err, ERR_SYSTEM, "cannot print the path: %s", strerror(errno));
    }
    return true;
}
