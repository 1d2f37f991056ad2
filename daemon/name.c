#include "daemon/name.h"

#include <ctype.h>
#include <string.h>

int name_check(const char *name, struct err *e)
{
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) ||
           (length > 0 && name[length] && strchr("_.-", name[length])))
        length++;
    if (length == 0 || length > NAME_SIZE_MAX || name[length])
        return err_set(e, EINVAL,
                       "\"%.100s\" is not a valid name: use up to %d letters, digits, '_', '.' and '-', "
                       "starting with a letter or digit",
                       name, NAME_SIZE_MAX);
    return 0;
}
