// The Surface tab: the sliders' surface in 3D, by either pricer or as their difference.

import { residuals } from "model/engines";
import { largest, quantile, rms, sizes } from "model/numbers";
import { engines } from "ui/content";
import { byId, choice, showFigures } from "ui/dom";
import { bp, percent } from "ui/format";
import { chosenMark, smilesOf } from "ui/marks";
import { COLOUR_BAR, PERCENT_AXIS, colour, divergingScale, draw } from "ui/plots";
import { addControls, coverNote, scenario, scenarioSurface } from "ui/scenario";

const VIEWS = { surrogate: "Surrogate", exact: "Exact", difference: "Difference" };
const TITLES = {
  surrogate: "Implied vol, from the network",
  exact: "Implied vol, from the exact pricer",
  difference: "Surrogate minus exact, bp",
};
const VOL_SCALE = [
  [0, "#24498a"],
  [0.25, colour("blue")],
  [0.5, colour("green")],
  [0.75, colour("yellow")],
  [1, colour("orange")],
];
const CEILINGS = [0.1, 0.2, 0.3, 0.45, 0.6, 0.9, 1.3, 2, 3]; // so that the axis holds still in a drag

let view = "surrogate";
let hasWebGL;

function showSurfaceFigures(surface) {
  const engine = engines[view === "exact" ? "exact" : "surrogate"];
  const vols = (maturity, k) => engine(scenario.params, maturity, k);
  const [low, high] = vols(0.25, [Math.log(0.9), Math.log(1.1)]);
  const smiles = chosenMark ? smilesOf(chosenMark) : [];
  const figures = [
    {
      key: "month",
      label: "1-month vol",
      value: percent(vols(30 / 365, [0])[0], 2),
      note: "at the money",
    },
    { key: "year", label: "1-year vol", value: percent(vols(1, [0])[0], 2), note: "at the money" },
    {
      key: "skew",
      label: "3-month skew",
      value: percent(high - low, 2),
      note: "110% call less 90% put",
    },
    {
      key: "largest",
      label: "Largest error",
      value: bp(largest(surface.errors)),
      note: "of the network",
    },
  ];
  if (smiles.length) {
    const value = bp(1e4 * rms(residuals(engine, scenario.params, smiles)));
    const note = `${chosenMark.ticker.name} on ${chosenMark.trade_date}`;
    figures.push({ key: "rmse", label: "RMSE on quotes", value, note });
  }
  showFigures("surface-figures", figures);
}

/** The colours, the vertical axis and the hover format of the current view. */
function verticalScale(z) {
  if (view === "difference") {
    const { colorscale, limit } = divergingScale(z);
    return {
      colorscale,
      low: -limit,
      high: limit,
      axis: { range: [-limit, limit] },
      unit: "%{z:+.3f} bp",
    };
  }
  const [low, high] = [0, 1].map((q) => quantile(sizes(z.flat()), q));
  const range = [0, CEILINGS.find((ceiling) => ceiling >= high) ?? high];
  return { colorscale: VOL_SCALE, low, high, axis: { ...PERCENT_AXIS, range }, unit: "%{z:.2%}" };
}

function drawSolid(plot, trace, { low, high, axis }, { xaxis, yaxis }) {
  const mesh = { show: true, color: colour("background", 0.5), width: 1, highlight: false };
  const solid = {
    ...trace,
    type: "surface",
    cmin: low,
    cmax: high,
    showscale: false,
    contours: { x: mesh, y: mesh, z: { highlight: false } },
    lighting: { ambient: 0.85, diffuse: 0.35, specular: 0.05 },
  };
  const away = Math.max(1, (1.5 * plot.clientHeight) / plot.clientWidth); // to fit a narrow screen
  const side = { showspikes: false, zeroline: false };
  draw(plot, TITLES[view], [solid], {
    margin: { l: 0, r: 0, t: 0, b: 0 },
    uirevision: "kept", // the camera stays where the reader turned it
    scene: {
      dragmode: "turntable",
      xaxis: { ...side, ...xaxis },
      yaxis: { ...side, ...yaxis, title: { text: "maturity" } },
      zaxis: { ...side, ...axis, title: { text: "" } },
      aspectratio: { x: 1.35, y: 1.35, z: 0.8 },
      camera: {
        eye: { x: 1.45 * away, y: -1.55 * away, z: 0.6 * away },
        center: { x: 0, y: 0, z: -0.2 },
      },
    },
  });
}

function drawFlat(plot, trace, { low, high, axis }, { xaxis, yaxis }) {
  const colorbar = { ...COLOUR_BAR, tickformat: axis.tickformat };
  const flat = { ...trace, type: "heatmap", zsmooth: "best", zmin: low, zmax: high, colorbar };
  draw(plot, TITLES[view], [flat], { xaxis, yaxis });
}

function drawSurface() {
  hasWebGL ??= Boolean(document.createElement("canvas").getContext("webgl"));
  const surface = scenarioSurface();
  const scale = verticalScale(surface[view]);
  const trace = {
    x: surface.x,
    y: surface.y,
    z: surface[view],
    text: surface.days,
    colorscale: scale.colorscale,
    hovertemplate: `%{x}, %{text} days<br>${scale.unit}<extra></extra>`,
  };
  const fate = view === "difference" ? "they are left blank" : "the exact pricer answers for them";
  showSurfaceFigures(surface);
  const uncovered = !surface.errors.length;
  byId("surface-title").textContent = TITLES[uncovered && view === "surrogate" ? "exact" : view];
  byId("surface-cover").textContent = view === "exact" ? "" : coverNote(surface, fate);
  byId("no-webgl").hidden = hasWebGL;
  const plot = byId("surface-plot");
  plot.hidden = uncovered && view === "difference"; // a surface of blanks breaks Plotly's 3D scene
  if (!plot.hidden) (hasWebGL ? drawSolid : drawFlat)(plot, trace, scale, surface);
}

const picker = choice("surface-view", "What to draw", VIEWS, (chosen) => {
  view = chosen;
  drawSurface();
});
byId("surface-view").append(picker.node);

export const showSurface = addControls("surface", drawSurface);
