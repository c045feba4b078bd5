#include "devices/kit/kit.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

namespace gradcheck::kit {
namespace {

const gc_attr& attribute_of(const gc_call& call, const char* name) {
    const gc_attr* found = gc_attribute(&call, name);
    if (found == nullptr) {
        throw std::runtime_error(std::string(call.op) + " has no attribute " + name);
    }
    return *found;
}

} // namespace

View::View(const DLTensor& tensor)
    : buffer(tensor.data), offset(static_cast<Index>(tensor.byte_offset / (tensor.dtype.bits / 8))),
      shape(tensor.shape, tensor.shape + tensor.ndim),
      strides(tensor.strides, tensor.strides + tensor.ndim), present(true),
      dtype(gc_dtype(&tensor)) {}

View::View(void* buffer, Dims shape)
    : buffer(buffer), shape(std::move(shape)), strides(this->shape.size(), 1), present(true) {
    for (std::size_t axis = strides.size(); axis-- > 1;) {
        strides[axis - 1] = strides[axis] * this->shape[axis];
    }
}

Index View::size() const {
    return std::accumulate(shape.begin(), shape.end(), Index{1}, std::multiplies());
}

View View::with_axis_moved(std::size_t from, std::size_t to) const {
    View moved = *this;
    if (present) {
        for (Dims* dims : {&moved.shape, &moved.strides}) {
            const Index entry = dims->at(from);
            dims->erase(dims->begin() + static_cast<Index>(from));
            dims->insert(dims->begin() + static_cast<Index>(to), entry);
        }
    }
    return moved;
}

View View::with_new_axis(std::size_t position) const {
    View wider = *this;
    wider.shape.push_back(1);
    wider.strides.push_back(position < shape.size() ? shape[position] * strides[position] : 1);
    return wider.with_axis_moved(shape.size(), position);
}

Views::Views(const gc_operand* operand) {
    if (operand != nullptr) {
        value = operand->value;
    }
    if (operand != nullptr && operand->differentiated != 0) {
        grad = operand->grad;
        tangent = operand->tangent;
        grad2 = operand->grad2;
    }
}

Dims integers(const gc_call& call, const char* attribute) {
    const gc_attr& found = attribute_of(call, attribute);
    return {found.integers, found.integers + found.count};
}

double number(const gc_call& call, const char* attribute) {
    return attribute_of(call, attribute).numbers[0];
}

double number_or(const gc_call& call, const char* attribute, double fallback) {
    const gc_attr* found = gc_attribute(&call, attribute);
    return found != nullptr && found->count > 0 ? found->numbers[0] : fallback;
}

std::string_view word(const gc_call& call, const char* attribute) {
    const gc_attr* found = gc_attribute(&call, attribute);
    return found != nullptr && found->word != nullptr ? found->word : "";
}

Window::Window(const gc_call& call)
    : stride(integers(call, "stride")), dilation(stride.size(), 1),
      channels_last(word(call, "layout").ends_with('C')) {
    if (gc_attribute(&call, "dilation") != nullptr) {
        dilation = integers(call, "dilation");
    }
    const Dims pairs = integers(call, "padding");
    for (std::size_t axis = 0; axis < stride.size(); ++axis) {
        before.push_back(pairs.at(2 * axis));
        after.push_back(pairs.at((2 * axis) + 1));
    }
    groups = std::string_view(call.op).starts_with("depthwise")
                 ? channels_first(call.inputs[0]).value.shape[1]
                 : static_cast<Index>(number_or(call, "groups", 1));
}

Views Window::channels_first(const gc_operand* operand) const {
    Views views(operand);
    if (channels_last) {
        for (View* view : {&views.value, &views.grad, &views.tangent, &views.grad2}) {
            *view = view->with_axis_moved(stride.size() + 1, 1);
        }
    }
    return views;
}

void Bilinear::run(int pass, const Views& x, const Views& w, const Views& bias, const Views& y) {
    if (pass == GC_FORWARD) {
        forward({{x.value, w.value}}, bias.value, y.value);
        return;
    }
    if (pass == GC_BACKWARD) {
        if (x.grad) {
            backward_data(y.grad, w.value, x.grad);
        }
        if (w.grad) {
            backward_weights(x.value, y.grad, w.grad);
        }
        if (bias.grad) {
            backward_bias(y.grad, bias.grad);
        }
        return;
    }
    std::vector<Product> products;
    if (x.tangent) {
        products.push_back({x.tangent, w.value});
    }
    if (w.tangent) {
        products.push_back({x.value, w.tangent});
    }
    forward(products, bias.tangent, y.tangent);
    if (products.size() == 2) {
        backward_data(y.grad, w.tangent, x.grad2);
        backward_weights(x.tangent, y.grad, w.grad2);
    } else if (products.size() == 1) {
        clear(x.tangent ? x.grad2 : w.grad2);
    }
    if (bias.grad2) {
        clear(bias.grad2);
    }
}

} // namespace gradcheck::kit
