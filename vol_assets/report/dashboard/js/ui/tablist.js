// The tab strip, after the WAI-ARIA pattern: arrow keys, Home and End.

import { go } from "ui/address";
import { byId } from "ui/dom";

/** `names` are the ids of the panels. Gives the function that shows one of them. */
export function startTabs(names) {
  function open(name) {
    byId(`tab-${name}`).focus();
    go({ tab: name });
  }

  names.forEach((name, i) => {
    const tab = byId(`tab-${name}`);
    tab.hidden = false;
    tab.addEventListener("click", () => open(name));
    tab.addEventListener("keydown", (event) => {
      const moves = { ArrowLeft: i - 1, ArrowRight: (i + 1) % names.length, Home: 0, End: -1 };
      if (!(event.key in moves) || event.altKey || event.metaKey) return;
      event.preventDefault();
      open(names.at(moves[event.key]));
    });
  });

  return function showTab(chosen) {
    for (const name of names) {
      byId(`tab-${name}`).setAttribute("aria-selected", name === chosen);
      byId(`tab-${name}`).tabIndex = name === chosen ? 0 : -1;
      byId(name).hidden = name !== chosen;
    }
  };
}
