// A ticker's marks over time, with error bands, realised vol and the regime.

import { clamp } from "model/numbers";
import { addPanel, byId, element } from "ui/dom";
import { paramLabel } from "ui/format";
import { DAY_MS, chooseMark, chosenMark } from "ui/marks";
import { PERCENT_AXIS, band, colour, dots, draw, line, stressShade } from "ui/plots";

const LONGEST_GAP_MS = 10 * DAY_MS; // no line is drawn across more
const MOST_DOTS = 40;

const asVol = (variance) => Math.sqrt(Math.max(variance, 0));
const positive = (value) => Math.max(value, 0);
const PANELS = [
  { name: "v0", title: "√v₀ spot vol", scale: asVol, yaxis: PERCENT_AXIS },
  { name: "theta", title: "√θ long-run vol", scale: asVol, yaxis: PERCENT_AXIS },
  { name: "kappa", scale: positive },
  { name: "xi", scale: positive },
  { name: "rho", scale: (value) => clamp(value, -1, 1), yaxis: { rangemode: "normal" } },
  { name: "rmse_bp", title: "RMSE, bp", scale: positive },
].map(({ name, title = paramLabel(name), ...panel }) => {
  return { name, title, ...panel, plot: addPanel("history", name, element("b", {}, title)) };
});

let zoom = {}; // a ticker, and the first and last moment shown of it

const time = (mark) => Date.parse(mark.trade_date);
const iso = (moment) => new Date(moment).toISOString().slice(0, 16);

/** The unbroken runs of marks that pass `test`. */
function runsOf(marks, test = () => true) {
  const runs = [];
  marks.forEach((mark, i) => {
    if (!test(mark)) return;
    const before = marks[i - 1];
    const joined = before && test(before) && time(mark) - time(before) <= LONGEST_GAP_MS;
    if (joined) runs.at(-1).push(mark);
    else runs.push([mark]);
  });
  return runs;
}

function tracesOf({ name, scale }, marks) {
  const value = (mark) => scale(mark[name]);
  const error = (mark) => mark[`${name}_se`];
  const interval = (mark) => ({
    x: mark.trade_date,
    low: scale(mark[name] - 2 * error(mark)),
    high: scale(mark[name] + 2 * error(mark)),
  });
  const columns = (points, y) => [
    points.map((mark) => mark?.trade_date),
    points.map((mark) => mark && y(mark)),
  ];
  const marked = (label, points, y, tone, marker) =>
    dots(label, ...columns(points, y), tone, {
      marker: { color: colour(tone), ...marker },
      hoverinfo: "skip",
    });

  /** A line through each run, with dots where there are few marks or a run is a single one. */
  function series(label, runs, y, tone) {
    const points = runs.flatMap((run) => [...run, null]).slice(0, -1);
    const dotted = runs.filter((run) => marks.length <= MOST_DOTS || run.length === 1).flat();
    return [
      line(label, ...columns(points, y), tone, {
        line: { color: colour(tone), width: 1.6 },
        customdata: points.map((mark) => mark?.index),
      }),
      marked("", dotted, y, tone, { size: 5 }),
    ];
  }

  const bounded = runsOf(marks, (mark) => Number.isFinite(error(mark)));
  const realised = runsOf(marks, (mark) => name === "v0" && mark.realised_vol !== null);
  const loose = marks.filter((mark) => mark.unidentified.split(",").includes(name));
  const chosen = marks.filter((mark) => mark === chosenMark);
  return [
    band(
      bounded.map((run) => run.map(interval)),
      "orange",
      0.22,
    ),
    ...series("realised", realised, (mark) => mark.realised_vol, "green"),
    ...series("mark", runsOf(marks), value, "orange"),
    marked("unidentified", loose, value, "yellow", { symbol: "x-thin-open", size: 7 }),
    marked("chosen", chosen, value, "text", {
      symbol: "circle-open",
      size: 10,
      line: { width: 1.5 },
    }),
  ].filter((trace) => trace.x.length);
}

function zoomTo(span) {
  zoom = { ticker: chosenMark.ticker, span };
  drawHistory(chosenMark);
}

/** Once for each plot: a click opens that day, and zooming one plot zooms them all. */
function listen(plot) {
  plot.on("plotly_click", ({ points }) =>
    chooseMark(chosenMark.ticker.marks[points[0].customdata]),
  );
  plot.on("plotly_relayout", (changes) => {
    const ends = [changes["xaxis.range[0]"], changes["xaxis.range[1]"]];
    if (ends.every(Boolean)) zoomTo(ends.map((end) => Date.parse(end.slice(0, 10))));
  });
}

byId("spans").addEventListener("click", ({ target }) => {
  if (!target.matches("button")) return;
  const { days } = target.dataset;
  const first = Math.max(time(chosenMark) - days * DAY_MS, time(chosenMark.ticker.marks[0]));
  zoomTo(days && [first, Math.min(first + days * DAY_MS, time(chosenMark.ticker.marks.at(-1)))]);
});

export function drawHistory({ ticker }) {
  const whole = [ticker.marks[0], ticker.marks.at(-1)].map(time);
  const [first, last] = (zoom.ticker === ticker && zoom.span) || whole;
  // Only the marks in view are drawn, so that the vertical axes zoom in too.
  const marks = ticker.marks.filter((mark) => time(mark) >= first && time(mark) <= last);
  const margin = Math.max(0.025 * (last - first), (last - first < 4 * DAY_MS ? 3 : 0.5) * DAY_MS);
  const shapes = runsOf(marks, (mark) => mark.regime === "stressed").map((run) =>
    stressShade(iso(time(run[0]) - DAY_MS / 2), iso(time(run.at(-1)) + DAY_MS / 2)),
  );
  const canZoom = matchMedia("(pointer: fine)").matches; // a finger's drag must scroll the page
  for (const panel of PANELS) {
    const fresh = !panel.plot.data;
    draw(panel.plot, `${panel.title} over time`, tracesOf(panel, marks), {
      hovermode: "x unified",
      dragmode: canZoom && "zoom",
      xaxis: {
        type: "date",
        range: [iso(first - margin), iso(last + margin)],
        fixedrange: !canZoom,
        nticks: 6,
        tickangle: 0,
        hoverformat: "%Y-%m-%d",
        showgrid: false,
      },
      yaxis: { hoverformat: ".4~g", rangemode: "nonnegative", ...panel.yaxis },
      margin: { l: 42, r: 8, t: 8, b: 36 },
      shapes,
    });
    if (fresh) listen(panel.plot);
  }
}
