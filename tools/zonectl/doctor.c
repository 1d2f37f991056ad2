#include "tools/doctor/doctor.h"

#include "tools/zonectl/json.h"
#include "tools/zonectl/verb.h"

static const char *const grades[] = {
    [GRADE_OK] = "ok", [GRADE_WARNING] = "warning", [GRADE_PROBLEM] = "problem"};

static bool json;

static const struct option_spec options[] = {FORMAT_OPTIONS(&json), {0}};

static int load_settings(struct examination *exam, struct settings *settings, struct err *e)
{
    exam->subject = "Configuration";
    if (settings_load(settings, SETTINGS_PATH, false, e) == 0) {
        found_ok(exam, "%s", exam_has(exam, SETTINGS_PATH) ? SETTINGS_PATH : "the defaults");
        return 0;
    }
    found(exam, GRADE_PROBLEM, "Mend it: the daemons will not start. The other checks assume the defaults",
          "%s", e->text);
    return settings_load(settings, "/dev/null", false, e);
}

static void show(const struct examination *exam)
{
    json_auto_t *all = json_array();
    for (const struct finding *one = exam->findings; one < exam->findings + exam->count; one++) {
        json_array_append_new(all,
                              json_pack("{ssssssss}", "subject", one->subject, "grade", grades[one->grade],
                                        "text", one->text, "remedy", one->remedy ?: ""));
        if (!json)
            say_line("%-9s%s: %s", grades[one->grade], one->subject, one->text);
        if (!json && one->remedy)
            say_line("%9s  %s", "", one->remedy);
    }
    if (json)
        print_json(pointer_take(all));
}

static int doctor(char **operands, struct err *e)
{
    (void)operands;
    if (verb_refuse_node(e) < 0)
        return -1;
    scoped(settings_free) struct settings settings = {0};
    scoped(examination_free) struct examination exam = {.root = "", .settings = &settings};
    if (load_settings(&exam, &settings, e) < 0)
        return -1;
    examine_machine(&exam);
    examine_cni(&exam);
    examine_containerd(&exam);
    examine_kubelet(&exam);
    show(&exam);
    for (size_t i = 0; i < exam.count; i++)
        if (exam.findings[i].grade == GRADE_PROBLEM)
            return 1;
    return 0;
}

const struct verb doctor_verb = {
    .name = "doctor",
    .summary = "Check that this machine can be a node, and say how to mend what it lacks",
    .details =
        "It changes nothing, and works before Xen's first boot. It exits with 1 if it finds a problem.",
    .syntax = {.options = options},
    .run = doctor,
};
