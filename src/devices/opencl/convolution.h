/* The arguments of the kernels in convolution.cl, for the host and OpenCL C alike. */

/* Where a tensor's elements lie: [batch, channels, depth, height, width], or for weights
 * [out channels, in channels of a group, depth, height, width]. */
typedef struct {
    long offset;
    long stride[5];
} Placement;

typedef struct {
    long x[5]; /* The shapes. */
    long w[5];
    long y[5];
    long stride[3];
    long dilation[3];
    long before[3];
    long group_outputs;
    long products; /* The forward kernel adds up this many: 0, 1 or 2. */
    long has_bias;
    Placement at[6]; /* Of the kernel's buffers, in their order. */
} Convolution;
