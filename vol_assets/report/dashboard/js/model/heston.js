// The exact pricer: the scalar twin of pricing/contour.py, which describes the method.

import { totalVol } from "model/black";
import { affine, complex, divide, multiply } from "model/complex";
import { logMoment, momentSpan } from "model/moments";

const BEND = Math.PI / 8;
const STEP = 0.09;
const MAX_HALVINGS = 3;
const MAX_NODES = 4096;
const STEP_TOLERANCE = 1e-12; // estimated relative error of the midpoint rule
const NEGLIGIBLE = 1e-13; // size of a term, against the first
const MAX_CANCELLATION = 300; // against that of the strike which the contour was placed for
const NARROW_SPAN = 0.05; // under this, cross between the poles at 0 and 1 instead
const GOLDEN = (Math.sqrt(5) - 1) / 2;

/** Far out, the integrand goes as exp(−s·(k + ρ·(v0 + κθT)/ξ)). */
function bendFor({ kappa, theta, xi, rho, v0 }, maturity, k) {
  return k + (rho * (v0 + kappa * theta * maturity)) / xi > 0 ? BEND : -BEND;
}

/** Golden-section search, until the ends are within 1 of the least. Gives it and both ends. */
function bracketMinimum(probe, low, high) {
  const inner = (from, to) => probe(from.x + GOLDEN * (to.x - from.x));
  let [left, right] = [probe(low), probe(high)];
  let best = inner(left, right);
  for (let i = 0; i < 60 && (i < 9 || left.size + right.size - 2 * best.size > 1); i++) {
    const onLeft = best.x - left.x > right.x - best.x;
    const trial = onLeft ? inner(right, left) : inner(left, right);
    const [a, b] = onLeft ? [trial, best] : [best, trial];
    if (a.size < b.size) [best, right] = [a, b];
    else [left, best] = [a, b];
  }
  return [left, best, right];
}

/** s(y) = crossing + scale·(sin(bend + iy) − sin(bend)), through the saddle of one strike. */
class Contour {
  constructor(params, maturity, k, wing, wingSpan, step) {
    const [side, span] = wingSpan < NARROW_SPAN ? [-wing, 1] : [wing, wingSpan];
    const probe = (x) => {
      const at = span / (1 + Math.exp(-x));
      const c = 0.5 + 0.5 * wing + side * at;
      const moment = logMoment(params, maturity, complex(c, 0)).re;
      const size = moment - side * at * k - Math.log(Math.abs(c * (c - 1)) * (span - at));
      return { x, at, c, moment, size };
    };
    const [left, best, right] = bracketMinimum(probe, -28, 10);
    const slope = (end) => (end.size - best.size) / (end.at - best.at);
    const curvature = (2 * (slope(right) - slope(left))) / (right.at - left.at);
    const room = 2 * Math.min(best.at, span - best.at);
    this.params = params;
    this.maturity = maturity;
    this.step = step;
    this.crossing = best.c;
    this.logMoment = best.moment;
    this.scale = Math.min(room, 3 / Math.sqrt(Math.max(curvature, 1e-200)));
    this.bend = bendFor(params, maturity, k);
    this.nodes = []; // made as strikes need them
  }

  makeNode(index) {
    const y = this.step * (index + 0.5);
    const [sin, cos] = [this.scale * Math.sin(this.bend), this.scale * Math.cos(this.bend)];
    const [sinh, cosh] = [Math.sinh(y), Math.cosh(y)];
    const offset = complex(sin * (cosh - 1), cos * sinh);
    const s = affine(offset, 1, this.crossing);
    const tangent = affine(complex(cos * cosh, -sin * sinh), this.step / Math.PI);
    return {
      offset,
      moment: affine(logMoment(this.params, this.maturity, s), 1, -this.logMoment),
      weight: divide(tangent, multiply(s, affine(s, 1, -1))),
    };
  }

  /** The sum, the sum of the terms' sizes, and the error of a rule with twice the step. */
  integrate(k) {
    let [value, size, coarse, negligible, quiet] = [0, 0, 0, 0, 0];
    for (let j = 0; j < MAX_NODES; j++) {
      const { offset, moment, weight } = (this.nodes[j] ??= this.makeNode(j));
      const height = Math.exp(moment.re - offset.re * k);
      const phase = moment.im - offset.im * k;
      const cos = height * Math.cos(phase);
      const sin = height * Math.sin(phase);
      const re = cos * weight.re - sin * weight.im;
      const im = cos * weight.im + sin * weight.re;
      const termSize = Math.abs(re) + Math.abs(im);
      value += re;
      size += termSize;
      coarse += j % 2 ? -im : im;
      if (j === 0) negligible = NEGLIGIBLE * termSize;
      quiet = termSize > negligible ? 0 : quiet + 1;
      if (quiet === 2) return { value, size, coarse };
    }
    return { value: NaN, size: NaN, coarse: NaN };
  }
}

/** Fill in vols outwards from the money: calls upwards (`side` 1) or puts downwards. */
function priceWing(params, maturity, k, first, side, vols) {
  const span = momentSpan(params, maturity, side);
  let [path, anchor, halvings, allowed] = [null, -1, 0, 0];
  for (let i = first; i >= 0 && i < k.length;) {
    // A strike whose wave turns too far between nodes would alias, unseen by the error check.
    const aliased = path && Math.abs(k[i] - k[anchor]) * path.scale * path.step > Math.PI / 2;
    if (!path || aliased || bendFor(params, maturity, k[i]) !== path.bend) {
      halvings = anchor === i ? halvings + 1 : 0;
      path = new Contour(params, maturity, k[i], side, span, STEP / 2 ** halvings);
      anchor = i;
    }
    const { value: sum, size, coarse } = path.integrate(k[i]);
    const logUnit = path.logMoment + (1 - path.crossing) * k[i];
    // Between the poles, the integral lacks the residue of one of them.
    const value = sum + (span < NARROW_SPAN ? Math.exp(Math.min(k[i], 0) - logUnit) : 0);
    if (anchor === i) allowed = (MAX_CANCELLATION * size) / Math.abs(value);
    const error = (coarse / size) ** 2 * Math.abs(size / value); // halving a step squares its error
    const sound = error <= STEP_TOLERANCE && size <= allowed * value;
    if (!sound && (anchor !== i || halvings < MAX_HALVINGS)) {
      path = null;
      continue;
    }
    const resolved = error < 1e-6 && value > 1e-13 * size;
    vols[i] = resolved ? totalVol(k[i], logUnit + Math.log(value)) / Math.sqrt(maturity) : NaN;
    i += side;
  }
}

/** Implied vols at ascending log-moneyness `k`. NaN where a price cannot be resolved. */
export function exactSmile(params, maturity, k) {
  const vols = new Array(k.length).fill(NaN);
  const puts = k.filter((x) => x < 0).length;
  priceWing(params, maturity, k, puts, 1, vols);
  priceWing(params, maturity, k, puts - 1, -1, vols);
  return vols;
}
