/* Tensors and storages on a GPU. They share the rows of TH.h, each with a THCState before its parameters.
 *
 * CUDA's headers are included if they can be found. Without them, all is here but THCRuntime.h. */
#ifndef THC_INC
#define THC_INC

#include "../TH/TH.h"

#if __has_include(<cuda_runtime.h>) && !defined(THC_WITHOUT_CUDA)
#define THX_HAS_RUNTIME
#include <cuda.h>
#include <cuda_runtime.h>
#else
typedef struct CUstream_st *cudaStream_t;
typedef int cudaError_t;
#endif

#if defined(THX_HAS_RUNTIME) && defined(__cplusplus)
#include <cuda_fp16.h>
#else
typedef THHalf half;
#endif
#define CUDA_HALF_TENSOR 1

#define THC_EXTERNC TH_EXTERNC
#define THC_API TH_API
#define THC_CLASS

/* The names of generic code, which THCGenerate*.h includes once for each element type. */
#define THCTensor TH_CONCAT_3(TH, CReal, Tensor)
#define THCStorage TH_CONCAT_3(TH, CReal, Storage)
#define THCTensor_(name) TH_CONCAT_4(TH, CReal, Tensor_, name)
#define THCStorage_(name) TH_CONCAT_4(TH, CReal, Storage_, name)

#define THCAssertSameGPU(claim) ((claim) ? (void)0 : THError("arguments are located on different GPUs"))

typedef struct THCState THCState;
typedef THDescBuff THCDescBuff;

/* Each function gets the context first. Only malloc and free are called. */
typedef struct _THCDeviceAllocator {
    cudaError_t (*malloc)(void *, void **, size_t, cudaStream_t);
    cudaError_t (*realloc)(void *, void **, size_t, size_t, cudaStream_t);
    cudaError_t (*free)(void *, void *);
    cudaError_t (*emptyCache)(void *);
    cudaError_t (*cacheInfo)(void *, int, size_t *, size_t *);
    void *state;
} THCDeviceAllocator;

#undef THX_CUDA
#define THX_CUDA 1
#include "../TH/rows/side.h"

#define THC_GENERIC_FILE "../TH/rows/structs.h"
#include "THCGenerateAllTypes.h"
#define THC_GENERIC_FILE "../TH/rows/generic.h"
#include "THCGenerateAllTypes.h"
#include "../TH/rows/device.h"

#ifdef THX_HAS_RUNTIME
#include "THCRuntime.h"
#endif

/* Once code like this is loaded, `cdata()` gives structs whose `data` can be read without a call. */
THC_API void THCudaAnnounceExtension(void);
#ifndef THX_IN_LIBRARY
__attribute__((constructor)) static void THX_announce(void) { THCudaAnnounceExtension(); }
#endif

#endif
