#include "tests/support/program.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/scratch.h"
#include "tests/support/testing.h"

enum {
    MOST_ARGUMENTS = 32,
    PAUSE_MICROSECONDS = 2000,
    MOST_TRIES = 30000,
};

Program program_start(const char *const *arguments, const char *input)
{
    return program_start_on(arguments, input, (int[]){OWN_FILE, OWN_FILE, OWN_FILE});
}

static bool redirect(const int streams[3])
{
    for (int i = 0; i < 3; i++) {
        if (streams[i] == CLOSED)
            close(i);
        else if (streams[i] != OWN_FILE && dup2(streams[i], i) < 0)
            return false;
    }
    return true;
}

Program program_start_on(const char *const *arguments, const char *input, const int streams[3])
{
    const char *binary = getenv("BEAMD_TEST_BINARY");
    const char *argv[MOST_ARGUMENTS] = {binary ? binary : "build/beamd"};
    for (size_t i = 0; arguments[i]; i++) {
        assert_true(i + 2 < MOST_ARGUMENTS);
        argv[i + 1] = arguments[i];
    }
    const Path folder = scratch_folder();
    const Path in_path = scratch_write(folder.text, "in", input, strlen(input));
    Program program = {.out_path = scratch_write(folder.text, "out", "", 0),
                       .err_path = scratch_write(folder.text, "err", "", 0)};
    fflush(NULL);
    program.pid = fork();
    assert_true(program.pid >= 0);
    if (program.pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (freopen(in_path.text, "r", stdin) && freopen(program.out_path.text, "w", stdout) &&
            freopen(program.err_path.text, "w", stderr) && redirect(streams))
            execv(argv[0], (char *const *)argv);
        _exit(127);
    }
    return program;
}

Buffer read_whole_file(const char *path)
{
    FileBytes file;
    Error err;
    assert_ok(file_read(path, &file, &err), err);
    Buffer text = {0};
    buffer_append(&text, file.data, file.size);
    file_bytes_free(&file);
    return text;
}

void wait_a_little(int *tries, const char *what)
{
    require(++*tries < MOST_TRIES, "gave up waiting for %s", what);
    usleep(PAUSE_MICROSECONDS);
}

Finished program_wait(const Program *program)
{
    int status = 0;
    for (int tries = 0; waitpid(program->pid, &status, WNOHANG) == 0;)
        wait_a_little(&tries, "beamd to exit");
    const Finished finished = {WEXITSTATUS(status), read_whole_file(program->out_path.text),
                               read_whole_file(program->err_path.text)};
    const char *log = buffer_text(&finished.err);
    if (!WIFEXITED(status) || strstr(log, "Sanitizer") || strstr(log, "runtime error")) {
        fputs(log, stderr);
        require(false, "beamd crashed");
    }
    return finished;
}

Finished program_run(const char *const *arguments, const char *input)
{
    const Program program = program_start(arguments, input);
    return program_wait(&program);
}

void finished_free(Finished *finished)
{
    buffer_free(&finished->out);
    buffer_free(&finished->err);
}

void assert_prints(const char *const *arguments, const char *input, const char *expected)
{
    Finished finished = program_run(arguments, input);
    require(finished.status == 0, "beamd failed: %s", buffer_text(&finished.err));
    assert_string_equal(buffer_text(&finished.out), expected);
    finished_free(&finished);
}

void assert_exits_with(const char *const *arguments, const char *message)
{
    Finished finished = program_run(arguments, "");
    assert_contains(buffer_text(&finished.err), message);
    assert_int_equal(strcspn(buffer_text(&finished.err), "\n") + 1, finished.err.size);
    assert_int_equal(finished.status, 1);
    finished_free(&finished);
}
