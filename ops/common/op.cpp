#include <gradcheck/op.hpp>

#include <map>

namespace gradcheck {
namespace {

auto& registry() {
    static std::map<std::string, std::shared_ptr<const Op>, std::less<>> ops;
    return ops;
}

} // namespace

Named::Named(const Call& call, std::initializer_list<std::pair<const char*, Array>> arrays)
    : call_(&call), arrays_(call.inputs.size()) {
    for (const auto& [name, array] : arrays) {
        if (const auto position = call.find_input(name)) {
            arrays_[*position] = array;
        }
    }
}

const Array& Named::operator[](std::string_view input) const {
    static const Array absent;
    const auto position = call_->find_input(input);
    return position ? arrays_[*position] : absent;
}

Arrays Named::list(std::string_view port) const {
    Arrays members;
    for (std::size_t i = 0; i < call_->inputs.size(); ++i) {
        if (call_->inputs[i].port == port) {
            members.push_back(arrays_[i]);
        }
    }
    return members;
}

Shape Op::readers(const Call& /*call*/, Place /*input*/) const { return {}; }

Shape Op::writers(const Call& /*call*/, std::size_t /*output*/, Index /*position*/) const {
    return {};
}

std::optional<FirstOrder> Op::both_passes(const Call& /*call*/, const Named& /*in*/,
                                          const Arrays& /*gy*/) const {
    return std::nullopt;
}

double Op::scratch_elements(const Call& /*call*/) const { return 0; }

std::vector<std::vector<Place>> Op::ties(const Call& /*call*/, const Tensors& /*inputs*/) const {
    return {};
}

void register_op(std::shared_ptr<const Op> op) {
    const std::string name = op->info().name;
    if (name == unnamed_graph || !registry().emplace(name, std::move(op)).second) {
        throw Error("there is already an op named '" + name + "'");
    }
}

std::shared_ptr<const Op> find_op(std::string_view name) {
    const auto found = registry().find(name);
    return found == registry().end() ? nullptr : found->second;
}

std::vector<std::shared_ptr<const Op>> catalogue() {
    std::vector<std::shared_ptr<const Op>> ops;
    for (const auto& [name, op] : registry()) {
        ops.push_back(op);
    }
    return ops;
}

} // namespace gradcheck
