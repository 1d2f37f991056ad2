#include "daemon/symbols.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>

#include "lib/text-append.h"
#include "lib/text.h"

#define TABLE_MAX (32 * MIB)
enum { NAME_SHOWN = 100 };

struct symbol {
    uint64_t address, size;
    const char *name;
};

/* With a NUL after it. */
static void *read_part(int fd, uint64_t offset, uint64_t size)
{
    scoped_free char *part = size <= TABLE_MAX && offset <= INT64_MAX ? xcalloc(1, size + 1) : NULL;
    return part && pread(fd, part, size, (off_t)offset) == (ssize_t)size ? pointer_take(part) : NULL;
}

/* Of those at one address, the longest comes last. */
static int by_address(const void *a, const void *b)
{
    const struct symbol *first = a, *second = b;
    if (first->address != second->address)
        return first->address < second->address ? -1 : 1;
    return (first->size > second->size) - (first->size < second->size);
}

static bool take_table(struct symbols *symbols, int fd, const Elf64_Shdr *table, const Elf64_Shdr *names)
{
    scoped_free Elf64_Sym *entries = read_part(fd, table->sh_offset, table->sh_size);
    if (!entries || !(symbols->names = read_part(fd, names->sh_offset, names->sh_size)))
        return false;
    size_t count = table->sh_size / sizeof *entries;
    symbols->items = xcalloc(count + 1, sizeof *symbols->items);
    /* Functions in assembly have no type. */
    for (const Elf64_Sym *entry = entries; entry < entries + count; entry++)
        if ((ELF64_ST_TYPE(entry->st_info) == STT_FUNC || ELF64_ST_TYPE(entry->st_info) == STT_NOTYPE) &&
            entry->st_size && entry->st_name < names->sh_size)
            symbols->items[symbols->count++] =
                (struct symbol){entry->st_value, entry->st_size, symbols->names + entry->st_name};
    qsort(symbols->items, symbols->count, sizeof *symbols->items, by_address);
    return true;
}

int symbols_read(struct symbols *symbols, const char *path, struct err *e)
{
    *symbols = (struct symbols){0};
    scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return err_sys(e, "open %s", path);
    scoped_free Elf64_Ehdr *header = read_part(fd, 0, sizeof *header);
    scoped_free Elf64_Shdr *sections =
        header ? read_part(fd, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr)) : NULL;
    for (size_t i = 0; sections && i < header->e_shnum; i++) {
        if (sections[i].sh_type != SHT_SYMTAB)
            continue;
        if (sections[i].sh_link < header->e_shnum &&
            take_table(symbols, fd, &sections[i], &sections[sections[i].sh_link]))
            return 0;
        return err_set(e, ENOEXEC, "the kernel's symbol table is damaged, or over the limit of 32 MiB");
    }
    return 0;
}

void symbols_free(struct symbols *symbols)
{
    free(symbols->items);
    free(symbols->names);
    *symbols = (struct symbols){0};
}

static const char *find_name(const struct symbols *symbols, uint64_t address)
{
    size_t low = 0;
    for (size_t high = symbols->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (symbols->items[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct symbol *before = low ? &symbols->items[low - 1] : NULL;
    return before && address - before->address < before->size && *before->name &&
                   text_is_word(before->name, NAME_SHOWN, ";")
               ? before->name
               : NULL;
}

char *symbols_fold(const struct symbols *symbols, const struct stack *stack)
{
    if (stack->kind != STACK_KERNEL)
        return xstrdup(stack->kind == STACK_IDLE ? "[idle]" : "[user]");
    char *text = xstrdup("[kernel]");
    for (size_t i = stack->depth; i-- > 0;) {
        const char *name = find_name(symbols, stack->addresses[i]);
        if (name)
            text_append(&text, ";%s", name);
        else
            text_append(&text, ";%#" PRIx64, stack->addresses[i]);
    }
    return text;
}
