// The matrix of op by device and dtype.

/** Upper edges of the shades of a passing cell, as shares of the budget. */
const SHADES = [0.1, 0.3, 0.6, 1];
const shadeOf = (used) => SHADES.findIndex((edge) => used <= edge);

function matrixCell(members) {
  if (!members) return html("td");
  const { op, device, dtype } = members[0];
  const byLook = groupBy(members, (result) => result.look);
  const looks = STATUS_ORDER.filter((look) => byLook.has(look));
  const passes = members.filter((result) => result.status === "pass");
  const used = passes.reduce((most, result) => Math.max(most, result.used), 0);
  const label = `${op} on ${device}${dtype ? ` in ${dtype}` : ""}: ` +
    looks.map((look) => `${total(byLook.get(look))} ${wordOf(look)}`).join(", ") +
    (passes.length && dtype ? `; passes use up to ${budgetText(used)} of their budget` : "");

  // Passes beside unsupported results keep their shade, in a dashed frame.
  const look = looks[0] === "unsupported" && passes.length ? "partial" : looks[0];
  const passing = look === "pass" || look === "partial";
  const text = !passing ? `${total(byLook.get(look))}/${total(members)}`
    : dtype ? budgetText(used) : whole(total(members));
  return html("td", {}, html("a.cell", {
    href: link({ op, device, dtype }),
    title: label,
    tabindex: -1,
    "aria-label": label,
    "data-look": look,
    "data-shade": passing && shadeOf(used),
    "data-regressed": members.some((it) => it.changes.some(({ kind }) => CHANGES[kind].trips)),
  }, glyph(STATUSES[look].glyph), text));
}

/** The matrix is one tab stop; arrow keys move within it. */
function moveInMatrix(event) {
  const step = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
  const from = event.target.closest("td");
  if (!step || !from) return;
  event.preventDefault();
  const rows = event.currentTarget.rows;
  let [row, column] = [from.parentElement.sectionRowIndex, from.cellIndex];
  while (rows[(row += step[0])]?.cells[(column += step[1])]) {
    const target = rows[row].cells[column].querySelector("a.cell");
    if (target) {
      event.target.tabIndex = -1;
      target.tabIndex = 0;
      return target.focus();
    }
  }
}

function legend() {
  const present = new Set(results.map((result) => result.look));
  return html("div.legend", {},
    html("p", {}, "Most budget used, up to ", SHADES.map((edge, shade) =>
      html("span.cell", { "data-look": "pass", "data-shade": shade }, budgetText(edge)))),
    STATUS_ORDER.filter((look) => look !== "pass" && present.has(look)).map((look) =>
      html("p", {}, badge(look), " ", STATUSES[look].meaning)),
    report.baseline && html("p", {},
      html("span.cell", { "data-look": "pass", "data-shade": 0, "data-regressed": true }, "\u00a0"),
      " worse than the baseline"));
}

function matrixPanel() {
  const devices = [...groupBy(results, (result) => result.device)]
    .sort(([a], [b]) => (a === "reference") - (b === "reference"))
    .map(([name, members]) => ({
      name,
      dtypes: [...DTYPES, null].filter((dtype) => members.some((result) => result.dtype === dtype)),
    }));
  const urgency = (members) => members[0].rank < 200 ? Math.floor(members[0].rank / 100) : 2;
  const ops = [...groupBy(ranked, (result) => result.op)]
    .sort(([a, ours], [b, theirs]) => urgency(ours) - urgency(theirs) || (a < b ? -1 : 1));

  const body = html("tbody", { onkeydown: moveInMatrix }, ops.map(([op, members]) => {
    const cells = groupBy(members, (result) => `${result.dtype} ${result.device}`);
    return html("tr", {}, html("th", { scope: "row", title: op }, op),
      devices.map(({ name, dtypes }) => dtypes.map((dtype, i) => {
        const cell = matrixCell(cells.get(`${dtype} ${name}`));
        cell.classList.toggle("first", i === 0);
        return cell;
      })));
  }));
  body.querySelector("a.cell")?.setAttribute("tabindex", 0);
  return html("section.panel.matrix", { id: "matrix" },
    html("h2", {}, "By op, device and dtype"),
    html("div.scroll", {}, html("table", {},
      html("thead", {},
        html("tr", {}, html("td"), devices.map(({ name, dtypes }) =>
          html("th.device.first", { scope: "colgroup", colspan: dtypes.length, title: name },
            html("div", { style: `max-width:${Math.max(90, 64 * dtypes.length)}px` }, name)))),
        html("tr", {}, html("td"), devices.map(({ dtypes }) => dtypes.map((dtype, i) =>
          html(i === 0 ? "th.first" : "th", { scope: "col" }, dtype ?? "refusals"))))),
      body)),
    legend());
}
