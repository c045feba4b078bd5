#pragma once

#include "reports/report.hpp"

#include <concepts>
#include <type_traits>

// The keys of each record, listed once for both the writer and the reader. `io.required` and `io`
// differ only in reading, where the second leaves a missing key at its default. Only
// `io.stored_dtype` reads fp8, which is never a working dtype.
// specs/report.schema.json describes the same keys for users.

namespace gradcheck::reports {

/// The record, const or not.
template <class T, class Record>
concept Is = std::same_as<std::remove_const_t<T>, Record>;

void fields(auto& io, Is<Element> auto& element) {
    io.required("index", element.index);
    io.required("got", element.got);
    io.required("want", element.want);
    io("budget", element.budget);
    io.required("budget_used", element.budget_used);
    io.sparse("slack", element.slack);
}

void fields(auto& io, Is<HeatMap> auto& map) {
    io.required("row_axis", map.row_axis);
    io.required("column_axis", map.column_axis);
    io.required("row_step", map.row_step);
    io.required("column_step", map.column_step);
    io.required("rows", map.rows);
    io.required("columns", map.columns);
    io.required("failing", map.failing);
}

void fields(auto& io, Is<Finding> auto& finding) {
    io.required("kind", finding.kind);
    io.required("text", finding.text);
}

void fields(auto& io, Is<Tolerance> auto& tolerance) {
    io("atol", tolerance.atol);
    io("rtol", tolerance.rtol);
    io("ulp", tolerance.ulp);
}

void fields(auto& io, Is<Precision> auto& precision) {
    io.required("tier", precision.tier);
    io("accumulator", precision.accumulator);
    io("truncate_every", precision.truncate_every);
    io("operand_bits", precision.operand_bits);
    io("flush_to_zero", precision.flush_to_zero);
    io("flush_inputs", precision.flush_inputs);
    io("library_error", precision.library_error);
    io("exact_probes", precision.exact_probes);
    io("fp8_overflow", precision.fp8_overflow);
    io("kinks", precision.kinks);
    io.sparse("tensor_cores", precision.tensor_cores);
    io.sparse("fast_math", precision.fast_math);
    io.sparse("tolerance", precision.tolerance);
}

void fields(auto& io, Is<TensorResult> auto& tensor) {
    io.required("name", tensor.name);
    io.required("order", tensor.order);
    io.required("status", tensor.status);
    io("oracle", tensor.oracle);
    io.sparse("rule", tensor.rule);
    io.sparse("message", tensor.message);
    io.stored_dtype("dtype", tensor.dtype);
    io("shape", tensor.shape);
    io("elements", tensor.elements);
    io("compared", tensor.compared);
    io("failed", tensor.failed);
    io.sparse("tier_needed", tensor.tier_needed);
    io.sparse("sharp", tensor.sharp);
    io.sparse("on_kink", tensor.on_kink);
    io.first_and_rest("worst", "next_worst", tensor.worst);
    io("sensitivity", tensor.sensitivity);
    io("max_ulps", tensor.max_ulps);
    io("rms_relative", tensor.rms_relative);
    io("rms_sigma", tensor.rms_sigma);
    io.sparse("longest_sum", tensor.longest_sum);
    io.sparse("fewest_sums", tensor.fewest_sums);
    io("histogram", tensor.histogram);
    io("policy", tensor.precision);
    io.sparse("heat_maps", tensor.heat_maps);
    io.sparse("diagnosis", tensor.diagnosis);
}

void fields(auto& io, Is<Result> auto& result) {
    io.required("case", result.case_id);
    io.required("op", result.op);
    io.required("device", result.device);
    io.required("dtype", result.dtype);
    io.required("status", result.status);
    io("message", result.message);
    io.sparse("not_checked", result.not_checked);
    io("rerun", result.rerun);
    io.sparse("output", result.output);
    io.sparse("checker_error", result.checker_error);
    io.sparse("repeatable", result.repeatable);
    io.sparse("description", result.description);
    io.sparse("tags", result.tags);
    io("seconds", result.seconds);
    io.required("tensors", result.tensors);
    io.embedded("spec", result.spec);
}

void fields(auto& io, Is<DeviceRecord> auto& device) {
    io.required("name", device.name);
    io("argument", device.argument);
    io("description", device.description);
}

void fields(auto& io, Is<Shard> auto& shard) {
    io.required("index", shard.index);
    io.required("count", shard.count);
}

void fields(auto& io, Is<Run> auto& run) {
    io("gradcheck", run.version);
    io("specs", run.specs);
    io("devices", run.devices);
    io("filters", run.selection.filters);
    io("cases", run.selection.cases);
    io("tags", run.selection.tags);
    io("dtypes", run.selection.dtypes);
    io("order", run.selection.order);
    io("seed", run.seed);
    io("oracle", run.oracle);
    io.embedded("policy", run.policy);
    io("strict", run.strict);
    io("digest", run.digest);
    io("planned", run.planned);
    io.sparse("shard", run.shard);
    io.sparse("positions", run.positions);
    io("seconds", run.seconds);
}

void fields(auto& io, Is<Change> auto& change) {
    io.required("kind", change.kind);
    io.required("case", change.case_id);
    io("op", change.op);
    io.required("device", change.device);
    io.required("dtype", change.dtype);
    io("message", change.message);
}

void fields(auto& io, Is<Comparison> auto& comparison) {
    io("file", comparison.file);
    io("compared", comparison.compared);
    io.required("changes", comparison.changes);
}

} // namespace gradcheck::reports
