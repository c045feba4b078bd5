#pragma once

#include "spec/bit_patterns.hpp"
#include "spec/document.hpp"

#include <gradcheck/case.hpp>

#include <map>
#include <set>

namespace gradcheck::spec {

/// In the order of Memory::Kind; a permutation is written as its axes.
const Words& memory_names();

/// Throws Error if a tensor of this shape is over the limit.
void check_elements(const Shape& shape);

/// What a tensor's place in the case says about it.
struct TensorRole {
    /// It stands for this tensor of the call, so it may leave its shape out.
    std::optional<Shape> shape;
    /// Only floating data may stand here, so integers in a file are taken as such.
    bool floating = false;
    /// The case is run in bf16, so a file of 16-bit words can be that.
    bool bf16 = true;
    bool fp16 = true;
};

/// Reads the tensors of one file. Cases that inherit or sweep share their given values.
class TensorReader {
  public:
    TensorSpec read(const Field& field, const TensorRole& role);

  private:
    struct File {
        Tensor values;
        NpyIntegers integers; ///< If it is read as integers, though the spec does not say so.
        AsBits as_bits = AsBits::absurd;
    };

    /// `integer`: the spec gives the tensor an integer dtype.
    static File read_file(const Field& source, const std::string& path, bool integer);
    Tensor read_given(const Field& source, bool integer, const TensorRole& role);

    std::map<const void*, Tensor> lists_;
    std::map<std::pair<std::string, bool>, File> files_;
    std::set<std::pair<const void*, DType>> fitting_; ///< Data that is known to fit a dtype.
};

} // namespace gradcheck::spec
