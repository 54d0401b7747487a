// The Names tab: every ticker's latest day, in one table that is searched and sorted.

import { readTable } from "model/packed";
import { go } from "ui/address";
import { content } from "ui/content";
import { byId, choice, element, showTable } from "ui/dom";
import { counted, fixed, percent, signed, whole } from "ui/format";
import { tickers } from "ui/marks";

const ROWS_AT_A_TIME = 100;
const held = new Set(tickers.map(({ name }) => name));

const points = (x) => signed(100 * x, 1);
const asText = (text) => text;

/** Each column's heading and format, by its key in a row. */
const COLUMNS = {
  ticker: ["Ticker", (name) => (held.has(name) ? link(name) : name)],
  vol: ["30-day vol", percent],
  vol_change: ["Vol change", points],
  skew: ["Skew", percent],
  skew_change: ["Skew change", points],
  forward: ["Forward", (x) => fixed(x, 2)],
  n_live: ["Quotes", whole],
  trade_date: ["Day", asText],
  previous_date: ["Change since", asText],
  note: ["Note", asText],
};
const GROUPS = {
  all: ["All", () => true],
  whole: ["Whole chains", (row) => !row.note],
  held: ["In this page", (row) => held.has(row.ticker)],
};

let rows, latestDay; // read when the tab is first opened
const view = { group: "all", key: undefined, descending: true, length: ROWS_AT_A_TIME };

function link(ticker) {
  const button = element("button", { class: "link" }, ticker);
  button.addEventListener("click", () => {
    go({ tab: "market", ticker, day: null });
    scrollTo(0, 0);
  });
  return button;
}

function change(changes) {
  Object.assign(view, { length: ROWS_AT_A_TIME }, changes);
  showNames();
  if (!changes.length) byId("names-table").parentElement.scrollTop = 0;
}

/** Blanks come last in either direction, and just before them the figures of earlier days. */
function sorted(list, { key, descending }) {
  if (!key) return list;
  const isFigure = typeof rows[0][key] === "number";
  const isBlank = (row) => row[key] === "" || Number.isNaN(row[key]);
  const tier = (row) => (isBlank(row) ? 2 : Number(isFigure && row.trade_date < latestDay));
  const order = (a, b) => (a[key] > b[key]) - (a[key] < b[key]);
  return list.sort((a, b) => tier(a) - tier(b) || (descending ? order(b, a) : order(a, b)));
}

/** Turn a heading into the button that sorts by it. A second click reverses the order. */
function addSorter(cell, key) {
  const button = element("button", { id: `names-by-${key}` }, cell.textContent);
  button.addEventListener("click", () => {
    change({ key, descending: key === view.key ? !view.descending : key !== "ticker" });
    byId(button.id).focus({ preventScroll: true }); // the table is new
  });
  cell.replaceChildren(button);
  if (key === view.key)
    cell.setAttribute("aria-sort", view.descending ? "descending" : "ascending");
}

function summary() {
  const notes = Object.entries(Object.groupBy(rows, (row) => row.note))
    .filter(([note]) => note)
    .map(([note, own]) => `${note}: ${whole(own.length)}`);
  const share = `${whole(held.size)} of the ${whole(content.stored_tickers)} that have a mark`;
  const holds =
    held.size < content.stored_tickers
      ? `${share}: ${content.book ? "the book's, then " : ""}the most liquid`
      : "each that has a mark";
  const of = notes.length ? ` (${notes.join(", ")})` : "";
  return `${counted(rows.length, "name")}${of}. This page holds the history of ${holds}. Their names are links.`;
}

export function showNames() {
  if (!rows) {
    rows = readTable(content.names);
    latestDay = rows.reduce((day, row) => (row.trade_date > day ? row.trade_date : day), "");
    byId("names-summary").textContent = summary();
  }
  const sought = byId("names-search").value.trim().toUpperCase();
  const isInGroup = GROUPS[view.group][1];
  const found = rows.filter((row) => row.ticker.toUpperCase().startsWith(sought) && isInGroup(row));
  const shown = sorted(found, view).slice(0, view.length);
  const columns = Object.entries(COLUMNS).map(([key, [heading, format]]) => [
    heading,
    (row) => format(row[key]),
  ]);
  showTable("names-table", Object.fromEntries(columns), shown);
  const headings = byId("names-table").querySelectorAll("th");
  Object.keys(COLUMNS).forEach((key, i) => addSorter(headings[i], key));
  byId("names-count").textContent = `${whole(shown.length)} of ${counted(found.length, "name")}`;
  byId("names-more").hidden = shown.length === found.length;
}

const labels = Object.fromEntries(Object.entries(GROUPS).map(([key, [label]]) => [key, label]));
byId("names-group").append(choice("group", "Names", labels, (group) => change({ group })).node);
byId("names-search").addEventListener("input", () => change({}));
byId("names-more").addEventListener("click", () =>
  change({ length: view.length + ROWS_AT_A_TIME }),
);
