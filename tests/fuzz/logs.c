/* A log file, which a warden wrote and zoned reads. */
#include "daemon/warden/log-segment.h"
#include "tests/fuzz/fuzz.h"

bool fuzz(struct input input)
{
    as_file(take_part(&input), segment_name(1, LOG_FIRST_SEGMENT).text);
    as_file(input, segment_name(1, LOG_FIRST_SEGMENT + 1).text);
    scoped_fd int dir = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct err e;
    struct log_record record;
    struct log_reader *reader = log_reader_open(dir, 1, 0, &e);
    while (reader && log_reader_next(reader, &record, &e) > 0 && record.kind != LOG_EXIT) {
        require(record.size <= LOG_DATA_MAX);
        touch(record.data, record.size);
    }
    log_reader_close(reader);
    return log_find_exit(dir, 1, &record, &e) > 0;
}
