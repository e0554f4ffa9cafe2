/* Feeds a transformer that is only an encoder with ragged batches of texts. */
#pragma once

#include "engine/models/decoder.h"

extern const Decoder text_decoder;

/* The most memory that one text takes as it is read. */
size_t text_work_bytes(const Work *work);
