/* Where to cut a wording that could not be translated whole. Each gives the end of the part that
 * starts at `first`, which is the wording's count for the last one. */
#pragma once

#include "engine/jobs/translate/wording/wording.h"

typedef size_t Cut(Wording wording, size_t first);

/* In two, at a clause's end near the middle or, in a long clause, between two words. */
Cut cut_in_clauses;

/* In parts of about a clause or two, or at least in two, even where no clause ends. */
Cut cut_to_size;

/* Before each argument but the first. */
Cut cut_at_arguments;

/* Before and after each protected span. */
Cut cut_around_spans;
