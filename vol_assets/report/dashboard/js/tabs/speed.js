// The Speed tab: random surfaces, timed and scored in this browser.

import { largest, mean, median, quantile, randomStream } from "model/numbers";
import { fromUnit, makeParams } from "model/params";
import { EXPIRIES, STRIKES, scoreSurface } from "model/scoring";
import { network } from "ui/content";
import { byId, showFigures, showTable, stepper } from "ui/dom";
import { PARAMS, bp, fixed, ms, paramValue, significant, whole } from "ui/format";
import { colour, dots, draw } from "ui/plots";

const SURFACES = 30;
const DRAW_EVERY = 5;

const run = stepper("speed");
let seed = 0;

const COLUMNS = {
  surface: (_, i) => `${i + 1}`,
  ...Object.fromEntries(
    Object.entries(PARAMS).map(([name, { symbol }]) => [
      symbol,
      ({ params }) => paramValue(name, params[name]),
    ]),
  ),
  "surrogate, ms": (score) => fixed(score.surrogateMs, 2),
  "exact, ms": (score) => fixed(score.exactMs, 2),
  "mean error, bp": (score) => fixed(mean(score.errors), 3),
  "largest, bp": (score) => fixed(largest(score.errors), 3),
};

function showScores(scores) {
  const [surrogate, exact] = ["surrogateMs", "exactMs"].map((name) =>
    scores.map((score) => score[name]),
  );
  const errors = scores.flatMap((score) => score.errors);
  const ratio = median(exact) / median(surrogate);
  showFigures("speed-figures", [
    {
      key: "surrogate",
      label: "Surrogate",
      value: ms(median(surrogate)),
      note: "median for a surface",
    },
    { key: "exact", label: "Exact pricer", value: ms(median(exact)), note: "median for a surface" },
    {
      key: "ratio",
      label: "Speed-up",
      value: `${significant(ratio, 2)}×`,
      note: "in this browser",
    },
    {
      key: "mean",
      label: "Mean error",
      value: bp(mean(errors)),
      note: `over ${whole(errors.length)} vols`,
    },
    { key: "p99", label: "99th percentile", value: bp(quantile(errors, 0.99)) },
    { key: "largest", label: "Largest", value: bp(largest(errors)) },
  ]);
  const x = scores.map((_, i) => i + 1);
  const xaxis = { range: [0.4, SURFACES + 0.6], title: { text: "surface" }, showgrid: false };
  const bars = (name, y, tone) => ({ type: "bar", name, x, y, marker: { color: colour(tone) } });
  const times = [bars("surrogate", surrogate, "orange"), bars("exact", exact, "blue")];
  draw(byId("speed-times"), "Time for each surface", times, {
    xaxis,
    yaxis: { hoverformat: ".2f" },
    bargap: 0.25,
    hovermode: "x unified",
  });
  const each = (summary) => scores.map((score) => summary(score.errors));
  const sizes = [dots("largest", x, each(largest), "pink"), dots("mean", x, each(mean), "green")];
  draw(byId("speed-errors"), "Error on each surface", sizes, {
    xaxis,
    yaxis: { type: "log", dtick: "D2", tickformat: "~g", hoverformat: ".3f" },
    hovermode: "x unified",
  });
  showTable("speed-table", COLUMNS, scores);
}

function* scoreSurfaces() {
  const { uniform } = randomStream(++seed);
  const score = () =>
    scoreSurface(
      network,
      makeParams((name) => fromUnit(network.domain, name, uniform())),
    );
  const scores = [];
  score(); // the browser compiles both pricers on this one
  while (scores.length < SURFACES) {
    scores.push(score());
    byId("speed-status").textContent = `Scored ${scores.length} of ${SURFACES} surfaces`;
    if (scores.length % DRAW_EVERY === 0) showScores(scores);
    yield;
  }
}

byId("speed-run").addEventListener("click", () => run(scoreSurfaces()));
byId("speed-method").textContent =
  `Each surface is a random draw from the network's domain, with ${EXPIRIES} expiries of ${STRIKES} strikes ` +
  "from 1% to 99% delta, as far as its strike range goes. Both pricers run here as plain JavaScript: " +
  "the compiled ones of the daily job are faster.";

export function showSpeed() {
  if (!seed) run(scoreSurfaces());
}
