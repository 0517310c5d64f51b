/* Includes TH_GENERIC_FILE for every element type, Half too. */
#define TH_GENERATE_MANY
#include "../THGenerateHalfType.h"
#undef TH_GENERATE_MANY
#include "../THGenerateAllTypes.h"
