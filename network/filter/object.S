/* The compiled network/bpf/filter.c, for maps.c. */
    .section .rodata
    .balign 8
    .globl filter_object, filter_object_end
filter_object:
    .incbin FILTER_OBJECT
filter_object_end:
    .section .note.GNU-stack, "", @progbits
