// The report's records, as page_data() in json_writer.cpp packs them.

const lines = document.getElementById("data").textContent.split("\n");
const report = JSON.parse(lines[0]);

/** Worst first. A glyph and a word always go with the colour. */
const STATUSES = {
  "checker error": { glyph: "‼", meaning: "a fault of gradcheck, not of the kernel" },
  crash: { glyph: "!", meaning: "the kernel died, hung or reported an error" },
  fail: { glyph: "✕", meaning: "the kernel's result is wrong" },
  xpass: { glyph: "⇡", meaning: "listed as a known failure, but passes" },
  inconclusive: { glyph: "?", meaning: "the check was too weak to tell" },
  xfail: { glyph: "⊗", meaning: "a known failure" },
  unsupported: { glyph: "○", meaning: "the device does not run it" },
  partial: { glyph: "◐", word: "partly checked", meaning: "passes, but something went unchecked" },
  pass: { glyph: "✓", meaning: "every element is within its budget" },
};
const STATUS_ORDER = Object.keys(STATUSES);

const CHANGES = {
  broken: { glyph: "✕", word: "newly failing", trips: true },
  lost: { glyph: "○", word: "no longer checked", trips: true },
  worse: { glyph: "↓", word: "less accurate", trips: true },
  fixed: { glyph: "✓", word: "fixed" },
  better: { glyph: "↑", word: "more accurate" },
  added: { glyph: "+", word: "newly checked" },
};

const DTYPES = ["fp64", "fp32", "fp16", "bf16"];

/** Reports spell non-finite numbers as strings. */
const toNumber = (value) => (typeof value === "string" ? Number(value.replace("inf", "Infinity")) : value);

const keyOf = (record) => JSON.stringify([record.case, record.device, record.dtype ?? null]);

const results = report.rows.map((row, position) => {
  const [id, op, device, dtype, status, used, partial, failing, message, diagnosis, tags, count] = row;
  return {
    case: id, op, device, dtype, status, failing, message, diagnosis, position, count,
    used: toNumber(used),
    look: partial ? "partial" : status,
    words: [id, op, device, dtype, status, message, diagnosis, ...tags].join(" ").toLowerCase(),
    changes: [],
  };
});
/** In a large report, a row may stand for others that are not listed. */
const total = (members) => members.reduce((sum, result) => sum + result.count, 0);
const resultsByKey = new Map(results.map((result) => [keyOf(result), result]));

const changes = report.baseline?.changes ?? [];
for (const change of changes) {
  resultsByKey.get(keyOf(change))?.changes.push(change);
}

/** Failures, then what trips the gate, then the rest by status. */
for (const result of results) {
  const trips = result.changes.some((change) => CHANGES[change.kind].trips);
  result.rank = (result.failing ? 0 : trips ? 100 : 200) + STATUS_ORDER.indexOf(result.look);
}
const ranked = [...results].sort(
  (a, b) => a.rank - b.rank || (a.failing ? 0 : b.used - a.used) || a.position - b.position,
);

function unpack([layout, ...values]) {
  return Object.fromEntries(report.shared[layout].map((key, i) => [key, values[i]]));
}

/** Parsed only when a result is opened, which keeps a large report quick. */
function detailsOf(result) {
  const details = JSON.parse(lines[result.position + 1]);
  details.spec = report.shared[details.spec];
  details.tensors = details.tensors.map(unpack).map((tensor) => ({
    ...tensor,
    policy: report.shared[tensor.policy],
    worst: tensor.worst ? [unpack(tensor.worst), ...(tensor.next_worst ?? [])] : [],
  }));
  return details;
}

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    const name = key(item);
    groups.has(name) ? groups.get(name).push(item) : groups.set(name, [item]);
  }
  return groups;
}
