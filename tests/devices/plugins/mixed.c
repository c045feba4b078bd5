/* y = a * b, with each tensor in fp32 or e4m3. With ALWAYS_SATURATES it ignores the policy, and
 * with SKIPS it leaves y[0] unwritten. */

#include <gradcheck/plugin.h>
#include <math.h>

static double from_e4m3(uint8_t bits) {
    const int exponent = bits >> 3 & 15;
    const int fraction = bits & 7;
    const double size = exponent > 0 ? ldexp(8 + fraction, exponent - 10) : ldexp(fraction, -9);
    return (bits & 0x7f) == 0x7f ? NAN : bits & 0x80 ? -size : size;
}

static uint8_t to_e4m3(double value, int saturates) {
    const double size = fabs(value);
    uint8_t bits = 0;
    if (isnan(value) || (size > 464 && !saturates)) {
        bits = 0x7f;
    }
    while (bits < 0x7e) {
        const double middle = (from_e4m3(bits) + from_e4m3(bits + 1)) / 2;
        if (size < middle || (size == middle && bits % 2 == 0)) {
            break;
        }
        ++bits;
    }
    return signbit(value) ? bits | 0x80 : bits;
}

static double get(const DLTensor* tensor, int64_t i) {
    return gc_dtype(tensor) == GC_E4M3 ? from_e4m3(((const uint8_t*)tensor->data)[i])
                                       : ((const float*)tensor->data)[i];
}

static void put(const gc_call* call, const DLTensor* tensor, int64_t i, double value) {
    int saturates = call->fp8_overflow == GC_OVERFLOW_SATURATE;
#ifdef ALWAYS_SATURATES
    saturates = 1;
#endif
    if (gc_dtype(tensor) == GC_E4M3) {
        ((uint8_t*)tensor->data)[i] = to_e4m3(value, saturates);
    } else {
        ((float*)tensor->data)[i] = (float)value;
    }
}

static int takes(const gc_operand* operand) {
    return gc_dtype(&operand->value) == GC_FP32 || gc_dtype(&operand->value) == GC_E4M3;
}

static void supports(const gc_call* call, gc_support* answer) {
    if (gc_is_mixed(call) && takes(call->inputs[0]) && takes(call->inputs[1]) &&
        takes(call->outputs[0])) {
        answer->order = 1;
    }
}

static const char* run(gc_call* call, int32_t pass) {
    const gc_operand* a = call->inputs[0];
    const gc_operand* b = call->inputs[1];
    const gc_operand* y = call->outputs[0];
    for (int64_t i = 0; i < gc_size(&y->value); ++i) {
#ifdef SKIPS
        if (pass == GC_FORWARD && i == 0) {
            continue;
        }
#endif
        if (pass == GC_FORWARD) {
            put(call, &y->value, i, get(&a->value, i) * get(&b->value, i));
        } else {
            put(call, &a->grad, i, get(&y->grad, i) * get(&b->value, i));
            put(call, &b->grad, i, get(&y->grad, i) * get(&a->value, i));
        }
    }
    return NULL;
}

const gc_plugin* gradcheck_plugin(void) {
    static const char* const ops[] = {"mul", NULL};
    static const gc_plugin plugin = {GC_PLUGIN_HEADER,     .name = "mixed", .ops = ops,
                                     .supports = supports, .run = run,      .mixed = 1};
    return &plugin;
}
