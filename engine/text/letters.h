/* Letters, of any script and case. */
#pragma once

#include <utf8proc.h>

#include "engine/text/span.h"

static inline bool char_is_letter(int32_t code)
{
    const utf8proc_category_t category = utf8proc_category(code);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO;
}
