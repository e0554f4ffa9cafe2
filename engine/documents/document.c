#include "engine/documents/document.h"

#include "engine/base/memory.h"

bool document_add(Document *document, Passage passage, Error *err)
{
    passage.pieces =
        arena_copy(&document->arena, passage.pieces, passage.count * sizeof *passage.pieces, err);
    if (!passage.pieces ||
        !ARRAY_RESERVE(document->passages, document->capacity, document->count + 1, err))
        return false;
    document->passages[document->count++] = passage;
    return true;
}

bool document_splice(const Document *document, const Replacement *replacements,
                     PassageWriter *write_passage, Buffer *out, Error *err)
{
    const Span source = document->source;
    size_t done = 0;
    for (size_t i = 0; i < document->count; i++) {
        const Passage *passage = &document->passages[i];
        if (!replacements[i].pieces)
            continue;
        buffer_append(out, source.data + done, passage->start - done);
        write_passage(passage, &replacements[i], out);
        done = passage->end;
    }
    buffer_append(out, source.data + done, source.size - done);
    return buffer_check(out, err);
}

void document_free(Document *document)
{
    free(document->passages);
    arena_free(&document->arena);
}
