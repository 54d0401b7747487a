// The Book tab: the positions on the chosen day, their P&L and its causes, and the shocks.

import { largest, sizes, sum } from "model/numbers";
import { go } from "ui/address";
import { content } from "ui/content";
import { byId, choice, element, showFigures, showTable } from "ui/dom";
import { counted, dollars, fixed, percent, signed, signedDollars, strikeText } from "ui/format";
import { addHistory, bars, series } from "ui/history";
import { chooseMark, chosenMark, markOn, tickers } from "ui/marks";
import { readTable } from "model/packed";
import { colour, draw } from "ui/plots";

const GREEKS = {
  delta: ["Delta", "in dollars of the underlying"],
  gamma: ["Gamma", "delta gained on a 1% rise"],
  vega: ["Vega", "for a vol point"],
  theta: ["Theta", "for a calendar day"],
};
const CAUSES = ["delta", "gamma", "vega", "theta", "unexplained"];
const DOLLAR_AXIS = { tickformat: "$~s", hoverformat: "$,.0f" };

let tables; // read when the tab is first shown
let sticky = "strike";

const rowsOf = (name) => tables[name].filter((row) => row.trade_date === chosenMark?.trade_date);

/** The chosen ticker may have no mark on a day of the book. Another then has. */
function openDay(day) {
  const ticker = [chosenMark.ticker, ...tickers].find((each) => markOn(each, day));
  if (ticker) chooseMark(markOn(ticker, day));
  else go({ day });
}

const panel = (key, title, kind) => ({
  key,
  title,
  traces: (days) => [kind(title, days, (day) => day[key], "blue")].flat(),
  yaxis: DOLLAR_AXIS,
});
const drawHistory = addHistory(
  "book-history",
  [panel("value", "Value", series), panel("pnl", "P&L", bars), panel("delta", "Delta", series)],
  openDay,
);

function showTotals(total) {
  const lacking = (count) => count > 0 && `without ${counted(count, "position")}`;
  const since = [...new Set(rowsOf("positions").map((row) => row.previous_date))].filter(Boolean);
  const period = since.length === 1 ? `since ${since[0]}` : "since the mark before";
  showFigures("book-figures", [
    {
      key: "value",
      label: "Value",
      value: dollars(total.value),
      note: lacking(total.missing) || counted(total.positions, "position"),
    },
    {
      key: "pnl",
      label: "P&L",
      value: signedDollars(total.pnl),
      note: lacking(total.pnl_missing) || (Number.isFinite(total.pnl) ? period : "no day before"),
    },
    ...Object.entries(GREEKS).map(([key, [label, meaning]]) => ({
      key,
      label,
      value: dollars(total[key]),
      note: lacking(total.missing) || meaning,
    })),
  ]);
  const gaps = [
    total.missing > 0 &&
      `The value, Greeks and shocks lack ${counted(total.missing, "position")}: ${total.missing_symbols}.`,
    total.pnl_missing > 0 && `The P&L lacks ${counted(total.pnl_missing, "position")}.`,
  ].filter(Boolean);
  byId("book-missing").textContent = gaps.join(" ");
  byId("book-missing").hidden = !gaps.length;
}

function drawCauses(total) {
  byId("causes-card").hidden = !Number.isFinite(total.pnl);
  if (byId("causes-card").hidden) return;
  const y = [...CAUSES.map((cause) => total[`${cause}_pnl`]), total.pnl];
  const tone = (name) => ({ marker: { color: colour(name, 0.85) } });
  const steps = {
    type: "waterfall",
    x: [...CAUSES, "P&L"],
    y,
    measure: [...CAUSES.map(() => "relative"), "total"],
    text: y.map(signedDollars),
    textposition: "outside",
    textfont: { color: colour("text") },
    cliponaxis: false,
    hoverinfo: "skip",
    increasing: tone("green"),
    decreasing: tone("pink"),
    totals: tone("blue"),
    connector: { line: { color: colour("muted", 0.5), width: 1 } },
  };
  draw(byId("causes"), "The P&L by cause", [steps], {
    xaxis: { showgrid: false },
    yaxis: DOLLAR_AXIS,
    margin: { l: 48, r: 8, t: 22, b: 22 },
  });
}

function showShocks() {
  const cells = rowsOf("scenarios").filter((cell) => cell.sticky === sticky);
  const levels = (name) => [...new Set(cells.map((cell) => cell[name]))].sort((a, b) => a - b);
  const most = largest(sizes(cells.map((cell) => cell.pnl))) || 1;
  function shaded(spot, vol) {
    const { pnl } = cells.find((cell) => cell.spot_shock === spot && cell.vol_shock === vol) ?? {};
    const shade = colour(pnl < 0 ? "pink" : "green", 0.5 * Math.sqrt(Math.abs(pnl) / most));
    return element("div", { style: `background: ${shade}` }, signedDollars(pnl));
  }
  const columns = Object.fromEntries([
    ["spot", (spot) => `${signed(100 * spot, 0)}%`],
    ...levels("vol_shock").map((vol) => [
      `vol ${signed(100 * vol, 0)}`,
      (spot) => shaded(spot, vol),
    ]),
  ]);
  byId("shocks-card").hidden = !cells.length;
  showTable("shocks", columns, levels("spot_shock").reverse());
}

function showPositions(total) {
  const rows = rowsOf("positions");
  const remark = (row) => [row.problem || row.pnl_problem, row.note].filter(Boolean).join("; ");
  const money = (key) => (row) => dollars(row[key]);
  const ofPosition = (cell) => (row) => (row === total ? "" : cell(row));
  const columns = {
    symbol: (row) => (row === total ? "Book" : row.symbol),
    quantity: ofPosition((row) => strikeText(row.lines ? row.quantity : 0)),
    price: ofPosition((row) => fixed(row.price, 2)),
    vol: ofPosition((row) => percent(row.implied_vol, 2)),
    value: money("value"),
    "P&L": (row) => signedDollars(row.pnl),
    ...Object.fromEntries(Object.keys(GREEKS).map((key) => [key, money(key)])),
    unexplained: (row) => signedDollars(row.unexplained_pnl),
    ...(rows.some(remark) && { "": (row) => element("p", { class: "remark" }, remark(row)) }),
  };
  showTable("positions", columns, rows, [total]);
  const unlisted = total.positions - sum(rows.map((row) => row.lines || 0));
  byId("positions-left-out").textContent =
    unlisted > 0
      ? `Left out to keep the page small: ${counted(unlisted, "position")}, all in the totals and in vol.duckdb.`
      : "";
}

byId("shocks-sticky").append(
  choice("sticky", "Smile", { strike: "Sticky strike", delta: "Sticky delta" }, (chosen) => {
    sticky = chosen;
    showShocks();
  }).node,
);

export function showBook() {
  tables ??= Object.fromEntries(
    Object.entries(content.book).map(([name, table]) => [name, readTable(table)]),
  );
  const days = tables.totals;
  const [total] = rowsOf("totals");
  byId("valued").hidden = byId("positions-card").hidden = !total;
  byId("not-valued").hidden = Boolean(total);
  byId("not-valued").textContent =
    `The book has no value on the chosen day. Its days run from ${days[0].trade_date} to ${days.at(-1).trade_date}.`;
  if (total) for (const show of [showTotals, drawCauses, showShocks, showPositions]) show(total);
  drawHistory(days, (chosenMark ?? days.at(-1)).trade_date);
}
