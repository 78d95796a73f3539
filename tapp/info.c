/* Tensor infos: layouts that own their arrays. The two dialects differ here and nowhere else. */
#include "info.h"

#include "error.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Keeps the search for TAPP's first error, which compares modes in pairs, quick. */
enum { MAX_RANK = 4096 };

static TAPP_error resize(tensor_info *self, int rank) {
    if (rank < 0)
        return refuse(ERROR_NEGATIVE_RANK, "it is %d", rank);
    if (rank > MAX_RANK)
        return refuse(ERROR_TOO_LARGE, "the rank is %d, and the limit is %d", rank, MAX_RANK);
    int64_t *extents = calloc(2 * rank + 1, sizeof *extents);
    if (!extents)
        return refuse(ERROR_OUT_OF_MEMORY, "on the host, for a tensor info of rank %d", rank);
    for (int mode = 0; mode < rank; mode++) {
        extents[mode] = mode < self->rank ? self->extents[mode] : 1;
        extents[rank + mode] = mode < self->rank ? self->strides[mode] : 0;
    }
    free(self->extents);
    *self = (tensor_info){self->type, rank, extents, extents + rank};
    return SUCCESS;
}

static TAPP_error copy_modes(int rank, int64_t *to, const int64_t *from, const char *name) {
    if (rank == 0)
        return SUCCESS;
    if (!to || !from)
        return refuse(ERROR_ARGUMENT, "the rank is %d, but the %s are null", rank, name);
    memcpy(to, from, rank * sizeof *to);
    return SUCCESS;
}

static TAPP_error set_extents(tensor_info *self, const int64_t *extents) {
    for (int mode = 0; extents && mode < self->rank; mode++)
        if (extents[mode] < 0)
            return refuse(ERROR_NEGATIVE_EXTENT, "mode %d has %" PRId64, mode, extents[mode]);
    return copy_modes(self->rank, self->extents, extents, "extents");
}

static TAPP_error fill(tensor_info *self, TAPP_datatype type, int rank, const int64_t *extents,
                       const int64_t *strides) {
    static const brim_type types[] = {
        [TAPP_F32] = BRIM_F32,  [TAPP_F64] = BRIM_F64, [TAPP_C32] = BRIM_C64,
        [TAPP_C64] = BRIM_C128, [TAPP_F16] = BRIM_F16, [TAPP_BF16] = BRIM_BF16};
    if (type < TAPP_F32 || type > TAPP_BF16)
        return refuse(ERROR_ARGUMENT, "%d is not a TAPP_datatype", type);
    self->type = types[type];
    TAPP_error error = resize(self, rank);
    if (error == SUCCESS)
        error = set_extents(self, extents);
    return error ? error : copy_modes(rank, self->strides, strides, "strides");
}

static void destroy(tensor_info *self) {
    if (self)
        free(self->extents);
    free(self);
}

#ifdef BRIM_TAPP_NOHANDLE
TAPP_error TAPP_create_tensor_info(TAPP_tensor_info *info, TAPP_datatype type, int nmode,
                                   const int64_t *extents, const int64_t *strides) {
#else
TAPP_error TAPP_create_tensor_info(TAPP_tensor_info *info, TAPP_handle handle, TAPP_datatype type,
                                   int nmode, const int64_t *extents, const int64_t *strides) {
    (void)handle;
#endif
    if (!info)
        return refuse(ERROR_ARGUMENT, "the place for the new tensor info is null");
    tensor_info *self = calloc(1, sizeof *self);
    TAPP_error error = self ? fill(self, type, nmode, extents, strides)
                            : refuse(ERROR_OUT_OF_MEMORY, "on the host, for a tensor info");
    *info = error ? refused_object() : (intptr_t)self;
    if (error)
        destroy(self);
    return error;
}

TAPP_error TAPP_destroy_tensor_info(TAPP_tensor_info info) {
    if (is_live(info))
        destroy((tensor_info *)info);
    return SUCCESS;
}

static TAPP_error check_info(TAPP_tensor_info info) {
    return check_object(info, "the tensor info");
}

int TAPP_get_nmodes(TAPP_tensor_info info) {
    return is_live(info) ? ((const tensor_info *)info)->rank : 0;
}

TAPP_error TAPP_set_nmodes(TAPP_tensor_info info, int nmodes) {
    return is_live(info) ? resize((tensor_info *)info, nmodes) : check_info(info);
}

void TAPP_get_extents(TAPP_tensor_info info, int64_t *extents) {
    const tensor_info *self = (const tensor_info *)info;
    if (is_live(info))
        copy_modes(self->rank, extents, self->extents, "extents");
}

TAPP_error TAPP_set_extents(TAPP_tensor_info info, const int64_t *extents) {
    return is_live(info) ? set_extents((tensor_info *)info, extents) : check_info(info);
}

void TAPP_get_strides(TAPP_tensor_info info, int64_t *strides) {
    const tensor_info *self = (const tensor_info *)info;
    if (is_live(info))
        copy_modes(self->rank, strides, self->strides, "strides");
}

TAPP_error TAPP_set_strides(TAPP_tensor_info info, const int64_t *strides) {
    tensor_info *self = (tensor_info *)info;
    return is_live(info) ? copy_modes(self->rank, self->strides, strides, "strides")
                         : check_info(info);
}
