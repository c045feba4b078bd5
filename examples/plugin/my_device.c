/* A complete gradcheck device: tanh, and an op of its own, to second order in fp32 and fp64.
 *
 *     cc -shared -fPIC -I path/to/gradcheck/include my_device.c -o my_device.so -lm
 *     gradcheck run my_cases.json --device ./my_device.so
 */

#include <gradcheck/plugin.h>

#include <math.h>

/* Where the i-th element in row-major order lies. */
static int64_t offset_of(const DLTensor* tensor, int64_t i) {
    int64_t offset = 0;
    for (int32_t axis = tensor->ndim - 1; axis >= 0; --axis) {
        offset += i % tensor->shape[axis] * tensor->strides[axis];
        i /= tensor->shape[axis];
    }
    return offset;
}

static double load(const DLTensor* tensor, int64_t i) {
    const int64_t at = offset_of(tensor, i);
    return tensor->dtype.bits == 64 ? ((double*)tensor->data)[at] : ((float*)tensor->data)[at];
}

static void store(const DLTensor* tensor, int64_t i, double value) {
    const int64_t at = offset_of(tensor, i);
    if (tensor->dtype.bits == 64) {
        ((double*)tensor->data)[at] = value;
    } else {
        ((float*)tensor->data)[at] = (float)value;
    }
}

/* f(x), f'(x) and f''(x). */
typedef struct {
    double value, slope, curvature;
} Jet;

static Jet tanh_jet(double x) {
    const double y = tanh(x);
    return (Jet){y, 1 - y * y, -2 * y * (1 - y * y)};
}

static Jet cube_jet(double x) { return (Jet){x * x * x, 3 * x * x, 6 * x}; }

static void supports(const gc_call* call, gc_support* answer) {
    if (call->dtype != GC_FP32 && call->dtype != GC_FP64) {
        answer->reason = "my_device has no 16-bit types";
    } else if (call->input_count != 1) {
        answer->reason = "my_device's ops take one input";
    } else {
        answer->order = 2;
        answer->strides = 1;
        answer->output_strides = 1;
    }
}

static const char* run(gc_call* call, int32_t pass) {
    Jet (*const function)(double) = strcmp(call->op, "tanh") == 0 ? tanh_jet : cube_jet;
    const gc_operand* x = call->inputs[0];
    const gc_operand* y = call->outputs[0];

    for (int64_t i = 0; i < gc_size(&x->value); ++i) {
        const Jet f = function(load(&x->value, i));
        if (pass == GC_FORWARD) {
            store(&y->value, i, f.value);
        } else if (pass == GC_BACKWARD) {
            store(&x->grad, i, load(&y->grad, i) * f.slope);
        } else {
            const double v = load(&x->tangent, i);
            store(&x->grad2, i, v * load(&y->grad, i) * f.curvature);
            store(&y->tangent, i, v * f.slope);
        }
    }
    return NULL;
}

const gc_plugin* gradcheck_plugin(void) {
    static const char* const ops[] = {"tanh", "cube", NULL};
    static const gc_plugin plugin = {
        GC_PLUGIN_HEADER,     .name = "my_device", .ops = ops,
        .supports = supports, .run = run,          .description = "the example plug-in",
        .policy = "strict",   .deterministic = 1,
    };
    return &plugin;
}
