// The bar that chooses a ticker and day, for every tab that shows a mark.

import { byId } from "ui/dom";
import { chooseMark, chosenMark, markOn, tickerLabel, tickers } from "ui/marks";

let listed; // the ticker whose days are in the list

export function showPickers({ ticker, index, trade_date: day }, address) {
  if (listed !== ticker) {
    const label = (mark) => mark.trade_date + (mark.detail ? "" : " (no quotes)");
    const options = ticker.marks.map((mark) => new Option(label(mark), mark.index));
    byId("day").replaceChildren(...options.reverse());
    listed = ticker;
  }
  byId("ticker").value = tickers.indexOf(ticker);
  byId("day").value = index;
  // A disabled button would drop the keyboard's focus.
  byId("earlier").setAttribute("aria-disabled", index === 0);
  byId("later").setAttribute("aria-disabled", index === ticker.marks.length - 1);
  document.title = `${ticker.name} ${day} · vol_assets`;

  const asked = `${address.ticker ?? ticker.name} on ${address.day ?? day}`;
  const shown = `${ticker.name} on ${day}`;
  byId("not-held").hidden = asked === shown;
  byId("not-held").textContent = `This page holds no mark of ${asked}, and shows ${shown}.`;
}

function chooseDay(index) {
  const mark = chosenMark.ticker.marks[index];
  if (mark) chooseMark(mark);
}

/** A reader of the latest day gets the new ticker's latest. Any other keeps the day if possible. */
function chooseTicker(ticker) {
  const isLatest = chosenMark === chosenMark.ticker.marks.at(-1);
  chooseMark((!isLatest && markOn(ticker, chosenMark.trade_date)) || ticker.marks.at(-1));
}

byId("ticker").append(...tickers.map((ticker, i) => new Option(tickerLabel(ticker), i)));
byId("ticker").addEventListener("change", ({ target }) => chooseTicker(tickers[target.value]));
byId("day").addEventListener("change", ({ target }) => chooseDay(target.value));
byId("earlier").addEventListener("click", () => chooseDay(chosenMark.index - 1));
byId("later").addEventListener("click", () => chooseDay(chosenMark.index + 1));
