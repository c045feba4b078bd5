// A tensor's histogram and heat maps.

const EDGES = report.histogram_edges;
const edgeText = (edge) => (edge >= 1000 ? `${edge / 1000}k×` : edge > 1 ? `${edge}×` : `${figure(100 * edge)}%`);
const isOver = (bin) => bin > 0 && EDGES[bin - 1] >= 1;

function binText(bin) {
  if (bin === 0) return "none of the budget";
  return bin === EDGES.length ? `over ${edgeText(EDGES[bin - 1])} of the budget`
    : `${edgeText(EDGES[bin - 1])} to ${edgeText(EDGES[bin])} of the budget`;
}

/** Heights are logarithmic, so that one bad element shows beside a million good ones. */
function bars(counts, width, height, top) {
  const tallest = Math.log1p(Math.max(1, ...counts));
  return counts.map((count, bin) => {
    const size = count ? Math.max(2, (height * Math.log1p(count)) / tallest) : 0;
    return { x: bin * width + 1, y: top + height - size, width: width - 2, height: size,
      class: isOver(bin) ? "over" : "within" };
  });
}

const BUDGET_EDGE = EDGES.indexOf(1) + 1;

function sparkline(counts) {
  return svg("svg", { class: "chart", width: 8 * counts.length, height: 22, "aria-hidden": true },
    bars(counts, 8, 20, 1).map((bar) => svg("rect", bar)),
    svg("path", { class: "axis", d: `M0 21.5h${8 * counts.length}` }),
    svg("path", { class: "limit", d: `M${8 * BUDGET_EDGE} 0v22` }));
}

function histogram(counts) {
  const [step, top, height] = [33, 30, 130];
  const width = step * counts.length;
  const spoken = counts.flatMap((count, bin) => (count ? `${counted(count, "element")}: ${binText(bin)}` : []));
  const compact = new Intl.NumberFormat("en-US", { notation: "compact" });
  return html("figure.histogram", {}, html("figcaption", {}, "Elements by budget used (log scale)"),
    svg("svg", { class: "chart", viewBox: `0 0 ${width} ${top + height + 18}`, width, role: "img", "aria-label": spoken.join("; ") },
      bars(counts, step, height, top).map((bar, bin) => counts[bin] > 0 && [
        svg("rect", bar, svg("title", {}, `${counted(counts[bin], "element")}: ${binText(bin)}`)),
        svg("text", { x: (bin + 0.5) * step, y: bar.y - 4 }, compact.format(counts[bin])),
      ]),
      svg("path", { class: "axis", d: `M0 ${top + height + 0.5}h${width}` }),
      svg("path", { class: "limit", d: `M${step * BUDGET_EDGE} 0v${top + height + 4}` }),
      svg("text", { x: step * BUDGET_EDGE - 6, y: 10, class: "end" }, "within budget"),
      svg("text", { x: step * BUDGET_EDGE + 6, y: 10, class: "start" }, "over"),
      EDGES.map((edge, i) => svg("text", { x: (i + 1) * step, y: top + height + 15 }, edgeText(edge)))));
}

/** The indices of an axis that a map's cell covers. */
function covered(cell, step, size) {
  const [first, last] = [cell * step, Math.min((cell + 1) * step, size ?? Infinity) - 1];
  return last > first ? `${first}–${last}` : `${first}`;
}

function heatMap(map, shape) {
  const flat = map.row_axis < 0;
  const side = Math.max(7, Math.min(26, Math.floor(224 / Math.max(map.rows, map.columns))));
  const [left, top] = [flat ? 8 : 58, 32];
  const [width, height] = [side * map.columns, flat ? 24 : side * map.rows];
  const rowText = (row) => covered(row, map.row_step, shape[map.row_axis]);
  const columnText = (column) => covered(column, map.column_step, shape[map.column_axis]);
  const place = (row, column) =>
    `${flat ? "" : `axis ${map.row_axis} at ${rowText(row)}, `}axis ${map.column_axis} at ${columnText(column)}`;

  const cells = map.failing.map((share, i) => {
    const [row, column] = [Math.floor(i / map.columns), i % map.columns];
    return svg("rect", {
      x: left + column * side, y: top + row * side, width: side - 1, height: (flat ? height : side) - 1,
      class: share > 0 ? "over" : "clean", "fill-opacity": share > 0 && 0.45 + 0.55 * share,
    }, svg("title", {}, `${place(row, column)}: ${figure(100 * share)}% fail`));
  });
  const bad = map.failing.filter((share) => share > 0).length;
  const ends = (count) => [...new Set([0, count - 1])];
  const endText = (cell, step, size) => (cell === 0 ? 0 : (size ?? (cell + 1) * step) - 1);
  return svg("svg", {
    class: "chart heat", width: left + Math.max(width, 44) + 18, height: top + height + 4, role: "img",
    "aria-label": `Failures lie in ${bad} of ${counted(cells.length, "cell")} over ` +
      (flat ? `axis ${map.column_axis}` : `axes ${map.row_axis} and ${map.column_axis}`),
  },
  cells,
  svg("text", { x: left, y: 11, class: "start" }, `axis ${map.column_axis} →`),
  ends(map.columns).map((column) => svg("text", { x: left + (column + 0.5) * side, y: top - 5 },
    endText(column, map.column_step, shape[map.column_axis]))),
  !flat && svg("text", { x: left - 6, y: top - 5, class: "end" }, `axis ${map.row_axis} ↓`),
  !flat && ends(map.rows).map((row) => svg("text", { x: left - 6, y: top + (row + 0.5) * side + 3, class: "end" },
    endText(row, map.row_step, shape[map.row_axis]))));
}

function heatMaps(tensor) {
  return html("figure.heat-maps", {},
    html("figcaption", {}, "Where the failing elements lie"),
    html("div.figures", {}, tensor.heat_maps.map((map) => heatMap(map, tensor.shape))));
}
