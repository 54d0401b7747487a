// Heston parameters, held as { kappa, theta, xi, rho, v0 }.

export const PARAM_NAMES = ["kappa", "theta", "xi", "rho", "v0"];

/** Parameters from a function of each one's name and index. */
export const makeParams = (value) =>
  Object.fromEntries(PARAM_NAMES.map((name, i) => [name, value(name, i)]));

/** √w, where w is the expected total variance up to the maturity. */
export function rootVariance({ kappa, theta, v0 }, maturity) {
  const h = -Math.expm1(-kappa * maturity) / (kappa * maturity);
  return Math.sqrt(maturity * (theta * (1 - h) + v0 * h));
}

/** Map [0, 1] onto one axis of the network's domain: in logarithms, but for ρ. */
export function fromUnit(domain, name, unit) {
  const [low, high] = domain[name];
  const value = name === "rho" ? low + (high - low) * unit : low * (high / low) ** unit;
  return Math.min(Math.max(value, low), high);
}

export function toUnit(domain, name, value) {
  const [low, high] = domain[name];
  return name === "rho"
    ? (value - low) / (high - low)
    : Math.log(value / low) / Math.log(high / low);
}
