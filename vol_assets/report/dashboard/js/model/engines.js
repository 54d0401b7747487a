// The two engines behind one signature: (params, maturity, ascending k) → vols.

import { exactSmile } from "model/heston";

/** As in Python, the exact pricer answers for the surrogate wherever the network has no cover. */
export function makeEngines(network) {
  function surrogate(params, maturity, k) {
    const vols = network.smile(params, maturity, k);
    const missed = k.filter((_, i) => Number.isNaN(vols[i]));
    if (!missed.length) return vols;
    const exact = exactSmile(params, maturity, missed);
    let next = 0;
    return vols.map((vol) => (Number.isNaN(vol) ? exact[next++] : vol));
  }
  return { surrogate, exact: exactSmile };
}

/** Model less market, over smiles of { maturity, k, vol }. */
export function residuals(engine, params, smiles) {
  return smiles.flatMap(({ maturity, k, vol }) =>
    engine(params, maturity, k).map((fitted, i) => fitted - vol[i]),
  );
}
