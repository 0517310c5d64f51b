// What the mocks of NVIDIA's other libraries do. Each is built with a macro of its own name, and MAJOR and MINOR.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define IN_DRIVER(name) dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name)
#define GET_PROPERTY(name) int name(int which, int *value) { *value = which == 0 ? MAJOR : which; return 0; }

// The status of a function that fails if FAKE_FAILING names it.
int fake_status(const char *name) { return getenv("FAKE_FAILING") && !strcmp(getenv("FAKE_FAILING"), name); }

#ifdef CUBLAS
GET_PROPERTY(cublasGetProperty)
int cublasCreate_v2(void **handle) {
    size_t (*free_bytes)(void) = IN_DRIVER("fake_free_bytes");
    *handle = handle;
    return free_bytes() < 64 << 20;
}
int cublasGemmStridedBatchedEx(void) { return fake_status(__func__); }
#endif

#ifdef CUSOLVER
GET_PROPERTY(cusolverGetProperty)
#endif

#ifdef CUSPARSE
GET_PROPERTY(cusparseGetProperty)
#endif

#ifdef CUDA
int cudaRuntimeGetVersion(int *version) { *version = MAJOR * 1000; return 0; }
#endif

#ifdef CUDNN_CORE
// Like the real one, it gives the thread a destructor, and the loader keeps it until that has run.
extern void *__dso_handle;
int __cxa_thread_atexit_impl(void (*destroy)(void *), void *object, void *library);
size_t cudnnGetVersion(void) { __cxa_thread_atexit_impl(free, NULL, &__dso_handle); return VERSION; }
size_t cudnnGetCudartVersion(void) { return MAJOR * 1000 + MINOR * 10; }
#endif

#ifdef CUDNN
// Like the real one, it asks the loader for its parts by name, and aborts without them.
int cudnnGetProperty(int which, int *value) {
    void *core = dlopen(PART, RTLD_LAZY);
    if (!core) abort();
    size_t (*version)(void) = dlsym(core, "cudnnGetVersion");
    const int unit = version() < 90000 ? 1000 : 10000;
    *value = which == 0 ? version() / unit : which == 1 ? version() % unit / 100 : 0;
    return 0;
}
const char *cudnnGetErrorString(void) { return "CUDNN_STATUS_EXECUTION_FAILED"; }
int cudnnCreate(void) { return fake_status(__func__); }
int cudnnBackendFinalize(void) { return fake_status(__func__); }
int cudnnBackendExecute(void) { return puts("cuDNN convolves"), fake_status(__func__); }
// It suggests one engine, which has no notes and needs no workspace.
int cudnnBackendGetAttribute(void *descriptor, int name, int type, long room, long *count) {
    const int BACKEND_DESCRIPTOR = 15;
    *count = type == BACKEND_DESCRIPTOR;
    return 0;
}
#endif

#ifdef NCCL
int ncclGetVersion(int *code) { *code = 21403; return 0; }
int ncclCommInitAll(void **communicators, int count, const int *cards) {
    void (*connect)(int, int) = IN_DRIVER("fake_connect");
    for (int i = 0; i < count; ++i) {
        printf("NCCL has card %d\n", cards[i] + 1);
        for (int j = 0; j < count; ++j) connect(cards[i], cards[j]);
    }
    return 0;
}
#endif
