#include "engine/documents/gettext/plurals.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/base/sizes.h"
#include "engine/documents/gettext/entries.h"

enum {
    LONGEST_RULE = 512, /* which also bounds recursion */
    NUMBERS_TRIED = 1000,
    OFTEN = 5, /* as msgfmt counts it */
};

#define ENDS_IN_ONE "n%10==1 && n%100!=11"
#define ENDS_IN_FEW "n%10>=2 && n%10<=4 && (n%100<10 || n%100>=20)"

static const struct {
    const char *languages;
    const char *rule;
} rules[] = {
    {" id ja jv km ko lo ms my th vi yo zh ", "nplurals=1; plural=0;"},
    {" af az bg bn ca da de el en eo es et eu fi fo fy gl gu ha he hi hu it ka kk kn lb ml mn mr "
     "nb ne nl nn no pa ps pt so sq sv sw ta te tr ur xh ",
     "nplurals=2; plural=(n != 1);"},
    {" am fa fr hy ln mg oc pt-br pt_br tl uz ", "nplurals=2; plural=(n > 1);"},
    {" is mk ", "nplurals=2; plural=(" ENDS_IN_ONE " ? 0 : 1);"},
    {" be bs hr ru sr uk ", "nplurals=3; plural=(" ENDS_IN_ONE " ? 0 : " ENDS_IN_FEW " ? 1 : 2);"},
    {" pl ", "nplurals=3; plural=(n==1 ? 0 : " ENDS_IN_FEW " ? 1 : 2);"},
    {" cs sk ", "nplurals=3; plural=(n==1 ? 0 : n>=2 && n<=4 ? 1 : 2);"},
    {" ro ", "nplurals=3; plural=(n==1 ? 0 : n==0 || (n%100>0 && n%100<20) ? 1 : 2);"},
    {" lt ",
     "nplurals=3; plural=(" ENDS_IN_ONE " ? 0 : n%10>=2 && (n%100<10 || n%100>=20) ? 1 : 2);"},
    {" lv ", "nplurals=3; plural=(" ENDS_IN_ONE " ? 0 : n!=0 ? 1 : 2);"},
    {" ga ", "nplurals=3; plural=(n==1 ? 0 : n==2 ? 1 : 2);"},
    {" sl ", "nplurals=4; plural=(n%100==1 ? 0 : n%100==2 ? 1 : n%100==3 || n%100==4 ? 2 : 3);"},
    {" ar ", "nplurals=6; plural=(n==0 ? 0 : n==1 ? 1 : n==2 ? 2 : n%100>=3 && n%100<=10 ? 3 : "
             "n%100>=11 ? 4 : 5);"},
};

static const char *find_rule(const char *language, size_t size)
{
    char word[16];
    snprintf(word, sizeof word, " %.*s ", (int)size_min(size, 8), language);
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        if (strcasestr(rules[i].languages, word))
            return rules[i].rule;
    }
    return NULL;
}

const char *plurals_of_language(const char *language)
{
    const char *rule = find_rule(language, strlen(language));
    return rule ? rule : find_rule(language, strcspn(language, "-_"));
}

/* An expression in C's syntax, with no spaces, which is evaluated as it is read. */
typedef struct {
    const char *at;
    unsigned long n;
    bool failed;
} Expression;

static const struct {
    const char *sign;
    int precedence;
} operators[] = {
    {"||", 1}, {"&&", 2}, {"==", 3}, {"!=", 3}, {"<=", 4}, {">=", 4}, {"<", 4},
    {">", 4},  {"+", 5},  {"-", 5},  {"*", 6},  {"/", 6},  {"%", 6},
};

static unsigned long apply(const char *sign, unsigned long a, unsigned long b)
{
    switch (sign[0]) {
    case '|':
        return a || b;
    case '&':
        return a && b;
    case '=':
        return a == b;
    case '!':
        return a != b;
    case '<':
        return sign[1] ? a <= b : a < b;
    case '>':
        return sign[1] ? a >= b : a > b;
    case '+':
        return a + b;
    case '-':
        return a - b;
    case '*':
        return a * b;
    default:
        return b == 0 ? 0 : sign[0] == '/' ? a / b : a % b;
    }
}

static bool take(Expression *expression, const char *sign)
{
    const bool found = strncmp(expression->at, sign, strlen(sign)) == 0;
    expression->at += found ? strlen(sign) : 0;
    return found;
}

static unsigned long read_choice(Expression *expression);

static unsigned long read_operand(Expression *expression)
{
    if (take(expression, "n"))
        return expression->n;
    if (take(expression, "!"))
        return !read_operand(expression);
    if (take(expression, "(")) {
        const unsigned long value = read_choice(expression);
        expression->failed |= !take(expression, ")");
        return value;
    }
    expression->failed |= !isdigit((unsigned char)*expression->at);
    char *end;
    const unsigned long value = strtoul(expression->at, &end, 10);
    expression->at = end;
    return value;
}

static unsigned long read_operations(Expression *expression, int least_precedence)
{
    unsigned long value = read_operand(expression);
    for (size_t i = 0; i < COUNT_OF(operators);) {
        if (operators[i].precedence < least_precedence || !take(expression, operators[i].sign)) {
            i++;
            continue;
        }
        value = apply(operators[i].sign, value,
                      read_operations(expression, operators[i].precedence + 1));
        i = 0;
    }
    return value;
}

static unsigned long read_choice(Expression *expression)
{
    const unsigned long condition = read_operations(expression, 1);
    if (!take(expression, "?"))
        return condition;
    const unsigned long chosen = read_choice(expression);
    expression->failed |= !take(expression, ":");
    const unsigned long other = read_choice(expression);
    return condition ? chosen : other;
}

/* SIZE_MAX when the expression is not one. */
static size_t form_for(const char *text, unsigned long n)
{
    Expression expression = {.at = text, .n = n};
    const unsigned long form = read_choice(&expression);
    return expression.failed || (*expression.at && *expression.at != ';') ? SIZE_MAX : form;
}

bool plurals_read(Span rule, Plurals *out)
{
    char text[LONGEST_RULE + 1] = {0};
    for (size_t at = 0, size = 0; at < rule.size && size < LONGEST_RULE; at++) {
        if (!isspace((unsigned char)rule.data[at]))
            text[size++] = rule.data[at];
    }
    const char *count = strstr(text, "nplurals="), *expression = strstr(text, "plural=");
    if (!count || !expression)
        return false;
    expression += strlen("plural=");
    out->count = strtoul(count + strlen("nplurals="), NULL, 10);
    out->singular = out->count == 1 ? 1 : form_for(expression, 1);
    size_t uses = 0;
    for (unsigned long n = 0; n <= NUMBERS_TRIED; n++) {
        const size_t form = form_for(expression, n);
        if (form >= out->count)
            return false;
        uses += form == out->singular;
    }
    out->singular_is_rare = uses < OFTEN;
    return out->count <= MAX_PLURAL_FORMS;
}
