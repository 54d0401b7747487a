// Small plots of daily rows over time. A click on a day opens it, and one zoom serves them all.

import { addPanel, byId, element } from "ui/dom";
import { DAY_MS } from "ui/marks";
import { band, colour, dots, draw, line, rule, stressShade } from "ui/plots";

const LONGEST_GAP_MS = 10 * DAY_MS; // no line is drawn across more
const MOST_DOTS = 40;
const SPANS = { "3 months": 92, "1 year": 366, All: Infinity };
const CAN_ZOOM = matchMedia("(pointer: fine)").matches; // a finger's drag must scroll the page

const time = (row) => Date.parse(row.trade_date);
const iso = (moment) => new Date(moment).toISOString().slice(0, 16);

/** The unbroken runs of rows that pass `test`. */
function runsOf(rows, test) {
  const runs = [];
  rows.forEach((row, i) => {
    if (!test(row)) return;
    const before = rows[i - 1];
    const joined = before && test(before) && time(row) - time(before) <= LONGEST_GAP_MS;
    if (joined) runs.at(-1).push(row);
    else runs.push([row]);
  });
  return runs;
}

const columns = (rows, y) => [rows.map((row) => row?.trade_date), rows.map((row) => row && y(row))];

export function markers(name, rows, y, tone, marker) {
  const style = { marker: { color: colour(tone), ...marker }, hoverinfo: "skip" };
  return dots(name, ...columns(rows, y), tone, style);
}

/** A line through the rows that have a `y`, with dots where they are few or one stands alone. */
export function series(name, rows, y, tone) {
  const runs = runsOf(rows, (row) => Number.isFinite(y(row)));
  const points = runs.flatMap((run) => [...run, null]).slice(0, -1);
  const dotted = runs.filter((run) => rows.length <= MOST_DOTS || run.length === 1).flat();
  return [
    line(name, ...columns(points, y), tone, { line: { color: colour(tone), width: 1.6 } }),
    markers("", dotted, y, tone, { size: 5 }),
  ];
}

export function bars(name, rows, y, tone) {
  const [x, heights] = columns(rows, y);
  return { type: "bar", name, x, y: heights, marker: { color: colour(tone) } };
}

export function errorBand(rows, low, high, tone) {
  const runs = runsOf(rows, (row) => Number.isFinite(low(row) + high(row)));
  const interval = (row) => ({ x: row.trade_date, low: low(row), high: high(row) });
  return band(
    runs.map((run) => run.map(interval)),
    tone,
    0.22,
  );
}

/** Plotly would give a lone value a range of ±1, which is ±100% on an axis of vols. */
function loneRange(traces) {
  const values = new Set(traces.flatMap(({ y }) => y).filter(Number.isFinite));
  const [value] = values;
  const margin = 0.1 * Math.abs(value);
  const isLone = values.size === 1 && margin && traces[0].type !== "bar";
  return isLone ? [value - margin, value + margin] : undefined;
}

/**
 * Fill the grid `id` with panels of { key, title, traces(rows), yaxis }, and `${id}-spans` with
 * buttons. Gives the function that draws rows, ascending by trade_date, with one day chosen.
 */
export function addHistory(id, panels, openDay) {
  const plots = panels.map(({ key, title }) => addPanel(id, key, element("b", {}, title)));
  let rows, day, span;

  /** A span with under two days in it, such as a weekend, widens to the days on either side. */
  function zoomTo([first, last]) {
    const times = rows.map(time);
    const isWide = times.filter((each) => each >= first && each <= last).length > 1;
    const before = times.findLast((each) => each <= first) ?? times[0];
    const after = times.find((each) => each >= last && each > before) ?? times.at(-1);
    span = isWide ? [first, last] : [before, after];
    drawAll();
  }

  for (const [label, days] of Object.entries(SPANS)) {
    const button = element("button", {}, label);
    button.addEventListener("click", () => {
      const first = Math.max(Date.parse(day) - days * DAY_MS, time(rows[0]));
      zoomTo([first, Math.min(first + days * DAY_MS, time(rows.at(-1)))]);
    });
    byId(`${id}-spans`).append(button);
  }

  const events = {
    onTap: ({ x }) => openDay(x.slice(0, 10)),
    onZoom: (ends) => zoomTo(ends.map((end) => Date.parse(end.slice(0, 10)))),
  };

  function drawAll() {
    const [first, last] = span ?? [rows[0], rows.at(-1)].map(time);
    // Only the rows in view are drawn, so that the vertical axes zoom in too.
    const shown = rows.filter((row) => time(row) >= first && time(row) <= last);
    const margin = Math.max(0.025 * (last - first), (last - first < 4 * DAY_MS ? 3 : 0.7) * DAY_MS);
    const spells = runsOf(shown, (row) => row.regime === "stressed").map((run) =>
      stressShade(iso(time(run[0]) - DAY_MS / 2), iso(time(run.at(-1)) + DAY_MS / 2)),
    );
    panels.forEach(({ title, traces, yaxis }, i) => {
      const drawn = traces(shown).filter((trace) => trace.x.length);
      plots[i].parentElement.hidden = !drawn.length;
      if (!drawn.length) return;
      const layout = {
        hovermode: "x unified",
        dragmode: CAN_ZOOM && "zoom",
        xaxis: {
          type: "date",
          range: [iso(first - margin), iso(last + margin)],
          fixedrange: !CAN_ZOOM,
          nticks: 6,
          tickangle: 0,
          hoverformat: "%Y-%m-%d",
          showgrid: false,
        },
        yaxis: { hoverformat: ".4~g", ...yaxis, range: loneRange(drawn) },
        margin: { l: 42, r: 8, t: 8, b: 36 },
        shapes: [...spells, rule(day)],
      };
      draw(plots[i], `${title} over time`, drawn, layout, events);
    });
  }

  return function drawHistory(newRows, newDay) {
    if (newRows !== rows) span = undefined;
    [rows, day] = [newRows, newDay];
    drawAll();
  };
}
