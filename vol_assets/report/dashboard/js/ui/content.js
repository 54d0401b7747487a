// What Python put into the page, and the pricers made from it.

import { makeEngines } from "model/engines";
import { Network } from "model/network";

export const content = JSON.parse(document.getElementById("content").textContent);
export const network = new Network(content.weights, content.strike_range);
export const engines = makeEngines(network);
