#pragma once

#include <gradcheck/plugin.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// What the shipped plug-ins share. Like them, it depends on plugin.h alone.

namespace gradcheck::kit {

using Index = std::int64_t;
using Dims = std::vector<Index>;

/// The device cannot do this call, or this pass of it.
struct Refusal : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// Keeps text for the host to copy.
inline const char* keep(std::string text) {
    static std::string kept;
    kept = std::move(text);
    return kept.c_str();
}

/// Runs `body` for the C interface: null, or what it threw.
template <class Body> const char* attempt(const Body& body, gc_call* call = nullptr) {
    try {
        body();
        return nullptr;
    } catch (const Refusal& refusal) {
        if (call != nullptr) {
            call->unsupported = 1;
        }
        return keep(refusal.what());
    } catch (const std::exception& error) {
        return keep(error.what());
    }
}

/// A tensor whose axes can be rearranged. One that is default-constructed is absent.
struct View {
    void* buffer = nullptr;
    Index offset = 0; ///< In elements, as are the strides.
    Dims shape;
    Dims strides;
    bool present = false;
    std::int32_t dtype = -1; ///< As `gc_dtype` gives it, if the view came from a tensor.

    View() = default;
    View(const DLTensor& tensor);
    /// Dense and row-major.
    View(void* buffer, Dims shape);

    explicit operator bool() const { return present; }
    [[nodiscard]] Index size() const;
    [[nodiscard]] View with_axis_moved(std::size_t from, std::size_t to) const;
    /// With an axis of size 1 inserted.
    [[nodiscard]] View with_new_axis(std::size_t position) const;
};

/// An operand's tensors. Those of a missing operand, and unwanted derivatives, are absent.
struct Views {
    explicit Views(const gc_operand* operand);

    View value;
    View grad;
    View tangent;
    View grad2;
};

Dims integers(const gc_call& call, const char* attribute);
inline Index integer(const gc_call& call, const char* attribute) {
    return integers(call, attribute).at(0);
}
double number(const gc_call& call, const char* attribute);
double number_or(const gc_call& call, const char* attribute, double fallback);
std::string_view word(const gc_call& call, const char* attribute);

/// A convolution's attributes, with one entry for each spatial axis.
struct Window {
    explicit Window(const gc_call& call);

    /// The operand's tensors as [batch, channels, space...], whatever the layout.
    [[nodiscard]] Views channels_first(const gc_operand* operand) const;

    Dims stride;
    Dims dilation;
    Dims before;
    Dims after;
    Index groups = 1;
    bool channels_last = false;
};

/// y = F(x, w) + bias with F bilinear, whose derivatives of every order are three products.
class Bilinear {
  public:
    struct Product {
        View x;
        View w;
    };

    virtual ~Bilinear() = default;

    /// With v the tangents:
    ///     grad.x = F'x(gy, w)       grad.w = F'w(x, gy)       grad.bias = sum gy
    ///     grad2.x = F'x(gy, v.w)    grad2.w = F'w(v.x, gy)    grad2.bias = 0
    ///     jvp.y = F(v.x, w) + F(x, v.w) + v.bias
    void run(int pass, const Views& x, const Views& w, const Views& bias, const Views& y);

  private:
    /// y = the sum of up to two products, plus the bias if it is present.
    virtual void forward(const std::vector<Product>& products, const View& bias, const View& y) = 0;
    virtual void backward_data(const View& gy, const View& w, const View& gx) = 0;
    virtual void backward_weights(const View& x, const View& gy, const View& gw) = 0;
    virtual void backward_bias(const View& gy, const View& gbias) = 0;
    virtual void clear(const View& target) = 0;
};

} // namespace gradcheck::kit
