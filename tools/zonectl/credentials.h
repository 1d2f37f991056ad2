/* Registry credentials, found where Docker keeps them. No error quotes a secret. */
#pragma once

#include <jansson.h>

#include "lib/base.h"

/* What is not known is NULL. */
struct credentials {
    char *username, *password, *identity_token;
};

/* Looks in config.json in $DOCKER_CONFIG or ~/.docker. `host` is as reference_parse gives it. */
int credentials_find(const char *host, struct credentials *found, struct err *e);
void credentials_free(struct credentials *credentials);

/* Asks the program docker-credential-`helper`. Returns 1 with its answer to release, or 0 if it has none. */
int credential_helper_ask(const char *helper, const char *server, json_t **answer, struct err *e);
