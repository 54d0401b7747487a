// The fair surface's density of the price at one expiry, and the day before's.

import { ExpiryPicker, assignExpiries, dayBefore } from "market/expiries";
import { linspace } from "model/numbers";
import { byId } from "ui/dom";
import { STRIKE_AXIS, colour, curve, draw, rule } from "ui/plots";

const picker = new ExpiryPicker("Expiry of the density", 30, drawDensity);
byId("density-expiry").append(picker.node);

/** The points are even in the logarithm, from the lowest quoted strike to the highest. */
function points({ k, forward, density }) {
  return [linspace(k[0], k.at(-1), density.length).map((x) => forward * Math.exp(x)), density];
}

function drawDensity() {
  const { smile } = picker;
  const before = dayBefore(smile);
  const traces = [
    {
      ...curve("density", ...points(smile), "green"),
      fill: "tozeroy",
      fillcolor: colour("green", 0.12),
      hoverinfo: "all",
      hovertemplate: "%{x:,.2f}: %{y:.3%} per dollar<extra></extra>",
    },
    ...(before?.fair ? [curve("day before", ...points(before), "muted", "dot")] : []),
  ];
  draw(byId("density"), `The density of the price on ${smile.expiry}`, traces, {
    hovermode: "x",
    xaxis: STRIKE_AXIS,
    yaxis: { tickformat: ".3~%", rangemode: "tozero" },
    shapes: [rule(smile.forward)],
  });
}

export function showDensity() {
  assignExpiries([picker]);
  byId("density-card").hidden = !picker.smile.fair;
  if (picker.smile.fair) drawDensity();
}
