/* The maths of every number type. The result `r` is resized, and may be an operand.
 *
 * Indices that a function is given count from 1. Those that it gives count from 0 on the host, and from 1 on a GPU. */

/* name(r, t) */
#define THX_UNARY(name) THX_TENSOR(void, name, (THXTensor *r, THXTensor *t), RUN("torch." #name, r, t);)
THX_UNARY(abs) THX_UNARY(cinv) THX_UNARY(neg) THX_UNARY(sign)

/* name(r, t, value) */
#define THX_BY_VALUE(name, row) THX_TENSOR(void, name, (THXTensor *r, THXTensor *t, real value), RUN(row, r, t, value);)
THX_BY_VALUE(add, "torch.add") THX_BY_VALUE(sub, "torch.csub") THX_BY_VALUE(mul, "torch.mul")
THX_BY_VALUE(div, "torch.div") THX_BY_VALUE(fmod, "torch.fmod") THX_BY_VALUE(remainder, "torch.remainder")
THX_BY_VALUE(lshift, "torch.lshift") THX_BY_VALUE(rshift, "torch.rshift") THX_BY_VALUE(bitand, "torch.bitand")
THX_BY_VALUE(bitor, "torch.bitor") THX_BY_VALUE(bitxor, "torch.bitxor")
THX_BY_VALUE(cmaxValue, "torch.cmax") THX_BY_VALUE(cminValue, "torch.cmin")

/* name(r, a, b) */
#define THX_BINARY(name) \
    THX_TENSOR(void, name, (THXTensor *r, THXTensor *a, THXTensor *b), RUN("torch." #name, r, a, b);)
THX_BINARY(cmul) THX_BINARY(cdiv) THX_BINARY(cpow) THX_BINARY(cfmod) THX_BINARY(cremainder) THX_BINARY(cmax)
THX_BINARY(cmin) THX_BINARY(clshift) THX_BINARY(crshift) THX_BINARY(cbitand) THX_BINARY(cbitor) THX_BINARY(cbitxor)

THX_TENSOR(void, cadd, (THXTensor *r, THXTensor *a, real scale, THXTensor *b), RUN("torch.add", r, a, scale, b);)
THX_TENSOR(void, csub, (THXTensor *r, THXTensor *a, real scale, THXTensor *b), RUN("torch.csub", r, a, scale, b);)
THX_TENSOR(void, addcmul, (THXTensor *r, THXTensor *t, real scale, THXTensor *a, THXTensor *b),
           RUN("torch.addcmul", r, t, scale, a, b);)
THX_TENSOR(void, addcdiv, (THXTensor *r, THXTensor *t, real scale, THXTensor *a, THXTensor *b),
           RUN("torch.addcdiv", r, t, scale, a, b);)
THX_TENSOR(void, clamp, (THXTensor *r, THXTensor *t, real low, real high), RUN("torch.clamp", r, t, low, high);)

/* ltValue and ltTensor give a mask; ltValueT and ltTensorT give the operands' type. */
#define THX_COMPARISON(name)                                                                                    \
    THX_TENSOR(void, name##Value, (THXMask *r, THXTensor *t, real value), RUN("torch." #name, r, t, value);)    \
    THX_TENSOR(void, name##ValueT, (THXTensor *r, THXTensor *t, real value), RUN("torch." #name, r, t, value);) \
    THX_TENSOR(void, name##Tensor, (THXMask *r, THXTensor *a, THXTensor *b), RUN("torch." #name, r, a, b);)     \
    THX_TENSOR(void, name##TensorT, (THXTensor *r, THXTensor *a, THXTensor *b), RUN("torch." #name, r, a, b);)
THX_COMPARISON(lt) THX_COMPARISON(le) THX_COMPARISON(gt) THX_COMPARISON(ge) THX_COMPARISON(eq) THX_COMPARISON(ne)
THX_TENSOR(int, equal, (THXTensor *a, THXTensor *b), return NUMBER("torch.equal", a, b);)
#if defined(TH_REAL_IS_BYTE) || defined(THC_REAL_IS_BYTE)
THX_TENSOR(int, logicalall, (THXTensor *t), return NUMBER("torch.all", t);)
THX_TENSOR(int, logicalany, (THXTensor *t), return NUMBER("torch.any", t);)
#endif

/* name(r, beta, t, alpha, a, b) gives beta * t + alpha * a * b. */
#define THX_PRODUCT(name)                                                                                   \
    THX_TENSOR(void, name, (THXTensor *r, real beta, THXTensor *t, real alpha, THXTensor *a, THXTensor *b), \
               RUN("torch." #name, r, beta, t, alpha, a, b);)
THX_PRODUCT(addmv) THX_PRODUCT(addmm) THX_PRODUCT(addr) THX_PRODUCT(addbmm) THX_PRODUCT(baddbmm)
THX_TENSOR(accreal, dot, (THXTensor *a, THXTensor *b), return NUMBER("torch.dot", a, b);)
THX_TENSOR(void, match, (THXTensor *r, THXTensor *a, THXTensor *b, real gain), RUN("torch.match", r, a, b, gain);)
THX_TENSOR(void, cross, (THXTensor *r, THXTensor *a, THXTensor *b, int dim),
           RUN("torch.cross", r, a, b, dim < 0 ? nil : number(dim + 1));)

THX_TENSOR(ptrdiff_t, numel, (THXTensor *t), return TENSOR(nElement, t);)
THX_TENSOR(accreal, sumall, (THXTensor *t), return NUMBER("torch.sum", t);)
THX_TENSOR(accreal, prodall, (THXTensor *t), return NUMBER("torch.prod", t);)
THX_TENSOR(accreal, trace, (THXTensor *t), return NUMBER("torch.trace", t);)
THX_TENSOR(real, minall, (THXTensor *t), return REAL("torch.min", t);)
THX_TENSOR(real, maxall, (THXTensor *t), return REAL("torch.max", t);)
THX_TENSOR(real, medianall, (THXTensor *t), return REAL("c.medianall", t);)

/* name(r, t, dim, keep) and name(r, positions, t, dim, keep). Unless `keep`, the result loses that dimension. */
#define THX_REDUCTION(name)                                                 \
    THX_TENSOR(void, name, (THXTensor *r, THXTensor *t, int dim, int keep), \
               RUN("torch." #name, r, t, dim + 1); dropUnless(keep, dim, r);)
#define THX_SELECTION(name)                                                                        \
    THX_TENSOR(void, name, (THXTensor *r, THXIndices *positions, THXTensor *t, int dim, int keep), \
               RUN("torch." #name, r, positions, t, dim + 1); rebase(positions);                   \
               dropUnless(keep, dim, r); dropUnless(keep, dim, positions);)
THX_REDUCTION(sum) THX_REDUCTION(prod)
THX_SELECTION(min) THX_SELECTION(max) THX_SELECTION(median) THX_SELECTION(mode)
THX_TENSOR(void, kthvalue, (THXTensor *r, THXIndices *positions, THXTensor *t, long k, int dim, int keep),
           RUN("torch.kthvalue", r, positions, t, k, dim + 1); rebase(positions);
           dropUnless(keep, dim, r); dropUnless(keep, dim, positions);)
THX_TENSOR(void, cumsum, (THXTensor *r, THXTensor *t, int dim), RUN("torch.cumsum", r, t, dim + 1);)
THX_TENSOR(void, cumprod, (THXTensor *r, THXTensor *t, int dim), RUN("torch.cumprod", r, t, dim + 1);)
THX_TENSOR(void, sort, (THXTensor *r, THXIndices *positions, THXTensor *t, int dim, int descending),
           RUN("torch.sort", r, positions, t, dim + 1, truth(descending)); rebase(positions);)
THX_TENSOR(void, topk, (THXTensor *r, THXIndices *positions, THXTensor *t, long k, int dim, int largest, int sorted),
           RUN("torch.topk", r, positions, t, k, dim + 1, truth(largest), truth(sorted)); rebase(positions);)

/* The families of masks and indices. On a GPU, those with a suffix take theirs from the host. */
#define THX_MASKED(suffix, Mask)                                                                                     \
    THX_TENSOR(void, maskedFill##suffix, (THXTensor *r, Mask *m, real value), RUN("torch.maskedFill", r, m, value);) \
    THX_TENSOR(void, maskedCopy##suffix, (THXTensor *r, Mask *m, THXTensor *t), RUN("torch.maskedCopy", r, m, t);)   \
    THX_TENSOR(void, maskedSelect##suffix, (THXTensor *r, THXTensor *t, Mask *m), RUN("torch.maskedSelect", r, t, m);)
#define THX_PUT(name, row, Indices, Source) \
    THX_TENSOR(void, name, (THXTensor *r, int dim, Indices *at, Source source), RUN(row, r, dim + 1, at, source);)
#define THX_INDEXED(suffix, Indices)                                                          \
    THX_TENSOR(void, indexSelect##suffix, (THXTensor *r, THXTensor *t, int dim, Indices *at), \
               RUN("torch.index", r, t, dim + 1, at);)                                        \
    THX_PUT(indexCopy##suffix, "torch.indexCopy", Indices, THXTensor *)                       \
    THX_PUT(indexAdd##suffix, "torch.indexAdd", Indices, THXTensor *)                         \
    THX_PUT(indexFill##suffix, "torch.indexFill", Indices, real)
THX_MASKED(, THXMask) THX_INDEXED(, THXIndices)
#if THX_CUDA
THX_MASKED(Byte, THByteTensor) THX_INDEXED(_long, THLongTensor)
#endif
THX_PUT(scatter, "torch.scatter", THXIndices, THXTensor *)
THX_PUT(scatterAdd, "c.scatterAdd", THXIndices, THXTensor *)
THX_PUT(scatterFill, "torch.scatter", THXIndices, real)
THX_TENSOR(void, gather, (THXTensor *r, THXTensor *t, int dim, THXIndices *at), RUN("torch.gather", r, t, dim + 1, at);)
THX_TENSOR(void, nonzero, (THXIndices *r, THXTensor *t), RUN("torch.nonzero", r, t); rebase(r);)

THX_TENSOR(void, fill, (THXTensor *r, real value), RUN("torch.fill", r, value);)
THX_TENSOR(void, zero, (THXTensor *r), RUN("torch.zero", r);)
THX_TENSOR(void, zeros, (THXTensor *r, THLongStorage *sizes), RUN("torch.zeros", r, sizes);)
THX_TENSOR(void, ones, (THXTensor *r, THLongStorage *sizes), RUN("torch.ones", r, sizes);)
THX_TENSOR(void, zerosLike, (THXTensor *r, THXTensor *t), TENSOR(resizeAs, r, t); RUN("torch.zero", r);)
THX_TENSOR(void, onesLike, (THXTensor *r, THXTensor *t), TENSOR(resizeAs, r, t); RUN("torch.fill", r, 1);)
THX_TENSOR(void, eye, (THXTensor *r, long rows, long columns), RUN("torch.eye", r, rows, THMax(columns, 0));)
THX_TENSOR(void, range, (THXTensor *r, accreal first, accreal last, accreal step),
           RUN("torch.range", r, first, last, step);)
THX_TENSOR(void, arange, (THXTensor *r, accreal first, accreal end, accreal step),
           TENSOR(range, r, first, fmod(end - first, step) == 0 ? end - step : end, step);)

THX_TENSOR(void, reshape, (THXTensor *r, THXTensor *t, THLongStorage *sizes), RUN("torch.reshape", r, t, sizes);)
THX_TENSOR(void, diag, (THXTensor *r, THXTensor *t, long k), RUN("torch.diag", r, t, k);)
THX_TENSOR(void, tril, (THXTensor *r, THXTensor *t, long k), RUN("torch.tril", r, t, k);)
THX_TENSOR(void, triu, (THXTensor *r, THXTensor *t, long k), RUN("torch.triu", r, t, k);)
THX_TENSOR(void, cat, (THXTensor *r, THXTensor *a, THXTensor *b, int dim), RUN("torch.cat", r, a, b, dim + 1);)
THX_TENSOR(void, catArray, (THXTensor *r, THXTensor **parts, int count, int dim),
           RUN("torch.cat", r, objects(parts, count), dim + 1);)
