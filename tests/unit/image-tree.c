#include <stdio.h>

#include "daemon/image/helper/tree.h"
#include "tests/unit/lib-testing.h"

/* "d/" is a directory, "a>b" a symbolic link, "a=b" a hard link, and "|" starts the next layer. */
static int apply_word(struct tree *tree, char *word, struct err *e)
{
    if (text_equal(word, "|")) {
        tree_begin_layer(tree);
        return 0;
    }
    char kind = word[strcspn(word, ">=")], *name = strsep(&word, ">=");
    scoped_free char *path = path_clean(name, e);
    int whiteout = path ? tree_whiteout(tree, path, e) : -1;
    if (whiteout != 0)
        return whiteout;
    if (kind == '=')
        return tree_link(tree, path, word, e);
    struct inode inode = {.attributes.mode = word                            ? S_IFLNK
                                             : name[strlen(name) - 1] == '/' ? S_IFDIR
                                                                             : S_IFREG};
    if (word)
        inode.target = memcpy(tree_allocate(tree, strlen(word) + 1), word, strlen(word) + 1);
    return tree_put(tree, path, &inode, e);
}

static void print_tree(FILE *out, const struct dentry *directory, const char *prefix)
{
    scoped_free struct dentry **children = tree_list(directory);
    for (struct dentry **child = children; *child; child++) {
        assert_ptr_equal((*child)->parent, directory);
        bool is_directory = S_ISDIR((*child)->inode->attributes.mode);
        assert_true(is_directory || !(*child)->children);
        scoped_free char *path = xasprintf("%s%s%s", prefix, (*child)->name, is_directory ? "/" : "");
        fprintf(out, "%s ", path);
        print_tree(out, *child, path);
    }
}

/* Returns the tree's paths, or the error. */
static char *outcome_of(const char *script)
{
    scoped(tree_free) struct tree tree;
    tree_init(&tree, 100);
    tree_begin_layer(&tree);
    scoped_free char *copy = xstrdup(script);
    struct err e;
    for (char *rest = copy, *word; (word = strsep(&rest, " "));)
        if (*word && apply_word(&tree, word, &e) < 0)
            return xstrdup(e.text);
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    print_tree(out, tree.root, "");
    fclose(out);
    return text;
}

static void layers_follow_the_rules(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"./a//b/../c /d", "a/ a/c d "},
        {"a/x | a/.wh.x", "a/ "},
        {"a/x | a/x a/.wh.x", "a/ a/x "},
        {"a/x | a/y .wh.a", "a/ a/y "},
        {"a b/c | d .wh..wh..opq", "d "},
        {"a/x | a | a/", "a/ "},
        {"a/x | a/", "a/ a/x "},
        {"usr/lib/x lib/x | lib>usr/lib lib/.wh.x", "lib usr/ usr/lib/ usr/lib/x "},
        {"usr/lib/x lib>usr/lib | lib/.wh.x", "lib usr/ usr/lib/ "},
        {"a>/b/c | a/x", "a b/ b/c/ b/c/x "},
        {"a>../../.. a/x", "a x "},
        {"a a=a b=a | .wh.a", "b "},
        {".wh..wh.plnk/1 a/.wh.b", ""},
        {"a/../../b", "the path leads outside the image"},
        {".", "the root of the image must be a directory"},
        {"a>a a/b", "symbolic links form a loop, or a chain of more than 40"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scoped_free char *outcome = outcome_of(cases[i][0]);
        assert_string_equal(outcome, cases[i][1]);
    }
}

static void append_words(char *script, const char *const *words, size_t choices, uint32_t count)
{
    for (char *end = script + strlen(script); count; count--)
        end = stpcpy(stpcpy(end, words[seeded_below(choices)]), " ");
}

static void whiteouts_mean_the_same_anywhere_in_their_layer(void **state)
{
    (void)state;
    static const char *const entries[] = {"a/", "a/x", "a/b/", "a/b/x", "a/b/y", "c/x", "x"};
    static const char *const whiteouts[] = {".wh.a",     "a/.wh.b",        "a/.wh.x",
                                            "a/b/.wh.y", "a/.wh..wh..opq", ".wh..wh..opq"};
    for (int round = 0; round < 3000; round++) {
        char lower[128] = "", added[128] = "", hidden[128] = "";
        append_words(lower, entries, COUNT_OF(entries), 6);
        append_words(added, entries, COUNT_OF(entries), seeded_below(4));
        append_words(hidden, whiteouts, COUNT_OF(whiteouts), 1 + seeded_below(3));
        scoped_free char *before = xasprintf("%s | %s %s", lower, hidden, added);
        scoped_free char *after = xasprintf("%s | %s %s", lower, added, hidden);
        scoped_free char *one = outcome_of(before), *other = outcome_of(after);
        assert_string_equal(one, other);
    }
}

static void any_mixture_leaves_a_sound_tree(void **state)
{
    (void)state;
    static const char *const words[] = {
        "|",   "a/",    "a",     "a>b",     "b>..",           "b/a>/a",  "a/b/c", "b/a/",
        "c=a", "a/b=c", ".wh.a", "b/.wh.a", "a/.wh..wh..opq", "b/a/b>.", "b/b/a"};
    for (int round = 0; round < 10000; round++) {
        char script[256] = "";
        append_words(script, words, COUNT_OF(words), 10);
        scoped_free char *outcome = outcome_of(script);
        assert_null(strstr(outcome, ".wh."));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(layers_follow_the_rules),
        cmocka_unit_test(whiteouts_mean_the_same_anywhere_in_their_layer),
        cmocka_unit_test(any_mixture_leaves_a_sound_tree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
