/* Glossaries in CSV or TSV files, as people and spreadsheets save them. */
#pragma once

#include "engine/base/json.h"
#include "engine/text/span.h"

/* Gives {"source term": "target term"} from the first two columns, less a row of headings. The
 * bytes are UTF-8, or UTF-16 with a byte order mark. Errors name the line. */
bool glossary_file_read(Span bytes, cJSON **out, Error *err);
