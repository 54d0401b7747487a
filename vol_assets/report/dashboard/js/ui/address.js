// The tab, ticker and day live in the address, as #/market?ticker=SPY&day=2026-08-03. A control
// only changes the address, and the page follows it, so Back, Forward and a reload can't part them.

let show;

export function readAddress() {
  const [tab, query] = location.hash.slice(2).split("?");
  const fields = new URLSearchParams(query);
  return { tab, ticker: fields.get("ticker"), day: fields.get("day") };
}

/** Change some parts of the address, as a new step in the browser's history. */
export function go(changes) {
  const { tab, ...fields } = { ...readAddress(), ...changes };
  const query = new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
  const hash = `#/${tab || "market"}${query.size ? `?${query}` : ""}`;
  if (hash !== location.hash) history.pushState(null, "", hash);
  show(readAddress());
}

/** Call `listener` with the address now, and whenever it changes. */
export function followAddress(listener) {
  show = listener;
  addEventListener("hashchange", () => show(readAddress()));
  show(readAddress());
}
