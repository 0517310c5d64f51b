/* The words that rows are written in, for the host or, if THX_CUDA, for a GPU. */
#undef THXReal
#undef THXMask
#undef THXIndices
#undef THXInts
#undef THXAllocator
#undef THX_STATE
#undef THX_NO_PARAMETERS
#undef THX_GENERATOR
#if THX_CUDA
#define THXReal CReal
#define THXMask THCudaByteTensor
#define THXIndices THCudaLongTensor
#define THXInts THCudaIntTensor
#define THXAllocator THCDeviceAllocator
#define THX_STATE THCState *state,
#define THX_NO_PARAMETERS (THCState *state)
#define THX_GENERATOR
#else
#define THXReal Real
#define THXMask THByteTensor
#define THXIndices THLongTensor
#define THXInts THIntTensor
#define THXAllocator THAllocator
#define THX_STATE
#define THX_NO_PARAMETERS (void)
#define THX_GENERATOR THGenerator *generator,
#endif

#ifndef THXTensor
#define THXTensor TH_CONCAT_3(TH, THXReal, Tensor)
#define THXStorage TH_CONCAT_3(TH, THXReal, Storage)
#define THXTensor_(name) TH_CONCAT_4(TH, THXReal, Tensor_, name)
#define THXStorage_(name) TH_CONCAT_4(TH, THXReal, Storage_, name)

/* A row is a result type, a name, parameters and a body. On a GPU, a THCState comes before the parameters. */
#define THX_LIST(...) __VA_ARGS__
#define THX_TENSOR(type, name, parameters, ...) \
    THX_ROW(type, THXTensor_(name), (THX_STATE THX_LIST parameters), __VA_ARGS__)
#define THX_STORAGE(type, name, parameters, ...) \
    THX_ROW(type, THXStorage_(name), (THX_STATE THX_LIST parameters), __VA_ARGS__)

/* Each element type: its names on the host and on a GPU. */
#define THX_EACH_TYPE(row)                                                                              \
    row(Byte, CudaByte) row(Char, CudaChar) row(Short, CudaShort) row(Int, CudaInt) row(Long, CudaLong) \
    row(Half, CudaHalf) row(Float, Cuda) row(Double, CudaDouble)
#endif
