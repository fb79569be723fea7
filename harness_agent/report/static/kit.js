// What every page is built from. Strings only ever become text nodes, so users' text stays text.
"use strict";

const DATA = JSON.parse(document.getElementById("data").textContent);
const MAIN = document.querySelector("main");
const PAGE_SIZE = 100;

/** An element. `h("a.big", {href, onclick, style: {left: "5%"}}, "text", child, [more])`; `svg:` starts an SVG tag. */
function h(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = tag.startsWith("svg:")
    ? document.createElementNS("http://www.w3.org/2000/svg", tag.slice(4))
    : document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(node.style, value);
    else if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) node.classList.add(...classes);
  return fill(node, children);
}

/** Replace an element's children. Lists are flattened, and null and false are left out. */
function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

/** The URL of a file, from its path relative to the page. Names may hold #, % and ?. */
const fileUrl = (path) => "./" + path.split("/").map(encodeURIComponent).join("/");
const figure = (value, decimals = 2) => (value == null ? "–" : value.toFixed(decimals));
const percent = (share) => `${100 * share}%`;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** The style of a heat map's cell: one hue from pale to dark, which survives colour blindness and grey print. */
function heat(value, [low, high] = [0, 1]) {
  if (value == null) return {};
  const share = Math.min(1, Math.max(0, (value - low) / (high - low || 1)));
  const background = `oklch(${0.98 - 0.57 * share} ${0.012 + 0.11 * share} ${225 + 30 * share})`;
  return { background, color: share > 0.67 ? "#fff" : "#111a24" };
}

/** Add `items` to `parent` a page at a time. Gives the button that adds the next page. */
function paged(parent, items, render, size = PAGE_SIZE) {
  let shown = 0;
  const more = h("button.more", { onclick: extend });
  function extend() {
    parent.append(...items.slice(shown, (shown += size)).map(render));
    more.hidden = shown >= items.length;
    more.textContent = `Show more (${(items.length - shown).toLocaleString("en")} left)`;
  }
  extend();
  return more;
}

const collate = new Intl.Collator("en", { numeric: true }).compare;

/**
 * A sortable table. A column has a `title` and a `value(row)` to sort by, and may have `show(row)` for its content,
 * `style(row)`, a `hint`, a `kind` (the class of its cells: "number", "heat") and `ascending` for the first click.
 */
function table(columns, rows) {
  const body = h("tbody");
  const foot = h("div");
  const cell = (column, row) =>
    h("td", { class: column.kind, style: column.style?.(row) ?? {} }, (column.show ?? column.value)(row));
  const draw = (order) =>
    fill(
      foot,
      paged(fill(body), order, (row) =>
        h(
          "tr",
          columns.map((c) => cell(c, row)),
        ),
      ),
    );

  function sort(column, head) {
    const now = head.getAttribute("aria-sort");
    const ascending = now ? now === "descending" : (column.ascending ?? !column.kind);
    heads.forEach((other) => other.removeAttribute("aria-sort"));
    head.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    const compare = (a, b) => (typeof a === "number" && typeof b === "number" ? a - b : collate(a, b));
    const keyed = rows.map((row) => [column.value(row), row]);
    // Rows without a value go last in either direction.
    keyed.sort(([a], [b]) => (a == null || b == null ? (a == null) - (b == null) : compare(a, b) * (ascending || -1)));
    draw(keyed.map(([, row]) => row));
  }

  const heads = columns.map((column, at) =>
    h(
      "th",
      { scope: "col", class: column.kind, title: column.hint },
      h("button", { onclick: () => sort(column, heads[at]) }, column.title),
    ),
  );
  draw(rows);
  return h("div", h("div.scroll", h("table", h("thead", h("tr", heads)), body)), foot);
}
