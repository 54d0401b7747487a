// The Residuals tab: the network against the exact pricer, on the sliders' surface.

import { largest, mean, quantile } from "model/numbers";
import { byId, showFigures } from "ui/dom";
import { bp } from "ui/format";
import { PERCENT_AXIS, colour, differenceMap, dots, draw, line } from "ui/plots";
import { addControls, coverNote, scenarioSmile, scenarioSurface } from "ui/scenario";

const SMILES = [
  ["2 weeks", 14 / 365, "pink"],
  ["2 months", 61 / 365, "orange"],
  ["6 months", 0.5, "green"],
  ["2 years", 2, "blue"],
];

function drawSmiles({ x, xaxis }) {
  const traces = SMILES.flatMap(([name, maturity, tone]) => {
    const { exact, network, difference } = scenarioSmile(maturity);
    return [
      line(name, x, exact, tone, { legendgroup: name, line: { color: colour(tone), width: 1.5 } }),
      dots(name, x, network, tone, {
        legendgroup: name,
        showlegend: false,
        marker: { color: colour(tone), symbol: "circle-open", size: 6 },
        customdata: difference,
        hovertemplate: "%{x}: %{y:.2%}<br>%{customdata:+.3f} bp off",
      }),
    ];
  });
  draw(byId("residuals-smiles"), "Smiles of the network and of the exact pricer", traces, {
    xaxis,
    yaxis: PERCENT_AXIS,
    showlegend: true,
    legend: { x: 1, xanchor: "right", bgcolor: colour("panel", 0) },
    margin: { l: 42, r: 8, t: 28, b: 22 },
  });
}

function drawResiduals() {
  const surface = scenarioSurface();
  const { quotedErrors, errors } = surface;
  const note = "1% to 99% delta";
  showFigures("residuals-figures", [
    { key: "mean", label: "Mean error", value: bp(mean(quotedErrors)), note },
    { key: "p99", label: "99th percentile", value: bp(quantile(quotedErrors, 0.99)), note },
    { key: "largest", label: "Largest", value: bp(largest(quotedErrors)), note },
    {
      key: "wings",
      label: "Largest anywhere",
      value: bp(largest(errors)),
      note: "far wings included",
    },
  ]);
  // The far wings' errors would otherwise wash out the rest.
  const map = differenceMap(surface.x, surface.y, surface.difference, quantile(errors, 0.98), {
    text: surface.days,
    hovertemplate: "%{x}, %{text} days<br>%{z:+.3f} bp<extra></extra>",
  });
  draw(byId("residuals-map"), "Surrogate minus exact, by strike and maturity", [map], {
    xaxis: { ...surface.xaxis, showgrid: false },
    yaxis: { ...surface.yaxis, showgrid: false },
  });
  byId("residuals-cover").textContent = coverNote(surface, "they are left blank");
  drawSmiles(surface);
}

export const showResiduals = addControls("residuals", drawResiduals);
