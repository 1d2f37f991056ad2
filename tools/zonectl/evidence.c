#include "lib/text-append.h"
#include "lib/text.h"
#include "tools/zonectl/archive-file.h"
#include "tools/zonectl/json.h"
#include "tools/zonectl/qcow.h"
#include "tools/zonectl/verb.h"

enum { EVIDENCE_FORMAT = 1, MEMBER_NAME_MAX = 90 };

static const char *given_path;
static char *problems;

static const struct option_spec options[] = {
    {'w', "write", "FILE", option_text, &given_path, "the archive to make (default: ZONE-evidence.tar)"},
    {0},
};

static int append_json(struct archive *archive, json_t *taken, size_t flags, struct err *e)
{
    json_auto_t *json = taken;
    scoped_free char *text = json_dumps(json, flags);
    return archive_append(archive, text, strlen(text), e) < 0 ? -1 : archive_append(archive, "\n", 1, e);
}

static void note_problem(const char *file, const char *problem)
{
    complain("%s is missing or cut short: %s", file, problem);
    text_append(&problems, "%s: %s\n", file, problem);
}

static int add_problems(struct archive *archive, struct err *e)
{
    if (problems && archive_begin(archive, "PROBLEMS", e) < 0)
        return -1;
    return problems ? archive_append(archive, problems, strlen(problems), e) : 0;
}

static int add_piece(struct archive *archive, struct qcow *disk, char **file,
                     const Hedge__V1__EvidencePiece *piece, struct err *e)
{
    if (piece && *piece->problem) {
        note_problem(piece->file, piece->problem);
        return 0;
    }
    if (!piece || !text_equal(*file, piece->file)) {
        if (disk->disk_size && qcow_finish(disk, e) < 0)
            return -1;
        if (!piece)
            return 0;
        if (!text_is_word(piece->file, MEMBER_NAME_MAX, "/\\"))
            return err_set(e, EPROTO, "zoned sent a file with a strange name");
        free(*file);
        *file = xstrdup(piece->file);
        *disk = (struct qcow){.archive = archive, .disk_size = piece->disk_size};
        scoped_free char *name = xasprintf("%s.%s", piece->file, piece->disk_size ? "qcow2" : "core");
        if (archive_begin(archive, name, e) < 0)
            return -1;
    }
    return disk->disk_size ? qcow_write(disk, piece->offset, piece->data.data, piece->data.len, e)
                           : archive_append(archive, piece->data.data, piece->data.len, e);
}

static int add_memory_and_disks(struct archive *archive, char *id, struct err *e)
{
    Hedge__V1__Target target = HEDGE__V1__TARGET__INIT;
    target.target = id;
    scoped_stream struct rpc_stream *stream = api_open(ZONES, "Evidence", &target, false, e);
    scoped_free char *file = xstrdup("");
    struct qcow disk = {0};
    for (int received = 1; received > 0;) {
        scoped_message Hedge__V1__EvidencePiece *piece = NULL;
        if (!stream || (received = rpc_stream_receive(stream, &piece, e)) < 0 ||
            add_piece(archive, &disk, &file, piece, e) < 0)
            return -1;
    }
    return 0;
}

static int add_console(struct archive *archive, char *id, struct err *e)
{
    Hedge__V1__ConsoleRequest request = HEDGE__V1__CONSOLE_REQUEST__INIT;
    request.zone = id;
    scoped_stream struct rpc_stream *stream = api_open(ZONES, "Console", &request, false, e);
    for (int received = stream ? archive_begin(archive, "console.log", e) : -1; received >= 0;) {
        scoped_message Hedge__V1__Output *output = NULL;
        if ((received = rpc_stream_receive(stream, &output, e)) <= 0)
            return received;
        for (size_t i = 0; received >= 0 && i < api_piece_count(output); i++)
            received = archive_append(archive, output->batch->pieces[i]->output.data,
                                      output->batch->pieces[i]->output.len, e);
    }
    return -1;
}

static int add_events(struct archive *archive, const char *id, struct err *e)
{
    Hedge__V1__EventsRequest request = HEDGE__V1__EVENTS_REQUEST__INIT;
    request.since = 1, request.no_follow = request.processes = true;
    scoped_stream struct rpc_stream *stream = api_open(ZONES, "Events", &request, false, e);
    for (int received = stream ? archive_begin(archive, "events.jsonl", e) : -1; received >= 0;) {
        scoped_message Hedge__V1__Event *event = NULL;
        if ((received = rpc_stream_receive(stream, &event, e)) <= 0)
            return received;
        if (text_equal(event->zone_id, id))
            received = append_json(archive, message_json(event), JSON_COMPACT, e);
    }
    return -1;
}

static int add_description(struct archive *archive, const Hedge__V1__Zone *zone, struct err *e)
{
    bool has_flows = zone->network || zone->dialling;
    scoped_message Hedge__V1__FlowBatch *flows = has_flows ? api_list_flows(zone->id, e) : NULL;
    if (has_flows && !flows)
        note_problem("flows.jsonl", e->text);
    if (archive_begin(archive, "flows.jsonl", e) < 0)
        return -1;
    for (size_t i = 0; flows && i < flows->n_flows; i++)
        if (append_json(archive, message_json(flows->flows[i]), JSON_COMPACT, e) < 0)
            return -1;
    json_int_t lost = flows && flows->n_lost ? (json_int_t)flows->lost[0]->count : 0;
    if (archive_begin(archive, "zone.json", e) < 0)
        return -1;
    return append_json(archive,
                       json_pack("{sisIso}", "format", EVIDENCE_FORMAT, "lost_flow_records", lost, "zone",
                                 message_json(zone)),
                       JSON_INDENT(2), e);
}

static int fill(struct archive *archive, const void *context, struct err *e)
{
    const Hedge__V1__Zone *zone = context;
    return add_description(archive, zone, e) < 0 || add_memory_and_disks(archive, zone->id, e) < 0 ||
                   add_console(archive, zone->id, e) < 0 || add_events(archive, zone->id, e) < 0
               ? -1
               : add_problems(archive, e);
}

static int evidence(char **operands, struct err *e)
{
    scoped_message Hedge__V1__Zone *zone = api_get_zone(operands[0], e);
    if (!zone)
        return -1;
    if (!zone->quarantine)
        return err_set(e, EINVAL, "zone %s is not in quarantine; run zonectl quarantine first", zone->name);
    scoped_free char *directory = xasprintf("%s-evidence", zone->name);
    if (archive_make(given_path, directory, fill, zone, e) < 0)
        return -1;
    return problems != NULL;
}

const struct verb evidence_verb = {
    .name = "evidence",
    .summary = "Write a quarantined zone's memory, disks, flows, events and console to one archive",
    .details = "This pauses the zone, until it is released. The archive holds all of the zone's secrets.",
    .syntax = {.options = options, .operands = "ZONE", .least = 1, .most = 1},
    .run = evidence,
};
