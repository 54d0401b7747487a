// Lists of a day's expiries, whose choice carries over from day to day.

import { element } from "ui/dom";
import { counted } from "ui/format";
import { chosenMark, previousMark, smilesOf } from "ui/marks";

const FARTHEST_DRIFT = Math.log(2); // of an expiry that the reader did not choose, from its tenor
const NEW_LISTING_COST = 0.2; // an expiry that the day before had too is worth being 20% farther

export const distance = (smile, days) => Math.abs(Math.log((365 * smile.maturity) / days));

/** With its root where the day has several, as SPX and SPXW. */
export function expiryName(smile) {
  const oneRoot = smilesOf(chosenMark).every(({ root }) => root === smile.root);
  return oneRoot ? smile.expiry : smile.key;
}

/** The same expiry in the mark before, if the page has its quotes. */
export const dayBefore = ({ key }) =>
  smilesOf(previousMark(chosenMark)).find((smile) => smile.key === key);

/** A list that starts at the expiry nearest to `days`. Its `smile` is the one that it shows. */
export class ExpiryPicker {
  constructor(label, days, onChoice) {
    this.days = days;
    this.node = element("select", { "aria-label": label });
    this.node.addEventListener("change", () => {
      this.choose(smilesOf(chosenMark)[this.node.value]);
      onChoice();
    });
  }

  /** The reader's choice is remembered through days that don't list it. */
  choose(smile) {
    [this.chosen, this.days] = [smile.key, 365 * smile.maturity];
    this.show(smile);
  }

  show(smile) {
    const smiles = smilesOf(chosenMark);
    const label = (each) => `${expiryName(each)} · ${counted(each.days, "day")}`;
    this.smile = smile;
    this.node.replaceChildren(...smiles.map((each, index) => new Option(label(each), index)));
    this.node.value = smiles.indexOf(smile);
  }
}

/** Give each picker one of the chosen day's expiries: the reader's, its last, or the nearest. */
export function assignExpiries(pickers) {
  const free = new Set(smilesOf(chosenMark));
  const assigned = new Map();
  const rules = [
    ({ chosen }) => smilesOf(chosenMark).find((smile) => smile.key === chosen),
    ({ smile: last, days }) =>
      smilesOf(chosenMark).find(
        (smile) => smile.key === last?.key && distance(smile, days) < FARTHEST_DRIFT,
      ),
    ({ days }) => {
      const cost = (smile) => distance(smile, days) + (dayBefore(smile) ? 0 : NEW_LISTING_COST);
      return [...free].sort((a, b) => cost(a) - cost(b))[0];
    },
  ];
  for (const rule of rules) {
    for (const picker of pickers.filter((each) => !assigned.get(each))) {
      assigned.set(picker, rule(picker));
      free.delete(assigned.get(picker));
    }
  }
  for (const [picker, smile] of assigned) picker.show(smile);
}
