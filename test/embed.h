/* EMBED(name) gives the bytes of test/buffers/name.nbl, from `name` up to `name_end`. */
#ifndef EMBED_H
#define EMBED_H

/* They are linked in, since an emulated machine has no files. */
#define EMBED(name)                                                                                \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" STORED "/" #name ".nbl\"\n" #name        \
            "_end:\n.popsection");                                                                 \
    extern const char(name)[] __attribute__((visibility("hidden"))),                               \
        name##_end[] __attribute__((visibility("hidden")))

#endif
