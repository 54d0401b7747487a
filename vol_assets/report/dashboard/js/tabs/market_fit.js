// A day's fit against its quotes. The fit is priced exactly, since a mark may lie anywhere.

import { deltaScore } from "model/black";
import {
  clamp,
  differenceBp,
  interpolate,
  linspace,
  mean,
  quantile,
  rms,
  rootspace,
  sizes,
} from "model/numbers";
import { engines } from "ui/content";
import { addPanel, byId, element } from "ui/dom";
import { bp, counted } from "ui/format";
import { chosenMark, previousMark, smilesOf } from "ui/marks";
import {
  MATURITY_AXIS,
  PERCENT_AXIS,
  band,
  colour,
  differenceMap,
  dots,
  draw,
  line,
} from "ui/plots";

const SCORE_STEP = 0.125;
const SCORES = linspace(-17 * SCORE_STEP, 17 * SCORE_STEP, 35); // −d₁ at the heatmap's columns
const DELTA_TICKS = {
  "2Δ put": -2.054,
  "10Δ": -1.282,
  "25Δ": -0.674,
  "50Δ": 0,
  "25Δ ": 0.674,
  "10Δ ": 1.282,
  "2Δ call": 2.054,
};

const days = (smile) => Math.round(365 * smile.maturity);

/** The day's smiles, each with the fitted vols and their errors in bp. */
function fittedSmiles(mark) {
  return smilesOf(mark).map((smile) => {
    const fit = engines.exact(mark, smile.maturity, smile.k);
    return { ...smile, fit, error: differenceBp(fit, smile.vol) };
  });
}

const tenors = [14, 30, 91, 182, 365, 730]; // in days; the reader's choices carry from day to day
const panels = tenors.map((_, i) => {
  const picker = element("select", { "aria-label": `Expiry of smile ${i + 1}` });
  const error = element("span");
  const panel = { picker, error, plot: addPanel("smiles", i, picker, error) };
  picker.addEventListener("change", () => {
    const smile = fittedSmiles(chosenMark)[picker.value];
    tenors[i] = 365 * smile.maturity;
    drawSmile(panel, smile);
  });
  return panel;
});

function drawSmile({ plot, error }, smile) {
  const strikes = (k) => k.map((x) => smile.forward * Math.exp(x));
  const x = strikes(smile.k);
  const curve = linspace(smile.k[0], smile.k.at(-1), 80);
  const spread = x.map((strike, i) => ({
    x: strike,
    low: smile.bid[i] || smile.vol[i],
    high: smile.ask[i] || smile.vol[i],
  }));
  error.textContent = `RMSE ${bp(rms(smile.error))}`;
  const traces = [
    band([spread], "blue", 0.45),
    dots("mid", x, smile.vol, "blue", {
      marker: { color: colour("blue"), size: x.length > 60 ? 2 : 4 },
      customdata: x.map((_, i) => [smile.bid[i], smile.ask[i], smile.fit[i], smile.error[i]]),
      hovertemplate:
        "strike %{x:,.2~f}<br>bid %{customdata[0]:.2%}, ask %{customdata[1]:.2%}<br>" +
        "Heston %{customdata[2]:.2%}, %{customdata[3]:+.0f} bp<extra></extra>",
    }),
    line("Heston", strikes(curve), engines.exact(chosenMark, smile.maturity, curve), "orange", {
      hoverinfo: "skip",
    }),
  ];
  const forward = { x0: smile.forward, x1: smile.forward, yref: "paper", y0: 0, y1: 1 };
  draw(plot, `The smile of ${smile.expiry}: bid and ask vols against the fit`, traces, {
    hovermode: "x",
    xaxis: { showgrid: false, exponentformat: "none" },
    yaxis: PERCENT_AXIS,
    shapes: [
      {
        type: "line",
        ...forward,
        layer: "below",
        line: { color: colour("muted", 0.5), width: 1, dash: "dot" },
      },
    ],
  });
}

function drawSmiles(smiles) {
  const manyRoots = new Set(smiles.map((smile) => smile.root)).size > 1;
  const label = (smile) =>
    `${smile.expiry}${manyRoots ? ` ${smile.root}` : ""} · ${counted(days(smile), "day")}`;
  const free = [...smiles];
  tenors.sort((a, b) => a - b);
  const shown = tenors.slice(0, smiles.length).map((wanted) => {
    const distance = free.map((smile) => Math.abs(Math.log((365 * smile.maturity) / wanted)));
    return free.splice(distance.indexOf(Math.min(...distance)), 1)[0];
  });
  shown.sort((a, b) => a.maturity - b.maturity);
  panels.forEach((panel, i) => (panel.plot.parentElement.hidden = !shown[i]));
  shown.forEach((smile, i) => {
    panels[i].picker.replaceChildren(
      ...smiles.map((each, index) => new Option(label(each), index)),
    );
    panels[i].picker.value = smiles.indexOf(smile);
    drawSmile(panels[i], smile);
  });
}

/** The mean error of the quotes nearest each column. Columns between quotes are interpolated. */
function errorsByDelta({ k, vol, maturity, error }) {
  const cells = SCORES.map(() => []);
  k.forEach((x, i) => {
    const column = Math.round((deltaScore(x, maturity, vol[i]) - SCORES[0]) / SCORE_STEP);
    cells[clamp(column, 0, SCORES.length - 1)].push(error[i]);
  });
  const filled = SCORES.filter((_, column) => cells[column].length);
  const means = cells.filter((cell) => cell.length).map(mean);
  return SCORES.map((score) => interpolate(score, filled, means));
}

function drawMisfit(smiles) {
  const z = smiles.map(errorsByDelta);
  const rows = smiles.map((_, row) => row);
  const ticks = rows.filter((row) => row % Math.ceil(rows.length / 12) === 0);
  const map = differenceMap(SCORES, rows, z, quantile(sizes(z.flat()), 0.98), {
    text: smiles.map((smile) => SCORES.map(() => smile.expiry)),
    hovertemplate: "%{text}<br>%{z:+.0f} bp<extra></extra>",
  });
  draw(byId("misfit"), "Fit minus market, by delta and expiry", [map], {
    xaxis: {
      showgrid: false,
      tickangle: 0,
      tickvals: Object.values(DELTA_TICKS),
      ticktext: Object.keys(DELTA_TICKS),
    },
    yaxis: {
      showgrid: false,
      tickvals: ticks,
      ticktext: ticks.map((row) => `${days(smiles[row])}d`),
    },
  });
}

function drawTermStructure(mark, smiles) {
  const longest = Math.max(1.05 * (smiles.at(-1)?.maturity ?? 2), 0.25);
  const maturities = rootspace(Math.min(smiles[0]?.maturity ?? 1, 7 / 365), longest, 50);
  const hover = (terms) => ({
    customdata: terms.map((t) => 365 * t),
    hovertemplate: "%{customdata:.0f} days: %{y:.2%}",
  });
  const curve = (params) => [
    maturities.map(Math.sqrt),
    maturities.map((t) => engines.exact(params, t, [0])[0]),
  ];
  const [mid, bid, ask] = ["vol", "bid", "ask"].map((side) =>
    smiles.map((s) => interpolate(0, s.k, s[side])),
  );
  const terms = smiles.map((smile) => smile.maturity);
  const spread = {
    array: ask.map((vol, i) => vol - mid[i]),
    arrayminus: bid.map((vol, i) => mid[i] - vol),
  };
  const before = previousMark(mark);
  const dotted = { line: { color: colour("muted"), width: 1.5, dash: "dot" } };
  const traces = [
    line("Heston", ...curve(mark), "orange", hover(maturities)),
    dots("market", terms.map(Math.sqrt), mid, "blue", {
      error_y: { ...spread, color: colour("blue", 0.6), thickness: 1.5, width: 0 },
      ...hover(terms),
    }),
    ...(before
      ? [line(before.trade_date, ...curve(before), "muted", { ...dotted, ...hover(maturities) })]
      : []),
  ];
  byId("term-before").textContent = before ? `fit of ${before.trade_date}` : "";
  draw(byId("term"), "At-the-money vol by maturity", traces, {
    xaxis: MATURITY_AXIS,
    yaxis: PERCENT_AXIS,
  });
}

export function drawFit(mark) {
  const smiles = fittedSmiles(mark);
  byId("no-quotes").hidden = smiles.length > 0;
  byId("smiles-card").hidden = byId("misfit-card").hidden = !smiles.length;
  if (smiles.length) {
    drawSmiles(smiles);
    drawMisfit(smiles);
  }
  drawTermStructure(mark, smiles);
}
