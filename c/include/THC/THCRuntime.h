/* What needs CUDA's own libraries. It is inline, so that its structs and handles are those of the version that the
 * extension is built with, which may not be the one that cutorch has loaded. */
#ifndef THC_RUNTIME_INC
#define THC_RUNTIME_INC

#include "THC.h"

/* CUDA 13 dropped the older name. */
#if CUDART_VERSION >= 13000
#define cudaThreadSynchronize cudaDeviceSynchronize
#endif

#define THCudaCheck(call) __THCudaCheck(call, __FILE__, __LINE__)
#define THCudaCheckWarn(call) __THCudaCheckWarn(call, __FILE__, __LINE__)

static inline void __THCudaCheck(cudaError_t status, const char *file, int line) {
    if (status != cudaSuccess) _THError(file, line, "cuda runtime error (%d) : %s", status, cudaGetErrorString(status));
}

static inline void __THCudaCheckWarn(cudaError_t status, const char *file, int line) {
    if (status != cudaSuccess) fprintf(stderr, "%s:%d: CUDA warning: %s\n", file, line, cudaGetErrorString(status));
}

#define THX_MAX_DEVICES 64
#define THX_MAX_HANDLES 16

static inline int THX_slot(int index, int count, const char *what) {
    if (index < 0 || index >= count) THError("expected a %s from 0 to %d, got %d", what, count - 1, index);
    return index;
}

static inline struct cudaDeviceProp *THCState_getCurrentDeviceProperties(THCState *state) {
    static struct cudaDeviceProp known[THX_MAX_DEVICES];
    int device = THX_slot(THCState_getCurrentDevice(state), THX_MAX_DEVICES, "device");
    if (!known[device].warpSize) THCudaCheck(cudaGetDeviceProperties(&known[device], device));
    return &known[device];
}

/* A getter of one library's handles. Each thread has its own, which are set to the current stream when asked for. */
#define THX_HANDLES(Name, library)                                                                             \
    static inline library##Handle_t THCState_getDevice##Name##Handle(THCState *state, int device, int index) { \
        static __thread library##Handle_t made[THX_MAX_DEVICES][THX_MAX_HANDLES];                              \
        library##Handle_t *handle = made[THX_slot(device, THX_MAX_DEVICES, "device")];                         \
        cudaStream_t stream = THCState_getCurrentStreamOnDevice(state, device);                                \
        int status = 0;                                                                                        \
        handle += THX_slot(index, THX_MAX_HANDLES, "handle");                                                  \
        THCudaCheck(cudaSetDevice(device));                                                                    \
        if (!*handle) status = library##Create(handle);                                                        \
        if (!status) status = library##SetStream(*handle, stream);                                             \
        THCudaCheck(cudaSetDevice(THCState_getCurrentDevice(state)));                                          \
        THX_checkStatus(#library, status, __FILE__, __LINE__);                                                 \
        return *handle;                                                                                        \
    }                                                                                                          \
    static inline library##Handle_t THCState_getCurrent##Name##Handle(THCState *state) {                       \
        return THCState_getDevice##Name##Handle(state, THCState_getCurrentDevice(state), 1);                   \
    }

static inline void THX_checkStatus(const char *library, int status, const char *file, int line) {
    if (status) _THError(file, line, "%s runtime error %d", library, status);
}

#if __has_include(<cublas_v2.h>) && !defined(CUBLAS_H_)
#include <cublas_v2.h>
#define THCublasCheck(call) THX_checkStatus("cublas", call, __FILE__, __LINE__)
THX_HANDLES(Blas, cublas)
#endif

#if __has_include(<cusparse.h>)
#include <cusparse.h>
#define THCusparseCheck(call) THX_checkStatus("cusparse", call, __FILE__, __LINE__)
THX_HANDLES(Sparse, cusparse)
#endif

#endif
