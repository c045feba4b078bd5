/* The arguments of the kernels in kernels.h, for the host, OpenCL C and CUDA alike. */

/* A walk over `count` elements of three tensors at once: a, b and out. */
typedef struct {
    long rank;
    long count;
    long size[8];
    long stride[3][8];
} Walk;

typedef struct {
    Walk kept;   /* One work item for each element. */
    Walk summed; /* Within a work item. */
    long offset[3];
} Job;
