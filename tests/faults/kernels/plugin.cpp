#include "plugin.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <string>
#include <vector>

namespace zoo {

std::uint64_t chosen_variant = 0;

namespace {

std::vector<Entry>& entries() {
    static std::vector<Entry> all;
    return all;
}

Entry in_float;
Entry in_double;
std::string kernel_name;
const char* ops[2];
std::int32_t working_dtype = GC_FP64;

std::uint16_t to_bf16(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    return std::isnan(value) ? 0x7fc0 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

bool is_half(DLDataType type) { return type.code == kDLFloat && type.bits == 16; }

double from_e4m3(std::uint8_t bits) {
    const int exponent = (bits >> 3) & 15;
    const double size = std::ldexp((bits & 7) + (exponent > 0 ? 8 : 0), std::max(exponent, 1) - 10);
    return size > 448 ? NAN : bits < 128 ? size : -size;
}

double e4m3_step(double value) { return std::ldexp(1, std::max(std::ilogb(value), -6) - 3); }

std::uint8_t to_e4m3(double value) {
    const int sign = std::signbit(value) ? 128 : 0;
    if (!(std::abs(value) <= 464)) {
        return sign + 127;
    }
    const double step = e4m3_step(value);
    return sign + 8 * (std::ilogb(step) + 9) + std::lrint(std::abs(value) / step);
}

void supports(const gc_call* call, gc_support* answer) {
    for (std::size_t i = 0; i < call->input_count + call->output_count; ++i) {
        const int dtype =
            gc_dtype(i < call->input_count ? &call->inputs[i]->value
                                           : &call->outputs[i - call->input_count]->value);
        if (dtype == GC_E5M2 || (dtype == GC_FP64 && call->dtype != GC_FP64)) {
            answer->reason = "takes no e5m2, and no fp64 beside another working dtype";
            return;
        }
    }
    const gc_operand* mask = gc_input(call, "mask");
    if (is("flash") && mask != nullptr && mask->value.dtype.code != kDLBool) {
        answer->reason = "takes no additive mask";
        return;
    }
    answer->order = in_float.order;
    answer->strides = 1;
    answer->output_strides = 1;
}

const char* run(gc_call* call, int32_t pass) {
    working_dtype = call->dtype;
    (call->dtype == GC_FP64 ? in_double : in_float).run(call, pass);
    return nullptr;
}

void release(gc_call* call) { delete[] static_cast<double*>(call->saved); }

const char* choose_kernel();

// NOLINTBEGIN(bugprone-invalid-enum-default-initialization): no device means host memory.
gc_plugin plugin = {GC_PLUGIN_HEADER,     .name = "zoo", .ops = ops,
                    .supports = supports, .run = run,    .open = choose_kernel,
                    .release = release,   .mixed = 1};
// NOLINTEND(bugprone-invalid-enum-default-initialization)

const char* choose_kernel() {
    const char* name = std::getenv("GRADCHECK_ZOO");
    kernel_name = name == nullptr ? "" : name;
    const std::size_t dot = kernel_name.find('.');
    chosen_variant = hash(kernel_name.substr(dot + 1));
    ops[0] = nullptr;
    for (const Entry& entry : entries()) {
        if (kernel_name.substr(0, dot) == entry.op) {
            (entry.in_double ? in_double : in_float) = entry;
            ops[0] = entry.op;
        }
    }
    plugin.description = kernel_name.c_str();
    plugin.policy = nullptr;
    if (is("declared_eager")) {
        plugin.policy = "eager";
    } else if (is("declared_split")) {
        plugin.policy = "split";
    } else if (is("declared_tf32")) {
        plugin.policy = R"([{"dtypes": ["fp32"], "operand_bits": 11}])";
    }
    return ops[0] == nullptr ? "set GRADCHECK_ZOO to a kernel's name, such as tanh.plain" : nullptr;
}

} // namespace

void enrol(const Entry& entry) { entries().push_back(entry); }

double* saved_buffer(gc_call* call, std::int64_t size) {
    if (call->saved == nullptr) {
        call->saved = new double[size]();
    }
    return static_cast<double*>(call->saved);
}

double round_as(DLDataType type, double value) {
    double cell = 0;
    store(type, &cell, 0, value);
    return load(type, &cell, 0);
}

double truncate_as(DLDataType type, double value) {
    if (type.code == GC_DL_E4M3 && std::isfinite(value)) {
        return std::trunc(value / e4m3_step(value)) * e4m3_step(value);
    }
    if (type.bits != 16) {
        return round_as(type, value);
    }
    const std::uint32_t kept = is_half(type) ? 0xffffe000 : 0xffff0000;
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(static_cast<float>(value)) & kept);
}

double narrowed(double value) {
    return working_dtype == GC_FP16   ? round_as({kDLFloat, 16, 1}, value)
           : working_dtype == GC_BF16 ? round_as({kDLBfloat, 16, 1}, value)
                                      : value;
}

double load(DLDataType type, const void* data, std::int64_t offset) {
    const auto read = [&](auto value) {
        memcpy(&value, static_cast<const char*>(data) + offset * type.bits / 8, sizeof value);
        return value;
    };
    switch (type.code) {
    case kDLBool: return read(std::uint8_t{});
    case GC_DL_E4M3: return from_e4m3(read(std::uint8_t{}));
    case kDLInt:
        return type.bits == 32 ? read(std::int32_t{}) : static_cast<double>(read(std::int64_t{}));
    case kDLBfloat: return std::bit_cast<float>(std::uint32_t{read(std::uint16_t{})} << 16);
    default:
        return is_half(type) ? static_cast<float>(read(_Float16{}))
                             : (type.bits == 32 ? read(float{}) : read(double{}));
    }
}

void store(DLDataType type, void* data, std::int64_t offset, double value) {
    const auto write = [&](auto bits) {
        memcpy(static_cast<char*>(data) + offset * type.bits / 8, &bits, sizeof bits);
    };
    if (type.code == GC_DL_E4M3) {
        write(to_e4m3(value));
    } else if (type.code == kDLBfloat) {
        write(to_bf16(static_cast<float>(value)));
    } else if (is_half(type)) {
        write(static_cast<_Float16>(static_cast<float>(value)));
    } else if (type.bits == 32) {
        write(static_cast<float>(value));
    } else {
        write(value);
    }
}

double next_random() {
    static std::uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return static_cast<double>(state >> 11) * 0x1p-53;
}

} // namespace zoo

const gc_plugin* gradcheck_plugin() { return &zoo::plugin; }
