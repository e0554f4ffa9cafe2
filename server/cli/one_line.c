#include "server/cli/one_line.h"

void put_on_one_line(Span text, Buffer *out)
{
    for (size_t at = 0; at < text.size; at = char_end(text, at)) {
        const int32_t code = char_at(text, at);
        if (code < ' ' || (code >= 0x7F && code < 0xA0))
            buffer_append_text(out, " ");
        else
            buffer_append(out, text.data + at, char_end(text, at) - at);
    }
}
