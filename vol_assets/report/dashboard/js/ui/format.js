// Numbers and names as the page shows them. A missing number is a dash.

const shown =
  (format) =>
  (x, ...options) =>
    Number.isFinite(x) ? format(x, ...options).replace("-", "−") : "–";

export const fixed = shown((x, digits) => x.toFixed(digits));
export const significant = shown((x, digits = 3) =>
  x.toLocaleString("en-US", { minimumSignificantDigits: digits, maximumSignificantDigits: digits }),
);
export const whole = shown((x) => Math.round(x).toLocaleString("en-US"));
export const percent = shown((x, digits = 1) => `${(100 * x).toFixed(digits)}%`);
export const signed = shown((x, digits) =>
  x.toLocaleString("en-US", {
    signDisplay: "exceptZero",
    minimumFractionDigits: digits,
    maximumFractionDigits: digits,
  }),
);
export const bp = shown((x) => `${x.toFixed(Math.abs(x) < 1 ? 3 : Math.abs(x) < 10 ? 2 : 1)} bp`);
export const ms = shown((x) => `${significant(x, 2)} ms`);
export const strikeText = shown((x) => x.toLocaleString("en-US", { maximumFractionDigits: 2 }));
const inDollars = (signDisplay, digits = { maximumFractionDigits: 0 }) =>
  shown(
    new Intl.NumberFormat("en-US", {
      style: "currency",
      currency: "USD",
      signDisplay,
      ...digits,
    }).format,
  );
export const dollars = inDollars("negative");
export const signedDollars = inDollars("exceptZero");
const compactDollars = inDollars("exceptZero", {
  notation: "compact",
  maximumSignificantDigits: 3,
});
export const shortDollars = (x) => compactDollars(Math.round(x));
export const counted = (n, noun) => `${whole(n)} ${noun}${Math.round(n) === 1 ? "" : "s"}`;

export const PARAMS = {
  v0: { symbol: "v₀", meaning: "spot variance", digits: 4 },
  theta: { symbol: "θ", meaning: "long-run variance", digits: 4 },
  kappa: { symbol: "κ", meaning: "mean reversion", digits: 2 },
  xi: { symbol: "ξ", meaning: "vol of vol", digits: 3 },
  rho: { symbol: "ρ", meaning: "correlation", digits: 3 },
};

export const paramLabel = (name) => `${PARAMS[name].symbol} ${PARAMS[name].meaning}`;
export const listOf = (names) => (names ? names.split(",") : []);
export const symbols = (names) => names.map((name) => PARAMS[name].symbol).join(", ");

/** With more digits where the usual ones would show a small value as zero. */
export function paramValue(name, value) {
  const { digits } = PARAMS[name];
  return value > 0 && value < 10 ** (1 - digits) ? significant(value, 2) : fixed(value, digits);
}
