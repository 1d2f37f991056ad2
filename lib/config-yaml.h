/* The syntax half of lib/config. */
#pragma once

#include <yaml.h>

#include "lib/base.h"

/* Parses the file's one document, within the limits of lib/config.h. The caller deletes `document`. */
int config_yaml_load(const char *path, yaml_document_t *document, struct err *e);
