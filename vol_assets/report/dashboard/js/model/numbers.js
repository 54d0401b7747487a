// Small numerical helpers.

export const linspace = (low, high, n) =>
  Array.from({ length: n }, (_, i) => low + ((high - low) * i) / (n - 1));

/** Even in the square root, which suits maturities. */
export const rootspace = (low, high, n) =>
  linspace(Math.sqrt(low), Math.sqrt(high), n).map((x) => Math.min(Math.max(x * x, low), high));

export const clamp = (x, low, high) => Math.min(Math.max(x, low), high);
export const sum = (values) => values.reduce((total, x) => total + x, 0);
export const mean = (values) => sum(values) / values.length;
export const rms = (values) => Math.sqrt(mean(values.map((x) => x * x)));

/** The size of each finite value. */
export const sizes = (values) => values.filter(Number.isFinite).map(Math.abs);

/** NaN if there are no values. */
export function quantile(values, q) {
  const sorted = Float64Array.from(values).sort();
  const at = q * (sorted.length - 1);
  return sorted[Math.floor(at)] + (at % 1) * (sorted[Math.ceil(at)] - sorted[Math.floor(at)]);
}

export const median = (values) => quantile(values, 0.5);
export const largest = (values) => quantile(values, 1);

/** Linear, through ascending `xs`. NaN outside them. */
export function interpolate(x, xs, ys) {
  const i = xs.findIndex((other) => other >= x);
  if (xs[i] === x) return ys[i];
  return i < 1 ? NaN : ys[i - 1] + ((ys[i] - ys[i - 1]) * (x - xs[i - 1])) / (xs[i] - xs[i - 1]);
}

/** a − b, from vols to basis points. */
export const differenceBp = (a, b) => a.map((vol, i) => 1e4 * (vol - b[i]));

/** Seeded draws: Park and Miller's generator, with the Box-Muller transform for normal ones. */
export function randomStream(seed) {
  const modulus = 2 ** 31 - 1;
  let state = 1 + ((seed * 1_000_003) ** 2 % (modulus - 1));
  const uniform = () => (state = (state * 48271) % modulus) / modulus;
  const normal = () => Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform());
  return { uniform, normal };
}
