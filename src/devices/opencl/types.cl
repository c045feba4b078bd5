/* Storage and arithmetic for the dtype that the build options name. */

#define KERNEL(name) kernel void name
#define FUNCTION static
#define GLOBAL global
#define ITEM ((long)get_global_id(0))

#if defined(FP64)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double real;
#else
typedef float real;
#endif

#if defined(FP16)
/* Loading and storing half needs no extension. */
#define storage half
#define LOAD(p, i) vload_half(0, (p) + (i))
#define STORE(p, i, value) vstore_half_rte((value), 0, (p) + (i))

#elif defined(BF16)
#define storage ushort
static ushort to_bf16(float value) {
    const uint bits = as_uint(value);
    return isnan(value) ? 0x7fc0 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}
#define LOAD(p, i) as_float((uint)(p)[i] << 16)
#define STORE(p, i, value) ((p)[i] = to_bf16(value))

#else
#define storage real
#define LOAD(p, i) (p)[i]
#define STORE(p, i, value) ((p)[i] = (value))
#endif
