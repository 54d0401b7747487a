// The Market tab: one mark, section by section, and what the page leaves out.

import { showDensity } from "market/density";
import { showErrors } from "market/errors";
import { showBadges, showMark } from "market/mark";
import { showOverview } from "market/overview";
import { showParameters } from "market/parameters";
import { showSmiles } from "market/smiles";
import { showTerm } from "market/term";
import { content } from "ui/content";
import { byId, element } from "ui/dom";
import { counted, whole } from "ui/format";
import { DAY_MS, chosenMark, tickers } from "ui/marks";

const AGE_REFRESH_MS = 60_000;
const OLD_NEWS_MS = 30 * DAY_MS; // a failure this long before the latest mark goes to the page's foot

let shown; // the mark on the page

/** Fill a folding notice from { total, listed }. It stands open where nothing is marked. */
function showProblems(id, { total, listed }, summary) {
  const panel = byId(id);
  panel.querySelector("summary").textContent = summary;
  panel.querySelector("ul").append(...listed.map((text) => element("li", {}, text)));
  panel.open = !tickers.length;
  panel.hidden = !total;
}

function showFailures({ failures, unread }) {
  const [ticker, day] = failures.latest;
  const latest = `the latest being ${ticker} on ${day}`;
  showProblems(
    "failures",
    failures,
    `${counted(failures.total, "snapshot")} gave no mark, ${latest}.`,
  );
  showProblems("unread", unread, `${counted(unread.total, "source")} could not be read.`);
  if (Date.parse(tickers[0]?.marks.at(-1).trade_date) - Date.parse(day) > OLD_NEWS_MS)
    byId("market").append(byId("failures"));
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

export function showMarket() {
  if (chosenMark === shown) return;
  const mark = (shown = chosenMark);
  byId("no-fair").hidden = Number.isFinite(mark.fair_rmse_bp);
  byId("no-quotes").hidden = Boolean(mark.detail);
  byId("quoted").hidden = !mark.detail;
  byId("left-out").textContent = leftOutNote(mark.ticker);
  const ofQuotes = mark.detail ? [showSmiles, showDensity, showTerm, showErrors] : [];
  for (const show of [showMark, showOverview, ...ofQuotes, showParameters]) show(mark);
}

showFailures(content);
byId("no-marks").hidden = tickers.length > 0;
byId("marked").hidden = !tickers.length;
if (tickers.length) {
  // The mark grows older in a page that is left open.
  setInterval(() => showBadges(chosenMark), AGE_REFRESH_MS);
  addEventListener("focus", () => showBadges(chosenMark));
}
