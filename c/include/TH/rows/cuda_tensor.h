/* What tensors and storages have only on a GPU. Devices count from 0. */

THX_STORAGE(int, getDevice, (const THXStorage *s), return s->device;)
THX_TENSOR(int, getDevice, (const THXTensor *t), return t->storage ? t->storage->device : -1;)

/* Whether those of `count` tensors that have a storage can be used on the current device. */
THX_TENSOR(int, checkGPU, (unsigned count, ...),
           va_list tensors; va_start(tensors, count); int usable = areUsable(count, tensors); va_end(tensors);
           return usable;)

/* copyCudaByte(r, bytes) and so on convert on a GPU, and THByteTensor_copyCudaFloat(state, r, floats) to the host. */
#define THX_CUDA_COPIES_OF(Noun, Host, Cuda)                                                             \
    THX_ROW(void, THX##Noun##_(copyCuda##Host), (THCState *state, THX##Noun *r, TH##Cuda##Noun *source), \
            RUN(#Noun ".copy", r, source);)                                                              \
    THX_ROW(void, TH_CONCAT_2(TH##Host##Noun##_copyCuda, Real),                                          \
            (THCState *state, TH##Host##Noun *r, THX##Noun *source),                                     \
            RUN_ANY(#Noun ".copy", r, source);)
#define THX_CUDA_COPIES(Host, Cuda) THX_CUDA_COPIES_OF(Tensor, Host, Cuda) THX_CUDA_COPIES_OF(Storage, Host, Cuda)
THX_EACH_TYPE(THX_CUDA_COPIES)

THX_TENSOR(void, copyCuda, (THXTensor *r, THXTensor *t), RUN("Tensor.copy", r, t);)
THX_TENSOR(void, copyIgnoringOverlaps, (THXTensor *r, THXTensor *t), RUN("Tensor.copy", r, t);)
THX_TENSOR(void, copyCPU, (THXTensor *r, THTensor *t), RUN("Tensor.copy", r, t);)
THX_TENSOR(void, copyAsyncCPU, (THXTensor *r, THTensor *t), RUN("Tensor.copyAsync", r, t);)
THX_STORAGE(void, copyCuda, (THXStorage *r, THXStorage *s), RUN("Storage.copy", r, s);)
THX_STORAGE(void, copyCPU, (THXStorage *r, THStorage *s), RUN("Storage.copy", r, s);)
THX_ROW(void, THTensor_(copyCuda), (THCState *state, THTensor *r, THXTensor *t), RUN_ANY("Tensor.copy", r, t);)
THX_ROW(void, THTensor_(copyAsyncCuda), (THCState *state, THTensor *r, THXTensor *t),
        RUN_ANY("Tensor.copyAsync", r, t);)
THX_ROW(void, THStorage_(copyCuda), (THCState *state, THStorage *r, THXStorage *s), RUN_ANY("Storage.copy", r, s);)
