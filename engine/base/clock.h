#pragma once

/* Seconds on a clock that never goes back. */
double clock_seconds(void);
