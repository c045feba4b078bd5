#include "reports/formats.hpp"
#include "reports/overview.hpp"
#include "reports/wording.hpp"

#include <fmt/core.h>
#include <pugixml.hpp>

#include <map>
#include <new>

// Only what the schema of Jenkins's xUnit plug-in (junit-10.xsd) allows, which GitLab reads too.

namespace gradcheck::reports {
namespace {

using pugi::xml_node;

void set(xml_node node, const char* key, std::string_view text) {
    // Out of memory, pugixml gives null nodes, which would leave tests out in silence.
    if (!node.append_attribute(key).set_value(printable(text).c_str())) {
        throw std::bad_alloc();
    }
}

/// `outcome` is "failure", "error" or "skipped".
void add_outcome(xml_node test, const char* outcome, std::string_view type,
                 std::string_view message, const std::string& details) {
    xml_node node = test.append_child(outcome);
    set(node, "type", type);
    set(node, "message", message);
    node.text() = details.c_str();
}

class Document {
  public:
    Document() { set(root_, "name", "gradcheck"); }

    /// GitLab tells tests apart by `group` and `name` alone.
    xml_node add_test(const std::string& suite, const std::string& group, const std::string& name,
                      double seconds = 0) {
        Suite& found = suites_[suite];
        if (!found.node) {
            found.node = root_.append_child("testsuite");
            set(found.node, "name", suite);
        }
        found.seconds += seconds;
        xml_node test = found.node.append_child("testcase");
        set(test, "classname", group);
        set(test, "name", name);
        set(test, "time", fmt::format("{:.3f}", seconds));
        return test;
    }

    void write(const Sink& sink) {
        double seconds = 0;
        for (const auto& [name, suite] : suites_) {
            add_totals(suite.node, suite.seconds);
            seconds += suite.seconds;
        }
        add_totals(root_, seconds);
        struct : pugi::xml_writer {
            const Sink* sink = nullptr;
            void write(const void* data, std::size_t size) override {
                (*sink)({static_cast<const char*>(data), size});
            }
        } writer;
        writer.sink = &sink;
        document_.save(writer, "  ", pugi::format_default, pugi::encoding_utf8);
    }

  private:
    struct Suite {
        xml_node node;
        double seconds = 0;
    };

    static void add_totals(xml_node node, double seconds) {
        const auto total = [&](const char* key, const char* path) {
            node.append_attribute(key) = static_cast<unsigned>(node.select_nodes(path).size());
        };
        total("tests", ".//testcase");
        total("failures", ".//failure");
        total("errors", ".//error");
        if (node.name() == std::string_view("testsuite")) {
            total("skipped", ".//skipped");
        }
        set(node, "time", fmt::format("{:.3f}", seconds));
    }

    pugi::xml_document document_;
    xml_node root_ = document_.append_child("testsuites");
    std::map<std::string, Suite> suites_;
};

std::string test_name(const std::string& case_id, std::optional<DType> dtype) {
    return dtype ? fmt::format("{} ({})", case_id, name(*dtype)) : case_id;
}

void add_result(Document& document, const Result& result, bool strict) {
    const xml_node test =
        document.add_test(result.device, result.device + "." + result.op,
                          test_name(result.case_id, result.dtype), result.seconds);
    const auto outcome = [&](const char* element, std::string_view type) {
        add_outcome(test, element, type, result.message, result_text(result, false));
    };
    if (result.checker_error) {
        outcome("error", "checker_error");
    } else if (result.status == Status::crash) {
        outcome("error", name(result.status));
    } else if (fails_run(result, strict)) {
        outcome("failure", result.status == Status::pass ? "strict" : name(result.status));
    } else if (result.status != Status::pass) {
        outcome("skipped", name(result.status));
    } else if (passes_in_part(result)) {
        xml_node(test).append_child("system-out").text() = result_text(result, false).c_str();
    }
}

} // namespace

void write_junit(const Report& report, const Sink& sink) {
    Document document;
    const bool strict = report.strict();
    for (const Result& result : report.results) {
        add_result(document, result, strict);
    }
    if (report.baseline) {
        const xml_node test =
            document.add_test("gradcheck", "gradcheck", "no worse than the baseline");
        if (report.baseline->trips()) {
            add_outcome(test, "failure", "baseline", change_counts(*report.baseline),
                        terminal_comparison(*report.baseline));
        }
    }
    // Without this, a server that reads only this file would show such a run as green.
    const Verdict outcome = verdict(report);
    if (!report.incomplete.empty() || outcome.kind == Verdict::Kind::unusable) {
        add_outcome(document.add_test("gradcheck", "gradcheck", "the run has a verdict"), "error",
                    report.incomplete.empty() ? "no_verdict" : "incomplete", outcome.headline,
                    printable(report.incomplete));
    }
    document.write(sink);
}

} // namespace gradcheck::reports
