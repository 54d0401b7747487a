// Heston's moment function M(s) = E[exp(s·ln(S_T / forward))]: the twin of pricing/transform.py.

import * as C from "model/complex";

// Series for where the closed forms cancel: |argument| under 0.02.
const SMALL = 0.02 ** 2;
const DECAY = [1, -2, 6, -24, 120, -720, 5040, -40320].map((n) => 1 / n); // (1 − e^−x)/x
const LOG_RATIO = [1, -2, 3, -4, 5, -6, 7, -8, 9, -10].map((n) => 1 / n); // ln(1 + y)/y

export function logMoment({ kappa, theta, xi, rho, v0 }, maturity, s) {
  const xi2 = xi * xi;
  const beta = C.affine(s, -rho * xi, kappa);
  const q = C.multiply(s, C.affine(s, 1, -1));
  const linear = C.affine(s, -xi2 * (1 - rho) * (1 + rho), xi * (xi - 2 * kappa * rho));
  const d = C.sqrt(C.affine(C.multiply(s, linear), 1, kappa * kappa));
  const opposed = beta.re * d.re + beta.im * d.im < 0;
  const r = opposed ? C.affine(C.subtract(beta, d), 1 / xi2) : C.divide(q, C.add(beta, d));
  const dt = C.affine(d, maturity);
  const decay =
    C.norm(dt) < SMALL
      ? C.polynomial(dt, DECAY)
      : C.divide(C.affine(C.exp(C.affine(dt, -1)), -1, 1), dt);
  const e = C.affine(decay, maturity);
  const y = C.affine(C.multiply(r, e), 0.5 * xi2);
  const onePlusY = C.affine(y, 1, 1);
  const ratio = C.norm(y) < SMALL ? C.polynomial(y, LOG_RATIO) : C.divide(C.log(onePlusY), y);
  const a = C.multiply(r, C.affine(C.multiply(e, ratio), -1, maturity));
  const b = C.divide(C.multiply(q, e), onePlusY);
  return C.add(C.affine(a, kappa * theta), C.affine(b, 0.5 * v0));
}

/** When the real moment M(s) turns infinite, for s outside [0, 1]. */
function explosionTime({ kappa, xi, rho }, s) {
  const beta = kappa - rho * xi * s;
  const spread = xi * xi * s * (s - 1);
  const discriminant = beta * beta - spread;
  const root = Math.sqrt(Math.abs(discriminant) + 1e-200);
  if (discriminant < 0) return (2 * Math.atan2(root, -beta)) / root;
  return beta < 0 ? Math.log((beta - root) ** 2 / spread) / root : Infinity;
}

/** A tight bound on how far finite moments reach above 1 (`side` 1) or below 0 (−1). */
export function momentSpan(params, maturity, side) {
  let low = -6; // the span's logarithm
  for (let width = 13.5; width > 3e-5; width /= 2) {
    if (explosionTime(params, 0.5 + side * (0.5 + Math.exp(low + width))) > maturity) low += width;
  }
  return Math.exp(low);
}
