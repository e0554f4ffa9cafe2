/* The commands. Each gets the settings, and the arguments that are left after its name. */
#pragma once

#include <stdbool.h>

#include "config/settings.h"

typedef bool Command(const Settings *settings, Arguments *arguments, Error *err);

Command command_serve, command_run, command_chat, command_translate, command_transcribe,
    command_inspect, command_pull, command_health;
