// The tickers and their marks, and which one is chosen.

import { go } from "ui/address";
import { content } from "ui/content";
import { openTable, readTable, unpack } from "model/packed";

export const DAY_MS = 86_400_000;

/** The three fits of a day. `prefix` starts the names of a fit's columns in a mark. */
export const MODELS = {
  fair: { label: "Fair surface", tone: "green", prefix: "fair_" },
  heston_pp: { label: "Heston++", tone: "violet", prefix: "pp_" },
  heston: { label: "Heston", tone: "orange", prefix: "" },
};

const markRows = openTable(content.marks);

/** A mark has Heston's columns of param_timeseries, so it also serves as a set of parameters. */
export const tickers = content.tickers.map(({ rows, ...terms }) => {
  let marks;
  return {
    ...terms,
    next_close: content.next_close[terms.name],
    get marks() {
      marks ??= markRows(...rows).map((row, index) => ({
        ...row,
        ticker: this,
        index,
        detail: content.days[`${row.trade_date} ${terms.name}`],
      }));
      return marks;
    },
  };
});

function readSmiles({ expiries, k, vol, offsets, density }) {
  const [allK, mids, densities] = [k, vol, density ?? { f4: "" }].map(unpack);
  const series = Object.entries(offsets).map(([name, packed]) => [name, unpack(packed)]);
  const rows = readTable(expiries);
  const points = densities.length / rows.length;
  return rows.map(({ start, end, ...terms }, row) => {
    const own = (values) => [...values.subarray(start, end)];
    const mid = own(mids);
    const vols = series.map(([name, all]) => [name, own(all).map((offset, i) => mid[i] + offset)]);
    return {
      ...terms,
      ...Object.fromEntries(vols),
      key: `${terms.expiry} ${terms.root}`,
      days: Math.round(365 * terms.maturity),
      k: own(allK),
      strike: own(allK).map((x) => terms.forward * Math.exp(x)),
      vol: mid,
      density: [...densities.subarray(row * points, (row + 1) * points)],
    };
  });
}

/**
 * A mark's quotes by expiry: `k`, `strike`, the mid `vol`, `bid`, `ask`, and the vols of each fit
 * that the day has, under its key in MODELS. Empty if the page leaves the quotes out.
 */
export function smilesOf(mark) {
  return mark?.detail ? (mark.smiles ??= readSmiles(mark.detail)) : [];
}

export const previousMark = (mark) => mark.ticker.marks[mark.index - 1];
export const markOn = (ticker, day) => ticker.marks.find((mark) => mark.trade_date === day);
export const tickerLabel = ({ name, synthetic }) => name + (synthetic ? " (synthetic)" : "");

/** Undefined where nothing is marked yet. */
export let chosenMark;

export const chooseMark = (mark) => go({ ticker: mark.ticker.name, day: mark.trade_date });

/** The last of some daily rows up to `day`, or else the first. With no day, the latest. */
export const nearestDay = (rows, day) =>
  rows.findLast((row) => !day || row.trade_date <= day) ?? rows[0];

/** Take the mark that an address names, or else the nearest that the page holds. */
export function followMark({ ticker: name, day }) {
  const { marks = [] } = tickers.find((ticker) => ticker.name === name) ?? tickers[0] ?? {};
  const mark = nearestDay(marks, day);
  if (mark === chosenMark) return;
  chosenMark = mark;
  document.dispatchEvent(new Event("markchosen"));
}
