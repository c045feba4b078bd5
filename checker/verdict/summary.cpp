#include "checker/verdict/summary.hpp"

#include "base/core/text.hpp"

#include <fmt/core.h>

namespace gradcheck {

void summarise(Result& result) {
    const auto first = [&](Status status) -> const TensorResult* {
        for (const TensorResult& tensor : result.tensors) {
            if (tensor.status == status) {
                return &tensor;
            }
        }
        return nullptr;
    };
    for (const Status status : {Status::fail, Status::inconclusive}) {
        if (const TensorResult* tensor = first(status)) {
            result.status = status;
            result.message = tensor->name + ": " + tensor->message;
            for (const Finding& finding : tensor->diagnosis) {
                if (result.message.find(finding.text) == std::string::npos) {
                    result.message += "; " + finding.text;
                    break;
                }
            }
            return;
        }
    }
    const TensorResult* unsupported = first(Status::unsupported);
    if (first(Status::pass) == nullptr) {
        result.status = Status::unsupported;
        result.message =
            unsupported != nullptr ? unsupported->message : "there is nothing to judge";
        return;
    }
    Index elements = 0;
    std::vector<std::string> unchecked;
    for (const TensorResult& tensor : result.tensors) {
        elements += tensor.compared;
        if (tensor.status == Status::unsupported) {
            unchecked.push_back(tensor.name);
        }
    }
    result.status = Status::pass;
    result.message = fmt::format("{} element{} within budget", elements, elements == 1 ? "" : "s");
    if (unsupported != nullptr) {
        result.message +=
            fmt::format("; not checked: {} ({})", join(unchecked), unsupported->message);
    }
}

} // namespace gradcheck
