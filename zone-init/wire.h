/* Short names for the messages of proto/idm.proto. */
#pragma once

#include "proto/idm.pb-c.h"

typedef Hedge__Idm__Attributes Attributes;
typedef Hedge__Idm__Configure Configure;
typedef Hedge__V1__Confinement Confinement;
typedef Hedge__V1__ContainerFigures ContainerFigures;
typedef Hedge__Idm__ContainerUsage ContainerUsage;
typedef Hedge__Idm__Entry Entry;
typedef Hedge__Idm__Exit Exit;
typedef Hedge__Idm__Extent Extent;
typedef Hedge__Idm__FromZone FromZone;
typedef Hedge__Idm__Mount Mount;
typedef Hedge__Idm__Process ProcessSpec;
typedef Hedge__Idm__PutVolumes PutVolumes;
typedef Hedge__Idm__Size Size;
typedef Hedge__Idm__StartContainer StartContainer;
typedef Hedge__Idm__TerminalSize TerminalSize;
typedef Hedge__Idm__ToZone ToZone;
typedef Hedge__Idm__UpdateContainer UpdateContainer;
typedef Hedge__Idm__Volume Volume;

#define PROCESSES(kind) HEDGE__V1__CONFINEMENT__PROCESSES__##kind
#define EVENT(kind) HEDGE__IDM__EVENT__KIND__##kind
#define TO_ZONE(kind) HEDGE__IDM__TO_ZONE__KIND_##kind

/* from_zone(EXIT, .exit = &exit) points to a message that lasts until the end of the block. */
#define from_zone(kind, ...) \
    (&(FromZone){.base = PROTOBUF_C_MESSAGE_INIT(&hedge__idm__from_zone__descriptor), \
                 .kind_case = HEDGE__IDM__FROM_ZONE__KIND_##kind, \
                 __VA_ARGS__})
