#include "reports/formats.hpp"
#include "reports/json.hpp"
#include "reports/page.hpp"

namespace gradcheck::reports {

void write_html(const Report& report, const Sink& sink) {
    std::string_view rest = page_template;
    const auto write_up_to = [&](std::string_view placeholder) {
        const std::size_t at = rest.find(placeholder);
        sink(rest.substr(0, at));
        rest.remove_prefix(at + placeholder.size());
    };
    const std::string headline = verdict(report).headline; // It holds no user's text.
    write_up_to("{{headline}}");
    sink(headline);
    write_up_to("{{headline}}");
    sink(headline);
    write_up_to("{{data}}");
    write_page_data(report, sink);
    sink(rest);
}

} // namespace gradcheck::reports
