// At-the-money vol by maturity, and the events that it implies.

import { interpolate } from "model/numbers";
import { byId, showTable } from "ui/dom";
import { percent } from "ui/format";
import { MODELS, previousMark, smilesOf } from "ui/marks";
import { MATURITY_AXIS, PERCENT_AXIS, colour, dots, draw, line, rule } from "ui/plots";

const rootMaturities = (smiles) => smiles.map((smile) => Math.sqrt(smile.maturity));
const quoted = (smiles, side) => smiles.map((smile) => interpolate(0, smile.k, smile[side]));

function hover(smiles) {
  const text = smiles.map((smile) => `${smile.expiry}, ${smile.days} days`);
  return { text, hovertemplate: "%{text}: %{y:.2%}" };
}

function atTheMoney(name, smiles, vols, tone, dash) {
  const style = { line: { color: colour(tone), width: 1.5, dash }, ...hover(smiles) };
  return line(name, rootMaturities(smiles), vols, tone, style);
}

function showEvents(events) {
  byId("events-card").hidden = !events.length;
  const columns = {
    after: (event) => event.after,
    "by expiry": (event) => event.expiry,
    "implied move": (event) => `±${percent(event.move, 2)}${event.earnings ? ", earnings" : ""}`,
    vol: (event) => percent(event.vol),
    "without it": (event) => percent(event.without),
  };
  showTable("events", columns, events);
}

export function showTerm(mark) {
  const [smiles, earlier] = [mark, previousMark(mark)].map(smilesOf);
  const [mid, bid, ask] = ["vol", "bid", "ask"].map((side) => quoted(smiles, side));
  const spread = {
    array: ask.map((vol, i) => vol - mid[i]),
    arrayminus: bid.map((vol, i) => mid[i] - vol),
    color: colour("blue", 0.6),
    thickness: 1.5,
    width: 0,
  };
  const fitted = (rows, name) => rows.map((smile) => smile[`atm_${name}`]);
  const before = earlier[0]?.fair ? fitted(earlier, "fair") : quoted(earlier, "vol");
  const traces = [
    atTheMoney(previousMark(mark)?.trade_date, earlier, before, "muted", "dot"),
    ...Object.entries(MODELS)
      .filter(([name]) => smiles[0][name])
      .reverse()
      .map(([name, { label, tone }]) => atTheMoney(label, smiles, fitted(smiles, name), tone)),
    dots("market", rootMaturities(smiles), mid, "blue", { error_y: spread, ...hover(smiles) }),
  ];
  const { events } = mark.detail;
  const ends = smiles.filter((smile) => events.some((event) => event.expiry === smile.expiry));
  for (const name of Object.keys(MODELS)) byId(`term-${name}`).hidden = !smiles[0][name];
  byId("term-event").hidden = !ends.length;
  showEvents(events);
  draw(byId("term"), "At-the-money vol by maturity", traces, {
    xaxis: MATURITY_AXIS,
    yaxis: PERCENT_AXIS,
    shapes: rootMaturities(ends).map((x) => rule(x, "yellow", 0.4)),
  });
}
