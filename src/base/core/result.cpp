#include <gradcheck/result.hpp>

#include <algorithm>

namespace gradcheck {

std::string_view name(Status status) {
    constexpr std::array names{"pass",        "fail",  "crash", "inconclusive",
                               "unsupported", "xfail", "xpass"};
    return names.at(static_cast<std::size_t>(status));
}

std::string_view name(Oracle oracle) { return oracle == Oracle::precise ? "precise" : "fd"; }

bool fails_run(const Result& result, bool strict) {
    const auto unchecked = [](Status status) {
        return status == Status::inconclusive || status == Status::unsupported;
    };
    if (result.status == Status::fail || result.status == Status::crash ||
        result.status == Status::xpass) {
        return true;
    }
    if (!strict) {
        return false;
    }
    return unchecked(result.status) ||
           std::any_of(result.tensors.begin(), result.tensors.end(),
                       [&](const TensorResult& tensor) {
                           return unchecked(tensor.status) &&
                                  (tensor.order > 0 || tensor.oracle != name(Oracle::fd));
                       });
}

} // namespace gradcheck
