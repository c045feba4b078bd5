/* A plug-in of ABI 1.0, built against the copy of that header beside it. Neither may change.
 *
 * It touches every field: memory of its own, a saved tensor, attributes, and two ops that the
 * catalogue lacks, y = factor * a * b and the sum of that product's squares. fp64, contiguous. */

#include <gradcheck/plugin.h>

#include <stdlib.h>

/* A handle that is not the elements' address, so the host cannot get away with using it as one. */
typedef struct {
    char* bytes;
} Buffer;

static const char* allocate(size_t bytes, void** handle) {
    Buffer* buffer = malloc(sizeof *buffer);
    buffer->bytes = malloc(bytes);
    *handle = buffer;
    return NULL;
}

static void deallocate(void* handle) {
    free(((Buffer*)handle)->bytes);
    free(handle);
}

static const char* upload(void* handle, const void* host, size_t bytes) {
    memcpy(((Buffer*)handle)->bytes, host, bytes);
    return NULL;
}

static const char* download(void* host, void* handle, size_t bytes) {
    memcpy(host, ((Buffer*)handle)->bytes, bytes);
    return NULL;
}

static double* elements(const DLTensor* tensor) {
    return (double*)(((Buffer*)tensor->data)->bytes + tensor->byte_offset);
}

static int is_energy(const gc_call* call) { return strcmp(call->op, "energy") == 0; }

static const char* output_shapes(const gc_call* call, gc_shape* shapes, size_t* count) {
    const DLTensor* a = &call->inputs[0]->value;
    shapes[0].ndim = is_energy(call) ? 0 : a->ndim;
    memcpy(shapes[0].sizes, a->shape, sizeof(int64_t) * shapes[0].ndim);
    *count = 1;
    return NULL;
}

static void supports(const gc_call* call, gc_support* answer) {
    const gc_operand* a = gc_input(call, "a");
    const gc_attr* factor = gc_attribute(call, "factor");
    const int as_declared =
        call->struct_size >= sizeof *call && answer->struct_size >= sizeof *answer &&
        call->input_count == 2 && call->output_count == 1 && call->operand_bits == 0 && a != NULL &&
        a->struct_size >= sizeof *a && a->role == GC_DATA && strcmp(a->port, "a") == 0 &&
        a->value.data == NULL && a->value.device.device_type == kDLExtDev &&
        (factor == NULL || (factor->count == 1 && factor->word == NULL));
    if (as_declared && call->dtype == GC_FP64 && a->value.dtype.code == kDLFloat) {
        answer->order = 1;
    }
    answer->reason = as_declared ? "fp64 to first order only" : "the call is not as ABI 1.0 says";
}

static const char* run(gc_call* call, int32_t pass) {
    const gc_operand* a = gc_input(call, "a");
    const gc_operand* b = gc_input(call, "b");
    const gc_operand* y = call->outputs[0];
    const gc_attr* given = gc_attribute(call, "factor");
    const double factor = given != NULL ? given->numbers[0] : 1;
    const int64_t size = gc_size(&a->value);

    if (pass == GC_FORWARD) {
        if (call->saved != NULL) {
            return "saved was not released";
        }
        double* products = call->saved = malloc(sizeof(double) * size);
        double energy = 0;
        for (int64_t i = 0; i < size; ++i) {
            products[i] = factor * elements(&a->value)[i] * elements(&b->value)[i];
            energy += products[i] * products[i];
        }
        memcpy(elements(&y->value), is_energy(call) ? &energy : products,
               sizeof(double) * gc_size(&y->value));
#ifdef OVERRUN
        elements(&y->value)[gc_size(&y->value)] = 0;
#endif
        return NULL;
    }
    const double* products = call->saved;
    const double* gy = elements(&y->grad);
    for (int64_t i = 0; i < size; ++i) {
        const double upstream = factor * (is_energy(call) ? 2 * products[i] * gy[0] : gy[i]);
        if (a->differentiated) {
            elements(&a->grad)[i] = upstream * elements(&b->value)[i];
        }
        if (b->grad.data != NULL) {
            elements(&b->grad)[i] = upstream * elements(&a->value)[i];
        }
    }
    return NULL;
}

static void release(gc_call* call) { free(call->saved); }

static const char* open_device(void);

static const char* const ops[] = {"scaled_product", "energy", NULL};

static gc_plugin plugin = {
    GC_PLUGIN_HEADER,
    .name = "abi_1_0",
    .ops = ops,
    .supports = supports,
    .run = run,
    .open = open_device,
    .release = release,
    .policy = "[{\"ops\": [\"energy\"], \"tier\": \"eager\"}]",
    .deterministic = 1,
    .output_shapes = output_shapes,
    .device = {kDLExtDev, 0},
    .allocate = allocate,
    .deallocate = deallocate,
    .upload = upload,
    .download = download,
};

static const char* open_device(void) {
    plugin.description = "opened";
    return NULL;
}

const gc_plugin* gradcheck_plugin(void) { return &plugin; }
