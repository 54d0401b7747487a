// The market itself: spot, 30-day vol and skew with their changes and history, and realised vol.

import { showFigures } from "ui/dom";
import { bp, fixed, percent, signed } from "ui/format";
import { addHistory, series } from "ui/history";
import { chooseMark, chosenMark, markOn, previousMark } from "ui/marks";
import { PERCENT_AXIS } from "ui/plots";

const PANELS = [
  {
    key: "vol",
    title: "30-day vol and realised vol",
    traces: (marks) => [
      ...series("30-day", marks, (mark) => mark.vol_30, "blue"),
      ...series("realised", marks, (mark) => mark.realised_vol, "yellow"),
    ],
    yaxis: PERCENT_AXIS,
  },
  {
    key: "skew",
    title: "30-day skew",
    traces: (marks) => series("skew", marks, (mark) => mark.skew_30, "blue"),
    yaxis: PERCENT_AXIS,
  },
  {
    key: "spot",
    title: "Spot",
    traces: (marks) =>
      series("spot", marks, (mark) => (mark.spot * mark.shares) / marks.at(-1).shares, "blue"),
    yaxis: { hoverformat: ",.2f", tickformat: ",~f" },
  },
];

export const openDay = (day) => chooseMark(markOn(chosenMark.ticker, day));

const drawHistory = addHistory("history", PANELS, openDay);

const ifKnown = (value, text) => (Number.isFinite(value) ? text : "");

function realisedNote(mark) {
  if (!Number.isFinite(mark.realised_vol)) return "too few days so far";
  return mark.realised_from_implied ? "21 days, from implied spots" : "21 days, close to close";
}

export function showOverview(mark) {
  const before = previousMark(mark) ?? {};
  const move = (mark.spot * mark.shares) / (before.spot * before.shares) - 1;
  const vol = (key, label, note) => ({
    key,
    label,
    value: percent(mark[key], 2),
    change: ifKnown(mark[key] - before[key], signed(100 * (mark[key] - before[key]), 2)),
    note,
  });
  const swap = ifKnown(mark.swap_30, `variance swap ${percent(mark.swap_30, 2)}`);
  showFigures("market-figures", [
    {
      key: "spot",
      label: "Spot",
      value: fixed(mark.spot, 2),
      change: ifKnown(move, `${signed(100 * move, 2)}%`),
      note: ifKnown(mark.forward_30, `30-day forward ${fixed(mark.forward_30, 2)}`),
    },
    vol("vol_30", "30-day vol", swap),
    vol("skew_30", "30-day skew", "25Δ call less 25Δ put"),
    vol("realised_vol", "Realised vol", realisedNote(mark)),
    vol("vol_365", "1-year vol", "at the money"),
    {
      key: "inside",
      label: "Inside bid and ask",
      value: percent([mark.listed_inside, mark.fair_inside_spread].find(Number.isFinite)),
      note: ifKnown(mark.fair_rmse_bp, `fair surface, RMSE ${bp(mark.fair_rmse_bp)}`),
    },
  ]);
  drawHistory(mark.ticker.marks, mark.trade_date);
}
