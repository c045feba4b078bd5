#include "reports/json.hpp"
#include "reports/json_fields.hpp"
#include "reports/listing.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <map>
#include <utility>

namespace gradcheck::reports {
namespace {

using Json = nlohmann::ordered_json;

std::string dump(const Json& json) {
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

double with_digits(double number, int digits) {
    return Json::parse(fmt::format("{:.{}g}", number, digits)).get<double>();
}

template <class T> Json encode(const T& value);

struct Writer {
    Json object = Json::object();

    template <class T> void operator()(const char* key, const T& value) {
        object[key] = encode(value);
    }
    template <class T> void required(const char* key, const T& value) { (*this)(key, value); }

    /// Left out where it is empty, zero or false.
    template <class T> void sparse(const char* key, const T& value) {
        bool present = false;
        if constexpr (requires { value.empty(); }) {
            present = !value.empty();
        } else {
            present = static_cast<bool>(value);
        }
        if (present) {
            (*this)(key, value);
        }
    }

    void stored_dtype(const char* key, std::optional<DType> dtype) { sparse(key, dtype); }

    void first_and_rest(const char* first, const char* rest, const std::vector<Element>& list) {
        object[first] = list.empty() ? Json() : encode(list.front());
        if (list.size() > 1) {
            (*this)(rest, std::vector(list.begin() + 1, list.end()));
        }
    }

    /// Text that is JSON already.
    void embedded(const char* key, const std::string& text) {
        const Json parsed = Json::parse(text, nullptr, false);
        object[key] = parsed.is_discarded() ? Json() : parsed;
    }
};

template <class T> Json encode(const T& value) {
    if constexpr (std::is_floating_point_v<T>) {
        if (!std::isfinite(value)) {
            return std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf";
        }
        return std::is_same_v<T, float> ? with_digits(value, 4) : static_cast<double>(value);
    } else if constexpr (std::is_enum_v<T>) {
        return std::string(name(value));
    } else if constexpr (std::is_integral_v<T> || std::is_same_v<T, std::string>) {
        return value;
    } else if constexpr (requires { value.has_value(); }) {
        return value ? encode(*value) : Json();
    } else if constexpr (requires { value.begin(); }) {
        Json list = Json::array();
        for (const auto& item : value) {
            list.push_back(encode(item));
        }
        return list;
    } else {
        Writer writer;
        // An ordered object copies all that it holds whenever it grows.
        writer.object.get_ref<Json::object_t&>().reserve(24);
        fields(writer, value);
        return std::move(writer.object);
    }
}

/// All of a report but its results.
Json heading_of(const Report& report) {
    const Verdict outcome = verdict(report);
    Writer writer;
    writer.object["kind"] = "report";
    writer("version", format_version);
    writer("verdict", outcome.kind);
    writer("headline", outcome.headline);
    writer("complete", report.incomplete.empty());
    writer.sparse("incomplete", report.incomplete);
    const Tally tally(report.results);
    for (const Status status : statuses) {
        writer.object["summary"][std::string(name(status))] = tally[status];
    }
    writer("histogram_edges", histogram_edges);
    writer("runs", report.runs);
    writer.sparse("baseline", report.baseline);
    return std::move(writer.object);
}

/// Numbers distinct values in the order in which they first appear.
class Table {
  public:
    std::size_t index_of(const Json& value) {
        const auto [entry, is_new] = indices_.try_emplace(dump(value), texts_.size());
        if (is_new) {
            texts_.emplace_back(entry->first);
        }
        return entry->second;
    }
    /// The values as JSON.
    [[nodiscard]] const std::vector<std::string_view>& texts() const { return texts_; }

  private:
    std::map<std::string, std::size_t> indices_;
    std::vector<std::string_view> texts_;
};

/// An object as its values, after the index of its keys in `layouts`.
Json without_keys(const Json& object, Table& layouts) {
    Json keys = Json::array();
    Json values = Json::array({0});
    for (const auto& [key, value] : object.items()) {
        keys.push_back(key);
        values.push_back(value);
    }
    values[0] = layouts.index_of(keys);
    return values;
}

/// Keys and policies would otherwise be most of a page.
Json packed_tensor(Json tensor, Table& shared) {
    for (const char* figure : {"sensitivity", "max_ulps", "rms_relative", "rms_sigma"}) {
        if (tensor[figure].is_number()) {
            tensor[figure] = with_digits(tensor[figure].get<double>(), 3);
        }
    }
    tensor["policy"] = shared.index_of(tensor["policy"]);
    if (tensor["worst"].is_object()) {
        tensor["worst"] = without_keys(tensor["worst"], shared);
    }
    return without_keys(tensor, shared);
}

/// What the page's matrix and list show of a result.
Json page_row(const Result& result, bool strict, Index count) {
    std::string message = result.message;
    std::string diagnosis;
    for (const TensorResult& tensor : result.tensors) {
        if (!tensor.diagnosis.empty()) {
            const std::string& text = tensor.diagnosis.front().text;
            if (message.ends_with("; " + text)) { // It gets a line of its own.
                message.resize(message.size() - text.size() - 2);
                diagnosis = text;
            } else {
                diagnosis = tensor.name + ": " + text;
            }
            break;
        }
    }
    return Json::array({result.case_id, result.op, result.device, encode(result.dtype),
                        result.checker_error ? Json("checker error") : encode(result.status),
                        encode(budget_used(result)), passes_in_part(result),
                        needs_attention(result, strict), message, diagnosis, result.tags, count});
}

/// What the page shows once the result is opened.
Json page_details(const Result& result, Table& shared) {
    Json details = encode(result);
    for (const char* in_row : {"case", "op", "device", "dtype", "status", "message", "tags"}) {
        details.erase(in_row);
    }
    // As text, since a script would round a 64-bit seed.
    details["spec"] = shared.index_of(dump(details["spec"]));
    for (Json& tensor : details["tensors"]) {
        tensor = packed_tensor(std::move(tensor), shared);
    }
    return details;
}

} // namespace

void write_json(const Report& report, const Sink& sink) {
    sink("{");
    const Json heading = heading_of(report);
    for (const auto& [key, value] : heading.items()) {
        sink(fmt::format("\"{}\": {},\n ", key, dump(value)));
    }
    sink("\"results\": [");
    const char* separator = "\n  ";
    for (const Result& result : report.results) {
        sink(std::exchange(separator, ",\n  "));
        sink(dump(encode(result)));
    }
    sink("\n ]}\n");
}

void write_page_data(const Report& report, const Sink& sink) {
    // In JSON a '<' can only be inside a string, where this spelling means the same.
    const auto write = [&](std::string_view text) {
        for (std::size_t at = text.find('<'); at != std::string_view::npos; at = text.find('<')) {
            sink(text.substr(0, at));
            sink("\\u003c");
            text.remove_prefix(at + 1);
        }
        sink(text);
    };
    Json heading = heading_of(report);
    for (Json& run : heading["runs"]) {
        run["seed"] = dump(run["seed"]);
        run.erase("positions");
    }
    write("{");
    for (const auto& [key, value] : heading.items()) {
        write(fmt::format("\"{}\":{},", key, dump(value)));
    }

    const bool strict = report.strict();
    Table shared;
    write("\"rows\":[");
    const char* separator = "";
    const std::vector<Index> counts = listing_of(report);
    for (std::size_t n = 0; n < counts.size(); ++n) {
        if (counts[n] > 0) {
            const Result result = report.results[n];
            write(std::exchange(separator, ","));
            write(dump(page_row(result, strict, counts[n])));
            page_details(result, shared); // Only to fill the table, which comes before the details.
        }
    }
    write("],\"shared\":[");
    separator = "";
    for (const std::string_view text : shared.texts()) {
        write(std::exchange(separator, ","));
        write(text);
    }
    write("]}");
    for (std::size_t n = 0; n < counts.size(); ++n) {
        if (counts[n] > 0) {
            write("\n" + dump(page_details(report.results[n], shared)));
        }
    }
}

} // namespace gradcheck::reports
