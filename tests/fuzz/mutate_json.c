#include <string.h>

#include "engine/base/json.h"
#include "tests/fuzz/mutate.h"

typedef struct {
    cJSON *parent;
    cJSON *item;
    size_t seen;
} Choice;

static cJSON *spares[1024];

/* Chooses evenly among all that lies under `parent`. */
static void choose(cJSON *parent, Random *random, Choice *choice)
{
    for (cJSON *item = parent->child; item; item = item->next) {
        if (random_below(random, ++choice->seen) == 0)
            *choice = (Choice){parent, item, choice->seen};
        choose(item, random, choice);
    }
}

static cJSON *changed_value(const cJSON *item, const cJSON *spare, Random *random)
{
    static const double scales[] = {1, 1, 1, 1, 1, 0.125, 1e-40, 1e280};
    if (random_below(random, 4) == 0)
        return cJSON_Duplicate(spare, true);
    if (cJSON_IsBool(item))
        return cJSON_CreateBool(cJSON_IsFalse(item));
    if (cJSON_IsString(item)) {
        char text[256] = {0};
        strncpy(text, item->valuestring, sizeof text - 1);
        text[LLVMFuzzerMutate((uint8_t *)text, strlen(text), sizeof text - 1)] = '\0';
        return cJSON_CreateString(text);
    }
    return cJSON_CreateNumber((double)edgy_integer(random) *
                              scales[random_below(random, COUNT_OF(scales))]);
}

static void change(cJSON *root, Random *random)
{
    Choice choice = {0};
    choose(root, random, &choice);
    if (!choice.item)
        return;
    cJSON **spare = &spares[random_below(random, COUNT_OF(spares))];
    cJSON *graft = *spare ? *spare : cJSON_Duplicate(choice.item, true);
    *spare = cJSON_Duplicate(choice.item, true);

    const uint64_t kind = random_below(random, 8);
    cJSON *parent = choice.parent;
    const char *key = choice.item->string;
    if (kind == 0) {
        cJSON_Delete(cJSON_DetachItemViaPointer(parent, choice.item));
    } else if (kind > 3) {
        cJSON *value = changed_value(choice.item, graft, random);
        if (key)
            cJSON_ReplaceItemInObjectCaseSensitive(parent, key, value);
        else
            cJSON_ReplaceItemViaPointer(parent, choice.item, value);
    } else if (!key) {
        cJSON_AddItemToArray(parent, cJSON_Duplicate(choice.item, true));
    } else if (graft->string) {
        cJSON_DeleteItemFromObjectCaseSensitive(parent, graft->string);
        cJSON_AddItemToObject(parent, graft->string, cJSON_Duplicate(graft, true));
    }
    cJSON_Delete(graft);
}

size_t mutate_json(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    Random random = {seed};
    char *start = random_below(&random, 3) > 0 ? memchr(data, '{', size) : NULL;
    const size_t head = start ? (size_t)(start - (char *)data) : 0;
    cJSON *root = start ? cJSON_ParseWithLength(start, size - head) : NULL;
    if (!root)
        return LLVMFuzzerMutate(data, size, capacity);
    change(root, &random);
    char *text = cJSON_PrintUnformatted(root);
    if (text && head + strlen(text) <= capacity) {
        size = head + strlen(text);
        memcpy(start, text, size - head);
    }
    cJSON_free(text);
    cJSON_Delete(root);
    return size;
}
