#include "tests/support/local_table.h"

#include <stdio.h>

bool local_table_open(const char *model, RunCommand *command, Error *err)
{
    Arguments arguments = {0};
    Settings settings = {0};
    const bool ok =
        arguments_parse(1, (char *[]){"--threads=1"}, (const char *[]){NULL}, &arguments, err) &&
        settings_load(&arguments, &settings, err) &&
        run_command_open(&settings, model, command, err);
    settings_free(&settings);
    arguments_free(&arguments);
    return ok;
}

bool local_table_score(const RunCommand *command, const TableOptions *options, Span file,
                       char **out, Error *err)
{
    FILE *const kept[] = {stdout, stderr};
    size_t size;
    stdout = open_memstream(out, &size);
    stderr = fopen("/dev/null", "w");
    const bool ok = score_table(command, options, file, err);
    fclose(stdout);
    fclose(stderr);
    stdout = kept[0];
    stderr = kept[1];
    return ok;
}
