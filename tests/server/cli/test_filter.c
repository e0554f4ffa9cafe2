/* beamd run between pipes and on a terminal. The expected text is that of t5's expected.json. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/program.h"
#include "tests/support/testing.h"

#define RUN ARGS("run", TINY_T5, "--max-tokens=3", "--max-batch-rows=2", "--threads=1")
#define LINE "Good morning, and welcome to the garden!\n"
#define ANSWER "English 你好 stone\n"

typedef struct {
    Program program;
    int input;
    int output;
} Filter;

/* `flags` are those of the program's ends of the pipes. */
static Filter start_filter(int flags)
{
    int input[2];
    int output[2];
    require(pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0, "no pipes");
    fcntl(input[0], F_SETPIPE_SZ, 4096);
    fcntl(output[0], F_SETPIPE_SZ, 4096);
    fcntl(input[0], F_SETFL, flags);
    fcntl(output[1], F_SETFL, flags);
    const Program program = program_start_on(RUN, "", (int[]){input[0], output[1], OWN_FILE});
    close(input[0]);
    close(output[1]);
    return (Filter){program, input[1], output[0]};
}

static void send_line(const Filter *filter)
{
    assert_int_equal(write(filter->input, LINE, strlen(LINE)), strlen(LINE));
}

static void expect_answer(const Filter *filter)
{
    char text[sizeof ANSWER] = "";
    assert_int_equal(read(filter->output, text, strlen(ANSWER)), strlen(ANSWER));
    assert_string_equal(text, ANSWER);
}

static void answers_each_line_before_the_next_comes(void **state)
{
    (void)state;
    const Filter filter = start_filter(0);
    for (int i = 0; i < 3; i++) {
        send_line(&filter);
        expect_answer(&filter);
    }
    close(filter.input);
    Finished finished = program_wait(&filter.program);
    assert_int_equal(finished.status, 0);
    assert_string_equal(buffer_text(&finished.err), "");
    finished_free(&finished);
    close(filter.output);
}

static void reads_no_further_than_its_reader_and_ends_with_it(void **state)
{
    (void)state;
    const Filter filter = start_filter(0);
    send_line(&filter);
    expect_answer(&filter);
    /* Two pipes, a buffer and the window hold a few hundred lines, or thousands with large pages.
     */
    struct pollfd room = {.fd = filter.input, .events = POLLOUT};
    for (int sent = 0; poll(&room, 1, 200) == 1; sent++) {
        require(sent < 20000, "it reads without bound");
        send_line(&filter);
    }
    close(filter.output);
    int status = 0;
    waitpid(filter.program.pid, &status, 0);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGPIPE);
    close(filter.input);
}

/* It finds its input empty, and then its output full. */
static void waits_on_non_blocking_pipes(void **state)
{
    (void)state;
    const Filter filter = start_filter(O_NONBLOCK);
    send_line(&filter);
    expect_answer(&filter);
    int sent = 0;
    struct pollfd room = {.fd = filter.input, .events = POLLOUT};
    for (; poll(&room, 1, 200) == 1 && room.revents == POLLOUT; sent++)
        send_line(&filter);
    close(filter.input);
    for (int i = 0; i < sent; i++)
        expect_answer(&filter);
    Finished finished = program_wait(&filter.program);
    assert_int_equal(finished.status, 0);
    finished_free(&finished);
    close(filter.output);
}

static void reports_closed_streams(void **state)
{
    (void)state;
    static const char *const messages[] = {"cannot read stdin", "cannot write the output"};
    for (size_t i = 0; i < COUNT_OF(messages); i++) {
        int streams[] = {OWN_FILE, OWN_FILE, OWN_FILE};
        streams[i] = CLOSED;
        const Program program = program_start_on(RUN, LINE, streams);
        Finished finished = program_wait(&program);
        assert_contains(buffer_text(&finished.err), messages[i]);
        assert_int_equal(finished.status, 1);
        finished_free(&finished);
    }
}

static void reports_a_full_disk(void **state)
{
    (void)state;
    const int full = open("/dev/full", O_WRONLY | O_CLOEXEC);
    const Program program = program_start_on(RUN, LINE LINE, (int[]){OWN_FILE, full, OWN_FILE});
    Finished finished = program_wait(&program);
    assert_contains(buffer_text(&finished.err), "cannot write the output");
    assert_int_equal(finished.status, 1);
    finished_free(&finished);
    close(full);
}

static bool lines_are_sampled_alike(const char *seed)
{
    const Program program =
        program_start_on(ARGS("run", TINY_T5, "--do-sample", "--temperature=100",
                              "--min-new-tokens=20", "--max-tokens=20", seed),
                         LINE LINE, (int[]){OWN_FILE, OWN_FILE, OWN_FILE});
    Finished finished = program_wait(&program);
    assert_int_equal(finished.status, 0);
    const Buffer *out = &finished.out;
    const bool are_alike = memcmp(out->data, out->data + out->size / 2, out->size / 2) == 0;
    finished_free(&finished);
    return are_alike;
}

static void each_line_draws_a_seed_unless_one_is_given(void **state)
{
    (void)state;
    assert_false(lines_are_sampled_alike("--seed=null"));
    assert_true(lines_are_sampled_alike("--seed=1"));
}

/* What a terminal is sent, when it is stderr and perhaps stdout. */
static Buffer run_on_terminal(bool prints_there, const char *input)
{
    const int screen = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    require(screen >= 0 && unlockpt(screen) == 0, "no terminal");
    const int terminal = open(ptsname(screen), O_RDWR | O_NOCTTY | O_CLOEXEC);
    const Program program = program_start_on(
        RUN, input, (int[]){OWN_FILE, prints_there ? terminal : OWN_FILE, terminal});
    close(terminal);
    Buffer sent = {0};
    char block[256];
    for (ssize_t size; (size = read(screen, block, sizeof block)) > 0;)
        buffer_append(&sent, block, (size_t)size);
    Finished finished = program_wait(&program);
    assert_string_equal(buffer_text(&finished.out), prints_there ? "" : ANSWER "\n" ANSWER);
    finished_free(&finished);
    close(screen);
    return sent;
}

static void shows_progress_on_a_terminal(void **state)
{
    (void)state;
    Buffer sent = run_on_terminal(false, LINE "caf\xE9\n" LINE);
    assert_contains(buffer_text(&sent), "\r\033[Kbeamd: line 2: ");
    assert_contains(buffer_text(&sent), "\r\033[K2 lines, ");
    assert_contains(buffer_text(&sent), "\r\033[K3 lines in ");
    buffer_free(&sent);

    sent = run_on_terminal(true, LINE LINE);
    assert_contains(buffer_text(&sent), " a second, 50%, ");
    assert_contains(buffer_text(&sent), " left\r\033[KEnglish");
    buffer_free(&sent);
}

int main(void)
{
    signal(SIGPIPE, SIG_DFL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_each_line_before_the_next_comes),
        cmocka_unit_test(reads_no_further_than_its_reader_and_ends_with_it),
        cmocka_unit_test(waits_on_non_blocking_pipes),
        cmocka_unit_test(reports_closed_streams),
        cmocka_unit_test(reports_a_full_disk),
        cmocka_unit_test(each_line_draws_a_seed_unless_one_is_given),
        cmocka_unit_test(shows_progress_on_a_terminal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
