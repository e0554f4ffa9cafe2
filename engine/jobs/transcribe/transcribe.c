/* A recording's windows become tasks a few at a time, so they share batches and memory does not
 * grow with its length. They run one by one only until its language is known. No window's result
 * depends on which others run beside it. */
#include "engine/base/memory.h"
#include "engine/jobs/transcribe/job.h"
#include "engine/runtime/task.h"

#define SURE_WEIGHT 2.0F /* of a LanguageGuess */

enum {
    MOST_RUNNING = 4, /* more would make steps little cheaper, and each has a large cache */
    MOST_GUESSES = 3, /* windows with text, after which the surest guess stands */
};

typedef struct {
    Source source;                /* first, so that a window leads back here */
    TAILQ_HEAD(, Window) windows; /* in order, from the first that is not in the transcript */
    size_t planned;               /* the frame up to which it has windows */
    size_t running;
    LanguageGuess guess;
    size_t guesses;
    TranscriptWriter writer;
    Transcript result;
} Item;

typedef struct {
    Job job;
    SpeechSettings settings;
    void *source;
    void (*release)(void *source);
    size_t expected;
    atomic_size_t frames_done; /* of the first recording */

    /* It is taken before the scheduler's lock and the job's, and guards all that follows. */
    pthread_mutex_t lock;
    Arena arena;
    size_t running;
    size_t started;
    Window *tasks[MOST_RUNNING]; /* by index, around; `describe` reads those not yet admitted */
    size_t first_unfinished;
    size_t count;
    Item items[];
} TranscribeJob;

static Item *item_of(const Window *window)
{
    return (Item *)window->source;
}

static TranscribeJob *job_of(const Window *window)
{
    return (TranscribeJob *)item_of(window)->writer.job;
}

/* The audio only goes forward, so earlier windows get their samples first. */
static bool write_features(Work *work, Workspace *workspace, float *out, Error *err)
{
    Window *window = window_of(work);
    Item *item = item_of(window);
    bool ok = true;
    pthread_mutex_lock(&job_of(window)->lock);
    const Window *end = TAILQ_NEXT(window, link);
    for (Window *at = TAILQ_FIRST(&item->windows); ok && at != end; at = TAILQ_NEXT(at, link))
        ok = recording_fill(&item->source.recording, &at->excerpt, err);
    pthread_mutex_unlock(&job_of(window)->lock);
    return ok && source_write_features(&item->source, window->frames, window->input.frames,
                                       &window->excerpt, workspace, out, err);
}

static bool knows_language(const Item *item)
{
    const SpeechSettings *settings = item->source.settings;
    return settings->language || item->guess.weight >= SURE_WEIGHT ||
           item->guesses >= (settings->safeguards ? MOST_GUESSES : 1);
}

/* Gives the first window that waits, or a new one; or NULL, when there are no more. */
static bool find_waiting(Item *item, Window **out, Error *err)
{
    TAILQ_FOREACH(*out, &item->windows, link)
    {
        if ((*out)->state == WINDOW_WAITING)
            return true;
    }
    if (item->planned == SIZE_MAX)
        return true;
    const Frames frames = source_next_window(&item->source, item->planned);
    const bool is_last = frames.start == frames.end || !item->source.settings->safeguards;
    item->planned = is_last ? SIZE_MAX : frames.end;
    if (frames.start == frames.end)
        return true;
    *out = window_create(&item->source, frames, true, err);
    if (*out)
        TAILQ_INSERT_TAIL(&item->windows, *out, link);
    return *out != NULL;
}

static bool start_windows_of(TranscribeJob *job, Item *item, Error *err)
{
    while (job->running < MOST_RUNNING && (item->running == 0 || knows_language(item))) {
        Window *window;
        if (!find_waiting(item, &window, err))
            return false;
        if (!window)
            return true;
        window->state = WINDOW_RUNNING;
        window->input.write_features = write_features;
        window->detects = !knows_language(item);
        window->guess = item->guess;
        job->tasks[job->started++ % MOST_RUNNING] = window;
        job->running++;
        item->running++;
    }
    return true;
}

static void write_result(Item *item)
{
    const TranscriptWriter *writer = &item->writer;
    const SpokenLanguage *language = item->guess.language;
    item->result = (Transcript){.text = {buffer_text(&writer->all.text), writer->all.text.size},
                                .language = language ? language->code : NULL,
                                .language_name = language ? language->name : NULL,
                                .duration = (double)item->source.recording.length / AUDIO_RATE,
                                .segments = writer->segments,
                                .segment_count = writer->segment_count,
                                .output_tokens = writer->all.tokens.count,
                                .warning = item->source.recording.warning};
}

/* Counts them in `started`. */
static bool start_windows(TranscribeJob *job, Error *err)
{
    for (size_t i = job->first_unfinished; i < job->count && job->running < MOST_RUNNING; i++) {
        Item *item = &job->items[i];
        if (!start_windows_of(job, item, err))
            return false;
        if (i == job->first_unfinished && TAILQ_EMPTY(&item->windows)) {
            write_result(item);
            job->first_unfinished++;
        }
    }
    const Window *first = TAILQ_FIRST(&job->items[0].windows);
    job->frames_done = first ? first->frames.start : SIZE_MAX;
    return true;
}

static void describe(const Job *job, size_t index, Work *work)
{
    window_describe(((const TranscribeJob *)job)->tasks[index % MOST_RUNNING], work);
}

static bool progress(Task *task, Error *err)
{
    Window *window = window_of(&task->work);
    Item *item = item_of(window);
    window_follow_search(window, task->work.search);
    if (!task->job->streams)
        return true;
    pthread_mutex_lock(&job_of(window)->lock);
    const bool ok = window != TAILQ_FIRST(&item->windows) ||
                    transcript_add_settled(&item->writer, window, task->work.search, err);
    pthread_mutex_unlock(&job_of(window)->lock);
    return ok;
}

static bool next_pass(Task *task, bool *again, Error *err)
{
    return window_next_pass(window_of(&task->work), &task->work, again, err);
}

static bool add_sequels(Item *item, Window *window, Error *err)
{
    for (size_t i = MOST_SEQUELS; i-- > 0;) {
        if (window->sequels[i].start == window->sequels[i].end)
            continue;
        Window *sequel =
            window_create(&item->source, window->sequels[i], !window->is_heard_again, err);
        if (!sequel)
            return false;
        TAILQ_INSERT_AFTER(&item->windows, window, sequel, link);
        if (!excerpt_inherit(&sequel->excerpt, &window->excerpt, err))
            return false;
    }
    return true;
}

static bool end_window(Window *window, Error *err)
{
    Item *item = item_of(window);
    window->state = WINDOW_DONE;
    job_of(window)->running--;
    item->running--;
    if (window->detects && window->kept.count > 0) {
        item->guess = window->guess;
        item->guesses++;
    }
    bool ok = add_sequels(item, window, err);
    excerpt_free(&window->excerpt);
    for (Window *first = TAILQ_FIRST(&item->windows), *next;
         ok && first && first->state == WINDOW_DONE; first = next) {
        next = TAILQ_NEXT(first, link);
        ok = transcript_add_window(&item->writer, first, err);
        TAILQ_REMOVE(&item->windows, first, link);
        window_free(first);
    }
    return ok;
}

static bool done(Task *task, Error *err)
{
    TranscribeJob *job = (TranscribeJob *)task->job;
    pthread_mutex_lock(&job->lock);
    const bool ok = end_window(window_of(&task->work), err) && start_windows(job, err) &&
                    task_add_tasks(task, job->started - job->job.task_count, err);
    pthread_mutex_unlock(&job->lock);
    return ok;
}

static void destroy(Job *base)
{
    TranscribeJob *job = (TranscribeJob *)base;
    for (Item *item = job->items; item < job->items + job->count; item++) {
        for (Window *window = TAILQ_FIRST(&item->windows), *next; window; window = next) {
            next = TAILQ_NEXT(window, link);
            window_free(window);
        }
        recording_free(&item->source.recording);
        transcript_free(&item->writer);
    }
    if (job->release)
        job->release(job->source);
    speech_settings_free(&job->settings);
    arena_free(&job->arena);
    pthread_mutex_destroy(&job->lock);
}

static const Plan plan = {.describe = describe,
                          .progress = progress,
                          .next_pass = next_pass,
                          .done = done,
                          .destroy = destroy};

Job *transcription_begin(Model *model, const TranscriptionRequest *request, size_t recordings,
                         Error *err)
{
    TranscribeJob *job = job_create(sizeof *job + recordings * sizeof(Item), &plan, model, err);
    if (!job)
        return NULL;
    pthread_mutex_init(&job->lock, NULL);
    job->job.streams = request->stream;
    job->expected = recordings;
    if (!speech_settings_read(&job->settings, model, request->defaults, request->parameters, err)) {
        job_unreference(&job->job);
        return NULL;
    }
    job->source = request->source;
    job->release = request->release;
    return &job->job;
}

bool transcription_add(Job *base, Audio *audio, Error *err)
{
    TranscribeJob *job = (TranscribeJob *)base;
    Item *item = &job->items[job->count++];
    TAILQ_INIT(&item->windows);
    item->guess.language = job->settings.language;
    item->writer = (TranscriptWriter){.job = base, .arena = &job->arena};
    if (!source_open(&item->source, &job->settings, audio, err))
        return false;
    const bool ok = job->count < job->expected || start_windows(job, err);
    base->task_count = job->started;
    return ok;
}

Job *transcription_create(Model *model, const TranscriptionRequest *request, Error *err)
{
    Job *job = transcription_begin(model, request, 1, err);
    if (!job) {
        audio_close(request->audio);
        if (request->release)
            request->release(request->source);
    } else if (!transcription_add(job, request->audio, err)) {
        job_unreference(job);
        job = NULL;
    }
    return job;
}

TranscriptionProgress transcription_progress(const Job *base)
{
    const TranscribeJob *job = (const TranscribeJob *)base;
    const size_t length = job->items[0].source.recording.length;
    const size_t frames = size_min(job->frames_done, divide_up(length, FRAME_SAMPLES));
    return (TranscriptionProgress){(double)size_min(frames * FRAME_SAMPLES, length) / AUDIO_RATE,
                                   (double)length / AUDIO_RATE};
}

const Transcript *transcription_result(const Job *job)
{
    return &((const TranscribeJob *)job)->items[0].result;
}

size_t transcription_count(const Job *job)
{
    return ((const TranscribeJob *)job)->count;
}

const TranscriptWriter *transcription_writer(const Job *job, size_t recording)
{
    return &((const TranscribeJob *)job)->items[recording].writer;
}
