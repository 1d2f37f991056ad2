/* The main thread receives. Input and signals have a thread each, since either may have to wait. */
#include "tools/zonectl/relay.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>

#include "lib/mailbox.h"
#include "lib/text.h"
#include "tools/zonectl/interrupts.h"
#include "tools/zonectl/output.h"
#include "tools/zonectl/terminal.h"

enum { INPUT_PIECE = 32 * 1024 };

/* Static, because the threads run until the process ends. */
static struct relay relay;
static struct {
    pthread_mutex_t lock;
    pthread_cond_t opened;
    struct rpc_stream *stream; /* NULL while nothing can be sent */
    bool carried_input, input_ended;
} uplink = {.lock = PTHREAD_MUTEX_INITIALIZER, .opened = PTHREAD_COND_INITIALIZER};

static void uplink_send(const Hedge__V1__Input *input)
{
    pthread_mutex_lock(&uplink.lock);
    while (!uplink.stream)
        pthread_cond_wait(&uplink.opened, &uplink.lock);
    uplink.carried_input |= input->kind_case == HEDGE__V1__INPUT__KIND_DATA;
    uplink.input_ended |= input->kind_case == HEDGE__V1__INPUT__KIND_DATA_END;
    if (!rpc_stream_send(uplink.stream, input))
        uplink.stream = NULL;
    pthread_mutex_unlock(&uplink.lock);
}

static void send_input_end(void)
{
    Hedge__V1__Empty empty = HEDGE__V1__EMPTY__INIT;
    Hedge__V1__Input input = HEDGE__V1__INPUT__INIT;
    input.kind_case = HEDGE__V1__INPUT__KIND_DATA_END;
    input.data_end = &empty;
    uplink_send(&input);
}

static void send_terminal_size(void)
{
    struct winsize current = terminal_size();
    Hedge__V1__TerminalSize size = HEDGE__V1__TERMINAL_SIZE__INIT;
    size.rows = current.ws_row;
    size.columns = current.ws_col;
    Hedge__V1__Input input = HEDGE__V1__INPUT__INIT;
    input.kind_case = HEDGE__V1__INPUT__KIND_RESIZE;
    input.resize = &size;
    if (relay.terminal && size.rows)
        uplink_send(&input);
}

static size_t read_input(uint8_t *buffer)
{
    for (;;) {
        ssize_t count = read(STDIN_FILENO, buffer, INPUT_PIECE);
        if (count >= 0)
            return (size_t)count;
        if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1);
        } else if (errno != EINTR) {
            /* Passing this on as the end of input would make a part look like the whole. */
            complain("read standard input: %s", strerror(errno));
            leave(failure_code);
        }
    }
}

static void *pass_input(void *unused)
{
    static uint8_t typed[INPUT_PIECE], filtered[INPUT_PIECE + 1];
    struct detach_keys keys = {0};
    for (size_t count = 0; (count = read_input(typed)) > 0;) {
        Hedge__V1__Input input = HEDGE__V1__INPUT__INIT;
        input.kind_case = HEDGE__V1__INPUT__KIND_DATA;
        input.data = (ProtobufCBinaryData){count, typed};
        if (relay.terminal)
            input.data = (ProtobufCBinaryData){detach_keys_filter(&keys, typed, count, filtered), filtered};
        if (input.data.len)
            uplink_send(&input);
        if (keys.pressed)
            leave(0);
    }
    if (relay.close_input && !relay.terminal)
        send_input_end();
    return unused;
}

/* On a connection of its own, so that input which the container does not read cannot hold it up. */
static void signal_container(int number)
{
    Hedge__V1__KillRequest request = HEDGE__V1__KILL_REQUEST__INIT;
    request.target = (char *)relay.target;
    request.signal = number;
    struct err e;
    struct rpc_client *client = api_dial(&e);
    scoped_message void *done = client ? rpc_client_call(client, ZONES, "Kill", &request, &e) : NULL;
    rpc_client_close(client);
    bool exited = !done && (e.code == EBUSY || e.code == ENOENT);
    if (!done && !exited)
        complain("SIG%s was not passed on: %s", sigabbrev_np(number), e.text);
}

static void *pass_signals(void *unused)
{
    for (int number = 0; (number = interrupts_next()) > 0;) {
        Hedge__V1__Input input = HEDGE__V1__INPUT__INIT;
        input.kind_case = HEDGE__V1__INPUT__KIND_SIGNAL;
        input.signal = number;
        if (number == SIGWINCH)
            send_terminal_size();
        else if (relay.target)
            signal_container(number);
        else
            uplink_send(&input);
    }
    return unused;
}

static void uplink_set(struct rpc_stream *stream)
{
    pthread_mutex_lock(&uplink.lock);
    uplink.stream = stream;
    pthread_cond_broadcast(&uplink.opened);
    pthread_mutex_unlock(&uplink.lock);
}

static struct rpc_stream *attach(struct err *e)
{
    Hedge__V1__AttachRequest request = HEDGE__V1__ATTACH_REQUEST__INIT;
    request.target = (char *)relay.target;
    request.after_position = relay.position;
    Hedge__V1__Input input = HEDGE__V1__INPUT__INIT;
    input.kind_case = HEDGE__V1__INPUT__KIND_ATTACH;
    input.attach = &request;
    return api_open(ZONES, "Attach", &input, true, e);
}

static void *repeat_input_end(void *unused)
{
    send_input_end();
    return unused;
}

/* Returns a stream in place of one that has failed with `e`, or NULL. */
static struct rpc_stream *attach_again(struct rpc_stream *failed, struct err *e)
{
    if (!relay.target || e->code != ENOTCONN)
        return NULL;
    uplink_set(NULL);
    rpc_stream_free(failed);
    /* No thread touches the uplink while it has no stream. */
    if (uplink.carried_input)
        complain("lost the connection to zoned; input that was on its way may not have arrived");
    uplink.carried_input = false;
    if (!api_recover(e) || (uplink.input_ended && thread_start(repeat_input_end, NULL, e) < 0))
        return NULL;
    return attach(e);
}

void relay_write_output(const Hedge__V1__Output *output)
{
    if (output->kind_case == HEDGE__V1__OUTPUT__KIND_OUTPUT)
        output_write(STDOUT_FILENO, output->output.data, output->output.len);
    if (output->kind_case == HEDGE__V1__OUTPUT__KIND_ERROR_OUTPUT)
        output_write(STDERR_FILENO, output->error_output.data, output->error_output.len);
}

int relay_report_exit(const Hedge__V1__Exit *exit)
{
    terminal_restore();
    if (text_equal(exit->reason, "OOMKilled"))
        complain("the process ran out of memory and was killed (OOMKilled)");
    else if (text_equal(exit->reason, "TimedOut"))
        complain("the process timed out and was killed");
    else if (text_equal(exit->reason, "ZoneStopped"))
        complain("the zone stopped%s%s", *exit->message ? ": " : "", exit->message);
    else if (*exit->message)
        complain("%s", exit->message);
    return (int)MIN(exit->code, 255);
}

static int pass_output(struct rpc_stream *stream, struct err *e)
{
    for (;;) {
        scoped_message Hedge__V1__Output *output = NULL;
        int received = rpc_stream_receive(stream, &output, e);
        if (received <= 0)
            return received < 0 ? -1 : err_set(e, EPROTO, "zoned ended the call without an exit status");
        if (output->kind_case == HEDGE__V1__OUTPUT__KIND_EXIT)
            return relay_report_exit(output->exit);
        if (output->kind_case == HEDGE__V1__OUTPUT__KIND_INPUT_INTERRUPTED)
            complain("the zone's warden was replaced; input that was on its way may not have arrived");
        relay_write_output(output);
        for (size_t i = 0; i < api_piece_count(output); i++) {
            relay_write_output(output->batch->pieces[i]);
            relay.position = output->batch->pieces[i]->position;
        }
    }
}

int relay_check_input(bool terminal, bool input, struct err *e)
{
    if (terminal && input && !isatty(STDIN_FILENO))
        return err_set(e, ENOTTY, "the input device is not a TTY");
    return 0;
}

int relay_run(const struct relay *given, struct rpc_stream *stream, struct err *e)
{
    relay = *given;
    if (!stream && !(stream = attach(e)))
        return -1;
    interrupts_collect(relay.name);
    if (relay.terminal && relay.input && terminal_make_raw(e) < 0)
        return -1;
    if (thread_start(pass_signals, NULL, e) < 0 || (relay.input && thread_start(pass_input, NULL, e) < 0))
        return -1;
    do {
        uplink_set(stream);
        if (relay.terminal)
            interrupts_post(SIGWINCH);
        int code = pass_output(stream, e);
        if (code >= 0)
            return code;
    } while ((stream = attach_again(stream, e)));
    return -1;
}
