// Draws the figures of a study's report. Each figure gets one legend, which wraps as text does.

const theme = JSON.parse(document.getElementById("theme").textContent);
const hasMouse = matchMedia("(pointer: fine)").matches; // a finger's drag must scroll the page

/** On the page a plot's title and legend are HTML, so its picture needs Plotly's own. */
function download(plot) {
  const title = plot.previousElementSibling.textContent;
  const layout = {
    ...plot.layout,
    title: { text: title.replaceAll("<", "&lt;") }, // Plotly reads tags
    showlegend: true,
    legend: { orientation: "v", yref: "paper", y: 1, x: 1.02 },
    margin: { ...plot.layout.margin, t: 60 },
  };
  const data = plot.data.map((trace) => ({ showlegend: Boolean(trace.name), ...trace }));
  Plotly.downloadImage({ data, layout }, { filename: title, width: 1000, height: 560 });
}

const DOWNLOAD = { name: "Download as a PNG", icon: Plotly.Icons.camera, click: download };

// The buttons are named one by one, since Plotly's own set has one that uploads the chart.
const CONFIG = {
  modeBarButtons: [[DOWNLOAD, "zoom2d", "pan2d", "resetScale2d"]],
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
