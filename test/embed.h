/* EMBED(name) gives the bytes of test/buffers/name.nbl, from `name` up to `name_end`. */
#ifndef EMBED_H
#define EMBED_H

#ifdef __ELF__
#define EMBEDDED __attribute__((visibility("hidden")))
#else
#define EMBEDDED
#endif

/* They are linked in, since an emulated machine has no files. */
#define EMBED(name)                                                                                \
    __asm__(".data\n" #name ": .incbin \"" STORED "/" #name ".nbl\"\n" #name "_end:\n.text");      \
    extern const char(name)[] EMBEDDED, name##_end[] EMBEDDED

#endif
