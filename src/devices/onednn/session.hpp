#pragma once

#include "devices/kit/kit.hpp"

#include <oneapi/dnnl/dnnl.hpp>

#include <map>
#include <unordered_map>

namespace gradcheck::onednn {

using namespace kit;
using dnnl::algorithm;
using dnnl::memory;
using Arguments = std::unordered_map<int, memory>;

inline constexpr auto training = dnnl::prop_kind::forward_training;

/// The passes of one call, on contiguous tensors. A rehearsal makes every primitive's descriptor
/// and runs none, which shows what oneDNN offers for this call on this CPU.
class Session {
  public:
    Session(const gc_call& call, bool rehearsal);

    /// The view's own memory. Of an absent view, an empty object.
    [[nodiscard]] memory wrap(const View& view) const;
    [[nodiscard]] memory::desc describe(const View& view) const;
    /// Leaves the layout for the primitive to choose.
    [[nodiscard]] memory::desc any_layout(const View& view) const;
    [[nodiscard]] memory scratch(const memory::desc& description) const;
    /// fp32, laid out like the view.
    [[nodiscard]] memory wide_scratch(const View& like) const;
    /// For a primitive that writes a gradient whether or not it is wanted.
    [[nodiscard]] memory gradient_of(const Views& input) const;

    /// Runs a primitive, reordering each argument from or to the layout and type that it wants.
    /// Empty arguments are left out.
    void run(const dnnl::primitive_desc_base& primitive, const Arguments& inputs,
             const Arguments& outputs) const;

    /// Makes room in `saved` for those of these arguments that the primitive has.
    void keep(const dnnl::primitive_desc_base& primitive, std::initializer_list<int> arguments);

    void copy(const memory& source, const memory& target) const;
    void clear(const View& target) const;
    /// These two take equal ranks.
    void broadcast(const memory& source, const View& target) const;
    void reduce(algorithm reduction, const memory& source, const memory& target) const;

    const gc_call& call;
    const dnnl::engine& engine;
    /// What the forward pass keeps for the backward, by argument.
    Arguments saved;

  private:
    bool rehearsal_;
};

/// The same contiguous elements under another shape.
View reshaped(const View& view, Dims shape);
Views reshaped(Views views, const Dims& shape);
/// With leading axes of size 1.
Views with_rank(const Views& views, std::size_t rank);
/// As [rows, the last axis].
Views as_matrix(const Views& views);
/// oneDNN counts dilation from 0.
Dims from_zero(Dims dilation);

struct Operation {
    int order; ///< The highest that the primitives can be composed to.
    void (*run)(Session& session, int pass);
    /// It gives the primitives each tensor in its own dtype, or reorders it only to a wider one.
    bool mixed = false;
};

using Operations = std::map<std::string, Operation, std::less<>>;

Operations elementwise_operations();
Operations normalization_operations();
Operations product_operations();
Operations resizing_operations();

} // namespace gradcheck::onednn
