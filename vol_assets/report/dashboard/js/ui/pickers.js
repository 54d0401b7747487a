// The bar that chooses a ticker and day. On the Book tab it has the book's days, and no ticker.

import { go, readAddress } from "ui/address";
import { content } from "ui/content";
import { byId } from "ui/dom";
import { whole } from "ui/format";
import { chosenMark, tickerLabel, tickers } from "ui/marks";

let listed; // the marks, or the book's totals, whose days are in the list

/** `chosen` is one of `rows`. Where it is not what the address asks for, a notice says so. */
export function showPickers(rows, chosen, address) {
  if (listed !== rows) {
    const label = (row) => row.trade_date + (row.ticker && !row.detail ? " (no quotes)" : "");
    byId("day").replaceChildren(...rows.map((row, i) => new Option(label(row), i)).reverse());
    listed = rows;
  }
  const { ticker, trade_date: day } = chosen;
  byId("ticker").parentElement.hidden = !ticker;
  byId("other-names").hidden = !ticker || tickers.length === content.stored_tickers;
  byId("ticker").value = tickers.indexOf(ticker);
  byId("day").value = rows.indexOf(chosen);
  // A disabled button would drop the keyboard's focus.
  byId("earlier").setAttribute("aria-disabled", chosen === rows[0]);
  byId("later").setAttribute("aria-disabled", chosen === rows.at(-1));
  document.title = `${ticker?.name ?? "Book"} ${day} · vol_assets`;

  const name = ticker?.name ?? "the book";
  const asked = `${(ticker && address.ticker) ?? name} on ${address.day ?? day}`;
  const shown = `${name} on ${day}`;
  byId("not-held").hidden = asked === shown;
  byId("not-held").textContent = `This page holds no mark of ${asked}, and shows ${shown}.`;
}

function stepDay(steps) {
  const row = listed[Number(byId("day").value) + steps];
  if (row) go({ ...(row.ticker && { ticker: row.ticker.name }), day: row.trade_date });
}

/** The day stays in the address even where the ticker has no mark on it, for the next ticker. */
function chooseTicker({ name }) {
  go({ ticker: name, day: readAddress().day ?? chosenMark.trade_date });
}

byId("ticker").append(...tickers.map((ticker, i) => new Option(tickerLabel(ticker), i)));
byId("ticker").addEventListener("change", ({ target }) => chooseTicker(tickers[target.value]));
byId("day").addEventListener("change", () => stepDay(0));
byId("earlier").addEventListener("click", () => stepDay(-1));
byId("later").addEventListener("click", () => stepDay(1));
byId("other-names").textContent =
  `This page holds ${whole(tickers.length)} of ${whole(content.stored_tickers)} marked tickers`;
byId("other-names").addEventListener("click", () => go({ tab: "names" }));
