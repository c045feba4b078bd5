#include "readers.hpp"

#include "reports/formats.hpp"
#include "reports/json.hpp"
#include "spec/npy.hpp"

#include <gradcheck/spec.hpp>

#include <sstream>
#include <stdexcept>

using namespace gradcheck;

namespace {

template <class Read, class Write>
void require_round_trip(const auto& value, const Read& read, const Write& write) {
    const std::string text = write(value);
    try {
        if (write(read(text)) != text) {
            throw Error("it came back changed");
        }
    } catch (const Error& error) {
        throw std::logic_error(error.what() + (":\n" + text));
    }
}

void read_spec(std::string_view bytes) {
    const auto read = [](std::string_view text) {
        const std::vector<std::string> own_ops{"cube"};
        return parse_spec(text, "tests/data/v1/s.json", own_ops);
    };
    const std::vector<Case> cases = read(bytes);
    if (!cases.empty()) {
        require_round_trip(
            cases.back(), [&](const auto& text) { return read(text).at(0); }, spec_text);
    }
}

void read_policy(std::string_view bytes) {
    const auto read = [](std::string_view text) { return parse_policy(text, ""); };
    require_round_trip(read(bytes), read, policy_text);
}

void read_npy(std::string_view bytes) {
    std::optional<DType> wanted;
    if (bytes.find("V1") != std::string_view::npos) {
        wanted = DType::e4m3; // Bytes of no named format need a spec's word.
    }
    const auto read = [&wanted](std::string_view text) {
        std::istringstream stream{std::string(text)};
        return spec::read_npy(stream, wanted);
    };
    const Tensor first = read(bytes);
    if (is_fp8(first.dtype())) {
        wanted = first.dtype(); // What is written does not name the format.
    }
    require_round_trip(first, read, [](const Tensor& tensor) {
        std::ostringstream stream;
        spec::write_npy(stream, tensor);
        return stream.str();
    });
}

void read_report(std::string_view bytes) {
    const auto read = [](std::string_view text) { return reports::parse_report(text, "r.json"); };
    const reports::Report report = read(bytes);
    require_round_trip(report, read, reports::json_report);
    for (const auto draw :
         {reports::html_report, reports::junit_report, reports::markdown_report}) {
        draw(report);
    }
    reports::terminal_report(report, {});
}

} // namespace

const std::map<std::string, void (*)(std::string_view)>& readers() {
    static const std::map<std::string, void (*)(std::string_view)> all{
        {"spec", read_spec}, {"policy", read_policy}, {"npy", read_npy}, {"report", read_report}};
    return all;
}
