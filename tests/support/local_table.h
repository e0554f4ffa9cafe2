/* What beamd run does with a CSV file, in this process. */
#pragma once

#include "server/cli/table/run_table.h"

bool local_table_open(const char *model, RunCommand *command, Error *err);

/* Gives what goes to stdout, to release with free(), and drops what goes to stderr. */
bool local_table_score(const RunCommand *command, const TableOptions *options, Span file,
                       char **out, Error *err);
