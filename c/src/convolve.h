/* The loops behind rows/convolution.h. Everything is a volume; a plane has a depth of 1. */
#ifndef TH_GENERIC_FILE

typedef struct {
    long size[3], stride[3];
} Grid;

/* A full sweep scatters each element of the input, and the others gather each element of the result. */
typedef struct {
    int full, flipped, dilated;
} Slide;

#define DILATED ((Slide){.dilated = 1})
#define STEPS(...) ((long[]){__VA_ARGS__})

static Slide slideOf(const char *extent, const char *how) {
    if (*extent != 'V' && *extent != 'F') THBridge_raise("expected the extent 'V' or 'F', got '%s'", extent);
    if (*how != 'X' && *how != 'C') THBridge_raise("expected 'X' or 'C', got '%s'", how);
    return (Slide){.full = *extent == 'F', .flipped = (*extent == 'F') != (*how == 'C')};
}

static Grid packed(const long *size) { return (Grid){{size[0], size[1], size[2]}, {size[1] * size[2], size[2], 1}}; }

/* The last `spatial` dimensions of a tensor. */
static Grid gridOf(int spatial, int rank, const long *size, const long *stride) {
    Grid grid = {{1, 1, 1}, {0}};
    for (int back = 1; back <= spatial; back++)
        grid.size[3 - back] = size[rank - back], grid.stride[3 - back] = stride[rank - back];
    return grid;
}

/* The result's grid, packed. */
static Grid swept(Grid in, Grid taps, const long *steps, Slide slide) {
    long size[3];
    FOR(axis, 3) {
        long n = in.size[axis], k = taps.size[axis], step = steps[axis];
        if (step < 1) THBridge_raise("a convolution's steps must be positive, got %ld", step);
        if (slide.full) size[axis] = (n - 1) * step + k;
        else if (slide.dilated) size[axis] = n - (k - 1) * step;
        else size[axis] = n < k ? 0 : (n - k) / step + 1;
        if (size[axis] < 1) THBridge_raise("size mismatch: a kernel of %ld does not fit an input of %ld", k, n);
    }
    return packed(size);
}

/* The leading dimensions of x, k and r, as in "bi,oi,bo". */
static const char LETTERS[] = "boi";

static int leadingRank(const char *planes, int operand) {
    while (operand--) planes = strchr(planes, ',') + 1;
    return (int)strcspn(planes, ",");
}

/* Which of LETTERS a leading dimension is. */
static int letterOf(const char *planes, int operand, int dim) {
    while (operand--) planes = strchr(planes, ',') + 1;
    return (int)(strchr(LETTERS, planes[dim]) - LETTERS);
}

#define TH_GENERIC_FILE "convolve.h"
#include "TH/THGenerateAllTypes.h"

#else

static void THTensor_(slide)(real *r, Grid out, real alpha, const real *x, Grid in, const real *k, Grid taps,
                             const long *steps, Slide slide) {
    const long *counts = slide.full ? in.size : out.size;
    long rStep[3], xStep[3], tap[3] = {0};
    FOR(axis, 3) {
        rStep[axis] = out.stride[axis] * (slide.full ? steps[axis] : 1);
        xStep[axis] = in.stride[axis] * (slide.full || slide.dilated ? 1 : steps[axis]);
    }
    do {
        long shift[3], weight[3];
        FOR(axis, 3) {
            shift[axis] = tap[axis] * (slide.dilated ? steps[axis] : 1);
            weight[axis] = slide.flipped ? taps.size[axis] - 1 - tap[axis] : tap[axis];
        }
        real scale = alpha * k[THX_locate(3, taps.stride, weight)];
        real *to = r + (slide.full ? THX_locate(3, out.stride, shift) : 0);
        const real *from = x + (slide.full ? 0 : THX_locate(3, in.stride, shift));
        FOR(d, counts[0]) FOR(h, counts[1]) FOR(w, counts[2])
            to[d * rStep[0] + h * rStep[1] + w * rStep[2]] += scale * from[d * xStep[0] + h * xStep[1] + w * xStep[2]];
    } while (THX_advance(3, taps.size, -1, tap));
}

static void THTensor_(convolve)(THTensor *r, real beta, real alpha, THTensor *x, THTensor *k, const char *planes,
                                int spatial, const long *steps, Slide slide) {
    THTensor *operands[] = {x, k, r};
    long counts[3] = {0}, strides[3][3] = {{0}}, at[3] = {0}, sizes[5];
    FOR(operand, 2) {
        THTensor *t = operands[operand];
        int leading = leadingRank(planes, operand);
        THCheckStruct(t);
        if (t->nDimension != leading + spatial)
            THBridge_raise("expected a %dD %s, got a %dD one", leading + spatial, operand ? "kernel" : "input",
                           t->nDimension);
        FOR(dim, leading) {
            long *count = &counts[letterOf(planes, operand, dim)];
            if (*count && *count != t->size[dim])
                THBridge_raise("size mismatch: %ld and %ld planes", *count, t->size[dim]);
            *count = t->size[dim];
        }
    }
    Grid in = gridOf(spatial, THX_DIMS(x)), taps = gridOf(spatial, THX_DIMS(k)), out = swept(in, taps, steps, slide);

    int leading = leadingRank(planes, 2);
    FOR(dim, leading) sizes[dim] = counts[letterOf(planes, 2, dim)];
    FOR(axis, spatial) sizes[leading + axis] = out.size[3 - spatial + axis];
    ptrdiff_t before = THTensor_(nElement)(r);
    THTensor_(resizeNd)(r, leading + spatial, sizes, NULL);
    if (beta == 0 || before != THTensor_(nElement)(r)) THTensor_(zero)(r);
    else THTensor_(mul)(r, r, beta);

    FOR(operand, 3) FOR(dim, leadingRank(planes, operand))
        strides[operand][letterOf(planes, operand, dim)] = operands[operand]->stride[dim];
    FOR(letter, 3) counts[letter] = THMax(counts[letter], 1);
    do {
        THTensor_(slide)(THX_FIRST(r) + THX_locate(3, strides[2], at), gridOf(spatial, THX_DIMS(r)), alpha,
                         THX_FIRST(x) + THX_locate(3, strides[0], at), in,
                         THX_FIRST(k) + THX_locate(3, strides[1], at), taps, steps, slide);
    } while (THX_advance(3, counts, -1, at));
}

#endif
