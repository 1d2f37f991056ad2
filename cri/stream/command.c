/* Exec and attach: a client's streams joined to one process. */
#include "cri/stream/command-json.h"
#include "cri/stream/session.h"
#include "lib/message.h"
#include "lib/text.h"

/* In the order of WebSocket's channels. */
enum role { INPUT, OUTPUT, ERROR_OUTPUT, STATUS, RESIZE, ROLE_COUNT };
static const char *const role_names[] = {"stdin", "stdout", "stderr", "error", "resize"};

struct command {
    struct session *session;
    struct relay *relay; /* NULL until all streams are open, and after the end */
    struct {
        bool wanted, open;
        uint32_t number;
    } streams[ROLE_COUNT];
    struct resize_reader size;
    bool finished;
};

static enum role role_of(const struct command *command, uint32_t stream)
{
    enum role role = INPUT;
    while (role < ROLE_COUNT && !(command->streams[role].open && command->streams[role].number == stream))
        role++;
    return role;
}

static void send_as(struct command *command, enum role role, ProtobufCBinaryData data)
{
    struct mux *mux = command->session->mux;
    if (command->streams[role].open && data.len)
        mux->send(mux, command->streams[role].number, data.data, data.len);
}

static bool has_terminal(const struct command *command)
{
    return command->streams[RESIZE].wanted;
}

/* A container's input outlasts a client, unless it is a pipe that was made for just one. */
static bool owns_input(const struct command *command)
{
    const struct ticket *ticket = command->session->ticket;
    return command->streams[INPUT].wanted && (ticket->exec || (ticket->stdin_once && !has_terminal(command)));
}

static void leave_process(struct command *command)
{
    if (command->session->ticket->exec && has_terminal(command))
        relay_cancel(&command->relay); /* which hangs the terminal up */
    if (command->relay && owns_input(command))
        relay_end_input(command->relay);
    relay_release(&command->relay);
}

static void finish(struct command *command, const char *failure, uint32_t code)
{
    struct session *session = command->session;
    command->finished = true;
    leave_process(command);
    scoped_free char *status = status_text(failure, code, session->protocol->plain_status);
    send_as(command, STATUS, message_bytes(status));
    if (session->mux->end_all)
        session->mux->end_all(session->mux);
    for (enum role role = INPUT; role < ROLE_COUNT; role++) {
        if (command->streams[role].open && session->mux->end)
            session->mux->end(session->mux, command->streams[role].number);
        command->streams[role].open = false;
    }
}

static void take_exit(struct command *command, const Hedge__V1__Exit *exit)
{
    relay_cancel(&command->relay);
    if (command->session->ticket->attach)
        finish(command, NULL, 0); /* clients take a container's code from its pod */
    else
        finish(command, text_equal(exit->reason, "StartError") ? exit->message : NULL, exit->code);
}

static void take_piece(struct command *command, const Hedge__V1__Output *piece)
{
    if (piece->kind_case == OUTPUT(OUTPUT))
        send_as(command, OUTPUT, piece->output);
    else if (piece->kind_case == OUTPUT(ERROR_OUTPUT))
        send_as(command, ERROR_OUTPUT, piece->error_output);
}

static void on_output(void *owner, const Hedge__V1__Output *output)
{
    struct command *command = owner;
    switch (output->kind_case) {
    case OUTPUT(BATCH):
        for (size_t i = 0; i < output->batch->n_pieces; i++)
            take_piece(command, output->batch->pieces[i]);
        break;
    case OUTPUT(INPUT_INTERRUPTED):
        send_as(command, has_terminal(command) ? OUTPUT : ERROR_OUTPUT,
                message_bytes("hedge: the zone's warden was replaced, and some input may be lost\r\n"));
        break;
    case OUTPUT(EXIT):
        take_exit(command, output->exit);
        break;
    default:
        take_piece(command, output);
    }
}

static void on_call_ended(void *owner, const struct err *failure)
{
    finish(owner, failure ? failure->text : "zoned did not say how the process ended", 0);
}

static const struct relay_observer observer = {on_output, on_call_ended};

static struct relay *call_exec(struct command *command, const struct ticket *ticket)
{
    scoped_free ProtobufCBinaryData *args = xcalloc(ticket->exec->n_cmd, sizeof *args);
    for (size_t i = 0; i < ticket->exec->n_cmd; i++)
        args[i] = message_bytes(ticket->exec->cmd[i]);
    Hedge__V1__Process process = HEDGE__V1__PROCESS__INIT;
    process.args = args;
    process.n_args = ticket->exec->n_cmd;
    process.terminal = ticket->exec->tty;
    process.open_input = ticket->exec->stdin;
    Hedge__V1__ExecRequest request = HEDGE__V1__EXEC_REQUEST__INIT;
    request.target = ticket->target;
    request.process = &process;
    return relay_open(&command->session->relays, "Exec", input_of(EXEC, .exec = &request), &observer,
                      command);
}

static struct relay *call_attach(struct command *command, const struct ticket *ticket)
{
    Hedge__V1__AttachRequest request = HEDGE__V1__ATTACH_REQUEST__INIT;
    request.target = ticket->target;
    request.only_new_output = true;
    return relay_open(&command->session->relays, "Attach", input_of(ATTACH, .attach = &request), &observer,
                      command);
}

static void begin_if_complete(struct command *command)
{
    for (enum role role = INPUT; role < ROLE_COUNT; role++)
        if (command->streams[role].wanted && !command->streams[role].open)
            return;
    const struct ticket *ticket = command->session->ticket;
    command->session->awaits_streams = false;
    command->relay = ticket->exec ? call_exec(command, ticket) : call_attach(command, ticket);
}

static void on_opened(void *owner, uint32_t stream, const struct stream_headers *headers)
{
    struct command *command = owner;
    struct mux *mux = command->session->mux;
    enum role role = INPUT;
    while (role < ROLE_COUNT && !text_equal(headers->type, role_names[role]))
        role++;
    if (role == ROLE_COUNT || !command->streams[role].wanted || command->streams[role].open ||
        command->finished) {
        mux->refuse(mux, stream);
        return;
    }
    command->streams[role].open = true;
    command->streams[role].number = stream;
    mux->accept(mux, stream);
    begin_if_complete(command);
}

static bool is_running(struct command *command)
{
    if (!command->relay)
        finish(command, "the client sent input before it had opened all its streams", 0);
    return command->relay != NULL;
}

static void on_received(void *owner, uint32_t stream, const uint8_t *data, size_t size)
{
    struct command *command = owner;
    enum role role = role_of(command, stream);
    if (role == INPUT && is_running(command))
        relay_send(command->relay, data, size);
    if (role != RESIZE || !is_running(command))
        return;
    struct err e;
    int changed = resize_read(&command->size, data, size, &e);
    if (changed < 0)
        finish(command, e.text, 0);
    else if (changed)
        relay_resize(command->relay, command->size.rows, command->size.columns);
}

static void on_ended(void *owner, uint32_t stream, bool reset)
{
    struct command *command = owner;
    enum role role = role_of(command, stream);
    if (role == INPUT && is_running(command)) {
        if (owns_input(command))
            relay_end_input(command->relay);
        else
            finish(command, NULL, 0); /* it detaches */
    } else if (reset && (role == OUTPUT || role == ERROR_OUTPUT || role == STATUS)) {
        command->streams[role].open = false;
        finish(command, "the client stopped reading the output", 0);
    }
}

static void on_closed(void *owner)
{
    leave_process(owner);
    free(owner);
}

void command_start(struct session *session)
{
    static const struct session_job job = {{on_opened, on_received, on_ended}, on_closed};
    const Runtime__V1__ExecRequest *exec = session->ticket->exec;
    const Runtime__V1__AttachRequest *attach = session->ticket->attach;
    struct command *command = xcalloc(1, sizeof *command);
    command->session = session;
    command->streams[INPUT].wanted = exec ? exec->stdin : attach->stdin;
    command->streams[OUTPUT].wanted = exec ? exec->stdout : attach->stdout;
    command->streams[ERROR_OUTPUT].wanted = exec ? exec->stderr : attach->stderr;
    command->streams[STATUS].wanted = true;
    command->streams[RESIZE].wanted = exec ? exec->tty : attach->tty;
    session_employ(session, &job, command);
    session->awaits_streams = true;
    if (session->protocol->carrier != OVER_WEBSOCKET)
        return;

    for (enum role role = INPUT; role < ROLE_COUNT; role++) {
        command->streams[role].open = command->streams[role].wanted;
        command->streams[role].number = role;
    }
    /* Clients wait for an empty message on the first channel that they read. */
    enum role first = OUTPUT;
    while (!command->streams[first].wanted)
        first++;
    session->mux->send(session->mux, first, "", 0);
    begin_if_complete(command);
}
