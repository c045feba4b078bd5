#include "reports/blunting.hpp"

#include "reports/wording.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace gradcheck::reports {
namespace {

/// Halving both sides of a matrix, or all three of a volume, still gives a similar size.
constexpr double most_shrinkage = 8;
/// A check that would miss a larger relative error than this shows nothing.
constexpr double weakest_sensitivity = 0.25;
/// Sensitivity grows with the root of a sum's length, and varies with the draw: 8 and 4 times.
constexpr double most_sensitivity_loss = 32;
/// A report without `sharp` gives the sensitivity of the best element, not that of the bulk.
constexpr double best_over_bulk = 10;

/// A sum of n terms tests n of them, though it is one element.
double size_of(const TensorResult& tensor) {
    return static_cast<double>(std::max(tensor.elements, tensor.longest_sum));
}

/// Over the tensors that `other` has too, so that a lower order does not count.
double size_of(const Result& result, const Result& other) {
    double size = 0;
    for (const TensorResult& tensor : result.tensors) {
        if (std::ranges::count(other.tensors, tensor.name, &TensorResult::name) > 0) {
            size += size_of(tensor);
        }
    }
    return size;
}

/// Whether both specs ask for the same data, up to the seed. What then differs is luck, or the
/// checker's own measure.
bool asks_for_the_same_data(const Result& old_result, const Result& new_result) {
    using nlohmann::json;
    const json before = json::parse(old_result.spec, nullptr, false);
    const json after = json::parse(new_result.spec, nullptr, false);
    if (!before.is_object() || !after.is_object()) {
        return false;
    }
    constexpr std::array keys{"op",           "graph",      "attrs",        "inputs",
                              "grad_outputs", "directions", "output_dtypes"};
    return std::ranges::all_of(keys, [&](const char* key) {
        const json asked = before.value(key, json());
        // A report has "(4096 values)" in place of a large given tensor, which may have changed.
        return asked == after.value(key, json()) &&
               asked.dump().find(R"("values":"()") == std::string::npos;
    });
}

std::optional<std::string> loss_of_elements(const Result& old_result, const TensorResult& before,
                                            const Result& new_result, const TensorResult& after) {
    if (before.elements > 0 && after.elements == 0) {
        return "emptied, with no elements left";
    }
    // One tensor shrinks alone when axes trade their sizes, as a norm's weight does.
    if (size_of(before) > most_shrinkage * size_of(after) &&
        size_of(old_result, new_result) > 2 * size_of(new_result, old_result)) {
        return fmt::format("shrunk from {} to {}", size_of(before),
                           counted(static_cast<Index>(size_of(after)), "element"));
    }
    return std::nullopt;
}

std::optional<std::string> loss_of_sensitivity(const TensorResult& before,
                                               const TensorResult& after) {
    if (before.oracle != after.oracle || !before.sensitivity ||
        *before.sensitivity > weakest_sensitivity) {
        return std::nullopt;
    }
    if (!after.sensitivity) {
        return "blunted, its true values being zero, negligible or not finite";
    }
    // A share of the elements, since loss_of_elements answers for their number.
    if (before.sharp && after.sharp &&
        static_cast<double>(*before.sharp * after.elements) >
            most_shrinkage * static_cast<double>(*after.sharp * before.elements)) {
        return fmt::format("blunted, from {} to {} sharply judged",
                           counted(*before.sharp, "element"), *after.sharp);
    }
    const double most_loss = most_sensitivity_loss * (before.sharp ? 1 : best_over_bulk);
    if (*after.sensitivity > std::min(weakest_sensitivity, most_loss * *before.sensitivity)) {
        return fmt::format("blunted, from sensitivity {:.2g} to {:.2g}", *before.sensitivity,
                           *after.sensitivity);
    }
    return std::nullopt;
}

} // namespace

std::optional<std::string> blunting(const Result& old_result, const TensorResult& before,
                                    const Result& new_result, const TensorResult& after) {
    std::optional<std::string> loss = loss_of_elements(old_result, before, new_result, after);
    if (!loss) {
        loss = loss_of_sensitivity(before, after);
    }
    return loss && !asks_for_the_same_data(old_result, new_result) ? loss : std::nullopt;
}

} // namespace gradcheck::reports
