// The tab strip, after the WAI-ARIA pattern: arrow keys, Home and End. The address keeps the tab.

import { byId } from "ui/dom";

/** `views` maps each panel's id to a function that is called whenever the panel is shown. */
export function startTabs(views) {
  const names = Object.keys(views);

  function show(chosen) {
    for (const name of names) {
      byId(`tab-${name}`).setAttribute("aria-selected", name === chosen);
      byId(`tab-${name}`).tabIndex = name === chosen ? 0 : -1;
      byId(name).hidden = name !== chosen;
    }
    views[chosen]();
  }

  function open(name) {
    history.replaceState(null, "", `#/${name}`);
    byId(`tab-${name}`).focus();
    show(name);
  }

  names.forEach((name, i) => {
    const tab = byId(`tab-${name}`);
    tab.addEventListener("click", () => open(name));
    tab.addEventListener("keydown", (event) => {
      const next = { ArrowLeft: i - 1, ArrowRight: (i + 1) % names.length, Home: 0, End: -1 }[
        event.key
      ];
      if (next === undefined || event.altKey || event.metaKey) return;
      event.preventDefault();
      open(names.at(next));
    });
  });

  const followAddress = () => show(names.find((name) => location.hash === `#/${name}`) ?? names[0]);
  addEventListener("hashchange", followAddress);
  followAddress();
}
