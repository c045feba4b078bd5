#include "checker/verdict/conclude.hpp"

#include "base/core/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

namespace gradcheck {
namespace {

using Kind = Evidence::Kind;
using View = std::vector<const Evidence*>;

View about(const Record& evidence, std::string_view tensor) {
    View own;
    for (const Evidence& it : evidence) {
        if (it.tensor == tensor) {
            own.push_back(&it);
        }
    }
    return own;
}

const Evidence* first_of(const View& evidence, Kind kind, std::optional<int> draw = std::nullopt) {
    const auto found = std::ranges::find_if(evidence, [=](const Evidence* it) {
        return it->kind == kind && it->draw == draw.value_or(it->draw);
    });
    return found == evidence.end() ? nullptr : *found;
}

/// The first, unless another explains it: a broken calling convention, or else a wrong draw.
const Evidence* leading_fault(const View& evidence) {
    const Evidence* first = first_of(evidence, Kind::fault);
    for (const Rule cause : {Rule::memory, Rule::draw}) {
        for (const Evidence* it : evidence) {
            if (it->kind == Kind::fault && it->rule == cause && it->draw == first->draw) {
                return it;
            }
        }
    }
    return first;
}

/// The first draw of the data that was asked about on which a rule agreed and none doubted.
std::optional<int> convincing_draw(const View& evidence) {
    for (const Evidence* it : evidence) {
        if (it->kind == Kind::agreement && it->draw != Evidence::further &&
            first_of(evidence, Kind::doubt, it->draw) == nullptr) {
            return it->draw;
        }
    }
    return std::nullopt;
}

/// Each group of figures comes from the first of `sources` that has it.
void fill_in(const View& sources, TensorResult& result) {
    const auto first = [&sources]<class T>(std::optional<T> Evidence::* group) {
        const auto found = std::ranges::find_if(
            sources, [group](const Evidence* it) { return (it->*group).has_value(); });
        return found == sources.end() ? T{} : *((*found)->*group);
    };
    Ranking ranking = first(&Evidence::ranking);
    result.failed = ranking.failed;
    result.worst = std::move(ranking.worst);
    result.histogram = ranking.histogram;
    result.heat_maps = std::move(ranking.heat_maps);
    const Accuracy accuracy = first(&Evidence::accuracy);
    result.compared = accuracy.compared;
    result.on_kink = accuracy.on_kink;
    result.max_ulps = accuracy.max_ulps;
    result.rms_relative = accuracy.rms_relative;
    result.rms_sigma = accuracy.rms_sigma;
    const Power power = first(&Evidence::power);
    result.sensitivity = power.sensitivity;
    result.sharp = power.sharp;
    for (const Evidence* it : sources) {
        result.precision = it->precision.value_or(result.precision);
        if (it->tier_needed && result.status != Status::fail) {
            result.tier_needed = it->tier_needed;
        }
    }
    const Sums sums = first(&Evidence::sums);
    result.longest_sum = sums.longest;
    result.fewest_sums = sums.fewest;
    result.precision.exact_probes = result.precision.exact_probes && sums.exact_on_signs;
}

std::vector<std::string> messages(const View& evidence,
                                  const std::function<bool(const Evidence&)>& wanted) {
    std::vector<std::string> found;
    for (const Evidence* it : evidence) {
        if (wanted(*it) && !it->message.empty() && std::ranges::count(found, it->message) == 0) {
            found.push_back(it->message);
        }
    }
    return found;
}

const TensorResult* first_with(const Result& result, Status status) {
    const auto found = std::ranges::find(result.tensors, status, &TensorResult::status);
    return found == result.tensors.end() ? nullptr : &*found;
}

/// With the first finding that it does not hold already.
std::string message_about(const TensorResult& tensor) {
    const std::string message = tensor.name + ": " + tensor.message;
    for (const Finding& finding : tensor.diagnosis) {
        if (message.find(finding.text) == std::string::npos) {
            return message + "; " + finding.text;
        }
    }
    return message;
}

std::string passing_message(const Result& result) {
    Index elements = 0;
    std::vector<std::string> unsupported;
    for (const TensorResult& tensor : result.tensors) {
        elements += tensor.compared;
        if (tensor.status == Status::unsupported) {
            unsupported.push_back(tensor.name);
        }
    }
    std::vector<std::string> left_out = result.not_checked;
    if (const TensorResult* first = first_with(result, Status::unsupported)) {
        left_out.insert(left_out.begin(),
                        fmt::format("{} ({})", join(unsupported), first->message));
    }
    return fmt::format("{} element{} within budget{}{}", elements, elements == 1 ? "" : "s",
                       left_out.empty() ? "" : "; not checked: ", join(left_out, "; "));
}

/// The status and the message: those of evidence about the whole, or else of the worst tensor.
std::pair<Status, std::string> overall(const View& whole, const Result& result) {
    if (const Evidence* it = first_of(whole, Kind::crash)) {
        return {Status::crash, it->message};
    }
    if (const Evidence* it = first_of(whole, Kind::checker_error)) {
        return {Status::inconclusive,
                "an error in gradcheck itself, not in the kernel: " + it->message};
    }
    if (const Evidence* it = first_of(whole, Kind::fault)) {
        return {Status::fail, it->message};
    }
    for (const Status status : {Status::fail, Status::inconclusive}) {
        if (const TensorResult* tensor = first_with(result, status)) {
            return {status, message_about(*tensor)};
        }
    }
    if (const Evidence* it = first_of(whole, Kind::unsupported)) {
        return {Status::unsupported, it->message};
    }
    if (first_with(result, Status::pass) != nullptr) {
        return {Status::pass, passing_message(result)};
    }
    if (const TensorResult* tensor = first_with(result, Status::unsupported)) {
        return {Status::unsupported, tensor->message};
    }
    const Evidence* agreement = first_of(whole, Kind::agreement, 0);
    return agreement != nullptr
               ? std::pair(Status::pass, agreement->message)
               : std::pair(Status::unsupported, std::string("there is nothing to judge"));
}

void apply_known_failures(std::span<const KnownFailure> known_failures, Result& result) {
    const auto known = std::ranges::find_if(known_failures, [&](const KnownFailure& it) {
        return it.device.value_or(result.device) == result.device &&
               (!it.dtype || it.dtype == result.dtype);
    });
    if (known == known_failures.end()) {
        return;
    }
    if (result.status == Status::fail || result.status == Status::crash) {
        result.status = Status::xfail;
        result.message = fmt::format("known failure ({}): {}", known->reason, result.message);
    } else if (result.status == Status::pass) {
        result.status = Status::xpass;
        result.message =
            fmt::format("passes, but is listed as a known failure ({})", known->reason);
    }
}

} // namespace

TensorResult conclude_tensor(const Dossier::Item& item, const Record& evidence) {
    const View own = about(evidence, item.slot.name);
    TensorResult result{.name = item.slot.name,
                        .order = item.slot.order,
                        .oracle = item.oracle,
                        .precision = item.precision,
                        .shape = item.slot.shape,
                        .elements = element_count(item.slot.shape),
                        .dtype = item.slot.dtype};
    const Evidence* fault = leading_fault(own);
    const std::optional<int> convincing = convincing_draw(own);
    const int draw = fault == nullptr ? convincing.value_or(0) : std::max(fault->draw, 0);
    std::vector<std::string> words;
    View sources;
    if (fault != nullptr) {
        result.status = Status::fail;
        result.rule = name(fault->rule);
        words = messages(own, [fault](const Evidence& it) {
            return &it == fault || (it.kind == Kind::fault && it.rule == Rule::memory &&
                                    fault->rule == Rule::memory && it.draw == fault->draw);
        });
        std::ranges::copy_if(own, std::back_inserter(sources), [fault](const Evidence* it) {
            return it->kind == Kind::fault && it->draw == fault->draw;
        });
    } else if (convincing) {
        result.status = Status::pass;
        if (draw > 0) {
            words = {fmt::format("on draw {}, the first being too weak a check", draw + 1)};
        }
        std::ranges::copy(messages(own,
                                   [draw](const Evidence& it) {
                                       return it.draw == draw && (it.kind == Kind::agreement ||
                                                                  it.kind == Kind::remark);
                                   }),
                          std::back_inserter(words));
    } else if (const Evidence* doubt = first_of(own, Kind::doubt, 0)) {
        result.status = Status::inconclusive;
        words = {doubt->message};
    } else {
        const Evidence* reason = first_of(own, Kind::unsupported);
        result.status = Status::unsupported;
        words = {reason != nullptr ? reason->message : "no rule judged it"};
    }
    result.message = join(words, "; ");
    for (const Evidence* it : own) {
        if (it->draw == draw) {
            sources.push_back(it);
        }
        if (it->finding && fault != nullptr) {
            result.diagnosis.push_back(*it->finding);
        }
    }
    fill_in(sources, result);
    return result;
}

Result conclude(const Dossier& dossier) {
    Result result{dossier.case_id, dossier.op, dossier.device, dossier.dtype};
    const View whole = about(dossier.evidence, "");
    const Evidence* crash = first_of(whole, Kind::crash);
    result.output = crash != nullptr ? crash->output : "";
    result.checker_error = first_of(whole, Kind::checker_error) != nullptr;
    result.repeatable = dossier.repeatable;
    const auto is_omission = [](const Evidence& it) { return it.kind == Kind::omission; };
    result.not_checked = messages(whole, is_omission);
    for (const Dossier::Item& item : dossier.tensors) {
        if (crash != nullptr || result.checker_error) {
            break;
        }
        const View own = about(dossier.evidence, item.slot.name);
        result.tensors.push_back(conclude_tensor(item, dossier.evidence));
        for (const Evidence* it : own) {
            if (is_omission(*it) && result.tensors.back().status == Status::pass &&
                it->draw == convincing_draw(own)) {
                result.not_checked.push_back(it->message);
            }
        }
    }
    std::tie(result.status, result.message) = overall(whole, result);
    apply_known_failures(dossier.known_failures, result);
    return result;
}

} // namespace gradcheck
