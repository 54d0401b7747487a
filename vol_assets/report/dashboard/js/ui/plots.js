// Plotly with the page's theme. It reads tags in labels, so stored text never goes into a plot.

import { largest, sizes } from "model/numbers";
import { content } from "ui/content";
import { byId, element } from "ui/dom";

const rootStyle = getComputedStyle(document.documentElement);

export function colour(name, opacity = 1) {
  const hex = rootStyle.getPropertyValue(`--${name}`).trim();
  const [red, green, blue] = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
  return `rgba(${red},${green},${blue},${opacity})`;
}

const AXIS = {
  gridcolor: colour("grid", 0.55),
  zeroline: false,
  fixedrange: true,
  ticklabelstandoff: 4,
};
const CONFIG = { displayModeBar: false, scrollZoom: false, showTips: false, doubleClick: false };
const DIVERGING = [colour("blue"), "#38699a", "#303a4b", "#9c6733", colour("orange")];
const TENORS = {
  "1w": 7,
  "1m": 30,
  "3m": 91,
  "6m": 182,
  "1y": 365,
  "2y": 730,
  "3y": 1095,
  "5y": 1826,
};

export const PERCENT_AXIS = { tickformat: ".2~%", hoverformat: ".2%" };
export const STRIKE_AXIS = { showgrid: false, exponentformat: "none" };
export const COLOUR_BAR = { thickness: 9, outlinewidth: 0, xpad: 4, ypad: 0 };

/** For maturities plotted as their square root, which gives the short end room. */
export const MATURITY_AXIS = {
  tickvals: Object.values(TENORS).map((days) => Math.sqrt(days / 365)),
  ticktext: Object.keys(TENORS),
  tickangle: 0,
};

const resizer = new ResizeObserver((entries) => {
  for (const { target, contentRect } of entries) {
    const { width, height } = contentRect;
    const stale =
      Math.abs(width - target.layout.width) + Math.abs(height - target.layout.height) > 1;
    if (width && stale) Plotly.relayout(target, { width, height });
  }
});

// Plotly takes a finger that scrolled the page for a click on the point where it came down.
let swiped = false;
addEventListener("pointerdown", () => (swiped = false), true);
addEventListener("touchmove", () => (swiped = true), { capture: true, passive: true });

const waiting = new Map(); // from a plot to the arguments that it is to be drawn with

/** One plot at a time, those in view first, so that the page answers its reader in between. */
function drawNext() {
  const inView = (plot) => {
    const { top, bottom } = plot.getBoundingClientRect();
    return bottom > 0 && top < innerHeight;
  };
  const plots = [...waiting.keys()];
  const plot = plots.find(inView) ?? plots[0];
  const parts = waiting.get(plot);
  waiting.delete(plot);
  if (waiting.size) setTimeout(drawNext);
  else document.body.setAttribute("aria-busy", false);
  drawNow(plot, ...parts);
}

/**
 * Draw or update a plot, soon. `label` is what a screen reader says for it. The events of its first
 * drawing stay: `onTap` gets the point, and `onZoom` the two ends of the horizontal axis.
 */
export function draw(plot, label, traces, layout = {}, events = {}) {
  if (!waiting.size) requestAnimationFrame(() => setTimeout(drawNext));
  document.body.setAttribute("aria-busy", true);
  waiting.set(plot, [label, traces, layout, events]);
}

function listen(plot, { onTap, onZoom }) {
  plot.on("plotly_click", ({ points }) => swiped || onTap?.(points[0]));
  plot.on("plotly_relayout", (changes) => {
    const ends = [changes["xaxis.range[0]"], changes["xaxis.range[1]"]];
    if (ends.every(Boolean)) onZoom?.(ends);
  });
  resizer.observe(plot);
}

function drawNow(plot, label, traces, { xaxis, yaxis, ...layout }, events) {
  plot.setAttribute("role", "img");
  plot.setAttribute("aria-label", label);
  const full = {
    template: content.theme,
    width: plot.clientWidth || undefined,
    height: plot.clientHeight || undefined,
    font: { size: 11, color: colour("muted") },
    margin: { l: 42, r: 8, t: 8, b: 22 },
    showlegend: false,
    dragmode: false,
    hoverlabel: {
      bgcolor: colour("background"),
      bordercolor: colour("grid"),
      font: { color: colour("text") },
    },
    xaxis: { ...AXIS, ...xaxis },
    yaxis: { ...AXIS, ...yaxis },
    ...layout,
  };
  // Plotly takes long to start, so it waits until the page's numbers are on the screen.
  if (!window.Plotly) document.head.append(element("script", {}, byId("plotly").textContent));
  const isNew = !plot.data;
  Plotly.react(plot, traces, full, CONFIG);
  if (isNew) listen(plot, events);
}

export function line(name, x, y, tone, extra = {}) {
  return { name, x, y, mode: "lines", line: { color: colour(tone), width: 2 }, ...extra };
}

/** A smooth line through a model's values, which the pointer ignores. */
export function curve(name, x, y, tone, dash = "solid") {
  const style = { color: colour(tone), width: 1.5, dash, shape: "spline", simplify: false };
  return line(name, x, y, tone, { line: style, hoverinfo: "skip" });
}

export function dots(name, x, y, tone, extra = {}) {
  return { name, x, y, mode: "markers", marker: { color: colour(tone), size: 6 }, ...extra };
}

/** The area between `low` and `high`, for each run of { x, low, high } points. */
export function band(runs, tone, opacity) {
  const outline = runs.flatMap((run) => [
    ...run.map(({ x, high }) => [x, high]),
    ...run.map(({ x, low }) => [x, low]).reverse(),
    [null, null],
  ]);
  return {
    x: outline.map(([x]) => x),
    y: outline.map(([, y]) => y),
    mode: "lines",
    fill: "toself",
    fillcolor: colour(tone, opacity),
    line: { color: colour(tone, opacity), width: 1 },
    hoverinfo: "skip",
  };
}

/** A dotted vertical line. */
export function rule(x, tone = "muted", opacity = 0.6) {
  const style = { color: colour(tone, opacity), width: 1, dash: "dot" };
  return { type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, layer: "below", line: style };
}

export function stressShade(x0, x1) {
  const fillcolor = colour("pink", 0.11);
  return {
    type: "rect",
    x0,
    x1,
    yref: "paper",
    y0: 0,
    y1: 1,
    fillcolor,
    line: { width: 0 },
    layer: "below",
  };
}

/** Blue under zero and orange over it, out to `limit` on both sides. */
export function divergingScale(rows, limit = largest(sizes(rows.flat()))) {
  return { colorscale: DIVERGING.map((tone, i) => [i / 4, tone]), limit: limit || 1 };
}

export function differenceMap(x, y, z, limit, extra) {
  const scale = divergingScale(z, limit);
  return {
    type: "heatmap",
    x,
    y,
    z,
    colorscale: scale.colorscale,
    zmin: -scale.limit,
    zmax: scale.limit,
    colorbar: COLOUR_BAR,
    hoverongaps: false,
    ...extra,
  };
}
