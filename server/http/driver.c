#include "server/http/driver.h"

enum {
    MOST_UNPROMPTED_RUNS = 32,
    HANDSHAKE_REST_MS = 5,
};

static void stay_awake(uv_idle_t *idle)
{
    (void)idle;
}

void driver_mark_due(Driver *driver)
{
    driver->unprompted_runs = 0;
    uv_idle_start(&driver->due, stay_awake);
}

static void on_daemon_ready(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    driver_mark_due(poll->data);
}

static void on_daemon_timer(uv_timer_t *timer)
{
    driver_mark_due(timer->data);
}

/* For as long as a TLS handshake waits for its client, libmicrohttpd asks to be run again at once.
 * The loop then rests now and again, and any event ends the rest. */
static void run_again(Driver *driver)
{
    if (driver->handshake_count > 0 && ++driver->unprompted_runs > MOST_UNPROMPTED_RUNS)
        uv_timer_start(&driver->timer, on_daemon_timer, HANDSHAKE_REST_MS, 0);
    else
        uv_idle_start(&driver->due, stay_awake);
}

static void run_daemon(uv_check_t *check)
{
    Driver *driver = check->data;
    if (!uv_is_active((uv_handle_t *)&driver->due))
        return;
    uv_idle_stop(&driver->due);
    MHD_run(driver->daemon);
    driver->after_run(driver->context);

    MHD_UNSIGNED_LONG_LONG wait = 0;
    if (MHD_get_timeout(driver->daemon, &wait) != MHD_YES)
        uv_timer_stop(&driver->timer);
    else if (wait > 0)
        uv_timer_start(&driver->timer, on_daemon_timer, wait, 0);
    else
        run_again(driver);
}

int driver_start(Driver *driver, uv_loop_t *loop)
{
    driver->poll.data = driver->timer.data = driver->runner.data = driver;
    uv_timer_init(loop, &driver->timer);
    uv_idle_init(loop, &driver->due);
    uv_check_init(loop, &driver->runner);
    uv_check_start(&driver->runner, run_daemon);
    driver_mark_due(driver);
    const int epoll = MHD_get_daemon_info(driver->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    const int status = uv_poll_init(loop, &driver->poll, epoll);
    return status ? status : uv_poll_start(&driver->poll, UV_READABLE, on_daemon_ready);
}
