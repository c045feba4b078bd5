/* The C interface of a gradcheck device. C99, and nothing to link against.
 *
 * A plug-in is a shared library that exports gradcheck_plugin(). It runs in a worker process of its
 * own, and is called from one thread. A function that can fail returns NULL, or text that says what
 * went wrong.
 *
 * Ownership: "host" memory is gradcheck's; the plug-in never frees it. "Plug-in" memory is never
 * freed by gradcheck. Text that a plug-in returns is copied before the next call into it.
 *
 * Versions: a minor version only appends fields to structs, and zero in a new field means the old
 * behaviour. Read a field that is newer than 1.0 only if the struct's struct_size covers it. */

#ifndef GRADCHECK_PLUGIN_H
#define GRADCHECK_PLUGIN_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define GC_ABI_MAJOR 1
#define GC_ABI_MINOR 2

#ifdef __cplusplus
extern "C" {
#endif

/* Tensors are DLPack's. If you use dlpack.h (0.6 or later), include it first. Otherwise these
 * stand in for it, with the same names and the same layout. */
#ifndef DLPACK_DLPACK_H_
typedef enum { kDLCPU = 1, kDLCUDA = 2, kDLOpenCL = 4, kDLROCM = 10, kDLExtDev = 12 } DLDeviceType;
typedef enum { kDLInt = 0, kDLUInt = 1, kDLFloat = 2, kDLBfloat = 4, kDLBool = 6 } DLDataTypeCode;

typedef struct {
    DLDeviceType device_type;
    int32_t device_id;
} DLDevice;

typedef struct {
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
} DLDataType;

typedef struct {
    void* data;
    DLDevice device;
    int32_t ndim;
    DLDataType dtype;
    int64_t* shape;
    int64_t* strides; /* In elements. gradcheck always sets them. */
    uint64_t byte_offset;
} DLTensor;
#endif

/* GC_E4M3 and GC_E5M2, the OCP formats of 8 bits, are only ever the dtypes of tensors. */
enum { GC_FP64 = 0, GC_FP32 = 1, GC_FP16 = 2, GC_BF16 = 3, GC_E4M3 = 4, GC_E5M2 = 5 };
/* Their codes: kDLFloat8_e4m3fn and kDLFloat8_e5m2, which dlpack.h has from 1.1 on. */
enum { GC_DL_E4M3 = 10, GC_DL_E5M2 = 12 };
/* What a number that is too large for an fp8 tensor must become. */
enum {
    GC_OVERFLOW_EITHER = 0,
    GC_OVERFLOW_NAN = 1,     /* NaN in e4m3, and an infinity in e5m2. */
    GC_OVERFLOW_SATURATE = 2 /* The largest value, with the number's sign. */
};
enum { GC_FORWARD = 0, GC_BACKWARD = 1, GC_DOUBLE_BACKWARD = 2 };
enum { GC_MAX_RANK = 8 };

enum {
    GC_DATA = 0,
    GC_ATTRIBUTE = 1, /* An integer input that repeats the attribute named by its port. */
    GC_AUXILIARY = 2  /* An output with no derivative. It may be left wholly unwritten. */
};

/* An input or an output, with its derivatives. With S = sum over the inputs of <tangent, grad>:
 *
 *     pass                 reads                        writes
 *     GC_FORWARD           input value                  output value
 *     GC_BACKWARD          those two, and output grad   input grad
 *     GC_DOUBLE_BACKWARD   those three, input tangent   input grad2 = dS/d(input value)
 *                                                       output tangent = dS/d(output grad)
 *
 * A tensor's data is NULL unless the pass reads or writes it, so a derivative that is not wanted
 * has none. A pass must write every element of its results, and nothing else. All four tensors have
 * one dtype.
 *
 * Everything here is the host's. The elements of a `value` stay at their address until release();
 * other elements, until the pass returns. Each tensor's shape and strides last as long as the call,
 * but its strides may change from pass to pass. */
typedef struct gc_operand {
    size_t struct_size;
    const char* name;       /* "x", or "x[1]" in a list. */
    const char* port;       /* "x". */
    int32_t role;           /* GC_DATA, GC_ATTRIBUTE or GC_AUXILIARY. */
    int32_t differentiated; /* It has a grad and a tangent; an input has a grad2 too. */
    DLTensor value;
    DLTensor grad;
    DLTensor tangent;
    DLTensor grad2;
} gc_operand;

/* An attribute, with defaults filled in and axes, sizes and padding resolved. All the host's. */
typedef struct gc_attr {
    size_t struct_size;
    const char* name;
    const char* word;        /* NULL unless it is a string. */
    size_t count;            /* 1 for a number or a flag; nested lists are flattened; 0 if unset. */
    const double* numbers;   /* `count` of them. */
    const int64_t* integers; /* The same, if they are all integers or flags; else NULL. */
} gc_attr;

/* One op on concrete shapes. The host's, but for `saved` and `unsupported`. Several may be alive at
 * once. GC_FORWARD runs first. GC_BACKWARD may then run several times, with other gradients, and
 * GC_DOUBLE_BACKWARD only after one with the same gradients. GC_FORWARD may start over. */
typedef struct gc_call {
    size_t struct_size;
    const char* op;
    int32_t dtype;        /* The working dtype: GC_FP64, GC_FP32, GC_FP16 or GC_BF16. */
    int32_t order;        /* The last pass that will be asked for. */
    int32_t operand_bits; /* What the policy lets a product keep of its operands: 11 for TF32, or
                             0 for all. */
    size_t input_count;   /* A catalogue op's are in its order, without absent optional ones. */
    const gc_operand* const* inputs;
    size_t output_count;
    const gc_operand* const* outputs;
    size_t attr_count;
    const gc_attr* const* attrs;

    /* The plug-in's: whatever the forward pass keeps for later ones. NULL at each forward pass. */
    void* saved;
    /* Set this when failing a pass to make it `unsupported` rather than a `crash`. */
    int32_t unsupported;

    /* Since 1.1; every call with an fp8 tensor has it. One of GC_OVERFLOW_*. It has 64 bits, since
     * 32 would fit in the padding of 1.0, and struct_size would not tell them apart. */
    int64_t fp8_overflow;
} gc_call;

/* The host's, for the plug-in to fill in. It starts as order -1 and the rest zero. */
typedef struct gc_support {
    size_t struct_size;
    int32_t order;          /* The last pass that it can run for this call; -1 for none. */
    int32_t strides;        /* It reads the call's strides. Otherwise it gets contiguous tensors. */
    int32_t output_strides; /* It writes results of any strides. */
    const char* reason;     /* Why not a higher order. The plug-in's. */
} gc_support;

typedef struct gc_shape {
    int32_t ndim;
    int64_t sizes[GC_MAX_RANK];
} gc_shape;

/* All the plug-in's, and valid while it is loaded. Only name, ops, supports and run are needed. */
typedef struct gc_plugin {
    size_t struct_size; /* These three are GC_PLUGIN_HEADER, and never move. */
    int32_t abi_major;
    int32_t abi_minor;

    const char* name;
    /* Ends with NULL. An op that the catalogue lacks may be listed too. */
    const char* const* ops;
    /* Answers for a listed op. The tensors have shapes and strides, and no data. */
    void (*supports)(const gc_call* call, gc_support* answer);
    /* Runs one pass to its end. */
    const char* (*run)(gc_call* call, int32_t pass);

    /* Finds the hardware. It runs first, and may still fill in the other fields. */
    const char* (*open)(void);
    /* Frees call->saved, unless that is NULL: when the call ends, and before it starts over. */
    void (*release)(gc_call* call);

    const char* description; /* Library versions and hardware, for the report. */
    /* The precision it works at: a tier's name ("saved" by default), or a policy as JSON. */
    const char* policy;
    /* It promises the same bits from the same data, random draws aside. */
    int32_t deterministic;

    /* For an op with no definition: fills in up to *count shapes (the host's) and sets *count.
     * Without this, such an op has one output, of its first input's shape. */
    const char* (*output_shapes)(const gc_call* call, gc_shape* shapes, size_t* count);

    /* A device with its own memory sets all five. A tensor's data is then a buffer that came from
     * allocate(), such as a cl_mem, and its elements start at byte_offset. The host owns the buffer
     * until it calls deallocate(). In host memory, byte_offset is 0. */
    DLDevice device;
    const char* (*allocate)(size_t bytes, void** buffer);
    void (*deallocate)(void* buffer);
    const char* (*upload)(void* buffer, const void* host, size_t bytes);
    const char* (*download)(void* host, void* buffer, size_t bytes);

    /* Since 1.1. It looks at each tensor's dtype, and supports() refuses what it cannot take.
     * Otherwise it never sees a call for which gc_is_mixed() holds. */
    int32_t mixed;
} gc_plugin;

#define GC_PLUGIN_HEADER                                                                           \
    .struct_size = sizeof(gc_plugin), .abi_major = GC_ABI_MAJOR, .abi_minor = GC_ABI_MINOR

/* The one symbol that a plug-in exports. */
__attribute__((visibility("default"))) const gc_plugin* gradcheck_plugin(void);

/* NULL if the call has no such input. */
static inline const gc_operand* gc_input(const gc_call* call, const char* name) {
    for (size_t i = 0; i < call->input_count; ++i) {
        if (strcmp(call->inputs[i]->name, name) == 0) {
            return call->inputs[i];
        }
    }
    return NULL;
}

/* NULL if the op has no such attribute. */
static inline const gc_attr* gc_attribute(const gc_call* call, const char* name) {
    for (size_t i = 0; i < call->attr_count; ++i) {
        if (strcmp(call->attrs[i]->name, name) == 0) {
            return call->attrs[i];
        }
    }
    return NULL;
}

static inline int64_t gc_size(const DLTensor* tensor) {
    int64_t size = 1;
    for (int32_t axis = 0; axis < tensor->ndim; ++axis) {
        size *= tensor->shape[axis];
    }
    return size;
}

/* GC_FP64 to GC_E5M2, or -1 for integers and booleans. */
static inline int32_t gc_dtype(const DLTensor* tensor) {
    const uint8_t bits = tensor->dtype.bits;
    switch (tensor->dtype.code) {
    case kDLFloat: return bits == 64 ? GC_FP64 : bits == 32 ? GC_FP32 : GC_FP16;
    case kDLBfloat: return GC_BF16;
    case GC_DL_E4M3: return GC_E4M3;
    case GC_DL_E5M2: return GC_E5M2;
    default: return -1;
    }
}

/* Whether some floating tensor has another dtype than the working one. */
static inline int gc_is_mixed(const gc_call* call) {
    for (size_t i = 0; i < call->input_count + call->output_count; ++i) {
        const gc_operand* operand =
            i < call->input_count ? call->inputs[i] : call->outputs[i - call->input_count];
        if (gc_dtype(&operand->value) >= 0 && gc_dtype(&operand->value) != call->dtype) {
            return 1;
        }
    }
    return 0;
}

#ifdef __cplusplus
}
#endif

#endif
