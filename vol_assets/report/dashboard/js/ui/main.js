// The entry point.

import { bookDays, showBook } from "tabs/book";
import { showMarket } from "tabs/market";
import { showNames } from "tabs/names";
import { showRegimes } from "tabs/regimes";
import { showResiduals } from "tabs/residuals";
import { showSpeed } from "tabs/speed";
import { showSurface } from "tabs/surface";
import { followAddress } from "ui/address";
import { content, network } from "ui/content";
import { byId } from "ui/dom";
import { chosenMark, followMark, nearestDay } from "ui/marks";
import { showPickers } from "ui/pickers";
import { startTabs } from "ui/tablist";

const VIEWS = {
  market: showMarket,
  ...(content.names.length > 1 && { names: showNames }),
  ...((content.book || content.exotics.length > 0) && { book: showBook }),
  surface: showSurface,
  residuals: showResiduals,
  speed: showSpeed,
  regimes: showRegimes,
};
const WITHOUT_MARK = ["names", "speed", "regimes"];

const written = new Date(content.built_at).toLocaleString("en-GB", {
  dateStyle: "medium",
  timeStyle: "long",
});
byId("built").textContent =
  `Last changed ${written}, with the network ${network.fingerprint}. One bp is 0.0001 of implied vol.`;

const showTab = startTabs(Object.keys(VIEWS));

followAddress((address) => {
  const tab = Object.hasOwn(VIEWS, address.tab) ? address.tab : "market";
  followMark(address);
  showTab(tab);
  const days = tab === "book" ? bookDays() : (chosenMark?.ticker.marks ?? []);
  const chosen = nearestDay(days, address.day);
  byId("pickers").hidden = !chosen || WITHOUT_MARK.includes(tab);
  if (chosen) showPickers(days, chosen, address);
  VIEWS[tab](chosen);
});
