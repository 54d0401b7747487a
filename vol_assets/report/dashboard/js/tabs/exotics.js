// The Book tab's table of exotics.

import { sum } from "model/numbers";
import { readTable } from "model/packed";
import { content } from "ui/content";
import { byId, element, showTable } from "ui/dom";
import { counted, dollars, fixed, signedDollars, strikeText } from "ui/format";

let allRows;
export const exotics = () => (allRows ??= readTable(content.exotics));

const price = (x) => fixed(x, Math.abs(x) < 10 ? 4 : 2);
const remark = (row) => row.problem || row.note;

export function showExotics(day) {
  const rows = exotics().filter((row) => row.trade_date === day);
  byId("exotics-card").hidden = !rows.length;
  const total = { name: "Exotics" };
  const known = (key) => rows.map((row) => row[key]).filter(Number.isFinite);
  const summed =
    (key, format = dollars) =>
    (row) =>
      format(row === total && known(key).length ? sum(known(key)) : row[key]);
  const ofProduct = (cell) => (row) => (row === total ? "" : cell(row));
  const columns = {
    name: (row) => row.name,
    value: summed("value"),
    "P&L": summed("pnl", signedDollars),
    ticker: ofProduct((row) => row.ticker),
    kind: ofProduct((row) => row.kind.replace("_", " ")),
    quantity: ofProduct((row) => strikeText(row.quantity)),
    price: ofProduct((row) => price(row.price)),
    low: ofProduct((row) => price(row.price_low)),
    high: ofProduct((row) => price(row.price_high)),
    ...Object.fromEntries(["delta", "gamma", "vega", "theta"].map((key) => [key, summed(key)])),
    ...(known("cash_flow").some(Boolean) && { cash: summed("cash_flow", signedDollars) }),
  };
  showTable("exotics", columns, rows, [total]);
  const lines = rows.filter(remark).map((row) => [element("b", {}, row.name), `: ${remark(row)}`]);
  for (const [key, label] of Object.entries({ value: "value", pnl: "P&L" })) {
    const lacking = rows.length - known(key).length;
    if (lacking && lacking < rows.length)
      lines.push([`The total ${label} lacks ${counted(lacking, "product")}.`]);
  }
  byId("exotics-notes").replaceChildren(
    ...lines.map((line) => element("p", { class: "remark" }, ...line)),
  );
}
