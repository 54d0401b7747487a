// Six of a day's smiles: the three fits against bid and ask, and the day before.

import { ExpiryPicker, assignExpiries, dayBefore, distance } from "market/expiries";
import { interpolate } from "model/numbers";
import { addPanel, byId, choice, element, toggle } from "ui/dom";
import { fixed, percent, signed, strikeText } from "ui/format";
import { MODELS, chosenMark, previousMark, smilesOf } from "ui/marks";
import { PERCENT_AXIS, STRIKE_AXIS, band, colour, curve, dots, draw, rule } from "ui/plots";

const VIEWS = { vol: "Vol", misfit: "Less the mid, bp" };

let view = "vol";
let opened; // the plot, expiry and strike that the reader came from, in the heatmap

const panels = [14, 30, 91, 182, 365, 730].map((days, i) => {
  const picker = new ExpiryPicker(`Expiry of smile ${i + 1}`, days, () => drawSmile(panels[i]));
  const note = element("span");
  return { picker, note, plot: addPanel("smiles", i, picker.node, note) };
});

const keys = {
  ...Object.fromEntries(
    Object.entries(MODELS).map(([name, { label, tone }]) => [name, toggle(label, tone, drawAll)]),
  ),
  before: toggle("", "muted", drawAll),
};
byId("smiles-keys").append(...Object.values(keys).map(({ node }) => node));
byId("smiles-view").append(
  choice("smiles-view", "What to draw", VIEWS, (chosen) => {
    view = chosen;
    drawAll();
  }).node,
);

function quoteText(smile, i) {
  const fits = Object.entries(MODELS)
    .filter(([name]) => smile[name])
    .map(([name, { label }]) => {
      const error = 1e4 * (smile[name][i] - smile.vol[i]);
      return `${label} ${percent(smile[name][i], 2)}, ${signed(error, 1)} bp`;
    });
  const quote = `bid ${percent(smile.bid[i], 2)}, ask ${percent(smile.ask[i], 2)}`;
  return [`strike ${strikeText(smile.strike[i])}`, quote, ...fits].join("<br>");
}

function drawSmile({ picker: { smile }, note, plot }) {
  const x = smile.strike;
  const scaled = (vols) =>
    view === "vol" ? vols : vols.map((vol, i) => 1e4 * (vol - smile.vol[i]));
  const [low, high] = [smile.bid, smile.ask].map((side) =>
    scaled(side.map((vol, i) => vol || smile.vol[i])),
  );
  const traces = [
    band([x.map((strike, i) => ({ x: strike, low: low[i], high: high[i] }))], "blue", 0.45),
    dots("mid", x, scaled(smile.vol), "blue", {
      marker: { color: colour("blue"), size: x.length > 60 ? 3 : 5, opacity: +(view === "vol") },
      text: x.map((_, i) => quoteText(smile, i)),
      hoverinfo: "text",
    }),
  ];
  const before = keys.before.isOn() && dayBefore(smile);
  if (before) {
    const vols = before.fair ?? before.vol;
    const atStrikes = () => scaled(x.map((strike) => interpolate(strike, before.strike, vols)));
    const points = view === "vol" ? [before.strike, vols] : [x, atStrikes()];
    traces.push(curve("day before", ...points, "muted", "dot"));
  }
  for (const [name, { label, tone }] of Object.entries(MODELS).reverse())
    if (smile[name] && keys[name].isOn()) traces.push(curve(label, x, scaled(smile[name]), tone));

  const isOpened = opened?.plot === plot && opened.key === smile.key;
  const marked = isOpened && opened.strike;
  const shapes = [rule(smile.forward), ...(marked ? [rule(marked, "yellow", 1)] : [])];
  note.textContent = marked ? `strike ${strikeText(marked)}` : `forward ${fixed(smile.forward, 2)}`;
  plot.parentElement.classList.toggle("opened", isOpened);
  draw(plot, `The smile of ${smile.expiry}: bid and ask vols against the fits`, traces, {
    hovermode: "x",
    xaxis: STRIKE_AXIS,
    yaxis: view === "vol" ? PERCENT_AXIS : {},
    shapes,
  });
}

function drawAll() {
  for (const panel of panels) {
    panel.plot.parentElement.hidden = !panel.picker.smile;
    if (panel.picker.smile) drawSmile(panel);
  }
}

/** Put a smile in the panel of the nearest expiry, mark a strike if one is given, and go there. */
export function openSmile(smile, strike) {
  const gap = ({ picker }) =>
    picker.smile === smile ? -1 : distance(picker.smile, 365 * smile.maturity);
  const [panel] = panels.filter(({ picker }) => picker.smile).sort((a, b) => gap(a) - gap(b));
  opened = { plot: panel.plot, key: smile.key, strike };
  panel.picker.choose(smile);
  drawAll();
  panel.picker.node.focus({ preventScroll: true });
  panel.plot.scrollIntoView({ block: "center" });
}

export function showSmiles() {
  const [first] = smilesOf(chosenMark);
  const before = previousMark(chosenMark);
  for (const name of Object.keys(MODELS)) keys[name].node.hidden = !first[name];
  keys.before.node.hidden = !before?.detail;
  keys.before.rename(before?.trade_date);
  assignExpiries(panels.map(({ picker }) => picker));
  drawAll();
}
