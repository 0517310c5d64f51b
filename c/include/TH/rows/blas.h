/* BLAS and vectors, on raw host memory. Matrices are column-major. */

#define THX_BLAS(type, name, parameters, ...) THX_ROW(type, THBlas_(name), parameters, __VA_ARGS__)
THX_BLAS(void, swap, (long n, real *x, long dx, real *y, long dy),
         FOR(i, n) { real kept = x[i * dx]; x[i * dx] = y[i * dy], y[i * dy] = kept; })
THX_BLAS(void, scal, (long n, real a, real *x, long dx), FOR(i, n) x[i * dx] = a == 0 ? 0 : a * x[i * dx];)
THX_BLAS(void, copy, (long n, real *x, long dx, real *y, long dy), FOR(i, n) y[i * dy] = x[i * dx];)
THX_BLAS(void, axpy, (long n, real a, real *x, long dx, real *y, long dy), FOR(i, n) y[i * dy] += a * x[i * dx];)
THX_BLAS(real, dot, (long n, real *x, long dx, real *y, long dy),
         accreal sum = 0; FOR(i, n) sum += (accreal)x[i * dx] * y[i * dy]; return (real)sum;)
THX_BLAS(void, gemv,
         (char trans, long m, long n, real alpha, real *a, long lda, real *x, long dx, real beta, real *y, long dy),
         gemv(__func__, KIND, trans, m, n, alpha, a, lda, x, dx, beta, y, dy);)
THX_BLAS(void, ger, (long m, long n, real alpha, real *x, long dx, real *y, long dy, real *a, long lda),
         gemm(__func__, KIND, matrix('n', a, m, n, lda), 1, alpha, matrix('t', x, m, 1, dx), matrix('n', y, 1, n, dy));)
THX_BLAS(void, gemm,
         (char transA, char transB, long m, long n, long k, real alpha, real *a, long lda, real *b, long ldb, real beta,
          real *c, long ldc),
         gemm(__func__, KIND, matrix('n', c, m, n, ldc), beta, alpha, matrix(transA, a, m, k, lda),
              matrix(transB, b, k, n, ldb));)

/* name(r, ..., n) stores the formula in each of `n` elements. */
#define THX_VECTOR(name, parameters, formula) \
    THX_ROW(void, THVector_(name), (real *r, THX_LIST parameters, ptrdiff_t n), FOR(i, n) r[i] = formula;)
THX_VECTOR(fill, (real c), c)
THX_VECTOR(copy, (const real *x), x[i])
THX_VECTOR(adds, (const real *x, real c), x[i] + c)
THX_VECTOR(muls, (const real *x, real c), x[i] * c)
THX_VECTOR(divs, (const real *x, real c), x[i] / c)
THX_VECTOR(cadd, (const real *x, const real *y, real c), x[i] + c * y[i])
THX_VECTOR(cmul, (const real *x, const real *y), x[i] * y[i])
THX_VECTOR(cdiv, (const real *x, const real *y), x[i] / y[i])
