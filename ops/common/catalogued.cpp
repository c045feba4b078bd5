#include "ops/common/catalogued.hpp"

#include <map>

namespace gradcheck {
namespace {

std::map<std::string, Recipe>& recipes() {
    static std::map<std::string, Recipe> all;
    return all;
}

} // namespace

void register_op(std::shared_ptr<const Op> op, const Recipe& recipe) {
    const std::string name = op->info().name;
    register_op(std::move(op));
    recipes()[name] = recipe;
}

RegisteredRecipe::RegisteredRecipe(std::initializer_list<const char*> ops, const Recipe& recipe) {
    for (const char* op : ops) {
        recipes()[op] = recipe;
    }
}

Recipe find_recipe(const std::string& op) {
    const auto found = recipes().find(op);
    return found == recipes().end() ? Recipe() : found->second;
}

} // namespace gradcheck
