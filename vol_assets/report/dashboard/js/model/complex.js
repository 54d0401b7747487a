// The complex arithmetic that the exact pricer needs. Branches are the principal ones.

export const complex = (re, im) => ({ re, im });
export const add = (a, b) => complex(a.re + b.re, a.im + b.im);
export const subtract = (a, b) => complex(a.re - b.re, a.im - b.im);
export const multiply = (a, b) => complex(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
export const norm = (z) => z.re * z.re + z.im * z.im;

/** slope·z + shift, for a real slope and shift. */
export const affine = (z, slope, shift = 0) => complex(slope * z.re + shift, slope * z.im);

export function divide(a, b) {
  const size = norm(b);
  return complex((a.re * b.re + a.im * b.im) / size, (a.im * b.re - a.re * b.im) / size);
}

export function exp(z) {
  const size = Math.exp(z.re);
  return complex(size * Math.cos(z.im), size * Math.sin(z.im));
}

export const log = (z) => complex(0.5 * Math.log(norm(z)), Math.atan2(z.im, z.re));

export function sqrt(z) {
  const large = Math.sqrt(0.5 * (Math.sqrt(norm(z)) + Math.abs(z.re))) || Number.MIN_VALUE;
  const small = (0.5 * z.im) / large;
  return z.re >= 0 ? complex(large, small) : complex(Math.abs(small), z.im < 0 ? -large : large);
}

/** Horner's rule, with real coefficients from the constant term up. */
export function polynomial(z, coefficients) {
  return coefficients.reduceRight((sum, c) => affine(multiply(sum, z), 1, c), complex(0, 0));
}
