// Where a fit misses the quotes: by delta and expiry, and in a table with the worst expiry first.

import { expiryName } from "market/expiries";
import { openSmile } from "market/smiles";
import { deltaScore } from "model/black";
import { differenceBp, linspace, mean, quantile, rms, sizes } from "model/numbers";
import { byId, choice, element, showTable } from "ui/dom";
import { fixed, percent, signed, strikeText, whole } from "ui/format";
import { MODELS, chosenMark, smilesOf } from "ui/marks";
import { differenceMap, draw } from "ui/plots";

const STEP = 0.125;
const SCORES = linspace(-17 * STEP, 17 * STEP, 35); // −d₁ at the heatmap's columns
const DELTA_TICKS = {
  "2Δ put": -2.054,
  "10Δ": -1.282,
  "25Δ": -0.674,
  "50Δ": 0,
  "25Δ ": 0.674,
  "10Δ ": 1.282,
  "2Δ call": 2.054,
};

let wanted = "heston_pp";
const labels = Object.entries(MODELS).map(([name, { label }]) => [name, label]);
const picker = choice("errors-model", "Fit", Object.fromEntries(labels), (name) => {
  wanted = name;
  showErrors();
});
byId("errors-model").append(picker.node);

const errorsOf = (smile, model) => differenceBp(smile[model], smile.vol);

/** For each column, the index of the quote nearest in delta. None beyond the quotes. */
function nearestQuotes({ k, vol, maturity }) {
  const scores = k.map((x, i) => deltaScore(x, maturity, vol[i]));
  const [low, high] = [Math.min(...scores) - STEP / 2, Math.max(...scores) + STEP / 2];
  return SCORES.map((column) => {
    const gaps = scores.map((score) => Math.abs(score - column));
    return column < low || column > high ? undefined : gaps.indexOf(Math.min(...gaps));
  });
}

function openCell({ x, y }) {
  const smile = smilesOf(chosenMark)[y];
  openSmile(smile, smile.strike[nearestQuotes(smile)[Math.round((x - SCORES[0]) / STEP)]]);
}

function drawMap(smiles, model) {
  const quotes = smiles.map(nearestQuotes);
  const z = smiles.map((smile, row) => {
    const errors = errorsOf(smile, model);
    return quotes[row].map((i) => errors[i] ?? NaN);
  });
  const text = smiles.map(({ expiry, strike, k }, row) =>
    quotes[row].map((i) => `${expiry}, ${strikeText(strike[i])} ${k[i] < 0 ? "put" : "call"}`),
  );
  const rows = smiles.map((_, row) => row);
  const ticks = rows.filter((row) => row % Math.ceil(rows.length / 12) === 0);
  const map = differenceMap(SCORES, rows, z, quantile(sizes(z.flat()), 0.98), {
    text,
    hovertemplate: "%{text}<br>%{z:+.1f} bp<extra></extra>",
  });
  const layout = {
    xaxis: {
      showgrid: false,
      tickangle: 0,
      tickvals: Object.values(DELTA_TICKS),
      ticktext: Object.keys(DELTA_TICKS),
    },
    yaxis: {
      showgrid: false,
      tickvals: ticks,
      ticktext: ticks.map((row) => `${smiles[row].days}d`),
    },
  };
  const label = `${MODELS[model].label} less the mid, by delta and expiry`;
  draw(byId("misfit"), label, [map], layout, { onTap: openCell });
}

function expiryButton(smile) {
  const button = element("button", { class: "link" }, expiryName(smile));
  button.addEventListener("click", () => openSmile(smile));
  return button;
}

function showByExpiry(smiles, model) {
  const rmse = (smile) => rms(errorsOf(smile, model));
  const inside = ({ [model]: fit, bid, ask }) =>
    mean(fit.map((vol, i) => +!(vol < bid[i] || vol > ask[i])));
  const columns = {
    expiry: expiryButton,
    days: (smile) => whole(smile.days),
    "RMSE, bp": (smile) => fixed(rmse(smile), 1),
    "bias, bp": (smile) => signed(mean(errorsOf(smile, model)), 1),
    inside: (smile) => percent(inside(smile), 0),
    quotes: (smile) => whole(smile.k.length),
  };
  showTable(
    "expiry-errors",
    columns,
    smiles.toSorted((a, b) => rmse(b) - rmse(a)),
  );
}

export function showErrors() {
  const smiles = smilesOf(chosenMark);
  const model = smiles[0][wanted] ? wanted : "heston";
  picker.show(model, (name) => smiles[0][name]);
  drawMap(smiles, model);
  showByExpiry(smiles, model);
}
