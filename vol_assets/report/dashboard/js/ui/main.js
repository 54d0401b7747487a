// The entry point.

import { showMarket } from "tabs/market";
import { showRegimes } from "tabs/regimes";
import { showResiduals } from "tabs/residuals";
import { showSpeed } from "tabs/speed";
import { showSurface } from "tabs/surface";
import { content, network } from "ui/content";
import { byId } from "ui/dom";
import { startTabs } from "ui/tablist";

const written = new Date(content.built_at).toLocaleString("en-GB", {
  dateStyle: "medium",
  timeStyle: "long",
});
byId("built").textContent =
  `Written ${written}, with the network ${network.fingerprint}. One bp is 0.0001 of implied vol.`;

startTabs({
  market: showMarket,
  surface: showSurface,
  residuals: showResiduals,
  speed: showSpeed,
  regimes: showRegimes,
});
