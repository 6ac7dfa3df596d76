/* Loads a library, multiplies, unloads it and forks, a few times over.
 * Loading must leave denormal numbers alone, however the library was built. */
#include <dlfcn.h>
#include <narrowblas-aocl.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIDE = 384, ROUNDS = 3 };

int main(int argc, char **argv)
{
    static int8_t ones[SIDE * SIDE];
    static int32_t c[SIDE * SIDE];
    memset(ones, 1, sizeof ones);
    for (int round = 1; round <= ROUNDS; round++) {
        void *const library = dlopen(argv[argc - 1], RTLD_NOW);
        volatile float denormal = 1e-40F;
        if (!library || denormal * 2 == 0) {
            puts(library ? "denormals are now flushed to zero" : dlerror());
            return 1;
        }
        __typeof__(&aocl_gemm_s8s8s32os32) gemm = dlsym(library, "aocl_gemm_s8s8s32os32");
        gemm('r', 'n', 'n', SIDE, SIDE, SIDE, round, ones, SIDE, 'n', ones, SIDE, 'n', 0, c, SIDE,
             NULL);
        dlclose(library);
        if (fork() == 0)
            _exit(0);
        int status;
        if (wait(&status) < 0 || status != 0 || c[SIDE * SIDE - 1] != round * SIDE)
            return 1;
    }
    printf("%d rounds\n", ROUNDS);
    return 0;
}
