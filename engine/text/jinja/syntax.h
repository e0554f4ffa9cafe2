/* A parsed template. */
#pragma once

#include "engine/text/jinja/builtins.h"

typedef struct Syntax Syntax;

/* With what each keeps in `first`, `second` and `third`. "..." is a chain of them. */
typedef enum {
    SYNTAX_CONSTANT,
    SYNTAX_NAME,
    SYNTAX_LIST,    /* elements... */
    SYNTAX_DICT,    /* pairs... */
    SYNTAX_PAIR,    /* key, value; also an argument by keyword, and a macro's parameter */
    SYNTAX_CALL,    /* arguments... */
    SYNTAX_NOT,     /* operand */
    SYNTAX_AND,     /* left, right */
    SYNTAX_OR,      /* left, right */
    SYNTAX_CHOICE,  /* condition, if true, if false */
    SYNTAX_CAPTURE, /* statements..., whose output is its value */

    SYNTAX_PRINT, /* expression */
    SYNTAX_IF,    /* condition, statements..., else statements... */
    SYNTAX_FOR,   /* a SYNTAX_EACH, statements..., else statements... */
    SYNTAX_EACH,  /* target, sequence, condition */
    SYNTAX_SET,   /* target, expression; a target is a name, a list of them, or a SYNTAX_FIELD */
    SYNTAX_FIELD, /* the namespace */
    SYNTAX_MACRO, /* parameters..., statements... */
    SYNTAX_BREAK,
    SYNTAX_CONTINUE,
} SyntaxKind;

struct Syntax {
    SyntaxKind kind;
    size_t line;
    Item value;             /* a constant; or the name of a variable, field, call or macro */
    Usage usage;            /* of a call */
    const Builtin *builtin; /* NULL if there is none of that name */
    Syntax *first;
    Syntax *second;
    Syntax *third;
    Syntax *next; /* in its chain */
};
