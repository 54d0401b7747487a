// A ticker's marks over time, with error bands, realised vol and the regime.

import { clamp } from "model/numbers";
import { addPanel, element } from "ui/dom";
import { paramLabel } from "ui/format";
import { chooseMark, chosenMark } from "ui/marks";
import { PERCENT_AXIS, band, colour, dots, draw, line, stressShade } from "ui/plots";

const DAY_MS = 86_400_000;
const LONGEST_GAP_MS = 10 * DAY_MS; // no line is drawn across more
const MOST_DOTS = 40;

const asVol = (variance) => Math.sqrt(Math.max(variance, 0));
const positive = (value) => Math.max(value, 0);
const PANELS = [
  { name: "v0", title: "√v₀ spot vol", scale: asVol, yaxis: PERCENT_AXIS },
  { name: "theta", title: "√θ long-run vol", scale: asVol, yaxis: PERCENT_AXIS },
  { name: "kappa", scale: positive },
  { name: "xi", scale: positive },
  { name: "rho", scale: (value) => clamp(value, -1, 1) },
  { name: "rmse_bp", title: "RMSE, bp", scale: positive },
].map(({ name, title = paramLabel(name), ...panel }) => {
  return { name, title, ...panel, plot: addPanel("history", name, element("b", {}, title)) };
});

const time = (mark) => Date.parse(mark.trade_date);

/** The unbroken runs of marks that pass `test`. */
function runsOf(marks, test) {
  const runs = [];
  marks.forEach((mark, i) => {
    if (!test(mark)) return;
    const before = marks[i - 1];
    if (before && test(before) && time(mark) - time(before) <= LONGEST_GAP_MS)
      runs.at(-1).push(mark);
    else runs.push([mark]);
  });
  return runs;
}

/** A line through each run, with dots where there are few marks or a run is a single one. */
function series(name, runs, value, tone) {
  const points = runs.flatMap((run) => [...run, null]).slice(0, -1);
  const dotted = runs.flatMap((run) => [
    ...run.map(() => points.length <= MOST_DOTS || run.length === 1),
    false,
  ]);
  return line(
    name,
    points.map((mark) => mark?.trade_date),
    points.map((mark) => mark && value(mark)),
    tone,
    {
      mode: dotted.includes(true) ? "lines+markers" : "lines",
      line: { color: colour(tone), width: 1.6 },
      marker: { size: dotted.map((dot) => (dot ? 5 : 0)), opacity: 1, line: { width: 0 } },
      customdata: points.map((mark) => mark?.index),
    },
  );
}

function tracesOf({ name, scale }, chosen) {
  const { marks } = chosen.ticker;
  const value = (mark) => scale(mark[name]);
  const error = (mark) => mark[`${name}_se`];
  const interval = (mark) => ({
    x: mark.trade_date,
    low: scale(mark[name] - 2 * error(mark)),
    high: scale(mark[name] + 2 * error(mark)),
  });
  const rings = (label, shown, tone, marker) =>
    dots(
      label,
      shown.map((mark) => mark.trade_date),
      shown.map(value),
      tone,
      {
        marker: { color: colour(tone), ...marker },
        hoverinfo: "skip",
      },
    );
  const realised = runsOf(marks, (mark) => name === "v0" && mark.realised_vol !== null);
  const loose = marks.filter((mark) => mark.unidentified.split(",").includes(name));
  return [
    band(
      runsOf(marks, (mark) => Number.isFinite(error(mark))).map((run) => run.map(interval)),
      "orange",
      0.22,
    ),
    series("realised", realised, (mark) => mark.realised_vol, "green"),
    series(
      "mark",
      runsOf(marks, () => true),
      value,
      "orange",
    ),
    rings("unidentified", loose, "yellow", { symbol: "x-thin-open", size: 7 }),
    rings("chosen", [chosen], "text", { symbol: "circle-open", size: 10, line: { width: 1.5 } }),
  ];
}

/** Once for each plot: a click opens that day, and zooming one plot zooms them all. */
function listen(plot) {
  plot.on("plotly_click", ({ points }) =>
    chooseMark(chosenMark.ticker.marks[points[0].customdata]),
  );
  plot.on("plotly_relayout", (changes) => {
    const range = [changes["xaxis.range[0]"], changes["xaxis.range[1]"]];
    if (range.every(Boolean)) zoomTo(range);
  });
  plot.on("plotly_doubleclick", () => zoomTo(undefined));
}

let zoom = {};

function zoomTo(range) {
  zoom = { ticker: chosenMark.ticker, range };
  drawHistory(chosenMark);
}

export function drawHistory(chosen) {
  const { marks } = chosen.ticker;
  const [first, last] = [time(marks[0]), time(marks.at(-1))];
  const margin = Math.max(
    0.025 * (last - first),
    last - first < 4 * DAY_MS ? 3 * DAY_MS : DAY_MS / 2,
  );
  const iso = (moment) => new Date(moment).toISOString().slice(0, 16);
  const range = (zoom.ticker === chosen.ticker && zoom.range) || [
    iso(first - margin),
    iso(last + margin),
  ];
  const shapes = runsOf(marks, (mark) => mark.regime === "stressed").map((run) =>
    stressShade(iso(time(run[0]) - DAY_MS / 2), iso(time(run.at(-1)) + DAY_MS / 2)),
  );
  const canZoom = matchMedia("(pointer: fine)").matches; // a finger's drag must scroll the page
  for (const panel of PANELS) {
    const fresh = !panel.plot.data;
    draw(panel.plot, `${panel.title} over time`, tracesOf(panel, chosen), {
      hovermode: "x unified",
      dragmode: canZoom && "zoom",
      xaxis: {
        type: "date",
        range: [...range],
        fixedrange: !canZoom,
        nticks: 6,
        tickangle: 0,
        hoverformat: "%Y-%m-%d",
        showgrid: false,
      },
      yaxis: { hoverformat: ".4~g", ...panel.yaxis },
      margin: { l: 42, r: 8, t: 8, b: 34 },
      shapes,
    });
    if (fresh) listen(panel.plot);
  }
}
