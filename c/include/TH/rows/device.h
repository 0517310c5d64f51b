/* The functions of THC that have no element type. Every state is the same one, and devices count from 0. */

#define THX_OF_STATE(type, name, parameters, ...) \
    THX_ROW(type, name, (THCState *state, THX_LIST parameters), __VA_ARGS__)
#define THX_GETTER(type, name, ...) THX_ROW(type, name, (THCState *state), __VA_ARGS__)

THX_ROW(THCState *, THCState_alloc, (void), return theState;)
THX_GETTER(void, THCudaInit, RUN("cutorch.init", nil);)
/* These do nothing, since the state lasts as long as the process and the memory of every storage is counted. */
THX_GETTER(void, THCudaShutdown, )
THX_GETTER(void, THCState_free, )
THX_OF_STATE(void, THCHeapUpdate, (ptrdiff_t bytes), )

THX_GETTER(int, THCState_getNumDevices, return NUMBER("cutorch.getDeviceCount", nil);)
THX_GETTER(int, THCState_getCurrentDevice, return NUMBER("cutorch.getDevice", nil) - 1;)
THX_OF_STATE(int, THCState_getPeerToPeerAccess, (int device, int other),
             return NUMBER("cutorch.getPeerToPeerAccess", device + 1, other + 1);)
THX_OF_STATE(void, THCState_setPeerToPeerAccess, (int device, int other, int on),
             RUN("cutorch.setPeerToPeerAccess", device + 1, other + 1, truth(on));)
THX_GETTER(int, THCState_getKernelPeerToPeerAccessEnabled, return NUMBER("cutorch.getKernelPeerToPeerAccess", nil);)
THX_OF_STATE(void, THCState_setKernelPeerToPeerAccessEnabled, (int on),
             RUN("cutorch.setKernelPeerToPeerAccess", truth(on));)

THX_OF_STATE(void, THCState_reserveStreams, (int streams, int nonBlocking),
             RUN("cutorch.reserveStreams", streams, truth(nonBlocking));)
THX_GETTER(int, THCState_getNumStreams, return NUMBER("cutorch.getNumStreams", nil);)
THX_GETTER(int, THCState_getCurrentStreamIndex, return NUMBER("cutorch.getStream", nil);)
THX_OF_STATE(void, THCState_setCurrentStreamIndex, (int index), RUN("cutorch.setStream", index);)
THX_OF_STATE(cudaStream_t, THCState_getDeviceStream, (int device, int index),
             return ADDRESS("c.stream", device, index);)
THX_OF_STATE(cudaStream_t, THCState_getCurrentStreamOnDevice, (int device), return ADDRESS("c.stream", device);)
THX_GETTER(cudaStream_t, THCState_getCurrentStream, return ADDRESS("c.stream", nil);)

/* Handles are made when they are first asked for, so reserving only sets the count. */
THX_OF_STATE(void, THCState_reserveBlasHandles, (int handles), blasHandles = THMax(blasHandles, handles);)
THX_GETTER(int, THCState_getNumBlasHandles, return blasHandles;)

/* Memory from the caching allocator, for use on the current stream; and page-locked host memory. */
THX_OF_STATE(cudaError_t, THCudaMalloc, (void **block, size_t bytes), return deviceMalloc(NULL, block, bytes, NULL);)
THX_OF_STATE(cudaError_t, THCudaFree, (void *block), return deviceFree(NULL, block);)
THX_OF_STATE(void *, THCudaHostAlloc, (size_t bytes), return pinnedMalloc(NULL, (ptrdiff_t)bytes);)
THX_OF_STATE(void, THCudaHostFree, (void *block), pinnedFree(NULL, block);)
THX_GETTER(THCDeviceAllocator *, THCState_getDeviceAllocator, return &deviceAllocator;)
THX_GETTER(THAllocator *, THCState_getCudaHostAllocator, return &pinnedAllocator;)
THX_GETTER(int, THCState_isCachingAllocatorEnabled, return NUMBER("cutorch.isCachingAllocatorEnabled", nil);)
THX_OF_STATE(cudaError_t, THCudaMemGetInfo, (size_t *available, size_t *total),
             *available = NUMBER("c.freeBytes", nil), *total = NUMBER("cutorch.getMemoryUsage", nil);
             return 0;)

THX_GETTER(unsigned long long, THCRandom_seed, return NUMBER("cutorch.seed", nil);)
THX_GETTER(unsigned long long, THCRandom_seedAll, return NUMBER("cutorch.seedAll", nil);)
THX_GETTER(unsigned long long, THCRandom_initialSeed, return (long)NUMBER("cutorch.initialSeed", nil);)
THX_OF_STATE(void, THCRandom_manualSeed, (unsigned long long seed), RUN("cutorch.manualSeed", (long)seed);)
THX_OF_STATE(void, THCRandom_manualSeedAll, (unsigned long long seed), RUN("cutorch.manualSeedAll", (long)seed);)
THX_OF_STATE(void, THCRandom_setRNGState, (THByteTensor *saved), RUN("cutorch.setRNGState", saved);)
THX_OF_STATE(void, THCRandom_getRNGState, (THByteTensor *saved),
             THByteTensor *now = OBJECT("cutorch.getRNGState", nil);
             THByteTensor_resizeAs(saved, now); THByteTensor_freeCopyTo(now, saved);)

THX_ROW(half, THC_float2half, (float value), return TH_float2half(value);)
THX_ROW(float, THC_half2float, (half value), return TH_half2float(value);)

/* THCudaBlas_Sgemm, THCudaBlas_Ddot and so on, on raw device memory. Matrices are column-major. */
#define THX_GEMM_PARAMETERS(type, Matrix)                                                           \
    char transA, char transB, long m, long n, long k, type alpha, Matrix(const type *, a, lda, da), \
        Matrix(const type *, b, ldb, db), type beta, Matrix(type *, c, ldc, dc)
#define THX_MATRIX(type, data, leading, apart) type data, long leading
#define THX_MATRICES(type, data, leading, apart) type data, long leading, long apart
#define THX_MATRIX_LIST(type, data, leading, apart) type *data, long leading
#define THX_CUDA_BLAS(X, type, Sum, kind)                                                                         \
    THX_OF_STATE(Sum, THCudaBlas_##X##dot, (long n, type *x, long dx, type *y, long dy),                          \
                 return n <= 0 ? 0 : dot(__func__, kind, matrix('n', x, 1, n, dx), matrix('n', y, 1, n, dy));)    \
    THX_OF_STATE(void, THCudaBlas_##X##gemv, (char trans, long m, long n, type alpha, type *a, long lda, type *x, \
                                              long dx, type beta, type *y, long dy),                              \
                 gemv(__func__, kind, trans, m, n, WIDE(alpha), a, lda, x, dx, WIDE(beta), y, dy);)               \
    THX_OF_STATE(void, THCudaBlas_##X##ger,                                                                       \
                 (long m, long n, type alpha, type *x, long dx, type *y, long dy, type *a, long lda),             \
                 gemm(__func__, kind, matrix('n', a, m, n, lda), 1, WIDE(alpha), matrix('t', x, m, 1, dx),        \
                      matrix('n', y, 1, n, dy));)                                                                 \
    THX_OF_STATE(void, THCudaBlas_##X##gemmStridedBatched, (THX_GEMM_PARAMETERS(type, THX_MATRICES), long batch), \
                 gemm(__func__, kind, stack(matrix('n', c, m, n, ldc), batch, dc), WIDE(beta), WIDE(alpha),       \
                      stack(matrix(transA, a, m, k, lda), batch, da),                                             \
                      stack(matrix(transB, b, k, n, ldb), batch, db));)                                           \
    THX_OF_STATE(void, THCudaBlas_##X##gemm, (THX_GEMM_PARAMETERS(type, THX_MATRIX)),                             \
                 THCudaBlas_##X##gemmStridedBatched(state, transA, transB, m, n, k, alpha, a, lda, 0, b, ldb, 0,  \
                                                    beta, c, ldc, 0, 1);)                                         \
    THX_OF_STATE(void, THCudaBlas_##X##gemmBatched, (THX_GEMM_PARAMETERS(type, THX_MATRIX_LIST), long batch),     \
                 FOR(i, batch) THCudaBlas_##X##gemm(state, transA, transB, m, n, k, alpha, fetch(a + i), lda,     \
                                                    fetch(b + i), ldb, beta, fetch(c + i), ldc);)
THX_CUDA_BLAS(S, float, float, ON_GPU | KIND_Float)
THX_CUDA_BLAS(D, double, double, ON_GPU | KIND_Double)
THX_CUDA_BLAS(H, half, float, ON_GPU | KIND_Half)
