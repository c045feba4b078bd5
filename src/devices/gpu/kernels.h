/* The small kernels, in the C that OpenCL and CUDA share. The includer defines the types `storage`
 * and `real`, and KERNEL(name), FUNCTION, GLOBAL, ITEM, LOAD(p, i) and STORE(p, i, value). */

#define ARGUMENTS                                                                                  \
    GLOBAL const storage *a, GLOBAL const storage *b, GLOBAL storage *out, Job job, real low,      \
        real high

FUNCTION long walk(const Walk* axes, int tensor, long i) {
    long offset = 0;
    for (long axis = axes->rank - 1; axis >= 0; --axis) {
        offset += i % axes->size[axis] * axes->stride[tensor][axis];
        i /= axes->size[axis];
    }
    return offset;
}

#define AT(tensor) (job.offset[tensor] + walk(&job.kept, tensor, ITEM))

/* out = a, summed over job.summed: a copy over one term, and zero over none. */
KERNEL(gather_sum)(ARGUMENTS) {
    if (ITEM < job.kept.count) {
        const long first = AT(0);
        real sum = 0;
        for (long term = 0; term < job.summed.count; ++term) {
            sum += LOAD(a, first + walk(&job.summed, 0, term));
        }
        STORE(out, AT(2), sum);
    }
}

/* out = 1 where a > 0, else uniform from low to high. The generator is SplitMix64. */
KERNEL(draw_slopes)(ARGUMENTS) {
    if (ITEM < job.kept.count) {
        unsigned long bits = (unsigned long)(ITEM + 1) * 0x9e3779b97f4a7c15UL;
        bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9UL;
        bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebUL;
        const real unit = (real)((bits ^ (bits >> 31)) >> 11) * (real)0x1p-53f;
        const real slope = fmin(low + unit * (high - low), high);
        STORE(out, AT(2), LOAD(a, AT(0)) > 0 ? (real)1 : slope);
    }
}

/* out = a * b. */
KERNEL(multiply)(ARGUMENTS) {
    if (ITEM < job.kept.count) {
        STORE(out, AT(2), LOAD(a, AT(0)) * LOAD(b, AT(1)));
    }
}

/* out = a where b > 0, else a * low. */
KERNEL(leak)(ARGUMENTS) {
    if (ITEM < job.kept.count) {
        STORE(out, AT(2), LOAD(a, AT(0)) * (LOAD(b, AT(1)) > 0 ? (real)1 : low));
    }
}
