/* Random tensors of every number type. A GPU uses its own generator, so its functions take none. */

THX_TENSOR(void, bernoulli, (THXTensor *r, THX_GENERATOR double p), RUN("torch.bernoulli", r, generator, p);)
THX_TENSOR(void, geometric, (THXTensor *r, THX_GENERATOR double p), RUN("torch.geometric", r, generator, p);)
/* The numbers from 0, unlike Lua's. */
THX_TENSOR(void, randperm, (THXTensor *r, THX_GENERATOR long count),
           RUN("torch.randperm", r, generator, count); RUN("torch.csub", r, r, 1);)
THX_TENSOR(void, clampedRandom, (THXTensor *r, THX_GENERATOR long first, long end),
           RUN("torch.random", r, generator, first, end - 1);)
THX_TENSOR(void, cappedRandom, (THXTensor *r, THX_GENERATOR long end), RUN("torch.random", r, generator, 0, end - 1);)

#define THX_TOSS(Name, Probabilities)                                                  \
    THX_TENSOR(void, bernoulli_##Name, (THXTensor *r, THX_GENERATOR Probabilities *p), \
               RUN("torch.bernoulli", r, generator, p);)
#if THX_CUDA
THX_TOSS(FloatTensor, THCudaTensor) THX_TOSS(DoubleTensor, THCudaDoubleTensor)
THX_TENSOR(void, random, (THXTensor *r), RUN("torch.random", r);)
#else
THX_TOSS(FloatTensor, THFloatTensor) THX_TOSS(DoubleTensor, THDoubleTensor)
THX_TENSOR(void, random, (THXTensor *r, THGenerator *generator), RUN("torch.random", r, generator);)
#endif
