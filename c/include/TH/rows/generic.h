/* All the functions of one element type. On the host, halves have no maths. */
#include "storage.h"
#include "tensor.h"

#ifndef TH_REAL_IS_HALF
#include "maths.h"
#include "random.h"
#endif

#if defined(TH_REAL_IS_FLOAT) || defined(TH_REAL_IS_DOUBLE) || defined(THC_REAL_IS_FLOAT) || \
    defined(THC_REAL_IS_DOUBLE) || defined(THC_REAL_IS_HALF)
#include "floats.h"
#endif

#if THX_CUDA
#include "cuda_tensor.h"
#else
#include "file.h"
#ifndef TH_REAL_IS_HALF
#include "blas.h"
#include "convolution.h"
#endif
#endif
