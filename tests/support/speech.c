#include "tests/support/speech.h"

#include <string.h>

#define PART "--next\r\nContent-Disposition: form-data; name="

int16_t buzz_at(int64_t at)
{
    const int64_t wave = (at * at / 997 + at * 37) % 2003 - 1001;
    return (int16_t)(wave * (at / 800 % 5) * (1 + at / 160000));
}

Buffer buzz_wav(size_t count)
{
    const uint32_t size = 2 * (uint32_t)count, file_size = 36 + size;
    const uint32_t format[] = {16, 1 | 1 << 16, 16000, 32000, 2 | 16 << 16};
    Buffer wav = {0};
    buffer_append_text(&wav, "RIFF");
    buffer_append(&wav, &file_size, sizeof file_size);
    buffer_append_text(&wav, "WAVEfmt ");
    buffer_append(&wav, format, sizeof format);
    buffer_append_text(&wav, "data");
    buffer_append(&wav, &size, sizeof size);
    for (size_t at = 0; at < count; at++)
        buffer_append(&wav, &(int16_t){buzz_at((int64_t)at)}, sizeof(int16_t));
    return wav;
}

Buffer form_of(const Buffer *file, const char *const *fields)
{
    Buffer form = {0};
    if (file) {
        buffer_append_text(&form, PART "\"file\"; filename=\"a\"\r\n\r\n");
        buffer_append(&form, file->data, file->size);
        buffer_append_text(&form, "\r\n");
    }
    for (; *fields; fields++) {
        const int name_size = (int)strcspn(*fields, "=");
        buffer_printf(&form, PART "\"%.*s\"\r\n\r\n%s\r\n", name_size, *fields,
                      *fields + name_size + 1);
    }
    buffer_append_text(&form, "--next--\r\n");
    return form;
}
