#include "api/openai/token_logprob.h"

#include "api/codec/json_writer.h"

void open_token_logprob(Buffer *out, Span text, float log_probability)
{
    json_put_comma(out);
    buffer_append_text(out, "{\"token\":");
    json_put_string(out, text.data, text.size);
    json_put_key(out, "logprob");
    json_put_float(out, log_probability);
    buffer_append_text(out, ",\"bytes\":[");
    for (size_t i = 0; i < text.size; i++) {
        json_put_comma(out);
        json_put_integer(out, (unsigned char)text.data[i]);
    }
    buffer_append_text(out, "]");
}
