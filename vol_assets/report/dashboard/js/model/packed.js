// Reading what packing.py wrote.

function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes.buffer;
}

/** IEEE 754's 16-bit form, which few browsers can read by themselves. */
function half(bits) {
  const [sign, exponent, fraction] = [bits >> 15 ? -1 : 1, (bits >> 10) & 31, bits & 1023];
  if (exponent === 31) return NaN;
  return sign * (exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24);
}

/** A typed array, from { f2 }, { f4 } or { f8 }: base64 floats of so many bytes each. */
export function unpack({ f2, f4, f8 }) {
  if (f2 !== undefined) return Float32Array.from(new Uint16Array(bytesOf(f2)), half);
  return f4 === undefined ? new Float64Array(bytesOf(f8)) : new Float32Array(bytesOf(f4));
}

/** Gives a function that makes objects of a table's rows, from `start` up to `end`. */
export function openTable({ length, numbers, words }) {
  const columns = [
    ...Object.entries(numbers).map(([name, packed]) => [name, unpack(packed)]),
    ...Object.entries(words).map(([name, { texts, codes }]) => [name, codes.map((i) => texts[i])]),
  ];
  return (start = 0, end = length) =>
    Array.from({ length: end - start }, (_, i) =>
      Object.fromEntries(columns.map(([name, values]) => [name, values[start + i]])),
    );
}

export const readTable = (table) => openTable(table)();
