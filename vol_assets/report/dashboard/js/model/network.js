// The smile network: the twin of surrogate/features.py and forward.py, which have the formulas.

import { PARAM_NAMES, rootVariance } from "model/params";
import { unpack } from "model/packed";

const BLOCK = 4; // outputs summed side by side, which shares each input and overlaps the additions

/** A layer of weights.json, by blocks of outputs: in each, the inputs' rows and then the bias. */
function decodeLayer({ outputs, values }) {
  const matrix = unpack({ f4: values });
  const inputs = matrix.length / outputs - 1;
  const weights = [];
  for (let j = 0; j < outputs; j += BLOCK) {
    for (let i = 0; i <= inputs; i++) {
      for (let b = j; b < j + BLOCK; b++) weights.push(b < outputs ? matrix[i * outputs + b] : 0);
    }
  }
  return { weights: Float64Array.from(weights), out: new Float64Array(outputs) };
}

function applyLayer({ weights, out }, x, activate) {
  for (let j = 0, at = 0; j < out.length; j += BLOCK, at += BLOCK) {
    let a = 0;
    let b = 0;
    let c = 0;
    let d = 0;
    for (let i = 0; i < x.length; i++, at += BLOCK) {
      const input = x[i];
      a += weights[at] * input;
      b += weights[at + 1] * input;
      c += weights[at + 2] * input;
      d += weights[at + 3] * input;
    }
    // A typed array ignores writes past its end, as those of a padded block are.
    out[j] = a + weights[at];
    out[j + 1] = b + weights[at + 1];
    out[j + 2] = c + weights[at + 2];
    out[j + 3] = d + weights[at + 3];
  }
  for (let j = 0; activate && j < out.length; j++) out[j] /= 1 + Math.exp(-out[j]);
  return out;
}

/** A smile's features, and the map from log-moneyness to a position in [−1, 1]. */
function smileFrame(params, t, strikeRange) {
  const { kappa, theta, xi, rho, v0 } = params;
  const a = kappa * t;
  const h = -Math.expm1(-a) / a;
  const rootW = rootVariance(params, t);
  const supply = v0 + a * theta;
  const cosine = Math.sqrt(1 - rho * rho);
  const share = (v0 * h * t) / rootW ** 2;
  const damped = (xi * t) / (1 + a / 2);
  const stretch = (k) => Math.asinh(((k * xi) / supply + rho) / cosine);
  const [low, high] = strikeRange.map((z) => stretch(z * rootW));
  const logged = [
    a + 0.05,
    share + 0.02,
    1.02 - share,
    damped / rootW + 0.1,
    rootW + 0.3,
    xi * t + 0.3,
    damped + 0.5,
    (xi * rootW) / supply + 0.1,
  ];
  const plain = [share, rho, cosine, Math.atanh(rho), low, high, v0 / supply, h];
  return {
    features: Float64Array.from([...logged.map(Math.log), ...plain]),
    level: rootW / Math.sqrt(t),
    position: (k) => (2 * stretch(k) - low - high) / (high - low),
  };
}

/** Clenshaw's recurrence. */
function chebyshevSum(coefficients, position) {
  let later = 0,
    latest = 0;
  for (let j = coefficients.length - 1; j > 0; j--) {
    const next = coefficients[j] + 2 * position * later - latest;
    latest = later;
    later = next;
  }
  return coefficients[0] + position * later - latest;
}

export class Network {
  /** From the content of weights.json, and the range of k/√w that its format fixes. */
  constructor({ domain, layers, fingerprint }, strikeRange) {
    Object.assign(this, { domain, fingerprint, strikeRange, layers: layers.map(decodeLayer) });
  }

  covers(name, value) {
    return value >= this.domain[name][0] && value <= this.domain[name][1];
  }

  /** The names of the parameters that lie outside the domain. */
  outside(params) {
    return PARAM_NAMES.filter((name) => !this.covers(name, params[name]));
  }

  /** Implied vols at log-moneyness `k`. NaN outside the domain or the strike range. */
  smile(params, maturity, k) {
    if (this.outside(params).length || !this.covers("maturity", maturity)) return k.map(() => NaN);
    const { features, level, position } = smileFrame(params, maturity, this.strikeRange);
    const last = this.layers.length - 1;
    const coefficients = this.layers.reduce(
      (x, layer, i) => applyLayer(layer, x, i < last),
      features,
    );
    return k.map((x) => {
      const t = position(x);
      return Math.abs(t) <= 1 ? level * Math.exp(chebyshevSum(coefficients, t)) : NaN;
    });
  }
}
