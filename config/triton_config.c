#include "config/triton_config.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "config/protobuf_text.h"
#include "config/settings.h"

/* Lists have each name between spaces. */
static const char known_fields[] =
    " name platform backend runtime version_policy max_batch_size input output optimization "
    "dynamic_batching instance_group default_model_filename cc_model_filenames metric_tags "
    "parameters model_warmup model_operations model_transaction_policy response_cache "
    "model_metrics ";
static const char lacking_fields[] =
    " sequence_batching ensemble_scheduling batch_input batch_output model_repository_agents ";
static const char lacking_in_tensors[] =
    " is_shape_tensor is_non_linear_format_io allow_ragged_batch ";
static const char backends[] = " onnxruntime_onnx onnxruntime onnx_onnxv1 beamd  ";

static bool is_in(const char *list, const char *name)
{
    char word[64];
    return snprintf(word, sizeof word, " %s ", name) < (int)sizeof word && strstr(list, word);
}

static bool is(const TextField *field, const char *name)
{
    return strcmp(field->name, name) == 0;
}

static bool is_set(const TextField *field)
{
    return field && !(field->value && is_in(" false False f 0 ", field->value));
}

static bool check_tensor(const TextField *tensor, Error *err)
{
    const TextField *name = text_field_find(tensor->fields, "name");
    for (const TextField *field = tensor->fields; field; field = field->next) {
        if (is_in(lacking_in_tensors, field->name) && is_set(field))
            return error_set(err, ERR_UNSUPPORTED, "'%s' of %s '%.200s' is unsupported",
                             field->name, tensor->name, name && name->value ? name->value : "");
    }
    return true;
}

static bool check_field(const TextField *field, Error *err)
{
    if (is_in(lacking_fields, field->name))
        return error_set(err, ERR_UNSUPPORTED, "'%s' is unsupported", field->name);
    if (!is_in(known_fields, field->name))
        return error_set(err, ERR_INVALID, "there is no field '%.200s'", field->name);
    if ((is(field, "platform") || is(field, "backend")) && field->value &&
        !is_in(backends, field->value))
        return error_set(err, ERR_UNSUPPORTED,
                         "%s '%.200s' is unsupported; export the model to ONNX", field->name,
                         field->value);
    if (is(field, "model_transaction_policy") &&
        is_set(text_field_find(field->fields, "decoupled")))
        return error_set(err, ERR_UNSUPPORTED, "'decoupled' is unsupported");
    return !(is(field, "input") || is(field, "output")) || check_tensor(field, err);
}

static bool read_count(const TextField *field, int64_t least, int64_t most, int64_t *out,
                       Error *err)
{
    char *end = NULL;
    errno = 0;
    *out = field->value ? strtoll(field->value, &end, 10) : 0;
    return (end && end > field->value && !*end && errno == 0 && *out >= least && *out <= most) ||
           error_set(err, ERR_INVALID, "'%s' must be a whole number from %lld to %lld", field->name,
                     (long long)least, (long long)most);
}

/* Leaves *out as it is for one that is absent or empty. */
static bool read_file_name(const TextField *fields, const char *name, const char **out, Error *err)
{
    const TextField *field = text_field_find(fields, name);
    if (field && (!field->value || *field->value == '/' || strstr(field->value, "../")))
        return error_set(err, ERR_INVALID, "'%s' must name a file in the model's folder", name);
    *out = field && *field->value ? field->value : *out;
    return true;
}

static int compare_versions(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static size_t count_fields(const TextField *fields)
{
    size_t count = 0;
    for (const TextField *field = fields; field; field = field->next)
        count++;
    return count;
}

static bool read_versions(const TextField *fields, Arena *arena, TritonConfig *out, Error *err)
{
    const size_t count = count_fields(fields);
    out->versions = arena_alloc(arena, count, sizeof *out->versions, err);
    for (const TextField *field = fields; out->versions && field; field = field->next) {
        if (!read_count(field, 0, INT64_C(999999999999999999), &out->versions[out->version_count++],
                        err))
            return false;
    }
    if (!out->versions)
        return false;
    qsort(out->versions, count, sizeof *out->versions, compare_versions);
    return true;
}

static bool read_policy(const TextField *policy, Arena *arena, TritonConfig *out, Error *err)
{
    const TextField *choice = policy->fields;
    if (choice && !choice->next && is(choice, "all"))
        return true;
    const TextField *first = choice && !choice->next ? choice->fields : NULL;
    if (first && is(choice, "specific") && is(first, "versions"))
        return read_versions(first, arena, out, err);
    if (!first || !is(choice, "latest") || !is(first, "num_versions"))
        return error_set(err, ERR_INVALID,
                         "'version_policy' must be { all {} }, { latest { num_versions: N } } or "
                         "{ specific { versions: [N] } }");
    int64_t count;
    const bool ok = read_count(first, 1, UINT32_MAX, &count, err);
    out->latest_count = (size_t)count;
    return ok;
}

ClassLabels *labels_read_file(const char *path, Arena *arena, Error *err)
{
    char *text = read_text_file(path, arena, err);
    if (!text)
        return NULL;
    const char *line_end = strchr(text, '\n') ? "\n" : "\r";
    size_t lines = 1;
    for (const char *at = text; *at; at++)
        lines += *at == *line_end;
    ClassLabels *labels = arena_alloc(arena, 1, sizeof *labels, err);
    const char **names = arena_alloc(arena, lines, sizeof *names, err);
    if (!labels || !names)
        return NULL;
    labels->names = names;
    for (char *line = strsep(&text, line_end); line; line = strsep(&text, line_end))
        names[labels->count++] = trim_spaces(line);
    return labels;
}

static bool read_labels(const TextField *output, const char *folder, Arena *arena,
                        TritonConfig *out, Error *err)
{
    const char *file_name = NULL;
    const TextField *name = text_field_find(output->fields, "name");
    if (!read_file_name(output->fields, "label_filename", &file_name, err))
        return false;
    if (!file_name)
        return true;
    ClassLabels *labels = labels_read_file(path_join(folder, file_name).text, arena, err);
    if (!labels)
        return error_prefix(err, "'label_filename'");
    labels->output = name ? name->value : NULL;
    labels->next = out->labels;
    out->labels = labels;
    return true;
}

/* Every field of that name. Gives their product, where one that may vary counts as -1. */
static bool read_sizes(const TextField *fields, const char *name, Arena *arena, PortSizes *out,
                       double *product, Error *err)
{
    int64_t *sizes = arena_alloc(arena, count_fields(fields), sizeof *sizes, err);
    *out = (PortSizes){sizes, 0};
    *product = 1;
    for (const TextField *field = text_field_find(fields, name); sizes && field;
         field = text_field_find(field->next, name)) {
        int64_t *size = &sizes[out->count++];
        if (!read_count(field, -1, INT32_MAX, size, err))
            return false;
        if (*size == 0 || (*size < 0 && *product < 0))
            return error_set(err, ERR_UNSUPPORTED, "no size may be 0, and only one -1");
        *product *= (double)*size;
    }
    return sizes != NULL;
}

static bool read_reshape(const TextField *tensor, Arena *arena, TritonConfig *out, Error *err)
{
    const TextField *given = text_field_find(tensor->fields, "reshape");
    if (!given)
        return true;
    const TextField *name = text_field_find(tensor->fields, "name");
    PortReshape reshape = {.name = name && name->value ? name->value : "",
                           .is_output = is(tensor, "output"),
                           .has_batch = out->max_batch_size > 0,
                           .next = out->reshapes};
    double served, own;
    const bool ok =
        read_sizes(tensor->fields, "dims", arena, &reshape.served, &served, err) &&
        read_sizes(given->fields, "shape", arena, &reshape.own, &own, err) &&
        (served == own || error_set(err, ERR_INVALID, "it must have as many elements as 'dims'")) &&
        (out->reshapes = arena_copy(arena, &reshape, sizeof reshape, err));
    return ok || error_prefix(err, "'reshape' of %s '%.200s'", tensor->name, reshape.name);
}

static bool read_config(const TextField *fields, const char *folder, Arena *arena,
                        TritonConfig *out, Error *err)
{
    int64_t batch_size = 0;
    bool ok = read_file_name(fields, "default_model_filename", &out->file_name, err);
    for (const TextField *field = fields; ok && field; field = field->next) {
        ok = check_field(field, err);
        if (ok && is(field, "max_batch_size"))
            ok = read_count(field, 0, MAX_BATCH_SIZE, &batch_size, err);
        else if (ok && is(field, "output"))
            ok = read_labels(field, folder, arena, out, err);
    }
    out->max_batch_size = (size_t)batch_size;
    for (const TextField *field = fields; ok && field; field = field->next)
        ok = !(is(field, "input") || is(field, "output")) || read_reshape(field, arena, out, err);
    const TextField *policy = text_field_find(fields, "version_policy");
    return ok && (!policy || read_policy(policy, arena, out, err));
}

bool triton_config_read(const char *folder, Arena *arena, TritonConfig *out, Error *err)
{
    const TritonConfig none = {.file_name = "model.onnx"};
    const Path path = path_join(folder, "config.pbtxt");
    *out = none;
    if (!path_is_file(path.text))
        return true;
    const TextField *fields;
    const char *text = read_text_file(path.text, arena, err);
    if (text && protobuf_text_parse(text, arena, &fields, err) &&
        read_config(fields, folder, arena, out, err))
        return true;
    *out = none;
    return error_prefix(err, "config.pbtxt");
}
