/* What TH, THC and luaT all start with. */
#ifndef TORCH7RS_H
#define TORCH7RS_H

#ifdef __cplusplus
#define TORCH7RS_EXTERN extern "C"
#else
#define TORCH7RS_EXTERN extern
/* Otherwise a function that is not here would be missed only when the extension is loaded. */
#pragma GCC diagnostic error "-Wimplicit-function-declaration"
#endif

/* `require` refuses an extension without this mark, since that was built for the original's structs. */
TORCH7RS_EXTERN __attribute__((weak, visibility("default"))) char torch7rs_abi_1;
char torch7rs_abi_1 = 1;

#endif
