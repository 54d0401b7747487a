// Timing both pricers on one surface, and measuring the network's error there.

import { ONE_DELTA, deltaScore } from "model/black";
import { exactSmile } from "model/heston";
import { differenceBp, interpolate, linspace, rootspace, sizes } from "model/numbers";
import { rootVariance } from "model/params";

export const EXPIRIES = 20;
export const STRIKES = 120;
const TRIES = 3;
const LEAST_MS = 4; // browsers blur their clocks by up to a millisecond

/** Strikes from a delta of 99% to one of 1%, as far as the network's strike range goes. */
function strikesByDelta(network, params, maturity) {
  const reach = 0.9999 * rootVariance(params, maturity);
  const k = linspace(...network.strikeRange, 33).map((z) => z * reach);
  const scores = exactSmile(params, maturity, k).map((vol, i) => deltaScore(k[i], maturity, vol));
  const [low, high] = [-ONE_DELTA, ONE_DELTA].map((score) => interpolate(score, scores, k));
  return linspace(Number.isNaN(low) ? k[0] : low, Number.isNaN(high) ? k.at(-1) : high, STRIKES);
}

function timedOnce(compute) {
  const start = performance.now();
  for (let calls = 1; ; calls++) {
    const vols = compute();
    const elapsed = performance.now() - start;
    if (elapsed >= LEAST_MS) return { vols: vols.flat(), ms: elapsed / calls };
  }
}

/** The best of a few tries, since anything else that the machine does only adds time. */
function timed(compute) {
  const tries = Array.from({ length: TRIES }, () => timedOnce(compute));
  return tries.reduce((best, other) => (other.ms < best.ms ? other : best));
}

/** Milliseconds for each pricer, and the size of each error in bp. */
export function scoreSurface(network, params) {
  const maturities = rootspace(...network.domain.maturity, EXPIRIES);
  const smiles = maturities.map((t) => [t, strikesByDelta(network, params, t)]);
  const exact = timed(() => smiles.map(([t, k]) => exactSmile(params, t, k)));
  const surrogate = timed(() => smiles.map(([t, k]) => network.smile(params, t, k)));
  const errors = sizes(differenceBp(surrogate.vols, exact.vols));
  return { params, exactMs: exact.ms, surrogateMs: surrogate.ms, errors };
}
