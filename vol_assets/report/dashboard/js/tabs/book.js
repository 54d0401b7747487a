// The Book tab: the positions on the chosen day, their P&L and its causes, and their history.

import { sum } from "model/numbers";
import { readTable } from "model/packed";
import { exotics, showExotics } from "tabs/exotics";
import { showRisk } from "tabs/risk";
import { go } from "ui/address";
import { content } from "ui/content";
import { byId, element, showFigures, showTable } from "ui/dom";
import { counted, dollars, fixed, percent, signedDollars, strikeText } from "ui/format";
import { addHistory, bars, series } from "ui/history";
import { colour, draw } from "ui/plots";

const GREEKS = {
  delta: ["Delta", "in dollars of the underlying"],
  gamma: ["Gamma", "delta gained on a 1% rise"],
  vega: ["Vega", "for a vol point"],
  theta: ["Theta", "for a calendar day"],
};
const CAUSES = {
  delta_pnl: "delta",
  gamma_pnl: "gamma",
  vega_pnl: "vega",
  theta_pnl: "theta",
  trade_pnl: "trades",
  dividend_pnl: "dividends",
  unexplained_pnl: "unexplained",
};
const DOLLAR_AXIS = { tickformat: "$~s", hoverformat: "$,.0f" };

const tables = {}; // each is read when it is first needed
const table = (name) => (tables[name] ??= readTable(content.book[name]));

let allDays;
/** The listed book's totals, and a bare date for each day that has only exotics. */
export function bookDays() {
  if (allDays) return allDays;
  const dates = exotics().map(({ trade_date }) => ({ trade_date }));
  const rows = [...dates, ...(content.book ? table("totals") : [])];
  const byDate = new Map(rows.map((row) => [row.trade_date, row]));
  return (allDays = [...byDate.keys()].sort().map((day) => byDate.get(day)));
}

const panel = (key, title, kind) => ({
  key,
  title,
  traces: (days) => [kind(title, days, (day) => day[key], "blue")].flat(),
  yaxis: DOLLAR_AXIS,
});
const drawHistory = addHistory(
  "book-history",
  [
    panel("value", "Value", series),
    panel("pnl", "P&L", bars),
    panel("total_pnl", "Total P&L", series),
    ...["delta", "gamma", "vega"].map((key) => panel(key, GREEKS[key][0], series)),
  ],
  (day) => go({ day }),
);

/** The P&L of a position that was opened on the day runs from its fill. */
const runsFrom = (row) => (row.previous_date === row.trade_date ? "the fill" : row.previous_date);

function period(total, rows) {
  if (!Number.isFinite(total.pnl)) return total.pnl_missing ? "" : "no day before";
  const earning = rows.filter((row) => Number.isFinite(row.pnl));
  const days = [...new Set(earning.map((row) => row.previous_date))].sort();
  const earlier = days.filter((day) => day < total.trade_date);
  if (earlier.length > 1) return `since ${earlier[0]} to ${earlier.at(-1)}, by position`;
  return `since ${earlier[0] ?? (days.length ? "the day's fills" : "the mark before")}`;
}

function showTotals(total, rows) {
  const lacking = (count) => count > 0 && `without ${counted(count, "position")}`;
  const figure = (key, label, format, ...notes) => ({
    key,
    label,
    value: format(total[key]),
    note: notes.filter(Boolean).join(", "),
  });
  const soFar = table("totals").filter((day) => day.trade_date <= total.trade_date);
  const gaps = soFar.filter((day) => day.pnl_missing > 0).length;
  const sumNote = gaps ? `with positions lacking on ${counted(gaps, "day")}` : "of all days so far";
  const held = lacking(total.missing) || counted(total.positions, "position");
  showFigures("book-figures", [
    figure("value", "Value", dollars, held),
    figure("pnl", "P&L", signedDollars, period(total, rows), lacking(total.pnl_missing)),
    figure("total_pnl", "Total P&L", signedDollars, sumNote),
    figure(
      "cash",
      "Cash",
      dollars,
      "received less paid",
      total.cash_flow && `${signedDollars(total.cash_flow)} on the day`,
    ),
    ...Object.entries(GREEKS).map(([key, [label, meaning]]) =>
      figure(key, label, dollars, meaning, lacking(total.missing)),
    ),
  ]);
}

/** A notice that lists the rows that have a `cause`, with those of the same cause on one line. */
function showLacking(id, count, summary, rows, cause) {
  const lacking = rows.filter((row) => row[cause]);
  const lines = [...new Set(lacking.map((row) => row[cause]))].map((why) => {
    const symbols = lacking.filter((row) => row[cause] === why).map((row) => row.symbol);
    return element("li", {}, element("b", {}, symbols.join(", ")), `: ${why}`);
  });
  byId(id).replaceChildren(summary, element("ul", {}, ...lines));
  byId(id).hidden = !count;
}

function showGaps({ missing, missing_symbols: symbols, pnl_missing: unearned }, rows) {
  const value = `The value, Greeks, shocks and VaR lack ${counted(missing, "position")}: ${symbols}.`;
  showLacking("book-missing", missing, value, rows, "problem");
  const pnl = `The P&L lacks ${counted(unearned, "position")}.`;
  showLacking("pnl-missing", unearned, pnl, rows, "pnl_problem");
}

function drawCauses(total) {
  byId("causes-card").hidden = !Number.isFinite(total.pnl);
  if (byId("causes-card").hidden) return;
  const x = [...Object.keys(CAUSES), "pnl"].map((key) => total[key] || 0);
  const labels = [...Object.values(CAUSES), "P&L"];
  const tone = (name) => ({ marker: { color: colour(name, 0.85) } });
  const steps = {
    type: "waterfall",
    orientation: "h",
    x,
    y: labels,
    measure: [...Object.keys(CAUSES).map(() => "relative"), "total"],
    hoverinfo: "skip",
    increasing: tone("green"),
    decreasing: tone("pink"),
    totals: tone("blue"),
    connector: { line: { color: colour("muted", 0.5), width: 1 } },
  };
  // The amounts stand in a column of their own, where no bar or edge can cut them.
  const place = { xref: "paper", x: 1, xanchor: "right", xshift: 92, showarrow: false };
  const font = { color: colour("text"), size: 12.5 };
  draw(byId("causes"), "The P&L by cause", [steps], {
    xaxis: { ...DOLLAR_AXIS, zeroline: true, nticks: 5, tickangle: 0 },
    yaxis: { showgrid: false, autorange: "reversed" },
    annotations: labels.map((y, i) => ({ ...place, y, text: signedDollars(x[i]), font })),
    margin: { l: 76, r: 92, t: 8, b: 22 },
  });
}

function remark(row) {
  const notes = [row.problem || row.pnl_problem, row.note, row.pnl_note].filter(Boolean);
  return [...new Set(notes)].join("; ") || (row.lines ? "" : "closed");
}

function showPositions(total, rows) {
  const money = (key) => (row) => dollars(row[key]);
  const ofPosition = (cell) => (row) => (row === total ? "" : cell(row));
  const columns = {
    symbol: (row) => (row === total ? "Book" : row.symbol),
    value: money("value"),
    "P&L": (row) => signedDollars(row.pnl),
    since: ofPosition((row) => (Number.isFinite(row.pnl) ? runsFrom(row) : "–")),
    quantity: ofPosition((row) => strikeText(row.lines ? row.quantity : 0)),
    price: ofPosition((row) => fixed(row.price, 2)),
    vol: ofPosition((row) => percent(row.implied_vol, 2)),
    ...Object.fromEntries(Object.keys(GREEKS).map((key) => [key, money(key)])),
    unexplained: (row) => signedDollars(row.unexplained_pnl),
    ...(rows.some(remark) && {
      "": ofPosition((row) => element("p", { class: "remark" }, remark(row))),
    }),
  };
  showTable("positions", columns, rows, [total]);
  const unlisted = total.positions - sum(rows.map((row) => row.lines || 0));
  byId("positions-left-out").textContent =
    unlisted > 0
      ? `Left out to keep the page small: ${counted(unlisted, "position")}, all in the totals and in vol.duckdb.`
      : "";
}

/** `total` is the chosen day's row of `bookDays`. */
export function showBook(total) {
  const isListed = "positions" in total;
  byId("book").classList.toggle("only-exotics", !isListed);
  showExotics(total.trade_date);
  if (!isListed) return;
  const rowsOf = (name) => table(name).filter((row) => row.trade_date === total.trade_date);
  const positions = rowsOf("positions");
  for (const show of [showTotals, showGaps, drawCauses, showPositions]) show(total, positions);
  showRisk(total, rowsOf, table("breaches"));
  drawHistory(table("totals"), total.trade_date);
}
