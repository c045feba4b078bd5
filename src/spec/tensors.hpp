#pragma once

#include "spec/bit_patterns.hpp"
#include "spec/document.hpp"

#include <gradcheck/case.hpp>

#include <algorithm>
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
    std::vector<DType> dtypes; ///< That the case runs in.
    /// What the tensor is in all of those, if the spec says so.
    std::optional<DType> own_dtype;

    [[nodiscard]] bool may_be(DType dtype) const {
        return own_dtype ? own_dtype == dtype : std::ranges::count(dtypes, dtype) > 0;
    }
};

/// Reads the tensors of one file. Cases that inherit or sweep share their given values.
class TensorReader {
  public:
    TensorSpec read(const Field& field, TensorRole role);

  private:
    struct File {
        Tensor values;
        NpyIntegers integers; ///< If it is read as integers, though the spec does not say so.
        AsBits as_bits = AsBits::absurd;
    };

    static File read_file(const Field& source, const std::string& path, std::optional<DType> dtype);
    Tensor read_given(const Field& source, const TensorRole& role);

    std::map<const void*, Tensor> lists_;
    std::map<std::pair<std::string, std::optional<DType>>, File> files_;
    std::set<std::pair<const void*, DType>> fitting_; ///< Data that is known to fit a dtype.
};

} // namespace gradcheck::spec
