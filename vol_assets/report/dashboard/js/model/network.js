// The smile network: the twin of surrogate/features.py and forward.py, which have the formulas.

import { PARAM_NAMES, rootVariance } from "model/params";
import { decodeFloats } from "model/numbers";

/** A layer of weights.json, with each output's weights side by side. */
function decodeLayer({ outputs, values }) {
  const matrix = decodeFloats(values);
  const inputs = matrix.length / outputs - 1;
  const weights = new Float64Array(inputs * outputs);
  for (let i = 0; i < inputs; i++) {
    for (let j = 0; j < outputs; j++) weights[j * inputs + i] = matrix[i * outputs + j];
  }
  return { weights, bias: matrix.subarray(inputs * outputs), out: new Float64Array(outputs) };
}

function applyLayer({ weights, bias, out }, x, activate) {
  const n = x.length;
  for (let j = 0; j < out.length; j++) {
    const row = j * n;
    // Separate sums let the processor overlap the additions.
    let a = bias[j],
      b = 0,
      c = 0,
      d = 0,
      i = 0;
    for (; i + 3 < n; i += 4) {
      a += weights[row + i] * x[i];
      b += weights[row + i + 1] * x[i + 1];
      c += weights[row + i + 2] * x[i + 2];
      d += weights[row + i + 3] * x[i + 3];
    }
    for (; i < n; i++) a += weights[row + i] * x[i];
    const sum = a + b + c + d;
    out[j] = activate ? sum / (1 + Math.exp(-sum)) : sum;
  }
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
