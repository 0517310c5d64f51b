// A mock of NVRTC, whose images name their kind and target. Like the real one, it asks the loader for its builtins.
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static __thread char target[40];

int nvrtcVersion(int *major, int *minor) { *major = MAJOR, *minor = MINOR; return 0; }

int nvrtcCompileProgram(void *program, int count, char **options) {
    strcpy(target, strchr(options[0], '=') + 1);
    return dlopen(BUILTINS, RTLD_LAZY) ? 0 : 7;
}

int nvrtcGetPTXSize(void *program, size_t *size) { *size = 64; return 0; }
int nvrtcGetPTX(void *program, char *image) { sprintf(image, "PTX for %s", target); return 0; }

#if MAJOR * 10 + MINOR >= 111
int nvrtcGetCUBINSize(void *program, size_t *size) { *size = 64; return 0; }
int nvrtcGetCUBIN(void *program, char *image) { sprintf(image, "cubin for %s", target); return 0; }
#endif

#if MAJOR * 10 + MINOR >= 112
static const int known[] = {KNOWN};
int nvrtcGetNumSupportedArchs(int *count) { *count = sizeof known / sizeof *known; return 0; }
int nvrtcGetSupportedArchs(int *list) { memcpy(list, known, sizeof known); return 0; }
#endif
