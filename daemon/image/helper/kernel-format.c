/* The formats inside a kernel image. Xen and zones are little-endian x86, like this program. */
#include <elf.h>

#include "daemon/image/helper/kernel.h"
#include "lib/text.h"

/* From Linux's Documentation/arch/x86/boot.rst. */
enum {
    SECTOR_SIZE = 512,
    SETUP_SECTORS_AT = 0x1f1,
    MAGIC_AT = 0x202,
    PROTOCOL_AT = 0x206,
    PAYLOAD_OFFSET_AT = 0x248,
    PAYLOAD_SIZE_AT = 0x24c,
    HEADER_END = 0x250,
    PROTOCOL_WITH_PAYLOAD = 0x208,
};

/* From Xen's public/elfnote.h. */
enum { NOTE_PV_ENTRY = 1, NOTE_PVH_ENTRY = 18 };

char *metadata_value(const char *text, const char *key)
{
    const char *value = "";
    for (const char *line = text_after(text, "\xef\xbb\xbf") ?: text; *line; line += strcspn(line, "\n")) {
        line += strspn(line, " \t\r\n");
        const char *rest = text_after(line, key);
        if (rest && *(rest += strspn(rest, " \t")) == '=')
            value = rest + 1 + strspn(rest + 1, " \t");
    }
    size_t length = strcspn(value, "\r\n");
    while (length && strchr(" \t", value[length - 1]))
        length--;
    bool quoted = length >= 2 && strchr("\"'", value[0]) && value[length - 1] == value[0];
    return quoted ? xstrndup(value + 1, length - 2) : xstrndup(value, length);
}

static bool holds(struct span span, uint64_t offset, uint64_t size)
{
    return offset <= span.size && size <= span.size - offset;
}

static uint32_t number_at(struct span span, size_t offset, size_t size)
{
    uint32_t number = 0;
    memcpy(&number, span.data + offset, size);
    return number;
}

int bzimage_payload(struct span image, struct span *payload, struct err *e)
{
    if (image.size < HEADER_END || memcmp(image.data + MAGIC_AT, "HdrS", 4) != 0)
        return 0;
    if (number_at(image, PROTOCOL_AT, 2) < PROTOCOL_WITH_PAYLOAD)
        return err_set(e, EINVAL, "the bzImage is too old: it has no boot protocol 2.08");
    uint64_t setup_sectors = image.data[SETUP_SECTORS_AT] ?: 4;
    uint64_t offset = (setup_sectors + 1) * SECTOR_SIZE + number_at(image, PAYLOAD_OFFSET_AT, 4);
    uint64_t size = number_at(image, PAYLOAD_SIZE_AT, 4);
    if (size <= sizeof(uint32_t) || !holds(image, offset, size))
        return err_set(e, EINVAL, "the bzImage is cut off");
    /* The expanded size comes last. Only gzip counts it as part of its own format. */
    bool is_gzip = memcmp(image.data + offset, "\x1f\x8b", 2) == 0;
    *payload = (struct span){image.data + offset, is_gzip ? size : size - sizeof(uint32_t)};
    return 1;
}

/* The types of Xen's notes, as bits. */
static uint32_t xen_notes(struct span notes)
{
    uint32_t types = 0;
    Elf64_Nhdr note;
    for (uint64_t at = 0; holds(notes, at, sizeof note);) {
        memcpy(&note, notes.data + at, sizeof note);
        at += sizeof note;
        if (note.n_namesz == sizeof "Xen" && holds(notes, at, sizeof "Xen") &&
            memcmp(notes.data + at, "Xen", sizeof "Xen") == 0 && note.n_type < 32)
            types |= 1U << note.n_type;
        at += roundup((uint64_t)note.n_namesz, 4) + roundup((uint64_t)note.n_descsz, 4);
    }
    return types;
}

int elf_check_pv(struct span elf, bool *has_pvh, struct err *e)
{
    Elf64_Ehdr header;
    if (elf.size < sizeof header || memcmp(elf.data, ELFMAG, SELFMAG) != 0)
        return err_set(e, EINVAL,
                       "/kernel/image is neither an ELF file nor a bzImage with gzip, xz, zstd or LZ4");
    memcpy(&header, elf.data, sizeof header);
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_X86_64)
        return err_set(e, EINVAL, "the architecture of /kernel/image is not x86_64");
    Elf64_Phdr segment;
    if (header.e_phentsize != sizeof segment || !holds(elf, header.e_phoff, header.e_phnum * sizeof segment))
        return err_set(e, EINVAL, "/kernel/image is damaged or cut off");
    uint32_t notes = 0;
    for (size_t i = 0; i < header.e_phnum; i++) {
        memcpy(&segment, elf.data + header.e_phoff + i * sizeof segment, sizeof segment);
        if (!holds(elf, segment.p_offset, segment.p_filesz))
            return err_set(e, EINVAL, "/kernel/image is damaged or cut off");
        if (segment.p_type == PT_NOTE)
            notes |= xen_notes((struct span){elf.data + segment.p_offset, segment.p_filesz});
    }
    *has_pvh = notes & 1U << NOTE_PVH_ENTRY;
    if (notes & 1U << NOTE_PV_ENTRY)
        return 0;
    return err_set(e, ENOTSUP, "%s; build it with CONFIG_XEN_PV=y",
                   *has_pvh ? "it boots only as PVH" : "its ELF notes give Xen no entry point");
}
