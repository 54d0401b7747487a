// The Regimes tab: the demo's market, quoted with noise and recalibrated day by day.

import { calibrate } from "model/calibrate";
import { residuals } from "model/engines";
import { linspace, median, randomStream, rms } from "model/numbers";
import { PARAM_NAMES, rootVariance } from "model/params";
import { content, engines, network } from "ui/content";
import { addPanel, byId, choice, element, showFigures, slider, stepper } from "ui/dom";
import { PARAMS, bp, ms, paramLabel, percent } from "ui/format";
import { colour, dots, draw, line, stressShade } from "ui/plots";

const MATURITIES = [14, 30, 61, 91, 182, 365, 730].map((days) => days / 365);
const DEVIATIONS = linspace(-3, 1.5, 16);
const FIRST_GUESS = { kappa: 1, theta: 0.09, xi: 0.4, rho: -0.3, v0: 0.09 };
const DRAW_EVERY_MS = 400;

const truth = content.regimes;
const dayNumbers = truth.map((_, i) => i + 1);
const breakDay = truth.findIndex((day) => day.regime === "stressed");
const settings = { engine: "surrogate", noiseBp: 10, seed: 1 };
const run = stepper("regimes");

const panels = [...Object.keys(PARAMS), "rmse"].map((name) => {
  const title = name in PARAMS ? paramLabel(name) : "RMSE against the noise, bp";
  return { name, title, plot: addPanel("regimes-plots", name, element("b", {}, title)) };
});

function quote(params, noise) {
  return MATURITIES.map((maturity) => {
    const k = DEVIATIONS.map((z) => z * rootVariance(params, maturity));
    return { maturity, k, vol: engines.exact(params, maturity, k).map((vol) => vol + noise()) };
  });
}

function showFits(fits, noiseBp) {
  const misses = fits.map((fit, day) =>
    PARAM_NAMES.map((name) => Math.abs(fit[name] / truth[day][name] - 1)),
  );
  const atBreak = Math.max(...(misses[breakDay] ?? []));
  byId("regimes-status").textContent = `Fitted ${fits.length} of ${truth.length} days`;
  showFigures("regimes-figures", [
    {
      key: "time",
      label: "Time for a fit",
      value: ms(median(fits.map((fit) => fit.ms))),
      note: "median, in this browser",
    },
    {
      key: "rmse",
      label: "RMSE",
      value: bp(median(fits.map((fit) => fit.rmse))),
      note: "median, by the exact pricer",
    },
    {
      key: "miss",
      label: "Parameter error",
      value: percent(median(misses.flat()), 2),
      note: "median, of the true value",
    },
    {
      key: "break",
      label: "On the day of the break",
      value: percent(atBreak, 2),
      note: "the worst parameter",
    },
  ]);
  for (const { name, title, plot } of panels) {
    const traces = [
      line(
        "true",
        dayNumbers,
        truth.map((day) => day[name] ?? noiseBp),
        "blue",
      ),
      dots(
        "fitted",
        dayNumbers,
        fits.map((fit) => fit[name]),
        "orange",
        { marker: { color: colour("orange"), size: 5 } },
      ),
    ];
    draw(plot, `${title}: fitted against true`, traces, {
      hovermode: "x unified",
      xaxis: { range: [0, truth.length + 1], showgrid: false },
      yaxis: { hoverformat: ".4~g", rangemode: name === "rmse" ? "tozero" : "normal" },
      shapes: [stressShade(breakDay + 0.5, truth.length + 1)],
    });
  }
}

function* replay({ engine, noiseBp, seed }) {
  const { normal } = randomStream(seed);
  const fits = [];
  let drawn = -Infinity;
  for (const day of truth) {
    const smiles = quote(day, () => 1e-4 * noiseBp * normal());
    const started = performance.now();
    const params = calibrate(engines[engine], smiles, fits.at(-1) ?? FIRST_GUESS, network.domain);
    const elapsed = performance.now() - started;
    fits.push({
      ...params,
      ms: elapsed,
      rmse: 1e4 * rms(residuals(engines.exact, params, smiles)),
    });
    if (fits.length === truth.length || performance.now() - drawn > DRAW_EVERY_MS) {
      showFits(fits, noiseBp);
      drawn = performance.now();
    }
    yield;
  }
}

function restart(changes) {
  Object.assign(settings, changes);
  noise.show(settings.noiseBp, `${settings.noiseBp} bp`);
  run(replay(settings));
}

const noise = slider("noise", "Noise in each quote", { min: 0, max: 100, step: 5 }, (noiseBp) =>
  restart({ noiseBp }),
);
const engineNames = { surrogate: "Surrogate", exact: "Exact" };
byId("regimes-noise").append(noise.node);
byId("regimes-engine").append(
  choice("engine", "Engine", engineNames, (engine) => restart({ engine })).node,
);
byId("regimes-run").addEventListener("click", () => restart({ seed: settings.seed + 1 }));
byId("regimes-method").textContent =
  `A synthetic market turns from calm to stressed on day ${breakDay + 1}. Each day the exact pricer quotes ` +
  `${MATURITIES.length} expiries of ${DEVIATIONS.length} strikes from the true parameters, with noise added. ` +
  "Levenberg-Marquardt sees only those quotes, and starts from the day before's fit.";

export function showRegimes() {
  if (!byId("regimes").hasAttribute("aria-busy")) restart({});
}
