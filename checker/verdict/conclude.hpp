#pragma once

#include "checker/verdict/evidence.hpp"

#include <gradcheck/case.hpp>

namespace gradcheck {

/// What was asked, and all that was learnt.
struct Dossier {
    struct Item {
        Slot slot;
        Precision precision;
        std::string oracle;
    };

    std::string case_id;
    std::string op;
    std::string device;
    std::optional<DType> dtype;
    std::vector<KnownFailure> known_failures;
    std::vector<Item> tensors;
    Record evidence;
    std::optional<bool> repeatable;
};

/// The one place that gives a status. Any fault fails a tensor. It passes only if, on some draw of
/// the data that was asked about, a rule agreed and none doubted.
Result conclude(const Dossier& dossier);

/// What `conclude` says of one tensor.
TensorResult conclude_tensor(const Dossier::Item& item, const Record& evidence);

} // namespace gradcheck
