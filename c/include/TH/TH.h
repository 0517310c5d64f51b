/* Tensors and storages on the host.
 *
 * The functions are in rows/, where THXTensor_(name) stands for THFloatTensor_name, THCudaTensor_name and their kin.
 * A row gives the prototype here, and the definition in the library. Dimensions and positions count from 0. */
#ifndef TH_INC
#define TH_INC

#include "THGeneral.h"
#include "THMath.h"
#include "THTensorApply.h"

/* The names of generic code, which THGenerate*.h includes once for each element type. */
#define THTensor TH_CONCAT_3(TH, Real, Tensor)
#define THStorage TH_CONCAT_3(TH, Real, Storage)
#define THTensor_(name) TH_CONCAT_4(TH, Real, Tensor_, name)
#define THStorage_(name) TH_CONCAT_4(TH, Real, Storage_, name)
#define THBlas_(name) TH_CONCAT_4(TH, Real, Blas_, name)
#define THVector_(name) TH_CONCAT_4(TH, Real, Vector_, name)

#define TH_TENSOR_REFCOUNTED 1
#define TH_STORAGE_REFCOUNTED 1
#define TH_STORAGE_RESIZABLE 2
#define TH_STORAGE_FREEMEM 4
#define TH_STORAGE_VIEW 8

/* Elements, with no check. */
#define THX_ELEMENT(t, offset) ((t)->storage->data[(t)->storageOffset + (offset)])
#define THX_STEPS(t, dim, count) ((t)->stride[dim] * (count))
#define THTensor_fastGet1d(t, i) THX_ELEMENT(t, THX_STEPS(t, 0, i))
#define THTensor_fastGet2d(t, i, j) THX_ELEMENT(t, THX_STEPS(t, 0, i) + THX_STEPS(t, 1, j))
#define THTensor_fastGet3d(t, i, j, k) THX_ELEMENT(t, THX_STEPS(t, 0, i) + THX_STEPS(t, 1, j) + THX_STEPS(t, 2, k))
#define THTensor_fastGet4d(t, i, j, k, l) \
    THX_ELEMENT(t, THX_STEPS(t, 0, i) + THX_STEPS(t, 1, j) + THX_STEPS(t, 2, k) + THX_STEPS(t, 3, l))
#define THTensor_fastSet1d(t, i, value) (THTensor_fastGet1d(t, i) = (value))
#define THTensor_fastSet2d(t, i, j, value) (THTensor_fastGet2d(t, i, j) = (value))
#define THTensor_fastSet3d(t, i, j, k, value) (THTensor_fastGet3d(t, i, j, k) = (value))
#define THTensor_fastSet4d(t, i, j, k, l, value) (THTensor_fastGet4d(t, i, j, k, l) = (value))

typedef struct THGenerator THGenerator;
typedef struct THFile THFile;

#define THX_ROW(type, name, parameters, ...) TH_API type name parameters;
#define THX_CUDA 0
#include "rows/side.h"

#define TH_GENERIC_FILE "rows/structs.h"
#include "rows/each_host_type.h"
#define TH_GENERIC_FILE "rows/generic.h"
#include "rows/each_host_type.h"
#include "rows/host.h"

#endif
