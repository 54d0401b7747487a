// Levenberg-Marquardt in x = (ln κ, ln θ, ln ξ, atanh ρ, ln v0), inside the network's domain.

import { residuals } from "model/engines";
import { clamp, rms } from "model/numbers";
import { PARAM_NAMES, makeParams } from "model/params";

const MAX_ITERATIONS = 60;
const MAX_STEP = 1;
const BUMP = 1e-5; // for finite differences
const TOLERANCE = 1e-5; // the gain in RMSE, as a share of it, under which a fit has converged

const dot = (a, b) => a.reduce((total, x, i) => total + x * b[i], 0);

function moved(params, step, domain) {
  return makeParams((name, i) => {
    const value = params[name];
    const next =
      name === "rho" ? Math.tanh(Math.atanh(value) + step[i]) : value * Math.exp(step[i]);
    return clamp(next, ...domain[name]);
  });
}

/** Solve (JᵀJ + damping)·step = −Jᵀr by Gauss-Jordan elimination, which needs no pivots here. */
function dampedStep(columns, r, damping) {
  const rows = columns.map((a, i) => [
    ...columns.map((b, j) => dot(a, b) + (i === j ? damping : 0)),
    -dot(a, r),
  ]);
  rows.forEach((pivot, i) => {
    for (const row of rows.filter((other) => other !== pivot)) {
      const factor = row[i] / pivot[i];
      pivot.forEach((value, j) => (row[j] -= factor * value));
    }
  });
  const step = rows.map((row, i) => row.at(-1) / row[i]);
  const shrink = Math.min(MAX_STEP / Math.max(...step.map(Math.abs)), 1);
  return step.map((x) => x * shrink);
}

/** The parameters that fit smiles of { maturity, k, vol } best, from `start`. */
export function calibrate(engine, smiles, start, domain) {
  let params = start;
  let r = residuals(engine, params, smiles);
  let damping = 1e-4;
  for (let iteration = 0; iteration < MAX_ITERATIONS; iteration++) {
    const columns = PARAM_NAMES.map((name) => {
      const bump = params[name] < domain[name][1] - 10 * BUMP ? BUMP : -BUMP;
      const step = PARAM_NAMES.map((other) => (other === name ? bump : 0));
      return residuals(engine, moved(params, step, domain), smiles).map(
        (x, i) => (x - r[i]) / bump,
      );
    });
    const before = rms(r);
    for (; damping < 1e6; damping *= 8) {
      const trial = moved(params, dampedStep(columns, r, damping), domain);
      const trialR = residuals(engine, trial, smiles);
      if (rms(trialR) < before) {
        [params, r, damping] = [trial, trialR, damping / 8];
        break;
      }
    }
    if (before - rms(r) <= TOLERANCE * before + 1e-9) break;
  }
  return params;
}
