#include "tests/fuzz/fuzz.h"

#include <ftw.h>
#include <signal.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    MOST_SECONDS = 20,
    LARGEST_INPUT = 64 * 1024,
    NAP_MICROSECONDS = 50,
    MOST_NAPS = 300,
};

static char scratch[] = "/dev/shm/beamd-fuzz-XXXXXX";

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_scratch(void)
{
    nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

Path scratch_path(const char *name)
{
    static bool is_made;
    if (!is_made) {
        promise(mkdtemp(scratch), "there is a scratch folder");
        atexit(remove_scratch);
        is_made = true;
    }
    return path_join(scratch, name);
}

void make_folders(const char *path)
{
    Path folder = path_join(path, "");
    for (char *slash = strchr(folder.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(folder.text, 0777);
        *slash = '/';
    }
}

void write_file(const char *path, const void *data, size_t size)
{
    unlink(path);
    FILE *file = fopen(path, "wb");
    promise(file && fwrite(data, 1, size, file) == size && fclose(file) == 0, "a file is written");
}

void limit_time(void)
{
    static timer_t timer;
    static bool is_made;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGABRT};
    is_made = is_made || timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer) == 0;
    const struct itimerspec limit = {.it_value.tv_sec = MOST_SECONDS};
    promise(is_made && timer_settime(timer, 0, &limit, NULL) == 0, "a timer starts");
}

static bool make_input(TensorSpec spec, Tensor *out)
{
    tensor_describe(out, spec.dtype, &spec.shape);
    if (out->shape.rank == UNKNOWN_RANK)
        out->shape = shape_matrix(2, 3);
    for (int axis = 0; axis < out->shape.rank; axis++) {
        if (out->shape.dims[axis] == UNKNOWN_DIM)
            out->shape.dims[axis] = 2;
    }
    Error err;
    size_t bytes;
    if (out->dtype == DTYPE_BYTES || !tensor_measure(out, &bytes, &err) || bytes > LARGEST_INPUT)
        return false;
    out->data = calloc(size_max(bytes, 1), 1);
    for (size_t at = 0; out->data && at < bytes; at += 2 * dtype_size(out->dtype))
        ((char *)out->data)[at] = 1;
    return out->data != NULL;
}

Tensor *make_inputs(const Graph *graph)
{
    Tensor *inputs = calloc(graph->inputs.count + 1, sizeof *inputs);
    for (size_t i = 0; inputs && i < graph->inputs.count; i++) {
        if (make_input(graph_spec(graph, graph->inputs.ids[i]), &inputs[i]))
            continue;
        while (i > 0)
            free(inputs[--i].data);
        free(inputs);
        return NULL;
    }
    return inputs;
}

bool wait_briefly(Job *job)
{
    Error outcome;
    for (int naps = 0; naps < MOST_NAPS; naps++) {
        if (job_is_done(job, &outcome))
            return true;
        usleep(NAP_MICROSECONDS);
    }
    return false;
}

void wait_until_idle(Scheduler *scheduler)
{
    while (scheduler_load(scheduler).running > 0)
        usleep(NAP_MICROSECONDS);
}

void check_weights(bool (*read)(const FileBytes *, WeightFiles *, Error *), const uint8_t *data,
                   size_t size)
{
    WeightFiles weights = {0};
    Error err;
    read(&(FileBytes){(const char *)data, size}, &weights, &err);
    for (size_t i = 0; i < weights.tensor_count; i++) {
        const Tensor *tensor = &weights.tensors[i].tensor;
        if (shape_count(&tensor->shape) == 0)
            continue;
        double count = 1;
        for (int axis = 0; axis < tensor->shape.rank; axis++)
            count +=
                (double)(tensor->shape.dims[axis] - 1) * (double)weights.tensors[i].strides[axis];
        const size_t start = (uintptr_t)tensor->data - (uintptr_t)data;
        promise((double)start + count * (double)dtype_size(tensor->dtype) <= (double)size,
                "a tensor lies inside its file");
    }
    weight_files_close(&weights);
}

void check_decoding(const Tokenizer *tokenizer, const TokenList *ids)
{
    Error err;
    Buffer whole = {0}, streamed = {0};
    TextStream *stream = text_stream_open(tokenizer, &err);
    promise(stream && tokenizer_decode(tokenizer, ids->ids, ids->count, &whole, &err),
            "ids decode");
    for (size_t i = 0; i < ids->count; i++) {
        const size_t before = streamed.size;
        text_stream_push(stream, &ids->ids[i], 1, i + 1 == ids->count, &streamed, &err);
        const size_t added = streamed.size - before;
        promise(utf8_valid_prefix(buffer_text(&streamed) + before, added) == added,
                "a streamed piece is whole UTF-8");
    }
    promise(whole.size == streamed.size &&
                memcmp(buffer_text(&whole), buffer_text(&streamed), whole.size) == 0,
            "streamed pieces join to the whole text");
    text_stream_close(stream);
    buffer_free(&whole);
    buffer_free(&streamed);
}

bool check_round_trip(const Tokenizer *tokenizer, const char *text, size_t size)
{
    Error err;
    TokenList ids = {0};
    const bool ok = tokenizer_encode(tokenizer, text, size, &(EncodeOptions){0}, &ids, NULL, &err);
    check_decoding(tokenizer, &ids);
    token_list_free(&ids);
    return ok;
}
