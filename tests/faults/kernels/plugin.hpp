#pragma once

#include <gradcheck/plugin.h>

#include <cstdint>
#include <string_view>

// The zoo is one plug-in that stands for one kernel at a time: GRADCHECK_ZOO=op.variant.

namespace zoo {

constexpr std::uint64_t hash(std::string_view text) {
    std::uint64_t state = 0;
    for (const char letter : text) {
        state = state * 131 + static_cast<unsigned char>(letter);
    }
    return state;
}

/// A variant's name, hashed at compile time so that inner loops can test for it.
struct Variant {
    consteval Variant(const char* name) : code(hash(name)) {}
    std::uint64_t code;
};

extern std::uint64_t chosen_variant;

inline bool is(Variant variant) { return variant.code == chosen_variant; }

struct Entry {
    const char* op;
    int order;
    bool in_double;
    void (*run)(gc_call* call, int pass);
};

void enrol(const Entry& entry);

/// The floats that a forward pass keeps for later passes.
double* saved_buffer(gc_call* call, std::int64_t size);

/// `value` as a tensor of that type would hold it.
double round_as(DLDataType type, double value);
double truncate_as(DLDataType type, double value);
/// `value` in the working dtype of the call in progress, if that has 16 bits.
double narrowed(double value);

double load(DLDataType type, const void* data, std::int64_t offset);
void store(DLDataType type, void* data, std::int64_t offset, double value);

/// Uniform in [0, 1), from a state that lasts as long as the process.
double next_random();

} // namespace zoo
