/* Threads that split a loop between them. The caller is the team's thread 0. */
#pragma once

#include <stddef.h>

#include "engine/base/error.h"

typedef struct Team Team;

/* Does items [begin, end). `thread` is below team_size, and no two running calls share it. */
typedef void TeamWork(void *context, size_t begin, size_t end, size_t thread);

/* Starts `size - 1` helpers. They spin briefly after each loop, then sleep. */
Team *team_start(size_t size, Error *err);
void team_stop(Team *team);

/* A NULL team is the caller alone. */
size_t team_size(const Team *team);

/* Does all items, `grain` or a few times that to a call, and returns when they are done. Each
 * thread walks its own contiguous share and then helps with the others', so memory is read in long
 * runs and a thread that the system has paused holds up only the call that it is in. */
void team_run(Team *team, TeamWork *work, void *context, size_t items, size_t grain);

/* Runs on the team's thread 0 in the midst of a loop, and may use the team for other loops. It must
 * set the next deadline. */
typedef void TeamInterrupt(void *context);
void team_on_deadline(Team *team, TeamInterrupt *interrupt, void *context);

/* Has a loop interrupted once clock_seconds reaches `when`; INFINITY for never. Any thread. */
void team_set_deadline(Team *team, double when);
