/* Direct convolutions on the host: r = beta * r + alpha * (x convolved with k).
 *
 * `extent` is "V" for valid or "F" for full, and `how` is "X" for a correlation or "C" for a convolution. In the "Rev"
 * forms, which give the gradient of a kernel, the steps are between the taps of `k`. The letters of a row name the
 * leading dimensions of x, k and r; one that r lacks is summed over. */

#define THX_CONVOLUTION_2D(name, planes)                                                                     \
    THX_TENSOR(void, conv2D##name, (THTensor *r, real beta, real alpha, THTensor *x, THTensor *k, long down, \
                                    long across, const char *extent, const char *how),                       \
               THTensor_(convolve)(r, beta, alpha, x, k, planes, 2, STEPS(1, down, across), slideOf(extent, how));)
#define THX_CONVOLUTION(name, planes)                                                                        \
    THX_CONVOLUTION_2D(name, planes)                                                                         \
    THX_TENSOR(void, conv3D##name, (THTensor *r, real beta, real alpha, THTensor *x, THTensor *k, long deep, \
                                    long down, long across, const char *extent, const char *how),            \
               THTensor_(convolve)(r, beta, alpha, x, k, planes, 3, STEPS(deep, down, across), slideOf(extent, how));)
THX_CONVOLUTION(mul, ",,")
THX_CONVOLUTION(cmul, "i,i,i")
THX_CONVOLUTION(ger, "i,o,oi")
THX_CONVOLUTION(mv, "i,oi,o")
THX_CONVOLUTION_2D(mm, "bi,oi,bo")

THX_TENSOR(void, conv2DRevger, (THTensor *r, real beta, real alpha, THTensor *x, THTensor *k, long down, long across),
           THTensor_(convolve)(r, beta, alpha, x, k, "i,o,oi", 2, STEPS(1, down, across), DILATED);)
THX_TENSOR(void, conv2DRevgerm, (THTensor *r, real beta, real alpha, THTensor *x, THTensor *k, long down, long across),
           THTensor_(convolve)(r, beta, alpha, x, k, "bi,bo,oi", 2, STEPS(1, down, across), DILATED);)
THX_TENSOR(void, conv3DRevger,
           (THTensor *r, real beta, real alpha, THTensor *x, THTensor *k, long deep, long down, long across),
           THTensor_(convolve)(r, beta, alpha, x, k, "i,o,oi", 3, STEPS(deep, down, across), DILATED);)

/* validXCorr2Dptr, fullConv3Dptr and so on add to one contiguous plane or volume. */
#define THX_SLIDE(name, suffix, manner)                                                                          \
    THX_TENSOR(void, name##3D##suffix, (real *r, real alpha, real *x, long depth, long height, long width,       \
                                        real *k, long kd, long kh, long kw, long deep, long down, long across),  \
               Grid in = packed(STEPS(depth, height, width)), taps = packed(STEPS(kd, kh, kw));                  \
               long *steps = STEPS(deep, down, across);                                                          \
               THTensor_(slide)(r, swept(in, taps, steps, manner), alpha, x, in, k, taps, steps, manner);)       \
    THX_TENSOR(void, name##2D##suffix, (real *r, real alpha, real *x, long height, long width, real *k, long kh, \
                                        long kw, long down, long across),                                        \
               THTensor_(name##3D##suffix)(r, alpha, x, 1, height, width, k, 1, kh, kw, 1, down, across);)
THX_SLIDE(validXCorr, ptr, slideOf("V", "X"))
THX_SLIDE(validConv, ptr, slideOf("V", "C"))
THX_SLIDE(fullXCorr, ptr, slideOf("F", "X"))
THX_SLIDE(fullConv, ptr, slideOf("F", "C"))
THX_SLIDE(validXCorr, Revptr, DILATED)
