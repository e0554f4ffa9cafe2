#include "api/http/compression.h"

#include <strings.h>
#include <zlib.h>

#include "engine/base/sizes.h"

enum {
    STEP = 256 * 1024,
    GZIP_WRAPPER = 16, /* these two are added to zlib's window bits */
    EITHER_WRAPPER = 32,
    MEMORY_LEVEL = 8,
};

static const char *const names[] = {
    [CODING_NONE] = "identity", [CODING_GZIP] = "gzip", [CODING_DEFLATE] = "deflate"};

Coding coding_from_name(const char *name)
{
    for (size_t i = 0; name && i < COUNT_OF(names); i++) {
        if (names[i] && strcasecmp(name, names[i]) == 0)
            return (Coding)i;
    }
    return name && *name ? CODING_UNKNOWN : CODING_NONE;
}

const char *coding_name(Coding coding)
{
    return names[coding];
}

/* Gives the stream its next piece of `in`, and room at the end of `out`. */
static bool feed(z_stream *stream, const Buffer *in, Buffer *out)
{
    stream->avail_in =
        (uInt)size_min(in->size - (size_t)((char *)stream->next_in - in->data), STEP);
    stream->next_out = (Bytef *)buffer_reserve(out, STEP);
    stream->avail_out = STEP;
    return stream->next_out != NULL;
}

static bool replace(Buffer *buffer, Buffer *result, bool ok)
{
    buffer_free(ok ? buffer : result);
    if (ok)
        *buffer = *result;
    return ok;
}

bool buffer_inflate(Buffer *buffer, size_t limit, Error *err)
{
    z_stream stream = {.next_in = (Bytef *)buffer->data};
    Buffer out = {0};
    int status = inflateInit2(&stream, MAX_WBITS + EITHER_WRAPPER);
    while (status == Z_OK && out.size <= limit) {
        status = feed(&stream, buffer, &out) ? inflate(&stream, Z_NO_FLUSH) : Z_MEM_ERROR;
        buffer_resize(&out, out.size + STEP - stream.avail_out);
        /* A gzip file may have several members. */
        if (status == Z_STREAM_END && (char *)stream.next_in < buffer->data + buffer->size)
            status = inflateReset(&stream);
    }
    if (out.size > limit)
        error_format(err, ERR_TOO_LARGE,
                     "the body decompresses to more than the limit of %zu bytes (--max-body-size)",
                     limit);
    else if (status == Z_MEM_ERROR)
        error_format(err, ERR_NO_MEMORY, "out of memory while decompressing the body");
    else if (status != Z_STREAM_END)
        error_format(err, ERR_INVALID, "the body is not what its Content-Encoding says: %s",
                     stream.msg ? stream.msg : "it ends too soon");
    inflateEnd(&stream);
    return replace(buffer, &out, status == Z_STREAM_END && out.size <= limit);
}

bool buffer_deflate(Buffer *buffer, Coding coding, Error *err)
{
    z_stream stream = {.next_in = (Bytef *)buffer->data};
    Buffer out = {0};
    int status = deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED,
                              MAX_WBITS + (coding == CODING_GZIP ? GZIP_WRAPPER : 0), MEMORY_LEVEL,
                              Z_DEFAULT_STRATEGY);
    while (status == Z_OK && feed(&stream, buffer, &out)) {
        status = deflate(&stream, stream.avail_in < STEP ? Z_FINISH : Z_NO_FLUSH);
        buffer_resize(&out, out.size + STEP - stream.avail_out);
    }
    deflateEnd(&stream);
    if (status != Z_STREAM_END)
        error_format(err, ERR_NO_MEMORY, "out of memory while compressing the reply");
    return replace(buffer, &out, status == Z_STREAM_END);
}
