#include "base/core/dtype_table.hpp"
#include "base/core/rounding.hpp"
#include "base/core/text.hpp"
#include "spec/document.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace gradcheck::spec {
namespace {

std::optional<double> element_of(const Json& json) {
    if (json.is_number() || json.is_boolean()) {
        return json.is_number() ? json.get<double>() : static_cast<double>(json.get<bool>());
    }
    const std::string word = json.is_string() ? lower_case(json.get<std::string>()) : "";
    if (word == "inf" || word == "-inf") {
        return word == "inf" ? infinity : -infinity;
    }
    return word == "nan" ? std::optional(not_a_number) : std::nullopt;
}

/// Text counts against the limit on values at the rate of the memory that it takes.
constexpr std::size_t letters_per_value = 64;

DType choose_dtype(const Field& field, std::string_view what, bool (*takes)(DType)) {
    if (const auto dtype = parse_dtype(field.text()); dtype && takes(*dtype)) {
        return *dtype;
    }
    Words names;
    for (const DTypeInfo& row : dtype_table) {
        if (takes(row.dtype)) {
            names.emplace_back(row.names[0]);
        }
    }
    return parse_dtype(names[field.choice(what, names)]).value();
}

} // namespace

Field::Field(Document& document, const Json& json, std::string scope, std::string path,
             std::string key)
    : document_(&document), json_(&json), scope_(std::move(scope)), path_(std::move(path)),
      key_(std::move(key)) {
    document.charge(1 + ((scope_.size() + path_.size()) / letters_per_value));
}

bool Field::is(Type type) const {
    return std::array{json_->is_null(),   json_->is_boolean(), json_->is_number(),
                      json_->is_string(), json_->is_array(),   json_->is_object()}
        .at(static_cast<std::size_t>(type));
}

Field Field::scoped(std::string scope) const { return {*document_, *json_, std::move(scope)}; }

std::string Field::located(std::string_view cause) const {
    return fmt::format("{}{}{}{}{}", scope_, scope_.empty() ? "" : ": ", one_line(path_),
                       path_.empty() ? "" : ": ", cause);
}

void Field::fail(std::string_view cause) const { throw Fault(located(cause)); }

void Field::complain(std::string_view cause) const { document_->record(located(cause)); }

void Field::expected(std::string_view what) const {
    const std::string got = is(Type::list)     ? fmt::format("a list of {}", json_->size())
                            : is(Type::object) ? "an object"
                            : is(Type::text)   ? "the text " + quote(text())
                                               : json_->dump();
    fail(fmt::format("expected {}, got {}", what, got));
}

bool Field::flag() const {
    if (!is(Type::flag)) {
        expected("true or false");
    }
    return json_->get<bool>();
}

Index Field::integer() const {
    if (!json_->is_number_integer() || std::abs(number()) >= 0x1p63) {
        expected(is(Type::number) && std::abs(number()) > 0x1p53 ? "a smaller integer"
                                                                 : "an integer");
    }
    return json_->get<Index>();
}

Index Field::integer(Index lowest, Index highest) const {
    if (!is(Type::number) || integer() < lowest || integer() > highest) {
        expected(fmt::format("an integer from {} to {}", lowest, highest));
    }
    return integer();
}

std::uint64_t Field::natural() const {
    if (!json_->is_number_integer() || number() < 0) {
        expected("an integer that is not negative");
    }
    return json_->get<std::uint64_t>();
}

double Field::number() const {
    if (!is(Type::number)) {
        expected("a number");
    }
    return json_->get<double>();
}

double Field::element() const {
    const auto element = element_of(*json_);
    if (!element) {
        expected(R"(a number, "nan", "inf" or "-inf")");
    }
    return *element;
}

const std::string& Field::text() const {
    if (!is(Type::text)) {
        expected("text in quotes");
    }
    const auto& text = json_->get_ref<const std::string&>();
    document_->charge(text.size() / letters_per_value);
    return text;
}

std::size_t Field::choice(std::string_view what, const Words& words) const {
    const auto found = std::find(words.begin(), words.end(), lower_case(text()));
    if (found == words.end()) {
        fail(fmt::format("unknown {} {} (there are {}){}", what, quote(text()), join(words),
                         suggestion(text(), words)));
    }
    return found - words.begin();
}

DType Field::dtype() const {
    return choose_dtype(*this, "dtype", [](DType) { return true; });
}

DType Field::floating_dtype() const { return choose_dtype(*this, "floating dtype", is_floating); }

DType Field::working_dtype() const {
    if (const auto dtype = parse_dtype(text()); dtype && is_fp8(*dtype)) {
        fail(fmt::format("nothing is computed in {}; give it to tensors, with their 'dtype' or the "
                         "case's 'output_dtypes'",
                         name(*dtype)));
    }
    return choose_dtype(*this, "floating dtype", is_working);
}

Words Field::texts() const {
    Words words;
    for (const Field& item : items()) {
        words.push_back(item.text());
    }
    return words;
}

Value Field::value() const {
    if (is(Type::object)) {
        expected("a number, a word, true, false or a list");
    }
    if (is(Type::list)) {
        Value::List list;
        for (const Field& item : items()) {
            list.push_back(item.value());
        }
        return list;
    }
    if (is(Type::number)) {
        const bool fits = json_->is_number_integer() && std::abs(number()) < 0x1p63;
        return fits ? Value(integer()) : Value(number());
    }
    if (is(Type::text)) {
        return text();
    }
    return is(Type::flag) ? Value(flag()) : Value();
}

void Field::read_elements(const Shape& shape, std::size_t axis, std::vector<double>& values) const {
    if (axis == shape.size()) {
        values.push_back(element());
        return;
    }
    if (!is(Type::list) || std::cmp_not_equal(json_->size(), shape[axis])) {
        expected(fmt::format("a list of {}, like the first (the values are ragged)", shape[axis]));
    }
    std::size_t position = 0;
    for (const Json& item : *json_) {
        // Numbers are many, so they get no Field of their own.
        if (const auto element = axis + 1 == shape.size() ? element_of(item) : std::nullopt) {
            values.push_back(*element);
        } else {
            child(item, position).read_elements(shape, axis + 1, values);
        }
        ++position;
    }
}

Tensor Field::tensor() const {
    if (!edited_.empty()) {
        fail("a sweep can only replace the values whole");
    }
    Shape shape;
    const Json* first = json_;
    for (; first->is_array(); first = &first->front()) {
        shape.push_back(static_cast<Index>(first->size()));
        if (first->empty()) {
            break;
        }
    }
    std::vector<double> values;
    read_elements(shape, 0, values);
    const bool flags =
        first->is_boolean() &&
        std::all_of(values.begin(), values.end(), [](double x) { return x == 0 || x == 1; });
    return Tensor::from_values(flags ? DType::boolean : DType::fp64, shape, values);
}

std::string Field::compact() const { return json_->dump(); }

Field Field::child(const Json& json, const std::string& key) const {
    return {*document_, json, scope_, path_.empty() ? key : path_ + "." + key, key};
}

Field Field::child(const Json& json, std::size_t position) const {
    return {*document_, json, scope_, fmt::format("{}[{}]", path_, position)};
}

std::vector<Field> Field::children() const {
    if (!edited_.empty()) {
        document_->charge(edited_.size());
        return edited_;
    }
    std::vector<Field> all;
    for (auto at = json_->begin(); at != json_->end(); ++at) {
        all.push_back(is(Type::object) ? child(*at, at.key()) : child(*at, all.size()));
    }
    return all;
}

std::vector<Field> Field::items() const {
    if (!is(Type::list)) {
        expected("a list");
    }
    return children();
}

std::vector<Field> Field::members() const {
    if (!is(Type::object)) {
        expected("an object");
    }
    return children();
}

std::optional<Field> Field::find(std::string_view key) const {
    if (!is(Type::object)) {
        expected("an object");
    }
    for (const Field& member : edited_) {
        if (member.key_ == key) {
            return member.is(Type::null) ? std::nullopt : std::optional(member);
        }
    }
    const auto found = json_->find(std::string(key));
    if (found == json_->end() || found->is_null()) {
        return std::nullopt;
    }
    return child(*found, found.key());
}

Field Field::at(std::string_view key) const {
    auto found = find(key);
    if (!found) {
        fail(fmt::format("the key '{}' is missing", key));
    }
    return std::move(*found);
}

bool Field::allow_keys(const Words& known) const {
    bool all_known = true;
    for (const Field& member : members()) {
        if (std::find(known.begin(), known.end(), member.key_) == known.end()) {
            const std::string near = suggestion(member.key_, known);
            complain("unknown key " + quote(member.key_) +
                     (near.empty() ? "; the keys here are " + join(known) : near));
            all_known = false;
        }
    }
    return all_known;
}

Field& Field::member(const std::string& key) {
    static const Json empty = Json::object();
    if (is(Type::null)) {
        json_ = &empty;
    }
    if (edited_.empty() || !is(Type::object)) {
        edited_ = members();
    }
    const auto found = std::find_if(edited_.begin(), edited_.end(),
                                    [&](const Field& member) { return member.key_ == key; });
    return found != edited_.end() ? *found : edited_.emplace_back(child(empty, key));
}

Field& Field::item(std::size_t position) {
    edited_ = items();
    if (position >= edited_.size()) {
        fail(fmt::format("a list of {} has no item {}", edited_.size(), position));
    }
    return edited_[position];
}

void Field::set(const std::string& key, Field value) {
    value.key_ = key;
    member(key) = std::move(value);
}

} // namespace gradcheck::spec
