// The tickers and their marks, and which one is chosen.

import { decodeFloats } from "model/numbers";
import { content } from "ui/content";

export const DAY_MS = 86_400_000;

/** A mark has the columns of param_timeseries, so it also serves as a set of parameters. */
function readTicker({ marks: columns, ...ticker }) {
  const names = Object.keys(columns);
  ticker.marks = columns.trade_date.map((_, index) => ({
    ...Object.fromEntries(names.map((name) => [name, columns[name][index]])),
    ticker,
    index,
  }));
  return ticker;
}

function readSmile({ quotes, ...terms }) {
  const values = decodeFloats(quotes);
  const n = values.length / 4;
  const [k, vol, bid, ask] = [0, 1, 2, 3].map((i) => [...values.subarray(i * n, (i + 1) * n)]);
  return { ...terms, k, vol, bid, ask };
}

export const tickers = content.tickers.map(readTicker);

/** A mark's quotes by expiry. Empty if the page leaves them out. */
export const smilesOf = (mark) => (mark.smiles ??= mark.detail?.smiles.map(readSmile) ?? []);

export const previousMark = (mark) => mark.ticker.marks[mark.index - 1];

export const tickerLabel = (mark) => mark.ticker.name + (mark.synthetic ? " (synthetic)" : "");

/** Undefined where nothing is marked yet. */
export let chosenMark = tickers[0]?.marks.at(-1);

export function chooseMark(mark) {
  chosenMark = mark;
  document.dispatchEvent(new Event("markchosen"));
}
