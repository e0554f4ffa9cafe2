/* What a request may hold, and whether it may start. */
#pragma once

#include "api/http/api.h"

/* Fails with ERR_BUSY when a job for `model`, which may be NULL, would find the queue full. It also
 * brings the default limits on memory in line with the models that are loaded now. */
bool limits_admit(Api *api, const Model *model, Error *err);

/* Makes room for `size` more bytes of a body, unless others' answers could need it. */
bool limits_reserve_body(size_t limit, Buffer *body, Meter *meter, size_t size, Error *err);

/* Ends what mem_use_meter began. Passes on `ok`, and explains a failure that the limit caused. */
bool limits_stop_metering(const Meter *meter, bool ok, Error *err);
