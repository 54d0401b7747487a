// Draws the figures of a study's report. Each figure gets one legend, which wraps as text does.

const theme = JSON.parse(document.getElementById("theme").textContent);
const hasMouse = matchMedia("(pointer: fine)").matches; // a finger's drag must scroll the page

// The buttons are named one by one, since Plotly's own set has one that uploads the chart.
const CONFIG = {
  modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
  displayModeBar: hasMouse && "hover",
  displaylogo: false,
  responsive: true,
};

function swatch({ type, mode, fill, fillcolor, line, marker }) {
  const node = document.createElement("i");
  const [shape, colour] =
    fill && fill !== "none"
      ? ["area", fillcolor]
      : type === "scatter" && mode.includes("lines")
        ? [{ solid: "", dot: "dotted" }[line.dash] ?? "dashed", line.color]
        : ["dots", marker?.color];
  node.className = shape;
  node.style.color = colour;
  return node;
}

/** A button that hides and shows the traces of one name, in all of a figure's plots. */
function legendKey(name, trace, plots) {
  const key = document.createElement("button");
  key.append(swatch(trace), name);
  key.setAttribute("aria-pressed", true);
  key.addEventListener("click", () => {
    const visible = key.getAttribute("aria-pressed") === "false";
    key.setAttribute("aria-pressed", visible);
    for (const plot of plots) {
      const own = plot.data.flatMap((each, index) => (each.name === name ? [index] : []));
      if (own.length) Plotly.restyle(plot, { visible }, own);
    }
  });
  return key;
}

for (const figure of document.querySelectorAll("figure")) {
  const plots = [...figure.querySelectorAll(".plot")];
  const named = new Map();
  for (const plot of plots) {
    const { data, layout } = JSON.parse(plot.nextElementSibling.textContent);
    const shared = { template: theme, showlegend: false, dragmode: hasMouse && "zoom" };
    Plotly.newPlot(plot, data, { ...layout, ...shared }, CONFIG);
    // The full data has the colours that Plotly chose, where the figure names none.
    for (const trace of plot._fullData) {
      const { name, showlegend } = data[trace.index];
      if (name && showlegend !== false && !named.has(name)) named.set(name, trace);
    }
  }
  if (!named.size) continue;
  const legend = document.createElement("figcaption");
  legend.append(...[...named].map(([name, trace]) => legendKey(name, trace, plots)));
  figure.prepend(legend);
}
