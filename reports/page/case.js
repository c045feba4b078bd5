// The view of one result.

const DIGITS = { fp64: 17, fp32: 10, fp16: 6, bf16: 5, e4m3: 4, e5m2: 3 };

function policyText(policy) {
  if (policy.tolerance) {
    const { atol, rtol, ulp } = policy.tolerance;
    return `a plain tolerance: atol ${figure(atol)}, rtol ${figure(rtol)}, ${figure(ulp)} ulp`;
  }
  return [
    `${policy.tier} tier`,
    `${policy.accumulator} accumulator`,
    policy.fp8_overflow !== "either" && `fp8 overflow ${policy.fp8_overflow}`,
    policy.kinks === "as_reference" && "kinks as the reference has them",
    policy.truncate_every > 0 && `truncation every ${policy.truncate_every} terms`,
    policy.tensor_cores && `${policy.tensor_cores} tensor cores`,
    policy.fast_math && "fast math",
    policy.operand_bits > 0 && `${policy.operand_bits}-bit operands`,
    policy.flush_to_zero && "flush to zero",
    policy.flush_inputs && "inputs flushed",
    `library functions within ${policy.library_error} roundoffs`,
    !policy.exact_probes && "no exact probes",
  ].filter(Boolean).join(", ");
}

/** Indents JSON text, and keeps a value on one line where it fits. Its numbers stay as written. */
function indentJson(text) {
  const tokens = text.match(/"(?:[^"\\]|\\.)*"|[{}[\],:]|[^{}[\],:"]+/g);
  let next = 0;
  function value(indent) {
    const open = tokens[next++];
    const close = { "{": "}", "[": "]" }[open];
    if (open !== "{" && open !== "[") return open;
    const items = [];
    while (tokens[next] !== close) {
      const key = open === "{" ? `${tokens[(next += 2) - 2]}: ` : "";
      items.push(key + value(`${indent}  `));
      if (tokens[next] === ",") next++;
    }
    next++;
    const line = open + items.join(", ") + close;
    return line.length + indent.length <= 72 || !/[{[]/.test(line.slice(1)) ? line
      : `${open}\n${items.map((item) => `${indent}  ${item}`).join(",\n")}\n${indent}${close}`;
  }
  return value("");
}

function worstElements(tensor, dtype) {
  return html("figure.worst", {},
    html("figcaption", {}, tensor.worst.length > 1 ? "Worst elements" : "Worst element"),
    table(["Index", "Got", "Want", "Budget", "Used"], tensor.worst.map((element) => html("tr", {}, [
      indexText(element.index), figure(element.got, DIGITS[dtype]), figure(element.want, DIGITS[dtype]),
      figure(element.budget), budgetText(toNumber(element.budget_used)),
    ].map((text) => html("td.mono", {}, text))))));
}

const TENSOR_COLUMNS = [
  ["Tensor"], ["Status"], ["Elements"],
  ["Error", "The RMS of the errors over that of the true values"],
  ["Budget used", "The worst element's error over its budget"],
  ["Sensitivity", "A relative error that would have been caught, even if only half of the rows had it"],
  ["Errors", "Elements by budget used; the dashed line is the budget"],
];

function tensorView(tensor, working, label) {
  const dtype = tensor.dtype ?? working;
  const judged = tensor.worst.length > 0;
  const failing = tensor.status === "fail" || tensor.status === "xfail";
  const columns = [
    html("span.id", {}, html("b", { title: tensor.name }, label), html("span.note", {}, ` ${dtype} ${indexText(tensor.shape)}`)),
    [badge(tensor.status), tensor.tier_needed && html("span.note", {}, ` at tier ${tensor.tier_needed}`)],
    tensor.failed > 0 ? html("b.bad", {}, `${whole(tensor.failed)} of ${whole(tensor.elements)} fail`)
      : tensor.compared < tensor.elements ? `${whole(tensor.compared)} of ${whole(tensor.elements)} compared`
        : whole(tensor.elements),
    judged && tensor.oracle !== "fd" && figure(tensor.rms_relative, 2),
    judged && budgetBar(toNumber(tensor.worst[0].budget_used)),
    tensor.sensitivity !== null && figure(tensor.sensitivity, 2),
    judged && sparkline(tensor.histogram),
  ];
  const remarks = [
    `Order ${tensor.order}`,
    tensor.oracle && `${tensor.oracle} oracle`,
    tensor.tier_needed && `needs tier ${tensor.tier_needed}`,
    tensor.rule && `failed by the ${tensor.rule} rule`,
    tensor.sharp > 0 && `${counted(tensor.sharp, "element")} judged sharply`,
    tensor.on_kink && `${counted(tensor.on_kink, "element")} on a kink`,
    judged && failing && `worst error ${figure(tensor.max_ulps)} ulp`,
  ];
  return html("details.tensor", { open: tensor.status !== "pass" },
    html("summary.columns", {}, columns.map((cell, i) => html("span", { title: TENSOR_COLUMNS[i][1] }, cell))),
    html("div.body", {},
      tensor.message && html("p", {}, tensor.message),
      tensor.diagnosis?.map(({ text }) => html("p.diagnosis", {}, html("b", {}, "Diagnosis "), text)),
      html("div.figures", {},
        failing && tensor.heat_maps && heatMaps(tensor),
        judged && [histogram(tensor.histogram), worstElements(tensor, dtype)]),
      html("p.note", {}, remarks.filter(Boolean).join(" · "))));
}

/** Tensors whose names share a path, as a module's parameters do, under that path. Failures first. */
function tensorTree(tensors, working, depth = 0) {
  const rank = (members) => Math.min(...members.map(({ status }) => STATUS_ORDER.indexOf(status)));
  const partsOf = ({ name }) => name.split(".");
  const groups = groupBy(tensors, (tensor) => {
    const parts = partsOf(tensor);
    // The first part is the kind of derivative, which is no branch by itself.
    const end = Math.max(depth + 1, /^(vmap|fwd)\.grad/.test(tensor.name) ? 3 : 2);
    return parts.length > end ? parts.slice(0, end).join(".") : tensor;
  });
  return [...groups].sort(([, a], [, b]) => rank(a) - rank(b)).map(([path, members]) => {
    if (members.length === 1) return tensorView(members[0], working, partsOf(members[0]).slice(depth).join("."));
    const parts = path.split(".");
    const status = STATUS_ORDER[rank(members)];
    return html("details.branch", { open: status !== "pass" || tensors.length <= 16, style: `--depth:${depth}` },
      html("summary.columns", {}, html("span.id", {}, html("b", {}, parts.slice(depth).join("."))),
        html("span", {}, badge(status)), html("span.note", {}, counted(members.length, "tensor"))),
      html("div", { style: `--depth:${parts.length}` }, tensorTree(members, working, parts.length)));
  });
}

function siblings(result) {
  const all = results.filter((other) => other.case === result.case);
  return all.length > 1 && html("nav.siblings", { "aria-label": "This case on other devices and in other dtypes" },
    all.map((other) => html("a.badge", {
      href: linkTo(other), "data-look": other.look, "aria-current": other === result && "page",
      "aria-label": `${other.device} ${other.dtype}: ${wordOf(other.look)}`,
    }, glyph(STATUSES[other.look].glyph), `${other.device} ${other.dtype}`)));
}

function caseView(result) {
  const back = html("a", { href: link({ ...state(), ...NO_CASE }) }, "← All results (Esc)");
  if (!result) {
    return [back, html("section.panel", {}, html("h2", { tabindex: -1 }, "This report has no such result."))];
  }
  const details = detailsOf(result);
  const policies = groupBy(details.tensors.filter((tensor) => tensor.status !== "unsupported"),
    (tensor) => policyText(tensor.policy));
  const unsupported = groupBy(details.tensors.filter(({ status }) => status === "unsupported"), (it) => it.message);
  const leftOut = [
    ...[...unsupported].map(([why, tensors]) => `${tensors.map(({ name }) => name).join(", ")} (${why})`),
    ...details.not_checked ?? [],
  ];
  return [
    back,
    html("section.panel", {},
      html("div.title", {}, badge(result.look),
        html("h2", { tabindex: -1 }, html("span.id", {}, result.case),
          html("span.note", {}, ` on ${result.device}${result.dtype ? ` in ${result.dtype}` : ""}`))),
      details.description && html("p.note", {}, details.description),
      details.checker_error && html("p.bad", {}, "This is a fault of gradcheck, and says nothing about the kernel."),
      // A failure's message only repeats that of its first tensor, which is open below.
      (result.status !== "fail" || details.tensors.length === 0) &&
        html("p", {}, result.status === "pass" ? result.message.split("; not checked: ")[0] : result.message),
      result.changes.map(({ kind, message }) => html("p", {}, changeBadge(kind), " ", message)),
      leftOut.length > 0 && html("div.left-out", {}, html("b", {}, "Not checked"),
        html("ul", {}, leftOut.map((what) => html("li", {}, what)))),
      details.repeatable === false && html("p", {}, "A second run gave other bits."),
      details.output && html("pre", { "aria-label": "The kernel's output" }, details.output),
      details.rerun && copyable(details.rerun),
      siblings(result)),
    details.tensors.length > 0 && html("section.panel.tensors", { "aria-label": "Tensors" },
      html("div.scroll", {},
        html("div.columns.headings", {}, TENSOR_COLUMNS.map(([name, title]) => html("span", { title }, name))),
        tensorTree(details.tensors, result.dtype))),
    html("div.pair", {},
      details.spec !== "null" && html("section.panel", {}, html("h2", {}, "Spec"),
        html("pre.spec", { tabindex: 0 }, indentJson(details.spec))),
      policies.size > 0 && html("section.panel", {}, html("h2", {}, "Policy in force"),
        [...policies].map(([text, tensors]) => html("p", {},
          html("span.id", {}, tensors.map(({ name }) => name).join(", ")), html("br"), text)))),
  ];
}
