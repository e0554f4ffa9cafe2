#pragma once

#include "server/cli/run.h"
#include "server/cli/table/table_fields.h"

TableOptions take_table_options(Arguments *arguments);

/* Whether stdin is no terminal, and has a first byte. */
bool stdin_has_table(void);

/* Gives one row of CSV on stdout for each in the file. A row that fails is reported on stderr and
 * comes out blank; the others still run, and the result is false. */
bool score_table(const RunCommand *command, const TableOptions *options, Span bytes, Error *err);

/* The same for the file on stdin. */
bool run_table(const RunCommand *command, const TableOptions *options, Error *err);
