// The opening view: the baseline's changes, the matrix, the list of results, and how the run was made.

const FILTERS = {
  status: (result, wanted) => result.look === wanted,
  op: (result, wanted) => result.op === wanted,
  device: (result, wanted) => result.device === wanted,
  dtype: (result, wanted) => result.dtype === wanted,
  change: (result, wanted) => result.changes.some((change) => change.kind === wanted),
};

function matching(view) {
  const words = (view.q ?? "").toLowerCase().split(/\s+/);
  const tests = Object.entries(FILTERS).filter(([key]) => view[key]);
  return ranked.filter((result) => words.every((word) => result.words.includes(word)) &&
    tests.every(([key, test]) => test(result, view[key])));
}

function resultRow(result) {
  return html("tr.result", {},
    html("td", {}, badge(result.look)),
    html("td.wide", {}, html("a.id", { href: linkTo(result) }, result.case),
      result.changes.filter(({ kind }) => kind !== "added").map(({ kind }) => [" ", changeBadge(kind)]),
      result.look !== "pass" && html("div.note.clamp", {}, result.message),
      result.look === "pass" && result.changes.filter(({ kind }) => kind !== "added")
        .map(({ message }) => html("div.note.clamp", {}, message)),
      result.diagnosis && html("div.clamp", {}, result.diagnosis)),
    html("td.name", {}, result.device),
    html("td", {}, result.dtype),
    html("td", {}, result.dtype && (result.status === "pass" || result.used > 0) && budgetBar(result.used)));
}

function resultsPanel() {
  const distinct = (key) => [...new Set(results.map((result) => result[key]))].filter(Boolean);
  const choices = {
    status: STATUS_ORDER.filter((look) => results.some((it) => FILTERS.status(it, look))),
    op: distinct("op").sort(),
    device: distinct("device"),
    dtype: DTYPES.filter((dtype) => distinct("dtype").includes(dtype)),
    ...(report.baseline && { change: Object.keys(CHANGES) }),
  };
  const wordFor = { status: wordOf, change: (kind) => CHANGES[kind].word };
  const form = html("form.filters", {
    role: "search",
    onsubmit: (event) => event.preventDefault(),
    oninput: () => location.replace(link(Object.fromEntries(new FormData(form)))),
  },
  html("input", { type: "search", name: "q", placeholder: "Search  ( / )", "aria-label": "Search" }),
  Object.entries(choices).map(([key, values]) => html("select", { name: key, "aria-label": key },
    html("option", { value: "" }, `Any ${key}`),
    values.map((value) => html("option", { value }, wordFor[key]?.(value) ?? value)))));
  const count = html("span.note", { id: "count", role: "status" });
  const clear = html("a", { href: "#" }, "Clear filters");
  const list = html("div");
  const element = html("section.panel.results", { id: "results" },
    html("div.title", {}, html("h2", {}, "Results"), count, clear),
    total(results) > results.length && html("p.note", {},
      `Of ${whole(total(results))} results, this page lists every failure, and of the rest those that used most ` +
      "of their budget. The JSON report has them all."),
    form, list);

  let drawn = null;
  function update(view) {
    const filters = link({ ...view, ...NO_CASE });
    if (filters === drawn) return;
    drawn = filters;
    for (const control of form.elements) {
      if (control.value !== (view[control.name] ?? "")) control.value = view[control.name] ?? "";
    }
    const found = matching(view);
    clear.hidden = filters === "#";
    count.textContent = filters === "#" ? `${whole(found.length)}, worst first`
      : `${whole(found.length)} of ${whole(results.length)}`;
    list.replaceChildren(found.length
      ? longTable(["Status", "Case", "Device", "Dtype", "Budget used"], found, resultRow, 25)
      : html("p.note", {}, "No result matches."));
  }
  return { element, update };
}

function changeRow(change) {
  const result = resultsByKey.get(keyOf(change));
  const href = link({ case: change.case, on: change.device, in: change.dtype });
  return html("tr", {},
    html("td", {}, changeBadge(change.kind)),
    html("td.wide", {}, result ? html("a.id", { href }, change.case) : html("span.id", {}, change.case),
      ` on ${change.device}${change.dtype ? ` in ${change.dtype}` : ""}`,
      html("div.note.clamp", { title: change.message }, change.message)));
}

function baselinePanel() {
  const { file, compared } = report.baseline;
  return html("section.panel.baseline", { id: "baseline" },
    html("div.title", {}, html("h2", {}, "Against the baseline"),
      html("span.note", {}, `${file}, ${counted(compared, "result")} in both`)),
    changes.length ? longTable(["Change", "Case"], changes, changeRow, 10)
      : html("p.note", {}, "No change."));
}

function runPanel(run) {
  const narrowing = [["filters", run.filters], ["cases", run.cases], ["tags", run.tags], ["dtypes", run.dtypes]];
  return html("section.panel.run", {}, html("h2", {}, "How this run was made"), facts([
    ["specs", run.specs.join(", ")],
    ["devices", run.devices.length && run.devices.map(({ name, argument, description }) =>
      html("div", {}, html("b", {}, name), argument && argument !== name && ` (${argument})`, " ", description))],
    ...narrowing.map(([name, list]) => [name, list.join(", ")]),
    ["shard", run.shard && `${run.shard.index}/${run.shard.count}`],
    ["checks", `to order ${run.order}, ${run.oracle} oracle, seed ${run.seed}${run.strict ? ", strict" : ""}`],
    ["policy", run.policy ? html("code", {}, JSON.stringify(run.policy)) : "each case's or device's own"],
    ["version", `gradcheck ${run.gradcheck}`],
    ["time", `${figure(run.seconds)} s`],
  ]));
}

function verdictHeader() {
  const [sign, word] = { passed: ["✓", "Passed"], failed: ["✕", "Failed"], unusable: ["!", "No verdict"] }[report.verdict];
  const byLook = groupBy(results, (result) => result.look);
  return html("header", { "data-verdict": report.verdict },
    html("div.seal", { "aria-hidden": true }, sign),
    html("div.verdict", {},
      html("h1", {}, html("b", {}, word), `: ${report.headline}`),
      report.incomplete && html("p.incomplete", {}, `Incomplete: ${report.incomplete}`),
      html("nav", { "aria-label": "Results by status" },
        STATUS_ORDER.filter((look) => byLook.has(look)).map((look) =>
          html("a.badge", { href: link({ status: look }), "data-look": look, title: STATUSES[look].meaning },
            glyph(STATUSES[look].glyph), `${whole(total(byLook.get(look)))} ${wordOf(look)}`)),
        report.baseline && html("button.plain", { onclick: showBaseline }, html("span.note", {}, "Against the baseline: "),
          changes.length === 0 && "no change",
          [...groupBy(changes, (change) => change.kind)].map(([kind, list]) => [changeBadge(kind, list.length), " "])))),
    html("div.brand", {}, html("b", {}, "gradcheck"),
      html("button", { id: "theme", onclick: switchTheme }, "Light / dark")));
}

function showBaseline() {
  location.hash = link({ ...state(), ...NO_CASE });
  show();
  document.getElementById("baseline").scrollIntoView();
}

function switchTheme() {
  const dark = getComputedStyle(document.documentElement).colorScheme === "dark";
  document.documentElement.dataset.theme = dark ? "light" : "dark";
}
