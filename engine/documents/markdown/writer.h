#pragma once

#include "engine/documents/document.h"

/* A PassageWriter, for passages whose context is a MarkdownPlace. */
void markdown_write_passage(const Passage *passage, const Replacement *replacement, Buffer *out);
