// A mark in words and numbers: its age and flags, its origin, what was dropped.

import { sum } from "model/numbers";
import { byId, element } from "ui/dom";
import * as format from "ui/format";
import { DAY_MS, MODELS, previousMark } from "ui/marks";

const FITS = [MODELS.heston, MODELS.heston_pp];
const NEW_YORK = new Intl.DateTimeFormat("en-US", { timeZone: "America/New_York" });

/** In calendar days, to today in New York. */
function age(mark) {
  const parts = NEW_YORK.formatToParts(Date.now());
  const { year, month, day } = Object.fromEntries(parts.map(({ type, value }) => [type, value]));
  const days = (Date.UTC(year, month - 1, day) - Date.parse(mark.trade_date)) / DAY_MS;
  if (days < 0) return "Dated in the future";
  return days ? `${format.counted(days, "day")} old` : "Today's mark";
}

function ageBadge(mark) {
  if (mark.ticker.synthetic || mark !== mark.ticker.marks.at(-1)) return ["", age(mark)];
  if (Date.now() < Date.parse(mark.ticker.next_close)) return ["good", age(mark)];
  return ["warning", `${age(mark)}: a later session has closed`];
}

export function showBadges(mark) {
  const badges = [
    mark.ticker.synthetic && ["synthetic", "Synthetic data"],
    ageBadge(mark),
    mark.regime && [mark.regime, `Regime: ${mark.regime}`],
    mark.is_intraday && ["warning", "Intraday quotes"],
    mark.is_partial && ["warning", "Partial chain"],
    mark.rate_is_stale && ["warning", "Stale rate"],
    ...FITS.map(({ label, prefix }) => {
      const names = format.listOf(mark[`${prefix}active_bounds`]);
      return names.length && ["warning", `${label} on a bound: ${format.symbols(names)}`];
    }),
    mark.unidentified &&
      !mark.prior && [
        "warning",
        `Unidentified: ${format.symbols(format.listOf(mark.unidentified))}`,
      ],
  ].filter(Boolean);
  // Only a change is written, since a screen reader reads this list out each time.
  if (byId("badges").textContent === badges.map(([, text]) => text).join("")) return;
  byId("badges").replaceChildren(
    ...badges.map(([tone, text]) => element("li", { class: `badge ${tone}` }, text)),
  );
}

function howFitted(mark, { label, prefix }) {
  const names = ["engine", "fallback_reason", "audit_gap_bp"];
  const [engine, reason, gap] = names.map((name) => mark[prefix + name]);
  const audit = `the network was at most ${format.bp(gap)} off the exact pricer`;
  return [
    [`${label}'s engine`, (engine || "no fit") + (reason ? `, because ${reason}` : "")],
    [`${label}'s audit`, Number.isFinite(gap) && audit],
  ];
}

function showProvenance(mark) {
  const { detail } = mark;
  const feller = (2 * mark.kappa * mark.theta) / mark.xi ** 2;
  const facts = {
    ...Object.fromEntries(FITS.flatMap((fit) => howFitted(mark, fit))),
    Prior: mark.prior && "a weak one, from this day's quotes",
    Network: detail?.model,
    Source: detail?.source,
    Expiries: detail && format.whole(detail.expiries.length),
    Rate: format.percent(mark.rate, 2) + (detail ? `, of ${detail.rate_date}` : ""),
    Warnings: detail?.warnings.join(" "),
    "Feller ratio": `2κθ/ξ² = ${format.significant(feller, 2)}`,
  };
  const rows = Object.entries(facts).filter(([, text]) => text);
  byId("provenance").replaceChildren(
    ...rows.flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]),
  );
}

function showDropped({ detail, n_quotes: kept }) {
  byId("dropped-card").hidden = !detail;
  const counts = Object.entries(detail?.dropped ?? {}).sort(([, a], [, b]) => b - a);
  const total = sum(counts.map(([, count]) => count));
  byId("dropped-total").textContent =
    `${format.whole(total)} of ${format.whole(total + kept)} raw quotes`;
  const rows = counts.map(([reason, count]) =>
    element(
      "tr",
      {},
      element("th", { scope: "row" }, reason.replaceAll("_", " ")),
      element("td", {}, format.whole(count)),
      element("td", {}, element("div", { style: `width: ${(100 * count) / counts[0][1]}%` })),
    ),
  );
  byId("dropped").replaceChildren(...rows);
}

export function showMark(mark) {
  const before = previousMark(mark);
  showBadges(mark);
  byId("since").textContent = before ? `changes since ${before.trade_date}` : "";
  showProvenance(mark);
  showDropped(mark);
}
