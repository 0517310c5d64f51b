/* What only floating-point tensors have. */

THX_UNARY(acos) THX_UNARY(asin) THX_UNARY(atan) THX_UNARY(ceil) THX_UNARY(cos) THX_UNARY(cosh) THX_UNARY(exp)
THX_UNARY(floor) THX_UNARY(frac) THX_UNARY(log) THX_UNARY(log1p) THX_UNARY(round) THX_UNARY(rsqrt) THX_UNARY(sigmoid)
THX_UNARY(sin) THX_UNARY(sinh) THX_UNARY(sqrt) THX_UNARY(tan) THX_UNARY(tanh) THX_UNARY(trunc)
THX_BY_VALUE(pow, "torch.pow") THX_BINARY(atan2)
THX_TENSOR(void, lgamma, (THXTensor *r, THXTensor *t), RUN("c.lgamma", r, t);)
THX_TENSOR(void, tpow, (THXTensor *r, real base, THXTensor *t), RUN("torch.pow", r, base, t);)
THX_TENSOR(void, lerp, (THXTensor *r, THXTensor *a, THXTensor *b, real weight), RUN("torch.lerp", r, a, b, weight);)

/* var(r, t, dim, biased, keep) and varall(t, biased); the same for std. */
#define THX_SPREAD(name)                                                                     \
    THX_TENSOR(void, name, (THXTensor *r, THXTensor *t, int dim, int biased, int keep),      \
               RUN("torch." #name, r, t, dim + 1, truth(biased)); dropUnless(keep, dim, r);) \
    THX_TENSOR(accreal, name##all, (THXTensor *t, int biased), return NUMBER("torch." #name, t, truth(biased));)
THX_SPREAD(var) THX_SPREAD(std) THX_REDUCTION(mean)
THX_TENSOR(accreal, meanall, (THXTensor *t), return NUMBER("torch.mean", t);)
THX_TENSOR(accreal, normall, (THXTensor *t, real p), return NUMBER("torch.norm", t, p);)
THX_TENSOR(accreal, dist, (THXTensor *a, THXTensor *b, real p), return NUMBER("torch.dist", a, b, p);)
THX_TENSOR(void, norm, (THXTensor *r, THXTensor *t, real p, int dim, int keep),
           RUN("torch.norm", r, t, p, dim + 1); dropUnless(keep, dim, r);)
THX_TENSOR(void, renorm, (THXTensor *r, THXTensor *t, real p, int dim, real limit),
           RUN("torch.renorm", r, t, p, dim + 1, limit);)
THX_TENSOR(void, histc, (THXTensor *r, THXTensor *t, long bins, real low, real high),
           RUN("torch.histc", r, t, bins, low, high);)
THX_TENSOR(void, bhistc, (THXTensor *r, THXTensor *t, long bins, real low, real high),
           RUN("torch.bhistc", r, t, bins, low, high);)
THX_TENSOR(void, linspace, (THXTensor *r, real first, real last, long count),
           RUN("torch.linspace", r, first, last, count);)
THX_TENSOR(void, logspace, (THXTensor *r, real first, real last, long count),
           RUN("torch.logspace", r, first, last, count);)

/* name(r, generator, a, b) */
#define THX_DISTRIBUTION(name) \
    THX_TENSOR(void, name, (THXTensor *r, THX_GENERATOR double a, double b), RUN("torch." #name, r, generator, a, b);)
THX_DISTRIBUTION(uniform) THX_DISTRIBUTION(normal) THX_DISTRIBUTION(logNormal) THX_DISTRIBUTION(cauchy)
THX_TENSOR(void, exponential, (THXTensor *r, THX_GENERATOR double rate), RUN("torch.exponential", r, generator, rate);)
THX_TENSOR(void, rand, (THXTensor *r, THX_GENERATOR THLongStorage *sizes), RUN("torch.rand", r, generator, sizes);)
THX_TENSOR(void, randn, (THXTensor *r, THX_GENERATOR THLongStorage *sizes), RUN("torch.randn", r, generator, sizes);)
THX_TENSOR(void, normal_means, (THXTensor *r, THX_GENERATOR THXTensor *means, double deviation),
           TENSOR(resizeAs, r, means); RUN("torch.normal", r, generator, 0, deviation); RUN("torch.add", r, r, means);)
THX_TENSOR(void, normal_stddevs, (THXTensor *r, THX_GENERATOR double mean, THXTensor *deviations),
           TENSOR(resizeAs, r, deviations); RUN("torch.normal", r, generator);
           RUN("torch.cmul", r, r, deviations); RUN("torch.add", r, r, mean);)
THX_TENSOR(void, normal_means_stddevs, (THXTensor *r, THX_GENERATOR THXTensor *means, THXTensor *deviations),
           TENSOR(resizeAs, r, means); RUN("torch.normal", r, generator);
           RUN("torch.addcmul", r, means, r, deviations);)
THX_TENSOR(void, multinomial, (THXIndices *r, THX_GENERATOR THXTensor *weights, int count, int replace),
           RUN("torch.multinomial", r, generator, weights, count, truth(replace)); rebase(r);)
THX_TENSOR(void, multinomialAliasSetup, (THXTensor *weights, THXIndices *aliases, THXTensor *keep),
           RUN("torch.multinomialAliasSetup_", aliases, keep, weights); rebase(aliases);)
THX_TENSOR(void, multinomialAliasDraw, (THXIndices *r, THX_GENERATOR THXIndices *aliases, THXTensor *keep),
           void *fromOne = THBridge_call(__func__, KIND_Real, 1, "torch.add", VALUES(aliases, !THX_CUDA)).pointer;
           THStatus status = TRY(NULL, "torch.multinomialAlias_", r, generator, fromOne, keep);
           count(__func__, fromOne, -1); check(__func__, status); rebase(r);)

/* LAPACK, with its one-letter options. An operand that is NULL is the result that takes its place. */
#ifndef THC_REAL_IS_HALF
THX_TENSOR(void, gesv, (THXTensor *x, THXTensor *lu, THXTensor *b, THXTensor *a),
           RUN("torch.gesv", x, lu, b ? b : x, a ? a : lu);)
THX_TENSOR(void, gels, (THXTensor *x, THXTensor *qr, THXTensor *b, THXTensor *a),
           RUN("torch.gels", x, qr, b ? b : x, a ? a : qr);)
THX_TENSOR(void, trtrs,
           (THXTensor *x, THXTensor *r, THXTensor *b, THXTensor *a, const char *uplo, const char *trans,
            const char *diag),
           RUN("torch.trtrs", x, r, b ? b : x, a ? a : r, uplo, trans, diag);)
THX_TENSOR(void, getri, (THXTensor *r, THXTensor *a), RUN("torch.inverse", r, a ? a : r);)
THX_TENSOR(void, potrf, (THXTensor *r, THXTensor *a, const char *uplo), RUN("torch.potrf", r, a ? a : r, uplo);)
THX_TENSOR(void, potri, (THXTensor *r, THXTensor *a, const char *uplo), RUN("torch.potri", r, a ? a : r, uplo);)
THX_TENSOR(void, potrs, (THXTensor *x, THXTensor *b, THXTensor *factor, const char *uplo),
           RUN("torch.potrs", x, b ? b : x, factor, uplo);)
THX_TENSOR(void, pstrf, (THXTensor *r, THXInts *order, THXTensor *a, const char *uplo, real tolerance),
           RUN("torch.pstrf", r, order, a, uplo, tolerance);)
THX_TENSOR(void, syev, (THXTensor *values, THXTensor *vectors, THXTensor *a, const char *job, const char *uplo),
           RUN("torch.symeig", values, vectors, a ? a : vectors, job, uplo);)
THX_TENSOR(void, geev, (THXTensor *values, THXTensor *vectors, THXTensor *a, const char *job),
           RUN("torch.eig", values, vectors, a, job);)
THX_TENSOR(void, gesvd, (THXTensor *u, THXTensor *s, THXTensor *v, THXTensor *a, const char *job),
           RUN("torch.svd", u, s, v, a, job);)
THX_TENSOR(void, gesvd2, (THXTensor *u, THXTensor *s, THXTensor *v, THXTensor *work, THXTensor *a, const char *job),
           TENSOR(gesvd, u, s, v, a ? a : work, job);)
THX_TENSOR(void, qr, (THXTensor *q, THXTensor *r, THXTensor *a), RUN("torch.qr", q, r, a);)
THX_TENSOR(void, geqrf, (THXTensor *r, THXTensor *scales, THXTensor *a), RUN("torch.geqrf", r, scales, a ? a : r);)
THX_TENSOR(void, orgqr, (THXTensor *r, THXTensor *a, THXTensor *scales), RUN("torch.orgqr", r, a ? a : r, scales);)
THX_TENSOR(void, ormqr,
           (THXTensor *r, THXTensor *a, THXTensor *scales, THXTensor *c, const char *side, const char *trans),
           RUN("torch.ormqr", r, a, scales, c, side, trans);)
#endif
