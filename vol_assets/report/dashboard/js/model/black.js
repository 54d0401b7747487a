// Black implied vol from a log price: the twin of pricing/black.py, which has the formulas.

const ROOT_PI = Math.sqrt(Math.PI);
const ROOT_TWO_PI = Math.sqrt(2 * Math.PI);
const LAST_STEP = 2e-5; // relative; Halley's method then leaves about its cube

/** exp(x²)·erfc(x) for x ≥ 0, to 1e-13: erf's series, then Laplace's continued fraction. */
function erfcx(x) {
  if (x < 2) {
    let sum = 0;
    for (let n = 3, term = x; term > 1e-17 * sum; n += 2) {
      sum += term;
      term *= (2 * x * x) / n;
    }
    return Math.exp(x * x) - (2 / ROOT_PI) * sum;
  }
  let fraction = x;
  for (let n = Math.ceil(8 + 180 / (x * x)); n > 0; n--) fraction = x + (0.5 * n) / fraction;
  return 1 / (ROOT_PI * fraction);
}

/** The total vol of an out-of-the-money option. NaN where the price is not inside its bounds. */
export function totalVol(k, logPrice) {
  const x = Math.abs(k);
  const target = logPrice - Math.min(k, 0);
  if (!(target < 0 && target > -Infinity)) return NaN;
  const tail = Math.sqrt(Math.max(-2 * (target + Math.LN2), 1e-30));
  const fromTail = (2 * x) / (tail + Math.sqrt(tail * tail + 2 * x));
  const floor = Math.max(fromTail, Math.exp(target) * ROOT_TWO_PI);
  let s = floor;
  for (let iteration = 0; iteration < 100; iteration++) {
    const d1 = 0.5 * s - x / s;
    const first = 0.5 * erfcx(Math.abs(d1) * Math.SQRT1_2);
    const second = 0.5 * erfcx((s - d1) * Math.SQRT1_2);
    const density = d1 < 0 ? 1 : Math.exp(-0.5 * d1 * d1);
    const scaled = Math.max(d1 < 0 ? first - second : 1 - density * (first + second), 1e-300);
    const slope = density / (scaled * ROOT_TWO_PI);
    const newton = (target - Math.log(scaled) + (d1 < 0 ? 0.5 * d1 * d1 : 0)) / slope;
    const curvature = (x * x) / (s * s * s) - 0.25 * s - slope;
    const step = newton / Math.max(1 + 0.5 * newton * curvature, 0.4);
    s = Math.max(s + step, floor);
    if (Math.abs(step) <= LAST_STEP * s) break;
  }
  return s;
}

/** −d₁, which rises with the strike: the call's delta is N(d₁). */
export function deltaScore(k, maturity, vol) {
  const s = vol * Math.sqrt(maturity);
  return k / s - 0.5 * s;
}

/** The score of a call with a delta of 1%. */
export const ONE_DELTA = 2.3263478740408408;
