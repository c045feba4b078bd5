// Shows the view that the URL's fragment names.

const list = resultsPanel();
const overview = html("div.stack", { id: "overview" },
  html("div.pair", {},
    html("div.stack.summaries", {}, results.length > 0 && matrixPanel(), report.baseline && baselinePanel()),
    list.element),
  report.runs.map(runPanel));
const detail = html("div.stack", { id: "case", hidden: true });
document.body.append(verdictHeader(), html("main", {}, overview, detail));

/** Where the reader was in the overview, to return there from a case. */
let place = null;

function show() {
  const view = state();
  const inCase = view.case !== undefined;
  if (inCase && !overview.hidden) place = { focus: document.activeElement, scroll: scrollY };
  const returning = !inCase && overview.hidden;
  overview.hidden = inCase;
  detail.hidden = !inCase;
  if (inCase) {
    const result = resultsByKey.get(keyOf({ case: view.case, device: view.on, dtype: view.in }));
    detail.replaceChildren(...caseView(result).filter(Boolean));
    detail.querySelector("h2").focus({ preventScroll: true });
    scrollTo(0, 0);
    return;
  }
  list.update(view);
  const { top } = list.element.getBoundingClientRect();
  if (returning) {
    place.focus.focus({ preventScroll: true });
    scrollTo(0, place.scroll);
  } else if (location.hash.length > 1 && (top < 0 || top > innerHeight - 200)) {
    list.element.scrollIntoView();
  }
}

addEventListener("hashchange", show);
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && overview.hidden) {
    location.hash = link({ ...state(), ...NO_CASE });
  } else if (event.key === "/" && !overview.hidden && !event.target.matches("input")) {
    event.preventDefault();
    overview.querySelector("input").focus();
  }
});
show();
