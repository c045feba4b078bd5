#pragma once

#include <gradcheck/call.hpp>

namespace gradcheck::shadowing {

/// What a step does, as far as rounding is concerned.
enum class Operation : std::uint8_t {
    move, ///< Copies, rearranges or selects.
    cast, ///< A conversion that the function's author wrote.
    made, ///< Makes numbers from none.
    add,  ///< Or subtracts. Its gauge, if any, is a further error in the accumulator's roundoffs.
    multiply,     ///< Element by element.
    arithmetic,   ///< Anything else that rounds once.
    library,      ///< Has the library's relative error.
    logarithm,    ///< Or, under fast math, an absolute one.
    wave,         ///< Likewise for sin and cos. Its gauge is its argument.
    exponential,  ///< Also that of rounding its argument.
    saturating,   ///< Also an absolute error, as erf has when it is formed from exp.
    tanh,         ///< The same, or the relative error of fast math.
    sum,          ///< Its gauges are the sum of the terms' squares, and their count.
    accumulating, ///< A sum that is added up in its result, as a scatter's is.
    product, ///< A matrix product or a convolution. Also the sum of the terms' signs, and of their
             ///< first half.
    opaque,  ///< Its gauges are mean squares of its real errors in fp32, and in 16 bits.
    choice,  ///< Its result jumps, as that of floor does. So does any that is not floating.
    recomputed, ///< A copy, off by its gauge in roundoffs of the accumulator.
    restated,   ///< A copy, off by its gauge in roundoffs of a saved value or a TF32 factor.
};

/// A plain function and its derivatives as straight-line code, in no framework's terms.
struct Trace {
    enum class Source : std::uint8_t { computed, constant, input, upstream };

    struct Value {
        std::optional<DType> dtype; ///< As it was recorded. None unless it is floating.
        Index size = 0;
        Source source = Source::computed;
    };

    struct Read {
        std::size_t value = 0;
        Index size = 0; ///< The distinct elements that it takes.
    };

    struct Step {
        Operation operation = Operation::move;
        std::vector<Read> reads;
        std::vector<std::size_t> results;
        Index scratch = 0; ///< Elements that it holds while it runs, if they are many.
    };

    std::vector<Value> values;
    std::vector<Step> steps;
    std::vector<std::size_t> inputs;  ///< By input of the call.
    std::vector<std::size_t> results; ///< By slot.
    bool has_complex_values = false;  ///< One element of theirs is two numbers.
};

inline bool is_move(Operation operation) {
    return operation == Operation::move || operation == Operation::cast;
}

inline bool is_sum(Operation operation) {
    return operation == Operation::sum || operation == Operation::accumulating ||
           operation == Operation::product;
}

} // namespace gradcheck::shadowing
