// The Book tab's risk: shocks to the spot and the surface, vega by tenor, and the VaR.

import { largest, sizes, sum } from "model/numbers";
import { byId, choice, element, showTable } from "ui/dom";
import * as format from "ui/format";
import { colour } from "ui/plots";

const TENORS = ["0-1m", "1-3m", "3-6m", "6-12m", "1y+"];

let sticky = "strike";
let scenarios; // of the chosen day

const distinct = (rows, name) => [...new Set(rows.map((row) => row[name]))];
const levels = (rows, name) => distinct(rows, name).sort((a, b) => a - b);
const points = (size) => format.signed(100 * size, 0);

/**
 * Fill a table with amounts, each shaded by its size. `rows` and `columns` are from a heading to a
 * test, and a cell adds up the `key` of the `cells` that pass both. A phone shows the short form.
 */
function showGrid(id, corner, rows, columns, cells, key) {
  const passing = (row, column) => cells.filter(rows[row]).filter(columns[column]);
  const amount = (row, column) => sum(passing(row, column).map((cell) => cell[key]));
  const amounts = Object.keys(rows).flatMap((row) =>
    Object.keys(columns).map((column) => amount(row, column)),
  );
  const most = largest(sizes(amounts)) || 1;
  const shaded = (column) => (row) => {
    const x = amount(row, column);
    const shade = colour(x < 0 ? "pink" : "green", 0.5 * Math.sqrt(Math.abs(x) / most));
    const attributes = { style: `background: ${shade}`, "data-short": format.shortDollars(x) };
    return element("div", attributes, element("span", {}, format.signedDollars(x)));
  };
  const headed = Object.keys(columns).map((column) => [column, shaded(column)]);
  showTable(id, { [corner]: (row) => row, ...Object.fromEntries(headed) }, Object.keys(rows));
  byId(`${id}-card`).hidden = !cells.length;
}

/** A row or column for each of some values of the cells' field `name`. */
const by = (name, values, heading = String) =>
  Object.fromEntries(values.map((value) => [heading(value), (cell) => cell[name] === value]));

function showSpotShocks() {
  const cells = scenarios.filter((cell) => cell.sticky === sticky);
  const spots = by("spot_shock", levels(cells, "spot_shock").reverse(), (x) => `${points(x)}%`);
  const vols = by("vol_shock", levels(cells, "vol_shock"), (x) => `vol ${points(x)}`);
  showGrid("shocks", "spot", spots, vols, cells, "pnl");
}

function showSurfaceShocks(cells) {
  const columns = by("size", levels(cells, "size"), (x) => `${points(x)} points`);
  showGrid("surface-shocks", "shock", by("shock", ["skew", "term"]), columns, cells, "pnl");
}

function showVega(total, cells) {
  // The page's budget may have cut a day's rows short, and they would then not add up.
  const isWhole = Math.abs(sum(cells.map((cell) => cell.vega)) - total.vega) < 0.01 * cells.length;
  const tickers = distinct(cells, "ticker");
  const rows = { ...(tickers.length > 1 && { Book: () => true }), ...by("ticker", tickers) };
  showGrid("vega", "ticker", rows, by("tenor", TENORS), isWhole ? cells : [], "vega");
}

function showValueAtRisk(risks, breaches) {
  byId("risk-card").hidden = !risks.length;
  if (!risks.length) return;
  const tested = ({ level }) => breaches.find((row) => row.level === level) ?? {};
  const name = ({ level }) => format.percent(level, 0);
  const rows = {
    "Value at risk": (risk) => format.dollars(risk.value_at_risk),
    "Expected shortfall": (risk) => format.dollars(risk.expected_shortfall),
    "Days tested": (risk) => format.whole(tested(risk).days ?? 0),
    Breaches: (risk) => format.whole(tested(risk).breaches),
    "Breaches expected": (risk) => format.fixed(tested(risk).expected, 1),
  };
  const columns = risks.map((risk) => [name(risk), (row) => rows[row](risk)]);
  showTable("risk", { level: (row) => row, ...Object.fromEntries(columns) }, Object.keys(rows));
  const [{ until, days }] = risks;
  byId("risk-basis").textContent =
    `loss by ${until}, from the moves of ${format.counted(days, "day")}`;
  byId("risk-problems").replaceChildren(
    ...risks
      .filter((risk) => risk.problem)
      .map((risk) => element("p", { class: "remark" }, `No ${name(risk)} VaR: ${risk.problem}.`)),
  );
}

byId("shocks-sticky").append(
  choice("sticky", "Smile", { strike: "Sticky strike", delta: "Sticky delta" }, (chosen) => {
    sticky = chosen;
    showSpotShocks();
  }).node,
);

/** `rowsOf` gives the chosen day's rows of one of the book's tables. */
export function showRisk(total, rowsOf, breaches) {
  scenarios = rowsOf("scenarios");
  showSpotShocks();
  showSurfaceShocks(rowsOf("shocks"));
  showVega(total, rowsOf("vega"));
  showValueAtRisk(rowsOf("risk"), breaches);
}
