/* THFile_readFloat, THFile_writeLongRaw, THFile_readIntScalar and so on. They return how many elements were moved. */

#define THX_FILE_ROW(verb) "File." #verb TH_CONCAT_STRING_2(Real, )
#define THX_TRANSFER(verb)                                                                         \
    THX_ROW(size_t, TH_CONCAT_3(THFile_, verb, Real), (THFile *file, THStorage *s),                \
            return NUMBER(THX_FILE_ROW(verb), file, s);)                                           \
    THX_ROW(size_t, TH_CONCAT_4(THFile_, verb, Real, Raw), (THFile *file, real *values, size_t n), \
            return NUMBER(THX_FILE_ROW(verb), file, hostSpan(KIND, values, n));)
THX_TRANSFER(read) THX_TRANSFER(write)

THX_ROW(real, TH_CONCAT_3(THFile_read, Real, Scalar), (THFile *file),
        real value = {0}; TH_CONCAT_3(THFile_read, Real, Raw)(file, &value, 1); return value;)
THX_ROW(void, TH_CONCAT_3(THFile_write, Real, Scalar), (THFile *file, real value),
        TH_CONCAT_3(THFile_write, Real, Raw)(file, &value, 1);)
