/* Finds what would keep a machine from being a node. It changes nothing, and needs neither Xen nor zoned. */
#pragma once

#include "lib/settings.h"

enum grade { GRADE_OK, GRADE_WARNING, GRADE_PROBLEM };

struct finding {
    const char *subject;
    enum grade grade;
    char *text;
    const char *remedy; /* NULL if it is GRADE_OK */
};

struct examination {
    const char *root; /* before each path of /proc, /sys, /boot and /lib; "" but in tests */
    const struct settings *settings;
    const char *subject; /* of the findings that are added next */
    struct finding *findings;
    size_t count;
};

void examine_machine(struct examination *exam);
void examine_cni(struct examination *exam);
void examine_containerd(struct examination *exam);
void examine_kubelet(struct examination *exam);
void examination_free(struct examination *exam);

printf_like(4) void found(struct examination *exam, enum grade grade, const char *remedy, const char *format,
                          ...);
#define found_ok(exam, ...) found(exam, GRADE_OK, NULL, __VA_ARGS__)

/* A file below the root, without its last line end, or NULL with errno set. */
printf_like(2) char *exam_read(const struct examination *exam, const char *format, ...);
bool exam_has(const struct examination *exam, const char *path);
