#include "config/arguments.h"

#include <ctype.h>
#include <string.h>

#include "engine/base/memory.h"

static bool is_flag(const char *word)
{
    return strncmp(word, "--", 2) == 0 || strcmp(word, "-h") == 0;
}

static bool is_listed(const char *key, const char *const *keys)
{
    while (*keys && strcmp(*keys, key) != 0)
        keys++;
    return *keys != NULL;
}

static Option option_from_flag(const char *flag)
{
    const char *name = strcmp(flag, "-h") == 0 ? "help" : flag + 2;
    const size_t length = strcspn(name, "=");
    Option option = {.flag = flag, .value = name[length] ? name + length + 1 : NULL};
    for (size_t i = 0; i < length && i + 1 < sizeof option.key; i++)
        option.key[i] = (char)(name[i] == '-' ? '_' : tolower((unsigned char)name[i]));
    return option;
}

bool arguments_parse(int count, char *const *argv, const char *const *switches, Arguments *out,
                     Error *err)
{
    Arguments arguments = {.options = mem_alloc((size_t)count, sizeof(Option), err),
                           .words = mem_alloc((size_t)count, sizeof(char *), err)};
    if (!arguments.options || !arguments.words) {
        arguments_free(&arguments);
        return false;
    }
    bool only_words = false;
    for (int i = 0; i < count; i++) {
        if (only_words || !is_flag(argv[i])) {
            arguments.words[arguments.word_count++] = argv[i];
        } else if (strcmp(argv[i], "--") == 0) {
            only_words = true;
        } else {
            Option option = option_from_flag(argv[i]);
            if (!option.value && !is_listed(option.key, switches) && i + 1 < count &&
                !is_flag(argv[i + 1])) {
                option.value = argv[++i];
                option.word_slot = arguments.words + arguments.word_count;
            }
            arguments.options[arguments.option_count++] = option;
        }
    }
    *out = arguments;
    return true;
}

void arguments_free(Arguments *arguments)
{
    free(arguments->options);
    free(arguments->words);
    *arguments = (Arguments){0};
}

const Option *arguments_take(Arguments *arguments, const char *key)
{
    for (size_t i = 0; i < arguments->option_count; i++) {
        Option *option = &arguments->options[i];
        if (!option->taken && strcmp(option->key, key) == 0) {
            option->taken = true;
            return option;
        }
    }
    return NULL;
}

bool arguments_take_value(Arguments *arguments, const char *key, const char **out, Error *err)
{
    const Option *option = arguments_take(arguments, key);
    *out = option ? option->value : NULL;
    if (!option || (option->value && !arguments_take(arguments, key)))
        return true;
    return error_set(err, ERR_INVALID, "%.*s %s", (int)strcspn(option->flag, "="), option->flag,
                     option->value ? "is given twice" : "needs a value");
}

void arguments_return_value(Arguments *arguments, Option *option)
{
    if (!option->word_slot || option->word_slot < arguments->words)
        return;
    const size_t later = (size_t)(arguments->words + arguments->word_count++ - option->word_slot);
    memmove(option->word_slot + 1, option->word_slot, later * sizeof *option->word_slot);
    *option->word_slot = option->value;
    option->value = NULL;
    option->word_slot = NULL;
}

bool arguments_check_taken(const Arguments *arguments, Error *err)
{
    for (size_t i = 0; i < arguments->option_count; i++) {
        const char *flag = arguments->options[i].flag;
        if (!arguments->options[i].taken)
            return error_set(err, ERR_INVALID, "unknown option '%.*s'; --help lists the options",
                             (int)strcspn(flag, "="), flag);
    }
    return true;
}
