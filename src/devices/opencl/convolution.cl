/* Direct convolution: one work item for each element of the result, which is rounded once. */

#define BUFFERS(first, second, result)                                                             \
    global const storage *first, global const storage *second, global storage *result

static void unravel(long position, const long* shape, long* index) {
    for (int axis = 4; axis >= 0; --axis) {
        index[axis] = position % shape[axis];
        position /= shape[axis];
    }
}

static long locate(const Placement* at, long n, long c, long d, long h, long w) {
    return at->offset + n * at->stride[0] + c * at->stride[1] + d * at->stride[2] +
           h * at->stride[3] + w * at->stride[4];
}

/* The input coordinate that an output reads through a tap, or -1 in the padding. */
static long source_of(const Convolution* c, int axis, long output, long tap) {
    const long input = output * c->stride[axis] + tap * c->dilation[axis] - c->before[axis];
    return input < c->x[2 + axis] ? max(input, -1L) : -1;
}

/* The output coordinate that reads an input through a tap, or -1 if none does. */
static long reader_of(const Convolution* c, int axis, long input, long tap) {
    const long start = input + c->before[axis] - tap * c->dilation[axis];
    const long output = start / c->stride[axis];
    return start >= 0 && start % c->stride[axis] == 0 && output < c->y[2 + axis] ? output : -1;
}

#define EACH_OF_VOLUME(shape, d, h, w)                                                             \
    for (long d = 0; d < shape[2]; ++d)                                                            \
        for (long h = 0; h < shape[3]; ++h)                                                        \
            for (long w = 0; w < shape[4]; ++w)

static real window_product(const Convolution* c, const long* i, global const storage* x,
                           const Placement* x_at, global const storage* w, const Placement* w_at) {
    const long first_channel = i[1] / c->group_outputs * c->w[1];
    real sum = 0;
    EACH_OF_VOLUME(c->w, kd, kh, kw) {
        const long d = source_of(c, 0, i[2], kd);
        const long h = source_of(c, 1, i[3], kh);
        const long v = source_of(c, 2, i[4], kw);
        for (long k = 0; (d | h | v) >= 0 && k < c->w[1]; ++k) {
            sum += LOAD(x, locate(x_at, i[0], first_channel + k, d, h, v)) *
                   LOAD(w, locate(w_at, i[1], k, kd, kh, kw));
        }
    }
    return sum;
}

kernel void conv_forward(Convolution c, BUFFERS(x, w, y), global const storage* x2,
                         global const storage* w2, global const storage* bias) {
    if (ITEM < c.y[0] * c.y[1] * c.y[2] * c.y[3] * c.y[4]) {
        long i[5];
        unravel(ITEM, c.y, i);
        real sum = c.products > 0 ? window_product(&c, i, x, &c.at[0], w, &c.at[1]) : 0;
        if (c.products > 1) {
            sum += window_product(&c, i, x2, &c.at[3], w2, &c.at[4]);
        }
        if (c.has_bias) {
            sum += LOAD(bias, locate(&c.at[5], i[1], 0, 0, 0, 0));
        }
        STORE(y, locate(&c.at[2], i[0], i[1], i[2], i[3], i[4]), sum);
    }
}

kernel void conv_backward_data(Convolution c, BUFFERS(gy, w, gx)) {
    if (ITEM < c.x[0] * c.x[1] * c.x[2] * c.x[3] * c.x[4]) {
        long i[5];
        unravel(ITEM, c.x, i);
        const long first_channel = i[1] / c.w[1] * c.group_outputs;
        real sum = 0;
        EACH_OF_VOLUME(c.w, kd, kh, kw) {
            const long d = reader_of(&c, 0, i[2], kd);
            const long h = reader_of(&c, 1, i[3], kh);
            const long v = reader_of(&c, 2, i[4], kw);
            for (long k = 0; (d | h | v) >= 0 && k < c.group_outputs; ++k) {
                sum += LOAD(gy, locate(&c.at[0], i[0], first_channel + k, d, h, v)) *
                       LOAD(w, locate(&c.at[1], first_channel + k, i[1] % c.w[1], kd, kh, kw));
            }
        }
        STORE(gx, locate(&c.at[2], i[0], i[1], i[2], i[3], i[4]), sum);
    }
}

kernel void conv_backward_weights(Convolution c, BUFFERS(x, gy, gw)) {
    if (ITEM < c.w[0] * c.w[1] * c.w[2] * c.w[3] * c.w[4]) {
        long i[5];
        unravel(ITEM, c.w, i);
        const long channel = i[0] / c.group_outputs * c.w[1] + i[1];
        real sum = 0;
        EACH_OF_VOLUME(c.y, od, oh, ow) {
            const long d = source_of(&c, 0, od, i[2]);
            const long h = source_of(&c, 1, oh, i[3]);
            const long v = source_of(&c, 2, ow, i[4]);
            for (long n = 0; (d | h | v) >= 0 && n < c.x[0]; ++n) {
                sum += LOAD(x, locate(&c.at[0], n, channel, d, h, v)) *
                       LOAD(gy, locate(&c.at[1], n, i[0], od, oh, ow));
            }
        }
        STORE(gw, locate(&c.at[2], i[0], i[1], i[2], i[3], i[4]), sum);
    }
}
