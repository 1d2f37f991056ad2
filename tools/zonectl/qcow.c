#include "tools/zonectl/qcow.h"

#include <endian.h>

enum { CLUSTER_BITS = 16, CLUSTER = 1 << CLUSTER_BITS, FIXED_CLUSTERS = 2 };
#define TABLE_SPAN ((uint64_t)CLUSTER / sizeof(uint64_t) * CLUSTER)
#define COUNTS_PER_BLOCK (CLUSTER / sizeof(uint16_t))
#define USED_ONCE (UINT64_C(1) << 63)

/* Of version 2, big-endian. */
struct __attribute__((packed)) header {
    uint32_t magic, version;
    uint64_t backing_offset;
    uint32_t backing_size, cluster_bits;
    uint64_t disk_size;
    uint32_t encryption, first_table_entries;
    uint64_t first_table, count_table;
    uint32_t count_table_clusters, snapshots;
    uint64_t snapshot_table;
};

static uint64_t allocate(struct qcow *qcow, uint64_t count)
{
    qcow->clusters += count;
    return (FIXED_CLUSTERS + qcow->clusters - count) * CLUSTER;
}

static int put_entry(struct qcow *qcow, uint64_t table, uint64_t index, uint64_t value, struct err *e)
{
    return archive_write(qcow->archive, table + index * sizeof value, &(uint64_t){htobe64(value)},
                         sizeof value, e);
}

static bool begins_anew(const struct qcow *qcow, uint64_t offset, uint64_t span)
{
    return !qcow->last_end || offset / span != (qcow->last_end - 1) / span;
}

int qcow_write(struct qcow *qcow, uint64_t offset, const uint8_t *data, size_t size, struct err *e)
{
    if (qcow->disk_size > QCOW_DISK_MAX || offset < qcow->last_end || offset > qcow->disk_size ||
        size > qcow->disk_size - offset)
        return err_set(e, EPROTO, "a piece of a disk is out of place");
    for (size_t part; (part = MIN(size, CLUSTER - offset % CLUSTER));
         offset += part, data += part, size -= part) {
        if (begins_anew(qcow, offset, TABLE_SPAN) &&
            put_entry(qcow, CLUSTER, offset / TABLE_SPAN, (qcow->table = allocate(qcow, 1)) | USED_ONCE, e) <
                0)
            return -1;
        if (begins_anew(qcow, offset, CLUSTER) &&
            put_entry(qcow, qcow->table, offset % TABLE_SPAN / CLUSTER,
                      (qcow->data = allocate(qcow, 1)) | USED_ONCE, e) < 0)
            return -1;
        if (archive_write(qcow->archive, qcow->data + offset % CLUSTER, data, part, e) < 0)
            return -1;
        qcow->last_end = offset + part;
    }
    return 0;
}

/* Every cluster is used once, those of these counts included. Returns their table's offset, or 0. */
static uint64_t write_counts(struct qcow *qcow, struct err *e)
{
    uint64_t table = allocate(qcow, 1),
             blocks = howmany(FIXED_CLUSTERS + qcow->clusters, COUNTS_PER_BLOCK - 1);
    uint64_t first = allocate(qcow, blocks), left = FIXED_CLUSTERS + qcow->clusters;
    scoped_free uint16_t *counts = xcalloc(1, CLUSTER);
    for (uint64_t block = 0; block < blocks; block++) {
        for (size_t i = 0; i<COUNTS_PER_BLOCK; i++, left -= left> 0)
            counts[i] = htobe16(left > 0);
        if (put_entry(qcow, table, block, first + block * CLUSTER, e) < 0 ||
            archive_write(qcow->archive, first + block * CLUSTER, counts, CLUSTER, e) < 0)
            return 0;
    }
    return table;
}

int qcow_finish(struct qcow *qcow, struct err *e)
{
    uint64_t count_table = write_counts(qcow, e);
    struct header header = {.magic = htobe32(0x514649fb),
                            .version = htobe32(2),
                            .cluster_bits = htobe32(CLUSTER_BITS),
                            .disk_size = htobe64(qcow->disk_size),
                            .first_table_entries = htobe32((uint32_t)howmany(qcow->disk_size, TABLE_SPAN)),
                            .first_table = htobe64(CLUSTER),
                            .count_table = htobe64(count_table),
                            .count_table_clusters = htobe32(1)};
    return count_table ? archive_write(qcow->archive, 0, &header, sizeof header, e) : -1;
}
