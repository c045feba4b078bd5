// Small pieces of every view. Text only ever becomes text nodes and attribute values.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) {
      element.addEventListener(name.slice(2), value);
    } else if (value !== false && value != null) {
      element.setAttribute(name, value);
    }
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** `selector` is a tag with any classes: "td.number". */
function html(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = fill(document.createElement(tag), attributes, children);
  element.classList.add(...classes);
  return element;
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** The view's state is the URL's fragment, so any view can be linked to. */
const state = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const link = (keys) =>
  "#" + new URLSearchParams(Object.entries(keys).filter(([, value]) => value));
const NO_CASE = { case: null, on: null, in: null };
const linkTo = (result) =>
  link({ ...state(), case: result.case, on: result.device, in: result.dtype });

const whole = (count) => count.toLocaleString("en-US");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const indexText = (index) => `[${index.join(", ")}]`;

function figure(value, digits = 3) {
  if (typeof value !== "number") return value ?? "–";
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 1e6)) {
    return Number(value.toPrecision(digits)).toExponential();
  }
  return String(Number(value.toPrecision(digits)));
}

function budgetText(used) {
  if (!Number.isFinite(used)) return "∞";
  if (used > 1) return `${used >= 100 && used < 1e6 ? whole(Math.round(used)) : figure(used)}×`;
  return used > 0 && used < 0.01 ? "<1%" : `${Math.round(100 * used)}%`;
}

function budgetBar(used) {
  const share = used <= 1 ? used : 1;
  return html("span.budget", { "data-over": !(used <= 1) },
    html("span.track", {}, html("span", { style: `width:${100 * share}%` })), budgetText(used));
}

const wordOf = (look) => STATUSES[look].word ?? look;
const glyph = (text) => html("span.glyph", { "aria-hidden": true }, text);

function badge(look) {
  return html("span.badge", { "data-look": look, title: STATUSES[look].meaning },
    glyph(STATUSES[look].glyph), wordOf(look));
}

function changeBadge(kind, count) {
  const { glyph: sign, word, trips } = CHANGES[kind];
  return html("span.badge", { "data-look": trips ? "regression" : "pass" },
    glyph(sign), count ? `${whole(count)} ${word}` : word);
}

function table(headings, rows) {
  return html("div.scroll", {}, html("table.list", {},
    html("thead", {}, html("tr", {}, headings.map((text) => html("th", { scope: "col" }, text)))),
    html("tbody", {}, rows)));
}

/** A table that draws `step` rows at a time. */
function longTable(headings, items, rowOf, step) {
  const view = table(headings, []);
  const body = view.querySelector("tbody");
  const more = html("button.more", {
    onclick: () => {
      const first = body.rows.length;
      grow();
      body.rows[first].querySelector("a")?.focus();
    },
  });
  function grow() {
    const shown = body.rows.length;
    body.append(...items.slice(shown, shown + Math.max(step, shown && 100)).map(rowOf));
    more.textContent = `Show more (${whole(items.length - body.rows.length)} left)`;
    more.hidden = body.rows.length === items.length;
  }
  grow();
  return html("div", {}, view, more);
}

function facts(pairs) {
  return html("dl", {}, pairs.filter(([, value]) => value).map(([name, value]) =>
    [html("dt", {}, name), html("dd", {}, value)]));
}

function copyable(command) {
  const text = html("code", {}, command);
  const button = html("button", {
    "aria-live": "polite",
    onclick: async () => {
      try {
        await navigator.clipboard.writeText(command);
        button.textContent = "Copied";
      } catch { // Browsers keep the clipboard from pages served over plain HTTP.
        getSelection().selectAllChildren(text);
        button.textContent = "Selected";
      }
    },
  }, "Copy");
  return html("div.command", {}, text, button);
}
