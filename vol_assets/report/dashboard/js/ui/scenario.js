// The parameters on the sliders, and their surface. The Surface and Residuals tabs share both.

import { ONE_DELTA, deltaScore } from "model/black";
import { differenceBp, linspace, rootspace, sizes } from "model/numbers";
import { fromUnit, makeParams, rootVariance, toUnit } from "model/params";
import { content, engines, network } from "ui/content";
import { byId, choice, element, oncePerFrame, slider } from "ui/dom";
import { PARAMS, paramLabel, paramValue, whole } from "ui/format";
import { chosenMark, tickerLabel } from "ui/marks";
import { MATURITY_AXIS } from "ui/plots";

const STEPS = 200;
const MATURITIES = rootspace(14 / 365, 2, 28);

const AXES = {
  strike: {
    x: linspace(0.75, 1.2, 46),
    layout: { title: { text: "strike / forward" }, tickformat: ".0%" },
    logMoneyness: (x) => Math.log(x),
  },
  deviations: {
    x: linspace(-6, 3, 46),
    layout: { title: { text: "ln(strike / forward) / √w" }, tickformat: ".1~f" },
    logMoneyness: (x, rootW) => x * rootW,
  },
};

const startingParams = () => makeParams((name) => (chosenMark ?? content.regimes[0])[name]);

export const scenario = { params: startingParams(), axis: "strike" };

function change(changes) {
  Object.assign(scenario, changes);
  document.dispatchEvent(new Event("scenariochanged"));
}

document.addEventListener("markchosen", () => change({ params: startingParams() }));

/** Both pricers' vols at one maturity. `network` is NaN where the network has no cover. */
export function scenarioSmile(maturity) {
  const { params, axis } = scenario;
  const k = AXES[axis].x.map((x) => AXES[axis].logMoneyness(x, rootVariance(params, maturity)));
  const exact = engines.exact(params, maturity, k);
  const vols = network.smile(params, maturity, k);
  const quoted = k.map((x, i) => Math.abs(deltaScore(x, maturity, exact[i])) <= ONE_DELTA);
  return { exact, network: vols, difference: differenceBp(vols, exact), quoted };
}

/** Grids with a row for each maturity, and the sizes of the errors: all, and at 1% to 99% delta. */
export function scenarioSurface() {
  const smiles = MATURITIES.map(scenarioSmile);
  const { x, layout } = AXES[scenario.axis];
  const y = MATURITIES.map(Math.sqrt);
  return {
    x,
    y,
    // Plotly can't work out a range where every point is blank.
    xaxis: { ...structuredClone(layout), range: [x[0], x.at(-1)] },
    yaxis: { ...MATURITY_AXIS, range: [y[0], y.at(-1)] },
    days: smiles.map(({ exact }, row) => exact.map(() => Math.round(365 * MATURITIES[row]))),
    exact: smiles.map((smile) => smile.exact),
    surrogate: smiles.map((smile) => smile.network.map((vol, i) => vol || smile.exact[i])),
    difference: smiles.map((smile) => smile.difference),
    errors: sizes(smiles.flatMap((smile) => smile.difference)),
    quotedErrors: sizes(
      smiles.flatMap((smile) => smile.difference.filter((_, i) => smile.quoted[i])),
    ),
  };
}

/** Says how many of a surface's points the network does not cover, and what becomes of them. */
export function coverNote(surface, fate) {
  const points = surface.x.length * surface.y.length;
  const missed = points - surface.errors.length;
  if (!missed) return `The network covers all ${whole(points)} points.`;
  const limit = network.outside(scenario.params).length ? "domain" : "strike range";
  return `${whole(missed)} of ${whole(points)} points lie outside the network's ${limit}: ${fate}.`;
}

function outsideNote() {
  const reasons = network.outside(scenario.params).map((name) => {
    const value = `${PARAMS[name].symbol} = ${paramValue(name, scenario.params[name])}`;
    return `${value} is outside the network's domain, ${network.domain[name].join(" to ")}.`;
  });
  return reasons.length
    ? `${reasons.join(" ")} Only the exact pricer answers until you move the slider.`
    : "";
}

/** Fill a tab's controls. Gives the function that shows the tab, which `draw` then keeps current. */
export function addControls(tab, draw) {
  const sliders = Object.keys(PARAMS).map((name) => {
    const move = (position) =>
      change({
        params: { ...scenario.params, [name]: fromUnit(network.domain, name, position / STEPS) },
      });
    return { name, ...slider(`${tab}-${name}`, paramLabel(name), { min: 0, max: STEPS }, move) };
  });
  const axisNames = { strike: "Strike", deviations: "Standard deviations" };
  const axis = choice(`${tab}-axis`, "Strike axis", axisNames, (name) => change({ axis: name }));
  const outside = element("p", { class: "notice", id: `${tab}-outside`, role: "status" });
  const reset = element("button", { id: `${tab}-reset` });
  reset.addEventListener("click", () => change({ params: startingParams() }));
  byId(`${tab}-controls`).append(...sliders.map(({ node }) => node), outside, reset, axis.node);

  function sync() {
    for (const { name, show } of sliders) {
      const value = scenario.params[name];
      show(STEPS * toUnit(network.domain, name, value), paramValue(name, value));
    }
    axis.show(scenario.axis);
    outside.textContent = outsideNote();
    outside.hidden = !outside.textContent;
    const start = chosenMark && `${tickerLabel(chosenMark.ticker)} on ${chosenMark.trade_date}`;
    reset.textContent = `Reset to ${start ?? "a synthetic calm day"}`;
  }

  const redraw = oncePerFrame(() => byId(tab).hidden || draw());
  document.addEventListener("scenariochanged", () => {
    sync();
    redraw();
  });
  sync();
  return draw;
}
