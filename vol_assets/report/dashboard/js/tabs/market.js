// The Market tab: choosing a ticker and day, and saying what the page leaves out.

import { drawFit } from "tabs/market_fit";
import { drawHistory } from "tabs/market_history";
import { showBadges, showMark } from "tabs/market_mark";
import { content } from "ui/content";
import { byId, element } from "ui/dom";
import { counted, whole } from "ui/format";
import { DAY_MS, chooseMark, chosenMark, tickerLabel, tickers } from "ui/marks";

const AGE_REFRESH_MS = 60_000;
const OLD_NEWS_MS = 30 * DAY_MS; // a failure this long before the latest mark goes to the page's foot

let shown; // the mark on the page

function showFailures() {
  const { failures, stored_failures: total } = content;
  if (!total) return;
  const panel = byId("failures");
  const [ticker, day] = failures[0];
  const items = failures.map(([, , reason]) => reason);
  if (total > failures.length)
    items.push(`${whole(total - failures.length)} older ones are not listed.`);
  panel.querySelector("summary").textContent =
    `${counted(total, "snapshot")} gave no mark, the latest being ${ticker} on ${day}.`;
  panel.querySelector("ul").append(...items.map((text) => element("li", {}, text)));
  panel.open = !tickers.length;
  panel.hidden = false;
  if (Date.parse(chosenMark?.trade_date) - Date.parse(day) > OLD_NEWS_MS)
    byId("market").append(panel);
}

function leftOutNote({ name, marks, stored_marks: stored }) {
  const withQuotes = marks.filter((mark) => mark.detail).length;
  const otherTickers = content.stored_tickers - tickers.length;
  const omitted = [
    stored > marks.length &&
      `${counted(stored - marks.length, "mark")} before ${marks[0].trade_date}`,
    withQuotes < marks.length && `the quotes of ${counted(marks.length - withQuotes, "day")}`,
    otherTickers > 0 && counted(otherTickers, "other ticker"),
  ].filter(Boolean);
  const held = `This page holds ${counted(marks.length, "mark")} of ${name}, ${whole(withQuotes)} with quotes.`;
  if (!omitted.length) return `${held} Nothing is left out.`;
  return `${held} Left out to keep it small, and all in vol.duckdb: ${omitted.join("; ")}.`;
}

function showPickers({ ticker, index }) {
  if (shown?.ticker !== ticker) {
    const label = (mark) => mark.trade_date + (mark.detail ? "" : " (no quotes)");
    byId("day").replaceChildren(
      ...ticker.marks.map((mark) => new Option(label(mark), mark.index)).reverse(),
    );
    byId("left-out").textContent = leftOutNote(ticker);
  }
  byId("day").value = index;
  // A disabled button would drop the keyboard's focus.
  byId("earlier").setAttribute("aria-disabled", index === 0);
  byId("later").setAttribute("aria-disabled", index === ticker.marks.length - 1);
}

export function showMarket() {
  if (chosenMark === shown) return;
  document.title = `${chosenMark.ticker.name} ${chosenMark.trade_date} · Heston marks`;
  for (const show of [showPickers, showMark, drawFit, drawHistory]) show(chosenMark);
  shown = chosenMark;
}

function chooseDay(index) {
  const mark = chosenMark.ticker.marks[index];
  if (mark) chooseMark(mark);
}

function start() {
  byId("ticker").append(...tickers.map(({ marks }, i) => new Option(tickerLabel(marks.at(-1)), i)));
  byId("ticker").addEventListener("change", ({ target }) =>
    chooseMark(tickers[target.value].marks.at(-1)),
  );
  byId("day").addEventListener("change", ({ target }) => chooseDay(target.value));
  byId("earlier").addEventListener("click", () => chooseDay(chosenMark.index - 1));
  byId("later").addEventListener("click", () => chooseDay(chosenMark.index + 1));
  document.addEventListener("markchosen", showMarket);
  // The mark grows older in a page that is left open.
  setInterval(() => showBadges(chosenMark), AGE_REFRESH_MS);
  addEventListener("focus", () => showBadges(chosenMark));
}

showFailures();
byId("no-marks").hidden = Boolean(chosenMark);
byId("marked").hidden = !chosenMark;
if (chosenMark) start();
